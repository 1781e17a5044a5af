//! What is left in each ResourceQuota, for whether a workload can have one more pod.

use std::collections::BTreeMap;

use berth_core::model::quantity::Amount;
use k8s_openapi::api::core::v1::ResourceQuota;

use super::{PodInfo, Resource, Snapshot, resources::Exact};

/// What is left, by the quota's own names for resources.
#[derive(Clone, Debug, Default)]
pub(crate) struct Quota(BTreeMap<String, Amount>);

impl From<&ResourceQuota> for Quota {
    /// One with scopes may not apply to a pod, so it is taken to have room.
    fn from(quota: &ResourceQuota) -> Self {
        let is_scoped = quota
            .spec
            .as_ref()
            .is_some_and(|it| it.scopes.is_some() || it.scope_selector.is_some());
        let Some(status) = quota.status.as_ref().filter(|_| !is_scoped) else {
            return Self::default();
        };
        let used = Exact::of(status.used.as_ref()).0;
        let left = |(name, hard): (&str, Amount)| {
            (name.to_owned(), hard.saturating_sub(used.get(name).copied().unwrap_or(Amount::ZERO)))
        };
        Self(Exact::of(status.hard.as_ref()).0.into_iter().map(left).collect())
    }
}

impl Snapshot {
    /// A quota that has no room for a new pod, with what it is short of.
    pub(crate) fn exceeded_quota(&self, pod: &PodInfo) -> Option<(&str, &str)> {
        self.quotas.get(&*pod.namespace)?.iter().find_map(|(name, quota)| {
            let (resource, _) =
                quota.0.iter().find(|(resource, left)| exceeds(pod, resource, **left))?;
            Some((name.as_str(), resource.as_str()))
        })
    }
}

fn exceeds(pod: &PodInfo, name: &str, left: Amount) -> bool {
    if let Some(name) = name.strip_prefix("limits.") {
        let containers = pod.placement().containers.iter().flatten();
        let limits = containers
            .filter_map(|it| it.resources.as_ref()?.limits.as_ref()?.get(name)?.0.parse().ok());
        return limits.fold(Amount::ZERO, Amount::saturating_add) > left;
    }
    match Resource::named(name.trim_start_matches("requests.").trim_start_matches("count/")) {
        Resource::Pods => left < Amount::ONE,
        resource => pod.spec.requests.get(&resource) > resource.units(left),
    }
}
