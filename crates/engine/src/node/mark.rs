//! Taints and labels, which Berth keeps on nodes in the same way.

use std::{fmt, str::FromStr};

use berth_api::pool::{CONTROL_PLANE_ROLES, Effect, RESERVED_TAINTS};
use k8s_openapi::api::core::v1::Toleration;
use serde_json::Value;

/// A taint, or a label when it has no effect. Written as kubectl takes it: `key=value:Effect`.
///
/// A node has at most one mark with a given key and effect. That pair is the mark's slot.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Mark {
    /// Its key.
    pub key: String,
    /// Its effect, if it is a taint.
    pub effect: Option<Effect>,
    /// Its value, which may be empty.
    pub value: String,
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

impl Mark {
    pub(crate) fn valueless(key: &str, effect: Option<Effect>) -> Self {
        Self { key: key.to_owned(), effect, value: String::new() }
    }

    /// The taint that stands for a cordon.
    pub(crate) fn cordon() -> Self {
        Self::valueless(CORDON, Some(Effect::NoSchedule))
    }

    pub(crate) fn is_cordon(&self) -> bool {
        self.key == CORDON
    }

    pub(crate) fn is_control_plane(&self) -> bool {
        CONTROL_PLANE_ROLES.contains(&self.key.as_str())
    }

    /// Whether Kubernetes, an autoscaler or a node agent set this taint for a state that will pass.
    pub fn is_lifecycle(&self) -> bool {
        RESERVED_TAINTS.contains(&self.key) && !self.is_control_plane()
            || self.key.ends_with("/agent-not-ready")
    }

    pub(crate) fn is_in_slot_of(&self, other: &Self) -> bool {
        self.key == other.key && self.effect == other.effect
    }

    /// Its effect as Kubernetes writes it, which is empty for a label.
    pub fn effect_name(&self) -> &'static str {
        EFFECTS.into_iter().find(|(it, _)| Some(*it) == self.effect).map_or("", |(_, name)| name)
    }

    /// The taint as a manifest has it. Its toleration is written the same way.
    pub fn to_json(&self) -> Value {
        let fields = [("key", &*self.key), ("value", &self.value), ("effect", self.effect_name())];
        fields.into_iter().filter(|(_, it)| !it.is_empty()).collect()
    }

    /// Whether this keeps new pods away.
    pub(crate) fn repels(&self) -> bool {
        matches!(self.effect, Some(Effect::NoSchedule | Effect::NoExecute))
    }

    pub(crate) fn evicts(&self) -> bool {
        self.effect == Some(Effect::NoExecute)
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
    pub(crate) fn first_match<'a>(&self, tolerations: &'a [Toleration]) -> Option<&'a Toleration> {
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

impl fmt::Display for Mark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.effect, self.value.as_str()) {
            (None, value) => write!(f, "{}={value}", self.key),
            (Some(_), "") => write!(f, "{}:{}", self.key, self.effect_name()),
            (Some(_), value) => write!(f, "{}={value}:{}", self.key, self.effect_name()),
        }
    }
}

/// Text that is not a [`Mark`].
#[derive(Debug, thiserror::Error)]
#[error("has an unknown effect")]
pub struct InvalidMark;

impl FromStr for Mark {
    type Err = InvalidMark;

    fn from_str(text: &str) -> Result<Self, InvalidMark> {
        let (pair, effect) = match text.split_once(':') {
            Some((pair, effect)) => (pair, Some(effect_named(effect).ok_or(InvalidMark)?)),
            None => (text, None),
        };
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        Ok(Self { key: key.to_owned(), effect, value: value.to_owned() })
    }
}
