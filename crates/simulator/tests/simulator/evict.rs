//! What `evict` moves, waits for and leaves alone.

use berth_core::model::{kind::Kind, listing::Coverage};
use berth_simulator::{
    audit::audit,
    evict::{self, Action, EvictionStep, Obstacle, Settings, StepFailure, WaitingFor, Watcher},
    explain::{Explainer, find},
    snapshot::Snapshot,
};
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use crate::{
    objects::{RESERVED, USES_VOLUME, app, cluster, loaded, node, object, volume},
    yaml,
};

pub(crate) fn now() -> Timestamp {
    "2026-01-01T01:00:00Z".parse().unwrap()
}

/// The node `a`, which pods must leave, and `b` and `c`.
fn nodes() -> Vec<Value> {
    [node("a", "local: disk", RESERVED), node("b", "", ""), node("c", "", "")].concat()
}

/// A workload `web`, and then its Ready pods `web-0`, `web-1` and so on, on these nodes.
pub(crate) fn web(kind: Kind, on: &[&str], spec: &str) -> Vec<Value> {
    let [pod, mut workload] = app(kind, "web", Some(""), 0, spec).try_into().unwrap();
    match kind {
        Kind::DaemonSet => workload["status"] = json!({"desiredNumberScheduled": on.len()}),
        _ => workload["spec"]["replicas"] = on.len().into(),
    }
    let pods = on.iter().enumerate().map(|(index, node)| {
        let mut pod = pod.clone();
        pod["metadata"]["name"] = format!("web-{index}").into();
        pod["metadata"]["uid"] = format!("first-{index}").into();
        pod["spec"]["nodeName"] = (*node).into();
        pod["status"]["startTime"] = "2026-01-01T00:00:00Z".into();
        pod
    });
    [workload].into_iter().chain(pods).collect()
}

/// The objects, with a merge patch applied to one of them.
pub(crate) fn with(mut objects: Vec<Value>, index: usize, patch: &str) -> Vec<Value> {
    json_patch::merge(&mut objects[index], &yaml(&format!("{{{patch}}}")));
    objects
}

pub(crate) const UNREADY: &str = "status: {conditions: []}";
pub(crate) const BUSY: &str = "metadata: {annotations: {berth.dev/busy: '1000'}}";

/// A profile for every pod, with the webhook that applies it.
pub(crate) fn profile(spec: &str) -> Vec<Value> {
    let hooks = "webhooks: [{name: a, admissionReviewVersions: [], clientConfig: {}, sideEffects: None, rules: [{resources: [pods], operations: [CREATE]}]}]";
    vec![
        object(
            Kind::PlacementProfile,
            "p",
            &format!("spec: {{namespaceSelector: {{}}, podSelector: {{}}, {spec}}}"),
        ),
        object(Kind::MutatingWebhookConfiguration, "berth", hooks),
    ]
}

pub(crate) fn slow() -> Vec<Value> {
    profile("termination: {longestRequest: 10m}")
}

/// A profile that keeps every pod to the node `a`.
fn storage_pool() -> Vec<Value> {
    let pool = format!("spec: {{selector: {{matchLabels: {{host: a}}}}, taints: [{RESERVED}]}}");
    [profile("pools: [storage]"), vec![object(Kind::PlacementPool, "storage", &pool)]].concat()
}

pub(crate) fn budget(name: &str, expected: u32, healthy: u32, desired: u32) -> Vec<Value> {
    let allowed = healthy.saturating_sub(desired);
    let status = format!(
        "expectedPods: {expected}, currentHealthy: {healthy}, desiredHealthy: {desired}, disruptionsAllowed: {allowed}"
    );
    vec![object(
        Kind::PodDisruptionBudget,
        name,
        &format!("spec: {{selector: {{}}}}, status: {{{status}}}"),
    )]
}

