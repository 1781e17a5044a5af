//! What every replica knows of where the sidecar of `waitForIdle` can go.

use std::{sync::Arc, time::Duration};

use berth_api::profile::SidecarFailure;
use berth_core::{
    admission::{
        merge::{NamespaceLimits, SidecarSupport},
        outcome::NoSidecar,
    },
    status::sidecar::failure_in,
};
use k8s_openapi::api::core::v1::{LimitRange, LimitRangeItem, ResourceQuota, ResourceQuotaStatus};
use kube::{Api, Client};
use tokio::{sync::watch, time::Instant};

use crate::cache::Cache;

/// How long a new replica waits for these caches. Without access to them it must still serve.
const SYNC_WAIT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub(crate) struct SidecarPolicy {
    limit_ranges: Cache<Vec<LimitRangeItem>>,
    quotas: Cache<ResourceQuotaStatus>,
    /// Those in the status of every profile, which is how the leader tells the other replicas.
    pub(crate) failures: watch::Receiver<Vec<SidecarFailure>>,
    started: Instant,
}

impl SidecarPolicy {
    pub(crate) fn watch(client: &Client, failures: watch::Receiver<Vec<SidecarFailure>>) -> Self {
        Self {
            limit_ranges: Cache::watch(Api::all(client.clone()), None, |it: LimitRange| {
                it.spec.unwrap_or_default().limits
            }),
            quotas: Cache::watch(Api::all(client.clone()), None, |it: ResourceQuota| {
                it.status.unwrap_or_default()
            }),
            failures,
            started: Instant::now(),
        }
    }

    pub(crate) fn is_synced_or_overdue(&self) -> bool {
        self.limit_ranges.is_synced() && self.quotas.is_synced()
            || self.started.elapsed() > SYNC_WAIT
    }

    pub(crate) fn support(
        &self,
        image: Option<&Arc<str>>,
        namespace: &str,
    ) -> Result<SidecarSupport, NoSidecar> {
        let image = image.ok_or(NoSidecar::NoImage)?;
        if failure_in(&self.failures.borrow(), namespace, image).is_some() {
            return Err(NoSidecar::Failed);
        }
        let ranges = self.limit_ranges.in_namespace(namespace).ok_or(NoSidecar::LimitsUnknown)?;
        let quotas = self.quotas.in_namespace(namespace).ok_or(NoSidecar::LimitsUnknown)?;
        let limits = NamespaceLimits { ranges: ranges.concat(), quotas };
        Ok(SidecarSupport { image: image.clone(), limits })
    }
}
