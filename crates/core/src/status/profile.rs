//! A profile's status, from what has been observed.

use std::collections::BTreeMap;

use berth_api::{
    eviction::EvictionStatus,
    load::LoadStatus,
    names::DEFAULT_SCHEDULER,
    profile::{DaemonSetPatch, PlacementProfileStatus, PodCounts, PodWarning, SidecarFailure},
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};

use super::{Conditions, MAX_LISTED, READY, ready, sidecar};
use crate::{
    admission::{drift::ProfileDrift, registration::MAX_SCOPES},
    model::{pod::Pod, spec::Problems},
    policy::profile::Profile,
};

/// The condition that a profile has while its scheduler is not known to be ready.
pub const SCHEDULER_READY: &str = "SchedulerReady";

/// What one profile's pods and DaemonSets add up to.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PodSummary {
    pods: PodCounts,
    warnings: BTreeMap<String, PodWarning>,
    daemon_sets: Vec<DaemonSetPatch>,
}

impl PodSummary {
    /// Counts the pod `namespace/name`.
    pub fn add_pod(&mut self, pod: &str, profile_drift: &ProfileDrift) {
        *(if profile_drift.stale { &mut self.pods.stale } else { &mut self.pods.current }) += 1;
        for message in &profile_drift.warnings {
            self.add_warning(pod, message);
        }
    }

    /// Notes that a warning holds for the pod `namespace/name`.
    pub fn add_warning(&mut self, pod: &str, message: &str) {
        let first = || PodWarning { message: message.to_owned(), pods: 0, example: pod.to_owned() };
        self.warnings.entry(message.to_owned()).or_insert_with(first).pods += 1;
    }

    /// Notes a DaemonSet that needs a patch.
    pub fn add_daemon_set(&mut self, patch: DaemonSetPatch) {
        if self.daemon_sets.len() < MAX_LISTED {
            self.daemon_sets.push(patch);
        }
    }
}

/// Why a profile is not ready.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each message documents its variant")]
pub enum NotReady {
    #[error("The profile applies to no pod until this is corrected: {0}")]
    Invalid(Problems),

    #[error(
        "As failurePolicy is Fail, the profile's new pods are refused until this is corrected: {0}"
    )]
    InvalidAndRefusing(Problems),

    #[error("New pods may not reach Berth: {0}")]
    NotRegistered(String),

    #[error(
        "Berth excludes every namespace that namespaceSelector matches: kube-system, its own, \
         and the chart's excludedNamespaces. Use berth render for workloads there."
    )]
    NamespacesExcluded,

    #[error("PlacementPool {0} is missing or invalid, so the profile's new pods are refused.")]
    PoolNotFound(String),

    #[error(
        "PriorityClass {0} does not exist, so the API server refuses pods that get it. Create it."
    )]
    PriorityClassNotFound(String),

    #[error(
        "RuntimeClass {0} does not exist, so the API server refuses pods that get it. Create it."
    )]
    RuntimeClassNotFound(String),

    #[error(
        "The profile applies, but to some or all of its pods as if failurePolicy were Ignore: Fail \
         profiles may have at most {MAX_SCOPES} different selectors. Let them select namespaces by \
         name, and pods by the same labels."
    )]
    FailsOpen,
}

impl NotReady {
    fn reason(&self) -> &'static str {
        match self {
            Self::Invalid(_) | Self::InvalidAndRefusing(_) => "Invalid",
            Self::NotRegistered(_) => "NotRegistered",
            Self::NamespacesExcluded => "NamespacesExcluded",
            Self::PriorityClassNotFound(_) => "PriorityClassNotFound",
            Self::RuntimeClassNotFound(_) => "RuntimeClassNotFound",
            Self::PoolNotFound(_) => "PoolNotFound",
            Self::FailsOpen => "FailsOpen",
        }
    }
}

/// What has been observed of one profile.
#[derive(Debug)]
pub struct ObservedProfile<'a> {
    /// Its generation.
    pub generation: Option<i64>,
    /// The profile, unless it is invalid.
    pub profile: Option<&'a Profile>,
    /// Why it is not ready, if it is not.
    pub obstacle: Option<NotReady>,
    /// What is wrong with the scheduler that it names.
    pub scheduler_problem: Option<SchedulerProblem>,
    /// Its pods and DaemonSets.
    pub summary: PodSummary,
    /// Their load, once that has been read.
    pub load: Option<LoadStatus>,
    /// Their evictions, once those have been looked at.
    pub eviction: Option<EvictionStatus>,
    /// Where its sidecar is left out.
    pub sidecar_failures: Vec<SidecarFailure>,
}