/// Checks that each step begins with its text, in which `...` stands for anything.
#[track_caller]
pub(crate) fn assert_steps(objects: &[Vec<Value>], settings: &Settings, expected: &[&str]) {
    let snapshot = cluster(&[&[nodes()], objects].concat());
    let line = |step: &EvictionStep| {
        let wait = step.message.split_once("; this waits").map(|it| it.1).unwrap_or_default();
        match step.action {
            Action::Evict { surge: true } => format!("move {}{wait}.", step.subject.name),
            Action::Evict { surge: false } => format!("evict {}{wait}.", step.subject.name),
            Action::Restart { .. } => format!("restart {}{wait}.", step.subject.workload),
            Action::Skip => format!("skip {}: {}", step.subject.name, step.message),
        }
    };
    let found: Vec<_> = evict::steps(&snapshot, settings, now()).steps.iter().map(line).collect();
    let matches = |(line, pattern): (&String, &&str)| {
        let (start, rest) = pattern.split_once("...").unwrap_or((pattern, ""));
        line.starts_with(start) && line.contains(rest)
    };
    assert!(found.len() == expected.len() && found.iter().zip(expected).all(matches), "{found:#?}");
}

fn safely() -> Settings {
    Settings::default()
}

#[test]
fn data_is_neither_lost_nor_left_behind_unasked() {
    let allowed = Settings { delete_local_data: true, ..safely() };
    for (source, expected) in [
        ("emptyDir: {}", "skip web-0: the data in its emptyDir volume v would be lost"),
        (
            "hostPath: {path: /data}",
            "skip web-0: the data in its hostPath volume v would be left behind",
        ),
        ("hostPath: {path: /run/a.sock, type: Socket}", "evict web-0."),
        ("configMap: {name: a}", "evict web-0."),
    ] {
        let objects =
            [web(Kind::ReplicaSet, &["a", "b"], &format!("volumes: [{{name: v, {source}}}]"))];
        assert_steps(&objects, &safely(), &[expected]);
        assert_steps(&objects, &allowed, &["evict web-0."]);
    }
    let ephemeral = "volumes: [{name: v, ephemeral: {volumeClaimTemplate: {spec: {}}}}]";
    assert_steps(
        &[web(Kind::ReplicaSet, &["a", "b"], ephemeral)],
        &safely(),
        &["skip web-0: the data in its ephemeral"],
    );

    // A restart loses the same data. A DaemonSet's new pod finds its hostPath as it was.
    let scratch = web(Kind::Deployment, &["b"], "volumes: [{name: v, emptyDir: {}}]");
    assert_steps(&[slow(), scratch], &safely(), &["skip web-0: the data"]);
    let agent =
        web(Kind::DaemonSet, &["b", "c"], "volumes: [{name: v, hostPath: {path: /var/log}}]");
    assert_steps(&[slow(), agent], &safely(), &["restart daemonset/web."]);
}

#[test]
fn a_workloads_only_replica_moves_only_by_a_surge_or_by_leave() {
    let outage = Settings { allow_outage: true, ..safely() };
    let only = web(Kind::Deployment, &["a"], "");
    for objects in [
        only.clone(),
        with(only.clone(), 0, "spec: {strategy: {rollingUpdate: {maxUnavailable: 1}}}"),
        with(only.clone(), 0, "spec: {paused: true}"),
    ] {
        assert_steps(&[objects], &safely(), &["move web-0."]);
    }
    let with_claim = [volume("host"), web(Kind::Deployment, &["a"], USES_VOLUME)].concat();
    for objects in [
        with(only.clone(), 0, "spec: {strategy: {type: Recreate}}"),
        with(only, 0, "spec: {strategy: {rollingUpdate: {maxSurge: 0}}}"),
        with_claim,
        web(Kind::StatefulSet, &["a"], ""),
        web(Kind::ReplicaSet, &["a"], ""),
    ] {
        let objects = [objects];
        assert_steps(&objects, &safely(), &["skip web-0: ...would have no Ready pod for a time"]);
        assert_steps(&objects, &outage, &["evict web-0."]);
    }

    let database = [slow(), web(Kind::StatefulSet, &["b"], "")];
    assert_steps(&database, &safely(), &["skip web-0: statefulset/web would have no Ready pod"]);
    assert_steps(&database, &outage, &["restart statefulset/web."]);
    let all_at_once = "spec: {strategy: {rollingUpdate: {maxUnavailable: 100%}}}";
    let both = with(web(Kind::Deployment, &["b", "c"], ""), 0, all_at_once);
    assert_steps(&[slow(), both], &safely(), &["move web-0.", "move web-1."]);
}

