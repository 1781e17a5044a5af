//! What is on by default in Kubernetes 1.35 to 1.37, as its source has it.

use berth_core::model::kind::Kind;
use berth_simulator::filters::Plugin::{NodeDeclaredFeatures, NodeResourcesFit, NodeVolumeLimits};

use super::{
    check, row,
    storage::{DRIVER, bound, uses},
};
use crate::objects::{node, object};

#[test]
fn a_node_must_declare_the_features_that_a_pod_uses() {
    let status = "status: {allocatable: {pods: 9}, declaredFeatures: [RestartAllContainersOnContainerExits]}";
    let nodes = [vec![object(Kind::Node, "new", status)], node("old", "", "")];
    let rules = |action: &str| {
        format!("containers: [{{name: app, restartPolicyRules: [{{action: {action}}}]}}]")
    };
    let rows = [
        row("restarting all containers").pod(&rules("RestartAllContainers")).fits(&["new"]),
        row("restarting one").pod(&rules("Restart")).fits(&["new", "old"]),
        row("a user namespace on the host's network")
            .pod("hostNetwork: true, hostUsers: false")
            .fits(&[]),
    ];
    check(NodeDeclaredFeatures, &nodes, &rows);
}

#[test]
fn a_driver_may_keep_its_pods_off_the_nodes_that_lack_it() {
    let shared = [
        node("with", "", ""),
        node("without", "", ""),
        vec![object(Kind::CSINode, "with", &format!("spec: {{drivers: [{{name: {DRIVER}}}]}}"))],
        bound("data", ""),
    ];
    let driver = |value: bool| {
        vec![object(
            Kind::CSIDriver,
            DRIVER,
            &format!("spec: {{preventPodSchedulingIfMissing: {value}}}"),
        )]
    };
    let rows = [
        row("it asks for that").with(driver(true)).pod(&uses(&["data"])).fits(&["with"]),
        row("it does not").with(driver(false)).pod(&uses(&["data"])).fits(&["with", "without"]),
    ];
    check(NodeVolumeLimits, &shared, &rows);
}

#[test]
fn pod_level_resources() {
    let shrinking = |has: u32| {
        format!(
            "resources: {{requests: {{cpu: 1}}}}, status: {{resources: {{requests: {{cpu: {has}}}}}}}"
        )
    };
    let wants = "containers: [{name: app, resources: {requests: {cpu: 2}}}]";
    let huge = "resources: {limits: {hugepages-2Mi: 8Mi}}, containers: [{name: app, resources: {limits: {hugepages-2Mi: 2Mi}}}]";
    let rows = [
        row("a shrinking pod holds its old request")
            .resident("a", &shrinking(3))
            .pod(wants)
            .fits(&[]),
        row("until it has shrunk").resident("a", &shrinking(1)).pod(wants).fits(&["a"]),
        row("its huge pages default to its limit, whatever its containers ask for")
            .new_pod(huge)
            .fits(&[]),
    ];
    let node =
        object(Kind::Node, "a", "status: {allocatable: {cpu: 4, hugepages-2Mi: 4Mi, pods: 9}}");
    check(NodeResourcesFit, &[vec![node]], &rows);
}
