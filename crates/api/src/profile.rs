//! The PlacementProfile resource.
//!
//! Doc comments here become the descriptions that `kubectl explain` shows.

#![expect(clippy::duplicated_attributes, reason = "printer columns share their types")]

use std::collections::BTreeMap;

use k8s_openapi::{
    api::core::v1::{
        Affinity, PodDNSConfig, PodSecurityContext, Toleration, TopologySpreadConstraint,
    },
    apimachinery::pkg::{
        api::resource::Quantity,
        apis::meta::v1::{Condition, LabelSelector, Time},
    },
};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Duration,
    eviction::{Eviction, EvictionStatus},
    is_unset,
    load::{Load, LoadStatus},
    schema,
};

/// Which pods the profile applies to, and what it gives them.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[kube(
    group = "berth.dev",
    version = "v1alpha1",
    kind = "PlacementProfile",
    category = "berth",
    status = "PlacementProfileStatus",
    doc = "A PlacementProfile says where the pods that it applies to run, and how they leave.",
    printcolumn(
        name = "Ready",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].status"
    ),
    printcolumn(name = "Current", type_ = "integer", json_path = ".status.pods.current"),
    printcolumn(name = "Stale", type_ = "integer", json_path = ".status.pods.stale"),
    printcolumn(
        name = "In flight",
        type_ = "integer",
        priority = 1,
        json_path = ".status.load.inFlight"
    ),
    printcolumn(name = "Failure policy", type_ = "string", json_path = ".spec.failurePolicy"),
    printcolumn(
        name = "Message",
        type_ = "string",
        priority = 1,
        json_path = ".status.conditions[?(@.type==\"Ready\")].message"
    ),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = schema::profile)]
pub struct PlacementProfileSpec {
    /// The namespaces whose pods may use the profile. An empty selector means all of them.
    pub namespace_selector: LabelSelector,

    /// The pods that get the profile automatically. When absent, only pods that name the profile
    /// in the annotation berth.dev/profile or com.openfaas.profile get it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pod_selector: Option<LabelSelector>,

    /// What happens to the profile's pods while Berth is down: Ignore admits them unchanged, and
    /// Fail refuses them.
    #[serde(default)]
    pub failure_policy: FailurePolicy,

    /// What the profile gives its pods.
    #[serde(flatten)]
    pub settings: Settings,

    /// How to scrape the load on the pods, and whether to scale them by it.
    // It changes no pod's spec, so it is no part of the hash in `berth.dev/applied`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub load: Option<Load>,

    /// Whether a replacement starts before an eviction goes through.
    // Like `load`, it applies to running pods and is no part of that hash.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub eviction: Option<Eviction>,
}

/// The part of a profile that affects pods.
// A profile's hash is taken over this as JSON. Unset fields are left out, so that a field added
// later changes no existing hash.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Settings {
    /// Whose value wins when the pod and the profile both set a single-valued field.
    #[serde(default)]
    pub precedence: Precedence,

    /// PlacementPools, the most preferred first. The pod tolerates their taints and must run in one.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub pools: Vec<String>,

    /// Makes the pools a preference, so that the pod may run outside them too.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub allow_other_nodes: bool,

    /// Tolerations, added unless the pod has an equivalent one.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub tolerations: Vec<Toleration>,

    /// Node labels that are required as well as the pod's own.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub node_selector: BTreeMap<String, String>,

    /// Required node affinity must hold as well as the pod's own. Other terms are added unless the
    /// pod has them.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub affinity: Affinity,

    /// Spread constraints, added unless the pod has one with the same topologyKey and
    /// whenUnsatisfiable. labelSelector defaults to the pod's own workload, and nodeTaintsPolicy
    /// to Honor.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub topology_spread_constraints: Vec<TopologySpreadConstraint>,

    /// The scheduler. A pod that names default-scheduler counts as naming none.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub scheduler_name: String,

    /// The PriorityClass. A pod with the global default class counts as having none.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub priority_class_name: String,

    /// The RuntimeClass.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub runtime_class_name: String,

    /// The pod's security context, merged field by field.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub pod_security_context: PodSecurityContext,

    /// The DNS policy. A pod with the default policy counts as having none.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub dns_policy: String,

    /// DNS settings, merged field by field.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub dns_config: PodDNSConfig,

    /// Requests and limits for each app container, merged value by value.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub resources: Resources,

    /// How long the pod may take to finish its work once it is told to stop.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub termination: Option<Termination>,
}

