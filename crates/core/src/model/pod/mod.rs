//! The part of a pod, or of a pod template, that Berth reads and writes.
//!
//! These types are a projection of the raw object: lists keep their indices, and a member is
//! `Some` exactly when the raw object has it. The difference between two projections is therefore
//! a valid patch for the raw object, and cannot disturb a field that Berth does not know.

mod patch;

use std::collections::{BTreeMap, BTreeSet};

use berth_api::names;
use json_patch::Patch;
use k8s_openapi::{
    api::core::v1::{
        ExecAction, PodAffinityTerm, PodDNSConfig, PodOS, PodSecurityContext,
        PreferredSchedulingTerm, SecurityContext, SleepAction, Toleration,
        TopologySpreadConstraint, WeightedPodAffinityTerm,
    },
    apimachinery::pkg::{
        api::resource::Quantity, apis::meta::v1::ObjectMeta, util::intstr::IntOrString,
    },
};
use serde::{Deserialize, Deserializer, Serialize, de::IgnoredAny};

use self::patch::{Diff, PatchWriter};
use super::{
    node_terms::Term,
    selector::{Labels, Selector},
};

/// The annotation by which a kubelet marks the copy of a static pod.
pub const MIRROR_ANNOTATION: &str = "kubernetes.io/config.mirror";

/// The label by which a Deployment's ReplicaSets tell their pods apart.
pub const TEMPLATE_HASH_LABEL: &str = "pod-template-hash";

/// What the API server gives a pod that asks for no grace period.
pub const DEFAULT_GRACE_SECONDS: i64 = 30;

