//! Judging the cluster after an eviction.

use std::sync::Arc;

use crate::snapshot::{Origin, Pod, Snapshot};

/// Whether an evicted pod's owner has as many Ready pods `now` as it had before.
///
/// A pod that was for its node alone may rightly be gone for good.
pub fn is_replaced(evicted: &Pod, before: &Snapshot, now: &Snapshot) -> bool {
    let ready = |snapshot: &Snapshot| {
        snapshot
            .pods_in(&evicted.namespace)
            .iter()
            .filter(|it| it.owner == evicted.owner && it.is_ready())
            .count()
    };
    evicted.is_daemon()
        || evicted.is_pinned()
        || evicted.runs_to_completion()
        || ready(now) >= ready(before)
}

/// The pod in `now` that has been pinned to a node in place of `evicted`, with its creator.
pub fn came_back<'a>(
    evicted: &Pod,
    before: &Snapshot,
    now: &'a Snapshot,
) -> Option<(&'a Pod, String)> {
    let owner_kind = |pod: &'_ Pod| pod.owner.as_ref().map(|it| it.kind.clone());
    let is_it = |pod: &&Arc<Pod>| {
        pod.node == evicted.node
            && pod.is_active()
            && pod.origin != Origin::Scheduled
            && (pod.name == evicted.name || owner_kind(pod) == owner_kind(evicted))
            && before.pod(&pod.namespace, &pod.name).is_none_or(|it| it.uid != pod.uid)
    };
    now.pods_in(&evicted.namespace).iter().find(is_it).map(|pod| (&**pod, pod.creator()))
}
