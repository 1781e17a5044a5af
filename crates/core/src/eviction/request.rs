//! An eviction that `eviction.strategy: Surge` holds.
//!
//! Any replica of the webhook records the request on the pod, and the leader moves the pod. The
//! deadline is in that record, so a webhook gives up in time even when nobody leads.

use std::time::Duration;

use berth_api::names::{
    EVICTION_ALLOWED_ANNOTATION, EVICTION_DEADLINE_ANNOTATION, EVICTION_REQUESTED_ANNOTATION,
    EVICTION_WAITING_ANNOTATION,
};
use k8s_openapi::{apimachinery::pkg::apis::meta::v1::ObjectMeta, jiff::Timestamp};
use serde_json::{Value, json};

use super::{Intent, Limits, Workload};
use crate::{model::kind::Kind, policy::profile::Profile};

/// How often a drainer's retries are recorded.
const REFRESH: Duration = Duration::from_secs(10);

/// Nothing says that a drain was cancelled, but every drainer asks again within 10 seconds.
const ABANDONED_AFTER: Duration = Duration::from_secs(30);

/// How long a pod's turn to be evicted lasts.
const TURN: Duration = Duration::from_secs(20);

/// How long after that an eviction which a webhook let pass may still take effect.
const IN_FLIGHT: Duration = Duration::from_secs(10);

/// How long evictions pass after the deadline. A later one is a new request.
const PASS_FOR: Duration = Duration::from_mins(2);

/// How far two replicas' clocks may differ.
const CLOCK_SKEW: Duration = Duration::from_mins(1);

/// A request to evict a pod, as its annotations record it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EvictionRequest {
    /// When it was last made.
    pub requested: Timestamp,
    /// When it is left to Kubernetes.
    pub deadline: Timestamp,
    /// What the leader has found it to wait for.
    pub waiting_for: Option<String>,
    /// The end of its latest turn to be evicted with no replacement.
    pub allowed_until: Option<Timestamp>,
}

/// The webhook's answer to an eviction.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    /// It is the pod's turn.
    Pass,
    /// Its deadline has passed.
    TimedOut,
    /// It is held.
    Hold {
        /// The request as it now stands.
        request: EvictionRequest,
        /// Whether that has yet to be written to the pod.
        is_new: bool,
    },
}

/// Whether the pods of a controller of this kind can be moved. Only a Ready one is worth holding.
pub fn is_held_for(controller: Kind) -> bool {
    matches!(controller, Kind::ReplicaSet | Kind::StatefulSet | Kind::ReplicationController)
}

/// The one of a pod's profiles that holds its evictions for longest, with that time.
pub fn holding_profile<'a>(profiles: &[&'a Profile]) -> Option<(&'a Profile, Duration)> {
    profiles.iter().filter_map(|it| Some((*it, it.surge_timeout()?))).max_by_key(|(_, it)| *it)
}

/// Answers an eviction for a pod whose profile holds it for `timeout`.
pub fn answer(recorded: Option<&EvictionRequest>, timeout: Duration, now: Timestamp) -> Answer {
    // Times are stored to the second.
    let now = Timestamp::from_second(now.as_second()).unwrap_or(now);
    let deadline = later(now, timeout);
    // Whoever may annotate a pod must not hold a drain for longer than the profile does.
    let is_valid =
        |it: &&EvictionRequest| !it.is_expired(now) && it.deadline <= later(deadline, CLOCK_SKEW);
    match recorded.filter(is_valid) {
        Some(request) if request.is_allowed(now) => Answer::Pass,
        Some(request) if request.deadline <= now => Answer::TimedOut,
        Some(request) if now < later(request.requested, REFRESH) => {
            Answer::Hold { request: request.clone(), is_new: false }
        }
        Some(request) => Answer::Hold {
            request: EvictionRequest { requested: now, ..request.clone() },
            is_new: true,
        },
        None => {
            let request = EvictionRequest {
                requested: now,
                deadline,
                waiting_for: None,
                allowed_until: None,
            };
            Answer::Hold { request, is_new: true }
        }
    }
}

impl EvictionRequest {
    /// Reads a pod's annotations.
    pub fn of(pod: &ObjectMeta) -> Option<Self> {
        let annotations = pod.annotations.as_ref()?;
        Some(Self {
            requested: annotations.get(EVICTION_REQUESTED_ANNOTATION)?.parse().ok()?,
            deadline: annotations.get(EVICTION_DEADLINE_ANNOTATION)?.parse().ok()?,
            waiting_for: annotations.get(EVICTION_WAITING_ANNOTATION).cloned(),
            allowed_until: annotations
                .get(EVICTION_ALLOWED_ANNOTATION)
                .and_then(|it| it.parse().ok()),
        })
    }

    /// The annotations that the webhook writes, for a merge patch.
    pub fn annotations(&self) -> Value {
        json!({
            EVICTION_REQUESTED_ANNOTATION: format!("{:.0}", self.requested),
            EVICTION_DEADLINE_ANNOTATION: format!("{:.0}", self.deadline),
        })
    }

    /// Those that remove a request.
    pub fn no_annotations() -> Value {
        json!({
            EVICTION_REQUESTED_ANNOTATION: null,
            EVICTION_DEADLINE_ANNOTATION: null,
            EVICTION_WAITING_ANNOTATION: null,
            EVICTION_ALLOWED_ANNOTATION: null,
        })
    }

    /// Whether it is the pod's turn to be evicted.
    pub fn is_allowed(&self, now: Timestamp) -> bool {
        self.allowed_until.is_some_and(|end| now < end)
    }

    /// Whether the pod may stop at any moment, so that its workload cannot count on it.
    pub(super) fn may_take_effect(&self, now: Timestamp) -> bool {
        self.allowed_until.is_some_and(|end| now < later(end, IN_FLIGHT))
    }

    /// When it stops letting evictions pass, and is removed.
    pub fn expires(&self) -> Timestamp {
        later(self.deadline, PASS_FOR)
    }

    /// Whether that time has come.
    pub fn is_expired(&self, now: Timestamp) -> bool {
        self.expires() <= now
    }

    /// What the leader is to do about it.
    ///
    /// A move with a replacement harms nothing, so it is finished even if the drainer asks only once,
    /// as descheduler does. A turn to be evicted is given only to a drainer that is still asking.
    pub fn intent(&self, workload: &Workload, now: Timestamp) -> Intent {
        let can_surge = workload.surge.is_ok();
        let is_abandoned = later(self.requested, ABANDONED_AFTER) <= now;
        if self.deadline <= now || is_abandoned && !can_surge {
            return Intent::Cancel;
        }
        // Where two pods may never run at once, waiting would not spare an only replica its outage.
        Intent::Answer(Limits { max_unavailable: 1, allow_outage: !can_surge })
    }
}

/// The merge patch for [`Write::Allow`](super::Write::Allow).
pub fn allow(pod: &ObjectMeta, now: Timestamp) -> Value {
    let annotations = json!({EVICTION_ALLOWED_ANNOTATION: format!("{:.0}", later(now, TURN))});
    json!({"metadata": {"resourceVersion": pod.resource_version, "annotations": annotations}})
}

fn later(time: Timestamp, by: Duration) -> Timestamp {
    time.checked_add(by).unwrap_or(Timestamp::MAX)
}
