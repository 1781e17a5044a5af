//! Taints and labels.

use std::{cmp::Ordering, fmt, str::FromStr};

use berth_api::pool::{CONTROL_PLANE_ROLES, Effect, RESERVED_TAINTS};
use k8s_openapi::api::core::v1::Toleration;
use serde_json::Value;

/// A node's taint. It is displayed as kubectl takes it: `key=value:Effect`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Taint {
    /// Its key.
    pub key: String,
    /// Its effect.
    pub effect: Effect,
    /// Its value, which may be empty.
    pub value: String,
}

/// A node's label.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Label {
    /// Its key.
    pub key: String,
    /// Its value, which may be empty.
    pub value: String,
}

/// Berth adds, records and removes both in the same way. They sort by key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TaintOrLabel {
    /// A taint.
    Taint(Taint),
    /// A label.
    Label(Label),
}

const CORDON: &str = "node.kubernetes.io/unschedulable";

const EFFECTS: [(Effect, &str); 3] = [
    (Effect::NoSchedule, "NoSchedule"),
    (Effect::PreferNoSchedule, "PreferNoSchedule"),
    (Effect::NoExecute, "NoExecute"),
];

pub(super) fn effect_named(name: &str) -> Option<Effect> {
    EFFECTS.into_iter().find(|(_, it)| *it == name).map(|(effect, _)| effect)
}

impl Taint {
    /// A taint with no value.
    pub fn new(key: &str, effect: Effect) -> Self {
        Self { key: key.to_owned(), effect, value: String::new() }
    }

    /// The taint that stands for a cordon.
    pub fn cordon() -> Self {
        Self::new(CORDON, Effect::NoSchedule)
    }

    /// Whether it stands for a cordon.
    pub fn is_cordon(&self) -> bool {
        self.key == CORDON
    }

    /// Whether it sets a control-plane node aside.
    pub fn is_control_plane(&self) -> bool {
        CONTROL_PLANE_ROLES.contains(&self.key.as_str())
    }

    /// Whether Kubernetes, an autoscaler or a node agent set this taint for a state that will pass.
    pub fn is_lifecycle(&self) -> bool {
        RESERVED_TAINTS.contains(&self.key) && !self.is_control_plane()
            || self.key.ends_with("/agent-not-ready")
            || self.key.starts_with("readiness.k8s.io/")
            || self.key == "cni.istio.io/not-ready"
    }

    /// Its effect as Kubernetes writes it.
    pub fn effect_name(&self) -> &'static str {
        EFFECTS.into_iter().find(|(it, _)| *it == self.effect).map_or("", |(_, name)| name)
    }

    /// The taint as a manifest has it. Its toleration is written the same way.
    pub fn to_json(&self) -> Value {
        let fields = [("key", &*self.key), ("value", &self.value), ("effect", self.effect_name())];
        fields.into_iter().filter(|(_, it)| !it.is_empty()).collect()
    }

    /// Whether this keeps new pods away.
    pub fn blocks_scheduling(&self) -> bool {
        self.effect != Effect::PreferNoSchedule
    }

    /// Whether it evicts the pods that do not tolerate it.
    pub fn evicts(&self) -> bool {
        self.effect == Effect::NoExecute
    }

    /// The narrowest toleration for this taint.
    pub fn toleration(&self) -> Toleration {
        Toleration {
            key: Some(self.key.clone()),
            operator: Some("Equal".to_owned()),
            value: Some(self.value.clone()).filter(|value| !value.is_empty()),
            effect: Some(self.effect_name().to_owned()),
            toleration_seconds: None,
        }
    }

    /// The first toleration that matches, which is the one whose seconds count.
    pub fn first_match<'a>(&self, tolerations: &'a [Toleration]) -> Option<&'a Toleration> {
        tolerations.iter().find(|it| {
            let text = |field: &'a Option<String>| field.as_deref().unwrap_or_default();
            let numbers = || self.value.parse::<i64>().ok().zip(text(&it.value).parse().ok());
            ["", self.key.as_str()].contains(&text(&it.key))
                && ["", self.effect_name()].contains(&text(&it.effect))
                && match text(&it.operator) {
                    "" | "Equal" => text(&it.value) == self.value,
                    "Exists" => true,
                    "Gt" => numbers().is_some_and(|(taint, bound)| taint > bound),
                    "Lt" => numbers().is_some_and(|(taint, bound)| taint < bound),
                    _ => false,
                }
        })
    }

    /// Whether one of these tolerates it.
    pub fn is_tolerated_by(&self, tolerations: &[Toleration]) -> bool {
        self.first_match(tolerations).is_some()
    }
}

impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.value.as_str() {
            "" => write!(f, "{}:{}", self.key, self.effect_name()),
            value => write!(f, "{}={value}:{}", self.key, self.effect_name()),
        }
    }
}

impl Label {
    /// The label `key=value`.
    pub fn new(key: &str, value: &str) -> Self {
        Self { key: key.to_owned(), value: value.to_owned() }
    }
}

impl TaintOrLabel {
    /// Its key.
    pub fn key(&self) -> &str {
        self.parts().0
    }

    /// Its value, which may be empty.
    pub fn value(&self) -> &str {
        self.parts().2
    }

    /// The taint, if it is one.
    pub fn as_taint(&self) -> Option<&Taint> {
        match self {
            Self::Taint(taint) => Some(taint),
            Self::Label(_) => None,
        }
    }

    /// Whether it is a taint that keeps new pods away.
    pub(crate) fn blocks_scheduling(&self) -> bool {
        self.as_taint().is_some_and(Taint::blocks_scheduling)
    }

    /// Whether a node can have only one of the two: they differ in value at most.
    pub(crate) fn has_same_key(&self, other: &Self) -> bool {
        self.key() == other.key() && self.parts().1 == other.parts().1
    }

    fn parts(&self) -> (&str, Option<Effect>, &str) {
        match self {
            Self::Taint(Taint { key, effect, value }) => (key, Some(*effect), value),
            Self::Label(Label { key, value }) => (key, None, value),
        }
    }
}

impl From<Taint> for TaintOrLabel {
    fn from(taint: Taint) -> Self {
        Self::Taint(taint)
    }
}

impl From<Label> for TaintOrLabel {
    fn from(label: Label) -> Self {
        Self::Label(label)
    }
}

impl Ord for TaintOrLabel {
    fn cmp(&self, other: &Self) -> Ordering {
        self.parts().cmp(&other.parts())
    }
}

impl PartialOrd for TaintOrLabel {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Display for TaintOrLabel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Taint(taint) => taint.fmt(f),
            Self::Label(Label { key, value }) => write!(f, "{key}={value}"),
        }
    }
}

/// Text that has a colon, and no taint effect after that.
#[derive(Debug, thiserror::Error)]
#[error("has an unknown effect")]
pub struct UnknownEffect;

impl FromStr for TaintOrLabel {
    type Err = UnknownEffect;

    fn from_str(text: &str) -> Result<Self, UnknownEffect> {
        let (pair, effect) =
            text.split_once(':').map_or((text, None), |(pair, it)| (pair, Some(it)));
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        let Some(effect) = effect else { return Ok(Label::new(key, value).into()) };
        let effect = effect_named(effect).ok_or(UnknownEffect)?;
        Ok(Taint { key: key.to_owned(), effect, value: value.to_owned() }.into())
    }
}
