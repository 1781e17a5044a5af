//! Telling pods that their scheduler is not there. Kubernetes gives such a pod no event at all.

use std::collections::HashSet;

use berth_engine::status::scheduler::Unscheduled;
use k8s_openapi::api::core::v1::ObjectReference;

use crate::{
    events::{self, Notice, Severity},
    run::Shared,
};

/// The most events in one round, so that status is not held up by a long queue.
const PER_ROUND: usize = 50;

/// A pod without a node, whose profile gave it a scheduler that may not be running.
pub(super) struct Stranded {
    pub(super) pod: ObjectReference,
    pub(super) profile: String,
    pub(super) why: Unscheduled,
}

/// The UIDs of the pods that have been told.
#[derive(Default)]
pub(super) struct Told(HashSet<Option<String>>);

impl Told {
    /// Tells each pod once, and says whether some are left for another round.
    pub(super) async fn tell(&mut self, shared: &Shared, all: &[Stranded]) -> bool {
        let current: HashSet<_> = all.iter().map(|it| &it.pod.uid).collect();
        self.0.retain(|uid| current.contains(uid));
        let new: Vec<_> =
            all.iter().filter(|it| self.0.insert(it.pod.uid.clone())).take(PER_ROUND).collect();
        for Stranded { pod, profile, why } in &new {
            let notice =
                Notice::new(Severity::Warning, why.reason(), format!("Profile {profile}: {why}"));
            events::publish(shared, pod, notice).await;
        }
        new.len() == PER_ROUND
    }
}
