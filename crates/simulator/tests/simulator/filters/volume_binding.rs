//! `VolumeBinding`.
//!
//! kube-scheduler's other volume plugins also refuse a pod whose claim is missing or unbound.
//! Berth says so once, as this one.

use berth_core::model::kind::Kind;
use berth_simulator::{explain::Explainer, filters::Plugin::VolumeBinding};
use serde_json::Value;

use super::{
    DELETED, check, pod, row,
    storage::{DRIVER, EPHEMERAL, bound, bound_ephemeral, claim, class, uses, volume},
};
use crate::objects::{USES_VOLUME, loaded, node, object};

const NO_PROVISIONER: &str = "provisioner: kubernetes.io/no-provisioner";
const EAST_ONLY: &str =
    "allowedTopologies: [{matchLabelExpressions: [{key: zone, values: [east]}]}]";

const EVERYWHERE: &[&str] = &["a", "b", "c"];

fn nodes() -> Vec<Value> {
    [node("a", "zone: east", ""), node("b", "zone: west", ""), node("c", "", "")].concat()
}

fn node_affinity(terms: &str, spec: &str) -> String {
    format!("spec: {{nodeAffinity: {{required: {{nodeSelectorTerms: [{terms}]}}}}, {spec}}}")
}

/// The spec of a volume that only these nodes can reach.
fn on(hosts: &str, spec: &str) -> String {
    let term = format!("{{matchExpressions: [{{key: host, operator: In, values: [{hosts}]}}]}}");
    node_affinity(&term, spec)
}

/// The fields of a default class that was created in this year.
fn default_since(year: u32, fields: &str) -> String {
    format!(
        "metadata: {{creationTimestamp: '{year}-01-01T00:00:00Z', annotations: {{storageclass.kubernetes.io/is-default-class: 'true'}}}}, {fields}"
    )
}

#[test]
fn bound_claims() {
    let rows = [
        row("volumes that are not claims need nothing")
            .pod("volumes: [{name: tmp, emptyDir: {}}, {name: conf, configMap: {name: conf}}]")
            .fits(EVERYWHERE),
        row("a volume without node affinity fits every node")
            .with(bound("data", ""))
            .pod(USES_VOLUME)
            .fits(EVERYWHERE),
        row("a node must match the volume's node affinity")
            .with(bound("data", &on("a", "")))
            .pod(USES_VOLUME)
            .fits(&["a"])
            .says("b", "PersistentVolumeClaim data is bound to PersistentVolume pv-data, which needs host=a"),
        row("a node need match only one of the volume's terms")
            .with(bound(
                "data",
                &node_affinity(
                    "{matchExpressions: [{key: zone, operator: In, values: [east]}]}, {matchExpressions: [{key: zone, operator: DoesNotExist}]}",
                    "",
                ),
            ))
            .pod(USES_VOLUME)
            .fits(&["a", "c"]),
        row("an empty term of a volume matches no node")
            .with(bound("data", &node_affinity("{}", "")))
            .pod(USES_VOLUME)
            .fits(&[]),
        row("a volume's matchFields are ignored")
            .with(bound(
                "data",
                &node_affinity("{matchFields: [{key: metadata.name, operator: In, values: [a]}]}", ""),
            ))
            .pod(USES_VOLUME)
            .fits(EVERYWHERE),
        row("a node must reach every volume")
            .with(bound("data", &on("a, b", "")))
            .with(bound("logs", &on("b, c", "")))
            .pod(&uses(&["data", "logs"]))
            .fits(&["b"]),
        row("allowedTopologies do not apply to a claim that is bound")
            .with(class("standard", EAST_ONLY))
            .with(bound("data", ""))
            .pod(USES_VOLUME)
            .fits(EVERYWHERE),
        row("an ephemeral volume follows the claim that was made for it")
            .with(bound_ephemeral(&on("b", "")))
            .pod(EPHEMERAL)
            .fits(&["b"]),
    ];
    check(VolumeBinding, &[nodes()], &rows);
}

