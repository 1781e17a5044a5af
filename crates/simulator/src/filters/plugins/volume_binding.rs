//! `VolumeBinding`: bound volumes must be within the node's reach, and each claim that waits for its
//! pod must find a volume there or be able to have one made.

use berth_core::model::kind::Kind;

use super::{ClusterState, Filter, PodInfo, Reason};
use crate::{
    filters::{ClaimProblem, VolumeProblem},
    snapshot::{
        Snapshot, SnapshotNode,
        storage::{Claim, ClaimState, Class, PersistentVolume, Volume},
    },
};

/// A pod's claims, sorted by what each needs of a node.
#[derive(Default)]
struct Claims<'a, 's> {
    broken: Vec<Reason<'a>>,
    bound: Vec<(&'a Claim, &'s PersistentVolume)>,
    /// The smallest first, as they get to choose.
    waiting: Vec<Waiting<'a, 's>>,
}

struct Waiting<'a, 's> {
    claim: &'a Claim,
    class: &'s Class,
    /// The volumes that suit it, the best first.
    candidates: Vec<&'s PersistentVolume>,
}

pub(super) fn prepare<'a>(pod: &'a PodInfo, state: &'a ClusterState<'a>) -> Option<Filter<'a>> {
    if pod.volumes.is_empty() {
        return None;
    }
    let claims = Claims::of(pod, state);
    Some(Box::new(move |node, reasons| {
        let node = &*node.node;
        reasons.extend(&claims.broken);
        for (claim, volume) in claims.bound.iter().filter(|(_, it)| !it.nodes.matches(node)) {
            let wanted = volume.nodes.missed(node).next();
            let problem = VolumeProblem::Elsewhere { volume: &volume.name, wanted };
            reasons.push(Reason::Volume { claim: &claim.name, problem });
        }
        for (&Waiting { claim, class, .. }, found) in
            claims.waiting.iter().zip(claims.matches(node))
        {
            if found.is_none()
                && let Some(problem) = cannot_provision(claim, class, node, state.snapshot)
            {
                reasons.push(Reason::Volume { claim: &claim.name, problem });
            }
        }
    }))
}

/// The free volumes that a pod would take on a node, with the claim that each is for.
pub(in crate::filters) fn volumes_taken<'s>(
    pod: &PodInfo,
    node: &SnapshotNode,
    state: &ClusterState<'s>,
) -> Vec<(&'s str, String)> {
    let claims = Claims::of(pod, state);
    let found = claims.waiting.iter().zip(claims.matches(node));
    found
        .filter_map(|(it, volume)| Some((volume?.name.as_str(), claim_key(pod, it.claim))))
        .collect()
}

/// What a volume is promised to. A claim from an ephemeral template is its pod's alone.
fn claim_key(pod: &PodInfo, claim: &Claim) -> String {
    if pod.volumes.iter().any(|it| it.claim_name() == Some(&claim.name)) {
        format!("{}/{}", pod.namespace, claim.name)
    } else {
        String::new()
    }
}

impl<'a, 's: 'a> Claims<'a, 's> {
    fn of(pod: &'a PodInfo, state: &ClusterState<'s>) -> Self {
        let (snapshot, storage) = (state.snapshot, &state.snapshot.storage);
        let mut claims = Self::default();
        for volume in &pod.volumes {
            let (name, problem) = match (storage.claim(pod, volume), volume) {
                (Some(claim), Volume::Ephemeral(_))
                    if let Some(problem) = not_its_own(pod, claim, snapshot) =>
                {
                    (&claim.name, Some(problem))
                }
                (Some(claim), _) => (&claim.name, claims.sort(pod, claim, state)),
                (None, Volume::Claim { name, .. })
                    if snapshot.knows(Kind::PersistentVolumeClaim) =>
                {
                    (name, Some(ClaimProblem::Missing))
                }
                (None, _) => continue,
            };
            claims.broken.extend(problem.map(|problem| Reason::Claim { name, problem }));
        }
        claims.waiting.sort_by_key(|it| it.claim.terms.bytes);
        claims
    }

    /// Files a claim, or says why no node will do. What the snapshot cannot show is let pass.
    fn sort(
        &mut self,
        pod: &PodInfo,
        claim: &'a Claim,
        state: &ClusterState<'s>,
    ) -> Option<ClaimProblem<'a>> {
        let (snapshot, storage) = (state.snapshot, &state.snapshot.storage);
        let missing = ClaimProblem::VolumeMissing(claim.volume.as_deref().unwrap_or_default());
        let class_name = claim.class.as_deref().unwrap_or_default();
        match (claim.state, storage.volume_of(claim), storage.class_of(claim)) {
            (ClaimState::Lost, ..) => return Some(missing),
            (ClaimState::Deleting, ..) => return Some(ClaimProblem::Deleting),
            (ClaimState::Bound | ClaimState::Planned, Some(volume), _) => {
                self.bound.push((claim, volume));
            }
            (ClaimState::Bound, None, _) => {
                return snapshot.knows(Kind::PersistentVolume).then_some(missing);
            }
            (_, _, Some(class)) if class.waits_for_pod && claim.volume.is_none() => {
                if snapshot.knows(Kind::PersistentVolume) || class.provisioner.is_some() {
                    let candidates = candidates(pod, claim, class, state);
                    self.waiting.push(Waiting { claim, class, candidates });
                }
            }
            (ClaimState::Planned, ..) => {}
            (_, _, None) if claim.volume.is_none() && !class_name.is_empty() => {
                let problem = ClaimProblem::ClassMissing(class_name);
                return snapshot.knows(Kind::StorageClass).then_some(problem);
            }
            (ClaimState::Unbound, ..) => return Some(ClaimProblem::Unbound),
        }
        None
    }

    /// The existing volume, if any, that each waiting claim would get on a node.
    fn matches(&self, node: &SnapshotNode) -> Vec<Option<&'s PersistentVolume>> {
        let mut found: Vec<Option<&PersistentVolume>> = Vec::new();
        for waiting in &self.waiting {
            let is_taken =
                |volume: &PersistentVolume| found.iter().flatten().any(|it| it.name == volume.name);
            let mut candidates = waiting.candidates.iter().copied();
            found.push(candidates.find(|it| it.nodes.matches(node) && !is_taken(it)));
        }
        found
    }
}

