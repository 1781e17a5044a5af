//! The whole controller, from a failing sidecar to its pod's eviction and the next try.

use serde_json::{Value, json};
use tokio::{sync::watch, task::JoinSet};

use crate::{
    context::Shared,
    controllers,
    fake::{self, ApiServer, until_ms},
};

const EVICTION: &str = "create pods/web";

fn template() -> Value {
    json!({"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [{"name": "web"}]}})
}

fn with_sidecar(mut pod: Value, image: &str) -> Value {
    pod["spec"]["initContainers"] = json!([{"name": "berth-wait-for-idle", "image": image}]);
    pod
}

fn put_pod(server: &ApiServer, image: &str, state: &Value) {
    let mut pod = with_sidecar(template(), image);
    let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "uid": "1", "controller": true});
    pod["metadata"]["ownerReferences"] = json!([owner]);
    pod["metadata"]["namespace"] = "shop".into();
    pod["spec"]["nodeName"] = "node".into();
    pod["status"] = json!({"phase": "Pending", "initContainerStatuses": [{"name": "berth-wait-for-idle", "state": state}]});
    server.put("pods/web", pod);
}

fn cannot_pull() -> Value {
    json!({"waiting": {"reason": "ErrImagePull", "message": "unauthorized"}})
}

/// A leader whose image is `berth`, with a profile that waits and a ReplicaSet of this template.
async fn start(template: &Value) -> (ApiServer, Shared, JoinSet<()>) {
    let (server, mut tasks) = (ApiServer::start(), JoinSet::new());
    let spec =
        json!({"namespaceSelector": {}, "podSelector": {}, "termination": {"waitForIdle": true}});
    server.put("placementprofiles/calls", json!({"spec": spec}));
    server.put("namespaces/shop", json!({}));
    server.put(
        "replicasets/web",
        json!({"metadata": {"namespace": "shop"}, "spec": {"template": template}}),
    );
    let shared = fake::replica(&server, &mut tasks, "leader").await;
    tasks.spawn(controllers::run(shared.clone(), watch::channel(Some(b"ca".to_vec())).1));
    (server, shared, tasks)
}

fn failures(server: &ApiServer) -> Value {
    server.get("placementprofiles/calls")["status"]["sidecarFailures"].take()
}

fn is_added_in(shared: &Shared, namespace: &str) -> bool {
    shared.sidecar_support(namespace).is_ok()
}

#[tokio::test(start_paused = true)]
async fn a_sidecar_that_keeps_failing_is_left_out_of_its_namespace_for_an_hour() {
    let (server, shared, _tasks) = start(&template()).await;
    put_pod(&server, "berth", &cannot_pull());
    until_ms(14_000).await;
    assert!(is_added_in(&shared, "shop") && server.take(EVICTION).is_empty());

    until_ms(20_000).await;
    assert_eq!(failures(&server)[0]["cause"], "ErrImagePull: unauthorized");
    assert!(!is_added_in(&shared, "shop") && is_added_in(&shared, "other"));
    assert!(!server.take(EVICTION).is_empty());

    put_pod(&server, "berth", &json!({"running": {}}));
    until_ms(3_600_000).await;
    assert!(!is_added_in(&shared, "shop"));
    until_ms(3_630_000).await;
    assert!(is_added_in(&shared, "shop") && failures(&server).is_null());
}

#[tokio::test(start_paused = true)]
async fn one_failed_pull_changes_nothing() {
    let (server, shared, _tasks) = start(&template()).await;
    put_pod(&server, "berth", &cannot_pull());
    until_ms(12_000).await;
    put_pod(&server, "berth", &json!({"running": {}}));
    until_ms(60_000).await;
    assert!(is_added_in(&shared, "shop") && server.take(EVICTION).is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_pod_that_is_stuck_on_an_earlier_image_is_replaced_by_one_with_the_current() {
    let (server, shared, _tasks) = start(&template()).await;
    put_pod(&server, "earlier", &cannot_pull());
    until_ms(20_000).await;
    assert!(is_added_in(&shared, "shop") && !server.take(EVICTION).is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_pod_whose_template_has_the_sidecar_is_not_evicted_in_a_loop() {
    let (server, _shared, _tasks) = start(&with_sidecar(template(), "berth")).await;
    put_pod(&server, "berth", &cannot_pull());
    until_ms(60_000).await;
    assert_eq!(server.take(EVICTION), [0; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_pod_that_has_served_is_evicted_only_when_its_requests_must_have_ended() {
    let (server, _shared, _tasks) = start(&template()).await;
    put_pod(&server, "berth", &json!({"waiting": {"reason": "CrashLoopBackOff"}}));
    server.edit("pods/web", |pod| {
        pod["spec"]["terminationGracePeriodSeconds"] = 600.into();
        pod["status"]["phase"] = "Running".into();
    });
    until_ms(599_000).await;
    assert_eq!(server.take(EVICTION), [0; 0]);
    until_ms(610_000).await;
    assert!(!server.take(EVICTION).is_empty());
}

/// Reports that a ReplicaSet's pod was refused, and lets ten seconds pass.
async fn refuse(server: &ApiServer, workload: &str, seconds_ago: i64, why: &str) {
    let at = fake::now() - jiff::SignedDuration::from_secs(seconds_ago);
    let id = fake::elapsed_ms();
    let event = json!({
        "metadata": {"namespace": "shop"},
        "involvedObject": {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": workload},
        "message": format!("pod web-{id} is forbidden: {why}"),
        "lastTimestamp": at.to_string(),
    });
    server.put(&format!("events/{id}"), event);
    until_ms(id + 10_000).await;
}

#[tokio::test(start_paused = true)]
async fn a_refusal_counts_only_if_it_is_a_recent_denial_of_a_pod_with_the_sidecar() {
    let (server, shared, _tasks) = start(&template()).await;
    until_ms(600_000).await;
    for (workload, seconds_ago, why) in
        [("web", 0, "no such service account"), ("web", 300, "denied"), ("other", 0, "denied")]
    {
        refuse(&server, workload, seconds_ago, why).await;
        assert!(is_added_in(&shared, "shop"), "{workload} {seconds_ago} {why}");
    }
    refuse(&server, "web", 0, "denied").await;
    until_ms(3_000_000).await;
    assert!(!is_added_in(&shared, "shop"));
}

#[tokio::test(start_paused = true)]
async fn the_sidecar_is_put_back_if_the_workload_is_refused_without_it_too() {
    let (server, shared, _tasks) = start(&template()).await;
    until_ms(10_000).await;
    let mut is_added = Vec::new();
    for why in ["two faults", "one fault", "two faults", "two faults", "another fault"] {
        refuse(&server, "web", 0, &format!("denied: {why}")).await;
        is_added.push(is_added_in(&shared, "shop"));
    }
    assert_eq!(is_added, [false, true, true, true, false]);
}