#[test]
fn claims_that_fit_no_node() {
    let rows = [
        row("the claim does not exist")
            .pod(USES_VOLUME)
            .fits(&[])
            .says("a", "PersistentVolumeClaim data does not exist"),
        row("the claim is in another namespace")
            .with(claim("data", "metadata: {namespace: shop}"))
            .pod(USES_VOLUME)
            .fits(&[]),
        row("the claim is being deleted")
            .with(claim("data", &format!("metadata: {{{DELETED}}}")))
            .pod(USES_VOLUME)
            .fits(&[])
            .says("a", "PersistentVolumeClaim data is being deleted"),
        row("the claim is Lost")
            .with(claim("data", "spec: {volumeName: gone}, status: {phase: Lost}"))
            .pod(USES_VOLUME)
            .fits(&[])
            .says("a", "PersistentVolumeClaim data is bound to PersistentVolume gone, which does not exist"),
        row("the claim is bound to a volume that does not exist")
            .with(bound("data", "")[..1].to_vec())
            .pod(USES_VOLUME)
            .fits(&[])
            .says("a", "PersistentVolumeClaim data is bound to PersistentVolume pv-data, which does not exist"),
        row("the claim is unbound and its class is Immediate, although a volume suits it")
            .with(class("standard", "volumeBindingMode: Immediate"))
            .with(claim("data", ""))
            .with(volume("free", ""))
            .pod(USES_VOLUME)
            .fits(&[])
            .says(
                "a",
                "PersistentVolumeClaim data is not bound yet, and must be before a node is chosen; its events say why",
            ),
        row("the claim is unbound and its class is empty")
            .with(claim("data", "spec: {storageClassName: ''}"))
            .pod(USES_VOLUME)
            .fits(&[]),
        row("the claim is unbound and has not been given the default class")
            .with(class("standard", &default_since(2025, "")))
            .with(claim("data", "spec: {storageClassName: null}"))
            .pod(USES_VOLUME)
            .fits(&[]),
        row("the claim's class does not exist")
            .with(claim("data", "spec: {storageClassName: fast}"))
            .pod(USES_VOLUME)
            .fits(&[])
            .says("a", "PersistentVolumeClaim data needs StorageClass fast, which does not exist"),
        row("the claim names a volume, and the binding is not complete")
            .with(claim("data", "spec: {volumeName: free}"))
            .with(volume("free", ""))
            .pod(USES_VOLUME)
            .fits(&[]),
        row("one claim of two is missing")
            .with(bound("data", ""))
            .pod(&uses(&["data", "logs"]))
            .fits(&[])
            .says("a", "PersistentVolumeClaim logs does not exist"),
    ];
    check(VolumeBinding, &[nodes(), class("standard", "")], &rows);
}

