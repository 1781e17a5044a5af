//! Why a pod cannot go on a node. A reason holds its evidence, and is worded only when shown.

use std::fmt;

use k8s_openapi::api::core::v1::PodSchedulingGate;
use serde::Serialize;

use crate::{
    node::Mark,
    selector::Requirement,
    snapshot::{HostPort, Pod, PodTerm, Resource},
    words,
};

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
}

/// Where in a pod a requirement on nodes is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rule {
    Selector,
    Affinity,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Reason<'a> {
    Gated(&'a [PodSchedulingGate]),
    PinnedElsewhere(&'a str),
    Cordoned,
    Taint(&'a Mark),
    Label {
        rule: Rule,
        wanted: &'a Requirement,
        found: Option<&'a str>,
    },
    NoUsableTerm,
    Port {
        port: &'a HostPort,
        holder: &'a Pod,
    },
    Room {
        resource: &'a Resource,
        wanted: i64,
        used: i64,
        allocatable: i64,
    },
    /// `index` is among the pod's required affinity terms.
    NoCompanion {
        index: usize,
        term: &'a PodTerm,
        domain: Option<&'a str>,
    },
    Avoids {
        index: usize,
        term: &'a PodTerm,
        domain: &'a str,
        other: &'a Pod,
    },
    AvoidedBy {
        term: &'a PodTerm,
        domain: &'a str,
        other: &'a Pod,
    },
    /// `index` is that of the spread constraint.
    NoDomain {
        index: usize,
        key: &'a str,
    },
    /// `emptiest` is `None` when there are fewer domains than `minDomains`.
    Skew {
        index: usize,
        key: &'a str,
        domain: &'a str,
        pods: i32,
        emptiest: Option<(&'a str, i32)>,
        most: i32,
    },
    Claim {
        name: &'a str,
        trouble: ClaimTrouble<'a>,
    },
    Volume {
        claim: &'a str,
        trouble: VolumeTrouble<'a>,
    },
    Zone {
        volume: &'a str,
        key: &'a str,
        zones: &'a str,
        found: Option<&'a str>,
    },
    DiskInUse {
        disk: &'a str,
        holder: &'a Pod,
    },
    ClaimInUse {
        claim: &'a str,
        holder: &'a Pod,
    },
    TooManyVolumes {
        driver: &'a str,
        attached: usize,
        new: usize,
        limit: i32,
    },
}

/// What keeps a claim from being used on any node.
#[derive(Clone, Copy, Debug)]
pub(crate) enum ClaimTrouble<'a> {
    Missing,
    Deleting,
    VolumeMissing(&'a str),
    Unbound,
    ClassMissing(&'a str),
}

/// What keeps a claim from being used on one node.
#[derive(Clone, Copy, Debug)]
pub(crate) enum VolumeTrouble<'a> {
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
            Self::Room { .. } => Plugin::NodeResourcesFit,
            Self::NoCompanion { .. } | Self::Avoids { .. } | Self::AvoidedBy { .. } => {
                Plugin::InterPodAffinity
            }
            Self::NoDomain { .. } | Self::Skew { .. } => Plugin::PodTopologySpread,
            Self::Claim { .. } | Self::Volume { .. } => Plugin::VolumeBinding,
            Self::Zone { .. } => Plugin::VolumeZone,
            Self::DiskInUse { .. } | Self::ClaimInUse { .. } => Plugin::VolumeRestrictions,
            Self::TooManyVolumes { .. } => Plugin::NodeVolumeLimits,
        }
    }

    /// The same for nodes that fail in the same way, whatever the numbers.
    pub(crate) fn cause(&self) -> (Plugin, &'a str, &'a str) {
        let about: &str = match *self {
            // An autoscaler's taint has the time as its value.
            Self::Taint(taint) if taint.is_lifecycle() => &taint.key,
            Self::Taint(taint) => return (self.plugin(), &taint.key, &taint.value),
            Self::Label { wanted, .. } => &wanted.key,
            Self::Room { resource, .. } => resource.name(),
            Self::NoCompanion { .. } => "affinity",
            Self::Avoids { .. } => "anti-affinity",
            Self::NoDomain { key, .. } => key,
            Self::Claim { name, .. } | Self::Volume { claim: name, .. } => name,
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
            Self::Room { allocatable: 1.., .. }
            | Self::Skew { .. }
            | Self::Port { .. }
            | Self::Avoids { .. }
            | Self::AvoidedBy { .. }
            | Self::DiskInUse { .. }
            | Self::ClaimInUse { .. }
            | Self::TooManyVolumes { .. } => 3,
            Self::Cordoned => 4,
            Self::Taint(taint) if taint.is_lifecycle() || taint.is_control_plane() => 6,
            Self::Taint(_) => 5,
            Self::Room { .. } | Self::NoCompanion { .. } | Self::NoDomain { .. } => 7,
            Self::Label { .. } | Self::NoUsableTerm => 8,
            Self::Claim { .. } | Self::Volume { .. } | Self::Zone { .. } => 12,
            Self::PinnedElsewhere(_) => 100,
        }
    }

    /// Whether a volume or a topology rules the node out by its labels alone.
    pub(crate) fn is_for_want_of_a_label(&self) -> bool {
        matches!(
            self,
            Self::Volume { .. }
                | Self::Zone { .. }
                | Self::NoDomain { .. }
                | Self::NoCompanion { domain: None, .. }
        )
    }

    /// Whether a kubelet refuses a pod for this too.
    pub(crate) fn stops_a_kubelet(&self) -> bool {
        match self {
            Self::Taint(taint) => taint.evicts(),
            Self::Label { .. } | Self::NoUsableTerm | Self::Port { .. } | Self::Room { .. } => true,
            _ => false,
        }
    }
}

fn pods(term: &PodTerm) -> String {
    term.pods.as_ref().map_or("nothing".to_owned(), ToString::to_string)
}

fn having(key: &str, found: Option<&str>) -> String {
    found.map_or(format!("has no label {key}"), |value| format!("has {key}={value}"))
}

fn room(
    f: &mut fmt::Formatter<'_>,
    resource: &Resource,
    wanted: i64,
    used: i64,
    all: i64,
) -> fmt::Result {
    if *resource == Resource::Pods {
        return write!(f, "the node has {used} pods, and allows {all}");
    }
    write!(f, "the pod needs {} {resource}, but ", resource.quantity(wanted))?;
    if all == 0 {
        return f.write_str("the node has none");
    }
    let [free, all, used] = [(all - used).max(0), all, used].map(|it| resource.quantity(it));
    write!(f, "{free} is free ({all} allocatable - {used} requested)")
}

impl fmt::Display for Reason<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Gated(gates) => {
                write!(
                    f,
                    "the scheduling gate {} holds the pod back",
                    words::list(gates.iter().map(|it| &it.name), 4)
                )
            }
            Self::PinnedElsewhere(node) => write!(f, "nodeName pins the pod to {node}"),
            Self::Cordoned => f.write_str("the node is cordoned"),
            Self::Taint(taint) => write!(f, "the taint {taint} is not tolerated"),
            Self::Label { rule, wanted, found } => {
                let rule = if rule == Rule::Selector { "nodeSelector" } else { "node affinity" };
                write!(f, "{rule} needs {wanted}")?;
                if wanted.is_on_name() {
                    Ok(())
                } else {
                    write!(f, ", but the node {}", having(&wanted.key, found))
                }
            }
            Self::NoUsableTerm => f.write_str(
                "every term of the node affinity is empty or malformed, so none matches",
            ),
            Self::Port { port, holder } => write!(f, "host port {port} is held by {holder}"),
            Self::Room { resource, wanted, used, allocatable } => {
                room(f, resource, wanted, used, allocatable)
            }
            Self::NoCompanion { term, domain: None, .. } => {
                write!(
                    f,
                    "pod affinity needs the label {}, which the node lacks",
                    term.topology_key
                )
            }
            Self::NoCompanion { term, domain: Some(domain), .. } => {
                write!(
                    f,
                    "pod affinity needs a pod with {} in {}={domain}, and there is none that meets every term",
                    pods(term),
                    term.topology_key
                )
            }
            Self::Avoids { term, domain, other, .. } => {
                write!(
                    f,
                    "anti-affinity to {} keeps the pod from {other} in {}={domain}",
                    pods(term),
                    term.topology_key
                )
            }
            Self::AvoidedBy { term, domain, other } => {
                write!(
                    f,
                    "{other} in {}={domain} has anti-affinity to {}",
                    term.topology_key,
                    pods(term)
                )
            }
            Self::NoDomain { key, .. } => {
                write!(f, "the spread needs the label {key}, which the node lacks")
            }
            Self::Skew { key, domain, pods, emptiest, most, .. } => {
                write!(f, "the spread over {key} would put {pods} in {domain} against ")?;
                match emptiest {
                    Some((other, least)) => {
                        write!(f, "{least} in {other}: a skew of {}", pods - least)?;
                    }
                    None => write!(
                        f,
                        "0, as there are fewer domains than minDomains: a skew of {pods}"
                    )?,
                }
                write!(f, ", above maxSkew {most}")
            }
            Self::Claim { name, trouble } => write!(f, "claim {name} {trouble}"),
            Self::Volume { claim, trouble } => write!(f, "claim {claim} {trouble}"),
            Self::Zone { volume, key, zones, found } => {
                write!(
                    f,
                    "volume {volume} is in {}, but the node {}",
                    zones.replace("__", " or "),
                    having(key, found)
                )
            }
            Self::DiskInUse { disk, holder } => write!(f, "{disk} is in use by {holder}"),
            Self::ClaimInUse { claim, holder } => {
                write!(f, "claim {claim} is ReadWriteOncePod, and in use by {holder}")
            }
            Self::TooManyVolumes { driver, attached, new, limit } => {
                write!(
                    f,
                    "{driver} has {attached} attached to the node and the pod needs {new} more, above its limit of {limit}"
                )
            }
        }
    }
}

