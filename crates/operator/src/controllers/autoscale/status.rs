//! Each profile's load, for its status and for metrics.

use std::{collections::BTreeMap, sync::Arc};

use berth_api::load::{LoadStatus, StandingDown};
use berth_core::{
    autoscale::{Activity, Elapsed, PodStage, StandDown},
    status::MAX_LISTED,
};

use super::tracked::Tracked;
use crate::{cache::split, context::Shared};

/// The counts that go on from one leader to the next, by way of the profile's status.
#[derive(Default)]
pub(super) struct Totals(BTreeMap<String, LoadStatus>);

fn as_count(number: u64) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

impl Totals {
    /// Keeps a total for each profile that has `load`, and for no other.
    pub(super) fn follow<'a>(&mut self, profiles: impl Iterator<Item = &'a str>, shared: &Shared) {
        let stored = |name: &str| {
            let LoadStatus { rejected, interrupted_pods, .. } =
                shared.policy.profiles.get(name)?.status.load.clone()?;
            Some(LoadStatus { rejected, interrupted_pods, ..LoadStatus::default() })
        };
        let mut before = std::mem::take(&mut self.0);
        for name in profiles {
            let total = before.remove(name).or_else(|| stored(name));
            self.0.insert(name.to_owned(), total.unwrap_or_default());
        }
    }

    pub(super) fn add(&mut self, profile: &str, rejected: u64, interrupted: u64, shared: &Shared) {
        if let Some(total) = self.0.get_mut(profile) {
            total.rejected = total.rejected.saturating_add(as_count(rejected));
            total.interrupted_pods = total.interrupted_pods.saturating_add(as_count(interrupted));
            shared.metrics.load.count(profile, rejected, interrupted);
        }
    }

    /// Each profile's status, with every workload that is left alone.
    pub(super) fn with(&self, now: Elapsed, tracked: &Tracked) -> BTreeMap<String, LoadStatus> {
        let mut all = self.0.clone();
        let mut examples = BTreeMap::new();
        for tracked in tracked.pods.values() {
            let Some((name, _)) = &tracked.profile else { continue };
            let Some(status) = all.get_mut(&**name) else { continue };
            if tracked.refusal > status.mark_refusal {
                status.mark_refusal.clone_from(&tracked.refusal);
            }
            match tracked.history.activity(now) {
                Activity::Busy(calls) => {
                    status.in_flight = status.in_flight.saturating_add(as_count(calls));
                    status.busy_pods += 1;
                }
                Activity::Unread
                    if tracked.pod.stage == PodStage::Ready && !tracked.pod.is_terminating =>
                {
                    status.unread_pods += 1;
                    // The same example each time, so that status does not change for nothing.
                    let example = examples.entry(name).or_insert(&tracked.pod.key);
                    if tracked.pod.key <= **example {
                        *example = &tracked.pod.key;
                        let describe = |why| format!("pod {}: {why}", tracked.pod.key);
                        status.unread_reason = tracked.history.last_scrape_error().map(describe);
                    }
                }
                _ => {}
            }
        }
        let deployments = tracked.deployments.iter().filter_map(|(key, scaled)| {
            Some((&scaled.profile, None, key, scaled.standing_down.as_ref()?))
        });
        let others = tracked.unscalable.values().map(|(owner, profile)| {
            (profile, Some(owner.kind), &owner.key, &StandDown::NotADeployment)
        });
        for (profile, kind, key, why) in deployments.chain(others) {
            let Some(status) = all.get_mut(&**profile) else { continue };
            let (namespace, name) = split(key);
            status.standing_down.push(StandingDown {
                kind: kind.map(|it| it.name().to_owned()),
                namespace: namespace.to_owned(),
                name: name.to_owned(),
                reason: why.reason().to_owned(),
                message: why.to_string(),
            });
        }
        all
    }
}

/// The statuses as they are stored, which stay small.
pub(super) fn shortened(
    mut all: BTreeMap<String, LoadStatus>,
) -> Arc<BTreeMap<String, LoadStatus>> {
    for status in all.values_mut() {
        status.standing_down.truncate(MAX_LISTED);
    }
    Arc::new(all)
}
