//! Workloads, and the templates that their pods come from.

use std::sync::Arc;

use berth_api::names::DEPLOYMENT;
use berth_core::{
    eviction::{Health, NoSurge},
    model::{
        kind::{Kind, ObjectId},
        pod::TEMPLATE_HASH_LABEL,
    },
};

use super::{NotChecked, Owner, Phase, PodInfo, Snapshot, storage::Volume};

const REVISION_LABEL: &str = "controller-revision-hash";

/// Stands for a hash that a controller has yet to choose.
const UNKNOWN_VALUE: &str = "new";

impl PodInfo {
    pub(crate) fn id(&self) -> ObjectId {
        ObjectId::new(Kind::Pod, &self.namespace, &self.name)
    }
}

/// A workload, by its namespace and as its pods name it.
pub(crate) type WorkloadKey = (Arc<str>, Arc<Owner>);

/// A workload, or a pod in a manifest.
#[derive(Clone, Debug)]
pub(crate) struct Workload {
    pub(crate) id: ObjectId,
    pub(crate) uid: String,
    pub(crate) owner: Option<Arc<Owner>>,
    /// With a StatefulSet's claims, which lack their ordinal.
    pub(crate) template: PodInfo,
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
    /// Whether its own pods may come from an earlier template.
    pub(crate) may_have_older_pods: bool,
    /// The message of its `ReplicaFailure` condition.
    pub(crate) failure: Option<String>,
    /// Whether it comes from a manifest that has not been applied.
    pub(crate) is_proposed: bool,
}

impl Workload {
    /// One that has only a template, and no way to roll out another.
    pub(super) fn of_template(id: ObjectId, template: PodInfo, replicas: usize) -> Self {
        Self {
            id,
            uid: String::new(),
            owner: None,
            template,
            replicas,
            first_ordinal: 0,
            rollout: Rollout::Never,
            max_unavailable: 0,
            max_surge: Err(NoSurge::NotADeployment),
            is_rolling_out: false,
            may_have_older_pods: false,
            failure: None,
            is_proposed: false,
        }
    }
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
                pod.with_label(TEMPLATE_HASH_LABEL, hash.map_or(UNKNOWN_VALUE, String::as_str))
            }
            Kind::StatefulSet => {
                let ordinal = workload.first_ordinal.saturating_add(index).to_string();
                let name = format!("{}-{ordinal}", pod.name);
                pod.name.clone_from(&name);
                for volume in &mut pod.volumes {
                    if let Volume::Claim { name, template: Some(template) } = volume {
                        *name = format!("{name}-{}", pod.name);
                        Arc::make_mut(template).name.clone_from(name);
                    }
                }
                let is_current = !workload.is_proposed && !workload.is_rolling_out;
                let sibling = self.siblings(&pod).first().filter(|_| is_current);
                let revision = sibling.and_then(|it| it.labels().get(REVISION_LABEL));
                pod.with_label("statefulset.kubernetes.io/pod-name", &name)
                    .with_label("apps.kubernetes.io/pod-index", &ordinal)
                    .with_label(REVISION_LABEL, revision.map_or(UNKNOWN_VALUE, String::as_str))
            }
            Kind::Job | Kind::CronJob => {
                let suffix = if workload.id.kind == Kind::CronJob { "-next" } else { "" };
                let name = format!("{}{suffix}", pod.name);
                // The API server writes these into a Job's template, so a stored one has them.
                for (key, value) in [
                    ("batch.kubernetes.io/job-name", name.as_str()),
                    ("job-name", &name),
                    ("batch.kubernetes.io/controller-uid", &name),
                    ("controller-uid", &name),
                ] {
                    if !pod.labels().contains_key(key) {
                        pod = pod.with_label(key, value);
                    }
                }
                pod
            }
            _ => pod,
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
        let mut next =
            PodInfo { phase: Phase::Planned, resizing: None, report: None, ..pod.unbound() };
        if let Some(Workload { template, .. }) = self.owner_of(pod) {
            next.spec = template.spec.clone();
            next.node.clone_from(&template.node);
            next.origin = template.origin.clone();
        }
        next
    }
}
