//! Each plan is made, then the change is made for real, and the two are compared.

use std::{collections::BTreeSet, fs};

use serde_json::{Value, json};
use xtask::cluster::node;

use crate::{
    fixes::workload,
    nodes::{cluster, marks, pool},
    questions::outline,
    scheduling::is_unschedulable,
    world::{World, assert_contains, items, overlay, pod, profile, yaml},
};

/// The pods that a plan gives an effect of this type.
pub(crate) fn affected(plan: &Value, kind: &str) -> BTreeSet<String> {
    let effects = items(&plan["effects"]).iter().filter(|it| it["type"] == kind);
    effects.map(|it| it["name"].as_str().unwrap().to_owned()).collect()
}

pub(crate) fn scaled(workload: Value, replicas: u32) -> Value {
    overlay(workload, &json!({"spec": {"replicas": replicas}}))
}

fn names(pods: &Value, test: impl Fn(&Value) -> bool) -> BTreeSet<String> {
    items(&pods["items"])
        .iter()
        .filter(|it| test(it))
        .map(|it| it["metadata"]["name"].as_str().unwrap().to_owned())
        .collect()
}

/// With no kubelets, an evicted pod is Terminating for good.
fn is_evicted(pod: &Value) -> bool {
    pod["metadata"]["deletionTimestamp"].is_string()
}

impl World {
    fn plan_for(&self, resource: &Value) -> Value {
        let file = self.folder().join("change.json");
        fs::write(&file, resource.to_string()).unwrap();
        self.report(&format!("plan -f {}", file.display()))
    }

    /// Waits until just these pods have been evicted, and this many replacements are stuck.
    #[track_caller]
    fn await_outcome(&self, evicted: &BTreeSet<String>, stuck: usize, bound: usize) {
        self.await_bound("default", bound);
        self.until("pods", |all| {
            names(all, is_evicted) == *evicted && names(all, is_unschedulable).len() == stuck
        });
    }
}

#[test]
fn a_no_execute_taint_evicts_whom_the_plan_says_and_their_replacements_compete_for_room() {
    let world = World::new("plan-taint");
    let sized =
        |name, cpu: &str| overlay(node(name), &json!({"status": {"allocatable": {"cpu": cpu}}}));
    world.create("", &sized("a", "8")).object();
    let one_core =
        "spec: {containers: [{name: app, image: none, resources: {requests: {cpu: 1}}}]}";
    world.put(&scaled(workload("Deployment", "default", "web", one_core), 5));
    world.put(&workload(
        "Deployment",
        "default",
        "tolerant",
        "spec: {tolerations: [{key: repair, operator: Exists}]}",
    ));
    world.put(&workload("DaemonSet", "default", "agent", ""));
    world.put(&pod("default", "brief", "spec: {tolerations: [{key: repair, operator: Exists, effect: NoExecute, tolerationSeconds: 1}]}"));
    world.await_bound("default", 8);
    world.create("", &sized("b", "2")).object();
    world.create("", &sized("c", "1500m")).object();
    world.await_bound("default", 10);

    let change = "repair=disk:NoExecute";
    assert_eq!(world.berth(&format!("plan --taint {change} --node a")).code, Some(1));
    let plan = world.report(&format!("plan --taint {change} --node a"));
    let count = |line: &str| outline(&plan["effects"]).iter().filter(|it| *it == line).count();
    let counts = [
        "Evicted deployment/web",
        "WouldMove deployment/web",
        "CannotReturn deployment/web",
        "CannotReturn daemonset/agent",
        "Evicted pod/brief",
    ];
    assert_eq!(
        (counts.map(count), items(&plan["effects"]).len()),
        ([5, 3, 2, 1, 1], 13),
        "{plan:#}"
    );

    world.run(&format!("taint node a {change}"));
    world.await_outcome(&affected(&plan, "Evicted"), 2, 6);

    // Taking the taint off again brings back the two that are stuck.
    let stuck = names(&world.get("pods").unwrap(), is_unschedulable);
    let undo = world.report("plan --taint repair- --node a");
    assert_eq!((affected(&undo, "NowFits"), items(&undo["effects"]).len()), (stuck, 2));
    world.run("taint node a repair-");
    world.until("pods", |all| names(all, is_unschedulable).is_empty());
}

