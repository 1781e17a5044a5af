//! A pod's JSON, cut down to what Berth reads without decoding it.
//!
//! The outlines of a workload's pods are equal as text, so each is decoded only once.

use std::{borrow::Cow, sync::Arc};

use berth_api::names::SIDECAR_CONTAINER;
use berth_core::{admission::merge::WATCHDOG_VARIABLES, model::pod::Present};
use k8s_openapi::api::core::v1 as core;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::snapshot::{
    LocalVolume,
    storage::{Claim, Disk, Volume},
};

/// A string that is copied only if it has escapes.
#[derive(Clone, Default, Deserialize, Serialize)]
pub(super) struct Text<'a>(#[serde(borrow)] pub(super) Cow<'a, str>);

pub(super) fn text<'a>(text: Option<&'a Text>) -> &'a str {
    text.map_or("", |it| &it.0)
}

type Raw<'a> = &'a RawValue;

macro_rules! outlines {
    ($(struct $name:ident { $($(#[$attribute:meta])* $field:ident: $type:ty,)* })*) => {$(
        #[derive(Default, Deserialize, Serialize)]
        #[serde(rename_all = "camelCase", expecting = "an object")]
        pub(super) struct $name<'a> {$(
            #[serde(borrow, skip_serializing_if = "Option::is_none")]
            $(#[$attribute])*
            pub(super) $field: Option<$type>,
        )*}
    )*};
}

outlines! {
    struct RawPod {
        metadata: Metadata<'a>,
        spec: RawSpec<'a>,
        status: Status<'a>,
    }

    // Only what pods share is written out again.
    struct Metadata {
        labels: Raw<'a>,
        annotations: Annotations<'a>,
        #[serde(skip_serializing)] name: Text<'a>,
        #[serde(skip_serializing)] generate_name: Text<'a>,
        #[serde(skip_serializing)] namespace: Text<'a>,
        #[serde(skip_serializing)] uid: Text<'a>,
        #[serde(skip_serializing)] generation: Raw<'a>,
        #[serde(skip_serializing)] deletion_timestamp: Raw<'a>,
        #[serde(skip_serializing)] owner_references: Raw<'a>,
        #[serde(skip_serializing)] managed_fields: Raw<'a>,
    }

    struct Annotations {
        #[serde(rename = "berth.dev/profile")] profile: Raw<'a>,
        #[serde(rename = "com.openfaas.profile")] openfaas_profile: Raw<'a>,
        #[serde(rename = "berth.dev/applied")] applied: Raw<'a>,
        #[serde(rename = "kubernetes.io/config.mirror")] mirror: Raw<'a>,
        #[serde(rename = "cluster-autoscaler.kubernetes.io/safe-to-evict", skip_serializing)]
        safe_to_evict: Raw<'a>,
        #[serde(rename = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes", skip_serializing)]
        safe_local_volumes: Text<'a>,
        #[serde(rename = "karpenter.sh/do-not-disrupt", skip_serializing)]
        do_not_disrupt: Raw<'a>,
        #[serde(rename = "berth.dev/busy", skip_serializing)] busy: Raw<'a>,
    }

    struct RawSpec {
        #[serde(skip_serializing)] node_name: Text<'a>,
        #[serde(skip_serializing)] volumes: Vec<PodVolume<'a>>,
        containers: Vec<Container<'a>>,
        init_containers: Vec<Container<'a>>,
        affinity: Affinity<'a>,
        tolerations: Raw<'a>,
        node_selector: Raw<'a>,
        topology_spread_constraints: Raw<'a>,
        restart_policy: Raw<'a>,
        scheduler_name: Raw<'a>,
        scheduling_gates: Raw<'a>,
        priority_class_name: Raw<'a>,
        priority: Raw<'a>,
        preemption_policy: Raw<'a>,
        runtime_class_name: Raw<'a>,
        overhead: Raw<'a>,
        resources: Raw<'a>,
        resource_claims: Raw<'a>,
        active_deadline_seconds: Raw<'a>,
        host_users: Raw<'a>,
        scheduling_group: Raw<'a>,
        workload_ref: Raw<'a>,
        os: Raw<'a>,
        host_network: Raw<'a>,
        #[serde(rename = "hostIPC")] host_ipc: Raw<'a>,
        security_context: Raw<'a>,
        dns_policy: Raw<'a>,
        dns_config: Raw<'a>,
        termination_grace_period_seconds: Raw<'a>,
    }

    struct Affinity {
        #[serde(rename = "nodeAffinity")] nodes: NodeAffinity<'a>,
        #[serde(rename = "podAffinity")] together: Raw<'a>,
        #[serde(rename = "podAntiAffinity")] apart: Raw<'a>,
    }

    struct NodeAffinity {
        #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")] required: Raw<'a>,
        #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")] preferred: Raw<'a>,
    }

    struct Container {
        name: Raw<'a>,
        args: Raw<'a>,
        env: Vec<Variable<'a>>,
        env_from: Raw<'a>,
        resources: Raw<'a>,
        ports: Raw<'a>,
        lifecycle: Raw<'a>,
        restart_policy: Raw<'a>,
        restart_policy_rules: Raw<'a>,
    }

    struct Variable {
        name: Text<'a>,
        value: Raw<'a>,
        value_from: Raw<'a>,
    }

    // Only what tells how much a pod holds is written out again.
    struct Status {
        #[serde(skip_serializing)] phase: Text<'a>,
        #[serde(skip_serializing)] reason: Text<'a>,
        #[serde(skip_serializing)] message: Text<'a>,
        #[serde(skip_serializing)] start_time: Text<'a>,
        #[serde(skip_serializing)] nominated_node_name: Text<'a>,
        #[serde(skip_serializing)] conditions: Vec<Condition<'a>>,
        #[serde(skip_serializing)] resource_claim_statuses: Vec<ClaimStatus<'a>>,
        #[serde(rename = "extendedResourceClaimStatus", skip_serializing)] extended_claim: ClaimStatus<'a>,
        container_statuses: Vec<ContainerStatus<'a>>,
        init_container_statuses: Vec<ContainerStatus<'a>>,
        resources: Raw<'a>,
        allocated_resources: Raw<'a>,
    }

    struct Condition {
        #[serde(rename = "type")] kind: Text<'a>,
        status: Text<'a>,
        reason: Text<'a>,
        message: Text<'a>,
    }

    struct ClaimStatus {
        name: Text<'a>,
        resource_claim_name: Text<'a>,
    }

    struct ContainerStatus {
        name: Text<'a>,
        resources: Raw<'a>,
        allocated_resources: Raw<'a>,
        #[serde(skip_serializing)] state: ContainerState<'a>,
    }

    struct ContainerState {
        waiting: Condition<'a>,
        terminated: Condition<'a>,
    }
}

impl Metadata<'_> {
    /// Its name, or the prefix of the one that it will be given.
    pub(super) fn name(&self) -> &str {
        text(self.name.as_ref().or(self.generate_name.as_ref()))
    }

    pub(super) fn generation(&self) -> Option<i64> {
        self.generation?.get().parse().ok()
    }

    pub(super) fn namespace(&self) -> &str {
        super::namespace_or_default(text(self.namespace.as_ref()))
    }
}

impl RawSpec<'_> {
    /// Drops the variables that cannot be a timeout and the arguments that are not the sidecar's,
    /// which are most of a large spec.
    pub(super) fn trim(&mut self) {
        let could_matter = |variable: &Variable| {
            let is_short_number = |value: Raw| matches!(value.get().as_bytes(), [b'"', b'0'..=b'9', rest @ ..] if rest.len() < 24);
            WATCHDOG_VARIABLES.contains(&text(variable.name.as_ref()))
                || variable.value_from.is_some()
                || variable.value.is_some_and(is_short_number)
        };
        for container in self.containers.iter_mut().chain(&mut self.init_containers).flatten() {
            let name = container.name.map(|name| name.get().trim_matches('"'));
            container.args.take_if(|_| name != Some(SIDECAR_CONTAINER));
            if let Some(variables) = &mut container.env {
                variables.retain(could_matter);
            }
        }
    }
}

