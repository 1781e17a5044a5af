//! The pod that a move creates, and the patches that hand a workload over to it.
//!
//! Templates are raw JSON, so that fields which Berth does not know reach the new pod.

use berth_api::names::{
    DELETION_COST_ANNOTATION, EXPIRES_ANNOTATION, PREVIOUS_COST_ANNOTATION, REPLACES_LABEL,
    REPLICA_SET_ANNOTATION,
};
use k8s_openapi::{
    api::{
        core::v1::{Pod, Service, Toleration, Volume},
        discovery::v1::{Endpoint, EndpointSlice},
    },
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
    jiff::Timestamp,
};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::NoSurge;
use crate::model::{
    pod::TEMPLATE_HASH_LABEL,
    selector::{Labels, Selector},
    spec::hash,
    taint::Taint,
};

/// As for a generated name, so that the whole is a valid host name.
const MAX_PREFIX: usize = 58;
const SUFFIX: usize = 5;

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

/// A Deployment's ReplicaSet.
#[derive(Clone, Debug)]
pub struct ReplicaSet {
    /// Its name.
    pub name: String,
    /// Its UID.
    pub uid: String,
    /// Its `spec.template`.
    pub template: Map<String, Value>,
}

impl ReplicaSet {
    fn template_member(&self, pointer: &str) -> Option<&Value> {
        let (first, rest) = pointer.split_at(pointer.find('/').unwrap_or(pointer.len()));
        self.template.get(first)?.pointer(rest)
    }

    fn decode<'a, T: Default + Deserialize<'a>>(&'a self, pointer: &str) -> T {
        self.template_member(pointer).and_then(|it| T::deserialize(it).ok()).unwrap_or_default()
    }

    /// Its `pod-template-hash`.
    pub fn hash(&self) -> Option<&str> {
        self.template_member("metadata/labels")?.get(TEMPLATE_HASH_LABEL)?.as_str()
    }

    /// The PersistentVolumeClaims that its pods share.
    pub fn claims(&self) -> Vec<String> {
        let volumes: Vec<Volume> = self.decode("spec/volumes");
        volumes.into_iter().filter_map(|it| Some(it.persistent_volume_claim?.claim_name)).collect()
    }

    /// Whether its template, or a Service that selects a pod with these labels, rules a replacement out.
    pub fn check(&self, pod: &Labels, services: &[Service]) -> Result<(), NoSurge> {
        if !self.decode::<String>("spec/nodeName").is_empty() {
            return Err(NoSurge::Pinned);
        }
        let volumes: Vec<Volume> = self.decode("spec/volumes");
        if let Some(volume) = volumes.iter().find(|it| is_exclusive_disk(it)) {
            return Err(NoSurge::ExclusiveVolume(format!("its volume {}", volume.name)));
        }
        let labels = self.labels_without_hash();
        let would_miss = |service: &&Service| {
            let selector = service.spec.as_ref().and_then(|it| it.selector.as_ref());
            selector
                .map(Selector::from_labels)
                .is_some_and(|it| it.matches(pod) && !it.matches(&labels))
        };
        let missed = services.iter().find(would_miss);
        missed.map_or(Ok(()), |it| {
            Err(NoSurge::OutsideService(it.metadata.name.clone().unwrap_or_default()))
        })
    }

    /// Whether its pods keep apart by their hash. Two replacements have none, so would not.
    pub fn repels_by_hash(&self) -> bool {
        let terms = self.template_member(&format!("spec/affinity/podAntiAffinity/{REQUIRED}"));
        terms.is_some_and(|it| it.to_string().contains(TEMPLATE_HASH_LABEL))
    }

    fn labels_without_hash(&self) -> Labels {
        let mut labels: Labels = self.decode("metadata/labels");
        labels.remove(TEMPLATE_HASH_LABEL);
        labels
    }