#[test]
fn matching_a_free_volume() {
    let rows = [
        row("a claim fits the nodes that have a free volume")
            .with(volume("one", &on("a", "")))
            .with(volume("two", &on("b", "")))
            .pod(USES_VOLUME)
            .fits(&["a", "b"])
            .says(
                "c",
                "PersistentVolumeClaim data has no matching free PersistentVolume on this node, and StorageClass standard provisions none",
            ),
        row("a volume may be larger than the claim, and not smaller")
            .with(volume("large", &on("a", "capacity: {storage: 1Ti}")))
            .with(volume("small", &on("b", "capacity: {storage: 10G}")))
            .pod(USES_VOLUME)
            .fits(&["a"]),
        row("a volume must be of the claim's class")
            .with(volume("other", "spec: {storageClassName: fast}"))
            .pod(USES_VOLUME)
            .fits(&[]),
        row("a volume's beta annotation overrides its storageClassName")
            .with(volume(
                "old",
                "metadata: {annotations: {volume.beta.kubernetes.io/storage-class: standard}}, spec: {storageClassName: fast}",
            ))
            .pod(USES_VOLUME)
            .fits(EVERYWHERE),
        row("a volume must have every access mode of the claim")
            .with(claim("data", "spec: {accessModes: [ReadWriteOnce, ReadOnlyMany]}"))
            .with(volume("more", &on("a", "accessModes: [ReadWriteOnce, ReadOnlyMany, ReadWriteMany]")))
            .with(volume("fewer", &on("b", "")))
            .pod(USES_VOLUME)
            .fits(&["a"]),
        row("the default volumeMode is Filesystem")
            .with(volume("files", &on("a", "volumeMode: Filesystem")))
            .with(volume("block", &on("b", "volumeMode: Block")))
            .pod(USES_VOLUME)
            .fits(&["a"]),
        row("a Block claim needs a Block volume")
            .with(claim("data", "spec: {volumeMode: Block}"))
            .with(volume("files", &on("a", "")))
            .with(volume("block", &on("b", "volumeMode: Block")))
            .pod(USES_VOLUME)
            .fits(&["b"]),
        row("a volume must have the claim's VolumeAttributesClass")
            .with(claim("data", "spec: {volumeAttributesClassName: gold}"))
            .with(volume("gold", &on("a", "volumeAttributesClassName: gold")))
            .with(volume("silver", &on("b", "volumeAttributesClassName: silver")))
            .with(volume("plain", &on("c", "")))
            .pod(USES_VOLUME)
            .fits(&["a"]),
        row("a volume must match the claim's selector")
            .with(claim("data", "spec: {selector: {matchLabels: {speed: fast}}}"))
            .with(volume("fast", &format!("metadata: {{labels: {{speed: fast}}}}, {}", on("a", ""))))
            .with(volume("slow", &on("b", "")))
            .pod(USES_VOLUME)
            .fits(&["a"]),
        row("a volume must be Available")
            .with(volume("released", "status: {phase: Released}"))
            .with(volume("pending", "status: {phase: Pending}"))
            .pod(USES_VOLUME)
            .fits(&[]),
        row("a volume that is being deleted is not free")
            .with(volume("deleted", &format!("metadata: {{{DELETED}}}")))
            .pod(USES_VOLUME)
            .fits(&[]),
    ];
    check(VolumeBinding, &[nodes(), class("standard", NO_PROVISIONER), claim("data", "")], &rows);
}

#[test]
fn competing_for_volumes() {
    let own = "claimRef: {namespace: default, name: data}";
    let rows = [
        row("a volume whose claimRef names another claim is not free")
            .with(volume("name", "spec: {claimRef: {namespace: default, name: logs}}"))
            .with(volume("namespace", "spec: {claimRef: {namespace: shop, name: data}}"))
            .with(volume("uid", "spec: {claimRef: {namespace: default, name: data, uid: old}}"))
            .pod(USES_VOLUME)
            .fits(&[]),
        row("a volume whose claimRef names the claim is the only one that will do")
            .with(volume("free", ""))
            .with(volume("reserved", &on("b", own)))
            .pod(USES_VOLUME)
            .fits(&["b"]),
        row("a claimRef may have the claim's UID")
            .with(claim("data", "metadata: {uid: new}"))
            .with(volume("reserved", &on("b", "claimRef: {namespace: default, name: data, uid: new}")))
            .pod(USES_VOLUME)
            .fits(&["b"]),
        row("a claimRef overrides the claim's selector and access modes")
            .with(claim(
                "data",
                "spec: {accessModes: [ReadWriteMany], selector: {matchLabels: {speed: fast}}}",
            ))
            .with(volume("reserved", &on("b", own)))
            .pod(USES_VOLUME)
            .fits(&["b"]),
        row("a reserved volume that is too small is passed over")
            .with(volume("free", &on("a", "")))
            .with(volume("reserved", &on("b", &format!("{own}, capacity: {{storage: 1Gi}}"))))
            .pod(USES_VOLUME)
            .fits(&["a"]),
        row("two claims need two volumes")
            .with(claim("logs", ""))
            .with(volume("one", &on("a, b", "")))
            .with(volume("two", &on("a, c", "")))
            .pod(&uses(&["data", "logs"]))
            .fits(&["a"]),
        row("a claim takes the smallest volume that suits it")
            .with(claim("logs", "spec: {resources: {requests: {storage: 50Gi}}}"))
            .with(volume("large", "spec: {capacity: {storage: 50Gi}}"))
            .with(volume("small", &on("a", "")))
            .pod(&uses(&["data", "logs"]))
            .fits(&["a"]),
        row("the smallest claim chooses first, even if that leaves the next with nothing")
            .with(claim("logs", "spec: {resources: {requests: {storage: 1Gi}}}"))
            .with(volume("one", ""))
            .pod(&uses(&["data", "logs"]))
            .fits(&[])
            .says(
                "a",
                "PersistentVolumeClaim data has no matching free PersistentVolume on this node, and StorageClass standard provisions none",
            ),
        row("a bound claim and an unbound one must fit the same node")
            .with(bound("logs", &on("a, b", "")))
            .with(volume("free", &on("b, c", "")))
            .pod(&uses(&["data", "logs"]))
            .fits(&["b"]),
    ];
    check(VolumeBinding, &[nodes(), class("standard", NO_PROVISIONER), claim("data", "")], &rows);
}