/// The status to store. It equals `previous` unless something has really changed.
pub fn status(
    observed: ObservedProfile,
    previous: &PlacementProfileStatus,
    now: Time,
) -> PlacementProfileStatus {
    let conditions =
        Conditions { previous: &previous.conditions, generation: observed.generation, now };
    let ready = match (&observed.obstacle, &observed.scheduler_problem) {
        (Some(obstacle), _) => conditions.make(READY, false, obstacle.reason(), obstacle),
        (None, Some(why @ SchedulerProblem::NotReady(_))) => {
            conditions.make(READY, false, why.reason(), why)
        }
        (None, _) => conditions.make(READY, true, "Registered", "New pods get this profile."),
    };
    let scheduler = observed.scheduler_problem.as_ref().map(|why| match why {
        SchedulerProblem::NotReady(_) => conditions.make(SCHEDULER_READY, false, why.reason(), why),
        SchedulerProblem::NoPolicy(_) => conditions.unknown(SCHEDULER_READY, why.reason(), why),
    });
    let sidecar = sidecar::advice(&observed.sidecar_failures)
        .map(|advice| conditions.make(sidecar::SIDECAR_READY, false, "SidecarFailed", advice));
    let mut warnings: Vec<_> = observed.summary.warnings.into_values().collect();
    warnings.sort_by_key(|warning| std::cmp::Reverse(warning.pods));
    warnings.truncate(MAX_LISTED);
    let keeps_load = observed.profile.is_none_or(|it| it.load().is_some());
    PlacementProfileStatus {
        observed_generation: observed.generation,
        conditions: [ready].into_iter().chain(scheduler).chain(sidecar).collect(),
        hash: observed.profile.map(|profile| profile.hash().to_owned()),
        pods: observed.profile.map(|_| observed.summary.pods),
        // The totals in it must outlast a change of leader, and a mistake in editing the profile.
        load: if keeps_load { observed.load.or_else(|| previous.load.clone()) } else { None },
        eviction: match observed.profile.and_then(Profile::surge_timeout) {
            Some(_) => observed.eviction.or_else(|| previous.eviction.clone()),
            None => None,
        },
        warnings,
        daemon_sets: observed.summary.daemon_sets,
        sidecar_failures: observed.sidecar_failures,
    }
}

/// Why the pods of a profile may never be placed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SchedulerProblem {
    /// Its policy is not Ready.
    #[error(
        "scheduler {0} is not ready, so pods that name it stay Pending; see kubectl describe schedulerpolicy {0}"
    )]
    NotReady(String),
    /// It has no policy. Something else may run it.
    #[error(
        "scheduler {0} has no SchedulerPolicy, so pods that name it stay Pending unless another program runs it"
    )]
    NoPolicy(String),
}

impl SchedulerProblem {
    /// Checks the scheduler that a profile names, given a way to find a policy's conditions.
    pub fn of(
        profile: &Profile,
        conditions: impl FnOnce(&str) -> Option<Vec<Condition>>,
    ) -> Option<Self> {
        let name = &profile.settings().scheduler_name;
        if name.is_empty() || name == DEFAULT_SCHEDULER {
            return None;
        }
        match conditions(name) {
            None => Some(Self::NoPolicy(name.clone())),
            Some(all) if ready(&all).is_some_and(|it| it.status == "True") => None,
            Some(_) => Some(Self::NotReady(name.clone())),
        }
    }

    /// Whether a pod really has this scheduler. It may have kept its own.
    pub fn applies_to(&self, pod: &Pod) -> bool {
        let (Self::NotReady(name) | Self::NoPolicy(name)) = self;
        let spec = pod.spec.as_ref();
        spec.is_some_and(|it| it.scheduler_name.as_ref() == Some(name) && it.node_name.is_none())
    }

    /// A word for it, for conditions and events.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::NotReady(_) => "SchedulerNotReady",
            Self::NoPolicy(_) => "SchedulerUnknown",
        }
    }
}
