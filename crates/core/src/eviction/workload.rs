//! A workload and its pods at one moment, as far as a move depends on them.

use berth_api::names::{PREVIOUS_COST_ANNOTATION, REPLACES_LABEL};
use k8s_openapi::{
    api::core::v1::{Pod, PodCondition},
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
    jiff::Timestamp,
};

use super::{DisruptionBudget, NoSurge, Surge, request::EvictionRequest};
use crate::model::pod::TEMPLATE_HASH_LABEL;

/// The workload of the pod that is to move.
#[derive(Clone, Debug, PartialEq)]
pub struct Workload {
    /// As `kind/name`.
    pub name: String,
    /// How many pods it wants.
    pub replicas: usize,
    /// How many the pod's own controller wants. That is fewer in a Deployment's rollout.
    pub revision_replicas: usize,
    /// Whether it may have extra pods.
    pub surge: Result<Surge, NoSurge>,
    /// Its pods, replacements included.
    pub pods: Vec<Replica>,
    /// The budgets that select the pod.
    pub budgets: Vec<DisruptionBudget>,
    /// A Service that has the pod, and does not send to its replacement yet.
    pub missing_service: Option<String>,
}

/// One of a workload's pods.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Replica {
    /// Its name.
    pub name: String,
    /// Its UID.
    pub uid: String,
    /// Its node.
    pub node: Option<String>,
    /// How far it has come.
    pub state: PodState,
    /// What it is to the workload.
    pub role: Role,
    /// Whether a move has given it the lowest deletion cost.
    pub is_marked: bool,
    /// The eviction that the webhook holds for it.
    pub request: Option<EvictionRequest>,
}

/// How far a pod has come.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PodState {
    /// The scheduler finds no node for it.
    Unschedulable {
        /// Since when.
        since: Timestamp,
        /// The scheduler's message.
        why: String,
    },
    /// It is not Ready, with the kubelet's reason if there is one.
    NotReady(Option<String>),
    /// It has been Ready since then.
    Ready(Timestamp),
    /// It has ended, and has not been deleted.
    Finished,
    /// It has been deleted.
    Terminating,
}

/// What a pod is to a workload.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Role {
    /// The moving pod's own controller counts it.
    Member,
    /// Another of the Deployment's ReplicaSets does.
    OtherRevision,
    /// No controller does yet.
    Replacement {
        /// The UID of the pod that it is for.
        of: String,
    },
}

/// What tells a workload's pods from others that its selector matches too.
#[derive(Clone, Copy, Debug)]
pub struct Owners<'a> {
    /// The UID of the moving pod's controller, unless that has gone.
    pub controller: Option<&'a str>,
    /// The name of its Deployment, if it has one.
    pub deployment: Option<&'a str>,
}

impl Role {
    fn of(pod: &ObjectMeta, owners: Owners) -> Option<Self> {
        let label = |key| pod.labels.as_ref()?.get(key);
        let hash = label(TEMPLATE_HASH_LABEL);
        let revision = owners.deployment.zip(hash).map(|(name, hash)| format!("{name}-{hash}"));
        let mut references = pod.owner_references.iter().flatten();
        if let (Some(of), None) = (label(REPLACES_LABEL), hash) {
            Some(Self::Replacement { of: of.clone() })
        } else if references.clone().any(|it| Some(it.uid.as_str()) == owners.controller) {
            Some(Self::Member)
        } else {
            references.any(|it| Some(&it.name) == revision.as_ref()).then_some(Self::OtherRevision)
        }
    }
}

impl Replica {
    /// Reads a pod, if it is one of the workload's.
    pub fn new(pod: &Pod, owners: Owners) -> Option<Self> {
        let metadata = &pod.metadata;
        let annotations = metadata.annotations.as_ref();
        Some(Self {
            name: metadata.name.clone().unwrap_or_default(),
            uid: metadata.uid.clone().unwrap_or_default(),
            node: pod.spec.as_ref().and_then(|it| it.node_name.clone()),
            state: PodState::of(pod),
            role: Role::of(metadata, owners)?,
            request: EvictionRequest::of(metadata),
            is_marked: annotations.is_some_and(|it| it.contains_key(PREVIOUS_COST_ANNOTATION)),
        })
    }

    /// Whether it has neither ended nor been deleted.
    pub fn is_active(&self) -> bool {
        !matches!(self.state, PodState::Finished | PodState::Terminating)
    }

