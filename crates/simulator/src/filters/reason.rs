//! Why a pod cannot go on a node. A reason holds its evidence, and is worded only when shown.

use berth_core::model::{selector::Requirement, taint::Taint};
use k8s_openapi::api::core::v1::PodSchedulingGate;
use serde::Serialize;

use crate::snapshot::{HostPort, PodInfo, PodTerm, Resource};

/// kube-scheduler's own name for a filter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[expect(missing_docs, reason = "Kubernetes documents these")]
pub enum Plugin {
    SchedulingGates,
    NodeName,
    NodeUnschedulable,
    TaintToleration,
    NodeAffinity,
    NodePorts,
    NodeResourcesFit,
    VolumeRestrictions,
    NodeVolumeLimits,
    VolumeBinding,
    VolumeZone,
    PodTopologySpread,
    InterPodAffinity,
    DynamicResources,
    NodeDeclaredFeatures,
}

/// Where in a pod a requirement on nodes is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rule {
    Selector,
    Affinity,
}

/// An `index` is the position of the required term, or the spread constraint, in the pod's spec.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Reason<'a> {
    Gated(&'a [PodSchedulingGate]),
    PinnedElsewhere(&'a str),
    Cordoned,
    Taint(&'a Taint),
    Label { rule: Rule, wanted: &'a Requirement, found: Option<&'a str> },
    NoUsableTerm,
    Port { port: &'a HostPort, holder: &'a PodInfo },
    Insufficient { resource: &'a Resource, wanted: i64, used: i64, allocatable: i64 },
    AffinityUnmet { index: usize, term: &'a PodTerm, domain: Option<&'a str> },
    AntiAffinity { index: usize, term: &'a PodTerm, domain: &'a str, other: &'a PodInfo },
    ExistingAntiAffinity { term: &'a PodTerm, domain: &'a str, other: &'a PodInfo },
    NoDomain { index: usize, key: &'a str },
    Skew(Skew<'a>),
    Claim { name: &'a str, problem: ClaimProblem<'a> },
    Volume { claim: &'a str, problem: VolumeProblem<'a> },
    Zone { volume: &'a str, key: &'a str, zones: &'a str, found: Option<&'a str> },
    DiskInUse { disk: &'a str, holder: &'a PodInfo },
    ClaimInUse { claim: &'a str, holder: &'a PodInfo },
    TooManyVolumes { driver: &'a str, attached: usize, new: usize, limit: i32 },
    DriverMissing(&'a str),
    FeatureMissing(&'static str),
    DeviceClaim { name: &'a str, problem: DeviceClaimProblem<'a> },
    Device { claim: &'a str, problem: DeviceProblem<'a> },
}

/// How a pod in `domain` would break a topology spread constraint.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Skew<'a> {
    pub(crate) index: usize,
    pub(crate) key: &'a str,
    pub(crate) domain: &'a str,
    pub(crate) pods: i32,
    /// `None` when there are fewer domains than `minDomains`.
    pub(crate) emptiest: Option<(&'a str, i32)>,
    /// The constraint's `maxSkew`.
    pub(crate) max: i32,
}

impl Skew<'_> {
    pub(crate) fn value(&self) -> i32 {
        self.pods - self.emptiest.map_or(0, |(_, least)| least)
    }
}

/// What keeps a claim from being used on any node.
#[derive(Clone, Copy, Debug)]
pub(crate) enum ClaimProblem<'a> {
    Missing,
    Deleting,
    VolumeMissing(&'a str),
    Unbound,
    ClassMissing(&'a str),
    /// It is for this pod's ephemeral volume, whose name it is given by.
    NotCreated {
        pod: &'a str,
    },
    NotOwned,
}

/// What keeps a ResourceClaim from being used on any node.
#[derive(Clone, Copy, Debug)]
pub(crate) enum DeviceClaimProblem<'a> {
    Missing,
    TemplateMissing(&'a str),
    NotCreated,
    NotOwned,
    Deleting,
    ClassMissing(&'a str),
}

/// What keeps a ResourceClaim from being used on one node.
#[derive(Clone, Copy, Debug)]
pub(crate) enum DeviceProblem<'a> {
    AllocatedElsewhere,
    NoSlice { class: &'a str },
    TooFew { class: &'a str, needed: usize, matching: usize },
    Tainted { class: &'a str },
    Taken { class: &'a str, needed: usize, free: usize, matching: usize },
    NoCombination,
}

/// What keeps a claim from being used on one node.
#[derive(Clone, Copy, Debug)]
pub(crate) enum VolumeProblem<'a> {
    Elsewhere { volume: &'a str, wanted: Option<&'a Requirement> },
    BeingMadeFor(&'a str),
    NoneAvailable { class: &'a str },
    OutsideTopology { class: &'a str },
    NoCapacity { class: &'a str, bytes: i64 },
}

impl<'a> Reason<'a> {
    pub(crate) fn plugin(&self) -> Plugin {
        match self {
            Self::Gated(_) => Plugin::SchedulingGates,
            Self::PinnedElsewhere(_) => Plugin::NodeName,
            Self::Cordoned => Plugin::NodeUnschedulable,
            Self::Taint(_) => Plugin::TaintToleration,
            Self::Label { .. } | Self::NoUsableTerm => Plugin::NodeAffinity,
            Self::Port { .. } => Plugin::NodePorts,
            Self::Insufficient { .. } => Plugin::NodeResourcesFit,
            Self::AffinityUnmet { .. }
            | Self::AntiAffinity { .. }
            | Self::ExistingAntiAffinity { .. } => Plugin::InterPodAffinity,
            Self::NoDomain { .. } | Self::Skew(_) => Plugin::PodTopologySpread,
            Self::Claim { .. } | Self::Volume { .. } => Plugin::VolumeBinding,
            Self::Zone { .. } => Plugin::VolumeZone,
            Self::DiskInUse { .. } | Self::ClaimInUse { .. } => Plugin::VolumeRestrictions,
            Self::TooManyVolumes { .. } | Self::DriverMissing(_) => Plugin::NodeVolumeLimits,
            Self::FeatureMissing(_) => Plugin::NodeDeclaredFeatures,
            Self::DeviceClaim { .. } | Self::Device { .. } => Plugin::DynamicResources,
        }
    }

    /// The same for nodes that fail in the same way, whatever the numbers.
    pub(crate) fn cause(&self) -> (Plugin, &'a str, &'a str) {
        let about: &str = match *self {
            // An autoscaler's taint has the time as its value.
            Self::Taint(taint) if taint.is_lifecycle() => &taint.key,
            Self::Taint(taint) => return (self.plugin(), &taint.key, &taint.value),
            Self::Label { wanted, .. } => &wanted.key,
            Self::Insufficient { resource, .. } => resource.name(),
            Self::AffinityUnmet { .. } => "affinity",
            Self::AntiAffinity { .. } => "anti-affinity",
            Self::NoDomain { key, .. } => key,
            Self::Claim { name, .. }
            | Self::Volume { claim: name, .. }
            | Self::DeviceClaim { name, .. }
            | Self::DriverMissing(name)
            | Self::FeatureMissing(name) => name,
            Self::Device { claim, problem } => {
                let problem = match problem {
                    DeviceProblem::Taken { .. } => "taken",
                    DeviceProblem::Tainted { .. } => "tainted",
                    DeviceProblem::NoSlice { .. } => "no slice",
                    _ => "",
                };
                return (self.plugin(), claim, problem);
            }
            _ => "",
        };
        (self.plugin(), about, "")
    }

    /// How far this is from what the pod's author meant. A node that is merely full is nearer than
    /// one that the pod never asked for.
    pub(crate) fn distance(&self) -> u32 {
        match self {
            Self::Taint(taint) if taint.is_cordon() => 0,
            Self::Gated(_) => 2,
            _ if self.is_on_name() => 50,
            Self::Insufficient { allocatable: 1.., .. }
            | Self::Skew(_)
            | Self::Port { .. }
            | Self::AntiAffinity { .. }
            | Self::ExistingAntiAffinity { .. }
            | Self::DiskInUse { .. }
            | Self::ClaimInUse { .. }
            | Self::TooManyVolumes { .. }
            | Self::Device { problem: DeviceProblem::Taken { .. }, .. } => 3,
            Self::Cordoned => 4,
            Self::Taint(taint) if taint.is_lifecycle() || taint.is_control_plane() => 6,
            Self::Taint(_) => 5,
            Self::Insufficient { .. }
            | Self::AffinityUnmet { .. }
            | Self::NoDomain { .. }
            | Self::DriverMissing(_)
            | Self::FeatureMissing(_) => 7,
            Self::Device { problem: DeviceProblem::NoSlice { .. }, .. } => 9,

            Self::Label { .. } | Self::NoUsableTerm | Self::Device { .. } => 8,
            Self::Claim { .. }
            | Self::Volume { .. }
            | Self::Zone { .. }
            | Self::DeviceClaim { .. } => 12,
            Self::PinnedElsewhere(_) => 100,
        }
    }

    /// Whether the pod's node affinity names another node.
    pub(crate) fn is_on_name(&self) -> bool {
        matches!(self, Self::Label { wanted, .. } if wanted.is_on_name())
    }

    /// Whether it would go if other pods did, which is what preemption can change.
    pub(crate) fn is_due_to_pods(&self) -> bool {
        match self {
            Self::Insufficient { wanted, allocatable, .. } => wanted <= allocatable,
            Self::Port { .. }
            | Self::AntiAffinity { .. }
            | Self::ExistingAntiAffinity { .. }
            | Self::Skew(_)
            | Self::DiskInUse { .. }
            | Self::ClaimInUse { .. }
            | Self::TooManyVolumes { .. } => true,
            _ => false,
        }
    }

    /// Whether a volume or a topology rules the node out by its labels alone.
    pub(crate) fn is_missing_label(&self) -> bool {
        matches!(
            self,
            Self::Volume { .. }
                | Self::Zone { .. }
                | Self::NoDomain { .. }
                | Self::AffinityUnmet { domain: None, .. }
        )
    }

    /// Whether it is a cordon, or a taint that reports the node's state.
    pub(crate) fn is_temporary(&self) -> bool {
        matches!(self, Self::Cordoned) || matches!(self, Self::Taint(taint) if taint.is_lifecycle())
    }

    /// Whether a kubelet refuses a pod for this too.
    pub(crate) fn fails_kubelet_admission(&self) -> bool {
        match self {
            Self::Taint(taint) => taint.evicts(),
            Self::Label { .. }
            | Self::NoUsableTerm
            | Self::Port { .. }
            | Self::FeatureMissing(_)
            | Self::Insufficient { .. } => true,
            _ => false,
        }
    }
}
