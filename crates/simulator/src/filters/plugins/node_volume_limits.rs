//! `NodeVolumeLimits`: a CSI driver can attach only so many volumes to a node. From Kubernetes 1.37
//! it can also ask that its pods be kept off a node on which it does not run.

use std::collections::BTreeSet;

use berth_core::model::kind::Kind;

use super::{ClusterState, Filter, PodInfo, Reason};
use crate::snapshot::storage::{Source, Storage, Volume};

/// What tells one of a driver's volumes from another.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Handle<'a> {
    Made(&'a str),
    /// The namespace and name of a claim that has no volume yet.
    Claimed(&'a str, &'a str),
    /// The address of one pod's ephemeral volume, which no other pod shares.
    Private(usize),
}

pub(super) fn prepare<'a>(pod: &'a PodInfo, state: &'a ClusterState<'a>) -> Option<Filter<'a>> {
    let storage = &state.snapshot.storage;
    let wanted: BTreeSet<_> = volumes(pod, storage).collect();
    let drivers: BTreeSet<_> = wanted.iter().map(|(driver, _)| *driver).collect();
    if drivers.is_empty() {
        return None;
    }
    Some(Box::new(move |node, reasons| {
        let required = drivers.iter().filter(|it| storage.required_drivers.contains(**it));
        let absent = required.filter(|it| {
            state.snapshot.knows(Kind::CSINode) && !storage.has_driver(node.node.name(), it)
        });
        reasons.extend(absent.copied().map(Reason::DriverMissing));
        let Some(limits) = storage.limits.get(node.node.name()) else { return };
        for &driver in &drivers {
            let Some(&limit) = limits.get(driver) else { continue };
            let of_pods = node.pods_before(pod).flat_map(|pod| volumes(pod, storage));
            let mut attached: BTreeSet<_> = of_pods.filter(|it| it.0 == driver).collect();
            // As in the scheduler, an attachment that no pod uses counts even against its own claim.
            let new = wanted.iter().filter(|it| it.0 == driver && !attached.contains(it)).count();
            let attachments = storage.attachments.get(node.node.name()).into_iter().flatten();
            for (volume, _) in attachments.filter(|(_, attacher)| *attacher == driver) {
                if let Some(Source::Csi { handle, .. }) =
                    storage.volumes.get(volume).map(|it| &it.source)
                {
                    attached.insert((driver, Handle::Made(handle)));
                }
            }
            let attached = attached.len();
            if new > 0 && attached + new > usize::try_from(limit).unwrap_or(0) {
                reasons.push(Reason::TooManyVolumes { driver, attached, new, limit });
            }
        }
    }))
}

/// A pod's CSI volumes, each with its driver.
fn volumes<'a>(
    pod: &'a PodInfo,
    storage: &'a Storage,
) -> impl Iterator<Item = (&'a str, Handle<'a>)> {
    pod.volumes.iter().filter_map(move |volume| {
        let claim = storage.claim(pod, volume)?;
        let handle = match (storage.volume_of(claim).map(|it| &it.source), volume) {
            (Some(Source::Csi { driver, handle }), _) => {
                return Some((&**driver, Handle::Made(handle)));
            }
            (Some(_), _) => return None,
            (None, Volume::Ephemeral(_)) => Handle::Private(std::ptr::from_ref(volume).addr()),
            (None, _) => Handle::Claimed(&pod.namespace, &claim.name),
        };
        Some((storage.class_of(claim)?.provisioner.as_deref()?, handle))
    })
}
