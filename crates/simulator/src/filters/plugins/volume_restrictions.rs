//! `VolumeRestrictions`: some disks take one writer on a node, and `ReadWriteOncePod` one pod anywhere.

use berth_core::model::selector::Selector;

use super::{ClusterState, Filter, PodInfo, Reason};
use crate::snapshot::storage::{Disk, Volume};

pub(super) fn prepare<'a>(pod: &'a PodInfo, state: &'a ClusterState<'a>) -> Option<Filter<'a>> {
    let storage = &state.snapshot.storage;
    let in_use = |volume: &'a Volume| {
        let name = volume.claim_name()?;
        let modes = &storage.claim(pod, volume)?.terms.access_modes;
        modes.iter().find(|it| *it == "ReadWriteOncePod")?;
        let is_same = |it: &Volume| it.claim_name() == Some(name);
        let mut others = state
            .groups_in(&pod.namespace, &Selector::default())
            .into_iter()
            .flat_map(|it| &it.members);
        let (_, holder) = others.find(|(_, other)| other.volumes.iter().any(is_same))?;
        Some(Reason::ClaimInUse { claim: name, holder })
    };
    let taken: Vec<_> = pod.volumes.iter().filter_map(in_use).collect();
    if taken.is_empty() && disks(pod).next().is_none() {
        return None;
    }
    Some(Box::new(move |node, reasons| {
        reasons.extend(&taken);
        for disk in disks(pod) {
            let holder = node.pods_before(pod).find(|other| disks(other).any(|it| clash(disk, it)));
            reasons.extend(holder.map(|holder| Reason::DiskInUse { disk: &disk.name, holder }));
        }
    }))
}

fn disks(pod: &PodInfo) -> impl Iterator<Item = &Disk> {
    pod.volumes
        .iter()
        .filter_map(|it| if let Volume::Disk(disk) = it { Some(&**disk) } else { None })
}

fn clash(one: &Disk, other: &Disk) -> bool {
    let monitors = one.monitors.as_ref().zip(other.monitors.as_ref());
    one.name == other.name
        && !(one.is_shareable && other.is_shareable)
        && monitors.is_none_or(|(own, theirs)| own.iter().any(|it| theirs.contains(it)))
}