#[test]
fn provisioning() {
    let selected = "metadata: {annotations: {volume.kubernetes.io/selected-node: b}}";
    let rows = [
        row("a class without allowedTopologies provisions for every node")
            .pod(USES_VOLUME)
            .fits(EVERYWHERE),
        row("an empty list of allowedTopologies allows every node")
            .with(class("standard", "allowedTopologies: []"))
            .pod(USES_VOLUME)
            .fits(EVERYWHERE),
        row("a node must be in the allowedTopologies")
            .with(class("standard", EAST_ONLY))
            .pod(USES_VOLUME)
            .fits(&["a"])
            .says(
                "b",
                "PersistentVolumeClaim data cannot be provisioned here: the node is outside the allowedTopologies of StorageClass standard",
            ),
        row("a node must match all expressions of any one topology")
            .with(class(
                "standard",
                "allowedTopologies: [{matchLabelExpressions: [{key: zone, values: [east, west]}, {key: host, values: [b]}]}, {matchLabelExpressions: [{key: host, values: [c]}]}]",
            ))
            .pod(USES_VOLUME)
            .fits(&["b", "c"]),
        row("an empty topology matches no node")
            .with(class("standard", "allowedTopologies: [{}]"))
            .pod(USES_VOLUME)
            .fits(&[]),
        row("a free volume serves a node outside the allowedTopologies")
            .with(class("standard", EAST_ONLY))
            .with(volume("free", &on("c", "")))
            .pod(USES_VOLUME)
            .fits(&["a", "c"]),
        row("a claim whose reserved volume is out of reach may be provisioned")
            .with(volume("reserved", &on("b", "claimRef: {namespace: default, name: data}")))
            .pod(USES_VOLUME)
            .fits(EVERYWHERE),
        row("a claim's beta annotation overrides its storageClassName")
            .with(class("east", EAST_ONLY))
            .with(claim("data", "metadata: {annotations: {volume.beta.kubernetes.io/storage-class: east}}"))
            .pod(USES_VOLUME)
            .fits(&["a"]),
        row("a claim with a selected node fits no other, even one with a free volume")
            .with(claim("data", selected))
            .with(volume("free", ""))
            .pod(USES_VOLUME)
            .fits(&["b"])
            .says("a", "PersistentVolumeClaim data is already being provisioned for b"),
        row("the selected node must still be in the allowedTopologies")
            .with(class("standard", EAST_ONLY))
            .with(claim("data", selected))
            .pod(USES_VOLUME)
            .fits(&[]),
    ];
    check(VolumeBinding, &[nodes(), class("standard", ""), claim("data", "")], &rows);
}

