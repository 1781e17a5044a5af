//! Pods that run outside the pool which their profile prefers.

use std::sync::Arc;

use berth_core::policy::catalog::Policies;

use crate::{
    apiserver::ApiServer,
    audit::{Finding, FindingType, Subject},
    filters::{ClusterState, NodeInfo},
    snapshot::PodInfo,
};

/// A finding for each such pod that a scheduler placed.
pub(super) fn findings(
    state: &ClusterState,
    api_server: &ApiServer,
    namespace: Option<&str>,
) -> Vec<Finding> {
    let snapshot = state.snapshot;
    let pods = namespace.map_or(&snapshot.pods[..], |name| snapshot.pods_in(name));
    let is_movable = |pod: &&Arc<PodInfo>| {
        pod.is_active() && !pod.is_daemon() && !pod.is_pinned() && !pod.is_spare()
    };
    let finding = |pod: &Arc<PodInfo>| {
        let (profile, pools) = better_pools(pod, state.node_of(pod)?, api_server)?;
        Some(Finding {
            kind: FindingType::Fallback,
            subject: Subject::of(pod, snapshot),
            message: format!(
                "profile {profile} prefers pool {}, which has room",
                pools.join(" or ")
            ),
            profile: Some(profile.to_owned()),
            patch: None,
            pod: pod.clone(),
        })
    };
    pods.iter().filter(is_movable).filter_map(finding).collect()
}

/// A profile of the pod's, with the pools that it prefers to this node.
pub(super) fn better_pools<'a>(
    pod: &PodInfo,
    node: &NodeInfo,
    api_server: &'a ApiServer,
) -> Option<(&'a str, &'a [String])> {
    api_server.profiles(pod).into_iter().find_map(|profile| {
        let pools = profile.pools();
        let rank = pools.iter().position(|it| is_in(node, it, api_server.policies()));
        let better = &pools[..rank.unwrap_or(pools.len())];
        (!better.is_empty()).then_some((profile.name(), better))
    })
}

pub(super) fn is_in(node: &NodeInfo, pool: &str, policies: &Policies) -> bool {
    policies.usable_pool(pool).is_some_and(|it| it.selector().matches(node.node.object.labels()))
}
