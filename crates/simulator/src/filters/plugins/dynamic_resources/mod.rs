//! `DynamicResources`: a pod's ResourceClaims must exist, those that are allocated must be within
//! the node's reach, and the others must find devices there.

mod allocator;

use berth_core::model::{kind::Kind, release::Release};

use self::allocator::Wanted;
use super::{ClusterState, Filter, NodeInfo, PodInfo, Reason};
use crate::{
    filters::{DeviceClaimProblem, DeviceProblem, device_usage::Assumed},
    snapshot::{NodeRule, PodClaim, Resource, Snapshot, SnapshotNode, devices::DeviceClaim},
};

/// A pod's claims, sorted by what each needs of a node.
#[derive(Default)]
struct Claims<'a> {
    broken: Vec<Reason<'a>>,
    allocated: Vec<(&'a str, &'a NodeRule)>,
    /// Those that a simulation has allocated, each with its node.
    assumed: Vec<(&'a str, &'a str)>,
    wanted: Vec<Wanted<'a>>,
    /// The names of those among the wanted that are stored.
    stored: Vec<&'a str>,
}

/// Whether a snapshot has all that is needed to allocate devices. Berth reads only `v1` of their API.
pub(in crate::filters) fn is_modelled(snapshot: &Snapshot) -> bool {
    snapshot.release().is_none_or(|it| it >= Release(34)) && snapshot.knows(Kind::DeviceClass)
}

/// The DeviceClass that serves an extended resource on a node, since no device plugin does.
pub(super) fn serving_class<'a>(
    resource: &Resource,
    node: &SnapshotNode,
    snapshot: &'a Snapshot,
) -> Option<&'a str> {
    if !matches!(resource, Resource::Other(_)) || node.allocatable.get(resource) > 0 {
        return None;
    }
    snapshot.devices.class_serving(resource.name())
}

/// The driver of each device of a class, on any node.
pub(crate) fn drivers_of_class<'s>(
    class: &str,
    state: &ClusterState<'s>,
) -> impl Iterator<Item = &'s str> {
    let devices = &state.snapshot.devices;
    let selectors =
        devices.classes.get(class).into_iter().flat_map(|it| it.selectors.iter().flatten());
    let expressions: Vec<_> = selectors.filter_map(|it| it.cel.as_ref()).collect();
    let all = devices.inventory().devices.iter().enumerate();
    all.filter(move |(index, _)| {
        expressions.iter().all(|it| state.devices.passes(*index, &it.expression))
    })
    .map(|(_, it)| it.driver.as_str())
}

pub(super) fn prepare<'a>(pod: &'a PodInfo, state: &'a ClusterState<'a>) -> Option<Filter<'a>> {
    let claims = Claims::of(pod, state)?;
    Some(Box::new(move |node, reasons| {
        reasons.extend(&claims.broken);
        let away =
            claims.allocated.iter().filter(|(_, nodes)| !nodes.matches(&node.node)).map(|it| it.0);
        let assumed_away =
            claims.assumed.iter().filter(|it| it.1 != node.node.name()).map(|it| it.0);
        reasons.extend(
            away.chain(assumed_away)
                .map(|claim| Reason::Device { claim, problem: DeviceProblem::AllocatedElsewhere }),
        );
        // The scheduler allocates only on a node that has passed everything else.
        if reasons.is_empty() {
            claims.note_aborts(node, state);
        }
        reasons.extend(claims.allocate(pod, node, state).err());
    }))
}

/// What a pod would be given on a node.
pub(in crate::filters) fn allocation(
    pod: &PodInfo,
    node: &NodeInfo,
    state: &ClusterState,
) -> Option<Assumed> {
    let claims = Claims::of(pod, state)?;
    let devices = claims.allocate(pod, node, state).ok()?;
    Some(Assumed { devices, claims: claims.stored.iter().map(|it| (*it).to_owned()).collect() })
}

impl<'a> Claims<'a> {
    fn of(pod: &'a PodInfo, state: &'a ClusterState<'a>) -> Option<Self> {
        let is_served = |(resource, _): &(Resource, i64)| {
            state.snapshot.devices.class_serving(resource.name()).is_some()
        };
        let has_any = !pod.device_claims().is_empty() || pod.extended_resources().any(is_served);
        if !has_any || state.snapshot.release().is_some_and(|it| it < Release(34)) {
            return None;
        }
        let mut claims = Self::default();
        for entry in pod.device_claims() {
            if let Err((name, problem)) = claims.sort(pod, entry, state) {
                claims.broken.push(Reason::DeviceClaim { name, problem });
            }
        }
        Some(claims)
    }

