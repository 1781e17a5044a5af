//! All of Berth's resources, indexed.

mod index;

use std::{collections::BTreeMap, sync::Arc};

use self::index::Index;
use super::{
    cluster::ClusterPolicy,
    owner::Owner,
    pool::{Pool, PoolRules},
    profile::Profile,
};
use crate::model::{namespace::Namespace, selector::Labels, taint::Taint};

/// All of Berth's resources.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Policies {
    /// The profiles as written, by name. `None` stands for an invalid one.
    pub profiles: BTreeMap<String, Option<Arc<Profile>>>,
    /// The pools, by name.
    pub pools: BTreeMap<String, Arc<Pool>>,
    /// The ClusterPlacement.
    pub cluster: Option<Arc<ClusterPolicy>>,
}

impl Policies {
    /// The rules of a pool that pods can use.
    pub fn usable_pool(&self, name: &str) -> Option<&PoolRules> {
        self.pools.get(name)?.usable()
    }

    /// The resources that change nodes.
    pub(crate) fn owners(&self) -> Vec<&Owner> {
        let pools = self.pools.values().map(|pool| &pool.owner);
        pools.chain(self.cluster.iter().map(|it| &it.owner)).collect()
    }

    /// The blocking taints that managed pools want on a node with these labels.
    pub(crate) fn blocking_taints(&self, labels: &Labels) -> impl Iterator<Item = &Taint> {
        let pools = self.pools.values().filter_map(|pool| pool.managed());
        pools.filter(|pool| pool.selector.matches(labels)).flat_map(PoolRules::blocking_taints)
    }

    /// Whether controllers must write nothing but status.
    pub fn is_paused(&self) -> bool {
        self.cluster.as_ref().is_some_and(|cluster| cluster.paused)
    }
}

/// The policies, indexed so that a pod is compared with few profiles.
#[derive(Clone, Debug, Default)]
pub struct Catalog {
    policies: Policies,
    /// The profiles with their pools spelt out.
    by_name: BTreeMap<String, Option<Arc<Profile>>>,
    index: Index,
}

impl Catalog {
    /// Indexes the policies.
    pub fn new(policies: Policies) -> Self {
        let resolve = |profile: &mut Arc<Profile>| {
            let pools = profile.settings.pools.iter().map(|name| policies.usable_pool(name));
            if let Some(pools) = pools.collect::<Option<Vec<_>>>().filter(|it| !it.is_empty()) {
                *profile = Arc::new(profile.with_pools(&pools));
            }
        };
        let mut by_name = policies.profiles.clone();
        by_name.values_mut().flatten().for_each(resolve);
        let index = Index::of(by_name.values().flatten());
        Self { policies, by_name, index }
    }

    /// What this was made from.
    pub fn policies(&self) -> &Policies {
        &self.policies
    }

    /// A valid profile or a fallback, with its pools spelt out.
    pub fn profile(&self, name: &str) -> Option<&Profile> {
        self.by_name.get(name)?.as_deref()
    }

    /// The valid profiles and the fallbacks, by name.
    pub fn profiles(&self) -> impl Iterator<Item = &Profile> {
        self.by_name.values().flatten().map(Arc::as_ref)
    }

    /// Whether any profile has the eviction strategy `Surge`.
    pub fn holds_evictions(&self) -> bool {
        self.profiles().any(|it| it.surge_timeout().is_some())
    }

    /// A superset of the profiles whose selectors match, each of them once.
    pub(crate) fn candidates(&self, pod: &Labels, namespace: Namespace) -> Vec<&Profile> {
        if namespace.labels.is_none() {
            return self.profiles().collect();
        }
        self.index.candidates(pod, namespace).map(Arc::as_ref).collect()
    }
}
