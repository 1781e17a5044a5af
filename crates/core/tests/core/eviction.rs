//! The mover's decisions, one situation at a time. `moves` has them under crashes and interleavings.

use std::time::Duration;

use berth_core::eviction::{
    DisruptionBudget, Intent, Limits, MoveState, NoSurge, Owners, PodState, Replica, Role, Step,
    Surge, Workload, Write, is_shareable, max_surge, next_step,
    replacement::{Record, ReplicaSet, mark, missing_service, unmark},
    request::{Answer, EvictionRequest, answer},
    walk::{self, Stage, WalkId},
};
use k8s_openapi::{
    api::core::v1::{Node, Pod},
    jiff::Timestamp,
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::yaml;

pub(crate) const SAFELY: Limits = Limits { max_unavailable: 1, allow_outage: false };

pub(crate) fn at(seconds: i64) -> Timestamp {
    Timestamp::from_second(1_800_000_000 + seconds).unwrap()
}

fn read<T: DeserializeOwned>(text: &str) -> T {
    serde_json::from_value(yaml(&format!("{{{text}}}"))).unwrap()
}

pub(crate) fn replica(name: &str, state: PodState, role: Role) -> Replica {
    Replica {
        name: name.to_owned(),
        uid: name.to_owned(),
        node: None,
        state,
        role,
        is_marked: false,
        request: None,
    }
}

/// A Deployment whose pods `old`, `1`, `2` and so on are Ready.
pub(crate) fn deployment(replicas: usize) -> Workload {
    let names = (0..replicas).map(|it| if it == 0 { "old".to_owned() } else { it.to_string() });
    Workload {
        name: "deployment/web".to_owned(),
        replicas,
        revision_replicas: replicas,
        surge: Ok(Surge { max_pods: 1, min_ready: Duration::ZERO }),
        pods: names.map(|name| replica(&name, PodState::Ready(at(-100)), Role::Member)).collect(),
        budgets: Vec::new(),
        missing_service: None,
    }
}

fn with_replacement(mut workload: Workload, ready_at: i64) -> Workload {
    let role = Role::Replacement { of: "old".to_owned() };
    workload.pods.push(replica("new", PodState::Ready(at(ready_at)), role));
    workload
}

fn budget(limit: &str, [expected, healthy, desired]: [i32; 3]) -> DisruptionBudget {
    budget_with(
        &format!("metadata: {{name: web}}, spec: {{{limit}}}"),
        [expected, healthy, desired],
        "",
    )
}

fn budget_with(
    head: &str,
    [expected, healthy, desired]: [i32; 3],
    status: &str,
) -> DisruptionBudget {
    let counts = format!(
        "expectedPods: {expected}, currentHealthy: {healthy}, desiredHealthy: {desired}, disruptionsAllowed: {}",
        (healthy - desired).max(0)
    );
    read::<k8s_openapi::api::policy::v1::PodDisruptionBudget>(&format!(
        "{head}, status: {{{counts}, {status}}}"
    ))
    .into()
}

fn step(workload: &Workload) -> String {
    match next_step("old", Intent::Finish(SAFELY), workload, at(0)) {
        Step::Write(write) => format!("{write:?}"),
        Step::Stay(MoveState::Waiting(what)) => what.to_string(),
        Step::Stay(other) => format!("{other:?}"),
    }
}

#[test]
fn a_pod_goes_only_once_its_replacement_has_been_ready_for_a_while_and_is_in_its_services() {
    assert_eq!(step(&deployment(1)), "Create");
    assert_eq!(step(&with_replacement(deployment(1), -2)), "its replacement new to be Ready");
    let mut ready = with_replacement(deployment(1), -3);
    assert_eq!(step(&ready), "Mark");
    assert_eq!(
        next_step("old", Intent::Prepare, &ready, at(0)),
        Step::Stay(MoveState::Prepared(None))
    );

    let slow = Ok(Surge { max_pods: 1, min_ready: Duration::from_secs(4) });
    assert_eq!(step(&Workload { surge: slow, ..ready.clone() }), "its replacement new to be Ready");
    ready.missing_service = Some("web".to_owned());
    assert_eq!(step(&ready), "its replacement new to be in Service web");
}

#[test]
fn budgets_count_the_replacement_but_one_that_forbids_disruptions_still_blocks() {
    let under = |workload: Workload, budget| step(&Workload { budgets: vec![budget], ..workload });
    let surged = || with_replacement(deployment(1), -9);
    assert_eq!(under(deployment(1), budget("minAvailable: 1", [1, 1, 1])), "Create");
    assert_eq!(under(surged(), budget("minAvailable: 1", [2, 2, 1])), "Mark");
    assert!(
        under(surged(), budget("minAvailable: 1", [1, 1, 1])).ends_with("has no disruption left")
    );
    assert!(
        under(deployment(1), budget("minAvailable: 2", [1, 1, 2]))
            .contains("needs 2 and there are 1")
    );
    for limit in ["maxUnavailable: 0", "maxUnavailable: 0%", "minAvailable: 100%"] {
        assert!(under(deployment(1), budget(limit, [1, 1, 1])).contains(limit));
        // Kubernetes itself would now allow one disruption.
        assert!(under(surged(), budget(limit, [1, 2, 1])).contains(limit));
    }
}

#[test]
fn a_blocking_budget_gets_its_cause_and_its_fix() {
    let failed = "conditions: [{type: DisruptionAllowed, status: 'False', reason: SyncFailed, message: no scale, lastTransitionTime: '2026-01-01T00:00:00Z'}]";
    let owned = |api_version, name| {
        format!(
            "metadata: {{name: {name}, ownerReferences: [{{apiVersion: {api_version}, kind: Cluster, name: db, uid: '1'}}]}}, spec: {{minAvailable: 1}}"
        )
    };
    for (budget, is_ready, expected) in [
        (
            budget("maxUnavailable: 1", [2, 0, 1]),
            false,
            "unhealthyPodEvictionPolicy to AlwaysAllow",
        ),
        (budget("maxUnavailable: 1", [2, 1, 1]), true, "only 1 of its 2 pods are Ready; repair"),
        (budget("minAvailable: 1", [1, 1, 1]), true, "add a replica, or give it maxUnavailable: 1"),
        (budget("maxUnavailable: 1", [0, 0, 0]), true, "cannot tell how many pods"),
        (budget_with("metadata: {}", [1, 1, 1], failed), true, "reports an error: no scale"),
        (
            budget_with(&owned("postgresql.cnpg.io/v1", "db-primary"), [1, 1, 1], ""),
            true,
            "kept by CloudNativePG",
        ),
        (
            budget_with(&owned("example.com/v1", "db"), [1, 1, 1], ""),
            true,
            "relax it in cluster/db",
        ),
    ] {
        let said = budget.blocker(1, is_ready).to_string();
        assert!(said.contains(expected), "{said}");
    }
}

#[test]
fn with_no_surge_one_pod_is_down_at_a_time_and_a_turn_counts_as_down() {
    let recreated = |replicas| Workload { surge: Err(NoSurge::Recreate), ..deployment(replicas) };
    assert!(step(&recreated(1)).starts_with("a way to keep deployment/web up"));
    assert_eq!(step(&recreated(2)), "Evict");
    assert_eq!(
        next_step("old", Intent::Answer(SAFELY), &recreated(2), at(0)),
        Step::Write(Write::Allow)
    );

    let with_turn_until = |end| {
        let mut workload = recreated(3);
        workload.pods[1].request =
            Some(EvictionRequest { allowed_until: Some(at(end)), ..request(0, 600) });
        step(&workload)
    };
    assert!(with_turn_until(-9).ends_with("(2 of 3 are)"));
    assert_eq!(with_turn_until(-10), "Evict");
}

#[test]
fn max_surge_is_rounded_up_and_zero_or_recreate_forbid_it() {
    let of = |written: Value, replicas| {
        max_surge(None, serde_json::from_value::<Option<_>>(written).unwrap().as_ref(), replicas)
    };
    assert_eq!(
        [of(Value::Null, 1), of(Value::Null, 5), of(json!("10%"), 11), of(json!(3), 1)],
        [1, 2, 2, 3].map(Ok)
    );
    assert_eq!(
        [of(json!(0), 4), of(json!("0%"), 4)],
        [Err(NoSurge::MaxSurgeZero), Err(NoSurge::MaxSurgeZero)]
    );
    assert_eq!(max_surge(Some("Recreate"), None, 4), Err(NoSurge::Recreate));
}

fn request(requested: i64, deadline: i64) -> EvictionRequest {
    EvictionRequest {
        requested: at(requested),
        deadline: at(deadline),
        waiting_for: None,
        allowed_until: None,
    }
}

#[test]
fn the_webhook_holds_until_the_deadline_and_then_takes_a_later_eviction_as_new() {
    let asked = |recorded: Option<EvictionRequest>, now| {
        answer(recorded.as_ref(), Duration::from_mins(10), at(now))
    };
    let holds = |request, is_new| Answer::Hold { request, is_new };
    assert_eq!(asked(None, 0), holds(request(0, 600), true));
    assert_eq!(asked(Some(request(0, 600)), 9), holds(request(0, 600), false));
    assert_eq!(asked(Some(request(0, 600)), 599), holds(request(599, 600), true));
    assert_eq!(asked(Some(request(0, 600)), 600), Answer::TimedOut);
    assert_eq!(asked(Some(request(0, 600)), 720), holds(request(720, 1320), true));
    assert_eq!(asked(Some(request(0, 86_400)), 1), holds(request(1, 601), true));
    let turn = EvictionRequest { allowed_until: Some(at(20)), ..request(0, 600) };
    assert_eq!(asked(Some(turn.clone()), 19), Answer::Pass);
    assert!(matches!(asked(Some(turn), 20), Answer::Hold { .. }));
}

#[test]
fn an_abandoned_drain_finishes_a_surge_but_takes_no_pod_down() {
    let recreated = Workload { surge: Err(NoSurge::Recreate), ..deployment(2) };
    let is_cancelled = |workload, now| request(0, 600).intent(workload, at(now)) == Intent::Cancel;
    let surging = deployment(1);
    assert_eq!([29, 30].map(|now| is_cancelled(&recreated, now)), [false, true]);
    assert_eq!([599, 600].map(|now| is_cancelled(&surging, now)), [false, true]);
}

fn replica_set(spec: &str) -> ReplicaSet {
    let template = read(&format!(
        "metadata: {{labels: {{app: web, pod-template-hash: 5f}}}}, spec: {{{spec}}}"
    ));
    ReplicaSet { name: "web-5f".to_owned(), uid: "set".to_owned(), template }
}

fn old_pod() -> Pod {
    read(
        "metadata: {name: old, uid: '1', resourceVersion: '7'}, spec: {nodeName: a, containers: []}",
    )
}

#[test]
fn a_replacement_keeps_unknown_fields_and_is_an_ordinary_pod_once_adopted() {
    let set = replica_set("fieldOfTomorrow: {a: 1}");
    let mut new = set.replacement(&old_pod(), |_| false, at(0));
    assert_eq!(new["spec"], yaml("fieldOfTomorrow: {a: 1}"));
    assert_eq!(new["metadata"]["labels"], yaml("{app: web, berth.dev/replaces: '1'}"));
    let metadata = serde_json::from_value(new["metadata"].clone()).unwrap();
    let record =
        Record { replaces: "1".to_owned(), replica_set: "web-5f".to_owned(), expires: at(0) };
    assert_eq!(Record::of(&metadata), Some(record));

    let name = new["metadata"]["name"].clone();
    assert_eq!(set.replacement(&old_pod(), |_| false, at(9))["metadata"]["name"], name);
    assert_ne!(set.replacement(&old_pod(), |it| it == name, at(9))["metadata"]["name"], name);
    let long = ReplicaSet { name: "w".repeat(200), ..set.clone() };
    assert_eq!(
        long.replacement(&old_pod(), |_| false, at(0))["metadata"]["name"].as_str().unwrap().len(),
        63
    );

    json_patch::merge(&mut new, &set.adopt(&metadata));
    assert_eq!(new["metadata"]["labels"], set.template["metadata"]["labels"]);
    assert_eq!(
        [&new["metadata"]["annotations"], &new["metadata"]["ownerReferences"][0]["uid"]],
        [&json!({}), &json!("set")]
    );
}

#[test]
fn a_replacement_is_kept_from_its_own_revision_only_and_off_a_node_whose_cordon_it_tolerates() {
    let spec = "tolerations: [{operator: Exists}], affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution:
        [{topologyKey: host, labelSelector: {matchLabels: {app: web}}, matchLabelKeys: [pod-template-hash]}]}}";
    assert!(replica_set(spec).repels_by_hash() && !replica_set("").repels_by_hash());
    let affinity =
        replica_set(spec).replacement(&old_pod(), |_| false, at(0))["spec"]["affinity"].take();
    let term = &affinity["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"][0];
    assert_eq!(
        term["labelSelector"]["matchExpressions"],
        yaml("[{key: pod-template-hash, operator: In, values: [5f]}]")
    );
    assert_eq!(term["matchLabelKeys"], json!([]));
    let preferred = &affinity["nodeAffinity"]["preferredDuringSchedulingIgnoredDuringExecution"];
    assert_eq!(
        preferred[0]["preference"],
        yaml("matchFields: [{key: metadata.name, operator: NotIn, values: [a]}]")
    );
}