    /// Whether it is Ready, and not on its way out.
    pub fn is_ready(&self) -> bool {
        matches!(self.state, PodState::Ready(_))
    }

    fn is_replacement(&self) -> bool {
        matches!(self.role, Role::Replacement { .. })
    }
}

impl PodState {
    fn of(pod: &Pod) -> Self {
        if pod.metadata.deletion_timestamp.is_some() {
            return Self::Terminating;
        }
        let Some(status) = &pod.status else { return Self::NotReady(None) };
        if matches!(status.phase.as_deref(), Some("Succeeded" | "Failed")) {
            return Self::Finished;
        }
        let condition = |kind: &str, value: &str| {
            status.conditions.iter().flatten().find(|it| it.type_ == kind && it.status == value)
        };
        let since =
            |it: &PodCondition| it.last_transition_time.as_ref().map(|it| it.0).unwrap_or_default();
        if let Some(ready) = condition("Ready", "True") {
            return Self::Ready(since(ready));
        }
        if let Some(unscheduled) = condition("PodScheduled", "False") {
            // What follows the first sentence is about preemption.
            let why = unscheduled.message.as_deref().and_then(|it| it.split(". ").next());
            return Self::Unschedulable {
                since: since(unscheduled),
                why: why.unwrap_or("Pending").to_owned(),
            };
        }
        let containers = [&status.init_container_statuses, &status.container_statuses];
        let mut reasons = containers.into_iter().flatten().flatten().filter_map(|it| {
            let reason = it.state.as_ref()?.waiting.as_ref()?.reason.as_deref()?;
            let is_usual = ["ContainerCreating", "PodInitializing"].contains(&reason);
            (!is_usual).then(|| reason.to_owned())
        });
        Self::NotReady(reasons.next())
    }
}

impl Workload {
    /// The pod with this UID, unless it has ended or been deleted.
    pub fn active_pod(&self, uid: &str) -> Option<&Replica> {
        self.pods.iter().find(|it| it.uid == uid && it.is_active())
    }

    /// The replacement for the pod with this UID, unless that has been deleted.
    pub fn replacement_of(&self, uid: &str) -> Option<&Replica> {
        let is_for_it =
            |it: &&Replica| matches!(&it.role, Role::Replacement { of, .. } if of == uid);
        self.pods.iter().filter(is_for_it).find(|it| it.state != PodState::Terminating)
    }

    /// The pods that the moving pod's controller counts.
    pub(super) fn members(&self) -> impl Iterator<Item = &Replica> {
        self.pods.iter().filter(|it| it.role == Role::Member && it.is_active())
    }

    pub(super) fn replacements(&self) -> usize {
        self.pods.iter().filter(|it| it.is_replacement() && it.is_active()).count()
    }

    /// As the pod with this UID sees it: another whose turn it is to be evicted counts as down.
    pub(super) fn health(&self, uid: &str, now: Timestamp) -> Health {
        let has_turn =
            |pod: &Replica| pod.request.as_ref().is_some_and(|it| it.may_take_effect(now));
        let counts = |pod: &&Replica| {
            pod.is_ready() && !pod.is_replacement() && (pod.uid == uid || !has_turn(pod))
        };
        Health { ready: self.pods.iter().filter(counts).count(), wanted: self.replicas }
    }
}

/// How many of a workload's pods are Ready, and how many should be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Health {
    /// Those that are Ready.
    pub ready: usize,
    /// Those that should be.
    pub wanted: usize,
}

/// How much of a workload may be down.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// How many of its pods, whoever took them down.
    pub max_unavailable: usize,
    /// Whether all of them may be.
    pub allow_outage: bool,
}

/// Why a Ready pod may not stop before its replacement runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unavailable {
    /// It is its workload's only replica.
    OnlyReplica,
    /// Too many of the others are down.
    OthersDown,
}

impl Health {
    /// Whether one more of the Ready pods may stop.
    pub fn can_spare_one(self, limits: Limits) -> Result<(), Unavailable> {
        let is_last = self.ready <= 1 && !limits.allow_outage;
        if is_last && self.wanted <= 1 {
            Err(Unavailable::OnlyReplica)
        } else if is_last || self.wanted.saturating_sub(self.ready) >= limits.max_unavailable {
            Err(Unavailable::OthersDown)
        } else {
            Ok(())
        }
    }
}
