//! What the filters cannot see, said only when it could matter.

use berth_api::names::DEFAULT_SCHEDULER;
use berth_core::model::{kind::Kind, release::Release};

use super::{ClusterState, plugins::dynamic_resources};
use crate::snapshot::{
    NotChecked, PodInfo, Scheduler,
    storage::{ClaimState, Source, Volume},
};

/// Notes what could keep a pod off a node that the filters allow it.
pub(crate) fn note_unmodelled(pod: &PodInfo, state: &ClusterState, notes: &mut NotChecked) {
    let snapshot = state.snapshot;
    let other = pod.other_scheduler();
    let name = other.unwrap_or(DEFAULT_SCHEDULER);
    let unknown = match (other, snapshot.schedulers.get(name)) {
        (Some(_), None) => Some("whether it runs, and its settings"),
        (Some(_), Some(Scheduler { is_down: true, .. })) => {
            Some("when it will run, as its SchedulerPolicy is not Ready")
        }
        (_, Some(Scheduler { may_filter: true, .. })) => {
            Some("the configuration in its SchedulerPolicy")
        }
        _ => None,
    };
    if let Some(unknown) = unknown {
        notes.insert(format!("scheduler {name}: {unknown}; Berth assumes the default filters"));
    }
    note_devices(pod, state, notes);
    if pod.spec.written.rest.scheduling_group.is_some() {
        notes.insert("gang scheduling: whether the rest of a pod's group exists and fits");
    }
    let mut terms = pod.spec.affinity.iter().chain(&pod.spec.anti_affinity);
    if terms.any(|term| term.namespace_selector.is_some()) {
        snapshot.note_gaps("namespace selectors", &[Kind::Namespace], notes);
    }
    if pod.volumes.is_empty() {
        return;
    }
    snapshot.note_gaps("volumes", Kind::STORAGE, notes);
    let storage = &snapshot.storage;
    let mut is_in_tree = pod.volumes.iter().any(|it| matches!(it, Volume::Disk(_)));
    for claim in storage.claims_of(pod) {
        let class = storage.class_of(claim);
        let provisioner = class.and_then(|it| it.provisioner.as_ref());
        is_in_tree |= storage.volume_of(claim).is_some_and(|it| it.source == Source::InTree)
            || provisioner.is_some_and(|it| it.starts_with("kubernetes.io/"));
        if claim.state == ClaimState::Planned && class.is_none_or(|it| !it.waits_for_pod) {
            notes.insert("new claims that bind at once: whether they get a volume, and where");
        }
    }
    if is_in_tree {
        notes.insert("in-tree volumes: the limits and zones of the CSI drivers that serve them");
    }
}

fn note_devices(pod: &PodInfo, state: &ClusterState, notes: &mut NotChecked) {
    let snapshot = state.snapshot;
    let mut kinds = Vec::new();
    for entry in pod.device_claims() {
        kinds.extend([Kind::DeviceClass, Kind::ResourceSlice, Kind::ResourceClaim]);
        kinds.extend(
            entry.resource_claim_template_name.as_ref().map(|_| Kind::ResourceClaimTemplate),
        );
    }
    for (resource, _) in pod.extended_resources() {
        if snapshot.devices.class_serving(resource.name()).is_some() {
            kinds.extend([Kind::ResourceSlice, Kind::ResourceClaim]);
        } else if snapshot.release() >= Some(Release(36)) {
            kinds.push(Kind::DeviceClass);
        }
    }
    if !kinds.is_empty() && snapshot.release() >= Some(Release(37)) {
        kinds.push(Kind::DeviceTaintRule);
    }
    kinds.sort_unstable();
    kinds.dedup();
    snapshot.note_gaps("devices", &kinds, notes);
    if !pod.device_claims().is_empty()
        && snapshot.knows(Kind::DeviceClass)
        && !dynamic_resources::is_modelled(snapshot)
    {
        state.devices.note("ResourceClaims, before Kubernetes 1.34".to_owned());
    }
    notes.extend(state.devices.undecided.borrow().iter().cloned());
}

/// Notes that a pod which fits nowhere might yet make room for itself.
pub(crate) fn note_preemption(pod: &PodInfo, state: &ClusterState, notes: &mut NotChecked) {
    if pod.priority() > state.lowest_priority
        && pod.placement().preemption_policy.as_deref() != Some("Never")
    {
        notes.insert("preemption: whether pods of lower priority would be evicted to make room");
    }
}
