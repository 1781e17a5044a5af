//! Reasons, in words.

use std::fmt;

use berth_core::model::text;

use super::{ClaimProblem, DeviceClaimProblem, DeviceProblem, Reason, Rule, Skew, VolumeProblem};
use crate::snapshot::{PodTerm, Resource};

/// The reasons without those that only repeat another.
pub(crate) fn worth_showing<'r, 'a>(
    reasons: &'r [Reason<'a>],
) -> impl Iterator<Item = &'r Reason<'a>> {
    reasons.iter().filter(|reason| match reason {
        Reason::Taint(taint) if taint.is_cordon() => {
            !reasons.iter().any(|it| matches!(it, Reason::Cordoned))
        }
        // Replicas that avoid each other do so in both directions.
        Reason::ExistingAntiAffinity { term, .. } => !reasons
            .iter()
            .any(|it| matches!(it, Reason::AntiAffinity { term: own, .. } if own == term)),
        _ => true,
    })
}

/// Reasons as one clause.
pub(crate) fn describe(reasons: &[Reason]) -> String {
    text::list(worth_showing(reasons), 3)
}

fn pods(term: &PodTerm) -> String {
    term.pods.as_ref().map_or("nothing".to_owned(), ToString::to_string)
}

fn having(key: &str, found: Option<&str>) -> String {
    found.map_or(format!("has no label {key}"), |value| format!("has {key}={value}"))
}

fn insufficient(
    f: &mut fmt::Formatter<'_>,
    resource: &Resource,
    wanted: i64,
    used: i64,
    all: i64,
) -> fmt::Result {
    if *resource == Resource::Pods {
        return write!(f, "the node has {}, and allows {all}", text::count(used, "pod"));
    }
    if all == 0 {
        let wanted = resource.quantity(wanted);
        return write!(f, "insufficient {resource} ({wanted} requested, but the node has none)");
    }
    let [wanted, free, all] = resource.quantities([wanted, (all - used).max(0), all]);
    write!(f, "insufficient {resource} ({wanted} requested, {free} of {all} free)")
}

impl fmt::Display for Skew<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { key, domain, pods, max, .. } = self;
        write!(f, "the topology spread constraint on {key} would put {pods} in {domain} against ")?;
        match self.emptiest {
            Some((domain, least)) => write!(f, "{least} in {domain}")?,
            None => f.write_str("0, as there are fewer domains than minDomains")?,
        }
        write!(f, ": a skew of {}, above maxSkew {max}", self.value())
    }
}

impl fmt::Display for Reason<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Gated(gates) => {
                let names = text::list(gates.iter().map(|it| &it.name), 4);
                match gates.len() {
                    1 => write!(f, "the scheduling gate {names} holds the pod back"),
                    _ => write!(f, "the scheduling gates {names} hold the pod back"),
                }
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
            Self::Insufficient { resource, wanted, used, allocatable } => {
                insufficient(f, resource, wanted, used, allocatable)
            }
            Self::AffinityUnmet { term, domain: None, .. } => {
                let key = &term.topology_key;
                write!(f, "pod affinity needs the label {key}, which the node lacks")
            }
            Self::AffinityUnmet { term, domain: Some(domain), .. } => write!(
                f,
                "pod affinity needs a pod with {} in {}={domain}, and there is none that meets every term",
                pods(term),
                term.topology_key
            ),
            Self::AntiAffinity { term, domain, other, .. } => write!(
                f,
                "anti-affinity to {} keeps the pod from {other} in {}={domain}",
                pods(term),
                term.topology_key
            ),
            Self::ExistingAntiAffinity { term, domain, other } => {
                let key = &term.topology_key;
                write!(f, "{other} in {key}={domain} has anti-affinity to {}", pods(term))
            }
            Self::NoDomain { key, .. } => write!(
                f,
                "a topology spread constraint needs the label {key}, which the node lacks"
            ),
            Self::Skew(skew) => write!(f, "{skew}"),
            Self::Claim { name, problem: problem @ ClaimProblem::NotCreated { pod } } => {
                write!(f, "PersistentVolumeClaim {pod}-{name} {problem}")
            }
            Self::Claim { name, problem } => write!(f, "PersistentVolumeClaim {name} {problem}"),
            Self::Volume { claim, problem } => write!(f, "PersistentVolumeClaim {claim} {problem}"),
            Self::Zone { volume, key, zones, found } => write!(
                f,
                "PersistentVolume {volume} is in {}, but the node {}",
                zones.replace("__", " or "),
                having(key, found)
            ),
            Self::DiskInUse { disk, holder } => write!(f, "{disk} is in use by {holder}"),
            Self::ClaimInUse { claim, holder } => write!(
                f,
                "PersistentVolumeClaim {claim} is ReadWriteOncePod, and in use by {holder}"
            ),
            Self::TooManyVolumes { driver, attached, new, limit } => write!(
                f,
                "{driver} has {attached} attached to the node and the pod needs {new} more, above its limit of {limit}"
            ),
            Self::DriverMissing(driver) => {
                write!(f, "the CSI driver {driver} does not run on the node")
            }
            Self::FeatureMissing(feature) => {
                write!(f, "the node does not declare the feature {feature}")
            }
            Self::DeviceClaim { name, problem } => write!(f, "ResourceClaim {name} {problem}"),
            // Only an extended resource has a slash in its name.
            Self::Device { claim, problem } if claim.contains('/') => {
                write!(f, "{claim} {problem}")
            }
            Self::Device { claim, problem } => write!(f, "ResourceClaim {claim} {problem}"),
        }
    }
}