#[test]
fn what_a_second_pod_could_not_share_rules_a_replacement_out() {
    let labels = read("app: web, pod-template-hash: 5f, role: active");
    let check = |spec, selector| {
        let service = read(&format!("metadata: {{name: web}}, spec: {{selector: {{{selector}}}}}"));
        replica_set(spec).check(&labels, &[service]).is_ok()
    };
    for (spec, selector, is_possible) in [
        ("", "app: web", true),
        ("", "role: standby", true),
        ("", "pod-template-hash: 5f", false),
        ("", "app: web, role: active", false),
        ("nodeName: a", "app: web", false),
        ("volumes: [{name: v, gcePersistentDisk: {pdName: d}}]", "app: web", false),
        ("volumes: [{name: v, gcePersistentDisk: {pdName: d, readOnly: true}}]", "app: web", true),
    ] {
        assert_eq!(check(spec, selector), is_possible, "{spec} {selector}");
    }
    let shares =
        |modes: &str| is_shareable(&modes.split(' ').map(str::to_owned).collect::<Vec<_>>());
    let modes = [
        "ReadWriteOnce",
        "ReadWriteOnce ReadOnlyMany",
        "ReadOnlyMany",
        "ReadWriteOnce ReadWriteMany",
    ];
    assert_eq!(modes.map(shares), [false, false, true, true]);
}

