//! Reading the kinds that there are few of.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use berth_core::{
    model::{
        kind::Kind,
        namespace::NAMESPACE_NAME_LABEL,
        node::{self, Node},
    },
    policy::{cluster::ClusterPolicy, pool::Pool, profile::Profile},
    status::{ACCEPTED, READY},
};
use k8s_openapi::{
    api::{
        admissionregistration::v1::{MutatingWebhook, MutatingWebhookConfiguration},
        core::v1 as core,
        node::v1::RuntimeClass,
        policy::v1::PodDisruptionBudget,
        resource::v1 as resource,
        scheduling::v1 as scheduling,
        storage::v1 as storage,
    },
    apimachinery::pkg::{api::resource::Quantity, apis::meta::v1::ObjectMeta},
};
use serde::Deserialize;
use serde_json::{Error, Value};

use super::{Input, namespace_or_default};
use crate::snapshot::{
    Namespaced, NodePool, PriorityClass, Resources, Scheduler, Snapshot, SnapshotNode,
    devices::TaintRule, event::Events, node::NodeDetails, service::Service,
};

#[derive(Deserialize)]
struct RawNode {
    metadata: ObjectMeta,
    spec: Option<node::NodeSpec>,
    status: Option<RawNodeStatus>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct RawNodeStatus {
    declared_features: Option<Vec<String>>,
    allocatable: Option<BTreeMap<String, Quantity>>,
    capacity: Option<BTreeMap<String, Quantity>>,
    conditions: Option<Vec<node::NodeCondition>>,
}

#[derive(Deserialize)]
struct Policy {
    metadata: ObjectMeta,
    #[serde(default)]
    spec: Value,
    #[serde(default)]
    status: Value,
}

/// An object whose spec is newer than the Kubernetes that Berth is built for.
#[derive(Deserialize)]
struct Newer<T> {
    metadata: ObjectMeta,
    spec: Option<T>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct DriverSpec {
    storage_capacity: Option<bool>,
    prevent_pod_scheduling_if_missing: Option<bool>,
}

fn name(metadata: &ObjectMeta) -> String {
    metadata.name.clone().unwrap_or_default()
}

pub(super) fn namespace(metadata: &ObjectMeta) -> String {
    namespace_or_default(metadata.namespace.as_deref().unwrap_or_default()).to_owned()
}

fn put<T>(all: &mut Namespaced<T>, metadata: &ObjectMeta, value: T) {
    all.entry(namespace(metadata)).or_default().insert(name(metadata), value);
}

impl Snapshot {
    /// Adds an object that is neither a pod nor a workload, in place of any of its name.
    pub(super) fn add(&mut self, kind: Kind, input: &mut Input) -> Result<(), Error> {
        match kind {
            Kind::Node => {
                let RawNode { metadata, spec, status } = input.next()?;
                let RawNodeStatus { allocatable, capacity, conditions, declared_features } =
                    status.unwrap_or_default();
                let is_set = |key: &str| {
                    metadata
                        .annotations
                        .as_ref()
                        .and_then(|it| it.get(key))
                        .is_some_and(|it| it == "true")
                };
                let details = Arc::new(NodeDetails {
                    declared_features: declared_features.unwrap_or_default(),
                    scale_down_disabled: is_set(
                        "cluster-autoscaler.kubernetes.io/scale-down-disabled",
                    ),
                    do_not_disrupt: is_set("karpenter.sh/do-not-disrupt"),
                });
                let object = Node::new(metadata, spec, Some(node::NodeStatus { conditions }));
                let room = Resources::of(allocatable.or(capacity).as_ref());
                self.nodes.insert(
                    object.name.clone(),
                    Arc::new(SnapshotNode { details, ..SnapshotNode::new(object, room) }),
                );
            }
            Kind::Namespace => {
                let core::Namespace { metadata, .. } = input.next()?;
                self.namespaces.insert(name(&metadata), metadata.labels.unwrap_or_default());
            }
            Kind::LimitRange => {
                let core::LimitRange { metadata, spec } = input.next()?;
                put(&mut self.limit_ranges, &metadata, spec.unwrap_or_default().limits);
            }
            Kind::RuntimeClass => {
                let class: RuntimeClass = input.next()?;
                self.runtime_classes.insert(name(&class.metadata), class);
            }
            Kind::PriorityClass => {
                let class: scheduling::PriorityClass = input.next()?;
                let (value, is_default) = (class.value, class.global_default == Some(true));
                let never_preempts = class.preemption_policy.as_deref() == Some("Never");
                self.priority_classes.insert(
                    name(&class.metadata),
                    PriorityClass { value, is_default, never_preempts },
                );
            }
            Kind::MutatingWebhookConfiguration => {
                let MutatingWebhookConfiguration { metadata, webhooks } = input.next()?;
                let skipped = webhooks.iter().flatten().filter_map(namespaces_skipped);
                self.webhooks
                    .extend(skipped.reduce(|a, b| &a & &b).map(|it| (name(&metadata), it)));
            }
            Kind::PodDisruptionBudget => {
                let budget: PodDisruptionBudget = input.next()?;
                put(&mut self.budgets, &budget.metadata.clone(), budget.into());
            }
            Kind::Service => {
                let core::Service { metadata, spec, .. } = input.next()?;
                let services = self.services.entry(namespace(&metadata)).or_default();
                match spec.as_ref().and_then(Service::new) {
                    Some(service) => services.insert(name(&metadata), service),
                    None => services.remove(&name(&metadata)),
                };
            }
            Kind::ResourceQuota => {
                let quota: core::ResourceQuota = input.next()?;
                put(&mut self.quotas, &quota.metadata.clone(), quota.into());
            }
            Kind::Event => self.events.add(input.next()?),
            Kind::NodePool => {
                let pool = NodePool::new(&input.next()?);
                self.node_pools.insert(pool.name.clone(), pool);
            }
            _ if Kind::DEVICES.contains(&kind) => self.add_devices(kind, input)?,
            Kind::SchedulerPolicy => self.add_policy(kind, &input.next()?),
            _ if Kind::POLICIES.contains(&kind) => self.add_policy(kind, &input.next()?),
            _ => self.add_storage(kind, input)?,
        }
        Ok(())
    }

