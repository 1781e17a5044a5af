//! Dynamic resource allocation: the devices that drivers publish, and the claims on them.

use std::{
    collections::{BTreeMap, HashMap},
    sync::OnceLock,
};

use k8s_openapi::api::{core::v1::NodeSelector, resource::v1 as api};
use serde::Deserialize;

use super::{Namespaced, NodeRule, PodClaim, PodInfo, SnapshotNode, storage::controller_uid};

/// Followed by a DeviceClass's name, this is an extended resource that the class serves.
const IMPLICIT_RESOURCE: &str = "deviceclass.resource.kubernetes.io/";

#[derive(Clone, Default)]
pub(crate) struct Devices {
    pub(crate) classes: BTreeMap<String, api::DeviceClassSpec>,
    pub(super) slices: BTreeMap<String, api::ResourceSliceSpec>,
    pub(super) taint_rules: BTreeMap<String, TaintRule>,
    pub(crate) claims: Namespaced<DeviceClaim>,
    pub(crate) templates: Namespaced<api::DeviceClaim>,
    pub(super) inventory: OnceLock<Inventory>,
}

/// A DeviceTaintRule's spec.
#[derive(Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct TaintRule {
    device_selector: Option<TaintTarget>,
    taint: api::DeviceTaint,
}

#[derive(Clone, Deserialize)]
struct TaintTarget {
    driver: Option<String>,
    pool: Option<String>,
    device: Option<String>,
}

/// A ResourceClaim.
#[derive(Clone)]
pub(crate) struct DeviceClaim {
    pub(crate) name: String,
    pub(crate) spec: api::DeviceClaim,
    pub(crate) controller: Option<String>,
    pub(crate) is_deleting: bool,
    pub(crate) allocation: Option<Allocation>,
}

#[derive(Clone)]
pub(crate) struct Allocation {
    pub(crate) nodes: NodeRule,
    /// The driver, pool and name of each device that no other claim may now have.
    devices: Vec<[String; 3]>,
}

impl From<api::ResourceClaim> for DeviceClaim {
    fn from(claim: api::ResourceClaim) -> Self {
        let allocation = claim.status.and_then(|it| it.allocation).map(|allocation| {
            let results = allocation.devices.and_then(|it| it.results).into_iter().flatten();
            let exclusive = results.filter(|it| it.admin_access != Some(true));
            Allocation {
                nodes: allocation
                    .node_selector
                    .as_ref()
                    .map(NodeRule::of_selector)
                    .unwrap_or_default(),
                devices: exclusive.map(|it| [it.driver, it.pool, it.device]).collect(),
            }
        });
        Self {
            controller: controller_uid(&claim.metadata),
            is_deleting: claim.metadata.deletion_timestamp.is_some(),
            name: claim.metadata.name.unwrap_or_default(),
            spec: claim.spec.devices.unwrap_or_default(),
            allocation,
        }
    }
}

/// One device of the latest generation of its pool.
#[derive(Clone)]
pub(crate) struct Device {
    pub(crate) driver: String,
    pub(crate) pool: String,
    /// With the taints that rules give it.
    pub(crate) spec: api::Device,
    /// The namespace and name of the claim that it is allocated to.
    pub(crate) claim: Option<(String, String)>,
}

/// Every device, each known by its position.
#[derive(Clone, Default)]
pub(crate) struct Inventory {
    pub(crate) devices: Vec<Device>,
    /// What the partitions of one device share, by driver, pool and counter set.
    pub(crate) counters: HashMap<[String; 3], BTreeMap<String, api::Counter>>,
    local: HashMap<String, Vec<usize>>,
    networked: Vec<(NodeRule, usize)>,
}

