//! What the webhook and the controllers share.

use std::sync::Arc;

use berth_api::names;
use berth_client::webhooks::Phase;
use berth_core::admission::{merge::SidecarSupport, outcome::NoSidecar};
use k8s_openapi::api::admissionregistration::v1::MutatingWebhookConfiguration;
use kube::Client;

use crate::{
    Config,
    cache::{Cache, leader::Caches},
    metrics::Metrics,
    policy::Policy,
};

/// What the operator's parts share.
#[derive(Clone)]
pub(crate) struct Shared {
    pub(crate) client: Client,
    pub(crate) config: Arc<Config>,
    pub(crate) metrics: Arc<Metrics>,
    pub(crate) policy: Policy,
    pub(crate) caches: Arc<Caches>,
    /// Berth's own webhook configurations, and no others.
    pub(crate) validating: Cache<Arc<MutatingWebhookConfiguration>>,
    pub(crate) webhooks: Cache<Arc<MutatingWebhookConfiguration>>,
}

impl Shared {
    pub(crate) fn configuration(&self, phase: Phase) -> Option<Arc<MutatingWebhookConfiguration>> {
        match phase {
            Phase::Validating => self.validating.get(names::WEBHOOK_CONFIGURATION),
            Phase::Mutating => self.webhooks.get(names::WEBHOOK_CONFIGURATION),
        }
    }

    /// What the sidecar needs in a namespace, or why no pod there gets it.
    pub(crate) fn sidecar_support(&self, namespace: &str) -> Result<SidecarSupport, NoSidecar> {
        self.policy.sidecars.support(self.config.sidecar_image.as_ref(), namespace)
    }

    /// Whether the controllers must write nothing but status.
    pub(crate) fn is_paused(&self) -> bool {
        self.policy.catalog().is_some_and(|catalog| catalog.policies().is_paused())
    }
}
