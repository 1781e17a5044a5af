//! A cluster at one moment, as much of it as placement depends on.
//!
//! A [`Loader`] builds one from Kubernetes' JSON, whether that comes from the API server or a file.

mod budget;
mod coverage;
mod decode;
mod node;
mod not_found;
mod pod;
mod quota;
mod redact;
mod resources;
mod service;
mod spec;
pub(crate) mod storage;
mod workload;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::{Arc, OnceLock},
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
pub(crate) use node::{NodeRule, SnapshotNode};
pub use not_found::NotFound;
pub use pod::PodInfo;
pub(crate) use pod::{LocalVolume, Origin, Owner, Phase, Protection, TemplateKey};
pub use redact::Redactor;
pub(crate) use resources::{Resource, Resources};
pub use spec::SchedulerFields;
pub(crate) use spec::{CompiledSpec, HostPort, PodTerm, WrittenSpec};
pub(crate) use workload::{Rollout, Workload};

/// A cluster, or the part of it that could be read.
#[derive(Default)]
pub struct Snapshot {
    pub(crate) nodes: BTreeMap<String, Arc<SnapshotNode>>,
    /// In order of namespace and name.
    pub(crate) pods: Vec<Arc<PodInfo>>,
    pub(crate) namespaces: BTreeMap<String, Labels>,
    pub(crate) workloads: BTreeMap<ObjectId, Workload>,
    pub(crate) storage: storage::Storage,
    pub(crate) budgets: Namespaced<DisruptionBudget>,
    services: Namespaced<service::Service>,
    quotas: Namespaced<quota::Quota>,
    pub(crate) limit_ranges: Namespaced<Vec<LimitRangeItem>>,
    pub(crate) runtime_classes: BTreeMap<String, RuntimeClass>,
    pub(crate) priority_classes: BTreeMap<String, PriorityClass>,
    /// The latest `FailedCreate` event of each workload, by UID: its time and its message.
    pub(crate) refusals: BTreeMap<String, (String, String)>,
    /// The configurations whose webhooks change pods, with the namespaces that all of them skip.
    pub(crate) webhooks: BTreeMap<String, BTreeSet<String>>,
    pub(crate) policies: Policies,
    /// The schedulers that have a SchedulerPolicy.
    pub(crate) schedulers: BTreeMap<String, Scheduler>,
    /// Whether pods lack the variables that no stored profile reads.
    pub(crate) is_redacted: bool,
    /// The pods by namespace and top owner, once some are asked for.
    by_owner: OnceLock<HashMap<OwnerKey, Vec<Arc<PodInfo>>>>,
    /// The replacements that no ReplicaSet has adopted, by the UID of the pod that each is for.
    spares: HashMap<String, Arc<PodInfo>>,
    release: Option<Release>,
    coverage: BTreeMap<Kind, Coverage>,
}

type OwnerKey = (Arc<str>, Arc<Owner>);

/// Objects by namespace and name.
pub(crate) type Namespaced<T> = BTreeMap<String, BTreeMap<String, T>>;

#[derive(Clone, Copy, Debug)]
pub(crate) struct PriorityClass {
    pub(crate) value: i32,
    pub(crate) is_default: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Scheduler {
    /// Whether its filters may differ from the defaults. A preset changes only scores.
    pub(crate) may_filter: bool,
    pub(crate) is_down: bool,
}

impl Snapshot {
    /// The cluster's version. A file does not record it.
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

    /// Whether this names a pod that has a node.
    pub fn has_node(&self, id: &ObjectId) -> bool {
        id.kind == Kind::Pod
            && self.pod(&id.namespace, &id.name).is_some_and(|it| it.node.is_some())
    }

    /// Whether any pod is a replacement that no ReplicaSet has adopted.
    pub fn has_spares(&self) -> bool {
        !self.spares.is_empty()
    }

    /// The replacement that a move has started for a pod.
    pub(crate) fn spare_for(&self, pod: &PodInfo) -> Option<&Arc<PodInfo>> {
        self.spares.get(&pod.uid)
    }

    /// Whether a pod, or a workload's template, needs storage to be placed.
    pub fn needs_storage(&self, id: &ObjectId) -> bool {
        let template = self.workloads.get(id).map(|it| &it.template);
        template
            .or(self.pod(&id.namespace, &id.name).map(Arc::as_ref))
            .is_some_and(|it| !it.volumes.is_empty())
    }

    /// Whether any pod or template in `namespace`, or anywhere, needs storage to be placed.
    pub fn uses_storage(&self, namespace: Option<&str>) -> bool {
        let templates = self.workloads.values().map(|it| &it.template);
        self.pods.iter().map(Arc::as_ref).chain(templates).any(|pod| {
            !pod.volumes.is_empty() && namespace.is_none_or(|name| *name == *pod.namespace)
        })
    }
}
