//! Writing a resource's status, and announcing what changed in it.

use std::{fmt::Debug, time::Duration};

use berth_api::API_VERSION;
use berth_client::{Stored, write};
use berth_core::status::{
    ACCEPTED, READY, nodes::PROGRESSING, profile::SCHEDULER_READY, sidecar::SIDECAR_READY,
};
use jiff::Timestamp;
use k8s_openapi::{
    api::core::v1::ObjectReference,
    apimachinery::pkg::apis::meta::v1::{Condition, Time},
};
use kube::{Api, Resource};
use serde::Serialize;
use tracing::warn;

use crate::{
    clock,
    context::Shared,
    events::{self, Notice, Severity},
    metrics::Write,
    policy::Entry,
};

/// The time until a failed write is tried again.
pub(super) const RETRY: Duration = Duration::from_secs(5);

/// The time, to the second, as the API server stores it.
pub(super) fn now() -> Time {
    Time(Timestamp::from_second(clock::now().as_second()).unwrap_or_default())
}

/// Stores a status if it differs from the entry's. Says whether to try again without a prompt.
pub(super) async fn store<K, T, S>(
    shared: &Shared,
    entry: &Entry<T, S>,
    status: &S,
    notices: Vec<Notice>,
) -> bool
where
    K: Resource<DynamicType = ()> + Clone + Debug,
    S: Serialize + PartialEq,
{
    if entry.status == *status {
        return false;
    }
    let (kind, name) = (K::kind(&()), &entry.name);
    let api = Api::<Stored<K>>::all(shared.client.clone());
    let written = async {
        let patch = write::set_member(&entry.version, "status", status)?;
        api.patch_status(name, &write::patch_params(), &patch).await.map(drop)
    };
    let action = format!("write the status of {kind} {name}");
    match shared.metrics.wrote(Write::Status, written.await, action) {
        Ok(()) => {}
        Err(error) if error.is_outdated() => return false,
        Err(error) => {
            warn!("{error}; retrying");
            return true;
        }
    }
    let regarding = ObjectReference {
        api_version: Some(API_VERSION.to_owned()),
        kind: Some(kind.into_owned()),
        name: Some(name.clone()),
        uid: entry.uid.clone(),
        ..ObjectReference::default()
    };
    for notice in notices {
        if !shared.is_paused() {
            events::publish(shared, &regarding, notice).await;
        }
    }
    false
}

/// A notice for each new state of a condition that should be true, and for each other that is.
pub(super) fn condition_events(old: &[Condition], new: &[Condition]) -> Vec<Notice> {
    let notice = |now: &Condition| {
        let is_same = |it: &Condition| {
            (&it.type_, &it.reason, it.observed_generation)
                == (&now.type_, &now.reason, now.observed_generation)
        };
        let should_hold =
            [READY, ACCEPTED, SCHEDULER_READY, SIDECAR_READY].contains(&now.type_.as_str());
        let severity = match (should_hold, now.status == "True") {
            _ if now.reason == PROGRESSING || old.iter().any(is_same) => return None,
            (true, true) => Severity::Normal,
            (true, false) | (false, true) => Severity::Warning,
            (false, false) => return None,
        };
        Some(Notice::new(severity, &now.reason, &now.message))
    };
    let mut notices: Vec<_> = new.iter().filter_map(notice).collect();
    notices.dedup();
    notices
}
