//! Fixes to objects of other projects' kinds. Their controllers do not run here, so the tests show
//! that the API server takes each patch, and that it has the effect that Berth names.

use serde_json::{Value, json};

use super::{app, fix};
use crate::world::{World, assert_contains, overlay, yaml};

#[test]
fn a_node_pool_could_add_a_node_after_its_fix() {
    let world = World::own("cause-node-pool");
    world.define("karpenter.sh/v1", "NodePool", "Cluster");
    world.add_node_with("a", "metadata: {labels: {kubernetes.io/arch: amd64}}");
    world.put(&yaml(
        "{apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: batch},
        spec: {limits: {cpu: 8}, template: {metadata: {labels: {team: data}}, spec: {
            taints: [{key: batch, effect: NoSchedule}],
            requirements: [{key: kubernetes.io/arch, operator: In, values: [amd64]}]}}},
        status: {resources: {cpu: '8'}}}",
    ));
    let job = app(
        "Deployment",
        "import",
        "spec: {nodeSelector: {team: data, kubernetes.io/arch: arm64}}",
    );
    world.put(&job);
    world.await_stuck("import");

    let result = world.explains("deployment/import", "NodePool batch would add a node for it, but");
    assert!(!result["fixes"].to_string().contains("kubectl label node"), "{result:#}");
    world.follow(fix(&result, "Allow kubernetes.io/arch=arm64 in NodePool batch"), &job);
    let tolerant = world.await_pod("import", |it| it["spec"]["tolerations"][0]["key"] == "batch");
    world.explains(
        &format!("pod/{}", crate::world::name(&tolerant)),
        "NodePool batch could add a node for it",
    );
}

#[test]
fn the_fix_for_a_pod_of_an_argo_rollout_is_made_in_the_rollout() {
    let world = World::own("cause-owner");
    world.define("argoproj.io/v1alpha1", "Rollout", "Namespaced");
    world.add_node_with("a", "spec: {taints: [{key: dedicated, effect: NoSchedule}]}");
    let replica_set = app("ReplicaSet", "web", "");
    let manifest = overlay(
        replica_set.clone(),
        &json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout"}),
    );
    world.explains(&world.file_of(&manifest), "A pod of web would not fit");
    world.put(&manifest);
    // What Argo's controller does.
    let roll_out = |name: &str| {
        let rollout = world.get("rollout web").unwrap();
        let owner = json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout", "name": "web", "uid": rollout["metadata"]["uid"], "controller": true});
        let own = json!({"metadata": {"name": name, "ownerReferences": [owner]}, "spec": {"template": rollout["spec"]["template"]}});
        world.put(&overlay(replica_set.clone(), &own));
    };
    roll_out("web-1");
    world.await_stuck("web");

    let result = world.explains("rollout/web", "web has 1 of 1 pod Pending");
    let tolerate = fix(&result, "Tolerate dedicated:NoSchedule");
    assert_eq!(tolerate["owner"], "rollout/web");
    assert_contains(&tolerate["commands"].to_string(), "kubectl patch rollout.argoproj.io web");
    world.follow(tolerate, &Value::Null);
    roll_out("web-2");
    world.await_pod_on("web", "a");
}
