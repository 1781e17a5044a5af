//! kube-scheduler's filters, with the evidence kept.
//!
//! A [`PreFilterState`] prepares each filter once for a pod, and then filters nodes. Where the real
//! scheduler stops at a node's first failure, it goes on to find them all.

mod device_selector;
mod device_usage;
mod groups;
mod messages;
mod plugins;
mod preemption;
mod reason;
mod state;
mod topology;
mod unmodelled;

pub(crate) use messages::{describe, worth_showing};
pub(crate) use plugins::dynamic_resources::drivers_of_class;
pub(crate) use preemption::{NoPreemption, Victims, preempt};
pub use reason::Plugin;
pub(crate) use reason::{
    ClaimProblem, DeviceClaimProblem, DeviceProblem, Reason, Rule, Skew, VolumeProblem,
};
pub(crate) use state::{ClusterState, NodeInfo};
pub(crate) use unmodelled::{note_preemption, note_unmodelled};

use crate::snapshot::{PodInfo, Resource};

/// How many feasible nodes are compared. The real scheduler also stops looking once it has enough.
const SAMPLE: usize = 100;

/// One pod, ready to be tried on any node.
pub(crate) struct PreFilterState<'a> {
    pod: &'a PodInfo,
    state: &'a ClusterState<'a>,
    filters: Vec<plugins::Filter<'a>>,
}

impl<'a> PreFilterState<'a> {
    pub(crate) fn new(pod: &'a PodInfo, state: &'a ClusterState<'a>) -> Self {
        Self { pod, state, filters: plugins::prepare(pod, state) }
    }

    /// Every reason that the pod cannot go on a node.
    pub(crate) fn reasons(&self, node: &'a NodeInfo) -> Vec<Reason<'a>> {
        let mut reasons = Vec::new();
        for filter in &self.filters {
            filter(node, &mut reasons);
        }
        reasons
    }

    /// The reasons that hold for a pod that comes with `nodeName`, which only a kubelet checks.
    pub(crate) fn kubelet_reasons(&self, node: &'a NodeInfo) -> Vec<Reason<'a>> {
        let mut reasons = self.reasons(node);
        reasons.retain(Reason::fails_kubelet_admission);
        reasons
    }

    /// The emptiest of a sample of feasible nodes, or else the closest node if there are nodes.
    pub(crate) fn choose(&self) -> Result<&'a NodeInfo, Option<&'a NodeInfo>> {
        let (before, after) = self.state.nodes().split_at(self.state.next_to_try());
        let (mut feasible, mut nearest, mut reasons) = (Vec::new(), None, Vec::new());
        for node in after.iter().chain(before) {
            reasons.clear();
            let fits = self.filters.iter().all(|filter| {
                filter(node, &mut reasons);
                reasons.is_empty()
            });
            if fits {
                feasible.push(node);
                if feasible.len() == SAMPLE {
                    break;
                }
            } else if feasible.is_empty() && !node.node.is_gone {
                let distance: u32 = reasons.iter().map(Reason::distance).sum();
                let miss = (distance, node.node.blocking_taints.len(), node.index);
                nearest = Some(nearest.map_or(miss, |it| miss.min(it)));
            }
        }
        let emptiest = feasible.into_iter().min_by_key(|node| (self.load(node), node.pods.len()));
        emptiest.ok_or_else(|| self.state.nodes().get(nearest?.2))
    }

    /// The thousandths of its CPU and of its memory that a node would have requested, added up.
    fn load(&self, node: &NodeInfo) -> i64 {
        let share = |resource: &Resource| {
            let used =
                node.requested.get(resource).saturating_add(self.pod.spec.requests.get(resource));
            used.saturating_mul(1000).checked_div(node.node.allocatable.get(resource)).unwrap_or(0)
        };
        share(&Resource::Cpu).saturating_add(share(&Resource::Memory))
    }
}

/// Why a pod's own selectors and tolerations rule a node out, whatever else is on it.
pub(crate) fn taint_and_affinity_reasons<'a>(
    pod: &'a PodInfo,
    node: &'a NodeInfo,
) -> Vec<Reason<'a>> {
    let mut reasons = Vec::new();
    for filter in plugins::node_only(pod).into_iter().flatten() {
        filter(node, &mut reasons);
    }
    reasons
}

/// The same, but for a cordon and the temporary taints.
pub(crate) fn permanent_reasons<'a>(pod: &'a PodInfo, node: &'a NodeInfo) -> Vec<Reason<'a>> {
    let mut reasons = taint_and_affinity_reasons(pod, node);
    reasons.retain(|it| !it.is_temporary());
    reasons
}
