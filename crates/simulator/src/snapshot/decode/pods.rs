//! From outlines to pods, sharing all that repeats.

use std::{
    collections::{HashMap, HashSet},
    hash::Hash,
    sync::Arc,
};

use berth_api::Duration;
use berth_core::{
    admission::pinned,
    model::{kind::Kind, pod::Metadata},
};
use k8s_openapi::{
    apimachinery::pkg::apis::meta::v1::{ManagedFieldsEntry, OwnerReference},
    jiff::{SignedDuration, Timestamp},
};
use serde::Serialize;
use serde_json::{Error, value::RawValue};

use super::{
    raw::{self, Annotations, PodVolume, Status, holding, text},
    status,
};
use crate::snapshot::{
    CompiledSpec, EvictionMarks, Origin, Owner, Phase, PodInfo, PodReport, Protection, Resources,
    WrittenSpec,
};

/// One copy of a value, or `None` for the default.
fn shared<T: Default + Eq + Hash>(known: &mut HashSet<Arc<T>>, value: T) -> Option<Arc<T>> {
    if value == T::default() {
        return None;
    }
    if let Some(copy) = known.get(&value) {
        return Some(copy.clone());
    }
    let copy = Arc::new(value);
    known.insert(copy.clone());
    Some(copy)
}

/// Values by the JSON that they were decoded from.
#[derive(Clone)]
struct Shared<T>(HashMap<Box<[u8]>, T>, Vec<u8>);

impl<T> Default for Shared<T> {
    fn default() -> Self {
        Self(HashMap::new(), Vec::new())
    }
}

impl<T: Clone> Shared<T> {
    fn get(
        &mut self,
        outline: &impl Serialize,
        decode: impl FnOnce(&[u8]) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let Self(known, json) = self;
        json.clear();
        serde_json::to_writer(&mut *json, outline)?;
        if let Some(value) = known.get(&json[..]) {
            return Ok(value.clone());
        }
        let value = decode(json)?;
        known.insert(json[..].into(), value.clone());
        Ok(value)
    }
}

#[derive(Clone, Default)]
pub(super) struct Pods {
    names: HashSet<Arc<str>>,
    owners: Shared<Option<Arc<Owner>>>,
    metadata: Shared<Arc<Metadata>>,
    specs: Shared<Arc<CompiledSpec>>,
    held: Shared<Option<Arc<Resources>>>,
    reports: HashSet<Arc<PodReport>>,
    marks: HashSet<Arc<EvictionMarks>>,
}

impl Pods {
    pub(super) fn name(&mut self, name: &str) -> Arc<str> {
        if let Some(known) = self.names.get(name) {
            return known.clone();
        }
        let name = Arc::<str>::from(name);
        self.names.insert(name.clone());
        name
    }

    /// The controller among the owners, or else the first.
    pub(super) fn owner(
        &mut self,
        references: Option<&RawValue>,
    ) -> Result<Option<Arc<Owner>>, Error> {
        self.owners.get(&references, |json| {
            let all: Option<Vec<OwnerReference>> = serde_json::from_slice(json)?;
            // A ConfigMap or a pod may own a pod for the sake of garbage collection, but creates none.
            let could_create =
                |it: &OwnerReference| it.controller == Some(true) || it.api_version != "v1";
            let creators = all.into_iter().flatten().filter(could_create);
            let first = creators.min_by_key(|it| it.controller != Some(true));
            Ok(first.map(|it| {
                Arc::new(Owner { api_version: it.api_version, kind: it.kind, name: it.name })
            }))
        })
    }

    /// Reads a stored pod.
    pub(super) fn read(&mut self, mut wire: raw::RawPod) -> Result<PodInfo, Error> {
        let metadata = wire.metadata.get_or_insert_default();
        let status = wire.status.take().unwrap_or_default();
        let managed_fields = metadata.managed_fields;
        let is_deleted = metadata.deletion_timestamp.is_some();
        let owner = self.owner(metadata.owner_references)?;
        let started = status.start_time.as_ref().and_then(|it| it.0.parse::<Timestamp>().ok());

        // A DaemonSet's pods differ only in the term that led each to its node.
        if owner.as_ref().is_some_and(|it| it.workload_kind() == Some(Kind::DaemonSet))
            && let Some(spec) = wire.spec.as_mut().filter(|it| it.node_name.is_some())
            && let Some(nodes) = spec.affinity.as_mut().and_then(|it| it.nodes.as_mut())
        {
            nodes.required = None;
        }
        let mut pod = PodInfo { owner, ..self.started_at(wire, started)? };
        // Its ReplicaSet does not count it yet.
        if pod.is_spare() {
            pod.owner = None;
        }
        pod.phase = match text(status.phase.as_ref()) {
            "Succeeded" | "Failed" => Phase::Finished,
            _ if is_deleted => Phase::Terminating,
            "Pending" => Phase::Pending,
            _ if holding(status.conditions.as_deref(), "Ready").is_some() => Phase::Ready,
            _ if pod.node.is_none() => Phase::Pending,
            _ => Phase::Running,
        };
        pod.origin = origin(&pod, managed_fields, &status)?;
        pod.report = shared(&mut self.reports, status::report(&status, pod.phase));
        if status.resources.is_some() || status.containers().any(|it| it.resources.is_some()) {
            let key =
                (Arc::as_ptr(&pod.spec).addr(), status::is_resize_infeasible(&status), &status);
            pod.resizing = self.held.get(&key, |_| {
                let held = status::held(&pod.spec.written, &status)?;
                Ok((held != pod.spec.requests).then(|| Arc::new(held)))
            })?;
        }
        Ok(pod)
    }