#[test]
fn pods_that_are_down_already_count_against_max_unavailable() {
    let three = with(web(Kind::ReplicaSet, &["a", "b", "c"], ""), 3, UNREADY);
    let two_at_once = Settings { max_unavailable: 2, ..safely() };
    assert_steps(
        std::slice::from_ref(&three),
        &safely(),
        &["evict web-0, since replicaset/web has 2 of 3 pods Ready."],
    );
    assert_steps(std::slice::from_ref(&three), &two_at_once, &["evict web-0."]);
    let last = with(three, 2, "metadata: {deletionTimestamp: '2026-01-01T00:00:00Z'}");
    let any_number = Settings { max_unavailable: 9, ..safely() };
    assert_steps(
        &[last],
        &any_number,
        &["evict web-0, since replicaset/web has 1 of 3 pods Ready."],
    );
    assert_steps(
        &[with(web(Kind::ReplicaSet, &["a"], ""), 1, UNREADY)],
        &safely(),
        &["evict web-0."],
    );
}

#[test]
fn a_restart_takes_no_pod_along_that_could_not_be_evicted() {
    let both = || web(Kind::Deployment, &["b", "c"], "");
    assert_steps(&[slow(), both()], &safely(), &["restart deployment/web."]);

    let annotated = |annotation: &str| {
        [slow(), with(both(), 2, &format!("metadata: {{annotations: {{{annotation}}}}}"))]
    };
    for (annotation, until) in [
        ("cluster-autoscaler.kubernetes.io/safe-to-evict: 'false'", ";"),
        ("karpenter.sh/do-not-disrupt: 'true'", ";"),
        ("karpenter.sh/do-not-disrupt: 90m", " until 2026-01-01T01:30:00Z;"),
    ] {
        let skip = format!("skip web-1: an annotation asks that it not be disrupted{until}");
        assert_steps(&annotated(annotation), &safely(), &["move web-0.", &skip]);
        let interrupt = Settings { interrupt: true, ..safely() };
        assert_steps(&annotated(annotation), &interrupt, &["restart deployment/web."]);
    }
    assert_steps(
        &annotated("karpenter.sh/do-not-disrupt: 30m"),
        &safely(),
        &["restart deployment/web."],
    );

    let only_b = Settings { nodes: vec!["b".to_owned()], ..safely() };
    assert_steps(&[slow(), both()], &only_b, &["move web-0."]);

    assert_steps(
        &[slow(), both(), budget("one", 2, 2, 1)],
        &safely(),
        &["restart deployment/web."],
    );
    let wide = with(
        web(Kind::Deployment, &["b"; 3], ""),
        0,
        "spec: {strategy: {rollingUpdate: {maxUnavailable: 2}}}",
    );
    let (one_by_one, two_at_once) = (
        ["move web-0.", "move web-1.", "move web-2."],
        Settings { max_unavailable: 2, ..safely() },
    );
    assert_steps(&[slow(), wide.clone()], &safely(), &one_by_one);
    assert_steps(&[slow(), wide.clone()], &two_at_once, &["restart deployment/web."]);
    assert_steps(&[slow(), wide, budget("one", 3, 3, 2)], &two_at_once, &one_by_one);
    assert_steps(&[slow(), both(), budget("all", 2, 2, 2)], &safely(), &one_by_one[..2]);
}

