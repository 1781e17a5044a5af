//! Claims, volumes and the rest that the volume filters read.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use berth_core::model::{
    node_terms::Term,
    quantity::Amount,
    selector::{Labels, Predicate, Requirement, Selector},
};
use k8s_openapi::{
    api::{
        core::v1 as core,
        storage::v1::{CSIStorageCapacity, StorageClass},
    },
    apimachinery::pkg::{api::resource::Quantity, apis::meta::v1::ObjectMeta},
};

use super::{Namespaced, NodeRule, Phase, PodInfo};

pub(super) const BIND_COMPLETED: &str = "pv.kubernetes.io/bind-completed";
pub(super) const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";
pub(super) const BETA_CLASS: &str = "volume.beta.kubernetes.io/storage-class";
pub(super) const DEFAULT_CLASS: [&str; 2] = [
    "storageclass.kubernetes.io/is-default-class",
    "storageclass.beta.kubernetes.io/is-default-class",
];

#[derive(Clone, Default)]
pub(crate) struct Storage {
    pub(crate) claims: Namespaced<Claim>,
    pub(crate) volumes: BTreeMap<String, PersistentVolume>,
    pub(crate) classes: BTreeMap<String, Class>,
    /// How many volumes each node can attach, by node and driver.
    pub(crate) limits: BTreeMap<String, BTreeMap<String, i32>>,
    /// The CSI drivers that run on each node.
    pub(crate) drivers: BTreeMap<String, BTreeSet<String>>,
    /// The drivers that keep their pods off a node on which they do not run.
    pub(crate) required_drivers: BTreeSet<String>,
    /// The drivers that publish how much they can provision.
    pub(crate) metered_drivers: BTreeSet<String>,
    pub(crate) capacities: Namespaced<Capacity>,
    /// The driver of each attached volume, by node and volume.
    pub(crate) attachments: BTreeMap<String, BTreeMap<String, String>>,
}

impl Storage {
    /// The claim behind one of a pod's volumes: the stored one, or else the one yet to be made.
    pub(crate) fn claim<'a>(&'a self, pod: &PodInfo, volume: &'a Volume) -> Option<&'a Claim> {
        let stored = |name: &str| self.claims.get(&*pod.namespace)?.get(name);
        match volume {
            Volume::Claim { name, template } => stored(name).or(template.as_deref()),
            Volume::Ephemeral(template) if pod.phase == Phase::Planned => Some(template),
            Volume::Ephemeral(template) => {
                stored(&format!("{}-{}", pod.name, template.name)).or(Some(template))
            }
            Volume::Disk(_) => None,
        }
    }

    /// Whether a node is known to run a CSI driver.
    pub(crate) fn has_driver(&self, node: &str, driver: &str) -> bool {
        self.drivers.get(node).is_some_and(|all| all.contains(driver))
    }

    pub(crate) fn claims_of<'a>(&'a self, pod: &'a PodInfo) -> impl Iterator<Item = &'a Claim> {
        pod.volumes.iter().filter_map(|volume| self.claim(pod, volume))
    }

    pub(crate) fn volume_of(&self, claim: &Claim) -> Option<&PersistentVolume> {
        self.volumes.get(claim.volume.as_ref()?)
    }

    /// A claim's class. Admission gives the newest default to a new claim that names none.
    pub(crate) fn class_of(&self, claim: &Claim) -> Option<&Class> {
        match &claim.class {
            Some(name) => self.classes.get(name),
            None if claim.state == ClaimState::Planned => {
                let defaults = self.classes.values().filter(|it| it.is_default);
                defaults.rev().max_by_key(|it| &it.created)
            }
            None => None,
        }
    }
}

/// A pod's volume.
#[derive(Clone, Debug)]
pub(crate) enum Volume {
    /// A StatefulSet makes a missing claim from its template.
    Claim {
        name: String,
        template: Option<Arc<Claim>>,
    },
    /// The template has the volume's name.
    Ephemeral(Arc<Claim>),
    Disk(Box<Disk>),
}

impl Volume {
    pub(crate) fn claim_name(&self) -> Option<&str> {
        match self {
            Self::Claim { name, .. } => Some(name),
            Self::Ephemeral(_) | Self::Disk(_) => None,
        }
    }
}

