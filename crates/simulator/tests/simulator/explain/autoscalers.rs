use berth_core::model::kind::Kind;
use berth_simulator::explain::Explanation;
use serde_json::Value;

use super::{assert_omits, assert_says, bare, event, fixes, requests};
use crate::{
    objects::{RESERVED, USES_VOLUME, cluster, node, object, replica},
    situations::explain,
};

fn pool(spec: &str, rest: &str) -> Vec<Value> {
    vec![object(
        Kind::NodePool,
        "batch",
        &format!(
            "spec: {{template: {{metadata: {{labels: {{work: batch}}}}, spec: {{{spec}}}}}, {rest}}}, status: {{resources: {{cpu: 8}}}}"
        ),
    )]
}

fn answer(selector: &str, more: Vec<Value>) -> Explanation {
    let web = replica("web", None, 1, &format!("nodeSelector: {{{selector}}}"));
    explain(&cluster(&[node("a", "", ""), web, more]), "web")
}

#[test]
fn a_node_pool_that_would_add_a_node_but_for_one_thing() {
    let amd = "requirements: [{key: kubernetes.io/arch, operator: In, values: [amd64]}]";
    for (selector, pool, says, fix) in [
        (
            "work: batch",
            pool(&format!("taints: [{RESERVED}]"), ""),
            "does not tolerate its taint reserved:NoSchedule",
            "Tolerate reserved:NoSchedule",
        ),
        (
            "work: batch, kubernetes.io/arch: arm64",
            pool(amd, ""),
            "needs kubernetes.io/arch=arm64 where the pool has kubernetes.io/arch=amd64",
            "Allow kubernetes.io/arch=arm64 in NodePool batch",
        ),
        (
            "work: batch",
            pool("", "limits: {cpu: 8}"),
            "it has reached its limit on cpu",
            "Raise the limit on cpu of NodePool batch to 18",
        ),
    ] {
        let answer = answer(selector, pool);
        assert_says(&answer, "NodePool batch would add a node for it, but ");
        assert_says(&answer, says);
        assert_eq!(fixes(&answer)[0], fix);
        assert!(fixes(&answer).iter().all(|it| !it.contains("label")));
    }
    let willing =
        answer("work: batch, topology.kubernetes.io/zone: a", pool(amd, "limits: {cpu: 100}"));
    assert_says(&willing, "NodePool batch could add a node for it.");
    assert_eq!(willing.fixes, []);
    assert_omits(&answer("disk: ssd", pool("", "")), "NodePool");
}

#[test]
fn a_providers_label_is_never_put_on_another_node() {
    for key in [
        "eks.amazonaws.com/nodegroup",
        "cloud.google.com/gke-nodepool",
        "agentpool",
        "karpenter.sh/capacity-type",
        "nvidia.com/gpu.product",
    ] {
        assert_eq!(
            fixes(&answer(&format!("{key}: x"), Vec::new())),
            [format!("Stop requiring {key}=x")]
        );
    }
    let empty = answer("agentpool: gpu", Vec::new());
    assert_eq!(
        empty.summary,
        "web is Pending: it selects the node pool agentpool=gpu, which has no nodes."
    );
    let own =
        vec![object(Kind::PlacementPool, "fast", "spec: {selector: {matchLabels: {disk: ssd}}}")];
    assert_says(&answer("disk: ssd", own), "a node of PlacementPool fast, which has none");
    assert_eq!(
        answer("disk: ssd", Vec::new())
            .fixes
            .iter()
            .map(|it| it.side_effects.len())
            .collect::<Vec<_>>(),
        [1, 1]
    );
}

#[test]
fn a_node_that_is_on_its_way_needs_no_fix() {
    let answer = answer(
        "disk: ssd",
        event(
            "web",
            "cluster-autoscaler",
            "TriggeredScaleUp",
            "pod triggered scale-up: [ssd 0->1]",
        ),
    );
    assert_says(
        &answer,
        "no node has disk=ssd. A node is on its way: cluster-autoscaler has asked for one.",
    );
    assert_says(&answer, "[ssd 0->1]");
    assert_eq!(answer.fixes, []);
}

#[test]
fn a_taint_that_a_controller_will_remove_is_left_to_it() {
    for (key, remover) in [
        ("readiness.k8s.io/network", "The Node Readiness Controller removes"),
        ("node.cilium.io/agent-not-ready", "Cilium's operator removes"),
        ("ebs.csi.aws.com/agent-not-ready", "The node agent of ebs.csi.aws.com removes"),
        ("node.cloudprovider.kubernetes.io/uninitialized", "The cloud-controller-manager removes"),
        ("warming", "a startup taint of NodePool batch"),
    ] {
        let taint = format!("{{key: {key}, effect: NoSchedule}}");
        let answer = explain(
            &cluster(&[
                node("a", "", &taint),
                bare("web", ""),
                pool(&format!("startupTaints: [{taint}]"), ""),
            ]),
            "web",
        );
        assert!(answer.summary.contains(remover), "{}", answer.summary);
        assert_eq!(answer.fixes, []);
        assert_omits(&answer, "Add a node");
    }
}

#[test]
fn a_node_is_advised_only_where_one_would_help() {
    let advice = |fields: &str| {
        let full = bare("other", &format!("nodeName: a, {}", requests("4")));
        let answer = explain(
            &cluster(&[node("a", "kubernetes.io/hostname: a", ""), full, bare("web", fields)]),
            "web",
        );
        answer.notes.into_iter().map(|it| it.message).find(|it| it.starts_with("Add"))
    };
    assert_eq!(advice(&requests("1")).unwrap(), "Add a node like a.");
    assert_eq!(advice(&requests("40")).unwrap(), "Add a node with at least 40 cpu allocatable.");
    for hopeless in [
        "nodeSelector: {kubernetes.io/hostname: a}",
        USES_VOLUME,
        "schedulingGates: [{name: wait}]",
    ] {
        assert_eq!(advice(&format!("{}, {hopeless}", requests("1"))), None, "{hopeless}");
    }
}
