//! The `FailedCreate` events, by which a workload's controller reports that a pod was refused.

use std::sync::Arc;

use berth_core::model::kind::Kind;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Event;

/// The field selector for them.
pub(super) const FAILED_CREATE: &str = "reason=FailedCreate";

#[derive(Debug, PartialEq)]
pub(crate) struct PodRefusal {
    /// The workload's kind.
    pub(crate) kind: Kind,
    /// Its `namespace/name`.
    pub(crate) key: String,
    pub(crate) message: String,
    pub(crate) at: Timestamp,
}

pub(super) fn read(event: Event) -> Option<Arc<PodRefusal>> {
    let workload = event.involved_object;
    Some(Arc::new(PodRefusal {
        kind: Kind::of(workload.api_version.as_deref()?, workload.kind.as_deref()?)?,
        // Whoever may write events in one namespace must not speak for another.
        key: format!("{}/{}", event.metadata.namespace?, workload.name?),
        message: event.message?,
        at: event.last_timestamp?.0,
    }))
}