/// The driver, opted in to capacity tracking.
fn driver() -> Vec<Value> {
    vec![object(Kind::CSIDriver, DRIVER, "spec: {storageCapacity: true}")]
}

fn capacity(name: &str, fields: &str) -> Vec<Value> {
    vec![object(Kind::CSIStorageCapacity, name, fields)]
}

fn capacity_in(zone: &str, sizes: &str) -> Vec<Value> {
    let topology = format!("nodeTopology: {{matchLabels: {{zone: {zone}}}}}");
    capacity(zone, &format!("storageClassName: standard, {topology}, {sizes}"))
}

#[test]
fn storage_capacity() {
    let rows = [
        row("a node needs capacity of at least the claim's size")
            .with(capacity_in("east", "capacity: 10Gi"))
            .with(capacity_in("west", "capacity: 9Gi"))
            .pod(USES_VOLUME)
            .fits(&["a"])
            .says(
                "b",
                "PersistentVolumeClaim data needs 10Gi, more than StorageClass standard can provision for this node",
            ),
        row("a driver that has published no capacity provisions nothing").pod(USES_VOLUME).fits(&[]),
        row("capacity is ignored unless the driver opts in")
            .with(class("standard", "provisioner: other.example.com"))
            .with(vec![object(Kind::CSIDriver, "other.example.com", "spec: {storageCapacity: false}")])
            .with(capacity_in("east", "capacity: 1Gi"))
            .pod(USES_VOLUME)
            .fits(EVERYWHERE),
        row("maximumVolumeSize overrides capacity")
            .with(capacity_in("east", "capacity: 1Ti, maximumVolumeSize: 5Gi"))
            .with(capacity_in("west", "capacity: 5Gi, maximumVolumeSize: 10Gi"))
            .pod(USES_VOLUME)
            .fits(&["b"]),
        row("a capacity without a size is none").with(capacity_in("east", "")).pod(USES_VOLUME).fits(&[]),
        row("the capacity of another class does not count")
            .with(capacity("all", "storageClassName: fast, nodeTopology: {}, capacity: 1Ti"))
            .pod(USES_VOLUME)
            .fits(&[]),
        row("an empty nodeTopology covers every node, from any namespace")
            .with(capacity(
                "all",
                "metadata: {namespace: csi}, storageClassName: standard, nodeTopology: {}, capacity: 1Ti",
            ))
            .pod(USES_VOLUME)
            .fits(EVERYWHERE),
        row("a capacity without nodeTopology covers no node")
            .with(capacity("none", "storageClassName: standard, capacity: 1Ti"))
            .pod(USES_VOLUME)
            .fits(&[]),
        row("claims are compared with the capacity one by one, and not added up")
            .with(claim("logs", ""))
            .with(capacity_in("east", "capacity: 10Gi"))
            .pod(&uses(&["data", "logs"]))
            .fits(&["a"]),
        row("a free volume needs no capacity")
            .with(volume("free", &on("c", "")))
            .pod(USES_VOLUME)
            .fits(&["c"]),
    ];
    check(VolumeBinding, &[nodes(), class("standard", ""), claim("data", ""), driver()], &rows);
}

