//! Workloads, and the templates that their pods come from.

use std::{collections::HashMap, sync::Arc};

use berth_api::names::DEPLOYMENT;
use berth_core::{
    eviction::{Health, NoSurge},
    model::{
        kind::{Kind, ObjectId},
        pod::TEMPLATE_HASH_LABEL,
    },
};

use super::{CompiledSpec, NotChecked, Owner, Phase, PodInfo, Snapshot, storage::Volume};

impl Owner {
    fn id(&self, namespace: &str) -> Option<ObjectId> {
        let kind = self.workload_kind()?;
        Some(ObjectId { kind, namespace: namespace.to_owned(), name: self.name.clone() })
    }
}

impl PodInfo {
    pub(crate) fn id(&self) -> ObjectId {
        ObjectId { kind: Kind::Pod, namespace: self.namespace.to_string(), name: self.name.clone() }
    }
}

/// A workload, or a pod in a manifest.
#[derive(Clone, Debug)]
pub(crate) struct Workload {
    pub(crate) id: ObjectId,
    pub(crate) uid: String,
    pub(crate) owner: Option<Arc<Owner>>,
    /// With a StatefulSet's claims, which lack their ordinal.
    pub(crate) template: PodInfo,
    /// The spec of the template with what webhooks are seen to add, if they add anything.
    pub(super) injected: Option<Arc<CompiledSpec>>,
    /// How many pods it wants now. For a DaemonSet, that is what its status says.
    pub(crate) replicas: usize,
    pub(crate) first_ordinal: usize,
    pub(crate) rollout: Rollout,
    /// How many pods its rollout may take down at once.
    pub(crate) max_unavailable: usize,
    /// How many pods it may have beyond its replicas.
    pub(crate) max_surge: Result<usize, NoSurge>,
    /// Whether it has pods of an earlier template, or its controller has yet to see the latest.
    pub(crate) is_rolling_out: bool,
    /// The message of its `ReplicaFailure` condition.
    pub(crate) failure: Option<String>,
    /// Whether it comes from a manifest that has not been applied.
    pub(crate) is_proposed: bool,
}

/// What a change to a workload's template does to its pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rollout {
    /// Nothing, until they are deleted.
    Never,
    /// They are all deleted, and then replaced.
    Recreate,
    /// They are replaced a few at a time.
    Rolling,
    /// The same, but no old one goes until a new one runs.
    Surging,
}

impl Snapshot {
    /// The workload that made a pod, if that is here.
    pub(crate) fn owner_of(&self, pod: &PodInfo) -> Option<&Workload> {
        self.workloads.get(&pod.owner.as_ref()?.id(&pod.namespace)?)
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

    /// The template of Berth's own pods, if the chart is installed.
    pub(crate) fn operator(&self) -> Option<&PodInfo> {
        let is_it = |it: &&Workload| {
            let app = it.template.labels().get("app.kubernetes.io/name");
            it.id.kind == Kind::Deployment && it.id.name == DEPLOYMENT && app == Some(&it.id.name)
        };
        self.workloads.values().find(is_it).map(|it| &it.template)
    }

    /// Whether the chart is installed, and none of Berth's own pods is Ready.
    pub(crate) fn is_operator_down(&self) -> bool {
        self.operator()
            .is_some_and(|template| !self.siblings(template).iter().any(|it| it.is_ready()))
    }

    /// The workloads that `parent` made.
    pub(crate) fn children<'a>(
        &'a self,
        parent: &ObjectId,
    ) -> impl Iterator<Item = &'a Workload> + use<'a> {
        let kind = if parent.kind == Kind::CronJob { Kind::Job } else { Kind::ReplicaSet };
        let owner = Owner::of(parent.kind, &parent.name);
        let namespace = parent.namespace.clone();
        let first = ObjectId { kind, namespace: namespace.clone(), name: String::new() };
        self.workloads
            .range(first..)
            .map(|(_, workload)| workload)
            .take_while(move |it| it.id.kind == kind && it.id.namespace == namespace)
            .filter(move |it| it.owner.as_deref() == Some(&owner))
    }

    /// A workload's pods that have neither finished nor been deleted.
    pub(crate) fn pods_of(&self, id: &ObjectId) -> Vec<&Arc<PodInfo>> {
        let owner = Owner::of(id.kind, &id.name);
        let is_its = |pod: &&Arc<PodInfo>| match (id.kind, &pod.owner) {
            (Kind::Pod, _) => pod.name == id.name,
            (Kind::Deployment | Kind::CronJob, Some(direct)) => {
                // A child's name begins with its parent's, unless that had to be cut short.
                direct.name.bytes().zip(id.name.bytes()).take(40).all(|(a, b)| a == b)
                    && self.top_owner(pod).as_deref() == Some(&owner)
            }
            (_, direct) => direct.as_deref() == Some(&owner),
        };
        self.pods_in(&id.namespace).iter().filter(|pod| pod.is_active()).filter(is_its).collect()
    }

