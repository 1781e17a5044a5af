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

#[test]
fn a_node_pool_is_not_said_to_help_where_it_cannot() {
    let zones = "requirements: [{key: zone, operator: In, values: [east]}]";
    let explained = |spec: &str, more: &[Vec<Value>]| {
        let objects = [
            node("a", "zone: east", ""),
            replica("db", Some("a"), 4, ""),
            replica("web", None, 1, spec),
        ];
        explain(&cluster(&[&objects, more].concat()), "web")
    };
    let refusal = event("web", "karpenter", "FailedScheduling", "no instance type is large enough");
    assert_says(
        &explained("", &[pool("", ""), refusal]),
        "no node is on its way. karpenter says (FailedScheduling): \"no instance type is large enough\".",
    );

    let mut broken = pool("", "");
    broken[0]["status"] =
        crate::yaml("{conditions: [{type: Ready, status: 'False', reason: NodeClassNotReady}]}");
    assert_says(&explained("", &[broken]), "but it is not Ready (NodeClassNotReady)");

    let apart = "affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: zone, labelSelector: {}}]}}";
    assert_says(&explained(apart, &[pool(zones, "")]), "rules out each zone that it allows");

    let mut disk = crate::objects::volume("zone");
    disk[1]["spec"]["nodeAffinity"]["required"]["nodeSelectorTerms"] =
        crate::yaml("[{matchExpressions: [{key: zone, operator: In, values: [west]}]}]");
    assert_eq!(
        fixes(&explained(USES_VOLUME, &[pool(zones, ""), disk]))[0],
        "Allow zone=west in NodePool batch"
    );
}

#[test]
fn a_pod_is_pointed_at_the_node_pool_that_is_meant_for_it() {
    let mut gpus = pool("taints: [{key: example.com/gpu, effect: NoSchedule}]", "");
    gpus[0]["metadata"]["name"] = "accelerated".into();
    let first_fix = |general: Vec<Value>, fields: &str| {
        let answer = explain(
            &cluster(&[node("a", "", ""), gpus.clone(), general, bare("web", fields)]),
            "web",
        );
        answer.fixes[0].summary.clone()
    };
    let wants_gpu = "containers: [{name: app, resources: {requests: {example.com/gpu: 1}}}]";
    assert_eq!(first_fix(pool("", ""), wants_gpu), "Tolerate example.com/gpu:NoSchedule");
    assert!(
        first_fix(pool("", "limits: {cpu: 8}"), &requests("5"))
            .starts_with("Raise the limit on cpu")
    );
}

#[test]
fn a_node_that_is_being_terminated_is_not_to_be_tolerated() {
    for key in
        ["aws-node-termination-handler/spot-itn", "cloud.google.com/impending-node-termination"]
    {
        let answer = explain(
            &cluster(&[
                node("a", "", &format!("{{key: {key}, effect: NoSchedule}}")),
                bare("web", ""),
            ]),
            "web",
        );
        assert_says(&answer, "is removing that node");
        assert_says(&answer, "Add a node like a.");
        assert_eq!(answer.fixes, []);
    }
}

#[test]
fn a_device_plugin_that_a_taint_keeps_off_is_the_cause_and_not_a_lack_of_nodes() {
    let plugin =
        crate::objects::app(Kind::DaemonSet, "nvidia-device-plugin", None, 0, "").split_off(1);
    let wants = format!(
        "tolerations: [{RESERVED}], containers: [{{name: app, resources: {{requests: {{nvidia.com/gpu: 1}}}}}}]"
    );
    let answer =
        explain(&cluster(&[node("a", "pool: gpu", RESERVED), plugin, bare("web", &wants)]), "web");
    assert_eq!(
        fixes(&answer),
        ["Let daemonset default/nvidia-device-plugin tolerate reserved:NoSchedule"]
    );
    assert_omits(&answer, "Add a node");
}