impl fmt::Display for ClaimTrouble<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Missing => f.write_str("does not exist"),
            Self::Deleting => f.write_str("is being deleted"),
            Self::VolumeMissing(volume) => {
                write!(f, "is bound to volume {volume}, which does not exist")
            }
            Self::Unbound => f.write_str(
                "is not bound yet, and must be before a node is chosen; its events say why",
            ),
            Self::ClassMissing(class) => {
                write!(f, "needs StorageClass {class}, which does not exist")
            }
        }
    }
}

impl fmt::Display for VolumeTrouble<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Elsewhere { volume, wanted } => {
                let wanted = wanted.map_or("another node".to_owned(), ToString::to_string);
                write!(f, "is bound to volume {volume}, which needs {wanted}")
            }
            Self::BeingMadeFor(node) => write!(f, "is already being provisioned for {node}"),
            Self::NoneAvailable { class } => {
                write!(
                    f,
                    "has no free volume that suits it on this node, and StorageClass {class} provisions none"
                )
            }
            Self::OutsideTopology { class } => {
                write!(
                    f,
                    "cannot be provisioned here: the node is outside the allowedTopologies of StorageClass {class}"
                )
            }
            Self::NoCapacity { class, bytes } => {
                write!(
                    f,
                    "needs {}, more than StorageClass {class} can provision for this node",
                    Resource::Memory.quantity(*bytes)
                )
            }
        }
    }
}
