//! What every replica knows, and admission decides by.

use std::{sync::Arc, time::Duration};

use berth_api::{
    cluster::ClusterPlacementStatus,
    names::CLUSTER_PLACEMENT,
    pool::PlacementPoolStatus,
    profile::{PlacementProfileStatus, SidecarFailure},
    scheduler::SchedulerPolicyStatus,
};
use berth_client::{Stored, StoredCluster, StoredPool, StoredProfile, StoredScheduler};
use berth_core::{
    eviction::request::{holding_profile, is_held_for},
    model::{namespace, selector::Labels, spec::Problems},
    policy::{
        catalog::{Catalog, Policies},
        cluster::ClusterPolicy,
        pool::Pool,
        profile::Profile,
    },
    status::profile::SchedulerProblem,
};
use berth_kube_scheduler::policy::SchedulerRules;
use k8s_openapi::api::{core::v1::Namespace, scheduling::v1::PriorityClass};
use kube::{Api, Client, api::PartialObjectMeta};
use serde::de::DeserializeOwned;
use tokio::{sync::watch, task::JoinSet};

use crate::{
    cache::{Cache, Watchable, pods::CachedPod, publish},
    sidecar_policy::SidecarPolicy,
};

/// One of Berth's resources as last seen, with its spec read as `T`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Entry<T, S> {
    pub(crate) name: String,
    pub(crate) uid: Option<String>,
    pub(crate) version: String,
    pub(crate) generation: Option<i64>,
    pub(crate) finalizers: Vec<String>,
    pub(crate) read: T,
    pub(crate) status: S,
}

pub(crate) type ProfileEntry =
    Entry<(Option<Arc<Profile>>, Option<Problems>), PlacementProfileStatus>;
pub(crate) type PoolEntry = Entry<Arc<Pool>, PlacementPoolStatus>;
pub(crate) type ClusterEntry = Entry<Arc<ClusterPolicy>, ClusterPlacementStatus>;
/// The flag says that the policy is being deleted.
pub(crate) type SchedulerEntry = Entry<(SchedulerRules, bool), SchedulerPolicyStatus>;

impl<T, S: DeserializeOwned + Default> Entry<T, S> {
    fn new<K>(read: T, stored: Stored<K>) -> Arc<Self> {
        Arc::new(Self {
            read,
            status: stored.status(),
            name: stored.metadata.name.unwrap_or_default(),
            uid: stored.metadata.uid,
            version: stored.metadata.resource_version.unwrap_or_default(),
            generation: stored.metadata.generation,
            finalizers: stored.metadata.finalizers.unwrap_or_default(),
        })
    }
}

fn watch_all<K: Watchable, T>(client: &Client, project: fn(K) -> T) -> Cache<T>
where
    T: Clone + PartialEq + Send + Sync + 'static,
{
    Cache::watch(Api::all(client.clone()), None, project)
}

#[derive(Clone)]
pub(crate) struct Policy {
    pub(crate) profiles: Cache<Arc<ProfileEntry>>,
    pub(crate) pools: Cache<Arc<PoolEntry>>,
    pub(crate) cluster: Cache<Arc<ClusterEntry>>,
    /// The three above, indexed. Unlike them, it does not change when only a count does.
    pub(crate) catalog: watch::Receiver<Option<Arc<Catalog>>>,
    /// Admission only warns by these, so it does not wait for them.
    pub(crate) schedulers: Cache<Arc<SchedulerEntry>>,
    pub(crate) namespaces: Cache<Arc<Labels>>,
    /// Whether each is the global default.
    pub(crate) priority_classes: Cache<bool>,
    pub(crate) sidecars: SidecarPolicy,
}

