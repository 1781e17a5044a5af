//! Whether adding a node would help a pod, and what kind.

use berth_core::model::{node::HOSTNAME_LABEL, selector::Requirement};

use super::{Explanation, Topic, taints};
use crate::{
    filters::{ClusterState, DeviceProblem, PreFilterState, Reason, VolumeProblem},
    snapshot::{NodeRule, PodInfo},
};

/// How a new node would have to differ from one that fails, the least first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Difference {
    /// It need only have no pods.
    Empty,
    Larger,
    /// In its labels, its taints or its devices.
    Other,
    /// None would do.
    Impossible,
}

fn names_a_node(requirement: &Requirement) -> bool {
    let key = requirement.key.to_lowercase();
    (requirement.is_on_name()
        || ["hostname", "/node", "nodename"].iter().any(|it| key.ends_with(it)))
        && !requirement.predicate.passes(None)
}

fn is_tied(rule: &NodeRule) -> bool {
    rule.labels.iter().any(names_a_node)
        || rule
            .terms
            .as_ref()
            .is_some_and(|all| all.iter().all(|term| term.iter().any(names_a_node)))
}

fn difference(reason: &Reason, state: &ClusterState) -> Difference {
    match reason {
        Reason::AntiAffinity { term, .. } | Reason::ExistingAntiAffinity { term, .. }
            if term.topology_key != HOSTNAME_LABEL =>
        {
            Difference::Other
        }
        Reason::Skew(skew) if skew.key != HOSTNAME_LABEL => Difference::Other,
        Reason::Taint(taint) if taint.is_cordon() || taints::node_remover(taint).is_some() => {
            Difference::Empty
        }
        Reason::Taint(taint) if taints::remover(taint, state.snapshot).is_some() => {
            Difference::Impossible
        }
        Reason::Gated(_)
        | Reason::PinnedElsewhere(_)
        | Reason::NoUsableTerm
        | Reason::AffinityUnmet { .. }
        | Reason::Claim { .. }
        | Reason::ClaimInUse { .. }
        | Reason::DeviceClaim { .. }
        | Reason::Device { problem: DeviceProblem::AllocatedElsewhere, .. }
        | Reason::Volume {
            problem: VolumeProblem::BeingMadeFor(_) | VolumeProblem::NoneAvailable { .. },
            ..
        } => Difference::Impossible,
        Reason::Cordoned | Reason::Device { problem: DeviceProblem::Taken { .. }, .. } => {
            Difference::Empty
        }
        _ if reason.is_due_to_pods() => Difference::Empty,
        Reason::Insufficient { resource, allocatable: 0, .. } if resource.name().contains('/') => {
            Difference::Other
        }
        Reason::Insufficient { .. } => Difference::Larger,
        _ => Difference::Other,
    }
}

/// The least that a new node must differ from a known one, with that one's index if there is any.
fn least_difference(pod: &PodInfo, state: &ClusterState) -> (Difference, Option<usize>) {
    let storage = &state.snapshot.storage;
    let mut volumes = storage.claims_of(pod).filter_map(|it| storage.volume_of(it));
    if pod.is_daemon()
        || pod.is_pinned()
        || is_tied(&pod.spec.nodes)
        || volumes.any(|it| is_tied(&it.nodes))
    {
        return (Difference::Impossible, None);
    }
    let filters = PreFilterState::new(pod, state);
    let all = state.nodes().iter().filter(|it| !it.node.is_gone).map(|node| {
        let most = filters.reasons(node).iter().map(|it| difference(it, state)).max();
        (most.unwrap_or(Difference::Empty), Some(node.index))
    });
    all.min().unwrap_or((Difference::Other, None))
}

pub(super) fn could_help(pod: &PodInfo, state: &ClusterState) -> bool {
    least_difference(pod, state).0 != Difference::Impossible
}

/// The node to add, as an object of "add", if one would help.
pub(super) fn describe(pod: &PodInfo, state: &ClusterState) -> Option<String> {
    let (difference, like) = least_difference(pod, state);
    let like = like.and_then(|it| state.nodes().get(it));
    match (difference, like) {
        (Difference::Impossible, _) => None,
        (Difference::Empty, Some(node)) => Some(format!("a node like {}", node.node.name())),
        (Difference::Larger, Some(node)) => {
            let requests = pod
                .spec
                .requests
                .iter()
                .filter(|(resource, units)| *units > node.node.allocatable.get(resource));
            let requests = requests
                .map(|(resource, units)| format!("{} {resource}", resource.quantity(*units)));
            Some(format!(
                "a node with at least {} allocatable",
                berth_core::model::text::list(requests, 3)
            ))
        }
        _ => Some("a node that meets all its requirements".to_owned()),
    }
}

/// Advises adding a node where room is short, or where nothing else would help.
pub(super) fn advise(explanation: &mut Explanation, pod: &PodInfo, state: &ClusterState) {
    if explanation.has_advice() && least_difference(pod, state).0 > Difference::Larger {
        return;
    }
    if let Some(node) = describe(pod, state) {
        explanation.note(Topic::Advice, format!("Add {node}."));
    }
}
