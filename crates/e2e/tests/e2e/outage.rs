//! A cluster in which every replica is dead.

use crate::{
    scheduling::{await_nodes, daemon_set},
    world::{World, assert_contains, pod, profile, stamp},
};

#[test]
fn with_every_replica_dead_only_the_pods_that_asked_for_it_are_refused() {
    let world = World::new("outage");
    let replicas = [world.operator(""), world.operator("")];
    for namespace in ["strict", "lenient", "agents", "berth-system"] {
        world.add_namespace(namespace).unwrap();
    }
    world.add_node("node-1").unwrap();
    let all_but = "namespaceSelector: {matchLabels: null, matchExpressions: [{key: kubernetes.io/metadata.name, operator: NotIn, values: [lenient]}]}";
    world.put_profile(&profile(
        "",
        "selected",
        &format!("{all_but}, failurePolicy: Fail, podSelector: {{matchLabels: {{app: agent}}}}"),
    ));
    world.put_profile(&profile("strict", "named", "failurePolicy: Fail, podSelector: null"));
    world.put_profile(&profile("strict", "optional", "podSelector: null"));
    world.put_profile(&profile("lenient", "lenient", ""));

    // While Berth is up, a DaemonSet's pods get a Fail profile like any others.
    world.put(&daemon_set("strict"));
    assert_contains(stamp(&await_nodes(&world, "strict", &["node-1"])["items"][0]), "selected@");
    for mut replica in replicas {
        replica.process.kill().unwrap();
    }

    let create = |namespace, metadata: &str| {
        world.dry_run(&pod(
            namespace,
            "app",
            &format!("metadata: {{{metadata}}}, spec: {{nodeName: node-1}}"),
        ))
    };
    let agent = "labels: {app: agent}";
    for (namespace, metadata) in [
        ("strict", ""),
        ("strict", "annotations: {berth.dev/profile: optional}"),
        ("strict", "annotations: {berth.dev/profile: named-otherwise}"),
        ("strict", "labels: {app: agent}, annotations: {kubernetes.io/config.mirror: x}"),
        ("lenient", agent),
        ("kube-system", agent),
        ("berth-system", agent),
    ] {
        assert_eq!(stamp(&create(namespace, metadata).object()), "", "{namespace} {metadata}");
    }
    let forged = format!(
        "{agent}, ownerReferences: [{{apiVersion: apps/v1, kind: DaemonSet, name: agent, uid: x, controller: true}}]"
    );
    for metadata in [
        agent,
        &forged,
        "annotations: {berth.dev/profile: 'optional, named'}",
        "annotations: {com.openfaas.profile: named}",
    ] {
        assert_contains(create("strict", metadata).refusal(), "failed calling webhook \"required");
    }

    // A node agent may be what Berth needs in order to come back.
    world.put(&daemon_set("agents"));
    await_nodes(&world, "agents", &["node-1"]);
}