impl fmt::Display for ClaimProblem<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Missing => f.write_str("does not exist"),
            Self::Deleting => f.write_str("is being deleted"),
            Self::VolumeMissing(volume) => {
                write!(f, "is bound to PersistentVolume {volume}, which does not exist")
            }
            Self::Unbound => f.write_str(
                "is not bound yet, and must be before a node is chosen; its events say why",
            ),
            Self::ClassMissing(class) => {
                write!(f, "needs StorageClass {class}, which does not exist")
            }
            Self::NotCreated { .. } => f.write_str("has not been created for its ephemeral volume"),
            Self::NotOwned => f.write_str(
                "has the name that an ephemeral volume needs, but was not created for this pod",
            ),
        }
    }
}

impl fmt::Display for DeviceClaimProblem<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Missing => f.write_str("does not exist"),
            Self::TemplateMissing(name) => {
                write!(f, "needs ResourceClaimTemplate {name}, which does not exist")
            }
            Self::NotCreated => f.write_str("has not been created from its template"),
            Self::NotOwned => f.write_str("was not created for this pod"),
            Self::Deleting => f.write_str("is being deleted"),
            Self::ClassMissing(class) => {
                write!(f, "needs DeviceClass {class}, which does not exist")
            }
        }
    }
}

impl fmt::Display for DeviceProblem<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::AllocatedElsewhere => {
                f.write_str("has been allocated devices that the node cannot reach")
            }
            Self::NoSlice { class } => write!(
                f,
                "needs a device of DeviceClass {class}, and no ResourceSlice gives the node one"
            ),
            Self::TooFew { class, needed, matching } => write!(
                f,
                "needs {} of DeviceClass {class}, and the node has {matching} that it selects",
                text::count(needed, "device")
            ),
            Self::Tainted { class } => write!(
                f,
                "does not tolerate the taints of the node's devices of DeviceClass {class}"
            ),
            Self::Taken { class, needed, free, matching } => write!(
                f,
                "needs {} of DeviceClass {class}, and {free} of the node's {matching} are free",
                text::count(needed, "device")
            ),
            Self::NoCombination => f.write_str(
                "finds no set of free devices that meets all the requests and constraints together",
            ),
        }
    }
}

impl fmt::Display for VolumeProblem<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Elsewhere { volume, wanted } => {
                let wanted = wanted.map_or("another node".to_owned(), ToString::to_string);
                write!(f, "is bound to PersistentVolume {volume}, which needs {wanted}")
            }
            Self::BeingMadeFor(node) => write!(f, "is already being provisioned for {node}"),
            Self::NoneAvailable { class } => write!(
                f,
                "has no matching free PersistentVolume on this node, and StorageClass {class} provisions none"
            ),
            Self::OutsideTopology { class } => write!(
                f,
                "cannot be provisioned here: the node is outside the allowedTopologies of StorageClass {class}"
            ),
            Self::NoCapacity { class, bytes } => write!(
                f,
                "needs {}, more than StorageClass {class} can provision for this node",
                Resource::Memory.quantity(*bytes)
            ),
        }
    }
}
