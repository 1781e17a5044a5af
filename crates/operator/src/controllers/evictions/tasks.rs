//! Which moves the cached pods show to be under way.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use berth_client::moves::Move;
use berth_core::{eviction::request::EvictionRequest, policy::profile::Profile};
use jiff::Timestamp;

use crate::cache::{Entries, pods::CachedPod, split};

pub(super) struct Task {
    pub(super) moving: Move,
    pub(super) cause: Cause,
}

pub(super) enum Cause {
    Request(Requested),
    /// A replacement that no eviction calls for. A command may be working on it until `expires`.
    Spare {
        expires: Timestamp,
    },
}

/// A pod that has been asked for.
pub(super) struct Requested {
    pub(super) pod: Arc<CachedPod>,
    pub(super) request: EvictionRequest,
    /// The profile that holds its eviction, if one still does.
    pub(super) profile: Option<String>,
    /// Whether it has one that no command is working on.
    has_replacement: bool,
}

impl Task {
    pub(super) fn is_due(&self, now: Timestamp) -> bool {
        match &self.cause {
            Cause::Spare { expires } => *expires <= now,
            Cause::Request(Requested { request, has_replacement, .. }) => {
                let has_been_given_up = request.deadline <= now && request.waiting_for.is_none();
                !has_been_given_up || *has_replacement || request.is_expired(now)
            }
        }
    }

    pub(super) fn shares_workload(&self, other: &Self) -> bool {
        self.workload() == other.workload()
    }

    fn workload(&self) -> (&str, &str) {
        let name = match &self.cause {
            Cause::Request(it) => it.pod.deployment().map(|key| split(key).1),
            Cause::Spare { .. } => None,
        };
        (&self.moving.namespace, name.unwrap_or(&self.moving.controller.1))
    }
}

/// The tasks, in order of workload. `holder` gives the profile that holds a pod's evictions.
pub(super) fn find<'a>(
    pods: &Entries<Option<Arc<CachedPod>>>,
    holder: impl Fn(&CachedPod) -> Option<(&'a Profile, Duration)>,
) -> Vec<Task> {
    let active = || pods.values().flatten().filter(|pod| !pod.is_terminating);
    let mut spares: BTreeMap<_, _> =
        active().filter_map(|pod| pod.spare()).map(|it| (it.of.uid.as_str(), it)).collect();
    let mut tasks = Vec::new();
    for pod in active() {
        let spare = spares.remove(&*pod.uid);
        if let (Some(request), Some(owner)) = (pod.eviction_request(), &pod.owner) {
            let moving = Move {
                namespace: pod.namespace().to_owned(),
                uid: pod.uid.to_string(),
                controller: (owner.kind, split(&owner.key).1.to_owned()),
            };
            let requested = Requested {
                pod: pod.clone(),
                request: request.clone(),
                profile: holder(pod).map(|(profile, _)| profile.name().to_owned()),
                has_replacement: spare.is_some_and(|it| it.expires <= request.expires()),
            };
            tasks.push(Task { moving, cause: Cause::Request(requested) });
        } else if let Some(spare) = spare {
            tasks.push(Task {
                moving: spare.of.clone(),
                cause: Cause::Spare { expires: spare.expires },
            });
        }
    }
    // These have outlasted their pods, so there is nothing left to wait for.
    for spare in spares.into_values() {
        tasks.push(Task {
            moving: spare.of.clone(),
            cause: Cause::Spare { expires: Timestamp::MIN },
        });
    }
    tasks.sort_by(|a, b| a.workload().cmp(&b.workload()));
    tasks
}