/// Why a pod that exists cannot use the claim of one of its ephemeral volumes.
fn not_its_own<'a>(
    pod: &'a PodInfo,
    claim: &Claim,
    snapshot: &Snapshot,
) -> Option<ClaimProblem<'a>> {
    match claim.state {
        _ if pod.is_planned() => None,
        ClaimState::Planned => snapshot
            .knows(Kind::PersistentVolumeClaim)
            .then_some(ClaimProblem::NotCreated { pod: &pod.name }),
        _ => (claim.controller.as_ref() != Some(&pod.uid)).then_some(ClaimProblem::NotOwned),
    }
}

fn candidates<'s>(
    pod: &PodInfo,
    claim: &Claim,
    class: &Class,
    state: &ClusterState<'s>,
) -> Vec<&'s PersistentVolume> {
    if claim.selected_node.is_some() {
        return Vec::new();
    }
    let wanted = &claim.terms;
    let suitable = state.snapshot.storage.volumes.values().filter(|it| {
        it.class == class.name
            && !it.is_deleting
            && it.terms.bytes >= wanted.bytes
            && it.terms.is_block == wanted.is_block
            && it.terms.attributes_class == wanted.attributes_class
    });
    let own = claim_key(pod, claim);
    let is_kept_for_it = |volume: &&PersistentVolume| match &volume.reserved_for {
        Some([namespace, name, uid]) => {
            **namespace == *pod.namespace
                && *name == claim.name
                && (uid.is_empty() || *uid == claim.uid)
        }
        None => !own.is_empty() && state.promised.get(&*volume.name) == Some(&own),
    };
    // A volume that is kept for the claim is the only one that will do.
    if let Some(kept) = suitable.clone().find(is_kept_for_it) {
        return vec![kept];
    }
    let is_free = |it: &&PersistentVolume| {
        it.reserved_for.is_none()
            && it.is_available
            && !state.promised.contains_key(&*it.name)
            && claim.selector.as_ref().is_none_or(|selector| selector.matches(&it.labels))
            && wanted.access_modes.iter().all(|mode| it.terms.access_modes.contains(mode))
    };
    let mut free: Vec<_> = suitable.filter(is_free).collect();
    free.sort_by_key(|it| it.terms.bytes);
    free
}

fn cannot_provision<'a>(
    claim: &'a Claim,
    class: &'a Class,
    node: &SnapshotNode,
    snapshot: &Snapshot,
) -> Option<VolumeProblem<'a>> {
    if let Some(other) = claim.selected_node.as_deref().filter(|it| *it != node.name()) {
        return Some(VolumeProblem::BeingMadeFor(other));
    }
    let Some(driver) = &class.provisioner else {
        return Some(VolumeProblem::NoneAvailable { class: &class.name });
    };
    if !class.topologies.matches(node) {
        return Some(VolumeProblem::OutsideTopology { class: &class.name });
    }
    let storage = &snapshot.storage;
    let bytes = claim.terms.bytes;
    let is_metered =
        storage.metered_drivers.contains(driver) && snapshot.knows(Kind::CSIStorageCapacity);
    let has_room = || {
        storage.capacities.values().flat_map(|all| all.values()).any(|it| {
            it.class == class.name
                && it.bytes >= bytes
                && it.nodes.as_ref().is_some_and(|nodes| nodes.matches(node.object.labels()))
        })
    };
    (is_metered && !has_room()).then_some(VolumeProblem::NoCapacity { class: &class.name, bytes })
}
