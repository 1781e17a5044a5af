//! The metrics of profiles' load, which only the leader has.

use std::{
    collections::BTreeMap,
    sync::{Mutex, PoisonError},
};

use berth_api::load::LoadStatus;
use prometheus_client::{
    metrics::{counter::Counter, family::Family, gauge::Gauge},
    registry::Registry,
};

use super::{Label, LabelPair, add};

#[derive(Debug)]
pub(crate) struct LoadMetrics {
    in_flight: Family<Label<String>, Gauge>,
    pods: Family<LabelPair, Gauge>,
    standing_down: Family<LabelPair, Gauge>,
    rejected: Family<Label<String>, Counter>,
    interrupted: Family<Label<String>, Counter>,
    shown: Mutex<BTreeMap<String, LoadStatus>>,
}

impl LoadMetrics {
    pub(super) fn new(registry: &mut Registry) -> Self {
        Self {
            in_flight: add(registry, "load_in_flight", "Requests in flight on a profile's pods"),
            pods: add(
                registry,
                "load_pods",
                "A profile's pods that are busy, or cannot be scraped",
            ),
            standing_down: add(
                registry,
                "load_standing_down",
                "Workloads that Berth does not scale",
            ),
            rejected: add(registry, "load_rejected", "Requests that a profile's pods rejected"),
            interrupted: add(
                registry,
                "load_interrupted_pods",
                "Pods that ended with requests in flight",
            ),
            shown: Mutex::default(),
        }
    }

    pub(crate) fn count(&self, profile: &str, rejected: u64, interrupted_pods: u64) {
        let label = [("profile", profile.to_owned())];
        self.rejected.get_or_create(&label).inc_by(rejected);
        self.interrupted.get_or_create(&label).inc_by(interrupted_pods);
    }

    /// Sets the gauges, and drops the series of what is no longer there.
    pub(crate) fn show(&self, all: &BTreeMap<String, LoadStatus>) {
        let mut shown = self.shown.lock().unwrap_or_else(PoisonError::into_inner);
        if *shown == *all {
            return;
        }
        let pair =
            |name: &str, key, value: &str| [("profile", name.to_owned()), (key, value.to_owned())];
        for (name, old) in &*shown {
            let new = all.get(name);
            let remaining = new.map_or(&[][..], |new| &new.standing_down);
            let remains = |reason: &str| remaining.iter().any(|it| it.reason == reason);
            for gone in old.standing_down.iter().filter(|it| !remains(&it.reason)) {
                self.standing_down.remove(&pair(name, "reason", &gone.reason));
            }
            if new.is_none() {
                let label = [("profile", name.clone())];
                self.in_flight.remove(&label);
                self.rejected.remove(&label);
                self.interrupted.remove(&label);
                self.pods.remove(&pair(name, "state", "busy"));
                self.pods.remove(&pair(name, "state", "unread"));
            }
        }
        for (name, status) in all {
            self.count(name, 0, 0);
            self.in_flight.get_or_create(&[("profile", name.clone())]).set(status.in_flight);
            self.pods.get_or_create(&pair(name, "state", "busy")).set(status.busy_pods);
            self.pods.get_or_create(&pair(name, "state", "unread")).set(status.unread_pods);
            let mut reasons: BTreeMap<&str, i64> = BTreeMap::new();
            for deployment in &status.standing_down {
                *reasons.entry(&deployment.reason).or_default() += 1;
            }
            for (reason, deployments) in reasons {
                self.standing_down.get_or_create(&pair(name, "reason", reason)).set(deployments);
            }
        }
        shown.clone_from(all);
    }
}
