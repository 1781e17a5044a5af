use berth_core::model::kind::Kind;
use berth_simulator::explain::{Explainer, Explanation};
use serde_json::Value;

use super::{assert_says, bare, deployment, event, explain_as, fixes, revision};
use crate::{
    filters::storage::{DRIVER, bound},
    objects::{RESERVED, USES_VOLUME, app, cluster, node, object},
    situations::explain,
    yaml,
};

fn starting(fields: &str) -> Vec<Value> {
    bare("web", &format!("nodeName: a, status: {{phase: Pending}}, {fields}"))
}

fn attached_to(node: &str) -> Vec<Value> {
    let spec = format!(
        "spec: {{attacher: {DRIVER}, nodeName: {node}, source: {{persistentVolumeName: pv-data}}}}"
    );
    [bound("data", ""), vec![object(Kind::VolumeAttachment, "it", &spec)]].concat()
}

#[test]
fn a_missing_driver_is_traced_to_its_daemon_set() {
    let answer = |drivers: &str, daemon_set: &str| -> Explanation {
        let objects = [
            node("a", "", RESERVED),
            bound("data", ""),
            vec![object(Kind::CSINode, "a", &format!("spec: {{drivers: [{drivers}]}}"))],
            app(Kind::DaemonSet, daemon_set, None, 0, "").split_off(1),
            starting(&format!("{USES_VOLUME}, tolerations: [{RESERVED}]")),
        ];
        explain(&cluster(&objects), "web")
    };
    let traced = answer("", "disk-csi-node");
    assert_says(
        &traced,
        "CSINode lacks, because daemonset default/disk-csi-node does not tolerate reserved:NoSchedule.",
    );
    assert_eq!(
        fixes(&traced),
        ["Let daemonset default/disk-csi-node tolerate reserved:NoSchedule"]
    );

    let unrelated = answer("", "nfs-csi-node");
    assert!(unrelated.has_problem && unrelated.fixes.is_empty());
    assert!(!answer(&format!("{{name: {DRIVER}}}"), "disk-csi-node").has_problem);
}

#[test]
fn a_volume_that_another_node_has() {
    let hosts = |taints| {
        [node("a", "kubernetes.io/hostname: a", ""), node("b", "kubernetes.io/hostname: b", taints)]
            .concat()
    };
    let holder = bare("other", &format!("nodeName: b, {USES_VOLUME}"));
    let mut newer = revision("new", USES_VOLUME, &[Some("a")]);
    newer[1]["status"] = yaml("{phase: Pending}");
    let web = [vec![deployment(1, USES_VOLUME)], newer].concat();
    let answer = |objects: &[Vec<Value>]| explain_as(Kind::Deployment, &cluster(objects), "web");

    let shared = answer(&[hosts(""), attached_to("b"), holder.clone(), web.clone()]);
    assert_says(
        &shared,
        "cannot start on a: PersistentVolumeClaim data can be attached to one node, and b has it for pod default/other.",
    );
    assert_eq!(fixes(&shared), ["Run it on b too"]);

    let rollout = answer(&[
        hosts(""),
        attached_to("b"),
        revision("old", USES_VOLUME, &[Some("b")]),
        web.clone(),
    ]);
    assert_eq!(fixes(&rollout), ["Set the rollout's maxUnavailable to 1"]);

    let dead = answer(&[
        hosts("{key: node.kubernetes.io/unreachable, effect: NoExecute}"),
        attached_to("b"),
        holder,
        web.clone(),
    ]);
    assert!(
        dead.fixes[0].commands[0].contains("out-of-service")
            && dead.fixes[0].side_effects[0].contains("corrupts")
    );
    assert!(!answer(&[hosts(""), attached_to("a"), web]).has_problem);
}

#[test]
fn for_other_causes_the_kubelet_is_quoted() {
    let waits = |reason: &str| {
        bare(
            "web",
            &format!(
                "nodeName: a, status: {{phase: Pending, containerStatuses: [{{name: app, state: {{waiting: {{reason: {reason}, message: no such image}}}}}}]}}"
            ),
        )
    };
    let answer = |objects: Vec<Value>| explain(&cluster(&[node("a", "", ""), objects]), "web");
    assert_eq!(
        answer(waits("ErrImagePull")).summary,
        "web cannot start on a: container app is in ErrImagePull. The kubelet says: \"no such image.\""
    );
    assert!(!answer(waits("ContainerCreating")).has_problem);

    let failed_mount = event("web", "kubelet", "FailedMount", "configmap settings not found");
    assert_says(
        &answer([starting(""), failed_mount.clone()].concat()),
        "kubelet says (FailedMount): \"configmap settings not found.\"",
    );
    let mounted = bare(
        "web",
        "nodeName: a, status: {phase: Pending, conditions: [{type: PodReadyToStartContainers, status: 'True'}]}",
    );
    assert!(!answer([mounted, failed_mount].concat()).has_problem);

    let rejected = answer(bare(
        "web",
        "nodeName: a, status: {phase: Failed, reason: OutOfcpu, message: no room}",
    ));
    assert_eq!(
        (&*rejected.summary, rejected.has_problem),
        ("web has failed. Its status says: \"OutOfcpu: no room.\"", true)
    );
}

#[test]
fn what_is_stuck_includes_pods_with_a_node_and_refused_workloads() {
    let mut refused = revision("new", "", &[None]);
    refused.truncate(1);
    refused[0]["status"] =
        yaml("{conditions: [{type: ReplicaFailure, status: 'True', message: denied}]}");
    let snapshot = cluster(&[
        node("a", "", ""),
        starting(""),
        event("web", "kubelet", "FailedMount", "no"),
        bare("fine", "nodeName: a, status: {phase: Pending}"),
        vec![deployment(1, "")],
        refused,
    ]);
    let stuck: Vec<_> =
        Explainer::new(&snapshot).stuck(None).iter().map(ToString::to_string).collect();
    assert_eq!(stuck, ["pod default/web", "deployment default/web"]);
}
