//! The verdicts of `drain`, and what `plan --drain` says of the same clusters.

use berth_core::model::{kind::Kind, listing::Coverage};
use berth_simulator::{
    audit::FindingType,
    drain::{Order, Outlook, drain},
    evict::{Command, Settings},
    plan::{Change, Nodes, plan},
    snapshot::Loader,
};
use serde_json::Value;

use crate::{
    evict::{BUSY, UNREADY, assert_steps, budget, now, profile, slow, web, with},
    objects::{USES_VOLUME, app, cluster, loaded, node, object, volume},
    situations::explain,
};

fn nodes() -> Vec<Value> {
    ["a", "b", "c"].map(|name| node(name, "", "")).concat()
}

fn safely() -> Settings {
    Settings { command: Command::Drain, ..Settings::default() }
}

/// Checks the outlook of the node `a`, and that each reason begins with its text.
#[track_caller]
fn assert_verdict(
    objects: &[Vec<Value>],
    settings: &Settings,
    outlook: Outlook,
    expected: &[&str],
) {
    let snapshot = cluster(&[&[nodes()], objects].concat());
    let drain = drain(&snapshot, &["a".to_owned()], Order::Together, settings, now());
    let reasons = drain.workloads.iter().flat_map(|it| &it.reasons);
    let found: Vec<_> = reasons
        .map(|it| format!("{:?}{}: {}", it.verdict, if it.allowed { "" } else { "!" }, it.message))
        .collect();
    assert_lines(&found, expected);
    assert_eq!(drain.nodes[0].outlook, outlook);
}

/// The same for the harmful effects of `plan --drain`.
#[track_caller]
fn assert_harms(objects: &[Vec<Value>], expected: &[&str]) {
    let nodes_to_drain = Nodes { names: vec!["a".to_owned()], selector: None };
    let change = Change { nodes: nodes_to_drain, drain: true, ..Change::default() };
    let plan = plan(&cluster(&[&[nodes()], objects].concat()), &change).unwrap();
    assert!(!plan.effects.is_empty());
    let harms = plan.effects.iter().filter(|it| it.harmful);
    let found: Vec<_> =
        harms.map(|it| format!("{:?} {}: {}", it.kind, it.subject.name, it.message)).collect();
    assert_lines(&found, expected);
}

/// In a pattern, `...` stands for anything.
#[track_caller]
fn assert_lines(found: &[String], expected: &[&str]) {
    let matches = |(line, pattern): (&String, &&str)| {
        let (start, rest) = pattern.split_once("...").unwrap_or((pattern, ""));
        line.starts_with(start) && line.contains(rest)
    };
    assert!(found.len() == expected.len() && found.iter().zip(expected).all(matches), "{found:#?}");
}

/// The Deployment `web`, its pods on these nodes, and last the ReplicaSet between them.
fn deployment(on: &[&str], spec: &str) -> Vec<Value> {
    let mut objects = web(Kind::ReplicaSet, on, spec);
    let owner = "metadata: {ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: web, controller: true}]}";
    objects.extend(with(objects[..1].to_vec(), 0, owner));
    with(objects, 0, "kind: Deployment")
}

fn only() -> Vec<Value> {
    deployment(&["a"], "")
}

fn surge() -> Vec<Value> {
    profile("eviction: {strategy: Surge}")
}

#[test]
fn an_only_replica_is_safe_if_a_second_may_run_and_otherwise_has_downtime() {
    assert_verdict(&[only()], &safely(), Outlook::Ready, &["Safe: a replacement is Ready before"]);
    assert_harms(&[only()], &["Outage web-0: ...eviction.strategy: Surge"]);
    assert_harms(&[only(), surge()], &[]);

    let by_hash = object(Kind::Service, "canary", "spec: {selector: {pod-template-hash: 5f}}");
    let hashed = with(only(), 1, "metadata: {labels: {pod-template-hash: 5f}}");
    for (objects, why) in [
        (with(only(), 0, "spec: {strategy: {type: Recreate}}"), "its Recreate strategy"),
        (with(only(), 0, "spec: {strategy: {rollingUpdate: {maxSurge: 0}}}"), "its maxSurge of 0"),
        ([volume("host"), deployment(&["a"], USES_VOLUME)].concat(), "its claim data"),
        ([hashed, vec![by_hash]].concat(), "Service canary selects it"),
        (web(Kind::StatefulSet, &["a"], ""), "only a Deployment"),
    ] {
        let objects = [objects, surge()];
        assert_verdict(
            &objects,
            &safely(),
            Outlook::Blocked,
            &[&format!("Downtime!: {why}...--allow-outage")],
        );
        let allowed = Settings { allow_outage: true, ..safely() };
        assert_verdict(&objects, &allowed, Outlook::Ready, &["Downtime: "]);
        assert_harms(&objects, &["Outage web-0"]);
    }
}