impl<'a> Status<'a> {
    /// The init containers, and then the others.
    pub(super) fn containers(&self) -> impl Iterator<Item = &ContainerStatus<'a>> {
        self.init_container_statuses.iter().chain(&self.container_statuses).flatten()
    }

    pub(super) fn condition(&self, kind: &str) -> Option<&Condition<'_>> {
        self.conditions.iter().flatten().find(|it| text(it.kind.as_ref()) == kind)
    }
}

/// The condition of this type, if it is true.
pub(super) fn holding<'c, 'a>(
    conditions: Option<&'c [Condition<'a>]>,
    kind: &str,
) -> Option<&'c Condition<'a>> {
    conditions?
        .iter()
        .find(|it| text(it.kind.as_ref()) == kind && text(it.status.as_ref()) == "True")
}

#[derive(Deserialize)]
struct EmptyDir<'a> {
    #[serde(borrow)]
    medium: Option<Text<'a>>,
}

#[derive(Deserialize)]
struct HostPath<'a> {
    #[serde(borrow, rename = "type")]
    kind: Option<Text<'a>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an object")]
pub(super) struct PodVolume<'a> {
    #[serde(borrow)]
    name: Option<Text<'a>>,
    #[serde(borrow)]
    empty_dir: Option<EmptyDir<'a>>,
    #[serde(borrow)]
    host_path: Option<HostPath<'a>>,
    persistent_volume_claim: Option<core::PersistentVolumeClaimVolumeSource>,
    ephemeral: Option<Box<core::EphemeralVolumeSource>>,
    gce_persistent_disk: Option<Box<core::GCEPersistentDiskVolumeSource>>,
    aws_elastic_block_store: Option<Box<core::AWSElasticBlockStoreVolumeSource>>,
    iscsi: Option<Box<core::ISCSIVolumeSource>>,
    rbd: Option<Box<core::RBDVolumeSource>>,
    #[serde(alias = "azureDisk", alias = "vsphereVolume", alias = "portworxVolume")]
    cinder: Option<Present>,
}

