//! The part of a pod, or of a pod template, that Berth reads and writes.
//!
//! These types are a projection of the raw object: lists keep their indices, and a member is
//! `Some` exactly when the raw object has it. The difference between two projections is therefore
//! a valid patch for the raw object, and cannot disturb a field that Berth does not know.

use std::collections::BTreeMap;

use berth_api::names;
use json_patch::Patch;
use k8s_openapi::{
    api::core::v1::{
        ExecAction, PodAffinityTerm, PodDNSConfig, PodSecurityContext, PreferredSchedulingTerm,
        SleepAction, Toleration, TopologySpreadConstraint, WeightedPodAffinityTerm,
    },
    apimachinery::pkg::{api::resource::Quantity, apis::meta::v1::ObjectMeta},
};
use serde::{Deserialize, Deserializer, Serialize, de::IgnoredAny};

use crate::{
    node_terms::Term,
    selector::{Labels, Selector},
};

/// The annotation by which a kubelet marks the copy of a static pod.
pub const MIRROR_ANNOTATION: &str = "kubernetes.io/config.mirror";

/// Declares projections, whose members are all optional and are named as in Kubernetes.
macro_rules! projections {
    ($(
        $(#[$doc:meta])*
        struct $name:ident { $($(#[$attribute:meta])* $field:ident: $type:ty,)* }
    )*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
        #[serde(rename_all = "camelCase", expecting = "an object")]
        pub struct $name {$(
            #[doc = concat!("The object's ", stringify!($field), ", if it has that.")]
            #[serde(skip_serializing_if = "Option::is_none")]
            $(#[$attribute])*
            pub $field: Option<$type>,
        )*}
    )*};
}

projections! {
    /// A pod or a pod template.
    struct Pod {
        metadata: Metadata,
        spec: PodSpec,
    }

    /// What decides which profiles a pod gets.
    struct Metadata {
        labels: Labels,
        annotations: Annotations,
    }

    /// The annotations that mean something to Berth.
    struct Annotations {
        #[serde(rename = "berth.dev/profile")]
        profile: String,
        #[serde(rename = "com.openfaas.profile")]
        openfaas_profile: String,
        #[serde(rename = "berth.dev/applied")]
        applied: String,
        #[serde(rename = "berth.dev/probe")]
        probe: Present,
        #[serde(rename = "kubernetes.io/config.mirror")]
        mirror: Present,
    }

    /// A pod's spec.
    struct PodSpec {
        node_name: String,
        tolerations: Vec<Toleration>,
        node_selector: Labels,
        affinity: Box<Affinity>,
        topology_spread_constraints: Vec<TopologySpreadConstraint>,
        scheduler_name: String,
        priority_class_name: String,
        priority: i32,
        preemption_policy: String,
        runtime_class_name: String,
        overhead: Present,
        security_context: Box<PodSecurityContext>,
        dns_policy: String,
        dns_config: PodDNSConfig,
        resources: Resources,
        termination_grace_period_seconds: i64,
        containers: Vec<Container>,
    }

    /// A pod's affinity.
    struct Affinity {
        node_affinity: NodeAffinity,
        pod_affinity: PodAffinity,
        pod_anti_affinity: PodAffinity,
    }

    /// The nodes that a pod needs and prefers.
    struct NodeAffinity {
        #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
        required: NodeSelector,
        #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
        preferred: Vec<PreferredSchedulingTerm>,
    }

    /// Terms of which a node must match one.
    struct NodeSelector {
        node_selector_terms: Vec<Term>,
    }

    /// Affinity, or anti-affinity, to other pods.
    struct PodAffinity {
        #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
        required: Vec<PodAffinityTerm>,
        #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
        preferred: Vec<WeightedPodAffinityTerm>,
    }

    /// An app container.
    struct Container {
        name: String,
        env: Vec<EnvVar>,
        env_from: Vec<Present>,
        resources: Resources,
        lifecycle: Lifecycle,
    }

    /// An environment variable.
    struct EnvVar {
        name: String,
        value: String,
        value_from: Present,
    }

    /// Requests and limits, of a container or of a whole pod.
    struct Resources {
        limits: BTreeMap<String, Quantity>,
        requests: BTreeMap<String, Quantity>,
    }

    /// A container's hooks.
    struct Lifecycle {
        pre_stop: Hook,
    }

    /// A hook, where it is of a kind whose length can be read.
    struct Hook {
        sleep: SleepAction,
        exec: ExecAction,
    }
}

/// A member that matters only by being there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Present;

impl<'de> Deserialize<'de> for Present {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        IgnoredAny::deserialize(deserializer).map(|_| Self)
    }
}

impl Pod {
    /// The minimal JSON patch that makes the same change to the raw object as from this to `after`.
    pub fn patch_to(&self, after: &Self) -> Result<Patch, serde_json::Error> {
        Ok(json_patch::diff(&serde_json::to_value(self)?, &serde_json::to_value(after)?))
    }

    /// The pod's labels.
    pub fn labels(&self) -> &Labels {
        static NONE: Labels = Labels::new();
        self.metadata.as_ref().and_then(|metadata| metadata.labels.as_ref()).unwrap_or(&NONE)
    }

    /// The pod's annotations, if it has any.
    pub fn annotations(&self) -> Option<&Annotations> {
        self.metadata.as_ref()?.annotations.as_ref()
    }

    /// Whether this is the API server's copy of a kubelet's static pod.
    pub fn is_mirror(&self) -> bool {
        self.annotations().is_some_and(|annotations| annotations.mirror.is_some())
    }

    /// Whether `nodeName` is set.
    pub fn has_node(&self) -> bool {
        let node = self.spec.as_ref().and_then(|spec| spec.node_name.as_deref());
        node.is_some_and(|name| !name.is_empty())
    }
}

impl From<ObjectMeta> for Metadata {
    fn from(metadata: ObjectMeta) -> Self {
        let annotations = metadata.annotations.map(|mut all| Annotations {
            profile: all.remove(names::PROFILE_ANNOTATION),
            openfaas_profile: all.remove(names::OPENFAAS_PROFILE_ANNOTATION),
            applied: all.remove(names::APPLIED_ANNOTATION),
            probe: all.get(names::PROBE_ANNOTATION).map(|_| Present),
            mirror: all.get(MIRROR_ANNOTATION).map(|_| Present),
        });
        Self { labels: metadata.labels, annotations }
    }
}

impl PodSpec {
    /// The terms of the required node affinity, if there is any.
    pub fn required_terms(&self) -> Option<&[Term]> {
        let required = self.affinity.as_ref()?.node_affinity.as_ref()?.required.as_ref()?;
        Some(required.node_selector_terms.as_deref().unwrap_or_default())
    }

    /// The nodes that `nodeSelector` and required affinity allow: those matching any of these.
    pub fn eligible_nodes(&self) -> Vec<Selector> {
        let labels = self.node_selector.as_ref().map(Selector::from_labels).unwrap_or_default();
        let mut alternatives = match self.required_terms() {
            Some(terms) => {
                terms.iter().filter_map(Term::selector).map(|term| term.and(&labels)).collect()
            }
            None => vec![labels],
        };
        alternatives.retain(Selector::is_satisfiable);
        alternatives
    }
}