#[test]
fn a_replacement_is_given_the_hash_that_it_would_read_from_its_label() {
    let spec = "containers: [{env: [{name: REVISION, valueFrom: {fieldRef: {fieldPath: \"metadata.labels['pod-template-hash']\"}}}, 7]}]";
    let new = replica_set(spec).replacement(&old_pod(), |_| false, at(0));
    assert_eq!(new["spec"]["containers"][0]["env"], yaml("[{name: REVISION, value: 5f}, 7]"));
}

#[test]
fn a_pod_that_only_shares_a_workloads_labels_is_not_counted() {
    let role = |labels: &str, owner: &str| {
        let pod = read(&format!(
            "metadata: {{labels: {{{labels}}}, ownerReferences: [{{apiVersion: apps/v1, kind: ReplicaSet, name: {owner}, uid: {owner}}}]}}"
        ));
        Replica::new(&pod, Owners { controller: Some("web-5f"), deployment: Some("web") })
            .map(|it| it.role)
    };
    assert_eq!(role("pod-template-hash: 5f", "web-5f"), Some(Role::Member));
    assert_eq!(role("pod-template-hash: 7a", "web-7a"), Some(Role::OtherRevision));
    assert_eq!(
        role("berth.dev/replaces: a", "web-5f"),
        Some(Role::Replacement { of: "a".to_owned() })
    );
    assert_eq!([role("pod-template-hash: 7a", "exporter-7a"), role("", "backup")], [None, None]);
}