impl PodVolume<'_> {
    /// Its kind and its name, if it holds data that a replacement would not get.
    pub(super) fn local(&self) -> Option<(LocalVolume, &str)> {
        let holds_data = |it: &HostPath| !matches!(text(it.kind.as_ref()), "Socket" | "CharDevice");
        let kind = if self.empty_dir.is_some() {
            LocalVolume::EmptyDir
        } else if self.ephemeral.is_some() {
            LocalVolume::Ephemeral
        } else if self.host_path.as_ref().is_some_and(holds_data) {
            LocalVolume::HostPath
        } else {
            return None;
        };
        Some((kind, text(self.name.as_ref())))
    }

    /// Its name, if cluster-autoscaler counts it as local storage.
    pub(super) fn local_storage(&self) -> Option<&str> {
        let is_on_disk =
            self.empty_dir.as_ref().is_some_and(|it| text(it.medium.as_ref()) != "Memory");
        (is_on_disk || self.host_path.is_some()).then(|| text(self.name.as_ref()))
    }

    /// The volume, if it bears on scheduling.
    pub(super) fn read(self) -> Option<Volume> {
        if let Some(claim) = self.persistent_volume_claim {
            return Some(Volume::Claim { name: claim.claim_name, template: None });
        }
        if let Some(template) = self.ephemeral.and_then(|it| it.volume_claim_template) {
            let metadata = template.metadata.unwrap_or_default();
            let claim = Claim::planned(text(self.name.as_ref()), metadata, template.spec);
            return Some(Volume::Ephemeral(Arc::new(claim)));
        }
        let (name, monitors, read_only) = if let Some(disk) = self.gce_persistent_disk {
            (format!("GCE disk {}", disk.pd_name), None, disk.read_only)
        } else if let Some(disk) = self.aws_elastic_block_store {
            (format!("EBS volume {}", disk.volume_id), None, None)
        } else if let Some(disk) = self.iscsi {
            (format!("iSCSI target {}", disk.iqn), None, disk.read_only)
        } else if let Some(disk) = self.rbd {
            let name =
                format!("Ceph image {}/{}", disk.pool.as_deref().unwrap_or("rbd"), disk.image);
            (name, Some(disk.monitors), disk.read_only)
        } else {
            // The scheduler lets pods share these, and only counts them against a limit.
            self.cinder.map(|_| ("a cloud disk".to_owned(), None, Some(true)))?
        };
        Some(Volume::Disk(Box::new(Disk { name, monitors, is_shareable: read_only == Some(true) })))
    }
}