#[test]
fn a_budget_is_waited_for_only_if_it_could_ever_allow_the_eviction() {
    for (budgets, expected) in [
        (budget("b", 2, 2, 1), "evict web-0."),
        (
            budget("b", 3, 2, 2),
            "evict web-0, since PodDisruptionBudget b allows too few disruptions now: it must keep 2 Ready",
        ),
        (budget("b", 2, 2, 2), "skip web-0: PodDisruptionBudget b allows no disruption even when"),
        (budget("b", 2, 2, 5), "skip web-0: PodDisruptionBudget b allows no disruption even when"),
        (
            with(budget("b", 0, 0, 0), 0, "metadata: {generation: 1}"),
            "evict web-0, since PodDisruptionBudget b",
        ),
        (
            [budget("one", 2, 2, 1), budget("two", 2, 2, 1)].concat(),
            "skip web-0: the PodDisruptionBudgets one and two all select it",
        ),
    ] {
        assert_steps(&[web(Kind::ReplicaSet, &["a", "b"], ""), budgets], &safely(), &[expected]);
    }
}

#[test]
fn a_busy_pod_is_waited_for_unless_its_grace_period_covers_its_calls() {
    let load = || profile("termination: {longestRequest: 10m}, load: {preset: OpenFaaS}");
    let waits = "since pod default/web-0 has requests in flight that its grace period would cut.";
    let busy = |on, spec| with(web(Kind::Deployment, on, spec), 1, BUSY);
    assert_steps(
        &[load(), busy(&["b", "c"], "")],
        &safely(),
        &[&format!("move web-0, {waits}"), "move web-1."],
    );
    assert_steps(&[load(), busy(&["b"], "")], &safely(), &[&format!("move web-0, {waits}")]);
    assert_steps(
        &[load(), busy(&["b"], "")],
        &Settings { interrupt: true, ..safely() },
        &["restart deployment/web."],
    );
    assert_steps(
        &[load(), busy(&["a", "b"], "terminationGracePeriodSeconds: 605")],
        &safely(),
        &["move web-0."],
    );
    let no_termination = profile("load: {preset: OpenFaaS}");
    assert_steps(
        &[no_termination, busy(&["a", "b"], "")],
        &safely(),
        &[&format!("move web-0, {waits}")],
    );
}

#[test]
fn a_pod_that_is_in_its_pool_is_not_moved_for_the_fields_that_would_lead_it_there() {
    let anything = Settings { allow_outage: true, delete_local_data: true, ..safely() };
    for spec in ["", "tolerations: [{key: reserved, operator: Exists}]"] {
        let database = [storage_pool(), web(Kind::StatefulSet, &["a"], spec)];
        assert_steps(
            &database,
            &anything,
            &["skip web-0: it is already on a node that its profiles want"],
        );
    }
    assert_steps(
        &[storage_pool(), web(Kind::StatefulSet, &["b"], "")],
        &anything,
        &["restart statefulset/web."],
    );
}

