//! Who owns which pods, and which objects select them.

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock},
};

use berth_core::{
    eviction::DisruptionBudget,
    model::{
        custom_workload::KNATIVE_GROUP,
        kind::{Kind, ObjectId},
        pod::TEMPLATE_HASH_LABEL,
    },
};

use super::{Owner, Phase, PodInfo, Snapshot, Workload, label_index::Selecting, service::Service};

/// The label by which a Knative Service's pods name it. Three of its kinds lie between them.
const KNATIVE_SERVICE_LABEL: &str = "serving.knative.dev/service";

type ByOwner<T> = HashMap<Arc<Owner>, Vec<T>>;
type PodsByOwner = ByOwner<Arc<PodInfo>>;

/// Each is made when it is first needed, and dropped when the snapshot changes.
#[derive(Clone, Default)]
pub(super) struct Indexes {
    /// By namespace, the unfinished pods under each owner that they have, directly or not.
    pods: OnceLock<HashMap<Arc<str>, OnceLock<PodsByOwner>>>,
    children: OnceLock<HashMap<String, ByOwner<ObjectId>>>,
    budgets: OnceLock<HashMap<String, Selecting<String>>>,
    services: OnceLock<HashMap<String, Selecting<String>>>,
}

impl Owner {
    fn id(&self, namespace: &str) -> Option<ObjectId> {
        Some(ObjectId::new(self.workload_kind()?, namespace, &self.name))
    }

    pub(crate) fn of_id(id: &ObjectId) -> Self {
        match &id.custom {
            Some(kind) => Self::new(&kind.api_version, &kind.name, &id.name),
            None => Self::of(id.kind, &id.name),
        }
    }
}

impl Snapshot {
    /// The workload that made a pod, if that is here.
    pub(crate) fn owner_of(&self, pod: &PodInfo) -> Option<&Workload> {
        self.workloads.get(&pod.owner.as_ref()?.id(&pod.namespace)?)
    }

    /// The same, as it is stored and not as a manifest would change it.
    pub(crate) fn stored_owner_of(&self, pod: &PodInfo) -> Option<&Workload> {
        let workload = self.owner_of(pod)?;
        if workload.is_proposed { self.replaced.get(&workload.id) } else { Some(workload) }
    }

    /// The DaemonSet that made a pod, if one did and is here.
    pub(crate) fn daemon_set_of(&self, pod: &PodInfo) -> Option<&Workload> {
        self.owner_of(pod).filter(|it| it.id.kind == Kind::DaemonSet)
    }

    /// What people know a pod's workload as: its Deployment, not its ReplicaSet.
    pub(crate) fn top_owner(&self, pod: &PodInfo) -> Option<Arc<Owner>> {
        let owner = pod.owner.as_ref()?;
        if let Some(workload) = self.owner_of(pod) {
            return Some(match (workload.id.kind, &workload.owner) {
                (Kind::ReplicaSet | Kind::Job, Some(above)) => above.clone(),
                _ => owner.clone(),
            });
        }
        let hash = pod.labels().get(TEMPLATE_HASH_LABEL);
        Some(match hash.and_then(|hash| owner.name.strip_suffix(hash)?.strip_suffix('-')) {
            Some(name) if pod.is_owned_by(Kind::ReplicaSet) => {
                Arc::new(Owner::of(Kind::Deployment, name))
            }
            _ => owner.clone(),
        })
    }

    pub(crate) fn top_workload(&self, pod: &PodInfo) -> Option<&Workload> {
        self.workloads.get(&self.top_owner(pod)?.id(&pod.namespace)?)
    }

    /// The object of a custom kind that a pod comes from, and that would undo a change to any
    /// workload between them.
    pub(crate) fn custom_owner(&self, pod: &PodInfo) -> Option<Arc<Owner>> {
        let top = self.top_owner(pod)?;
        let above = || self.workloads.get(&top.id(&pod.namespace)?)?.owner.clone();
        let owner =
            if top.is_custom() { top.clone() } else { above().filter(|it| it.is_custom())? };
        Some(match pod.labels().get(KNATIVE_SERVICE_LABEL) {
            Some(name) if owner.group() == KNATIVE_GROUP => {
                Arc::new(Owner::new(&owner.api_version, "Service", name))
            }
            _ => owner,
        })
    }