impl Policy {
    pub(crate) fn watch(tasks: &mut JoinSet<()>, client: &Client) -> Self {
        let (sender, catalog) = watch::channel(None);
        let (failures_sender, failures) = watch::channel(Vec::new());
        let policy = Self {
            sidecars: SidecarPolicy::watch(client, failures),
            profiles: watch_all(client, |it: StoredProfile| Entry::new(it.read(), it)),
            pools: watch_all(client, |it: StoredPool| Entry::new(it.read(), it)),
            cluster: watch_all(client, |it: StoredCluster| Entry::new(it.read(), it)),
            catalog,
            schedulers: watch_all(client, |it: StoredScheduler| {
                Entry::new((it.read(), it.metadata.deletion_timestamp.is_some()), it)
            }),
            namespaces: watch_all(client, |it: PartialObjectMeta<Namespace>| {
                Arc::new(it.metadata.labels.unwrap_or_default())
            }),
            priority_classes: watch_all(client, |it: PriorityClass| {
                it.global_default == Some(true)
            }),
        };
        tasks.spawn(policy.clone().index(sender, failures_sender));
        policy
    }

    pub(crate) fn catalog(&self) -> Option<Arc<Catalog>> {
        self.catalog.borrow().clone()
    }

    pub(crate) fn default_priority_classes(&self) -> Vec<String> {
        let defaults = self.priority_classes.read(|classes| {
            let defaults = classes.iter().filter(|(_, is_default)| **is_default);
            defaults.map(|(name, _)| name.clone()).collect()
        });
        defaults.unwrap_or_default()
    }

    /// What is known to be wrong with the scheduler that a profile names.
    pub(crate) fn scheduler_problem(&self, profile: &Profile) -> Option<SchedulerProblem> {
        let conditions = |name: &str| Some(self.schedulers.get(name)?.status.conditions.clone());
        if self.schedulers.is_synced() { SchedulerProblem::of(profile, conditions) } else { None }
    }

    /// The profile that holds a pod's evictions, and for how long.
    pub(crate) fn holder<'a>(
        &self,
        catalog: &'a Catalog,
        pod: &CachedPod,
    ) -> Option<(&'a Profile, Duration)> {
        pod.owner.as_ref().filter(|owner| is_held_for(owner.kind))?;
        let labels = self.namespaces.get(pod.namespace());
        let namespace = namespace::Namespace { name: pod.namespace(), labels: labels.as_deref() };
        holding_profile(&catalog.select(&pod.shape, namespace, pod.placement_mode).profiles)
    }

    pub(crate) fn is_synced(&self) -> bool {
        self.catalog.borrow().is_some()
            && self.namespaces.is_synced()
            && self.priority_classes.is_synced()
            && self.sidecars.is_synced_or_overdue()
    }

    /// Waits for a change to any of Berth's resources.
    pub(crate) async fn changed(&mut self) {
        tokio::select! {
            () = self.profiles.changed() => {}
            () = self.pools.changed() => {}
            () = self.cluster.changed() => {}
            () = self.schedulers.changed() => {}
            () = crate::cache::changed(&mut self.catalog) => {}
        }
    }

    async fn index(
        mut self,
        catalog: watch::Sender<Option<Arc<Catalog>>>,
        sidecar_failures: watch::Sender<Vec<SidecarFailure>>,
    ) {
        loop {
            let failures = self.profiles.read(|all| {
                all.values().flat_map(|it| it.status.sidecar_failures.iter().cloned()).collect()
            });
            publish(&sidecar_failures, failures.unwrap_or_default());
            let is_new = |policies: &Policies| {
                catalog.borrow().as_ref().is_none_or(|old| old.policies() != policies)
            };
            if let Some(policies) = self.policies().filter(is_new) {
                catalog.send_replace(Some(Arc::new(Catalog::new(policies))));
            }
            tokio::select! {
                () = self.profiles.changed() => {}
                () = self.pools.changed() => {}
                () = self.cluster.changed() => {}
            }
        }
    }

    fn policies(&self) -> Option<Policies> {
        Some(Policies {
            profiles: self.profiles.read(|all| {
                all.iter().map(|(name, it)| (name.clone(), it.read.0.clone())).collect()
            })?,
            pools: self.pools.read(|all| {
                all.iter().map(|(name, it)| (name.clone(), it.read.clone())).collect()
            })?,
            cluster: self
                .cluster
                .read(|all| all.get(CLUSTER_PLACEMENT).map(|it| it.read.clone()))?,
        })
    }
}
