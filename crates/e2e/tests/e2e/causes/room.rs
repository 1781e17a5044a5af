//! Room that other pods hold: rollouts, preemption, further replicas, and a node's removal.

use serde_json::{Value, json};
use xtask::cluster::text;

use super::{app, fix, requesting};
use crate::{
    plans::scaled,
    scheduling::is_unschedulable,
    world::{World, assert_contains, items, name, overlay, pod},
};

const TWO_CORES: &str = "status: {allocatable: {cpu: 2}}";

#[test]
fn a_rollout_in_its_own_way_goes_on_after_its_fix() {
    let world = World::new("cause-rollout");
    world.add_node_with("a", TWO_CORES);
    let port = "spec: {containers: [{name: app, image: none, ports: [{containerPort: 80, hostPort: 80}]}]}";
    let apart = "spec: {affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: web}}}]}}}";
    let large = format!("spec: {{{}}}", requesting("1500m"));
    let surging = json!({"spec": {"updateStrategy": {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}}});
    for manifest in [
        app("Deployment", "web", port),
        app("Deployment", "web", apart),
        app("Deployment", "web", &large),
        overlay(app("DaemonSet", "web", &large), &surging),
    ] {
        let subject = format!("{}/web", text(&manifest["kind"]));
        world.put(&manifest);
        let old = world.await_pod_on("web", "a");
        world.mark_ready(&old);
        world.run(&format!("rollout restart {subject}"));
        let new = world.await_stuck("web");

        world.explains(&format!("pod/{}", name(&new)), "its rollout is in its own way");
        let result = world.explains(&subject, "its rollout is in its own way");
        world.follow(fix(&result, "Set the rollout's max"), &manifest);
        world.await_pod("web", |it| it["spec"]["nodeName"] == "a" && name(it) != name(&old));
        world.run(&format!("delete {subject}"));
        world.until("pods", |all| items(&all["items"]).is_empty());
    }
}

#[test]
fn a_pod_preempts_whom_berth_says_and_then_holds_their_room() {
    let world = World::new("cause-preemption");
    for (class, value) in [("low", 1), ("middle", 2), ("high", 3)] {
        world.run(&format!("create priorityclass {class} --value {value}"));
    }
    let sized = |name: &str, class: &str, cpu: &str, rest: &str| {
        pod(
            "default",
            name,
            &format!(
                "metadata: {{labels: {{app: {name}}}}}, spec: {{priorityClassName: {class}, {}, {rest}}}",
                requesting(cpu)
            ),
        )
    };
    for (node, residents) in
        [("a", ["middle", "middle"]), ("b", ["low", "middle"]), ("c", ["high", "low"])]
    {
        world.add_node_with(node, "status: {allocatable: {cpu: 3}}");
        for (index, class) in residents.into_iter().enumerate() {
            let cpu = if node == "c" && index == 0 { "2" } else { "1" };
            world.put(&sized(&format!("{node}{index}"), class, cpu, &format!("nodeName: {node}")));
        }
    }
    let urgent = sized("urgent", "high", "2", "");
    let result = world.explains(&world.file_of(&urgent), "It would preempt pod default/b0 on b");
    assert_eq!(result["preemption"], json!({"node": "b", "victims": ["default/b0"]}));

    // With no kubelet, the victim is Terminating for good.
    world.put(&urgent);
    world.await_pod("urgent", |it| it["status"]["nominatedNodeName"] == "b");
    world.await_pod("b0", |it| it["metadata"]["deletionTimestamp"].is_string());
    world.explains(
        "pod/urgent",
        "it is nominated for b, and waits for its preemption's victims to terminate: pod default/b0",
    );

    world.put(&sized("small", "low", "1", "nodeSelector: {kubernetes.io/hostname: b}"));
    world.await_stuck("small");
    assert_eq!(world.explains("pod/small", "small is Pending")["feasibleNodes"], json!([]));
    assert_eq!(world.report("audit")["pendingPods"], 2);
    world.run("delete pod b0 --force");
    world.await_pod_on("urgent", "b");
}

#[test]
fn each_fix_makes_room_for_a_daemon_sets_pod_on_a_full_node() {
    let world = World::new("cause-full-node");
    world.add_node_with("full", TWO_CORES);
    world.add_node_with("spare", "spec: {unschedulable: true}");
    for start in ["Give it the PriorityClass system-node-critical", "Move pod default/web-"] {
        world.run("cordon spare");
        world.put(&app("Deployment", "web", &format!("spec: {{{}}}", requesting("2"))));
        world.mark_ready(&world.await_pod_on("web", "full"));
        world.run("uncordon spare");
        let agent = app("DaemonSet", "agent", &format!("spec: {{{}}}", requesting("500m")));
        world.put(&agent);
        let stuck = world.await_stuck("agent");

        let result = world.explains(&format!("pod/{}", name(&stuck)), "on full,");
        let notes = result["notes"].to_string();
        assert_contains(
            &notes,
            "It cannot preempt other pods: no pod in its way has a priority below its own",
        );
        assert!(!notes.contains("Add a node"), "{notes}");
        world.follow(fix(&result, start), &agent);
        world.await_pod_on("agent", "full");
        world.await_pod_on("web", "spare");
        assert_eq!(world.get("node full").unwrap()["spec"]["unschedulable"], Value::Null);
        world.run("delete deployment/web daemonset/agent");
        world.until("pods", |all| items(&all["items"]).is_empty());
    }
}

#[test]
fn as_many_more_replicas_fit_as_berth_says() {
    let world = World::new("cause-headroom");
    world.add_node_with("a", TWO_CORES);
    world.add_node_with("b", "status: {allocatable: {cpu: 3500m}}");
    let web = app("Deployment", "web", &format!("spec: {{{}}}", requesting("600m")));
    world.put(&web);
    world.await_bound("default", 1);
    let result = world.explains("deployment/web", "One more would fit");
    assert_eq!(result["headroom"], json!({"replicas": 7, "limitedBy": "cpu"}));

    world.put(&scaled(web, 1 + 7 + 1));
    world.await_bound("default", 1 + 7);
    world.await_pod("web", is_unschedulable);
}

#[test]
fn a_node_can_be_emptied_once_the_fixes_for_what_keeps_it_are_followed() {
    let world = World::new("cause-node");
    world.add_node_with(
        "a",
        "metadata: {annotations: {cluster-autoscaler.kubernetes.io/scale-down-disabled: 'true'}}",
    );
    let cache = app("Deployment", "cache", "spec: {volumes: [{name: scratch, emptyDir: {}}]}");
    for manifest in [&cache, &app("Pod", "bare", ""), &app("DaemonSet", "agent", "")] {
        world.put(manifest);
    }
    world.await_bound("default", 3);
    assert_contains(
        &world.explains("node/a", "a cannot be removed")["notes"].to_string(),
        "fits no other node",
    );

    world.add_node("b").unwrap();
    let result = world.explains("node/a", "a cannot be removed");
    assert_eq!(items(&result["fixes"]).len(), 3, "{result:#}");
    for fix in items(&result["fixes"]) {
        world.follow(fix, &Value::Null);
    }
    assert_eq!(
        world.explains("node/a", "there is room elsewhere for its 2 pods")["hasProblem"],
        false
    );
    world.run("drain a --force --ignore-daemonsets --delete-emptydir-data");
    world.await_pod_on("cache", "b");
}
