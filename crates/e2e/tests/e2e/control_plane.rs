//! Workloads on the control plane.

use xtask::command::Run;

use crate::{
    nodes::{cluster, marks},
    scheduling::{is_unschedulable, node_of},
    world::{Printed, World, assert_contains, pod},
};

const WORKER: &str = "node-role.kubernetes.io/worker=";

fn role(name: &str) -> [String; 2] {
    [
        format!("node-role.kubernetes.io/{name}:NoSchedule"),
        format!("node-role.kubernetes.io/{name}="),
    ]
}

fn join(world: &World, node: &str, role: &str, labels: &str, taints: &str) {
    let key = format!("node-role.kubernetes.io/{role}");
    world.join(
        node,
        &format!("{key}: '', {labels}"),
        &format!("{{key: {key}, effect: NoSchedule}}, {taints}"),
    );
}

fn schedulable(when: &str) -> serde_json::Value {
    cluster(&format!("controlPlane: {{schedulable: {when}}}"))
}

#[test]
fn three_control_plane_nodes_open_stay_open_and_close_again() {
    let world = World::new("control-plane");
    world.operator("");
    let ([taint, label], [old_taint, old_label]) = (role("control-plane"), role("master"));
    world.settle(&schedulable("Always"), "InSync");
    join(&world, "cp-1", "control-plane", "", "");
    join(&world, "cp-2", "master", "", "");
    join(
        &world,
        "cp-3",
        "control-plane",
        "node.kubernetes.io/exclude-from-external-load-balancers: ''",
        "{key: etcd, effect: NoExecute}",
    );
    world.await_marks("cp-1", &[&label, WORKER]);
    world.await_marks("cp-2", &[&old_label, WORKER]);
    world.await_marks("cp-3", &["etcd:NoExecute", &label, WORKER]);
    let status = world.until("clusterplacement cluster", |it| it["status"]["nodes"]["inSync"] == 3)
        ["status"]
        .take();
    assert_contains(
        &status["problems"][0].to_string(),
        "the taint etcd:NoExecute still keeps pods away",
    );
    assert_contains(&status["problems"][1].to_string(), "exclude-from-external-load-balancers");
    world.put(&pod("default", "web", ""));
    node_of(&world, "default", "web");

    for meddling in [
        "label node cp-1 node-role.kubernetes.io/worker-".to_owned(),
        format!("taint node cp-1 {taint}"),
    ] {
        world.run(&meddling);
        world.await_marks("cp-1", &[&label, WORKER]);
    }

    let applied = Printed::from(
        world.kubectl_command("apply -f -").attempt(&schedulable("Never").to_string()).unwrap(),
    );
    assert_contains(
        &applied.stderr,
        "Warning: berth: the control plane takes no workloads and there is no worker",
    );
    world.await_marks("cp-2", &[&old_taint, &old_label]);
    assert_contains(&world.await_event("cluster", "NoWorkers"), "cannot be scheduled anywhere");
    for meddling in [format!("label node cp-1 {WORKER}"), format!("taint node cp-1 {taint}-")] {
        world.await_marks("cp-1", &[&taint, &label]);
        world.run(&meddling);
    }
    world.await_marks("cp-1", &[&taint, &label]);
    world.put(&pod("default", "late", ""));
    world.until("pod late", is_unschedulable);

    world.settle(&schedulable("Always"), "InSync");
    world.run("delete clusterplacement cluster");
    let left = world
        .until("node cp-2", |node| node["metadata"]["annotations"]["berth.dev/owned"].is_null());
    assert_eq!(marks(&left), [&old_label, WORKER]);
}

#[test]
fn a_lone_node_takes_workloads_until_a_worker_is_ready_and_not_when_that_fails() {
    let world = World::new("lone-node");
    world.operator("");
    let [taint, label] = role("control-plane");
    let set_ready = |state| {
        world.run(&format!(r#"patch node worker --subresource status -p {{"status":{{"conditions":[{{"type":"Ready","status":"{state}"}}]}}}}"#))
    };
    let door = |workers: u32| {
        world.until("clusterplacement cluster", |it| it["status"]["workers"] == workers)["status"]["controlPlane"].take()
    };
    join(&world, "cp", "control-plane", "", "");
    world.join("gpu", "", "{key: gpu, effect: NoSchedule}");
    world.settle(&schedulable("WhenNoWorkers"), "InSync");
    world.await_marks("cp", &[&label, WORKER]);

    let mut starting = crate::nodes::node_with(
        "worker",
        "",
        "{key: node.kubernetes.io/not-ready, effect: NoSchedule}",
    );
    starting["status"]["conditions"][0]["status"] = "False".into();
    world.create("", &starting).object();
    assert_eq!(door(1), "Open");
    set_ready("True");
    world.await_marks("cp", &[&taint, &label]);

    set_ready("Unknown");
    starting["metadata"]["name"] = "second".into();
    world.create("", &starting).object();
    assert_eq!(door(2), "Closed");
    world.run("delete node worker second");
    world.await_marks("cp", &[&label, WORKER]);
}
