//! A pod that has a node, where its volume cannot be attached.

use serde_json::{Value, json};

use super::{app, fix};
use crate::world::{World, assert_contains, items, name};

const USES_DATA: &str = "volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]";

impl World {
    /// A node whose volumes the attach-detach controller attaches, with these CSI drivers.
    fn add_storage_node(&self, name: &str, drivers: &[&str], taints: &str) {
        let managed = "volumes.kubernetes.io/controller-managed-attach-detach: 'true'";
        self.add_node_with(
            name,
            &format!("metadata: {{annotations: {{{managed}}}}}, spec: {{taints: [{taints}]}}"),
        );
        let drivers: Vec<_> =
            drivers.iter().map(|it| json!({"name": it, "nodeID": name})).collect();
        self.put(&json!({"apiVersion": "storage.k8s.io/v1", "kind": "CSINode", "metadata": {"name": name}, "spec": {"drivers": drivers}}));
    }

    fn add_bound_claim(&self) {
        self.apply("---
{apiVersion: v1, kind: PersistentVolume, metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, csi: {driver: disk.csi.example.com, volumeHandle: data}}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], volumeName: data, resources: {requests: {storage: 1Gi}}}}").unwrap();
        self.until("pvc data", |it| it["status"]["phase"] == "Bound");
    }

    /// Waits until the controller asks for the volume on a node, and answers as its driver would.
    fn attach_on(&self, node: &str) {
        let is_there = |it: &&Value| it["spec"]["nodeName"] == node;
        let all = self
            .until("volumeattachments", |all| items(&all["items"]).iter().any(|it| is_there(&it)));
        let attachment = name(items(&all["items"]).iter().find(is_there).unwrap());
        self.patch(
            &format!("volumeattachment {attachment}/status"),
            &json!({"status": {"attached": true}}),
        )
        .unwrap();
    }
}

#[test]
fn a_driver_that_a_taint_keeps_off_the_pods_node_gets_there() {
    let world = World::own("cause-driver");
    world.add_storage_node("open", &["disk.csi.example.com"], "");
    world.add_storage_node("reserved", &[], "{key: dedicated, value: db, effect: NoSchedule}");
    world.add_bound_claim();
    let driver = app("DaemonSet", "disk-csi-node", "");
    world.put(&driver);
    let placement =
        "nodeSelector: {kubernetes.io/hostname: reserved}, tolerations: [{operator: Exists}]";
    world.put(&app("Pod", "db", &format!("spec: {{{USES_DATA}, {placement}}}")));
    world.await_pod_on("db", "reserved");

    let result = world.explains("pods", "db cannot start on reserved: PersistentVolumeClaim data needs the CSI driver disk.csi.example.com");
    world.follow(fix(&result, "Let daemonset"), &driver);
    world.await_pod_on("disk-csi-node", "reserved");
}

#[test]
fn a_volume_that_another_node_has_is_shared_there_or_taken_from_it() {
    let world = World::own("cause-attached");
    for node in ["a", "b"] {
        world.add_storage_node(node, &["disk.csi.example.com"], "");
    }
    world.add_bound_claim();
    let on = |node: &str| {
        format!("spec: {{{USES_DATA}, nodeSelector: {{kubernetes.io/hostname: {node}}}}}")
    };
    world.put(&crate::fixes::workload("Pod", "default", "db", &on("a")));
    world.attach_on("a");
    let in_use = json!({"volumesInUse": ["kubernetes.io/csi/disk.csi.example.com^data"]});
    world.patch("node a/status", &json!({"status": in_use})).unwrap();
    let backup = app("Deployment", "backup", &on("b"));
    world.put(&backup);
    let stuck = world.await_pod_on("backup", "b");
    world.await_event(name(&stuck), "FailedAttachVolume");

    let result = world.explains(
        "deployment/backup",
        "can be attached to one node, and a has it for pod default/db",
    );
    assert_contains(&result["notes"].to_string(), "Multi-Attach error");
    world.follow(fix(&result, "Run it on a too"), &backup);
    world.await_pod_on("backup", "a");

    // As the node lifecycle controller would leave a node that has lost its power.
    world.run("delete deployment backup");
    let down = json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}});
    world.patch("node a/status", &down).unwrap();
    world.run("taint node a node.kubernetes.io/unreachable:NoSchedule");
    world.run("delete pod db --wait=false");
    world.put(&app("Pod", "successor", &on("b")));
    world.await_pod_on("successor", "b");
    let result = world.explains("pod/successor", "though that is down");
    world.follow(fix(&result, "Declare a out of service"), &Value::Null);
    world.attach_on("b");
}
