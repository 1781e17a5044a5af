//! Plans and fixes in situations that are hard to stage on a real cluster.

use berth_core::model::{kind::Kind, release::Release, selector::Selector};
use berth_simulator::{
    explain::{Explainer, Explanation, find},
    plan::{Change, NodeEdit, Nodes, plan},
    snapshot::Snapshot,
};
use serde_json::{Value, json};

use crate::{
    objects::{
        RESERVED, USES_VOLUME, app, cluster, loaded, loaded_on, node, object, replica, volume,
    },
    yaml,
};

pub(crate) fn effects(snapshot: &Snapshot, node: &str, edit: Option<NodeEdit>) -> Vec<String> {
    let nodes = Nodes { names: vec![node.to_owned()], selector: None };
    let change = Change {
        nodes,
        drain: edit.is_none(),
        edits: edit.into_iter().collect(),
        ..Change::default()
    };
    plan(snapshot, &change)
        .unwrap()
        .effects
        .iter()
        .map(|it| format!("{:?} {}", it.kind, it.subject.name))
        .collect()
}

pub(crate) fn explain(snapshot: &Snapshot, pod: &str) -> Explanation {
    Explainer::new(snapshot)
        .explain(&find(snapshot, Kind::Pod, None, Some(pod)).unwrap())
        .unwrap()
        .remove(0)
}

#[test]
fn losing_a_label_strands_the_pods_whose_volume_or_spread_needs_it() {
    let spread = "topologySpreadConstraints: [{topologyKey: rack, maxSkew: 1, whenUnsatisfiable: DoNotSchedule}]";
    let snapshot = cluster(&[
        node("a", "rack: one", ""),
        node("b", "", ""),
        volume("rack"),
        replica("db", Some("a"), 0, USES_VOLUME),
        replica("spread", Some("a"), 0, spread),
        replica("plain", Some("a"), 0, ""),
    ]);
    assert_eq!(
        effects(&snapshot, "a", NodeEdit::label("rack-").ok()),
        ["CannotReturn db", "CannotReturn spread"]
    );
}

#[test]
fn a_pending_pod_gets_the_room_that_an_eviction_frees() {
    let snapshot = cluster(&[
        node("a", "", ""),
        replica("old", Some("a"), 3, ""),
        replica("new", None, 3, "tolerations: [{operator: Exists}]"),
    ]);
    assert_eq!(
        effects(&snapshot, "a", NodeEdit::taint("x:NoExecute").ok()),
        ["Outage old", "Evicted old", "CannotReturn old", "NowFits new"]
    );
}

#[test]
fn a_node_that_is_opened_gets_its_daemon_sets_first() {
    let with_agent = |cpu| {
        cluster(&[
            node("a", "", RESERVED),
            replica("web", None, 3, ""),
            app(Kind::DaemonSet, "agent", None, cpu, "").split_off(1),
        ])
    };
    assert_eq!(effects(&with_agent(1), "a", NodeEdit::taint("reserved-").ok()), ["NowFits web"]);
    assert_eq!(effects(&with_agent(2), "a", NodeEdit::taint("reserved-").ok()), [""; 0]);
}

#[test]
fn a_pod_under_two_budgets_cannot_be_drained() {
    let budgets = ["one", "two"].map(|name| {
        object(
            Kind::PodDisruptionBudget,
            name,
            "spec: {selector: {}}, status: {disruptionsAllowed: 1}",
        )
    });
    let snapshot = cluster(&[
        node("a", "", RESERVED),
        node("b", "", ""),
        replica("web", Some("a"), 0, ""),
        budgets.into(),
    ]);
    assert_eq!(effects(&snapshot, "a", None), ["BudgetViolated web"]);
}

#[test]
fn a_replacement_has_the_sidecar_that_a_webhook_gave_its_pod() {
    let injected = |node| {
        let mut web = replica("web", node, 1, "");
        web[0]["spec"]["initContainers"] =
            yaml("[{name: proxy, restartPolicy: Always, resources: {requests: {cpu: 2}}}]");
        web
    };
    let running = cluster(&[
        node("a", "", ""),
        node("b", "", ""),
        replica("other", Some("b"), 2, ""),
        injected(Some("a")),
    ]);
    assert_eq!(effects(&running, "a", None), ["Outage web", "CannotReturn web", "Evicted web"]);
    let pending = cluster(&[node("b", "", ""), replica("other", Some("b"), 2, ""), injected(None)]);
    assert_eq!(explain(&pending, "web").fixes, []);
}

