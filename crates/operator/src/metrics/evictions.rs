//! The metrics of `eviction.strategy: Surge`.

use std::collections::BTreeMap;

use berth_api::eviction::EvictionStatus;
use prometheus_client::{
    metrics::{counter::Counter, family::Family, gauge::Gauge},
    registry::Registry,
};

use super::{Label, LabelPair, add};

/// How a held eviction ended.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Outcome {
    Replaced,
    Allowed,
    TimedOut,
}

impl Outcome {
    const ALL: [Self; 3] = [Self::Replaced, Self::Allowed, Self::TimedOut];

    fn labels(self, profile: &str) -> LabelPair {
        let result = match self {
            Self::Replaced => "replaced",
            Self::Allowed => "allowed",
            Self::TimedOut => "timed_out",
        };
        [("profile", profile.to_owned()), ("result", result.to_owned())]
    }
}

#[derive(Debug)]
pub(crate) struct EvictionMetrics {
    ended: Family<LabelPair, Counter>,
    held: Family<Label<String>, Gauge>,
}

impl EvictionMetrics {
    pub(super) fn new(registry: &mut Registry) -> Self {
        Self {
            ended: add(registry, "evictions", "Evictions that were held, by how that ended"),
            held: add(registry, "evictions_held", "Evictions that are being held"),
        }
    }

    pub(crate) fn count(&self, profile: &str, outcome: Outcome) {
        self.ended.get_or_create(&outcome.labels(profile)).inc();
    }

    /// Replaces the gauges, so that a deleted profile's disappear.
    pub(crate) fn set(&self, profiles: &BTreeMap<String, EvictionStatus>) {
        self.held.clear();
        for (profile, status) in profiles {
            self.held.get_or_create(&[("profile", profile.clone())]).set(status.held);
            for outcome in Outcome::ALL {
                self.ended.get_or_create(&outcome.labels(profile)).inc_by(0);
            }
        }
    }
}
