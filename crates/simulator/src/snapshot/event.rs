//! The events that say why something is stuck.

use std::collections::HashMap;

use berth_core::model::kind::Kind;
use k8s_openapi::{
    api::core::v1 as core,
    apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta, Time},
    jiff::Timestamp,
};
use serde::Deserialize;

use super::Snapshot;

/// The reasons whose messages hold no image, command or output of a container, so that a snapshot
/// may keep them. Of all other events, only the warnings are read.
pub(super) const SHAREABLE_REASONS: [&str; 19] = [
    "FailedCreate",
    "FailedScheduling",
    "FailedBinding",
    "FailedAttachVolume",
    "FailedMount",
    "FailedMapVolume",
    "ProvisioningFailed",
    "ExternalProvisioning",
    "FailedResourceClaimCreation",
    "FailedPrepareDynamicResources",
    "NetworkNotReady",
    "TriggeredScaleUp",
    "NotTriggerScaleUp",
    "FailedScaleUp",
    "ScaleDownFailed",
    "Nominated",
    "DisruptionBlocked",
    "Unconsolidatable",
    "NoCompatibleInstanceTypes",
];

/// The latest event with one reason from one source.
#[derive(Clone, Debug)]
pub(crate) struct Event {
    pub(crate) reason: String,
    /// The component that reported it, which may be empty.
    pub(crate) source: String,
    pub(crate) message: String,
    pub(crate) time: Option<Timestamp>,
    /// Of its object. A StatefulSet's pods reuse their names.
    uid: String,
}

impl Event {
    pub(crate) fn is_from_autoscaler(&self) -> bool {
        self.reason.ends_with("ScaleUp")
            || self.source.contains("karpenter")
            || self.source.contains("autoscaler")
    }
}

/// An Event of the core group, or of `events.k8s.io`, whose names are the aliases.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct RawEvent {
    metadata: ObjectMeta,
    #[serde(rename = "type")]
    severity: Option<String>,
    reason: Option<String>,
    #[serde(alias = "note")]
    message: Option<String>,
    #[serde(alias = "regarding")]
    involved_object: core::ObjectReference,
    #[serde(alias = "deprecatedSource")]
    source: Option<core::EventSource>,
    #[serde(alias = "reportingController")]
    reporting_component: Option<String>,
    #[serde(alias = "deprecatedLastTimestamp")]
    last_timestamp: Option<Time>,
    event_time: Option<MicroTime>,
    series: Option<core::EventSeries>,
}

/// By the kind, namespace and name of their object.
#[derive(Clone, Default)]
pub(super) struct Events(HashMap<(Kind, String, String), Vec<Event>>);

impl Events {
    pub(super) fn add(&mut self, event: RawEvent) {
        let (object, reason) = (event.involved_object, event.reason.unwrap_or_default());
        let is_telling =
            event.severity.as_deref() == Some("Warning") || SHAREABLE_REASONS.contains(&&*reason);
        let kind = Kind::ALL.iter().find(|it| object.kind.as_deref() == Some(it.name()));
        let (Some(&kind), true) = (kind, is_telling) else { return };
        let namespace =
            object.namespace.or(event.metadata.namespace).filter(|_| kind.is_namespaced());
        let source = event.source.and_then(|it| it.component).or(event.reporting_component);
        let latest_of_series =
            event.series.and_then(|it| it.last_observed_time).or(event.event_time);
        let new = Event {
            reason,
            source: source.unwrap_or_default(),
            message: event.message.unwrap_or_default(),
            time: event.last_timestamp.map(|it| it.0).or(latest_of_series.map(|it| it.0)),
            uid: object.uid.unwrap_or_default(),
        };
        let key = (kind, namespace.unwrap_or_default(), object.name.unwrap_or_default());
        let all = self.0.entry(key).or_default();
        match all
            .iter_mut()
            .find(|it| (&it.reason, &it.source, &it.uid) == (&new.reason, &new.source, &new.uid))
        {
            Some(known) if known.time > new.time => {}
            Some(known) => *known = new,
            None => all.push(new),
        }
    }
}

impl Snapshot {
    /// An object's events, the latest first. A `uid` that is empty matches any.
    pub(crate) fn events(&self, kind: Kind, namespace: &str, name: &str, uid: &str) -> Vec<&Event> {
        let all =
            self.events.0.get(&(kind, namespace.to_owned(), name.to_owned())).into_iter().flatten();
        let mut own: Vec<_> =
            all.filter(|it| it.uid == uid || it.uid.is_empty() || uid.is_empty()).collect();
        own.sort_by_key(|it| std::cmp::Reverse(it.time));
        own
    }
}
