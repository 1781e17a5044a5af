//! A cluster at one moment, as much of it as placement depends on.
//!
//! A [`Loader`] builds one from Kubernetes' JSON, whether that comes from the API server or a file.

mod budget;
mod coverage;
mod decode;
pub(crate) mod devices;
mod event;
mod label_index;
mod node;
mod node_pool;
mod not_found;
mod owners;
mod pod;
mod quota;
mod redact;
mod report;
mod resources;
mod service;
mod spec;
pub(crate) mod storage;
mod workload;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use berth_core::{
    eviction::DisruptionBudget,
    model::{
        kind::{Kind, ObjectId},
        listing::Coverage,
        namespace::Namespace,
        node::Node,
        release::Release,
        selector::Labels,
    },
    policy::catalog::Policies,
};
use k8s_openapi::api::{core::v1::LimitRangeItem, node::v1::RuntimeClass};

pub(crate) use budget::DisruptionTracker;
pub use coverage::NotChecked;
pub use decode::{LoadError, Loader};
pub(crate) use event::Event;
pub(crate) use label_index::{LabelIndex, SelectorIndex};
pub(crate) use node::{NodeRule, SnapshotNode};
pub(crate) use node_pool::NodePool;
pub use not_found::NotFound;
pub use pod::PodInfo;
pub(crate) use pod::{EvictionMarks, LocalVolume, Origin, Owner, Phase, Protection, TemplateKey};
pub(crate) use quota::{OverQuota, QuotaLedger};
pub use redact::Redactor;
pub(crate) use report::{ContainerWait, PodReport};
pub(crate) use resources::{Resource, Resources};
pub use spec::SchedulerFields;
pub(crate) use spec::{CompiledSpec, HostPort, PodClaim, PodTerm, WrittenSpec};
pub(crate) use workload::{Rollout, Workload, WorkloadKey};

/// A cluster, or the part of it that could be read.
#[derive(Clone, Default)]
pub struct Snapshot {
    pub(crate) nodes: BTreeMap<String, Arc<SnapshotNode>>,
    /// In order of namespace and name.
    pub(crate) pods: Vec<Arc<PodInfo>>,
    pub(crate) namespaces: BTreeMap<String, Labels>,
    pub(crate) workloads: BTreeMap<ObjectId, Workload>,
    /// The stored workloads whose place in `workloads` a manifest has taken.
    replaced: BTreeMap<ObjectId, Workload>,
    pub(crate) storage: storage::Storage,
    pub(crate) devices: devices::Devices,
    pub(crate) node_pools: BTreeMap<String, NodePool>,
    pub(crate) budgets: Namespaced<DisruptionBudget>,
    services: Namespaced<service::Service>,
    quotas: Namespaced<quota::Quota>,
    pub(crate) limit_ranges: Namespaced<Vec<LimitRangeItem>>,
    pub(crate) runtime_classes: BTreeMap<String, RuntimeClass>,
    pub(crate) priority_classes: BTreeMap<String, PriorityClass>,
    events: event::Events,
    /// The configurations whose webhooks change pods, with the namespaces that all of them skip.
    pub(crate) webhooks: BTreeMap<String, BTreeSet<String>>,
    pub(crate) policies: Policies,
    /// The schedulers that have a SchedulerPolicy.
    pub(crate) schedulers: BTreeMap<String, Scheduler>,
    /// The version of the layout, if `berth snapshot` wrote it and so kept only some fields.
    pub(crate) layout: Option<u64>,
    indexes: owners::Indexes,
    /// The replacements that no ReplicaSet has adopted, by the UID of the pod that each is for.
    spares: HashMap<String, Arc<PodInfo>>,
    release: Option<Release>,
    coverage: BTreeMap<Kind, Coverage>,
}

/// Objects by namespace and name.
pub(crate) type Namespaced<T> = BTreeMap<String, BTreeMap<String, T>>;

#[derive(Clone, Copy, Debug)]
pub(crate) struct PriorityClass {
    pub(crate) value: i32,
    pub(crate) is_default: bool,
    pub(crate) never_preempts: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Scheduler {
    /// Whether its filters may differ from the defaults. A preset changes only scores.
    pub(crate) may_filter: bool,
    pub(crate) is_down: bool,
    pub(crate) is_accepted: bool,
}

impl Snapshot {
    /// The cluster's version, which kubectl's output and a version 1 snapshot do not record.
    pub fn release(&self) -> Option<Release> {
        self.release
    }

    /// Whether the API server drops a new pod's `spec.resources`. Their feature gate is off by
    /// default before 1.34, and a stored pod that has them shows that it was turned on.
    pub(crate) fn drops_pod_resources(&self) -> bool {
        self.release.is_some_and(|it| it < Release(34))
            && self.pods.iter().all(|it| it.placement().resources.is_none())
    }

