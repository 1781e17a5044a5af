//! Deployments and HorizontalPodAutoscalers, as no more than autoscaling needs.

use std::sync::Arc;

use berth_core::{autoscale::Rollout, model::pod::Pod};
use k8s_openapi::api::{
    apps::v1 as apps,
    autoscaling::v2::{CrossVersionObjectReference, HorizontalPodAutoscaler},
};
use kube::{Resource, api::ObjectMeta};
use serde::Deserialize;

#[derive(Debug, PartialEq)]
pub(crate) struct CachedDeployment {
    pub(crate) uid: String,
    pub(crate) version: String,
    pub(crate) generation: i64,
    pub(crate) replicas: u32,
    pub(crate) pods: u32,
    pub(crate) rollout: Rollout,
    pub(crate) template: Pod,
}

#[derive(Clone, Debug, Deserialize, Resource)]
#[resource(inherit = apps::Deployment)]
pub(super) struct StoredDeployment {
    metadata: ObjectMeta,
    spec: DeploymentSpec,
    #[serde(default)]
    status: DeploymentStatus,
}

#[derive(Clone, Debug, Deserialize)]
struct DeploymentSpec {
    replicas: Option<u32>,
    #[serde(default)]
    paused: bool,
    template: Pod,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct DeploymentStatus {
    observed_generation: i64,
    replicas: u32,
    updated_replicas: u32,
}

impl StoredDeployment {
    pub(super) fn compact(self) -> Arc<CachedDeployment> {
        let Self { metadata, spec, status } = self;
        let generation = metadata.generation.unwrap_or_default();
        Arc::new(CachedDeployment {
            uid: metadata.uid.unwrap_or_default(),
            version: metadata.resource_version.unwrap_or_default(),
            generation,
            replicas: spec.replicas.unwrap_or(1),
            pods: status.replicas,
            rollout: match (status.updated_replicas < status.replicas, spec.paused) {
                _ if status.observed_generation < generation => Rollout::InProgress,
                (true, true) => Rollout::Paused,
                (true, false) => Rollout::InProgress,
                (false, _) => Rollout::Complete,
            },
            template: berth_core::policy::load::trimmed_template(spec.template),
        })
    }
}

#[derive(Clone, Debug, Deserialize, Resource)]
#[resource(inherit = HorizontalPodAutoscaler)]
pub(super) struct StoredAutoscaler {
    metadata: ObjectMeta,
    spec: AutoscalerSpec,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct AutoscalerSpec {
    scale_target_ref: CrossVersionObjectReference,
}

impl StoredAutoscaler {
    /// The name of the Deployment that it scales, if it scales one.
    pub(super) fn target(self) -> Option<String> {
        let target = self.spec.scale_target_ref;
        (target.kind == "Deployment").then_some(target.name)
    }
}