#[test]
fn losing_every_replica_at_once_is_told_from_keeping_one() {
    let both = || web(Kind::StatefulSet, &["a", "a"], "");
    assert_harms(
        &[both()],
        &["Outage web-0: ...add a PodDisruptionBudget, or spread", "Outage web-1"],
    );
    assert_harms(&[web(Kind::StatefulSet, &["a", "b"], "")], &[]);
    assert_harms(&[both(), budget("web", 2, 2, 1)], &[]);
    assert_harms(&[both(), surge()], &[]);
    assert_verdict(&[both()], &safely(), Outlook::Ready, &["Safe: its pods are evicted in turn"]);

    let sick = [with(web(Kind::StatefulSet, &["a", "b"], ""), 2, UNREADY)];
    assert_harms(&sick, &["Outage web-0"]);
    assert_verdict(
        &sick,
        &safely(),
        Outlook::Waiting,
        &["Blocked!: statefulset/web has 1 of 2 pods Ready"],
    );
}

#[test]
fn a_profile_holds_no_eviction_while_berth_is_absent_paused_or_down() {
    let paused = vec![object(Kind::ClusterPlacement, "cluster", "spec: {paused: true}")];
    assert_harms(&[only(), surge(), paused], &["Outage web-0"]);
    assert_harms(&[only(), surge()[..1].to_vec()], &["Outage web-0"]);
    let labelled = "spec: {template: {metadata: {labels: {app.kubernetes.io/name: berth}}}}";
    let operator = || with(app(Kind::Deployment, "berth", Some("c"), 0, ""), 1, labelled);
    assert_harms(&[only(), surge(), operator()], &[]);
    assert_harms(&[only(), surge(), with(operator(), 0, UNREADY)], &["Outage web-0"]);
}

#[test]
fn a_budget_counts_the_replacement_unless_it_forbids_every_disruption() {
    let needs_one = || budget("web", 1, 1, 1);
    assert_verdict(&[only(), needs_one()], &safely(), Outlook::Ready, &["Safe"]);
    assert_harms(&[only(), needs_one()], &["BudgetViolated web-0: ...berth drain gets past it"]);
    assert_harms(&[only(), needs_one(), surge()], &[]);

    let forbids = [only(), with(needs_one(), 0, "spec: {maxUnavailable: 0}"), surge()];
    assert_verdict(
        &forbids,
        &safely(),
        Outlook::Blocked,
        &["Blocked!: ...as it has maxUnavailable: 0"],
    );
    assert_harms(&forbids, &["BudgetViolated web-0: ...give it maxUnavailable: 1"]);

    let crashing =
        [with(with(deployment(&["a", "b"], ""), 1, UNREADY), 2, UNREADY), budget("web", 2, 0, 1)];
    assert_verdict(&crashing, &safely(), Outlook::Blocked, &["Blocked!: ...AlwaysAllow"]);
    assert_harms(&crashing, &["BudgetViolated web-0: ...AlwaysAllow"]);
}

#[test]
fn every_harm_of_a_pod_is_named_at_once() {
    let scratch =
        with(web(Kind::StatefulSet, &["a"], "volumes: [{name: v, emptyDir: {}}]"), 1, BUSY);
    let objects = [scratch];
    assert_verdict(&objects, &safely(), Outlook::Blocked, &["DataLost!", "Downtime!", "CallsCut!"]);
    let some = Settings { delete_local_data: true, allow_outage: true, ..safely() };
    assert_verdict(
        &objects,
        &some,
        Outlook::Ready,
        &["CallsCut!: ...waits until it is idle", "DataLost: ", "Downtime: "],
    );
    assert_harms(&objects, &["Outage", "DataLost", "CallsInterrupted"]);

    let protected = with(deployment(&["a", "b"], "terminationGracePeriodSeconds: 605"), 1, BUSY);
    assert_harms(&[protected, slow()], &[]);
    assert_harms(
        &[app(Kind::Job, "import", Some("a"), 0, "restartPolicy: Never")],
        &["Evicted import: ...loses its work"],
    );
}

