//! What a workload's next pod will be.

use berth_core::model::kind::Kind;
use berth_simulator::plan::{Change, Nodes, plan};
use serde_json::Value;

use super::{bare, deployment, explain_as, propose, revision};
use crate::{
    objects::{RESERVED, cluster, node, object, replica},
    yaml,
};

/// Where the pod on `a` would go. Its template has `own`, and the pod itself `stored`.
fn destination(own: &str, stored: &str, edit: impl Fn(&mut [Value])) -> Option<String> {
    let mut web =
        [replica("web", Some("a"), 1, stored).remove(0), replica("web", None, 1, own).remove(1)];
    edit(&mut web);
    let snapshot = cluster(&[
        node("a", "pool: gpu", ""),
        node("b", "", ""),
        node("c", "pool: gpu", RESERVED),
        web.into(),
    ]);
    let change = Change {
        nodes: Nodes { names: vec!["a".to_owned()], selector: None },
        drain: true,
        ..Change::default()
    };
    plan(&snapshot, &change).unwrap().effects.into_iter().find_map(|it| it.to)
}

#[test]
fn what_admission_gave_a_pod_is_expected_on_its_replacement() {
    let (selector, toleration) =
        ("nodeSelector: {pool: gpu}", format!("tolerations: [{RESERVED}]"));
    let affinity = "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: pool, operator: Exists}]}]}}}";
    let to = |own: &str, stored: &str| destination(own, stored, |_| ());
    assert_eq!(to("", "").as_deref(), Some("b"));
    assert_eq!(to(selector, selector), None);
    assert_eq!(to(selector, &format!("{selector}, {toleration}")).as_deref(), Some("c"));
    assert_eq!(to("", selector), None);
    assert_eq!(to(&toleration, &format!("{affinity}, {toleration}")).as_deref(), Some("c"));
}

#[test]
fn what_an_earlier_template_or_profile_gave_it_is_not() {
    let to = |edit: fn(&mut [Value])| destination("", "nodeSelector: {pool: gpu}", edit);
    assert_eq!(to(|web| web[1]["metadata"]["generation"] = 2.into()).as_deref(), Some("b"));
    assert_eq!(
        to(|web| web[0]["metadata"]["annotations"]["berth.dev/applied"] = "gone@00000000".into())
            .as_deref(),
        Some("b")
    );
}

#[test]
fn a_deployment_and_its_manifest_learn_from_its_pods() {
    let mut running = revision("one", "", &[Some("a")]);
    running[1]["spec"]["nodeSelector"] = yaml("{pool: gpu}");
    let objects = [node("a", "pool: gpu", ""), node("b", "", ""), vec![deployment(1, "")], running];
    assert_eq!(
        explain_as(Kind::Deployment, &cluster(&objects), "web").verdict.feasible_nodes,
        ["a"]
    );
    assert_eq!(
        propose(&objects, Kind::Deployment, &deployment(2, "")).verdict.feasible_nodes,
        ["a"]
    );
}

#[test]
fn a_new_pod_has_the_labels_that_its_controller_sets() {
    for (kind, label) in [
        (Kind::Job, "batch.kubernetes.io/job-name: web"),
        (Kind::Job, "job-name: web"),
        (Kind::StatefulSet, "apps.kubernetes.io/pod-index: '0'"),
        (Kind::StatefulSet, "statefulset.kubernetes.io/pod-name: web-0"),
    ] {
        let term = format!("{{topologyKey: host, labelSelector: {{matchLabels: {{{label}}}}}}}");
        let other = bare(
            "other",
            &format!(
                "nodeName: a, affinity: {{podAntiAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: [{term}]}}}}"
            ),
        );
        let manifest = object(kind, "web", "spec: {template: {spec: {containers: [{name: app}]}}}");
        assert_eq!(
            propose(&[node("a", "", ""), node("b", "", ""), other], kind, &manifest)
                .verdict
                .feasible_nodes,
            ["b"],
            "{label}"
        );
    }
}