    /// Files a claim, or says why no node will do. What the snapshot cannot show is let pass.
    fn sort(
        &mut self,
        pod: &'a PodInfo,
        entry: &'a PodClaim,
        state: &'a ClusterState<'a>,
    ) -> Result<(), (&'a str, DeviceClaimProblem<'a>)> {
        let (snapshot, devices) = (state.snapshot, &state.snapshot.devices);
        let unless_unread = |kind, name: &'a str, problem| {
            if snapshot.knows(kind) { Err((name, problem)) } else { Ok(()) }
        };
        if let Some(claim) = devices.claim_of(pod, entry) {
            return self.sort_stored(pod, entry, claim, state);
        }
        let generated = pod.report.as_ref().and_then(|it| it.claim_names.get(&entry.name));
        let template_name = match (
            entry.resource_claim_name.as_ref(),
            generated,
            &entry.resource_claim_template_name,
        ) {
            (Some(name), ..) | (_, Some(Some(name)), _) => {
                return unless_unread(Kind::ResourceClaim, name, DeviceClaimProblem::Missing);
            }
            (_, Some(None), _) | (.., None) => return Ok(()),
            (.., Some(name)) => name,
        };
        match devices.templates.get(&*pod.namespace).and_then(|it| it.get(template_name)) {
            None => unless_unread(
                Kind::ResourceClaimTemplate,
                &entry.name,
                DeviceClaimProblem::TemplateMissing(template_name),
            ),
            Some(_) if !pod.is_planned() => Err((&entry.name, DeviceClaimProblem::NotCreated)),
            Some(spec) => self.want(Wanted::new(&entry.name, spec), snapshot),
        }
    }

    fn sort_stored(
        &mut self,
        pod: &PodInfo,
        entry: &PodClaim,
        claim: &'a DeviceClaim,
        state: &'a ClusterState<'a>,
    ) -> Result<(), (&'a str, DeviceClaimProblem<'a>)> {
        let name = claim.name.as_str();
        if claim.is_deleting {
            return Err((name, DeviceClaimProblem::Deleting));
        }
        if entry.resource_claim_name.is_none() && claim.controller.as_ref() != Some(&pod.uid) {
            return Err((name, DeviceClaimProblem::NotOwned));
        }
        if let Some(node) = state.devices.assumed_node(pod, name) {
            self.assumed.push((name, node));
        } else if let Some(allocation) = state.devices.allocation(pod, claim) {
            self.allocated.push((name, &allocation.nodes));
        } else if !self.stored.contains(&name) {
            self.stored.push(name);
            return self.want(Wanted::new(name, &claim.spec), state.snapshot);
        }
        Ok(())
    }

    fn want(
        &mut self,
        wanted: Wanted<'a>,
        snapshot: &Snapshot,
    ) -> Result<(), (&'a str, DeviceClaimProblem<'a>)> {
        if !is_modelled(snapshot) {
            return Ok(());
        }
        if let Some(class) = wanted.classes().find(|it| !snapshot.devices.classes.contains_key(*it))
        {
            return Err((wanted.claim, DeviceClaimProblem::ClassMissing(class)));
        }
        self.wanted.push(wanted);
        Ok(())
    }

    fn note_aborts(&self, node: &NodeInfo, state: &ClusterState) {
        for wanted in self.wanted.iter().filter(|it| allocator::may_abort(it, &node.node, state)) {
            state.devices.note(format!(
                "whether the scheduler stops with an error at ResourceClaim {}, which asks for all of a node's devices though some break its constraints; ask for a count instead",
                wanted.claim
            ));
        }
    }

    fn allocate(
        &self,
        pod: &'a PodInfo,
        node: &'a NodeInfo,
        state: &'a ClusterState<'a>,
    ) -> Result<Vec<usize>, Reason<'a>> {
        if !state.snapshot.knows(Kind::ResourceSlice) {
            return Ok(Vec::new());
        }
        let extended = pod.extended_resources().filter_map(|(resource, count)| {
            Some(Wanted::extended(
                resource.name(),
                serving_class(resource, &node.node, state.snapshot)?,
                *count,
            ))
        });
        let extended: Vec<_> = extended.collect();
        allocator::allocate(
            &self.wanted.iter().chain(&extended).collect::<Vec<_>>(),
            &node.node,
            state,
        )
    }
}