/// kube-scheduler would see these claims only after admission and the volume controllers have.
#[test]
fn claims_that_are_yet_to_be_created() {
    let rows = [
        row("a new claim is provisioned by its class")
            .manifests(Kind::PersistentVolumeClaim, claim("data", ""))
            .new_pod(USES_VOLUME)
            .fits(&["a"]),
        row("a new claim without a class gets the newest default")
            .with(class("new", &default_since(2025, EAST_ONLY)))
            .with(class("old", &default_since(2020, "")))
            .manifests(Kind::PersistentVolumeClaim, claim("data", "spec: {storageClassName: null}"))
            .new_pod(USES_VOLUME)
            .fits(&["a"]),
        row("a new claim that names a volume follows it")
            .with(volume("free", &on("c", "")))
            .manifests(Kind::PersistentVolumeClaim, claim("data", "spec: {volumeName: free}"))
            .new_pod(USES_VOLUME)
            .fits(&["c"]),
        row("a new claim of an Immediate class is assumed to bind")
            .with(class("standard", "volumeBindingMode: Immediate"))
            .manifests(Kind::PersistentVolumeClaim, claim("data", ""))
            .new_pod(USES_VOLUME)
            .fits(EVERYWHERE),
        row("applying a bound claim again leaves it bound")
            .with(bound("data", &on("b", "")))
            .manifests(Kind::PersistentVolumeClaim, claim("data", ""))
            .new_pod(USES_VOLUME)
            .fits(&["b"]),
        row("a new pod's ephemeral volume is provisioned from its template")
            .new_pod(EPHEMERAL)
            .fits(&["a"]),
    ];
    check(VolumeBinding, &[nodes(), class("standard", EAST_ONLY)], &rows);
}

/// Berth's own rule, as kube-scheduler always sees the whole cluster.
#[test]
fn what_a_snapshot_cannot_show_refuses_no_node() {
    let rows = [
        row("the claim may exist")
            .unread(Kind::PersistentVolumeClaim)
            .pod(USES_VOLUME)
            .fits(EVERYWHERE),
        row("the bound volume may exist")
            .unread(Kind::PersistentVolume)
            .with(bound("data", "")[..1].to_vec())
            .pod(USES_VOLUME)
            .fits(EVERYWHERE),
        row("a free volume may exist")
            .unread(Kind::PersistentVolume)
            .with(class("standard", NO_PROVISIONER))
            .with(claim("data", ""))
            .pod(USES_VOLUME)
            .fits(EVERYWHERE),
        row("the class may exist")
            .unread(Kind::StorageClass)
            .with(claim("data", ""))
            .pod(USES_VOLUME)
            .fits(EVERYWHERE),
        row("the driver may have capacity")
            .unread(Kind::CSIStorageCapacity)
            .with([driver(), class("standard", ""), claim("data", "")].concat())
            .pod(USES_VOLUME)
            .fits(EVERYWHERE),
    ];
    check(VolumeBinding, &[nodes()], &rows);
}

#[test]
fn a_volume_that_one_replica_takes_is_left_only_to_those_that_share_its_claim() {
    let two_replicas_fit = |volumes: &str| {
        let mut loader = loaded(&[
            nodes(),
            class("standard", NO_PROVISIONER),
            claim("data", ""),
            volume("only", &on("a", "")),
        ]);
        let template = pod("web", volumes);
        let spec = format!("spec: {{replicas: 2, template: {{spec: {}}}}}", template["spec"]);
        let manifest = object(Kind::ReplicaSet, "web", &spec).to_string();
        let id = loader.propose(Kind::ReplicaSet, manifest.as_bytes()).unwrap().remove(0);
        let snapshot = loader.finish();
        let explanation = Explainer::new(&snapshot).explain(&[id]).unwrap().remove(0);
        assert_eq!(explanation.verdict.feasible_nodes, ["a"]);
        !explanation.has_problem
    };
    assert!(two_replicas_fit(USES_VOLUME));
    assert!(!two_replicas_fit(EPHEMERAL));
}

#[test]
fn ephemeral_claims_that_fit_no_node() {
    let rows = [
        row("the claim has not been created").pod(EPHEMERAL).fits(&[]),
        row("the claim of that name is not owned by the pod")
            .with(bound("incoming-scratch", ""))
            .pod(EPHEMERAL)
            .fits(&[]),
    ];
    check(VolumeBinding, &[nodes(), class("standard", "")], &rows);
}