    /// Reads a template, or a pod that is yet to be created.
    pub(super) fn template(&mut self, wire: raw::RawPod) -> Result<PodInfo, Error> {
        self.started_at(wire, None)
    }

    fn started_at(
        &mut self,
        wire: raw::RawPod,
        started: Option<Timestamp>,
    ) -> Result<PodInfo, Error> {
        let metadata = wire.metadata.unwrap_or_default();
        let mut spec = wire.spec.unwrap_or_default();
        spec.trim();
        let node = Some(text(spec.node_name.as_ref())).filter(|it| !it.is_empty());
        let node = node.map(|name| self.name(name));
        let volumes = spec.volumes.as_deref().unwrap_or_default();
        let marks = eviction_marks(metadata.annotations.as_ref(), volumes, started);
        Ok(PodInfo {
            namespace: self.name(metadata.namespace()),
            name: metadata.name().to_owned(),
            uid: text(metadata.uid.as_ref()).to_owned(),
            owner: None,
            metadata: self
                .metadata
                .get(&metadata, |json| serde_json::from_slice(json).map(Arc::new))?,
            spec: self.specs.get(&spec, |json| {
                let placement = serde_json::from_slice(json)?;
                let rest = serde_json::from_slice(json)?;
                Ok(Arc::new(WrittenSpec { placement, rest }.into()))
            })?,
            volumes: spec.volumes.into_iter().flatten().filter_map(PodVolume::read).collect(),
            origin: if node.is_some() { Origin::Pinned(None) } else { Origin::Scheduled },
            node,
            phase: Phase::Planned,
            started: started.map(Timestamp::as_second),
            report: None,
            marks: shared(&mut self.marks, marks),
            is_busy: metadata.annotations.is_some_and(|it| it.busy.is_some()),
            resizing: None,
        })
    }
}

/// `do-not-disrupt` is `true`, or a duration that counts from the pod's start. A value that Berth
/// cannot read is taken to mean what its key says.
fn eviction_marks(
    annotations: Option<&Annotations>,
    volumes: &[PodVolume],
    started: Option<Timestamp>,
) -> EvictionMarks {
    fn value(raw: Option<&RawValue>) -> &str {
        raw.map_or("", |it| it.get().trim_matches('"'))
    }
    let end = |length: &str| {
        let length = SignedDuration::from_secs(length.parse::<Duration>().ok()?.ceil_secs());
        started?.checked_add(length).ok()
    };
    let safe_volumes = text(annotations.and_then(|it| it.safe_local_volumes.as_ref()));
    let local_storage = || volumes.iter().filter_map(PodVolume::local_storage);
    let is_safe = local_storage().all(|name| safe_volumes.split(',').any(|it| it == name));
    EvictionMarks {
        safe_to_evict: value(annotations.and_then(|it| it.safe_to_evict)).parse().ok(),
        do_not_disrupt: match value(annotations.and_then(|it| it.do_not_disrupt)) {
            "" | "false" => Protection::None,
            length => end(length).map_or(Protection::Always, Protection::Until),
        },
        local_volume: volumes
            .iter()
            .filter_map(PodVolume::local)
            .min()
            .map(|(kind, name)| (kind, name.to_owned())),
        local_storage: local_storage().filter(|_| !is_safe).map(str::to_owned).collect(),
    }
}

/// A binding leaves no trace in a pod's managed fields, so a manager of `nodeName` created it so.
fn origin(
    pod: &PodInfo,
    managed_fields: Option<&RawValue>,
    status: &Status,
) -> Result<Origin, Error> {
    // `UseScheduler` takes `nodeName` away after its manager has been recorded.
    let mut terms = pod.placement().required_terms().into_iter().flatten();
    if pod.node.is_none() || terms.any(|term| term.node() == pod.node.as_deref()) {
        return Ok(Origin::Scheduled);
    }
    let Some(json) = managed_fields.map(RawValue::get) else {
        let never_bound = pod.phase == Phase::Pending && status.condition("PodScheduled").is_none();
        return Ok(if never_bound { Origin::Pinned(None) } else { Origin::Unknown });
    };
    if !json.contains("\"f:nodeName\"") {
        return Ok(Origin::Scheduled);
    }
    let entries: Vec<ManagedFieldsEntry> = serde_json::from_str(json)?;
    let sets_it = |it: &ManagedFieldsEntry| {
        it.fields_v1.as_ref().is_some_and(|fields| pinned::is_set_by(&fields.0))
    };
    let node_name_manager = entries.into_iter().find(sets_it);
    Ok(node_name_manager.map_or(Origin::Scheduled, |it| Origin::Pinned(it.manager.map(Into::into))))
}
