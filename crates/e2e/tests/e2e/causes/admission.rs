//! What other admission has added to a workload's pods must be expected of its next one.

use std::collections::BTreeMap;

use berth_core::model::release::Release;
use serde_json::json;
use xtask::{
    cluster::{Cluster, text},
    command::eventually,
};

use super::app;
use crate::{
    configurations::release,
    world::{World, items, overlay, pod},
};

const POLICY: &str = r#"---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata: {name: zone}
spec:
  reinvocationPolicy: Never
  matchConstraints:
    objectSelector: {matchLabels: {app: by-policy}}
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
  mutations:
    - patchType: JSONPatch
      jsonPatch: {expression: '[JSONPatch{op: "add", path: "/spec/nodeSelector", value: {"zone": "east"}}]'}
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata: {name: zone}
spec: {policyName: zone}
"#;

#[test]
fn replacements_go_where_the_plan_says_under_admission_plugins_and_policies() {
    let version = if release() < Release(34) { "v1alpha1" } else { "v1beta1" };
    let flags = [
        "--enable-admission-plugins=ExtendedResourceToleration,PodNodeSelector",
        "--feature-gates=MutatingAdmissionPolicy=true",
        &format!("--runtime-config=admissionregistration.k8s.io/{version}=true"),
    ];
    let world = World::from(Cluster::control_plane_with("cause-admission", &flags).unwrap());
    world.spawn_scheduler().unwrap();
    world.apply(&POLICY.replace("v1beta1", version)).unwrap();
    let is_active = || {
        let created =
            world.dry_run(&pod("default", "probe", "metadata: {labels: {app: by-policy}}"));
        anyhow::ensure!(created.stdout.contains("east"), "{}", created.stderr);
        Ok(())
    };
    eventually("the policy", is_active).unwrap();
    let selector = json!({"scheduler.alpha.kubernetes.io/node-selector": "team=shop"});
    world.put(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop", "annotations": selector}}));

    let gpu = "status: {capacity: {example.com/gpu: 1}, allocatable: {example.com/gpu: 1}}";
    world.add_node_with("old", &format!("metadata: {{labels: {{team: shop, zone: east}}}}, {gpu}"));
    let wants_gpu =
        "spec: {containers: [{name: app, image: none, resources: {limits: {example.com/gpu: 1}}}]}";
    world.put(&app("Deployment", "by-resource", wants_gpu));
    world.put(&app("Deployment", "by-policy", ""));
    world.put(&overlay(
        app("Deployment", "by-namespace", ""),
        &json!({"metadata": {"namespace": "shop"}}),
    ));
    world.await_bound("default", 2);
    world.await_bound("shop", 1);
    world.add_node_with(
        "gpu",
        &format!("spec: {{taints: [{{key: example.com/gpu, effect: NoSchedule}}]}}, {gpu}"),
    );
    world.add_node_with("open", "");
    world.add_node_with("west", "metadata: {labels: {team: shop, zone: west}}");

    let plan = world.report("plan --drain --node old");
    let outcomes = items(&plan["effects"])
        .iter()
        .filter(|it| it["type"] == "WouldMove" || it["type"] == "CannotReturn");
    let outcomes: BTreeMap<_, _> =
        outcomes.map(|it| (text(&it["workload"]), text(&it["to"]))).collect();
    let expected = [
        ("deployment/by-namespace", "west"),
        ("deployment/by-policy", ""),
        ("deployment/by-resource", "gpu"),
    ];
    assert_eq!(outcomes, expected.into());

    world.run("drain old");
    world.await_pod_on("by-resource", "gpu");
    world.await_stuck("by-policy");
    assert_eq!(world.await_bound("shop", 1)[0]["spec"]["nodeName"], "west");
}

#[test]
fn a_new_pod_has_the_labels_that_its_controller_sets() {
    let world = World::new("cause-labels");
    world.add_node("a").unwrap();
    for (kind, label, value) in [
        ("Job", "batch.kubernetes.io/job-name", "shy"),
        ("StatefulSet", "apps.kubernetes.io/pod-index", "0"),
    ] {
        let term = format!(
            "{{topologyKey: kubernetes.io/hostname, labelSelector: {{matchLabels: {{{label}: '{value}'}}}}}}"
        );
        world.put(&app("Pod", "wary", &format!("spec: {{affinity: {{podAntiAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: [{term}]}}}}}}")));
        world.await_pod_on("wary", "a");
        let manifest = app(kind, "shy", "");
        world.explains(&world.file_of(&manifest), "A pod of shy would not fit");
        world.put(&manifest);
        world.await_stuck("shy");
        world.run(&format!("delete {kind}/shy pod/wary"));
        world.until("pods", |all| items(&all["items"]).is_empty());
    }
}