    /// Drops every object of a kind other than pods.
    pub(super) fn forget(&mut self, kind: Kind) {
        let (policies, storage) = (&mut self.policies, &mut self.storage);
        match kind {
            Kind::PlacementProfile => policies.profiles.clear(),
            Kind::PlacementPool => policies.pools.clear(),
            Kind::ClusterPlacement => policies.cluster = None,
            Kind::SchedulerPolicy => self.schedulers.clear(),
            Kind::Node => self.nodes.clear(),
            Kind::Namespace => self.namespaces.clear(),
            Kind::LimitRange => self.limit_ranges.clear(),
            Kind::RuntimeClass => self.runtime_classes.clear(),
            Kind::PriorityClass => self.priority_classes.clear(),
            Kind::MutatingWebhookConfiguration => self.webhooks.clear(),
            Kind::PodDisruptionBudget => self.budgets.clear(),
            Kind::Service => self.services.clear(),
            Kind::ResourceQuota => self.quotas.clear(),
            Kind::Event => self.events = Events::default(),
            Kind::NodePool => self.node_pools.clear(),
            Kind::DeviceClass => self.devices.classes.clear(),
            Kind::DeviceTaintRule => self.devices.taint_rules.clear(),
            Kind::ResourceSlice => self.devices.slices.clear(),
            Kind::ResourceClaim => self.devices.claims.clear(),
            Kind::ResourceClaimTemplate => self.devices.templates.clear(),
            Kind::PersistentVolumeClaim => storage.claims.clear(),
            Kind::PersistentVolume => storage.volumes.clear(),
            Kind::StorageClass => storage.classes.clear(),
            Kind::CSINode => {
                storage.limits.clear();
                storage.drivers.clear();
            }
            Kind::CSIDriver => {
                storage.metered_drivers.clear();
                storage.required_drivers.clear();
            }
            Kind::CSIStorageCapacity => storage.capacities.clear(),
            Kind::VolumeAttachment => storage.attachments.clear(),
            _ => self.workloads.retain(|id, _| id.kind != kind),
        }
    }

    fn add_policy(&mut self, kind: Kind, Policy { metadata, spec, status }: &Policy) {
        let name = name(metadata);
        let owned = Vec::deserialize(&status["owned"]).unwrap_or_default();
        match kind {
            Kind::PlacementPool => {
                self.policies.pools.insert(name, Arc::new(Pool::new(metadata, spec, &owned)));
            }
            Kind::SchedulerPolicy => {
                let conditions = || status["conditions"].as_array().into_iter().flatten();
                let is = |kind, state| {
                    conditions().any(|it| it["type"] == kind && it["status"] == state)
                };
                let (is_down, is_accepted) = (is(READY, "False"), is(ACCEPTED, "True"));
                let may_filter = !(spec["config"].is_null() && spec["configMapRef"].is_null());
                self.schedulers.insert(name, Scheduler { may_filter, is_down, is_accepted });
            }
            Kind::ClusterPlacement => {
                self.policies.cluster = Some(Arc::new(ClusterPolicy::new(metadata, spec, &owned)));
            }
            _ => {
                let profile = Profile::from_json(&name, spec)
                    .ok()
                    .or_else(|| Profile::fail_closed_placeholder(&name, spec));
                self.policies.profiles.insert(name, profile.map(Arc::new));
            }
        }
    }

