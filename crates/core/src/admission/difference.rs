//! How two pods differ, in what a profile can set.
//!
//! Either may be a stored pod and the other a template, so what Kubernetes itself adds is left out.

use std::{collections::BTreeMap, fmt};

use berth_api::names::DEFAULT_SCHEDULER;
use k8s_openapi::api::core::v1::{Toleration, TopologySpreadConstraint};

use crate::{
    model::{
        placement_mode::PlacementMode,
        pod::{Affinity, Container, PodSpec},
        quantity::Amount,
    },
    policy::idle::IdleWait,
};

/// A part of a pod's spec that a profile can set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "each is named after its field")]
pub enum Field {
    Tolerations,
    NodeSelector,
    Affinity,
    TopologySpreadConstraints,
    SchedulerName,
    PriorityClassName,
    RuntimeClassName,
    SecurityContext,
    Dns,
    Resources,
    GracePeriod,
    PreStop,
}

impl Field {
    /// Whether it only says which nodes the pod may have, and so does nothing for a pod that has one.
    pub fn only_chooses_nodes(self) -> bool {
        matches!(self, Self::Tolerations | Self::NodeSelector | Self::Affinity)
    }
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Tolerations => "tolerations",
            Self::NodeSelector => "nodeSelector",
            Self::Affinity => "affinity",
            Self::TopologySpreadConstraints => "topologySpreadConstraints",
            Self::SchedulerName => "schedulerName",
            Self::PriorityClassName => "priorityClassName",
            Self::RuntimeClassName => "runtimeClassName",
            Self::SecurityContext => "securityContext",
            Self::Dns => "dns",
            Self::Resources => "resources",
            Self::GracePeriod => "grace period",
            Self::PreStop => "preStop",
        })
    }
}

/// The fields in which two pods of one workload differ.
pub fn between(a: &PodSpec, b: &PodSpec, placement_mode: PlacementMode) -> Vec<Field> {
    let name = |own: &Option<String>, default: &str| {
        own.clone().filter(|it| !it.is_empty() && it != default)
    };
    let node_selector = |it: &PodSpec| it.node_selector.clone().unwrap_or_default();
    let scheduler = |it: &PodSpec| name(&it.scheduler_name, DEFAULT_SCHEDULER);
    let priority_class = |it: &PodSpec| name(&it.priority_class_name, "");
    let runtime_class = |it: &PodSpec| name(&it.runtime_class_name, "");
    let security_context = |it: &PodSpec| it.security_context.clone().unwrap_or_default();
    let dns = |it: &PodSpec| (name(&it.dns_policy, "ClusterFirst"), it.dns_config.clone());
    let tolerates_all = |few: &PodSpec, all: &PodSpec| {
        let mut chosen =
            few.tolerations.iter().flatten().filter(|it| !is_default(it, placement_mode));
        chosen.all(|toleration| all.tolerations.iter().flatten().any(|it| it == toleration))
    };
    // A container that only one of them has is another webhook's.
    let containers = || {
        a.containers.iter().flatten().filter_map(|own| {
            Some((own, b.containers.iter().flatten().find(|it| it.name == own.name)?))
        })
    };
    [
        (Field::Tolerations, !tolerates_all(a, b) || !tolerates_all(b, a)),
        (Field::NodeSelector, node_selector(a) != node_selector(b)),
        (Field::Affinity, affinity(a, placement_mode) != affinity(b, placement_mode)),
        (Field::TopologySpreadConstraints, spread(a) != spread(b)),
        (Field::SchedulerName, scheduler(a) != scheduler(b)),
        (Field::PriorityClassName, priority_class(a) != priority_class(b)),
        (Field::RuntimeClassName, runtime_class(a) != runtime_class(b)),
        (Field::SecurityContext, security_context(a) != security_context(b)),
        (Field::Dns, dns(a) != dns(b)),
        (Field::Resources, containers().any(|(a, b)| resources(a) != resources(b))),
        (Field::GracePeriod, a.grace_seconds() != b.grace_seconds()),
        (
            Field::PreStop,
            containers().any(|(a, b)| a.pre_stop() != b.pre_stop()) || !waits_alike(a, b),
        ),
    ]
    .into_iter()
    .filter_map(|(field, differs)| differs.then_some(field))
    .collect()
}

/// Whether it is one that the API server gives every pod, or the DaemonSet controller its own.
fn is_default(toleration: &Toleration, placement_mode: PlacementMode) -> bool {
    toleration.key.as_ref().is_some_and(|key| key.starts_with("node.kubernetes.io/"))
        && (toleration.toleration_seconds == Some(300) || placement_mode.is_daemon_set())
}

/// The API server adds label keys to pod selectors, and the DaemonSet controller adds a node.
fn affinity(spec: &PodSpec, placement_mode: PlacementMode) -> impl PartialEq + use<> {
    let Affinity { node_affinity, pod_affinity, pod_anti_affinity } =
        *spec.affinity.clone().unwrap_or_default();
    let sizes = [pod_affinity, pod_anti_affinity]
        .map(Option::unwrap_or_default)
        .map(|it| (it.required.unwrap_or_default().len(), it.preferred.unwrap_or_default().len()));
    let nodes = node_affinity.unwrap_or_default();
    (if placement_mode.is_daemon_set() { None } else { nodes.required }, nodes.preferred, sizes)
}

fn spread(spec: &PodSpec) -> Vec<TopologySpreadConstraint> {
    let all = spec.topology_spread_constraints.iter().flatten();
    all.map(|it| TopologySpreadConstraint { label_selector: None, ..it.clone() }).collect()
}

/// The limit and the request of each resource. A request defaults to its limit.
fn resources(container: &Container) -> BTreeMap<&str, [Option<Amount>; 2]> {
    let mut amounts = BTreeMap::new();
    let Some(resources) = &container.resources else { return amounts };
    for (name, limit) in resources.limits.iter().flatten() {
        amounts.insert(name.as_str(), [limit.0.parse().ok(); 2]);
    }
    for (name, request) in resources.requests.iter().flatten() {
        amounts.entry(name.as_str()).or_default()[1] = request.0.parse().ok();
    }
    amounts
}

/// The sidecar's image comes with Berth and its gauge with `load`, so neither is compared.
fn waits_alike(a: &PodSpec, b: &PodSpec) -> bool {
    let times = |spec| IdleWait::of(spec).map(|it| (it.delay, it.timeout));
    times(a) == times(b)
}
