//! A pod, as no more than the controllers need. A large cluster has very many.

use std::{net::IpAddr, sync::Arc};

use berth_api::names::{BUSY_ANNOTATION, DELETION_COST_ANNOTATION, SIDECAR_CONTAINER};
use berth_client::moves::Spare;
use berth_core::{
    admission::{
        merge::{hook_length, main_container},
        pinned,
    },
    autoscale::{DeletionCost, Exit, PodStage},
    eviction::request::EvictionRequest,
    idle::WaitOutcome,
    model::{
        kind::Kind,
        placement_mode::PlacementMode,
        pod::{Container, Pod, PodSpec, TEMPLATE_HASH_LABEL},
        selector::Labels,
    },
    status::sidecar::is_stuck_reason,
};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{self as core, ContainerState};
use kube::{Resource, api::ObjectMeta};
use serde::{Deserialize, Serialize};

use super::{interner::Interner, key, reference, split};

/// A pod that has not finished.
#[derive(Debug, PartialEq)]
pub(crate) struct CachedPod {
    /// `namespace/name`.
    pub(crate) key: Box<str>,
    pub(crate) uid: Arc<str>,
    pub(crate) version: Box<str>,
    /// Its labels, annotations and spec without `nodeName`. The replicas of a workload share one.
    pub(crate) shape: Arc<Pod>,
    pub(crate) owner: Option<Arc<Owner>>,
    pub(crate) node: Option<Arc<String>>,
    pub(crate) placement_mode: PlacementMode,
    pub(crate) ip: Option<IpAddr>,
    pub(crate) stage: PodStage,
    pub(crate) cost: DeletionCost,
    /// Why Berth's sidecar is not running in it, if that has failed.
    pub(crate) sidecar_failure: Option<Arc<SidecarFault>>,
    moving: Option<Box<PartInMove>>,
    pub(crate) is_terminating: bool,
    /// Whether its main container is waiting to be started, and so has no calls.
    pub(crate) is_down: bool,
    /// Whether it has a scheduling gate or a nominated node, and so a place in a queue to lose.
    pub(crate) is_queued: bool,
}

#[derive(Debug, PartialEq)]
enum PartInMove {
    Leaving(EvictionRequest),
    Replacing(Spare),
}

#[derive(Debug, PartialEq)]
pub(crate) struct SidecarFault {
    /// What the kubelet reports.
    pub(crate) cause: String,
    pub(crate) pod_created: Timestamp,
}

/// A pod's controller, where that is one of Kubernetes' workloads.
#[derive(Debug, PartialEq, Serialize)]
pub(crate) struct Owner {
    pub(crate) kind: Kind,
    /// `namespace/name`.
    pub(crate) key: String,
    pub(crate) uid: String,
    /// The `namespace/name` of a ReplicaSet's Deployment.
    deployment: Option<String>,
}

impl CachedPod {
    pub(crate) fn namespace(&self) -> &str {
        split(&self.key).0
    }

    pub(crate) fn name(&self) -> &str {
        split(&self.key).1
    }

    /// What an event about it refers to.
    pub(crate) fn reference(&self) -> core::ObjectReference {
        reference("v1", "Pod", &self.key, &self.uid)
    }

    pub(crate) fn owner_of_kind(&self, kind: Kind) -> Option<&Owner> {
        self.owner.as_deref().filter(|owner| owner.kind == kind)
    }

    /// Whether it is Ready, and not on its way out.
    pub(crate) fn is_serving(&self) -> bool {
        self.stage == PodStage::Ready && !self.is_terminating
    }

    pub(crate) fn eviction_request(&self) -> Option<&EvictionRequest> {
        let PartInMove::Leaving(request) = self.moving.as_deref()? else { return None };
        Some(request)
    }

    pub(crate) fn spare(&self) -> Option<&Spare> {
        let PartInMove::Replacing(spare) = self.moving.as_deref()? else { return None };
        Some(spare)
    }

    /// The `namespace/name` of its Deployment.
    pub(crate) fn deployment(&self) -> Option<&str> {
        self.owner.as_ref()?.deployment.as_deref()
    }
}

