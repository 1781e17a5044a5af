//! `NodeResourcesFit`: each resource that the pod asks for must be free, a place for one pod included.
//!
//! A resource that it does not ask for may be overcommitted already.

use super::{ClusterState, Filter, PodInfo, Reason, dynamic_resources::serving_class};

pub(super) fn prepare<'a>(pod: &'a PodInfo, state: &'a ClusterState<'a>) -> Filter<'a> {
    Box::new(move |node, reasons| {
        for &(ref resource, wanted) in pod.spec.requests.iter() {
            let nominated = node.nominated_before(pod).map(|it| it.holds().get(resource));
            let used = nominated.fold(node.requested.get(resource), i64::saturating_add);
            let allocatable = node.node.allocatable.get(resource);
            if wanted > allocatable.saturating_sub(used)
                && serving_class(resource, &node.node, state.snapshot).is_none()
            {
                reasons.push(Reason::Insufficient { resource, wanted, used, allocatable });
            }
        }
    })
}