    /// The workloads that `parent` made.
    pub(crate) fn children<'a>(
        &'a self,
        parent: &ObjectId,
    ) -> impl Iterator<Item = &'a Workload> + use<'a> {
        let index = self.indexes.children.get_or_init(|| {
            let mut all: HashMap<_, ByOwner<_>> = HashMap::new();
            for workload in self.workloads.values().filter(|it| it.id.kind != Kind::Custom) {
                let custom = self
                    .custom_owner(&workload.template)
                    .filter(|it| Some(it) != workload.owner.as_ref());
                for owner in workload.owner.clone().into_iter().chain(custom) {
                    let by_owner = all.entry(workload.id.namespace.clone()).or_default();
                    by_owner.entry(owner).or_default().push(workload.id.clone());
                }
            }
            all
        });
        let ids = index.get(&parent.namespace).and_then(|it| it.get(&Owner::of_id(parent)));
        ids.into_iter().flatten().filter_map(|id| self.workloads.get(id))
    }

    /// The unfinished pods that come from an object, directly or not.
    pub(crate) fn pods_under(&self, namespace: &str, owner: &Owner) -> &[Arc<PodInfo>] {
        let namespaces = self.indexes.pods.get_or_init(|| {
            let runs = self.pods.chunk_by(|a, b| a.namespace == b.namespace);
            runs.filter_map(|it| Some((it.first()?.namespace.clone(), OnceLock::new()))).collect()
        });
        let Some(by_owner) = namespaces.get(namespace) else { return &[] };
        let by_owner = by_owner.get_or_init(|| {
            let mut all = ByOwner::new();
            let are_alike = |a: &Arc<PodInfo>, b: &Arc<PodInfo>| {
                a.owner == b.owner && Arc::ptr_eq(&a.metadata, &b.metadata)
            };
            for replicas in self.pods_in(namespace).chunk_by(are_alike) {
                let Some(first) = replicas.first() else { continue };
                let owners = [first.owner.clone(), self.top_owner(first), self.custom_owner(first)];
                let mut owners: Vec<_> = owners.into_iter().flatten().collect();
                owners.dedup();
                for owner in owners {
                    let pods = replicas.iter().filter(|pod| pod.phase != Phase::Finished);
                    all.entry(owner).or_default().extend(pods.cloned());
                }
            }
            all
        });
        by_owner.get(owner).map_or(&[], Vec::as_slice)
    }

    /// The pods of a workload, or on a node, that have neither finished nor been deleted.
    pub(crate) fn pods_of(&self, id: &ObjectId) -> Vec<&Arc<PodInfo>> {
        let mut pods: Vec<_> = match id.kind {
            Kind::Pod => self.pod(&id.namespace, &id.name).into_iter().collect(),
            Kind::Node => {
                self.pods.iter().filter(|it| it.node.as_deref() == Some(&id.name)).collect()
            }
            _ => self.pods_under(&id.namespace, &Owner::of_id(id)).iter().collect(),
        };
        pods.retain(|pod| pod.is_active());
        pods
    }

    /// The unfinished pods with the same top owner as this one, which need not be among them.
    pub(crate) fn siblings(&self, pod: &PodInfo) -> &[Arc<PodInfo>] {
        self.top_owner(pod).map_or(&[], |owner| self.pods_under(&pod.namespace, &owner))
    }

    /// The PodDisruptionBudgets that select a pod, in order of name.
    pub(crate) fn budgets_of(&self, pod: &PodInfo) -> Vec<&DisruptionBudget> {
        let index = self.indexes.budgets.get_or_init(|| {
            let all = self.budgets.iter().map(|(namespace, all)| {
                let selectors =
                    all.iter().filter_map(|(name, it)| Some((name.clone(), it.selector()?)));
                (namespace.clone(), Selecting::new(selectors))
            });
            all.collect()
        });
        let names =
            index.get(&*pod.namespace).into_iter().flat_map(|it| it.candidates(pod.labels()));
        let budgets = names.filter_map(|name| self.budgets.get(&*pod.namespace)?.get(name));
        budgets.filter(|it| it.selects(pod.labels())).collect()
    }

    /// The Services that select a pod, in order of name.
    pub(super) fn services_of(&self, pod: &PodInfo) -> Vec<(&String, &Service)> {
        let index = self.indexes.services.get_or_init(|| {
            let all = self.services.iter().map(|(namespace, all)| {
                (
                    namespace.clone(),
                    Selecting::new(all.iter().map(|(name, it)| (name.clone(), &it.selector))),
                )
            });
            all.collect()
        });
        let names =
            index.get(&*pod.namespace).into_iter().flat_map(|it| it.candidates(pod.labels()));
        let services =
            names.filter_map(|name| self.services.get(&*pod.namespace)?.get_key_value(name));
        services.filter(|(_, it)| it.selector.matches(pod.labels())).collect()
    }
}