#[test]
fn a_replacement_with_no_room_holds_a_drainer_for_a_minute_unless_it_is_for_an_only_replica() {
    let is_let_go = |replicas, since| {
        let mut workload = with_replacement(deployment(replicas), 0);
        workload.pods[replicas].state =
            PodState::Unschedulable { since: at(since), why: String::new() };
        next_step("old", Intent::Answer(SAFELY), &workload, at(0)) == Step::Write(Write::Allow)
    };
    assert_eq!([is_let_go(2, -59), is_let_go(2, -60), is_let_go(1, -600)], [false, true, false]);
}

#[test]
fn a_cancelled_move_gives_a_pod_its_own_deletion_cost_back() {
    for annotations in [json!({}), json!({"controller.kubernetes.io/pod-deletion-cost": "7"})] {
        let mut pod = json!({"metadata": {"annotations": annotations}});
        for patch in [mark, unmark] {
            let metadata = serde_json::from_value(pod["metadata"].clone()).unwrap();
            json_patch::merge(&mut pod, &patch(&metadata));
        }
        assert_eq!(pod["metadata"]["annotations"], annotations);
    }
}

#[test]
fn a_replacement_must_be_a_ready_endpoint_of_each_service_that_has_the_pod() {
    let slice = |service, endpoints| {
        read(&format!(
            "metadata: {{labels: {{kubernetes.io/service-name: {service}}}}}, addressType: IPv4, endpoints: [{endpoints}]"
        ))
    };
    let old = "{addresses: [], targetRef: {uid: old}}";
    let mut slices = vec![
        slice("web", old),
        slice("other", ""),
        slice("web", "{addresses: [], targetRef: {uid: new}, conditions: {ready: false}}"),
    ];
    assert_eq!(missing_service(&slices, "old", "new").as_deref(), Some("web"));
    slices.push(slice("web", "{addresses: [], targetRef: {uid: new}, conditions: {ready: true}}"));
    assert_eq!(missing_service(&slices, "old", "new"), None);
}

