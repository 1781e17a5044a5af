//! From outlines to pods, sharing all that repeats.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use berth_api::Duration;
use berth_core::{
    admission::pinned,
    model::{kind::Kind, pod::Metadata},
};
use k8s_openapi::{
    api::core::v1::ContainerStatus,
    apimachinery::pkg::apis::meta::v1::{ManagedFieldsEntry, OwnerReference},
    jiff::{SignedDuration, Timestamp},
};
use serde::Serialize;
use serde_json::{Error, value::RawValue};

use super::raw::{self, Annotations, PodVolume, Status, Text, holding, text};
use crate::snapshot::{
    CompiledSpec, Origin, Owner, Phase, PodInfo, Protection, Resources, WrittenSpec,
    resources::Exact,
};

/// Values by the JSON that they were decoded from.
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

#[derive(Default)]
pub(super) struct Pods {
    names: HashSet<Arc<str>>,
    owners: Shared<Option<Arc<Owner>>>,
    metadata: Shared<Arc<Metadata>>,
    specs: Shared<Arc<CompiledSpec>>,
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
        let protection = protection(metadata.annotations.as_ref(), status.start_time.as_ref());

        // A DaemonSet's pods differ only in the term that led each to its node.
        if owner.as_ref().is_some_and(|it| it.workload_kind() == Some(Kind::DaemonSet))
            && let Some(spec) = wire.spec.as_mut().filter(|it| it.node_name.is_some())
            && let Some(nodes) = spec.affinity.as_mut().and_then(|it| it.nodes.as_mut())
        {
            nodes.required = None;
        }
        let mut pod = PodInfo { owner, protection, ..self.template(wire)? };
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
        pod.is_nominated = !text(status.nominated_node_name.as_ref()).is_empty();
        pod.resizing = resizing(&pod.spec.written, &status)?.map(Box::new);
        Ok(pod)
    }

    /// Reads a template, or a pod that is yet to be created.
    pub(super) fn template(&mut self, wire: raw::RawPod) -> Result<PodInfo, Error> {
        let metadata = wire.metadata.unwrap_or_default();
        let mut spec = wire.spec.unwrap_or_default();
        spec.trim();
        let node = Some(text(spec.node_name.as_ref())).filter(|it| !it.is_empty());
        let node = node.map(|name| self.name(name));
        let local_volume = spec.volumes.iter().flatten().filter_map(PodVolume::local).min();
        let local_volume = local_volume.map(|(kind, name)| (kind, self.name(name)));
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
            is_nominated: false,
            protection: protection(metadata.annotations.as_ref(), None),
            is_busy: metadata.annotations.is_some_and(|it| it.busy.is_some()),
            local_volume,
            resizing: None,
        })
    }
}

/// `do-not-disrupt` is `true`, or a duration that counts from the pod's start. A value that Berth
/// cannot read is taken to mean what its key says.
fn protection(annotations: Option<&Annotations>, started: Option<&Text>) -> Protection {
    fn value(raw: Option<&RawValue>) -> &str {
        raw.map_or("", |it| it.get().trim_matches('"'))
    }
    let Some(annotations) = annotations else { return Protection::None };
    let end = |length: &str| {
        let length = SignedDuration::from_secs(length.parse::<Duration>().ok()?.ceil_secs());
        text(started).parse::<Timestamp>().ok()?.checked_add(length).ok()
    };
    match (value(annotations.safe_to_evict), value(annotations.do_not_disrupt)) {
        ("false", _) => Protection::Always,
        (_, "" | "false") => Protection::None,
        (_, length) => end(length).map_or(Protection::Always, Protection::Until),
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

/// During a resize a container holds the larger of what it has and what it asks for.
fn resizing(spec: &WrittenSpec, status: &Status) -> Result<Option<Resources>, Error> {
    let pending = status.condition("PodResizePending");
    if pending.is_none() && status.condition("PodResizeInProgress").is_none() {
        return Ok(None);
    }
    let is_infeasible = pending.is_some_and(|it| text(it.reason.as_ref()) == "Infeasible");
    let mut containers = BTreeMap::new();
    for list in [status.container_statuses, status.init_container_statuses].into_iter().flatten() {
        let list: Vec<ContainerStatus> = serde_json::from_str(list.get())?;
        containers.extend(list.into_iter().map(|it| (it.name.clone(), it)));
    }
    let peak = spec.peak(|name, asked| {
        let found = name.and_then(|name| containers.get(name));
        let Some((status, has)) = found.and_then(|it| Some((it, it.resources.as_ref()?))) else {
            return asked;
        };
        let mut held = if is_infeasible { Exact::default() } else { asked };
        held.raise_to(&Exact::of(has.requests.as_ref()));
        held.raise_to(&Exact::of(status.allocated_resources.as_ref()));
        held
    });
    Ok(Some(spec.requests_over(peak)))
}
