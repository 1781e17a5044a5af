//! One file for each of the scheduler's plugins, under its upstream name.

pub(super) mod dynamic_resources;
mod inter_pod_affinity;
mod node_affinity;
mod node_declared_features;
mod node_name;
mod node_ports;
mod node_resources_fit;
mod node_unschedulable;
mod node_volume_limits;
mod pod_topology_spread;
mod scheduling_gates;
mod taint_toleration;
pub(super) mod volume_binding;
mod volume_restrictions;
mod volume_zone;

use super::{ClusterState, NodeInfo, Reason};
use crate::snapshot::PodInfo;

/// A plugin that is prepared for one pod. It adds its reasons against a node.
pub(super) type Filter<'a> = Box<dyn Fn(&'a NodeInfo, &mut Vec<Reason<'a>>) + 'a>;

/// The filters that have anything to say about a pod.
///
/// Those that say which nodes a pod is meant for come first, so that the first to fail on a node
/// tells how near a miss it is.
pub(super) fn prepare<'a>(pod: &'a PodInfo, state: &'a ClusterState<'a>) -> Vec<Filter<'a>> {
    [
        scheduling_gates::prepare(pod),
        node_name::prepare(pod),
        volume_binding::prepare(pod, state),
        volume_zone::prepare(pod, state),
        node_affinity::prepare(pod),
        node_unschedulable::prepare(pod),
        Some(taint_toleration::prepare(pod)),
        node_declared_features::prepare(pod),
        Some(node_resources_fit::prepare(pod, state)),
        node_ports::prepare(pod),
        volume_restrictions::prepare(pod, state),
        node_volume_limits::prepare(pod, state),
        pod_topology_spread::prepare(pod, state),
        inter_pod_affinity::prepare(pod, state),
        dynamic_resources::prepare(pod, state),
    ]
    .into_iter()
    .flatten()
    .collect()
}

/// The filters that compare a pod with a node, and with nothing else.
pub(super) fn node_only(pod: &PodInfo) -> [Option<Filter<'_>>; 3] {
    [
        node_affinity::prepare(pod),
        node_unschedulable::prepare(pod),
        Some(taint_toleration::prepare(pod)),
    ]
}