    /// The replacement for one of its pods. Whoever finds that after `expires` may remove it.
    ///
    /// Its name follows from the pod's UID and the names in use, so that two movers create one pod.
    pub fn replacement(
        &self,
        pod: &Pod,
        is_taken: impl Fn(&str) -> bool,
        expires: Timestamp,
    ) -> Value {
        let uid = pod.metadata.uid.as_deref().unwrap_or_default();
        let generate_name = format!("{}-", self.name);
        let prefix = &generate_name[..generate_name.floor_char_boundary(MAX_PREFIX)];
        let mut names = (0..u16::MAX).map(|n| format!("{prefix}{:.SUFFIX$}", hash::of(&(uid, n))));

        let mut labels = self.labels_without_hash();
        labels.insert(REPLACES_LABEL.to_owned(), uid.to_owned());
        let mut annotations: Labels = self.decode("metadata/annotations");
        annotations.insert(REPLICA_SET_ANNOTATION.to_owned(), self.name.clone());
        annotations.insert(EXPIRES_ANNOTATION.to_owned(), format!("{expires:.0}"));

        let mut spec = Value::Object(self.decode("spec"));
        resolve_label_keys(&mut spec, self.hash().unwrap_or_default());
        resolve_variables(&mut spec, self.hash().unwrap_or_default());
        let tolerations: Vec<Toleration> = self.decode("spec/tolerations");
        if let Some(node) = pod.spec.as_ref().and_then(|it| it.node_name.as_deref())
            && Taint::cordon().is_tolerated_by(&tolerations)
        {
            avoid_node(&mut spec, node);
        }
        json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {
                "name": names.find(|it| !is_taken(it)),
                "generateName": generate_name,
                "labels": labels,
                "annotations": annotations,
                "finalizers": self.template_member("metadata/finalizers"),
                // It goes with the ReplicaSet, which is its controller only once it has adopted it.
                "ownerReferences": [{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": self.name, "uid": self.uid}],
            },
            "spec": spec,
        })
    }

    /// The merge patch for [`Write::Adopt`](super::Write::Adopt).
    pub fn adopt(&self, replacement: &ObjectMeta) -> Value {
        json!({"metadata": {
            "resourceVersion": replacement.resource_version,
            "labels": {TEMPLATE_HASH_LABEL: self.hash(), REPLACES_LABEL: null},
            "annotations": {REPLICA_SET_ANNOTATION: null, EXPIRES_ANNOTATION: null},
        }})
    }
}

/// The merge patch for [`Write::Mark`](super::Write::Mark).
pub fn mark(pod: &ObjectMeta) -> Value {
    let previous = annotation(pod, DELETION_COST_ANNOTATION).unwrap_or_default();
    let annotations =
        json!({DELETION_COST_ANNOTATION: i32::MIN.to_string(), PREVIOUS_COST_ANNOTATION: previous});
    json!({"metadata": {"resourceVersion": pod.resource_version, "annotations": annotations}})
}

/// The merge patch for [`Write::Unmark`](super::Write::Unmark).
pub fn unmark(pod: &ObjectMeta) -> Value {
    let previous = annotation(pod, PREVIOUS_COST_ANNOTATION).filter(|it| !it.is_empty());
    let annotations = json!({DELETION_COST_ANNOTATION: previous, PREVIOUS_COST_ANNOTATION: null});
    json!({"metadata": {"resourceVersion": pod.resource_version, "annotations": annotations}})
}

/// What a replacement records of its move.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    /// The UID of the pod that it is for.
    pub replaces: String,
    /// That pod's ReplicaSet.
    pub replica_set: String,
    /// When whoever created it will have given up.
    pub expires: Timestamp,
}

impl Record {
    /// Reads a pod's record, if it is a replacement.
    pub fn of(pod: &ObjectMeta) -> Option<Self> {
        Some(Self {
            replaces: pod.labels.as_ref()?.get(REPLACES_LABEL)?.clone(),
            replica_set: annotation(pod, REPLICA_SET_ANNOTATION)?.to_owned(),
            expires: annotation(pod, EXPIRES_ANNOTATION)?.parse().ok()?,
        })
    }
}