#[test]
fn a_no_schedule_taint_does_its_harm_later() {
    let world = World::new("plan-later");
    world.join("a", "disk: big", "");
    world.put(&workload("DaemonSet", "default", "storage-agent", ""));
    world.put(&workload("Deployment", "default", "free", ""));
    world.put(&workload("Deployment", "default", "choosy", "spec: {nodeSelector: {disk: big}}"));
    world.put(&workload("Deployment", "default", "pinned", "spec: {nodeName: a}"));
    world.put(&scaled(
        workload("Deployment", "default", "asleep", "spec: {nodeSelector: {disk: big}}"),
        0,
    ));
    world.await_bound("default", 4);
    world.join("b", "", "");
    world.await_bound("default", 5);

    let plan = world.report("plan --taint reserved:NoSchedule -l disk=big");
    assert_eq!(
        outline(&plan["effects"]),
        [
            "CannotReturn daemonset/storage-agent",
            "CannotReturn deployment/choosy",
            "WouldMove deployment/free"
        ]
    );
    assert_contains(&plan["warnings"].to_string(), "The taint would not keep pod default/pinned");
    assert_contains(
        &plan["warnings"].to_string(),
        "The next pod of deployment default/asleep would fit no node",
    );

    world.run("taint node a reserved:NoSchedule");
    world.await_outcome(&BTreeSet::new(), 0, 5);
    world.run("delete pods --field-selector spec.nodeName=a --force");
    let bound = world.await_bound("default", 3);
    let places: Vec<_> = bound
        .iter()
        .map(|it| {
            format!("{} {}", it["metadata"]["labels"]["app"], it["spec"]["nodeName"])
                .replace('"', "")
        })
        .collect();
    assert_eq!(places, ["free b", "pinned a", "storage-agent b"]);
    world.await_outcome(&BTreeSet::new(), 1, 3);
}

#[test]
fn plans_for_berths_resources_match_what_the_operator_then_does() {
    let world = World::new("plan-resources");
    let _operator = world.operator("");
    world.join("a", "pool: gpu", "");
    world.put(&workload("Deployment", "default", "web", ""));
    world.await_bound("default", 1);
    world.join("b", "", "");

    // Without consent the taint is withheld, and with it the pod goes.
    let evicting = |extra: &str| {
        pool(
            "gpu",
            &format!("taints: [{{key: gpu, effect: NoExecute}}], deletionPolicy: Revert, {extra}"),
        )
    };
    let plan = world.plan_for(&evicting(""));
    assert_eq!((&plan["effects"], &plan["nodes"]), (&json!([]), &json!([])));
    assert_contains(plan["warnings"][0].as_str().unwrap(), "gpu:NoExecute is withheld");
    world.settle(&evicting(""), "EvictionWithheld");
    let plan = world.plan_for(&evicting("allowNoExecuteEviction: true"));
    assert_eq!(outline(&plan["effects"]), ["Evicted deployment/web", "WouldMove deployment/web"]);
    assert_eq!(plan["nodes"], json!([{"name": "a", "changes": ["+taint gpu:NoExecute"]}]));
    world.settle(&evicting("allowNoExecuteEviction: true"), "InSync");
    let evicted = affected(&plan, "Evicted");
    world.await_outcome(&evicted, 0, 1);
    assert_contains(
        world.report("plan --taint gpu- --node a")["warnings"][0].as_str().unwrap(),
        "Berth would put gpu:NoExecute back",
    );

    // A profile repairs a Pending pod in place.
    world.put(&workload("Deployment", "default", "train", "spec: {nodeSelector: {pool: gpu}}"));
    world.await_outcome(&evicted, 1, 1);
    let for_train =
        profile("default", "train", "podSelector: {matchLabels: {app: train}}, pools: [gpu]");
    let plan = world.plan_for(&for_train);
    assert_eq!(
        outline(&plan["effects"]),
        ["WouldChange deployment/train", "NowFits deployment/train"]
    );
    world.put_profile(&for_train);
    world.await_outcome(&evicted, 0, 2);

    // Without its pool, that profile refuses new pods.
    let plan = world.report("plan --delete placementpool/gpu");
    assert_eq!(outline(&plan["effects"]), ["WouldBeRefused deployment/train"]);
    assert_eq!(plan["nodes"], json!([{"name": "a", "changes": ["-taint gpu:NoExecute"]}]));
    world.run("delete placementpool gpu");
    assert_eq!(marks(&world.get("node a").unwrap()), ["pool=gpu"]);
    world.run("delete pod -l app=train --force");
    world.until("deployment train", |it| {
        it["status"].to_string().contains("PlacementPool gpu, which profile train names")
    });

    // Opening the control plane lets a Pending pod in.
    let role = "node-role.kubernetes.io/control-plane";
    world.join("cp", &format!("{role}: ''"), &format!("{{key: {role}, effect: NoSchedule}}"));
    world.put(&overlay(
        pod("default", "dashboard", ""),
        &yaml("{spec: {nodeSelector: {kubernetes.io/hostname: cp}}}"),
    ));
    world.await_outcome(&evicted, 1, 1);
    let open = cluster("controlPlane: {schedulable: Always}");
    assert_eq!(outline(&world.plan_for(&open)["effects"]), ["NowFits pod/dashboard"]);
    world.put(&open);
    world.await_outcome(&evicted, 0, 2);
}