#[test]
fn a_nodes_own_pods_stay_and_longhorn_waits_for_the_users_word() {
    assert_verdict(&[web(Kind::DaemonSet, &["a", "b"], "")], &safely(), Outlook::Ready, &[]);
    let owner =
        "{apiVersion: longhorn.io/v1beta2, kind: InstanceManager, name: im, controller: true}";
    let pod = format!(
        "metadata: {{ownerReferences: [{owner}]}}, spec: {{nodeName: a, restartPolicy: Never}}, status: {{phase: Running, conditions: [{{type: Ready, status: 'True'}}]}}"
    );
    let objects = [vec![object(Kind::Pod, "im", &pod)], budget("instance-manager-1", 1, 1, 1)];
    let lifted = "Blocked!: PodDisruptionBudget instance-manager-1 is kept by Longhorn";
    assert_verdict(
        &objects,
        &safely(),
        Outlook::Blocked,
        &["Blocked!: ...--longhorn-replicas-moved", lifted],
    );
    assert_verdict(
        &objects,
        &Settings { longhorn_replicas_moved: true, ..safely() },
        Outlook::Ready,
        &[lifted],
    );
}

#[test]
fn nodes_compete_for_room_together_but_not_one_by_one_and_a_blocked_one_takes_none() {
    let big = |name, node| app(Kind::Deployment, name, Some(node), 3, "");
    let outlooks = |objects: &[Vec<Value>], order| -> Vec<_> {
        let snapshot = cluster(&[&[nodes()], objects].concat());
        let names = ["a", "b"].map(str::to_owned);
        drain(&snapshot, &names, order, &safely(), now())
            .nodes
            .iter()
            .map(|it| it.outlook)
            .collect()
    };
    let both = [big("p", "a"), big("q", "b")];
    assert_eq!(outlooks(&both, Order::Together), [Outlook::Ready, Outlook::Blocked]);
    assert_eq!(outlooks(&both, Order::OneByOne), [Outlook::Ready, Outlook::Ready]);
    let stuck = [big("p", "a"), big("q", "b"), web(Kind::StatefulSet, &["a"], "")];
    assert_eq!(outlooks(&stuck, Order::Together), [Outlook::Blocked, Outlook::Ready]);

    let full = [big("p", "a"), big("q", "b"), big("r", "c")];
    assert_verdict(&full, &safely(), Outlook::Blocked, &["NoRoom!: ...add a node"]);
    assert_harms(
        &[deployment(&["a"], "nodeSelector: {host: a}"), surge()],
        &["Outage web-0", "CannotReturn web-0"],
    );
}

#[test]
fn the_replacement_that_a_killed_run_left_takes_no_second_place() {
    let old = with(app(Kind::Deployment, "p", Some("a"), 3, ""), 0, "metadata: {uid: first}");
    let mut spare = app(Kind::Deployment, "spare", Some("b"), 3, "");
    spare.truncate(1);
    let spare = with(spare, 0, "metadata: {labels: {berth.dev/replaces: first}}");
    let objects = [old, spare, app(Kind::Deployment, "r", Some("c"), 3, "")];
    assert_verdict(&objects, &safely(), Outlook::Ready, &["Safe"]);
}

#[test]
fn a_pod_goes_back_to_its_preferred_pool_only_on_request_and_only_if_that_has_room() {
    let spot =
        vec![object(Kind::PlacementPool, "spot", "spec: {selector: {matchLabels: {host: c}}}")];
    let prefers = profile("pools: [spot], allowOtherNodes: true");
    let on = |node| [spot.clone(), prefers.clone(), app(Kind::Deployment, "p", Some(node), 3, "")];
    let asked = Settings { types: vec![FindingType::Fallback], ..Settings::default() };
    assert_steps(&on("b"), &asked, &["move p."]);
    assert_steps(&on("c"), &asked, &[]);
    assert_steps(
        &on("b"),
        &Settings { types: vec![FindingType::Misplaced], ..Settings::default() },
        &[],
    );
    assert_steps(
        &[&on("b")[..], &[app(Kind::Deployment, "q", Some("c"), 3, "")]].concat(),
        &asked,
        &[],
    );
}