/// A Service that has the pod `old` and does not send requests to `new`, given their UIDs.
pub fn missing_service(slices: &[EndpointSlice], old: &str, new: &str) -> Option<String> {
    let services_with = |uid: &'_ str, counts: fn(&Endpoint) -> bool| -> Vec<&String> {
        let is_it =
            |it: &Endpoint| it.target_ref.as_ref().and_then(|it| it.uid.as_deref()) == Some(uid);
        let having =
            slices.iter().filter(|it| it.endpoints.iter().any(|it| is_it(it) && counts(it)));
        having
            .filter_map(|it| it.metadata.labels.as_ref()?.get("kubernetes.io/service-name"))
            .collect()
    };
    let serving =
        services_with(new, |it| it.conditions.as_ref().and_then(|it| it.ready) != Some(false));
    services_with(old, |_| true).into_iter().find(|it| !serving.contains(it)).cloned()
}

fn annotation<'a>(metadata: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    metadata.annotations.as_ref()?.get(key).map(String::as_str)
}

fn is_exclusive_disk(volume: &Volume) -> bool {
    let is_writable = |read_only: Option<bool>| read_only != Some(true);
    volume.aws_elastic_block_store.is_some()
        || volume.azure_disk.is_some()
        || volume.cinder.is_some()
        || volume.vsphere_volume.is_some()
        || volume.portworx_volume.is_some()
        || volume.gce_persistent_disk.as_ref().is_some_and(|it| is_writable(it.read_only))
        || volume.iscsi.as_ref().is_some_and(|it| is_writable(it.read_only))
        || volume.rbd.as_ref().is_some_and(|it| is_writable(it.read_only))
}

/// Does for the hash what the API server would have done with `matchLabelKeys`. Otherwise the pod's
/// anti-affinity would keep off every later revision too.
fn resolve_label_keys(spec: &mut Value, hash: &str) {
    let mut resolve = |list: String, within: &str| {
        let entries = spec.pointer_mut(&list).and_then(Value::as_array_mut).into_iter().flatten();
        for term in entries.filter_map(|it| it.pointer_mut(within)) {
            for (keys, operator) in [("matchLabelKeys", "In"), ("mismatchLabelKeys", "NotIn")] {
                let Some(keys) = term.get_mut(keys).and_then(Value::as_array_mut) else { continue };
                let Some(index) = keys.iter().position(|it| it == TEMPLATE_HASH_LABEL) else {
                    continue;
                };
                keys.remove(index);
                let requirement =
                    json!({"key": TEMPLATE_HASH_LABEL, "operator": operator, "values": [hash]});
                push(term, &["labelSelector", "matchExpressions"], requirement);
            }
        }
    };
    for kind in ["podAffinity", "podAntiAffinity"] {
        resolve(format!("/affinity/{kind}/{REQUIRED}"), "");
        resolve(format!("/affinity/{kind}/{PREFERRED}"), "/podAffinityTerm");
    }
}

/// A variable is set once, when its container starts, so one that is to have the hash is given it.
fn resolve_variables(spec: &mut Value, hash: &str) {
    let field = format!("metadata.labels['{TEMPLATE_HASH_LABEL}']");
    for list in ["initContainers", "containers"] {
        let containers = spec.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten();
        for variable in containers.filter_map(|it| it.get_mut("env")?.as_array_mut()).flatten() {
            if variable["valueFrom"]["fieldRef"]["fieldPath"] == *field {
                *variable = json!({"name": variable["name"], "value": hash});
            }
        }
    }
}

/// A cordon does not keep such a pod off the node that it is to leave.
fn avoid_node(spec: &mut Value, node: &str) {
    let elsewhere = json!({"key": "metadata.name", "operator": "NotIn", "values": [node]});
    let term = json!({"weight": 100, "preference": {"matchFields": [elsewhere]}});
    push(spec, &["affinity", "nodeAffinity", PREFERRED], term);
}

/// Appends to the list at a path, creating whatever is missing of it.
fn push(value: &mut Value, path: &[&str], item: Value) {
    match (path, value) {
        ([], Value::Array(list)) => list.push(item),
        ([], other) => *other = json!([item]),
        ([key, rest @ ..], Value::Object(members)) => {
            push(members.entry(*key).or_insert(Value::Null), rest, item);
        }
        (_, other) => {
            *other = Value::Object(Map::new());
            push(other, path, item);
        }
    }
}
