//! The part of a node that Berth reads and writes.

use std::collections::BTreeSet;

use berth_api::names::RECORD_ANNOTATION;
use json_patch::Patch;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{
    selector::Labels,
    taint::{self, Label, Taint, TaintOrLabel},
};

/// The label that sets each node apart.
pub const HOSTNAME_LABEL: &str = "kubernetes.io/hostname";

/// The part of a node that Berth reads and writes. As with pods, a member is `Some` exactly when
/// the raw object has it.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(from = "RawNode")]
pub struct Node {
    /// Its name.
    pub name: String,
    labels: Option<Labels>,
    annotations: Option<Annotations>,
    spec: Option<NodeSpec>,
    pub(crate) is_ready: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
struct Annotations {
    record: Option<String>,
}

/// A node's spec.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct NodeSpec {
    #[serde(skip_serializing_if = "Option::is_none")]
    taints: Option<Vec<StoredTaint>>,
    #[serde(default, skip_serializing)]
    unschedulable: bool,
}

/// A taint with all its fields, since removing one moves those after it.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
struct StoredTaint {
    key: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    value: Option<String>,
    effect: String,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

impl StoredTaint {
    fn parse(&self) -> Option<Taint> {
        let effect = taint::effect_named(&self.effect)?;
        Some(Taint { key: self.key.clone(), effect, value: self.value.clone().unwrap_or_default() })
    }
}

/// A node's status.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct NodeStatus {
    /// Its conditions.
    pub conditions: Option<Vec<NodeCondition>>,
}

/// One of a node's conditions.
#[derive(Clone, Debug, Deserialize)]
pub struct NodeCondition {
    #[serde(rename = "type")]
    kind: String,
    status: String,
}

#[derive(Deserialize)]
struct RawNode {
    metadata: ObjectMeta,
    spec: Option<NodeSpec>,
    status: Option<NodeStatus>,
}

impl From<RawNode> for Node {
    fn from(raw: RawNode) -> Self {
        Self::new(raw.metadata, raw.spec, raw.status)
    }
}

impl Node {
    /// Keeps what Berth needs of a node's three parts.
    pub fn new(metadata: ObjectMeta, spec: Option<NodeSpec>, status: Option<NodeStatus>) -> Self {
        let conditions = status.and_then(|status| status.conditions).unwrap_or_default();
        Self {
            name: metadata.name.unwrap_or_default(),
            labels: metadata.labels,
            annotations: metadata
                .annotations
                .map(|mut all| Annotations { record: all.remove(RECORD_ANNOTATION) }),
            spec,
            is_ready: conditions.iter().any(|it| it.kind == "Ready" && it.status == "True"),
        }
    }

    /// The JSON patch that makes the same change to the raw object as from this to `after`.
    pub fn patch_to(&self, after: &Self) -> Patch {
        let written = |node: &Self| {
            let mut all = json!({"metadata": {}});
            if let Some(labels) = &node.labels {
                all["metadata"]["labels"] = json!(labels);
            }
            if let Some(annotations) = &node.annotations {
                all["metadata"]["annotations"] =
                    annotations.record.iter().map(|it| (RECORD_ANNOTATION, it.as_str())).collect();
            }
            if let Some(spec) = &node.spec {
                all["spec"] = json!(spec);
            }
            all
        };
        json_patch::diff(&written(self), &written(after))
    }

    /// The taints and labels that this has and `other` lacks.
    pub fn difference(&self, other: &Self) -> Vec<TaintOrLabel> {
        let theirs: BTreeSet<_> = other.taints_and_labels().collect();
        self.taints_and_labels().filter(|entry| !theirs.contains(entry)).collect()
    }

    fn taints_and_labels(&self) -> impl Iterator<Item = TaintOrLabel> {
        let labels = self.labels().iter().map(|(key, value)| Label::new(key, value).into());
        self.taints().map(TaintOrLabel::from).chain(labels)
    }

    /// The annotation that records what Berth has changed on it.
    pub(crate) fn record(&self) -> Option<&str> {
        self.annotations.as_ref()?.record.as_deref()
    }

    pub(crate) fn set_record(&mut self, record: Option<String>) {
        if record.is_some() || self.annotations.is_some() {
            self.annotations.get_or_insert_default().record = record;
        }
    }

    /// Its labels.
    pub fn labels(&self) -> &Labels {
        static NONE: Labels = Labels::new();
        self.labels.as_ref().unwrap_or(&NONE)
    }

    /// Whether its `spec.unschedulable` is set.
    pub fn is_cordoned(&self) -> bool {
        self.spec.as_ref().is_some_and(|spec| spec.unschedulable)
    }

    /// Sets the cordon, and the taint that Kubernetes keeps in step with it.
    pub fn set_cordon(&mut self, is_cordoned: bool) {
        self.spec.get_or_insert_default().unschedulable = is_cordoned;
        let taint = Taint::cordon().into();
        if is_cordoned { self.set(&taint) } else { self.remove(&taint) }
    }

    /// Its taints.
    pub fn taints(&self) -> impl Iterator<Item = Taint> {
        let stored = self.spec.iter().flat_map(|spec| spec.taints.iter().flatten());
        stored.filter_map(StoredTaint::parse)
    }

    /// The taints that keep new pods away, with one for a cordon.
    pub fn blocking_taints(&self) -> Vec<Taint> {
        let mut taints: BTreeSet<_> = self.taints().filter(Taint::blocks_scheduling).collect();
        if self.is_cordoned() {
            taints.insert(Taint::cordon());
        }
        taints.into_iter().collect()
    }

    /// Whether it has this taint or label, with this value.
    pub fn has(&self, entry: &TaintOrLabel) -> bool {
        self.current(entry).as_ref() == Some(entry)
    }

    /// The taint or label that it has under the [same key](TaintOrLabel::has_same_key).
    pub(crate) fn current(&self, entry: &TaintOrLabel) -> Option<TaintOrLabel> {
        match entry {
            TaintOrLabel::Taint(_) => {
                self.taints().map(Into::into).find(|it| entry.has_same_key(it))
            }
            TaintOrLabel::Label(Label { key, .. }) => {
                Some(Label::new(key, self.labels().get(key)?).into())
            }
        }
    }

    /// Removes a taint or a label, whatever its value.
    pub fn remove(&mut self, entry: &TaintOrLabel) {
        match entry {
            TaintOrLabel::Taint(taint) => {
                if let Some(taints) = self.spec.as_mut().and_then(|spec| spec.taints.as_mut()) {
                    taints.retain(|it| it.key != taint.key || it.effect != taint.effect_name());
                }
            }
            TaintOrLabel::Label(label) => {
                if let Some(labels) = &mut self.labels {
                    labels.remove(&label.key);
                }
            }
        }
    }

    /// Adds a taint or a label, in place of one with another value.
    pub fn set(&mut self, entry: &TaintOrLabel) {
        self.remove(entry);
        match entry.clone() {
            TaintOrLabel::Taint(taint) => {
                let stored = StoredTaint {
                    effect: taint.effect_name().to_owned(),
                    key: taint.key,
                    value: Some(taint.value).filter(|value| !value.is_empty()),
                    rest: Map::new(),
                };
                self.spec.get_or_insert_default().taints.get_or_insert_default().push(stored);
            }
            TaintOrLabel::Label(Label { key, value }) => {
                self.labels.get_or_insert_default().insert(key, value);
            }
        }
    }
}