#[test]
fn a_walk_uncordons_only_what_it_cordoned_and_leaves_other_taints() {
    let id = WalkId::new(&["a".to_owned()], None);
    let after = |is_cordoned: bool, stages: &[Stage], forgets: bool| {
        let mut node = json!({"metadata": {}, "spec": {"unschedulable": is_cordoned, "taints": [{"key": "own", "effect": "NoSchedule"}]}});
        let typed = |node: &Value| serde_json::from_value::<Node>(node.clone()).unwrap();
        for stage in stages {
            walk::enter(&typed(&node), &id, *stage)
                .inspect(|patch| json_patch::merge(&mut node, patch));
        }
        walk::forget(&typed(&node))
            .filter(|_| forgets)
            .inspect(|patch| json_patch::merge(&mut node, patch));
        assert_eq!(node["spec"]["taints"][0]["key"], "own");
        (node["spec"]["unschedulable"] == true, node["spec"]["taints"][1].is_object())
    };
    let all = [
        Stage::Waiting,
        Stage::Emptying,
        Stage::Emptying,
        Stage::Executing,
        Stage::Executed,
        Stage::Done,
    ];
    assert_eq!(after(false, &all[..1], false), (false, true));
    assert_eq!(after(false, &all[..2], false), (true, false));
    for was_cordoned in [false, true] {
        assert_eq!(after(was_cordoned, &all, false), (was_cordoned, false));
        assert_eq!(after(was_cordoned, &all[..1], true), (was_cordoned, false));
        assert_eq!(after(was_cordoned, &all[..3], true), (was_cordoned, false));
        assert_eq!(after(was_cordoned, &all[..4], true), (true, false));
    }
}

#[test]
fn a_walks_record_of_version_1_still_reads() {
    let record = r#"{"version":1,"walk":"0a1b2c3d","stage":"Executed","cordoned":true}"#;
    let node = read(&format!("metadata: {{annotations: {{berth.dev/drain: '{record}'}}}}"));
    assert!(walk::Record::of(&node).is_some_and(|it| it.stage == Stage::Executed && it.cordoned));
}