    fn add_devices(&mut self, kind: Kind, input: &mut Input) -> Result<(), Error> {
        let all = &mut self.devices;
        match kind {
            Kind::DeviceClass => {
                let resource::DeviceClass { metadata, spec } = input.next()?;
                all.classes.insert(name(&metadata), spec);
            }
            Kind::DeviceTaintRule => {
                let Newer::<TaintRule> { metadata, spec } = input.next()?;
                all.taint_rules.insert(name(&metadata), spec.unwrap_or_default());
            }
            Kind::ResourceSlice => {
                let resource::ResourceSlice { metadata, spec } = input.next()?;
                all.slices.insert(name(&metadata), spec);
            }
            Kind::ResourceClaim => {
                let claim: resource::ResourceClaim = input.next()?;
                put(&mut all.claims, &claim.metadata.clone(), claim.into());
            }
            _ => {
                let resource::ResourceClaimTemplate { metadata, spec } = input.next()?;
                put(&mut all.templates, &metadata, spec.spec.devices.unwrap_or_default());
            }
        }
        Ok(())
    }

    fn add_storage(&mut self, kind: Kind, input: &mut Input) -> Result<(), Error> {
        let all = &mut self.storage;
        match kind {
            Kind::PersistentVolumeClaim => {
                let claim: core::PersistentVolumeClaim = input.next()?;
                put(&mut all.claims, &claim.metadata.clone(), claim.into());
            }
            Kind::PersistentVolume => {
                let volume: core::PersistentVolume = input.next()?;
                all.volumes.insert(name(&volume.metadata), volume.into());
            }
            Kind::StorageClass => {
                let class: storage::StorageClass = input.next()?;
                all.classes.insert(name(&class.metadata), class.into());
            }
            Kind::CSINode => {
                let storage::CSINode { metadata, spec } = input.next()?;
                all.drivers.insert(
                    name(&metadata),
                    spec.drivers.iter().map(|it| it.name.clone()).collect(),
                );
                let drivers = spec.drivers.into_iter();
                let limits = drivers.filter_map(|it| Some((it.name, it.allocatable?.count?)));
                all.limits.insert(name(&metadata), limits.collect());
            }
            Kind::CSIDriver => {
                let Newer { metadata, spec } = input.next()?;
                let spec: DriverSpec = spec.unwrap_or_default();
                if spec.prevent_pod_scheduling_if_missing == Some(true) {
                    all.required_drivers.insert(name(&metadata));
                }
                if spec.storage_capacity == Some(true) {
                    all.metered_drivers.insert(name(&metadata));
                }
            }
            Kind::CSIStorageCapacity => {
                let capacity: storage::CSIStorageCapacity = input.next()?;
                put(&mut all.capacities, &capacity.metadata.clone(), capacity.into());
            }
            _ => {
                let storage::VolumeAttachment { spec, .. } = input.next()?;
                let attached =
                    spec.source.persistent_volume_name.map(|volume| (volume, spec.attacher));
                all.attachments.entry(spec.node_name).or_default().extend(attached);
            }
        }
        Ok(())
    }
}

/// The namespaces that a webhook skips by name, or `None` if it does not see new pods.
fn namespaces_skipped(webhook: &MutatingWebhook) -> Option<BTreeSet<String>> {
    let has = |list: &Option<Vec<String>>, wanted| {
        list.iter().flatten().any(|it| it == wanted || it == "*")
    };
    let mut rules = webhook.rules.iter().flatten();
    rules.find(|it| has(&it.resources, "pods") && has(&it.operations, "CREATE"))?;
    let expressions =
        webhook.namespace_selector.iter().flat_map(|it| it.match_expressions.iter().flatten());
    let skips = expressions.filter(|it| it.key == NAMESPACE_NAME_LABEL && it.operator == "NotIn");
    Some(skips.flat_map(|it| it.values.iter().flatten()).cloned().collect())
}
