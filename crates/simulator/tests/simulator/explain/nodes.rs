//! Why a node cannot be removed.

use berth_core::model::kind::Kind;
use berth_simulator::explain::{Explainer, Explanation, find};
use serde_json::Value;

use super::{assert_says, bare, explain_as, owner};
use crate::{
    objects::{app, cluster, node, object, replica},
    yaml,
};

const KARPENTER: &str = "karpenter.sh/nodepool: default";
const SAFE: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";

fn answer(labels: &str, pods: Vec<Value>) -> Explanation {
    explain_as(Kind::Node, &cluster(&[node("a", labels, ""), node("b", "", ""), pods]), "a")
}

fn annotated(mut objects: Vec<Value>, annotations: &str) -> Vec<Value> {
    objects[0]["metadata"]["annotations"] = yaml(&format!("{{{annotations}}}"));
    objects
}

#[test]
fn each_autoscaler_has_its_own_rules() {
    let web = |spec: &str| replica("web", Some("a"), 1, spec);
    let scratch = || web("volumes: [{name: tmp, emptyDir: {}}]");
    let mut system = web("");
    for object in &mut system {
        object["metadata"]["namespace"] = "kube-system".into();
    }
    let mut custom = web("");
    custom[0]["metadata"]["ownerReferences"] = owner("example.com/v1", "Database", "db");
    let budget = |allowed: u8| {
        [
            web(""),
            vec![object(
                Kind::PodDisruptionBudget,
                "web",
                &format!("spec: {{selector: {{}}}}, status: {{disruptionsAllowed: {allowed}}}"),
            )],
        ]
        .concat()
    };
    for (case, pods, kept_by_cluster_autoscaler, kept_by_karpenter) in [
        ("plain", web(""), false, false),
        ("no controller", bare("web", "nodeName: a, metadata: {managedFields: []}"), true, false),
        (
            "expendable",
            bare("web", "nodeName: a, priority: -11, metadata: {managedFields: []}"),
            false,
            false,
        ),
        ("a custom controller", custom, true, false),
        ("kube-system", system, true, false),
        ("local storage", scratch(), true, false),
        ("in memory", web("volumes: [{name: tmp, emptyDir: {medium: Memory}}]"), false, false),
        ("safe", annotated(scratch(), &format!("{SAFE}: 'true'")), false, false),
        (
            "safe volumes",
            annotated(scratch(), &format!("{SAFE}-local-volumes: 'other,tmp'")),
            false,
            false,
        ),
        ("not safe", annotated(web(""), &format!("{SAFE}: 'false'")), true, false),
        ("do not disrupt", annotated(web(""), "karpenter.sh/do-not-disrupt: 'true'"), false, true),
        (
            "a DaemonSet's pod",
            app(Kind::DaemonSet, "agent", Some("a"), 1, "volumes: [{name: logs, hostPath: {}}]"),
            false,
            false,
        ),
        ("a spent budget", budget(0), true, true),
        ("a budget with room", budget(1), false, false),
        ("tied to the node", web("nodeSelector: {host: a}"), true, true),
    ] {
        for (labels, is_kept) in [("", kept_by_cluster_autoscaler), (KARPENTER, kept_by_karpenter)]
        {
            let answer = answer(labels, pods.clone());
            assert_eq!(
                (answer.has_problem, answer.fixes.len()),
                (is_kept, usize::from(is_kept)),
                "{case}: {answer:?}"
            );
        }
    }
}

#[test]
fn its_pods_compete_for_the_room_that_is_left() {
    let pods = [
        replica("large", Some("a"), 2, ""),
        replica("small", Some("a"), 1, ""),
        replica("there", Some("b"), 2, ""),
    ];
    let answer = answer("", pods.concat());
    assert_eq!(
        answer.summary,
        "a cannot be removed, by the rules of cluster-autoscaler: it is kept by pod default/small."
    );
    assert_says(&answer, "75% of its cpu is requested");
    assert_eq!(
        answer.fixes[0].summary,
        "Make room for pod default/small on another node, or add a node like b"
    );
}

#[test]
fn an_annotation_on_the_node_keeps_it_and_one_with_a_duration_runs_out() {
    let disabled = annotated(
        node("a", "", ""),
        "cluster-autoscaler.kubernetes.io/scale-down-disabled: 'true'",
    );
    assert_eq!(
        answer("", disabled).fixes[0].commands,
        ["kubectl annotate node a cluster-autoscaler.kubernetes.io/scale-down-disabled-"]
    );

    let mut web = annotated(replica("web", Some("a"), 1, ""), "karpenter.sh/do-not-disrupt: 1h");
    web[0]["status"]["startTime"] = "2026-01-01T00:00:00Z".into();
    let snapshot = cluster(&[node("a", KARPENTER, ""), node("b", "", ""), web]);
    let is_kept_at = |time: &str| {
        let mut explainer = Explainer::new(&snapshot);
        explainer.now = time.parse().unwrap();
        explainer.explain(&find(&snapshot, Kind::Node, None, Some("a")).unwrap()).unwrap()[0]
            .has_problem
    };
    assert_eq!(["2026-01-01T00:59:00Z", "2026-01-01T01:01:00Z"].map(is_kept_at), [true, false]);
}

#[test]
fn the_autoscalers_refusal_comes_first() {
    let inside = "involvedObject: {kind: Node, name: a}, source: {component: karpenter}, reason: Unconsolidatable, message: consolidation is off";
    let answer = answer(KARPENTER, vec![object(Kind::Event, "e", inside)]);
    assert!(
        answer.has_problem && answer.summary.starts_with("a is not being removed. karpenter says"),
        "{answer:?}"
    );
}

#[test]
fn requests_that_admission_has_raised_are_expected_again() {
    let kept = |stored_cpu: u8| {
        let mut web = replica("web", Some("a"), 1, "");
        web[0]["spec"]["containers"][0]["resources"]["requests"]["cpu"] = stored_cpu.into();
        answer("", [web, replica("db", Some("b"), 2, "")].concat()).has_problem
    };
    assert_eq!([2, 3].map(kept), [false, true]);
}
