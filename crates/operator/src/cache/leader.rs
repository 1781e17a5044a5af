//! The caches of the leader's controllers. Each runs only while something holds it, and the eviction
//! webhook holds that of pods on every replica.

use std::{collections::BTreeMap, future, io, sync::Arc, thread};

use berth_client::{
    list::UNFINISHED,
    nodes::{StoredNode, Versioned},
};
use berth_core::{
    autoscale::Exit,
    eviction::DisruptionBudget,
    model::{kind::Kind, pod::Pod},
};
use k8s_openapi::{
    NamespaceResourceScope,
    api::{core::v1::ConfigMap, node::v1::RuntimeClass, policy::v1::PodDisruptionBudget},
};
use kube::{Api, Client, Resource, core::PartialObjectMeta};
use tokio::{
    runtime::{self, Handle},
    sync::{mpsc, watch},
};

use super::{
    Cache, OnDemand, Watchable,
    deployments::{CachedDeployment, StoredAutoscaler, StoredDeployment},
    interner::Interner,
    own_namespace::{self, OwnDeployment, OwnPod},
    pods::{CachedPod, PodCompactor, StoredPod},
    refusals::{self, FAILED_CREATE, PodRefusal},
    templates::{
        StoredDaemonSet, StoredJob, StoredReplicaSet, StoredReplicationController,
        StoredStatefulSet,
    },
};
use crate::config::Config;

/// Every pod in the cluster. One that has finished is `None`.
pub(crate) type Pods = Cache<Option<Arc<CachedPod>>>;

/// The pod template of each workload of one kind.
pub(crate) type Templates = Cache<Arc<Pod>>;

/// The latest refusals of workloads' pods.
pub(crate) type Refusals = Cache<Option<Arc<PodRefusal>>>;

/// Every PodDisruptionBudget.
pub(crate) type Budgets = Cache<Arc<DisruptionBudget>>;

/// A pod's UID, and how its main container ended.
pub(crate) type PodExit = (Arc<str>, Exit);

/// Starts a thread for the tasks that keep something of every pod or node, so that a long list
/// delays no webhook call.
///
/// It also saves memory. malloc has an arena for each thread, and what a task frees in one is of no
/// use to it in another.
pub(crate) fn cache_runtime() -> io::Result<Handle> {
    let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
    let handle = runtime.handle().clone();
    let run = move || runtime.block_on(future::pending::<()>());
    thread::Builder::new().name("caches".to_owned()).spawn(run)?;
    Ok(handle)
}

pub(crate) struct Caches {
    client: Client,
    config: Arc<Config>,
    /// Where the watches of pods and nodes run, and the autoscaler, which tracks every pod too.
    pub(crate) cache_runtime: Handle,
    running: Running,
    exits: watch::Sender<Option<mpsc::UnboundedSender<PodExit>>>,
}

#[derive(Default)]
struct Running {
    pods: OnDemand<Option<Arc<CachedPod>>>,
    nodes: OnDemand<Versioned>,
    daemon_sets: OnDemand<Arc<Pod>>,
    replica_sets: OnDemand<Arc<Pod>>,
    replication_controllers: OnDemand<Arc<Pod>>,
    stateful_sets: OnDemand<Arc<Pod>>,
    jobs: OnDemand<Arc<Pod>>,
    deployments: OnDemand<Arc<CachedDeployment>>,
    autoscalers: OnDemand<Option<String>>,
    budgets: OnDemand<Arc<DisruptionBudget>>,
    runtime_classes: OnDemand<()>,
    refusals: OnDemand<Option<Arc<PodRefusal>>>,
    own_config_maps: OnDemand<Arc<BTreeMap<String, String>>>,
    own_deployments: OnDemand<OwnDeployment>,
    own_pods: OnDemand<OwnPod>,
}

impl Caches {
    pub(crate) fn new(client: Client, config: Arc<Config>, cache_runtime: Handle) -> Self {
        let exits = watch::Sender::new(None);
        Self { client, config, cache_runtime, running: Running::default(), exits }
    }

    /// Excluded namespaces are watched too, since a NoExecute taint evicts there as well.
    pub(crate) fn pods(&self) -> Pods {
        self.running.pods.get_or_start(|| {
            let _spawn_there = self.cache_runtime.enter();
            let mut compactor = PodCompactor::default();
            let exits = self.exits.subscribe();
            Cache::watch(self.all(), None, move |pod: StoredPod| {
                if let (Some(exit), Some(exits)) = (pod.exit(), &*exits.borrow()) {
                    let uid = pod.metadata.uid.as_deref().unwrap_or_default();
                    // Whoever asked may have stopped listening.
                    let _ = exits.send((uid.into(), exit));
                }
                compactor.compact(pod)
            })
        })
    }

