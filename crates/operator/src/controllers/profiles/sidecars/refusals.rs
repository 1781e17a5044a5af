//! Finding out whether a policy refuses a workload's pods for their sidecar.
//!
//! A denial need not say what it objects to. So the sidecar is left out on suspicion, and put back
//! if the workload's pods are refused without it too.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use berth_api::profile::SidecarFailure;
use berth_core::{model::kind::Kind, status::sidecar::ObservedFailure};
use jiff::Timestamp;

use crate::cache::{refusals::PodRefusal, split};

/// The time for every replica to learn that the sidecar is left out.
const SETTLE: Duration = Duration::from_secs(5);

/// A ReplicaSet tries again well within this time.
const FORGET_AFTER: Duration = Duration::from_hours(1);

/// A refusal of a workload whose profile has `waitForIdle`.
pub(crate) struct SuspectRefusal {
    pub(crate) refusal: Arc<PodRefusal>,
    pub(crate) failure: ObservedFailure,
    /// Whether its pods get the sidecar now.
    pub(crate) gets_sidecar: bool,
}

struct Suspicion {
    /// The last time that the workload's pods were seen to get the sidecar.
    since: Timestamp,
    last_seen: Timestamp,
    /// Why they were refused.
    reasons: BTreeSet<String>,
    is_refused_anyway: bool,
}

/// By workload.
#[derive(Default)]
pub(crate) struct Suspicions(BTreeMap<(Kind, String), Suspicion>);

impl Suspicions {
    /// Takes the recent refusals, and gives the failures that belong in status.
    pub(crate) fn observe(
        &mut self,
        now: Timestamp,
        mut refusals: Vec<SuspectRefusal>,
    ) -> Vec<ObservedFailure> {
        self.0.retain(|_, suspicion| now < suspicion.last_seen + FORGET_AFTER);
        let mut failures = Vec::new();
        refusals.sort_by_key(|it| it.refusal.at);
        for SuspectRefusal { refusal, failure, gets_sidecar } in refusals {
            let workload = (refusal.kind, refusal.key.clone());
            // What comes before that names the pod.
            let reason = refusal.message.rsplit("denied").next().unwrap_or_default().to_owned();
            match self.0.get_mut(&workload) {
                Some(known) if known.is_refused_anyway && known.reasons.contains(&reason) => {
                    known.last_seen = now;
                }
                Some(known) if !gets_sidecar => {
                    known.is_refused_anyway |= refusal.at > known.since + SETTLE;
                    known.reasons.insert(reason);
                }
                None if !gets_sidecar => {}
                known => {
                    let mut reasons =
                        known.map(|it| std::mem::take(&mut it.reasons)).unwrap_or_default();
                    reasons.insert(reason);
                    let suspicion =
                        Suspicion { since: now, last_seen: now, reasons, is_refused_anyway: false };
                    self.0.insert(workload, suspicion);
                    failures.push(failure);
                }
            }
        }
        failures
    }

    /// Whether a stored failure came from a workload that is refused without the sidecar too.
    pub(crate) fn disproves(&self, stored: &SidecarFailure) -> bool {
        self.0.iter().any(|((kind, key), suspicion)| {
            let (namespace, name) = split(key);
            suspicion.is_refused_anyway
                && stored.namespace.as_deref() == Some(namespace)
                && stored.object == format!("{}/{name}", kind.name())
        })
    }
}