#[test]
fn no_fix_takes_off_a_taint_that_berth_keeps_or_that_will_pass() {
    let pool = format!(
        "spec: {{selector: {{matchLabels: {{host: a}}}}, taints: [{RESERVED}]}}, status: {{owned: ['reserved:NoSchedule']}}"
    );
    let pooled = cluster(&[
        node("a", "", RESERVED),
        replica("web", None, 0, ""),
        vec![object(Kind::PlacementPool, "kept", &pool)],
    ]);
    let summaries: Vec<_> =
        explain(&pooled, "web").fixes.into_iter().map(|it| it.summary).collect();
    assert_eq!(summaries, ["Tolerate reserved:NoSchedule"]);
    for key in ["node.kubernetes.io/not-ready", "node.cilium.io/agent-not-ready"] {
        let starting = cluster(&[
            node("a", "", &format!("{{key: {key}, effect: NoSchedule}}")),
            replica("web", None, 0, ""),
        ]);
        assert_eq!(explain(&starting, "web").fixes, []);
    }
}

#[test]
fn a_reason_is_said_of_every_node_only_if_it_is_true_of_each() {
    let summary = |other| {
        let job = replica("job", None, 0, "nodeSelector: {pool: gpu}");
        explain(&cluster(&[node("a", "pool: web", ""), node("b", other, ""), job]), "job").summary
    };
    let reason = "nodeSelector needs pool=gpu, but the node has pool=web";
    assert_eq!(summary("pool: web"), format!("job is Pending: on every node, {reason}."));
    assert_eq!(summary("pool: web2"), format!("job is Pending: on a, {reason}."));
}

#[test]
fn a_manifest_that_is_named_twice_is_placed_once() {
    let mut loader = loaded(&[node("a", "", "")]);
    let manifest = replica("web", None, 3, "").remove(1).to_string();
    let id = loader.propose(Kind::ReplicaSet, manifest.as_bytes()).unwrap().remove(0);
    let snapshot = loader.finish();
    let all = Explainer::new(&snapshot).explain(&[id.clone(), id]).unwrap();
    let summaries: Vec<_> = all.iter().map(|it| it.summary.as_str()).collect();
    assert_eq!(summaries, ["A pod of web would fit 1 of 1 node."]);
}

#[test]
fn what_the_filters_cannot_see_is_said_only_where_it_could_matter() {
    let unchecked = |cpu, spec: &str| {
        let snapshot = cluster(&[
            node("a", "", ""),
            replica("other", Some("a"), 3, ""),
            replica("web", None, cpu, spec),
        ]);
        let mut explainer = Explainer::new(&snapshot);
        explainer.explain(&find(&snapshot, Kind::Pod, None, None).unwrap()).unwrap();
        explainer
            .not_checked
            .iter()
            .map(|it| it.split([':', ',']).next().unwrap())
            .collect::<Vec<_>>()
            .join("; ")
    };
    assert_eq!(unchecked(2, ""), "");
    assert_eq!(unchecked(2, "schedulerName: batch"), "scheduler batch");
    assert_eq!(unchecked(1, "priority: 5"), "the scheduler's own settings and extenders");
}

#[test]
fn selectors_are_read_as_kubectl_reads_them() {
    for (written, read) in [
        ("a=b", "a=b"),
        (" a == b , !c", "a=b,!c"),
        ("a in (y, x),b!=,c", "a in (x,y),b!=,c"),
        ("a notin(x),n>5", "a!=x,n>5"),
    ] {
        assert_eq!(written.parse::<Selector>().unwrap().to_string(), read);
    }
    for written in ["", "=b", "a=b,", "a in x", "a=b c", "!a=b", "a>b", "a=(b"] {
        assert!(written.parse::<Selector>().is_err(), "{written}");
    }
}

#[test]
fn a_node_that_one_pod_fills_counts_it_in_the_singular() {
    let tiny = object(Kind::Node, "a", "status: {allocatable: {cpu: 4, pods: 1}}");
    let snapshot =
        cluster(&[vec![tiny], replica("old", Some("a"), 1, ""), replica("new", None, 1, "")]);
    let summary = explain(&snapshot, "new").summary;
    assert!(summary.contains("the node has 1 pod, and allows 1"), "{summary}");
}

#[test]
fn a_templates_pod_level_resources_count_only_where_the_api_server_keeps_them() {
    let template =
        "spec: {template: {spec: {resources: {requests: {cpu: 5}}, containers: [{name: app}]}}}";
    let fits = |minor, others: Vec<Value>| {
        let objects = [node("a", "", ""), vec![object(Kind::ReplicaSet, "big", template)], others];
        let snapshot = loaded_on(Release(minor), &objects).finish();
        let ids = find(&snapshot, Kind::ReplicaSet, None, Some("big")).unwrap();
        let answer = json!(Explainer::new(&snapshot).explain(&ids).unwrap()[0]);
        (answer["feasibleNodes"] == json!(["a"]), answer.to_string().contains("PodLevelResources"))
    };
    assert_eq!(fits(34, Vec::new()), (false, false));
    assert_eq!(fits(33, Vec::new()), (true, true));
    let proof_of_the_gate = replica("small", Some("a"), 0, "resources: {requests: {cpu: 1}}");
    assert_eq!(fits(33, proof_of_the_gate), (false, false));
}