/// A disk that is named in the pod itself.
#[derive(Clone, Debug)]
pub(crate) struct Disk {
    /// The kind of disk, and its name.
    pub(crate) name: String,
    /// Ceph images of one name are the same only if they share a monitor.
    pub(crate) monitors: Option<Vec<String>>,
    /// Whether pods that only read it may share it.
    pub(crate) is_shareable: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ClaimState {
    Planned,
    Unbound,
    Bound,
    Lost,
    Deleting,
}

/// What a claim asks for and a volume offers alike.
#[derive(Clone, Debug)]
pub(crate) struct Terms {
    pub(crate) bytes: i64,
    pub(crate) access_modes: Vec<String>,
    pub(crate) is_block: bool,
    pub(crate) attributes_class: String,
}

#[derive(Clone, Debug)]
pub(crate) struct Claim {
    pub(crate) name: String,
    pub(crate) uid: String,
    /// The UID of its controller, which for an ephemeral volume is its pod.
    pub(crate) controller: Option<String>,
    pub(crate) state: ClaimState,
    pub(crate) class: Option<String>,
    pub(crate) volume: Option<String>,
    pub(crate) selected_node: Option<String>,
    pub(crate) selector: Option<Selector>,
    pub(crate) terms: Terms,
}

fn bytes(quantity: Option<&Quantity>) -> i64 {
    quantity.and_then(|it| it.0.parse().ok()).map_or(0, |it: Amount| it.in_units_of(Amount::ONE))
}

pub(super) fn controller_uid(metadata: &ObjectMeta) -> Option<String> {
    let mut owners = metadata.owner_references.iter().flatten();
    owners.find(|it| it.controller == Some(true)).map(|it| it.uid.clone())
}

fn annotation(metadata: &ObjectMeta, key: &str) -> Option<String> {
    metadata.annotations.as_ref()?.get(key).cloned()
}

impl Claim {
    /// A claim that is yet to be created.
    pub(super) fn planned(
        name: &str,
        metadata: ObjectMeta,
        spec: core::PersistentVolumeClaimSpec,
    ) -> Self {
        let stored = core::PersistentVolumeClaim { metadata, spec: Some(spec), status: None };
        Self { name: name.to_owned(), state: ClaimState::Planned, ..stored.into() }
    }
}

impl From<core::PersistentVolumeClaim> for Claim {
    fn from(claim: core::PersistentVolumeClaim) -> Self {
        let (metadata, spec) = (claim.metadata, claim.spec.unwrap_or_default());
        let volume = spec.volume_name.filter(|it| !it.is_empty());
        let state = match claim.status.and_then(|it| it.phase).as_deref() {
            Some("Lost") => ClaimState::Lost,
            _ if metadata.deletion_timestamp.is_some() => ClaimState::Deleting,
            _ if volume.is_some() && annotation(&metadata, BIND_COMPLETED).is_some() => {
                ClaimState::Bound
            }
            _ => ClaimState::Unbound,
        };
        let requests = spec.resources.and_then(|it| it.requests).unwrap_or_default();
        Self {
            class: annotation(&metadata, BETA_CLASS).or(spec.storage_class_name),
            selected_node: annotation(&metadata, SELECTED_NODE),
            controller: controller_uid(&metadata),
            name: metadata.name.unwrap_or_default(),
            uid: metadata.uid.unwrap_or_default(),
            selector: spec.selector.as_ref().and_then(Selector::from_label_selector),
            terms: Terms {
                bytes: bytes(requests.get("storage")),
                access_modes: spec.access_modes.unwrap_or_default(),
                is_block: spec.volume_mode.as_deref() == Some("Block"),
                attributes_class: spec.volume_attributes_class_name.unwrap_or_default(),
            },
            state,
            volume,
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct PersistentVolume {
    pub(crate) name: String,
    pub(crate) labels: Labels,
    pub(crate) class: String,
    pub(crate) terms: Terms,
    pub(crate) nodes: NodeRule,
    /// The namespace, name and UID of the claim that it is kept for.
    pub(crate) reserved_for: Option<[String; 3]>,
    pub(crate) is_available: bool,
    pub(crate) is_deleting: bool,
    pub(crate) source: Source,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Source {
    Csi {
        driver: String,
        handle: String,
    },
    /// A cloud disk of the old kind, which Kubernetes translates for a CSI driver.
    InTree,
    Other,
}

impl From<core::PersistentVolume> for PersistentVolume {
    fn from(volume: core::PersistentVolume) -> Self {
        let (metadata, spec) = (volume.metadata, volume.spec.unwrap_or_default());
        let is_in_tree = spec.aws_elastic_block_store.is_some()
            || spec.gce_persistent_disk.is_some()
            || spec.azure_disk.is_some()
            || spec.cinder.is_some()
            || spec.vsphere_volume.is_some()
            || spec.portworx_volume.is_some();
        let required = spec.node_affinity.and_then(|it| it.required);
        let class = annotation(&metadata, BETA_CLASS).or(spec.storage_class_name);
        Self {
            class: class.unwrap_or_default(),
            name: metadata.name.unwrap_or_default(),
            labels: metadata.labels.unwrap_or_default(),
            terms: Terms {
                bytes: bytes(spec.capacity.unwrap_or_default().get("storage")),
                access_modes: spec.access_modes.unwrap_or_default(),
                is_block: spec.volume_mode.as_deref() == Some("Block"),
                attributes_class: spec.volume_attributes_class_name.unwrap_or_default(),
            },
            nodes: required
                .map(|it| NodeRule::of_volume(it.node_selector_terms.iter().map(Term::from)))
                .unwrap_or_default(),
            reserved_for: spec
                .claim_ref
                .map(|it| [it.namespace, it.name, it.uid].map(Option::unwrap_or_default)),
            is_available: volume.status.and_then(|it| it.phase).is_none_or(|it| it == "Available"),
            is_deleting: metadata.deletion_timestamp.is_some(),
            source: match spec.csi {
                Some(csi) => Source::Csi { driver: csi.driver, handle: csi.volume_handle },
                None if is_in_tree => Source::InTree,
                None => Source::Other,
            },
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Class {
    pub(crate) name: String,
    /// `None` where volumes are made by hand.
    pub(crate) provisioner: Option<String>,
    pub(crate) waits_for_pod: bool,
    pub(crate) topologies: NodeRule,
    is_default: bool,
    created: Option<k8s_openapi::apimachinery::pkg::apis::meta::v1::Time>,
}

impl From<StorageClass> for Class {
    fn from(class: StorageClass) -> Self {
        let term = |term: core::TopologySelectorTerm| {
            let all = term.match_label_expressions.filter(|it| !it.is_empty())?.into_iter();
            let each = all.map(|it| Requirement {
                key: it.key,
                predicate: Predicate::In(it.values.into_iter().collect()),
            });
            Some(each.collect())
        };
        let topologies = class.allowed_topologies.filter(|it| !it.is_empty());
        let is_set = |key: &&str| annotation(&class.metadata, key).as_deref() == Some("true");
        Self {
            is_default: DEFAULT_CLASS.iter().any(is_set),
            name: class.metadata.name.unwrap_or_default(),
            created: class.metadata.creation_timestamp,
            provisioner: Some(class.provisioner).filter(|it| it != "kubernetes.io/no-provisioner"),
            waits_for_pod: class.volume_binding_mode.as_deref() == Some("WaitForFirstConsumer"),
            topologies: NodeRule {
                labels: Vec::new(),
                terms: topologies.map(|all| all.into_iter().filter_map(term).collect()),
            },
        }
    }
}

/// How large a volume a driver can provision for some nodes.
#[derive(Clone, Debug)]
pub(crate) struct Capacity {
    pub(crate) class: String,
    pub(crate) nodes: Option<Selector>,
    pub(crate) bytes: i64,
}

impl From<CSIStorageCapacity> for Capacity {
    fn from(capacity: CSIStorageCapacity) -> Self {
        Self {
            class: capacity.storage_class_name,
            nodes: capacity.node_topology.as_ref().and_then(Selector::from_label_selector),
            bytes: bytes(capacity.maximum_volume_size.or(capacity.capacity).as_ref()),
        }
    }
}
