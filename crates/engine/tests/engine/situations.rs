//! Plans, fixes and evictions in situations that are hard to stage on a real cluster.

use berth_engine::{
    configuration::Release,
    evict::{self, Action, Filter},
    explain::{Explainer, Explanation, find},
    plan::{Change, NodeEdit, Nodes, plan},
    selector::Selector,
    snapshot::{Coverage, Kind, Loader, Redactor, Snapshot},
};
use serde_json::{Value, json};

use crate::yaml;

fn object(kind: Kind, name: &str, inside: &str) -> Value {
    let mut object = yaml(&format!("{{{inside}}}"));
    object["metadata"]["name"] = name.into();
    (object["apiVersion"], object["kind"]) = (kind.api_version().into(), kind.name().into());
    object
}

fn node(name: &str, labels: &str, taints: &str) -> Vec<Value> {
    let inside = format!(
        "metadata: {{labels: {{host: {name}, {labels}}}}}, spec: {{taints: [{taints}]}}, status: {{allocatable: {{cpu: 4, pods: 9}}}}"
    );
    vec![object(Kind::Node, name, &inside)]
}

/// A workload and its one pod, which is Ready on `node` or else Pending.
fn app(kind: Kind, name: &str, node: Option<&str>, cpu: u32, spec: &str) -> Vec<Value> {
    let template = format!(
        "metadata: {{labels: {{app: {name}}}}}, spec: {{containers: [{{name: app, resources: {{requests: {{cpu: {cpu}}}}}}}], {spec}}}"
    );
    let mut pod = object(Kind::Pod, name, &template);
    pod["metadata"]["ownerReferences"] = json!([{"apiVersion": kind.api_version(), "kind": kind.name(), "name": name, "controller": true}]);
    (pod["spec"]["nodeName"], pod["metadata"]["managedFields"]) = (node.into(), json!([]));
    pod["status"] =
        node.map(|_| yaml("{phase: Running, conditions: [{type: Ready, status: 'True'}]}")).into();
    vec![pod, object(kind, name, &format!("spec: {{template: {{{template}}}}}"))]
}

fn replica(name: &str, node: Option<&str>, cpu: u32, spec: &str) -> Vec<Value> {
    app(Kind::ReplicaSet, name, node, cpu, spec)
}

const USES_VOLUME: &str = "volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]";

/// The claim `data`, bound to a volume on the nodes that have this label.
fn volume(label: &str) -> Vec<Value> {
    let terms = format!("[{{matchExpressions: [{{key: {label}, operator: Exists}}]}}]");
    vec![
        object(
            Kind::PersistentVolumeClaim,
            "data",
            "metadata: {annotations: {pv.kubernetes.io/bind-completed: 'yes'}}, spec: {volumeName: disk}",
        ),
        object(
            Kind::PersistentVolume,
            "disk",
            &format!("spec: {{nodeAffinity: {{required: {{nodeSelectorTerms: {terms}}}}}}}"),
        ),
    ]
}

fn loaded(objects: &[Vec<Value>]) -> Loader {
    loaded_on(Release::KNOWN, objects)
}

fn loaded_on(release: Release, objects: &[Vec<Value>]) -> Loader {
    let mut loader = Loader::for_release(Some(release));
    for object in objects.iter().flatten() {
        loader.add(object.to_string().as_bytes(), None).unwrap();
    }
    for &kind in Kind::ALL {
        loader.cover(kind, Coverage::Whole);
    }
    loader
}

fn cluster(objects: &[Vec<Value>]) -> Snapshot {
    loaded(objects).finish()
}