    pub(crate) fn namespace<'a>(&'a self, name: &'a str) -> Namespace<'a> {
        Namespace { name, labels: self.namespaces.get(name) }
    }

    /// Every node's taints and labels, in order of name.
    pub fn nodes(&self) -> impl Iterator<Item = &Node> + Clone {
        self.nodes.values().map(|it| &it.object)
    }

    /// Berth's resources.
    pub fn policies(&self) -> &Policies {
        &self.policies
    }

    /// The value that each Deployment gives a variable, if it is one that snapshots keep.
    pub fn values_of<'a>(
        &'a self,
        variable: &'a str,
    ) -> impl Iterator<Item = (&'a ObjectId, &'a str)> {
        let deployments = self.workloads.values().filter(|it| it.id.kind == Kind::Deployment);
        deployments.filter_map(move |it| {
            let containers = it.template.placement().containers.iter().flatten();
            let mut variables = containers.flat_map(|it| it.env.iter().flatten());
            let set = variables.rfind(|it| it.name.as_deref() == Some(variable))?;
            Some((&it.id, set.value.as_deref()?))
        })
    }

    /// Every pod, in order of namespace and name.
    pub fn pods(&self) -> impl Iterator<Item = &Arc<PodInfo>> + Clone {
        self.pods.iter()
    }

    pub(crate) fn pods_in(&self, namespace: &str) -> &[Arc<PodInfo>] {
        let start = self.pods.partition_point(|pod| *pod.namespace < *namespace);
        let end = self.pods.partition_point(|pod| *pod.namespace <= *namespace);
        &self.pods[start..end]
    }

    pub(crate) fn pod(&self, namespace: &str, name: &str) -> Option<&Arc<PodInfo>> {
        let pods = self.pods_in(namespace);
        pods.get(pods.binary_search_by(|pod| pod.name.as_str().cmp(name)).ok()?)
    }

    /// The volume whose data a pod's replacement would lack. A secondary scheduler keeps only its
    /// last known good configuration in one, which is its policy's own while that is accepted.
    pub(crate) fn local_data<'a>(&self, pod: &'a PodInfo) -> Option<&'a (LocalVolume, String)> {
        let policy = pod.scheduler_policy().and_then(|name| self.schedulers.get(name));
        pod.local_volume().filter(|_| !policy.is_some_and(|it| it.is_accepted))
    }

    /// Whether any pod is a replacement that no ReplicaSet has adopted.
    pub fn has_spares(&self) -> bool {
        !self.spares.is_empty()
    }

    /// The replacement that a move has started for a pod.
    pub(crate) fn spare_for(&self, pod: &PodInfo) -> Option<&Arc<PodInfo>> {
        self.spares.get(&pod.uid)
    }

    /// What the pods and the templates in `namespace`, or anywhere, need.
    pub fn needs_in(&self, namespace: Option<&str>) -> Needs {
        let templates = self.workloads.values().map(|it| &it.template);
        let all = self.pods.iter().map(Arc::as_ref).chain(templates);
        Needs::of(all.filter(|pod| namespace.is_none_or(|name| *name == *pod.namespace)))
    }

    /// What some pods, workloads with their pods, or the pods on some nodes need.
    pub fn needs_of(&self, ids: &[ObjectId]) -> Needs {
        let templates = ids.iter().filter_map(|id| Some(&self.workloads.get(id)?.template));
        let pods = ids.iter().flat_map(|id| self.pods_of(id)).map(Arc::as_ref);
        Needs::of(templates.chain(pods))
    }
}

/// Which kinds that are read only on demand some pods depend on.
#[derive(Clone, Copy, Debug, Default)]
pub struct Needs {
    /// Those of [`Kind::STORAGE`].
    pub storage: bool,
    /// Those of [`Kind::DEVICES`].
    pub devices: bool,
}

impl Needs {
    fn of<'a>(pods: impl Iterator<Item = &'a PodInfo>) -> Self {
        pods.fold(Self::default(), |needs, pod| Self {
            storage: needs.storage || !pod.volumes.is_empty(),
            devices: needs.devices
                || !pod.device_claims().is_empty()
                || pod.extended_resources().next().is_some(),
        })
    }

    /// The kinds.
    pub fn kinds(self) -> impl Iterator<Item = Kind> {
        let storage = if self.storage { Kind::STORAGE } else { &[] };
        let devices = if self.devices { Kind::DEVICES } else { &[] };
        storage.iter().chain(devices).copied()
    }
}
