//! Whether a pod's replacement could start while the pod still runs.

use berth_core::{
    eviction::{NoSurge, is_shareable},
    model::kind::Kind,
};

use crate::{
    apiserver::ApiServer,
    filters::ClusterState,
    replacement::{Replacement, simulate_replacement},
    snapshot::{NotChecked, PodInfo, QuotaLedger, Snapshot, storage::Volume},
};

/// Whether a pod's workload may ever have one more pod.
pub(crate) fn check_workload(pod: &PodInfo, snapshot: &Snapshot) -> Result<(), NoSurge> {
    let workload = snapshot.top_workload(pod).ok_or(NoSurge::NotADeployment)?;
    workload.max_surge.clone()?;
    let template = snapshot.successor(pod);
    if template.is_pinned() {
        return Err(NoSurge::Pinned);
    }
    if let Some(volume) = exclusive_volume(&template, snapshot) {
        return Err(NoSurge::ExclusiveVolume(volume));
    }
    match snapshot.service_without_replacement(pod) {
        Some(service) => Err(NoSurge::OutsideService(service.to_owned())),
        None => Ok(()),
    }
}

/// The replacement that would start beside a pod, with the index of its node.
pub(crate) fn simulate(
    pod: &PodInfo,
    state: &ClusterState,
    api_server: &ApiServer,
) -> Result<(Box<PodInfo>, usize), NoSurge> {
    check_workload(pod, state.snapshot)?;
    match simulate_replacement(pod, state, api_server) {
        // One that has been started is counted already.
        Replacement::Placed(new, node) if state.snapshot.spare_for(pod).is_some() => {
            Ok((new, node))
        }
        Replacement::Placed(new, node) => {
            match QuotaLedger::new(state.snapshot, &new.namespace).admit(&new) {
                Ok(()) => Ok((new, node)),
                Err(why) => Err(NoSurge::NoRoom(why.to_string())),
            }
        }
        Replacement::CannotRunOnNode(why) | Replacement::Unschedulable(_, why) => {
            Err(NoSurge::NoRoom(why))
        }
        Replacement::Refused(why) => Err(NoSurge::Refused(why.to_string())),
    }
}

/// A volume that a second pod on another node would want while the first still has it.
pub(crate) fn exclusive_volume(pod: &PodInfo, snapshot: &Snapshot) -> Option<String> {
    pod.volumes.iter().find_map(|volume| match volume {
        Volume::Ephemeral(_) => None,
        Volume::Disk(disk) => (!disk.is_shareable).then(|| disk.name.clone()),
        Volume::Claim { name, .. } => {
            let claim = snapshot.storage.claim(pod, volume);
            let modes = claim.iter().flat_map(|it| &it.terms.access_modes);
            (!is_shareable(modes)).then(|| format!("its claim {name}"))
        }
    })
}

/// Notes what was not read, of all that a surge depends on.
pub(crate) fn note_gaps(snapshot: &Snapshot, notes: &mut NotChecked) {
    snapshot.note_gaps("whether a replacement can start first", Kind::SURGE, notes);
}