fn effects(snapshot: &Snapshot, node: &str, edit: Option<NodeEdit>) -> Vec<String> {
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

fn explain(snapshot: &Snapshot, pod: &str) -> Explanation {
    Explainer::new(snapshot)
        .explain(&find(snapshot, Kind::Pod, None, Some(pod)).unwrap())
        .unwrap()
        .remove(0)
}

/// The steps of `berth evict`, with the reason for each skip.
fn steps(snapshot: &Snapshot, filter: &Filter) -> Vec<String> {
    let line = |step: &evict::Step| match step.action {
        Action::Evict => format!("evict {}", step.subject.name),
        Action::Restart { .. } => format!("restart {}", step.subject.name),
        Action::Skip => format!(
            "skip {}: {}",
            step.subject.name,
            step.message.split([',', ';', ':']).next().unwrap()
        ),
    };
    evict::steps(snapshot, filter).steps.iter().map(line).collect()
}

const RESERVED: &str = "{key: reserved, effect: NoSchedule}";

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
        ["Evicted old", "CannotReturn old", "NowFits new"]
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
fn a_pod_under_two_budgets_can_be_neither_drained_nor_evicted() {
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
    assert_eq!(
        steps(&snapshot, &Filter::default()),
        ["skip web: the budgets one and two all select it"]
    );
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
    assert_eq!(effects(&running, "a", None), ["Evicted web", "CannotReturn web"]);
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
    let id = loader.propose(Kind::ReplicaSet, manifest.as_bytes()).unwrap().unwrap();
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
    assert_eq!(unchecked(2, "priority: 5"), "preemption");
    assert_eq!(unchecked(2, "priority: 5, preemptionPolicy: Never"), "");
    assert_eq!(
        unchecked(2, "resourceClaims: [{name: gpu}], schedulerName: batch"),
        "resource claims; scheduler batch"
    );
    assert_eq!(unchecked(1, "priority: 5"), "the scheduler's own settings and extenders");
}

#[test]
fn a_nodes_agent_leaves_after_the_pods_that_need_it_or_not_at_all() {
    let with_volume_on = |label| {
        let agent = app(Kind::DaemonSet, "agent", Some("a"), 0, "");
        cluster(&[
            node("a", "local: disk", RESERVED),
            node("b", "", ""),
            agent,
            volume(label),
            replica("db", Some("a"), 0, USES_VOLUME),
        ])
    };
    assert_eq!(steps(&with_volume_on("host"), &Filter::default()), ["evict db", "evict agent"]);
    assert_eq!(
        steps(&with_volume_on("local"), &Filter::default()),
        ["skip db: its replacement would fit no node", "skip agent: it would not come back"]
    );
}

#[test]
fn evict_leaves_a_pod_that_it_cannot_vouch_for() {
    let mut adopted = replica("adopted", Some("a"), 0, "");
    adopted[0]["metadata"]["ownerReferences"] =
        yaml("[{apiVersion: v1, kind: ConfigMap, name: settings}]");
    let mut loader = loaded(&[
        node("a", "", RESERVED),
        node("b", "", ""),
        adopted,
        volume("host"),
        replica("db", Some("a"), 0, USES_VOLUME),
        app(Kind::Job, "import", Some("a"), 0, "restartPolicy: Never"),
        replica("first", Some("a"), 3, ""),
        replica("second", Some("a"), 3, ""),
    ]);
    loader.cover(Kind::CSINode, Coverage::Partial("you may not list csinodes".to_owned()));
    let snapshot = loader.finish();
    let expected = [
        "skip import: it would lose its work",
        "skip adopted: it has no owner",
        "skip db: whether its replacement would fit is not known",
        "evict first",
        "skip second: its replacement would fit no node",
    ];
    assert_eq!(steps(&snapshot, &Filter::default()), expected);
    assert_eq!(
        steps(&snapshot, &Filter { may_interrupt: true, ..Filter::default() })[0],
        "evict import"
    );
}

#[test]
fn a_pod_that_is_both_misplaced_and_behind_its_profile_is_restarted() {
    let profile = object(
        Kind::PlacementProfile,
        "slow",
        "spec: {namespaceSelector: {}, podSelector: {}, termination: {longestRequest: 5m}}",
    );
    let snapshot = cluster(&[
        node("a", "", RESERVED),
        node("b", "", ""),
        vec![profile],
        app(Kind::StatefulSet, "db", Some("a"), 0, ""),
    ]);
    assert_eq!(steps(&snapshot, &Filter::default()), ["restart db"]);
}

#[test]
fn a_hook_that_is_no_object_is_redacted_like_any_other() {
    let pod = yaml("spec: {containers: [{lifecycle: {preStop: {exec: secret}}}]}");
    let kept = Redactor::default().redact(Kind::Pod, &pod);
    assert_eq!(kept["spec"], yaml("containers: [{lifecycle: {preStop: {exec: {}}}}]"));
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
fn a_node_is_not_said_to_be_absent_when_nodes_could_not_be_read() {
    let filter = Filter { nodes: vec!["b".to_owned()], ..Filter::default() };
    assert!(filter.check(&cluster(&[])).unwrap_err().starts_with("there is no node b"));
    let mut loader = loaded(&[]);
    loader.cover(Kind::Node, Coverage::Partial("that is forbidden".to_owned()));
    let refusal = filter.check(&loader.finish()).unwrap_err();
    assert_eq!(refusal, "cannot look for node b: that is forbidden");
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
