//! Pods and claims that a ResourceQuota refuses.

use serde_json::Value;

use super::{app, fix, requesting};
use crate::{
    plans::scaled,
    world::{World, assert_contains, items, name},
};

impl World {
    fn limit(&self, hard: &str) {
        self.run(&format!("create quota team --hard {hard}"));
        self.until("quota team", |it| it["status"]["used"].is_object());
    }

    fn await_replica_failure(&self, deployment: &str) {
        self.until(&format!("deployment {deployment}"), |it| {
            it["status"].to_string().contains("ReplicaFailure")
        });
    }
}

#[test]
fn a_quota_is_raised_by_just_enough_for_the_missing_replicas() {
    let world = World::new("cause-quota");
    world.add_node("a").unwrap();
    world.limit("requests.cpu=1,pods=3");
    let web = scaled(app("Deployment", "web", &format!("spec: {{{}}}", requesting("400m"))), 5);
    world.explains(&world.file_of(&web), "Only 2 of the 5 replicas of web would fit");

    world.put(&web);
    world.await_bound("default", 2);
    world.await_replica_failure("web");
    world.until("quota team", |it| it["status"]["used"]["pods"] == "2");
    let result = world.explains("pods", "New pods of web are refused");
    world.follow(fix(&result, "Raise pods to 5 and requests.cpu to 2 in ResourceQuota team"), &web);
    world.await_bound("default", 5);
}

#[test]
fn a_pod_is_given_the_requests_that_a_quota_insists_on() {
    let world = World::new("cause-quota-unset");
    world.add_node("a").unwrap();
    world.limit("requests.cpu=1,limits.memory=1Gi");
    let web = app("Deployment", "web", "");
    world.put(&web);
    world.await_replica_failure("web");
    let result = world.explains("deployment/web", "must specify limits.memory");
    world.follow(fix(&result, "Set the requests and limits"), &web);
    world.await_bound("default", 1);
}

#[test]
fn an_ephemeral_volume_gets_its_claim_after_each_fix() {
    let world = World::new("cause-ephemeral");
    world.add_node("a").unwrap();
    let claim = "{accessModes: [ReadWriteOnce], resources: {requests: {storage: 5Gi}}}";
    let volume = format!(
        "spec: {{volumes: [{{name: data, ephemeral: {{volumeClaimTemplate: {{spec: {claim}}}}}}}]}}"
    );
    let await_own_claim = |pod: &Value| {
        let get = format!("pvc --field-selector metadata.name={}-data", name(pod));
        world.until(&get, |all| {
            items(&all["items"])
                .iter()
                .any(|it| it["metadata"]["ownerReferences"][0]["uid"] == pod["metadata"]["uid"])
        });
    };

    world.apply(&format!("---\n{{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {{name: first-data}}, spec: {claim}}}")).unwrap();
    world.put(&app("Pod", "first", &volume));
    let first = world.await_stuck("first");
    let result = world.explains("pod/first", "first-data");
    world.follow(fix(&result, "Delete PersistentVolumeClaim first-data"), &first);
    await_own_claim(&first);

    world.limit("requests.storage=6Gi");
    world.until("quota team", |it| it["status"]["used"]["requests.storage"] == "5Gi");
    world.put(&app("Pod", "second", &volume));
    let second = world.await_stuck("second");
    world.await_event("second", "FailedBinding");
    let result = world.explains("pod/second", "second-data");
    assert_contains(&result["notes"].to_string(), "exceeded quota: team");
    world.follow(fix(&result, "Raise requests.storage to 10Gi"), &second);
    await_own_claim(&second);
}