/// What happens to a profile's pods while Berth is down.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum FailurePolicy {
    /// They are admitted unchanged.
    #[default]
    Ignore,
    /// They are refused.
    Fail,
}

/// Whose value wins when a pod and a profile both have one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum Precedence {
    /// The pod's.
    #[default]
    Pod,
    /// The profile's.
    Profile,
}

/// A container's requests and limits.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct Resources {
    /// The most that the container may use, by resource name.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub limits: BTreeMap<String, Quantity>,

    /// What is set aside for the container, by resource name.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub requests: BTreeMap<String, Quantity>,
}

/// How a pod stops: its grace period, and when it gets SIGTERM.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Termination {
    /// Reads the longest request from a known platform's own environment variables.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub preset: Option<TerminationPreset>,

    /// Reads the longest request from this environment variable.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub longest_request_env: Option<String>,

    /// The longest request. With preset or longestRequestEnv, it is the fallback for pods whose
    /// variables cannot be read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub longest_request: Option<Duration>,

    /// Holds SIGTERM until the pod has no request in flight, by adding a sidecar and a preStop hook.
    /// The default is true with preset OpenFaaS, and otherwise false.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wait_for_idle: Option<bool>,

    /// A sleep before SIGTERM, for containers that have no preStop hook. With waitForIdle it comes
    /// before the wait, and is 3s by default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pre_stop_delay: Option<Duration>,

    /// Berth raises no grace period above this.
    #[serde(default = "default_max_grace_period")]
    pub max_grace_period: Duration,
}

impl Termination {
    /// Whether `waitForIdle` is on, as written or by default.
    pub fn waits_for_idle(&self) -> bool {
        self.wait_for_idle.unwrap_or(self.preset == Some(TerminationPreset::OpenFaaS))
    }
}

/// A platform whose timeouts Berth can read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum TerminationPreset {
    /// The OpenFaaS watchdog.
    OpenFaaS,
}

/// What Berth last observed.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PlacementProfileStatus {
    /// The generation that this status describes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,

    /// Ready is true when the profile is valid and the API server sends its new pods to Berth.
    /// SchedulerReady is present while the scheduler that it names is not known to be ready, and
    /// SidecarReady while there are sidecarFailures.
    #[serde(default, skip_serializing_if = "is_unset")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,

    /// The hash that new pods get in their berth.dev/applied annotation.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hash: Option<String>,

    /// The live pods that the profile applies to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pods: Option<PodCounts>,

    /// The load on those pods, if the profile has load.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub load: Option<LoadStatus>,

    /// The evictions of those pods, if the profile's eviction strategy is Surge.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub eviction: Option<EvictionStatus>,

    /// Up to ten warnings that the profile gives its live pods.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub warnings: Vec<PodWarning>,

    /// Up to ten selected DaemonSets whose templates lack the profile's placement.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub daemon_sets: Vec<DaemonSetPatch>,

    /// The namespaces whose new pods get no sidecar for waitForIdle, because it failed there.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub sidecar_failures: Vec<SidecarFailure>,
}

/// A namespace in which the sidecar could not be pulled or run, or was refused.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SidecarFailure {
    /// The namespace. When absent, the sidecar failed in so many that it is left out of all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// The sidecar's image. Another image is tried at once.
    pub image: String,
    /// The pod or the workload that showed it, as Kind/name.
    pub object: String,
    /// What Kubernetes reported.
    pub cause: String,
    /// When new pods get the sidecar again.
    pub retry_at: Time,
}

/// How many of a profile's pods have all that it gives.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub struct PodCounts {
    /// Pods that the profile would leave as they are.
    pub current: i64,
    /// Pods that the profile would change or refuse if they were created now.
    pub stale: i64,
}

/// A warning that holds for some of a profile's pods.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub struct PodWarning {
    /// What is wrong, and what to do.
    pub message: String,
    /// How many pods it holds for.
    pub pods: i64,
    /// One of them, as namespace/name.
    pub example: String,
}

/// A change that a DaemonSet needs, since its controller picks nodes by the template alone.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub struct DaemonSetPatch {
    /// The DaemonSet's namespace.
    pub namespace: String,
    /// The DaemonSet's name.
    pub name: String,
    /// A JSON merge patch, for kubectl patch --type merge.
    pub patch: String,
}

/// The longest grace period that a profile gives, unless it says otherwise.
pub fn default_max_grace_period() -> Duration {
    Duration::from_secs(3600)
}
