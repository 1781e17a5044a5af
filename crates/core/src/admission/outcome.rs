//! What Berth has to say about a pod: warnings, and reasons to refuse it.

use std::fmt;

use berth_api::{
    Duration,
    names::{PROFILE_ANNOTATION, SIDECAR_CONTAINER, SIDECAR_PORT},
};

/// Where a value came from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    /// The pod's own spec.
    Pod,
    /// The profile of this name.
    Profile(String),
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pod => f.write_str("the pod"),
            Self::Profile(name) => write!(f, "profile {name}"),
        }
    }
}

/// Why a pod cannot have a profile that it names, or a pool that a profile names.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unusable {
    /// Nothing has that name.
    #[error("does not exist; create it, or correct the name")]
    Missing,
    /// It does not select the pod's namespace.
    #[error("does not select namespace {0}; widen its namespaceSelector, or name another")]
    Closed(String),
    /// It failed validation.
    #[error("is invalid; its status says what to correct")]
    Invalid,
}

/// Why a pod is refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each message documents its variant")]
pub enum Refusal {
    #[error("PlacementProfile {name:?}, named in the annotation {PROFILE_ANNOTATION}, {why}")]
    Profile { name: String, why: Unusable },

    #[error(
        "PlacementProfile {0} has failurePolicy Fail and is invalid; its status says what to correct"
    )]
    Broken(String),

    #[error("PlacementPool {pool}, which profile {profile} names, {why}")]
    Pool { pool: String, profile: String, why: Unusable },

    #[error(
        "nodeSelector {key:?} is {:?} in {} but {:?} in {}; remove one, or set precedence: Profile \
         on the profile that should win",
        first.1, first.0, second.1, second.0
    )]
    NodeSelector { key: String, first: (Source, String), second: (Source, String) },

    #[error(
        "profile {profile} would multiply the pod's required node affinity to more than {limit} \
         terms; use fewer nodeSelectorTerms, with several values in each"
    )]
    TooManyTerms { profile: String, limit: usize },
}

impl Refusal {
    /// The profile that could not be applied, where there is one.
    pub fn profile(&self) -> Option<&str> {
        match self {
            Self::Broken(profile) | Self::Pool { profile, .. } => Some(profile),
            Self::Profile { .. } | Self::NodeSelector { .. } | Self::TooManyTerms { .. } => None,
        }
    }
}

/// Something that the pod's owner should know about one profile.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("profile {}: {reason}", profile.escape_debug())]
pub struct Warning {
    /// The profile's name.
    pub profile: String,
    /// What happened.
    pub reason: WarningReason,
}

/// The substance of a [`Warning`]. None names the pod, so that a workload's pods share theirs.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each message documents its variant")]
pub enum WarningReason {
    #[error("not applied: it is named in com.openfaas.profile, but the PlacementProfile {0}")]
    Skipped(Unusable),

    #[error("{field} is not applied: the pod has its own; set precedence: Profile to replace it")]
    LostToPod { field: String },

    #[error(
        "the pod was created under an earlier version of the profile, and keeps what that gave it; \
         restart its workload to bring it up to date"
    )]
    EarlierVersion,

    #[error("{field} is not applied: profile {winner} takes precedence")]
    LostToProfile { field: String, winner: String },

    #[error("{field} is not applied: Kubernetes does not allow it with {because}")]
    Incompatible { field: String, because: &'static str },

    #[error(
        "the topology spread constraint on {topology_key} is not applied: the pod already has a different one"
    )]
    SpreadTaken { topology_key: String },

    #[error(
        "the topology spread constraint on {topology_key} is not applied: the pod has no labels to find its \
         workload by; label it, or give the constraint a labelSelector"
    )]
    SpreadWithoutLabels { topology_key: String },

    #[error(
        "no node can match both the pod's and its profiles' node selectors, so it stays Pending"
    )]
    NoNodeCanMatch,

    #[error(
        "node selectors, affinity, spread and runtime class are not applied: nodeName pins the pod"
    )]
    Pinned,

    #[error(
        "a DaemonSet picks its nodes by its template, which Berth does not change; apply the \
         patch in the profile's status.daemonSets, or use berth render"
    )]
    DaemonSet,

    #[error(
        "{field} is not applied: the container's request and limit would contradict each other"
    )]
    ResourceDropped { field: String },

    #[error("{field} is changed too, so that the container's request and limit agree")]
    ResourceAdjusted { field: String },

    #[error("{resource} is not applied: the pod sets it for all its containers in spec.resources")]
    PodLevelResource { resource: String },

    #[error(
        "{variable} of container {container} may come from envFrom or valueFrom, which Berth \
         cannot read; set it in env, or make sure that termination.longestRequest covers it"
    )]
    VariableHidden { container: String, variable: String },

    #[error("{variable} of container {container} is not a duration; write it as 600 or 10m")]
    VariableInvalid { container: String, variable: String },

    #[error(
        "no container sets {variable}; set it, or give termination.longestRequest as a fallback"
    )]
    VariableMissing { variable: String },

    #[error(
        "healthcheck_interval of container {container} is 0, so the watchdog never exits and the \
         pod is killed when its grace period ends; set it to 5s"
    )]
    WatchdogHangs { container: String },

    #[error(
        "the length of the preStop hook of container {container} is unknown; set \
         termination.preStopDelay to allow for it"
    )]
    PreStopUnknown { container: String },

    #[error(
        "the pod needs {needed}s to stop but gets {granted}s, so requests may be cut off; raise \
         termination.maxGracePeriod above {max}"
    )]
    GraceCapped { needed: i64, granted: i64, max: Duration },

    #[error("waitForIdle is not applied: {0}")]
    NoSidecar(NoSidecar),

    #[error(
        "container {container} has its own preStop hook, so it does not wait for the pod to be \
         idle; remove the hook if requests pass through it"
    )]
    NotHeld { container: String },
}

/// Why a pod does not get the sidecar of `waitForIdle`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each message documents its variant")]
pub enum NoSidecar {
    #[error("the pod uses hostNetwork; have its server finish its requests on SIGTERM")]
    HostNetwork,
    #[error("the pod runs on Windows; have its server finish its requests on SIGTERM")]
    Windows,
    #[error("the pod is a Job's, which could not be replaced if the sidecar failed to start")]
    Job,
    #[error(
        "the pod uses the sidecar's port {SIDECAR_PORT} or its name {SIDECAR_CONTAINER}; choose another"
    )]
    Clash,
    #[error("the main container has its own preStop hook, which Berth never replaces; remove it")]
    OwnHook,
    #[error(
        "the pod already has preStopDelay as a sleep hook; create it again from a template without one"
    )]
    DelayHook,
    #[error("Berth's own image is not known; pass --image to berth operator or berth render")]
    NoImage,
    #[error("Berth cannot read LimitRanges and ResourceQuotas; allow it to list and watch them")]
    LimitsUnknown,
    #[error("{0} leaves no room for the sidecar's cpu and memory; raise it")]
    NoRoom(&'static str),
    #[error("the sidecar has failed in this namespace; see the profiles' status.sidecarFailures")]
    Failed,
    #[error(
        "the pod was created by an earlier Berth, or while the sidecar could not be added; restart \
         its workload"
    )]
    CreatedWithout,
}