/// Declares projections, whose members are all optional. Each is given with its name in Kubernetes.
macro_rules! projections {
    ($(
        $(#[$doc:meta])*
        struct $name:ident { $($(#[$attribute:meta])* $field:ident as $key:literal: $type:ty,)* }
    )*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
        #[serde(expecting = "an object")]
        pub struct $name {$(
            #[doc = concat!("The object's `", $key, "`, if it has that.")]
            #[serde(rename = $key, skip_serializing_if = "Option::is_none")]
            $(#[$attribute])*
            pub $field: Option<$type>,
        )*}

        impl Diff for $name {
            fn diff(&self, after: &Self, patch: &mut PatchWriter) -> serde_json::Result<()> {
                $(patch.member($key, self.$field.as_ref(), after.$field.as_ref())?;)*
                Ok(())
            }
        }
    )*};
}

projections! {
    /// A pod or a pod template.
    struct Pod {
        metadata as "metadata": Metadata,
        spec as "spec": PodSpec,
    }

    /// What decides which profiles a pod gets.
    struct Metadata {
        #[serde(default, deserialize_with = "labels")]
        labels as "labels": Labels,
        annotations as "annotations": Annotations,
    }

    /// The annotations that mean something to Berth.
    struct Annotations {
        profile as "berth.dev/profile": String,
        openfaas_profile as "com.openfaas.profile": String,
        applied as "berth.dev/applied": String,
        probe as "berth.dev/probe": Present,
        mirror as "kubernetes.io/config.mirror": Present,
    }

    /// A pod's spec.
    struct PodSpec {
        node_name as "nodeName": String,
        os as "os": PodOS,
        host_network as "hostNetwork": bool,
        host_ipc as "hostIPC": bool,
        tolerations as "tolerations": Vec<Toleration>,
        #[serde(default, deserialize_with = "labels")]
        node_selector as "nodeSelector": Labels,
        affinity as "affinity": Box<Affinity>,
        topology_spread_constraints as "topologySpreadConstraints": Vec<TopologySpreadConstraint>,
        scheduler_name as "schedulerName": String,
        priority_class_name as "priorityClassName": String,
        priority as "priority": i32,
        preemption_policy as "preemptionPolicy": String,
        runtime_class_name as "runtimeClassName": String,
        overhead as "overhead": Present,
        security_context as "securityContext": Box<PodSecurityContext>,
        dns_policy as "dnsPolicy": String,
        dns_config as "dnsConfig": PodDNSConfig,
        resources as "resources": Resources,
        termination_grace_period_seconds as "terminationGracePeriodSeconds": i64,
        containers as "containers": Vec<Container>,
        init_containers as "initContainers": Vec<InitContainer>,
    }

    /// An init container. Only one that runs on as a sidecar may have hooks.
    struct InitContainer {
        name as "name": String,
        image as "image": String,
        image_pull_policy as "imagePullPolicy": String,
        args as "args": Vec<String>,
        restart_policy as "restartPolicy": String,
        ports as "ports": Vec<ContainerPort>,
        resources as "resources": Resources,
        security_context as "securityContext": Box<SecurityContext>,
        lifecycle as "lifecycle": Lifecycle,
    }

    /// A pod's affinity.
    struct Affinity {
        node_affinity as "nodeAffinity": NodeAffinity,
        pod_affinity as "podAffinity": PodAffinity,
        pod_anti_affinity as "podAntiAffinity": PodAffinity,
    }

    /// The nodes that a pod needs and prefers.
    struct NodeAffinity {
        required as "requiredDuringSchedulingIgnoredDuringExecution": NodeSelector,
        preferred as "preferredDuringSchedulingIgnoredDuringExecution": Vec<PreferredSchedulingTerm>,
    }

    /// Terms of which a node must match one.
    struct NodeSelector {
        node_selector_terms as "nodeSelectorTerms": Vec<Term>,
    }

    /// Affinity, or anti-affinity, to other pods.
    struct PodAffinity {
        required as "requiredDuringSchedulingIgnoredDuringExecution": Vec<PodAffinityTerm>,
        preferred as "preferredDuringSchedulingIgnoredDuringExecution": Vec<WeightedPodAffinityTerm>,
    }

    /// An app container.
    struct Container {
        name as "name": String,
        ports as "ports": Vec<ContainerPort>,
        env as "env": Vec<EnvVar>,
        env_from as "envFrom": Vec<Present>,
        resources as "resources": Resources,
        lifecycle as "lifecycle": Lifecycle,
    }

    /// A port that a container declares.
    struct ContainerPort {
        name as "name": String,
        container_port as "containerPort": i32,
        protocol as "protocol": String,
    }

    /// An environment variable.
    struct EnvVar {
        name as "name": String,
        value as "value": String,
        value_from as "valueFrom": Present,
    }

    /// Requests and limits, of a container or of a whole pod.
    struct Resources {
        limits as "limits": BTreeMap<String, Quantity>,
        requests as "requests": BTreeMap<String, Quantity>,
    }

    /// A container's hooks.
    struct Lifecycle {
        pre_stop as "preStop": LifecycleHandler,
    }

    /// A hook, where it is Berth's own or its length can be read.
    struct LifecycleHandler {
        sleep as "sleep": SleepAction,
        exec as "exec": ExecAction,
        http_get as "httpGet": HttpGet,
    }

    /// The request of a hook.
    struct HttpGet {
        path as "path": String,
        port as "port": IntOrString,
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

/// Kubernetes reads a label with no value, as an empty Helm value leaves, as the empty string.
fn labels<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Labels>, D::Error> {
    let written = Option::<BTreeMap<String, Option<String>>>::deserialize(deserializer)?;
    Ok(written
        .map(|all| all.into_iter().map(|(key, value)| (key, value.unwrap_or_default())).collect()))
}

impl Pod {
    /// The minimal JSON patch that makes the same change to the raw object as from this to `after`.
    pub fn patch_to(&self, after: &Self) -> Result<Patch, serde_json::Error> {
        serde_json::from_slice(&self.json_patch_to(after)?)
    }

    /// The same patch, as JSON.
    pub fn json_patch_to(&self, after: &Self) -> Result<Vec<u8>, serde_json::Error> {
        PatchWriter::between(self, after)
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

    /// The pod's `nodeName`, if that is set.
    pub fn node(&self) -> Option<&str> {
        self.spec.as_ref()?.node_name.as_deref().filter(|name| !name.is_empty())
    }

    /// The sidecar of `waitForIdle`.
    pub fn sidecar(&self) -> Option<&InitContainer> {
        self.spec.as_ref()?.sidecar()
    }

    /// The pod's tolerations.
    pub fn tolerations(&self) -> &[Toleration] {
        self.spec.as_ref().and_then(|spec| spec.tolerations.as_deref()).unwrap_or_default()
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

impl Affinity {
    /// The terms of the required node affinity, if there is any.
    pub fn required_terms(&self) -> Option<&[Term]> {
        let required = self.node_affinity.as_ref()?.required.as_ref()?;
        Some(required.node_selector_terms.as_deref().unwrap_or_default())
    }
}

impl LifecycleHandler {
    /// Whether it is the hook of `waitForIdle`.
    pub fn waits_for_idle(&self) -> bool {
        self.http_get.as_ref().is_some_and(|it| it.path.as_deref() == Some(names::SIDECAR_PATH))
    }
}

impl InitContainer {
    pub(crate) fn is_sidecar(&self) -> bool {
        self.restart_policy.as_deref() == Some("Always")
    }
}

impl Container {
    /// Its preStop hook.
    pub fn pre_stop(&self) -> Option<&LifecycleHandler> {
        self.lifecycle.as_ref()?.pre_stop.as_ref()
    }

    /// The entry of `env` that sets a variable. The last of several wins.
    pub(crate) fn variable(&self, name: &str) -> Option<&EnvVar> {
        self.env.iter().flatten().rfind(|it| it.name.as_deref() == Some(name))
    }
}

impl PodSpec {
    /// The sidecar of `waitForIdle`.
    pub fn sidecar(&self) -> Option<&InitContainer> {
        let mut all = self.init_containers.iter().flatten();
        all.find(|it| it.name.as_deref() == Some(names::SIDECAR_CONTAINER))
    }

    /// Its grace period.
    pub fn grace_seconds(&self) -> i64 {
        self.termination_grace_period_seconds.unwrap_or(DEFAULT_GRACE_SECONDS)
    }

    /// The terms of the required node affinity, if there is any.
    pub fn required_terms(&self) -> Option<&[Term]> {
        self.affinity.as_ref()?.required_terms()
    }

    /// The nodes that `nodeSelector` and required affinity allow: those matching any of these.
    ///
    /// Copying all of `nodeSelector` into each term could take very long, so each gets only the
    /// labels that it tests itself, and those in `of_interest`.
    pub fn eligible_nodes<'a>(
        &'a self,
        of_interest: &'a BTreeSet<&str>,
    ) -> impl Iterator<Item = Selector> {
        let terms = self.required_terms();
        let unconstrained = terms.is_none().then(Selector::default);
        let with_labels = move |term: Selector| {
            let keys = term.requirements().map(|each| each.key.as_str());
            let keys = keys.chain(of_interest.iter().copied());
            let labels = keys.filter_map(|key| self.node_selector.as_ref()?.get_key_value(key));
            let labels = labels.map(|(key, value)| (key.clone(), value.clone())).collect();
            term.and(&Selector::from_labels(&labels))
        };
        let terms = terms.into_iter().flatten().filter_map(Term::selector);
        terms.chain(unconstrained).map(with_labels).filter(Selector::is_satisfiable)
    }
}
