//! What the first release stored must still open. The operator's tests read its certificate Secret.

use std::process::Command;

use berth_api::scheduler::Preset;
use berth_kube_scheduler::{config::Configuration, supervisor::LastKnownGood};
use serde_json::{Value, json};
use xtask::{build, command::Run};

use crate::world::{World, berth, items, name, yaml};

#[test]
fn its_resources_are_kept_whole_and_become_ready() {
    let world = World::new("stored-resources");
    let stored = yaml(include_str!("../stored/resources-v1alpha1.yaml"));
    for resource in items(&stored["items"]) {
        let target = format!("{} {}", resource["kind"].as_str().unwrap(), name(resource));
        world.put(&json!({"apiVersion": resource["apiVersion"], "kind": resource["kind"], "metadata": {"name": name(resource)}, "spec": resource["spec"]}));
        world.patch(&format!("{target}/status"), &json!({"status": resource["status"]})).unwrap();
        let kept = world.get(&target).unwrap();
        assert_eq!(
            [&kept["spec"], &kept["status"]],
            [&resource["spec"], &resource["status"]],
            "{target}"
        );
        world.patch(&format!("{target}/status"), &json!({"status": null})).unwrap();
    }
    world.join("gpu", "pool: gpu", "");
    let _operator = world.operator("");
    // A scheduler would have to run for these to be Ready, and there is no kubelet.
    let needs_scheduler =
        |it: &Value| it["kind"] == "SchedulerPolicy" || it["spec"]["schedulerName"].is_string();
    for resource in items(&stored["items"]).iter().filter(|it| !needs_scheduler(it)) {
        world
            .wait_until_ready(&format!("{} {}", resource["kind"].as_str().unwrap(), name(resource)))
            .unwrap();
    }
}

#[test]
fn its_snapshot_opens_and_the_ownership_records_in_it_are_believed() {
    let report = |args: &str| -> Value {
        let snapshot = build::root().join("crates/e2e/tests/stored/snapshot-1.json");
        let mut command = Command::new(berth());
        command.args(args.split(' ')).args(["-o", "json", "--snapshot"]).arg(snapshot);
        serde_json::from_str(&command.text().unwrap()).unwrap()
    };
    // Its pods have the stamps of that release, which must not count as stale.
    assert_eq!(report("audit")["findings"], json!([]));
    assert_eq!(
        report("plan --delete placementpool/gpu")["nodes"],
        json!([{"name": "node-2", "changes": ["-taint dedicated=gpu:NoSchedule"]}])
    );
}

#[test]
fn its_supervisors_state_has_both_configurations() {
    let bytes = include_bytes!("../stored/supervisor-state-1.json");
    let state = LastKnownGood::decode(bytes, "default-scheduler").unwrap();
    assert_eq!(state.before(None).len(), 2);
    let packed = Configuration::preset(Preset::HighNodeUtilization, "default-scheduler");
    assert_eq!(state.latest().unwrap().value()["profiles"], packed.value()["profiles"]);
    assert_eq!(state.encode("default-scheduler").unwrap(), bytes);
}