#[test]
fn a_daemon_set_is_judged_by_the_nodes_that_its_profile_wants() {
    let agents = [storage_pool(), web(Kind::DaemonSet, &["a", "b", "c"], "")];
    let skip = "skip web-...patch the DaemonSet instead";
    assert_steps(&agents, &Settings { allow_outage: true, ..safely() }, &[skip, skip, skip]);

    let snapshot = cluster(&[&[nodes()], &agents[..]].concat());
    let audit = audit(&snapshot, None);
    let findings: Vec<_> =
        audit.findings.iter().map(|it| format!("{:?} {}", it.kind, it.subject.node)).collect();
    assert_eq!(findings, ["ProfileMissing a", "Misplaced b", "Misplaced c"]);
    let patch = audit.daemon_sets.first().unwrap();
    let spec = &yaml(&patch.patch)["spec"]["template"]["spec"];
    assert_eq!(spec["tolerations"][0]["key"], "reserved");
    assert!(
        spec["affinity"].to_string().contains(r#""key":"host","operator":"In","values":["a"]"#),
        "{spec}"
    );

    for (kind, name, says) in [
        (Kind::DaemonSet, "web", "its template excludes a, and includes b and c"),
        (Kind::Pod, "web-0", "it is where profile p wants it"),
        (Kind::Pod, "web-1", "does not belong there"),
    ] {
        let ids = find(&snapshot, kind, None, Some(name)).unwrap();
        let answer = Explainer::new(&snapshot).explain(&ids).unwrap().remove(0);
        assert!(answer.has_problem && answer.summary.contains(says), "{}", answer.summary);
        assert_eq!(
            (&answer.fixes[0].commands, answer.fixes[0].feasible_node_count),
            (&vec![patch.command()], 1)
        );
    }
}

#[test]
fn longhorn_is_not_taken_off_the_pool_that_is_meant_for_it() {
    let mut manager = web(Kind::DaemonSet, &["a", "b"], "");
    for index in 1..=2 {
        manager = with(manager, index, "metadata: {labels: {app: longhorn-manager}}");
    }
    let owner =
        "{apiVersion: longhorn.io/v1beta2, kind: InstanceManager, name: im, controller: true}";
    let pinned = format!(
        "metadata: {{ownerReferences: [{owner}]}}, spec: {{nodeName: a, restartPolicy: Never}}"
    );
    let snapshot =
        cluster(&[nodes(), storage_pool(), manager, vec![object(Kind::Pod, "im", &pinned)]]);
    let steps = evict::steps(&snapshot, &safely(), now());
    assert!(steps.steps.iter().all(|it| matches!(it.action, Action::Skip)), "{steps:#?}");
    let removals: Vec<_> =
        steps.storage_steps.iter().filter_map(|it| it.split("kubectl delete ").nth(1)).collect();
    assert_eq!(removals, ["-n default nodes.longhorn.io b"]);
}

#[test]
fn longhorns_own_budget_leads_to_the_steps_for_its_replicas() {
    let owner =
        "{apiVersion: longhorn.io/v1beta2, kind: InstanceManager, name: im, controller: true}";
    let pinned = format!(
        "metadata: {{labels: {{longhorn.io/component: instance-manager}}, ownerReferences: [{owner}]}}, spec: {{nodeName: a}}, status: {{phase: Running, conditions: [{{type: Ready, status: 'True'}}]}}"
    );
    let snapshot =
        cluster(&[nodes(), vec![object(Kind::Pod, "im", &pinned)], budget("im", 1, 1, 1)]);
    let steps = evict::steps(&snapshot, &safely(), now());
    assert!(steps.steps[0].message.contains("guards Longhorn's replicas"), "{steps:#?}");
    assert!(steps.storage_steps.iter().any(|it| it.contains("nodes.longhorn.io a")));
}

#[test]
fn a_nodes_agent_leaves_after_the_pods_that_need_it_or_not_at_all() {
    let with_volume_on = |label| {
        [
            web(Kind::DaemonSet, &["a", "b"], ""),
            volume(label),
            app(Kind::ReplicaSet, "db", Some("a"), 0, USES_VOLUME),
        ]
    };
    let outage = Settings { allow_outage: true, ..safely() };
    assert_steps(&with_volume_on("host"), &outage, &["evict db.", "evict web-0."]);
    assert_steps(
        &with_volume_on("local"),
        &outage,
        &["skip db: its replacement would fit no node", "skip web-0: it would not come back"],
    );
    let protected = with(
        web(Kind::DaemonSet, &["a", "b"], ""),
        1,
        "metadata: {annotations: {karpenter.sh/do-not-disrupt: 'true'}}",
    );
    assert_steps(&[protected], &safely(), &["skip web-0: an annotation"]);
}

#[test]
fn work_and_pods_without_an_owner_each_have_their_own_flag() {
    let adopted =
        "metadata: {ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: settings}]}";
    let objects = [
        app(Kind::Job, "import", Some("a"), 0, "restartPolicy: Never"),
        with(app(Kind::ReplicaSet, "adopted", Some("a"), 0, ""), 0, adopted),
    ];
    let (work, owner) = ("skip import: it would lose its work", "skip adopted: it has no owner");
    assert_steps(&objects, &safely(), &[work, owner]);
    assert_steps(&objects, &Settings { interrupt: true, ..safely() }, &["evict import.", owner]);
    assert_steps(&objects, &Settings { force: true, ..safely() }, &[work, "evict adopted."]);
}

#[test]
fn replacements_compete_for_room_and_none_is_placed_on_a_guess() {
    let big = |name| app(Kind::ReplicaSet, name, Some("a"), 3, "");
    let outage = Settings { allow_outage: true, ..safely() };
    assert_steps(
        &[big("p"), big("q"), big("r")],
        &outage,
        &["evict p.", "evict q.", "skip r: its replacement would fit no node"],
    );

    let mut loader =
        loaded(&[nodes(), volume("host"), web(Kind::ReplicaSet, &["a", "b"], USES_VOLUME)]);
    loader.cover(Kind::CSINode, Coverage::failed("you may not list csinodes".to_owned()));
    let steps = evict::steps(&loader.finish(), &safely(), now());
    assert!(matches!(steps.steps[0].action, Action::Skip) && !steps.not_checked.is_complete());
}

#[test]
fn a_node_is_not_said_to_be_absent_when_nodes_could_not_be_read() {
    let settings = Settings { nodes: vec!["b".to_owned()], ..safely() };
    assert!(
        settings.check(&cluster(&[])).unwrap_err().to_string().starts_with("there is no node b")
    );
    let mut loader = loaded(&[]);
    loader.cover(Kind::Node, Coverage::failed("that is forbidden".to_owned()));
    let refusal = settings.check(&loader.finish()).unwrap_err().to_string();
    assert_eq!(refusal, "cannot look for node b: that is forbidden");
}

/// Runs a check on the first step for a cluster.
fn watching(objects: &[Vec<Value>], check: impl FnOnce(&mut Watcher, &EvictionStep, &Snapshot)) {
    let (snapshot, settings) = (cluster(&[&[nodes()], objects].concat()), safely());
    let steps = evict::steps(&snapshot, &settings, now()).steps;
    check(&mut Watcher::new(&snapshot, &settings), &steps[0], &snapshot);
}

#[test]
fn a_step_is_judged_on_the_cluster_as_it_is_when_its_turn_comes() {
    let both = || web(Kind::ReplicaSet, &["a", "b"], "");
    watching(&[both()], |watcher, step, _| {
        let begins =
            |objects| watcher.begin(step, None, &cluster(&[objects]), now()).map(|it| it.is_some());
        assert_eq!(begins(both()), Ok(true));
        assert_eq!(begins(with(both(), 1, "metadata: {uid: another}")), Ok(false));
        assert!(matches!(
            begins(with(both(), 2, UNREADY)),
            Err(Obstacle::Unhealthy { ready: 1, .. })
        ));
        assert!(matches!(begins(with(both(), 1, BUSY)), Err(Obstacle::Busy(_))));
        assert!(matches!(begins(web(Kind::ReplicaSet, &["a"], "")), Err(Obstacle::Outage(_))));
    });
}

#[test]
fn a_step_ends_when_the_replacement_is_ready_and_fails_if_that_is_no_better() {
    let agents = || {
        with(web(Kind::DaemonSet, &["b", "c"], ""), 0, "spec: {updateStrategy: {type: OnDelete}}")
    };
    watching(&[slow(), agents()], |watcher, step, first| {
        let baseline = watcher.begin(step, None, first, now()).unwrap().unwrap();
        let progress = |objects| watcher.progress(step, &baseline, &cluster(&[objects]));
        let pod = || "pod default/web-0".to_owned();
        assert_eq!(progress(agents()), Ok(Some(WaitingFor::Stop(pod()))));

        let mut gone = agents();
        gone.remove(1);
        assert_eq!(progress(gone), Ok(Some(WaitingFor::Replacement(pod()))));
        let missed = with(agents(), 1, "metadata: {uid: second}");
        let cured = with(missed.clone(), 1, "spec: {terminationGracePeriodSeconds: 605}");
        assert_eq!(
            progress(with(cured.clone(), 1, UNREADY)),
            Ok(Some(WaitingFor::Replacement(pod())))
        );
        assert_eq!(progress(cured), Ok(None));
        assert!(
            matches!(progress(missed), Err(StepFailure::NotFixed(_, why)) if why.starts_with("it lacks profile p"))
        );
    });
}

#[test]
fn a_pod_that_something_else_has_moved_is_held_to_the_same_test() {
    let both = || web(Kind::ReplicaSet, &["a", "b"], "");
    watching(&[both()], |watcher, step, _| {
        let baseline = watcher.first_baseline(step);
        let progress = |objects| watcher.progress(step, &baseline, &cluster(&[objects]));
        let misplaced = with(both(), 1, "metadata: {uid: second}");
        let moved = with(misplaced.clone(), 1, "spec: {nodeName: c}");
        assert!(matches!(progress(misplaced), Err(StepFailure::NotFixed(..))));
        assert!(matches!(
            progress(with(moved.clone(), 1, UNREADY)),
            Ok(Some(WaitingFor::Replacement(_)))
        ));
        assert_eq!(progress(moved), Ok(None));
    });
}

#[test]
fn an_agent_that_comes_back_is_noticed() {
    let agents = || web(Kind::DaemonSet, &["a", "b"], "");
    watching(&[agents()], |watcher, step, _| {
        let mut gone = agents();
        gone.remove(1);
        assert_eq!(watcher.check_not_recreated_on_node(step, &cluster(&[gone])), Ok(()));
        let back = with(agents(), 1, "metadata: {name: web-2, uid: second}");
        let outcome = watcher.check_not_recreated_on_node(step, &cluster(&[back]));
        assert!(matches!(outcome, Err(StepFailure::CameBack { name, .. }) if name == "web-2"));
    });
}

#[test]
fn room_for_a_replacement_is_judged_by_what_has_been_read_since() {
    let big = |name, node| app(Kind::ReplicaSet, name, Some(node), 3, "");
    let misplaced = || with(big("p", "a"), 0, UNREADY);
    watching(&[misplaced(), big("q", "b")], |watcher, step, _| {
        assert_eq!(watcher.destination(step), Ok(Some("c".to_owned())));

        let cordoned = with(node("c", "", ""), 0, "spec: {unschedulable: true}");
        watcher.learn_node("c", &cluster(&[cordoned])).unwrap();
        assert!(matches!(watcher.destination(step), Err(Obstacle::NoRoom(_))));
        watcher.learn_node("c", &cluster(&[nodes(), big("r", "c")])).unwrap();
        assert!(matches!(watcher.destination(step), Err(Obstacle::NoRoom(_))));

        watcher.learn_namespace("default", &cluster(&[misplaced(), big("r", "c")]));
        assert_eq!(watcher.destination(step), Ok(Some("b".to_owned())));
        assert_eq!(watcher.learn_node("b", &cluster(&[])), Err(Obstacle::NodeGone("b".to_owned())));
    });
}

#[test]
fn no_pod_is_said_to_be_in_its_place_without_its_namespace_and_its_owner() {
    let closed = "spec: {selector: {matchLabels: {host: b}}, taints: [{key: b, effect: NoSchedule}], access: {namespaceSelector: {matchLabels: {team: b}}}}";
    let objects =
        [nodes(), vec![object(Kind::PlacementPool, "b", closed)], web(Kind::DaemonSet, &["c"], "")];
    for (unread, is_complete) in
        [(Kind::Job, true), (Kind::Namespace, false), (Kind::DaemonSet, false)]
    {
        let mut loader = loaded(&objects);
        loader.cover(unread, Coverage::failed("that is forbidden".to_owned()));
        let snapshot = loader.finish();
        assert_eq!(audit(&snapshot, None).not_checked.is_complete(), is_complete, "{unread:?}");
        let mut explainer = Explainer::new(&snapshot);
        explainer.explain(&find(&snapshot, Kind::Pod, None, Some("web-0")).unwrap()).unwrap();
        assert_eq!(explainer.not_checked.is_complete(), is_complete, "{unread:?}");
    }
}