impl Inventory {
    /// The devices that a node can reach.
    pub(crate) fn on<'a>(&'a self, node: &'a SnapshotNode) -> impl Iterator<Item = usize> {
        let local = self.local.get(node.name()).into_iter().flatten().copied();
        local.chain(self.networked.iter().filter(|(nodes, _)| nodes.matches(node)).map(|it| it.1))
    }

    fn add(&mut self, device: Device, node: Option<&String>, selector: Option<&NodeSelector>) {
        let index = self.devices.len();
        match node.filter(|it| !it.is_empty()) {
            Some(node) => self.local.entry(node.clone()).or_default().push(index),
            None => self
                .networked
                .push((selector.map(NodeRule::of_selector).unwrap_or_default(), index)),
        }
        self.devices.push(device);
    }
}

impl Devices {
    pub(crate) fn inventory(&self) -> &Inventory {
        self.inventory.get_or_init(|| self.take_inventory())
    }

    fn take_inventory(&self) -> Inventory {
        let mut generations = HashMap::new();
        for slice in self.slices.values() {
            let latest = generations.entry((&slice.driver, &slice.pool.name)).or_insert(i64::MIN);
            *latest = slice.pool.generation.max(*latest);
        }
        let mut holders = HashMap::new();
        for (namespace, claim) in
            self.claims.iter().flat_map(|(name, all)| all.values().map(move |it| (name, it)))
        {
            let devices = claim.allocation.iter().flat_map(|it| &it.devices);
            holders.extend(devices.map(|id| (id.each_ref(), (namespace, claim))));
        }

        let mut inventory = Inventory::default();
        let is_latest = |it: &&api::ResourceSliceSpec| {
            generations.get(&(&it.driver, &it.pool.name)) == Some(&it.pool.generation)
        };
        for slice in self.slices.values().filter(is_latest) {
            let (driver, pool) = (&slice.driver, &slice.pool.name);
            for set in slice.shared_counters.iter().flatten() {
                inventory
                    .counters
                    .insert([driver, pool, &set.name].map(String::clone), set.counters.clone());
            }
            for written in slice.devices.iter().flatten() {
                let id = [driver, pool, &written.name];
                let mut spec = written.clone();
                let rules = self.taint_rules.values().filter(|it| it.selects(id));
                spec.taints.get_or_insert_default().extend(rules.map(|it| it.taint.clone()));
                let holder = holders.get(&id);
                let device = Device {
                    driver: driver.clone(),
                    pool: pool.clone(),
                    spec,
                    claim: holder
                        .map(|(namespace, claim)| ((*namespace).clone(), claim.name.clone())),
                };
                let node = slice.node_name.as_ref().or(written.node_name.as_ref());
                inventory.add(
                    device,
                    node,
                    slice.node_selector.as_ref().or(written.node_selector.as_ref()),
                );
            }
        }
        inventory
    }

    /// The DeviceClass that serves an extended resource on the nodes that have none of it.
    pub(crate) fn class_serving(&self, resource: &str) -> Option<&str> {
        let implicit = resource.strip_prefix(IMPLICIT_RESOURCE);
        let mut classes = self.classes.iter();
        let (name, _) = classes.find(|(name, class)| {
            implicit == Some(name) || class.extended_resource_name.as_deref() == Some(resource)
        })?;
        Some(name)
    }

    /// The stored claim behind an entry of a pod's `resourceClaims`.
    pub(crate) fn claim_of(&self, pod: &PodInfo, entry: &PodClaim) -> Option<&DeviceClaim> {
        let generated = || pod.report.as_ref()?.claim_names.get(&entry.name)?.as_ref();
        self.claims
            .get(&*pod.namespace)?
            .get(entry.resource_claim_name.as_ref().or_else(generated)?)
    }
}

impl TaintRule {
    /// Without a selector, it selects no device.
    fn selects(&self, id: [&String; 3]) -> bool {
        self.device_selector.as_ref().is_some_and(|it| {
            let wanted = [&it.driver, &it.pool, &it.device].into_iter();
            wanted.zip(id).all(|(wanted, own)| wanted.as_ref().is_none_or(|it| it == own))
        })
    }
}