    /// The same, if something else holds it.
    pub(crate) fn running_pods(&self) -> Option<Pods> {
        self.running.pods.get()
    }

    /// How pods end from now on. Each is sent before its pod leaves [`Self::pods`], where it may
    /// never be seen to finish.
    pub(crate) fn pod_exits(&self) -> mpsc::UnboundedReceiver<PodExit> {
        let (sender, receiver) = mpsc::unbounded_channel();
        self.exits.send_replace(Some(sender));
        receiver
    }

    pub(crate) fn nodes(&self) -> Cache<Versioned> {
        // A kubelet's every report changes the version, and nothing else of note.
        let is_relevant = |old: &Versioned, new: &Versioned| old.node != new.node;
        self.running.nodes.get_or_start(|| {
            let _spawn_there = self.cache_runtime.enter();
            Cache::watch_filtered(self.all::<StoredNode>(), None, Versioned::from, is_relevant)
        })
    }

    /// In every namespace, like pods.
    pub(crate) fn daemon_sets(&self) -> Templates {
        self.templates::<StoredDaemonSet>(&self.running.daemon_sets, None)
    }

    /// The other kinds that create pods.
    pub(crate) fn other_workloads(&self) -> [(Kind, Templates); 4] {
        let Running { replica_sets, replication_controllers, stateful_sets, jobs, .. } =
            &self.running;
        let allowed = || Some(self.config.allowed_namespaces());
        [
            (Kind::ReplicaSet, self.templates::<StoredReplicaSet>(replica_sets, allowed())),
            (
                Kind::ReplicationController,
                self.templates::<StoredReplicationController>(replication_controllers, allowed()),
            ),
            (Kind::StatefulSet, self.templates::<StoredStatefulSet>(stateful_sets, allowed())),
            (Kind::Job, self.templates::<StoredJob>(jobs, allowed())),
        ]
    }

    pub(crate) fn deployments(&self) -> Cache<Arc<CachedDeployment>> {
        let allowed = Some(self.config.allowed_namespaces());
        let start = || Cache::watch(self.all(), allowed, StoredDeployment::compact);
        self.running.deployments.get_or_start(start)
    }

    /// The Deployment that each HorizontalPodAutoscaler scales.
    pub(crate) fn autoscalers(&self) -> Cache<Option<String>> {
        let allowed = Some(self.config.allowed_namespaces());
        let start = || Cache::watch(self.all(), allowed, StoredAutoscaler::target);
        self.running.autoscalers.get_or_start(start)
    }

    pub(crate) fn budgets(&self) -> Budgets {
        let allowed = Some(self.config.allowed_namespaces());
        let read = |budget: PodDisruptionBudget| Arc::new(budget.into());
        self.running.budgets.get_or_start(|| Cache::watch(self.all(), allowed, read))
    }

    pub(crate) fn runtime_classes(&self) -> Cache<()> {
        let api = self.all::<PartialObjectMeta<RuntimeClass>>();
        self.running.runtime_classes.get_or_start(|| Cache::watch(api, None, drop))
    }

    pub(crate) fn refusals(&self) -> Refusals {
        let start = || Cache::watch(self.all(), Some(FAILED_CREATE.to_owned()), refusals::read);
        self.running.refusals.get_or_start(start)
    }

    pub(crate) fn own_config_maps(&self) -> Cache<Arc<BTreeMap<String, String>>> {
        let data = |map: ConfigMap| Arc::new(map.data.unwrap_or_default());
        self.running.own_config_maps.get_or_start(|| Cache::watch(self.own(), None, data))
    }

    pub(crate) fn own_deployments(&self) -> Cache<OwnDeployment> {
        let start = || Cache::watch(self.own(), None, own_namespace::deployment);
        self.running.own_deployments.get_or_start(start)
    }

    /// Apart from [`Self::pods`], so that a SchedulerPolicy alone costs no watch of the whole cluster.
    pub(crate) fn own_pods(&self) -> Cache<OwnPod> {
        let unfinished = Some(UNFINISHED.to_owned());
        let start = || Cache::watch(self.own(), unfinished, own_namespace::pod);
        self.running.own_pods.get_or_start(start)
    }

    fn templates<K: Watchable + Into<Pod>>(
        &self,
        cache: &OnDemand<Arc<Pod>>,
        fields: Option<String>,
    ) -> Templates {
        let mut templates = Interner::default();
        let intern = move |workload: K| templates.intern(workload.into());
        cache.get_or_start(|| Cache::watch(self.all(), fields, intern))
    }

    fn all<K: Resource<DynamicType = ()>>(&self) -> Api<K> {
        Api::all(self.client.clone())
    }

    fn own<K: Resource<DynamicType = (), Scope = NamespaceResourceScope>>(&self) -> Api<K> {
        Api::namespaced(self.client.clone(), &self.config.namespace)
    }
}
