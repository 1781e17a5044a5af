//! The hooks that pools and the ClusterPlacement need.

use berth_api::{
    cluster::PinnedAction,
    pool::{DaemonSets, Mode},
};

use super::{Condition, MAX_REGIONS, Region, Registration, cut_one, region, within};
use crate::{catalog::Policies, selector::Selector};

/// `selected` is where a mutating hook is called anyway, and that call does all there is to do.
pub(super) fn register(
    registration: &mut Registration,
    policies: &Policies,
    allowed: &Region,
    selected: &[Region],
) {
    let Registration { hooks, validating, .. } = registration;
    let in_namespaces =
        |it: &Selector| Region { namespaces: it.clone(), pods: Selector::default() };
    let unselected = |regions: &[Region]| -> Vec<_> {
        regions.iter().flat_map(|it| cut_one(it.clone(), selected, 2)).collect()
    };
    let pools = || policies.pools.values().filter_map(|pool| pool.usable());

    for pool in pools() {
        let Some(access) = &pool.access else { continue };
        let outside = Region::default().minus(&in_namespaces(&access.namespaces));
        let taints: Vec<_> = pool.sure_barriers().cloned().collect();
        hooks.extend(within(allowed, &unselected(&outside), &Condition::Fence(taints.clone())));
        validating.extend(within(
            allowed,
            &outside,
            &Condition::Access(taints.clone(), access.failure_policy),
        ));
        if access.daemon_sets == DaemonSets::Deny {
            validating.extend(within(allowed, &outside, &Condition::DaemonSetAccess(taints)));
        }
    }
    if let Some((action, namespaces)) =
        policies.cluster.as_ref().and_then(|it| it.pinned_pods.as_ref())
    {
        let checked = [in_namespaces(namespaces)];
        match action {
            PinnedAction::UseScheduler => {
                hooks.extend(within(allowed, &unselected(&checked), &Condition::Unpin));
            }
            PinnedAction::Warn | PinnedAction::Deny => {
                validating.extend(within(allowed, &checked, &Condition::Pinned));
            }
        }
    }

    // The API server ignores a hook's namespace selector for these cluster-scoped objects.
    let tainting =
        pools().filter(|pool| pool.mode == Mode::Manage && pool.taints().next().is_some());
    let nodes = tainting
        .map(|pool| Region { namespaces: Selector::default(), pods: pool.selector.clone() });
    hooks.extend(within(allowed, &region::cover(nodes, MAX_REGIONS), &Condition::JoiningNode));
    validating.extend(within(allowed, &[Region::default()], &Condition::PolicyChange));
}