    /// The unfinished pods with the same top owner as this one, which need not be among them.
    pub(crate) fn siblings(&self, pod: &PodInfo) -> &[Arc<PodInfo>] {
        let key = |pod: &PodInfo| Some((pod.namespace.clone(), self.top_owner(pod)?));
        let by_owner = self.by_owner.get_or_init(|| {
            let mut all: HashMap<_, Vec<_>> = HashMap::new();
            for pod in self.pods.iter().filter(|pod| pod.phase != Phase::Finished) {
                if let Some(key) = key(pod) {
                    all.entry(key).or_default().push(pod.clone());
                }
            }
            all
        });
        key(pod).and_then(|key| by_owner.get(&key)).map_or(&[], Vec::as_slice)
    }

    /// How many of the pods in a pod's workload are Ready, and how many should be.
    pub(crate) fn health(&self, pod: &PodInfo) -> Health {
        let pods = self.siblings(pod);
        let ready = pods.iter().filter(|it| it.is_ready()).count();
        let wanted = match self.top_workload(pod) {
            // Its pods on nodes that it no longer wants do not make up for one that is down.
            Some(workload) if workload.id.kind == Kind::DaemonSet => {
                workload.replicas.max(pods.iter().filter(|it| it.is_active()).count())
            }
            Some(workload) => workload.replicas,
            // Of any other controller, only its pods are known.
            None => pods.len(),
        };
        Health { ready, wanted }
    }

    /// The pod that a workload would create as its replica number `index`.
    pub(crate) fn new_pod(&self, workload: &Workload, index: usize) -> PodInfo {
        let mut pod = workload.template.clone();
        match workload.id.kind {
            Kind::Deployment => {
                let is_current = |set: &&Workload| {
                    let labels =
                        set.template.labels().iter().filter(|it| it.0 != TEMPLATE_HASH_LABEL);
                    set.template.spec.written == pod.spec.written && labels.eq(pod.labels())
                };
                let current = self.children(&workload.id).find(is_current);
                let hash = current.and_then(|set| set.template.labels().get(TEMPLATE_HASH_LABEL));
                pod.with_label(TEMPLATE_HASH_LABEL, hash.map_or("new", String::as_str))
            }
            Kind::StatefulSet => {
                pod.name = format!("{}-{}", pod.name, workload.first_ordinal.saturating_add(index));
                for volume in &mut pod.volumes {
                    if let Volume::Claim { name, template: Some(template) } = volume {
                        *name = format!("{name}-{}", pod.name);
                        Arc::make_mut(template).name.clone_from(name);
                    }
                }
                pod
            }
            _ => pod,
        }
    }

    /// Learns from one pod of each workload what webhooks add to its template.
    pub(super) fn learn_injections(&mut self) {
        let samples = self.pods.chunk_by(|a, b| a.owner == b.owner && a.namespace == b.namespace);
        for pod in samples.filter_map(<[_]>::first) {
            if let Some(id) = pod.owner.as_ref().and_then(|owner| owner.id(&pod.namespace))
                && let Some(workload) = self.workloads.get_mut(&id).filter(|it| !it.is_proposed)
            {
                let whole = workload.template.spec.written.with_additions_of(&pod.spec.written);
                workload.injected = whole.map(|it| Arc::new(it.into()));
            }
        }
    }

    /// Notes what was not read, of all that decides what would replace the pods here.
    pub(crate) fn note_replacement_gaps(&self, notes: &mut NotChecked) {
        let owns_a_pod = |kind: &Kind| self.pods.iter().any(|pod| pod.is_owned_by(*kind));
        let mut unread = Kind::WORKLOADS.to_vec();
        unread.retain(|kind| !self.knows(*kind) && owns_a_pod(kind));
        self.note_gaps("the templates of pods", &unread, notes);
        self.note_gaps("profiles and pools", &[Kind::PlacementProfile, Kind::PlacementPool], notes);
    }

    /// What would be created in a pod's place. Without a template, that is taken to be the same.
    pub(crate) fn successor(&self, pod: &PodInfo) -> PodInfo {
        let mut next = PodInfo { phase: Phase::Planned, resizing: None, ..pod.unbound() };
        if let Some(Workload { template, injected, .. }) = self.owner_of(pod) {
            next.spec = injected.as_ref().unwrap_or(&template.spec).clone();
            next.node.clone_from(&template.node);
            next.origin = template.origin.clone();
        }
        next
    }
}