#[test]
fn a_pod_behind_a_load_balancer_is_warned_of_unless_it_has_a_pre_stop_hook() {
    let service = |kind| {
        vec![object(
            Kind::Service,
            "web",
            &format!("spec: {{type: {kind}, selector: {{app: web}}}}"),
        )]
    };
    let hooked = with(
        only(),
        1,
        "spec: {containers: [{name: app, lifecycle: {preStop: {sleep: {seconds: 25}}}}]}",
    );
    let is_warned = |pods, kind| {
        let notes = explain(&cluster(&[nodes(), pods, service(kind)]), "web-0").notes;
        notes.iter().any(|it| it.message.contains("termination.preStopDelay"))
    };
    assert_eq!(
        [
            is_warned(only(), "LoadBalancer"),
            is_warned(only(), "ClusterIP"),
            is_warned(hooked, "LoadBalancer")
        ],
        [true, false, false]
    );
}

#[test]
fn a_snapshot_from_before_local_volumes_were_kept_says_so() {
    let says_so = |has_services: bool| {
        let mut loader = Loader::default();
        for object in [nodes(), only()].concat() {
            loader.add(object.to_string().as_bytes(), None).unwrap();
        }
        loader.mark_redacted(1, None);
        if has_services {
            loader.cover(Kind::Service, Coverage::Whole);
        }
        let drain = drain(&loader.finish(), &["a".to_owned()], Order::Together, &safely(), now());
        drain.not_checked.iter().any(|it| it.starts_with("local data"))
    };
    assert_eq!([says_so(false), says_so(true)], [true, false]);
}

#[test]
fn a_quota_with_no_room_for_a_second_pod_means_downtime() {
    let sized = "spec: {template: {spec: {containers: [{name: app, resources: {requests: {cpu: 500m}, limits: {cpu: 1}}}]}}}";
    let under = |spec: &str, hard: &str, used: &str| {
        let quota = format!("spec: {{{spec}}}, status: {{hard: {{{hard}}}, used: {{{used}}}}}");
        [with(only(), 2, sized), surge(), vec![object(Kind::ResourceQuota, "team", &quota)]]
    };
    for (resource, enough, too_little, used) in [
        ("pods", "2", "1", "1"),
        ("requests.cpu", "1", "999m", "500m"),
        ("limits.cpu", "2", "1999m", "1"),
    ] {
        let [enough, too_little, used] =
            [enough, too_little, used].map(|it| format!("{resource}: '{it}'"));
        assert_harms(&under("", &enough, &used), &[]);
        assert_harms(&under("scopes: [BestEffort]", &too_little, &used), &[]);
        let full = under("", &too_little, &used);
        assert_harms(&full, &["Outage web-0"]);
        assert_verdict(
            &full,
            &safely(),
            Outlook::Blocked,
            &[&format!("Downtime!: ...team is short of {resource}")],
        );
    }
}

#[test]
fn a_pod_that_tolerates_the_cordon_needs_room_on_another_node_all_the_same() {
    let anywhere = "tolerations: [{operator: Exists}]";
    assert_verdict(&[deployment(&["a"], anywhere)], &safely(), Outlook::Ready, &["Safe"]);
    let stuck = deployment(&["a"], &format!("{anywhere}, nodeSelector: {{host: a}}"));
    assert_verdict(&[stuck], &safely(), Outlook::Blocked, &["NoRoom!: ...only on a cordoned node"]);
}

#[test]
fn nothing_is_called_safe_without_its_services_and_quotas() {
    for kind in Kind::SURGE {
        let mut loader = loaded(&[nodes(), only()]);
        loader.cover(*kind, Coverage::failed("that is forbidden".to_owned()));
        let drain = drain(&loader.finish(), &["a".to_owned()], Order::Together, &safely(), now());
        assert!(!drain.not_checked.is_complete());
    }
}