/// A pod on the wire.
#[derive(Clone, Debug, Deserialize, Resource)]
#[resource(inherit = core::Pod)]
pub(crate) struct StoredPod {
    pub(super) metadata: ObjectMeta,
    #[serde(default)]
    spec: PodSpec,
    #[serde(default)]
    status: PodStatus,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodStatus {
    phase: String,
    #[serde(rename = "podIP")]
    pod_ip: String,
    nominated_node_name: String,
    conditions: Vec<PodCondition>,
    container_statuses: Vec<ContainerStatus>,
    init_container_statuses: Vec<ContainerStatus>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct PodCondition {
    r#type: String,
    status: String,
    reason: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ContainerStatus {
    name: String,
    restart_count: u32,
    state: ContainerState,
}

/// Turns stored pods into cached ones, with one copy of each part that they have in common.
#[derive(Default)]
pub(crate) struct PodCompactor {
    shapes: Interner<Pod>,
    owners: Interner<Owner>,
    nodes: Interner<String>,
}

impl PodCompactor {
    /// Gives `None` for a pod that has finished.
    pub(crate) fn compact(&mut self, pod: StoredPod) -> Option<Arc<CachedPod>> {
        if pod.has_finished() {
            return None;
        }
        let key = key(&pod).into();
        let stage = pod.stage();
        let is_down = pod.main().is_some_and(|(_, state)| state.waiting.is_some());
        let sidecar_failure = pod.sidecar_failure().map(Arc::new);
        let StoredPod { mut metadata, mut spec, status } = pod;
        let annotation = |key| metadata.annotations.as_ref()?.get(key).map(String::as_str);
        let cost =
            DeletionCost::of(annotation(DELETION_COST_ANNOTATION), annotation(BUSY_ANNOTATION));
        let is_gated = status.conditions.iter().any(|it| it.reason == "SchedulingGated");
        let replacing = Spare::new(&metadata).map(PartInMove::Replacing);
        let moving = replacing.or_else(|| EvictionRequest::of(&metadata).map(PartInMove::Leaving));
        Some(Arc::new(CachedPod {
            key,
            moving: moving.map(Box::new),
            stage,
            is_down,
            cost,
            sidecar_failure,
            ip: status.pod_ip.parse().ok().filter(could_be_a_pod),
            is_queued: is_gated || !status.nominated_node_name.is_empty(),
            is_terminating: metadata.deletion_timestamp.is_some(),
            placement_mode: placement_mode(&metadata),
            owner: owner(&metadata).map(|owner| self.owners.intern(owner)),
            node: spec.node_name.take().map(|node| self.nodes.intern(node)),
            uid: metadata.uid.take().unwrap_or_default().into(),
            version: metadata.resource_version.take().unwrap_or_default().into(),
            shape: self.shapes.intern(Pod { metadata: Some(metadata.into()), spec: Some(spec) }),
        }))
    }
}

impl StoredPod {
    fn has_finished(&self) -> bool {
        ["Succeeded", "Failed"].contains(&&*self.status.phase)
    }

    fn stage(&self) -> PodStage {
        let is_ready = |it: &PodCondition| it.r#type == "Ready" && it.status == "True";
        match &*self.status.phase {
            _ if self.spec.node_name.is_none() => PodStage::Unscheduled,
            "Running" if self.status.conditions.iter().any(is_ready) => PodStage::Ready,
            "Running" => PodStage::Unready,
            _ => PodStage::Starting,
        }
    }

    fn sidecar_status(&self) -> Option<&ContainerStatus> {
        self.status.init_container_statuses.iter().find(|it| it.name == SIDECAR_CONTAINER)
    }

    fn sidecar_failure(&self) -> Option<SidecarFault> {
        let ContainerStatus { state, restart_count, .. } = self.sidecar_status()?;
        let (reason, message) = match (&state.waiting, &state.terminated) {
            (Some(waiting), _) => {
                (waiting.reason.as_ref().filter(|it| is_stuck_reason(it))?, &waiting.message)
            }
            // A node's restart ends every container, for the reason `Unknown`.
            (None, Some(ended)) if *restart_count > 0 => {
                (ended.reason.as_ref().filter(|it| *it != "Unknown")?, &ended.message)
            }
            _ => return None,
        };
        Some(SidecarFault {
            cause: message.as_ref().map_or_else(|| reason.clone(), |it| format!("{reason}: {it}")),
            pod_created: self
                .metadata
                .creation_timestamp
                .as_ref()
                .map(|it| it.0)
                .unwrap_or_default(),
        })
    }

    fn wait_outcome(&self) -> Option<WaitOutcome> {
        let ended = self.sidecar_status()?.state.terminated.as_ref();
        let reported = ended.and_then(|it| serde_json::from_str(it.message.as_ref()?).ok());
        Some(reported.unwrap_or(WaitOutcome::NotCalled))
    }

    /// The container that serves its requests, with its state.
    fn main(&self) -> Option<(&Container, &ContainerState)> {
        static NO_LABELS: Labels = Labels::new();
        let labels = self.metadata.labels.as_ref().unwrap_or(&NO_LABELS);
        let main = main_container(self.spec.containers.as_deref()?, labels)?;
        let statuses = &self.status.container_statuses;
        let status = statuses.iter().find(|it| Some(&it.name) == main.name.as_ref())?;
        Some((main, &status.state))
    }

    /// How its main container ended, once the pod has finished.
    pub(super) fn exit(&self) -> Option<Exit> {
        let (main, state) = if self.has_finished() { self.main()? } else { return None };
        let ended = state.terminated.as_ref()?;
        // The deletion timestamp is the end of the grace period.
        let grace = self.metadata.deletion_grace_period_seconds;
        let deleted = self.metadata.deletion_timestamp.as_ref().zip(grace);
        let deleted = deleted.map(|(deadline, grace)| deadline.0.as_second().saturating_sub(grace));
        let finished = ended.finished_at.as_ref().map(|at| at.0.as_second());
        Some(Exit {
            code: ended.exit_code,
            after: finished.zip(deleted).map(|(at, deleted)| at.saturating_sub(deleted)),
            grace: grace.or(self.spec.termination_grace_period_seconds).unwrap_or_default(),
            pre_stop: main.pre_stop().map_or(0, |it| hook_length(it).at_least.ceil_secs()),
            wait: self.wait_outcome(),
        })
    }
}

fn owner(metadata: &ObjectMeta) -> Option<Owner> {
    let owner =
        metadata.owner_references.iter().flatten().find(|it| it.controller == Some(true))?;
    let kind =
        Kind::of(&owner.api_version, &owner.kind).filter(|it| Kind::WORKLOADS.contains(it))?;
    let key = format!("{}/{}", metadata.namespace.as_deref()?, owner.name);
    let hash = metadata.labels.as_ref().and_then(|labels| labels.get(TEMPLATE_HASH_LABEL));
    let deployment = match (kind, hash) {
        (Kind::ReplicaSet, Some(hash)) => key.strip_suffix(&format!("-{hash}")).map(str::to_owned),
        _ => None,
    };
    Some(Owner { kind, key, uid: owner.uid.clone(), deployment })
}

/// How a stored pod came by its node. Its creator is no longer known, so ownership stands in.
fn placement_mode(metadata: &ObjectMeta) -> PlacementMode {
    let mut fields =
        metadata.managed_fields.iter().flatten().filter_map(|entry| entry.fields_v1.as_ref());
    if metadata.owner_references.iter().flatten().any(|owner| owner.kind == "DaemonSet") {
        PlacementMode::DaemonSet
    } else if fields.any(|fields| pinned::is_set_by(&fields.0)) {
        PlacementMode::Pinned
    } else {
        PlacementMode::Scheduled
    }
}

/// A kubelet writes a pod's address, and must not be able to point Berth at a cloud's metadata.
fn could_be_a_pod(ip: &IpAddr) -> bool {
    let ip = ip.to_canonical();
    let is_the_hosts = match ip {
        IpAddr::V4(ip) => ip.is_link_local(),
        IpAddr::V6(ip) => ip.is_unicast_link_local() || ip.segments()[..2] == [0xfd00, 0xec2],
    };
    !is_the_hosts && !ip.is_unspecified() && !ip.is_multicast()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn replicas_share_their_shape_and_owner_and_a_finished_pod_is_not_kept() {
        let mut compactor = PodCompactor::default();
        let [first, second, finished] = [("a", "Running"), ("b", "Pending"), ("c", "Failed")].map(|(name, phase)| {
            let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web-5f", "uid": "1", "controller": true});
            let pod = json!({
                "metadata": {"namespace": "shop", "name": name, "labels": {"pod-template-hash": "5f"}, "ownerReferences": [owner]},
                "spec": {"nodeName": name, "containers": [{"name": "web"}]},
                "status": {"phase": phase},
            });
            compactor.compact(serde_json::from_value(pod).unwrap())
        });
        let (first, second) = (first.unwrap(), second.unwrap());
        assert_eq!((first.deployment(), second.stage), (Some("shop/web"), PodStage::Starting));
        assert!(Arc::ptr_eq(&first.shape, &second.shape));
        assert!(Arc::ptr_eq(first.owner.as_ref().unwrap(), second.owner.as_ref().unwrap()));
        assert_eq!(finished, None);
    }

    #[test]
    fn only_an_address_that_a_pod_could_have_is_scraped() {
        for (address, is_scraped) in [
            ("10.0.0.1", true),
            ("fd00::1", true),
            ("169.254.1.1", false),
            ("::ffff:169.254.1.1", false),
            ("fe80::1", false),
            ("fd00:ec2::1", false),
            ("0.0.0.0", false),
            ("::ffff:0.0.0.0", false),
            ("::ffff:224.0.0.1", false),
        ] {
            assert_eq!(could_be_a_pod(&address.parse().unwrap()), is_scraped, "{address}");
        }
    }
}
