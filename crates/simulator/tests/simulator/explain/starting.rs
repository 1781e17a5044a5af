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

#[test]
fn only_the_daemon_set_of_that_very_driver_is_blamed() {
    let names = [
        "csi-cephfsplugin",
        "csi-rbdplugin",
        "csi-secrets-store-provider-aws",
        "ebs-csi-node",
        "ebs-csi-node-windows",
        "pdcsi-node",
    ];
    for (driver, blamed) in [
        ("rook-ceph.cephfs.csi.ceph.com", Some("csi-cephfsplugin")),
        ("ebs.csi.aws.com", Some("ebs-csi-node")),
        ("pd.csi.storage.gke.io", Some("pdcsi-node")),
        ("efs.csi.aws.com", None),
    ] {
        let mut volume = bound("data", "");
        volume
            .iter_mut()
            .filter_map(|it| it.pointer_mut("/spec/csi/driver"))
            .for_each(|it| *it = driver.into());
        let daemon_sets =
            names.map(|it| app(Kind::DaemonSet, it, None, 0, "").split_off(1)).concat();
        let objects = [
            node("a", "", RESERVED),
            volume,
            vec![object(Kind::CSINode, "a", "spec: {drivers: []}")],
            daemon_sets,
            starting(USES_VOLUME),
        ];
        let expected =
            blamed.map(|it| format!("Let daemonset default/{it} tolerate reserved:NoSchedule"));
        assert_eq!(
            fixes(&explain(&cluster(&objects), "web")),
            Vec::from_iter(expected),
            "{driver}"
        );
    }
}

#[test]
fn an_event_is_read_from_either_api_group() {
    let newer = yaml("{apiVersion: events.k8s.io/v1, kind: Event, metadata: {name: e}, type: Warning, reason: FailedMount,
        regarding: {kind: Pod, namespace: default, name: web}, reportingController: kubelet, note: no such Secret}");
    let answer = explain(&cluster(&[node("a", "", ""), starting(""), vec![newer]]), "web");
    assert_says(&answer, "kubelet says (FailedMount): \"no such Secret.\"");
}

#[test]
fn a_pod_that_is_still_starting_is_a_problem_only_after_ten_minutes() {
    let started = |name: &str, minute: u8, state: &str| {
        let status = format!(
            "phase: Pending, startTime: '2026-01-01T00:{minute:02}:00Z', containerStatuses: [{{name: app, state: {{{state}}}}}]"
        );
        bare(name, &format!("nodeName: a, status: {{{status}}}"))
    };
    let answer = |state: &str, newest| {
        explain(
            &cluster(&[node("a", "", ""), started("web", 0, state), started("other", newest, "")]),
            "web",
        )
    };
    let creating = "waiting: {reason: ContainerCreating}";
    assert_says(
        &answer(creating, 9),
        "web has not started on a: container app is in ContainerCreating",
    );
    assert_says(&answer(creating, 10), "web has not started on a after 10 minutes");
    assert_eq!([9, 10].map(|it| answer(creating, it).has_problem), [false, true]);
    assert_says(
        &answer("terminated: {reason: StartError, message: no such file}", 0),
        "StartError. The kubelet says: \"no such file.\"",
    );
}

#[test]
fn a_stateful_set_waits_for_its_pod_on_a_node_that_is_down() {
    let answer = |taints: &str| {
        let mut db = app(Kind::StatefulSet, "db", Some("a"), 1, "");
        db[0]["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z".into();
        explain_as(
            Kind::StatefulSet,
            &cluster(&[node("a", "", taints), node("b", "", ""), db]),
            "db",
        )
    };
    let stranded = answer("{key: node.kubernetes.io/unreachable, effect: NoExecute}");
    assert_eq!(
        stranded.summary,
        "db cannot replace pod default/db until that has terminated, and its node a is down."
    );
    assert!(stranded.has_problem && stranded.fixes[0].commands[0].contains("out-of-service"));
    assert!(!answer("").has_problem);
}

#[test]
fn a_workload_is_stuck_on_a_quota_only_while_it_lacks_pods() {
    let stuck = |succeeded: u8| {
        let mut job = app(Kind::Job, "import", Some("a"), 1, "");
        job[1]["spec"]["parallelism"] = 2.into();
        job[1]["spec"]["completions"] = 4.into();
        job[1]["status"]["succeeded"] = succeeded.into();
        let quota = vec![object(Kind::ResourceQuota, "team", "spec: {hard: {pods: 1}}")];
        Explainer::new(&cluster(&[node("a", "", ""), job, quota])).stuck(None).len()
    };
    assert_eq!([2, 3].map(stuck), [1, 0]);
}
