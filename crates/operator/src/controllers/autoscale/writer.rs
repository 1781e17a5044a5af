//! The writes that follow from load. They run beside the decisions, and never hold those up.

use std::sync::Arc;

use berth_api::names::{BUSY_ANNOTATION, DELETION_COST_ANNOTATION};
use berth_client::{ApiError, write};
use berth_core::autoscale::{BUSY_COST, ScaleChange, StandDown};
use k8s_openapi::api::{
    apps::v1::Deployment,
    core::v1::{ObjectReference, Pod},
};
use kube::{Api, api::Patch};
use serde_json::json;
use tokio::{sync::Semaphore, task::JoinSet};
use tracing::{info, warn};

use super::tracked::TrackedPod;
use crate::{
    cache::{deployments::CachedDeployment, split},
    context::Shared,
    events::{self, Notice, Severity},
    metrics::Write,
};

/// How many costs are being written at once, at most.
const CONCURRENCY: usize = 16;

/// How many may wait their turn.
const BACKLOG: usize = 1024;

/// A write whose outcome the decisions need.
pub(super) enum Done {
    Scaling(Scaling),
    /// With the pod's UID.
    CostRefused(Arc<str>, ApiError),
}

/// How an attempt to scale went.
pub(super) struct Scaling {
    pub(super) key: String,
    pub(super) uid: String,
    pub(super) generation: i64,
    pub(super) made: ScaleChange,
    pub(super) outcome: Result<(), ApiError>,
}

pub(super) struct ScaleWriter {
    shared: Shared,
    turns: Arc<Semaphore>,
    tasks: JoinSet<Option<Done>>,
}

impl ScaleWriter {
    pub(super) fn new(shared: &Shared) -> Self {
        let turns = Arc::new(Semaphore::new(CONCURRENCY));
        Self { shared: shared.clone(), turns, tasks: JoinSet::new() }
    }

    /// The writes that have ended since this was last called.
    pub(super) fn finished(&mut self) -> Vec<Done> {
        std::iter::from_fn(|| self.tasks.try_join_next()).flatten().flatten().collect()
    }

    /// Begins to mark or unmark a pod, unless it has changed. Says no if too many are under way.
    pub(super) fn mark(&mut self, tracked: &TrackedPod, is_busy: bool) -> bool {
        if self.tasks.len() >= BACKLOG {
            return false;
        }
        let (turns, uid) = (self.turns.clone(), tracked.pod.uid.clone());
        let cost = is_busy.then(|| BUSY_COST.to_string());
        let annotations = json!({DELETION_COST_ANNOTATION: cost, BUSY_ANNOTATION: cost});
        let metadata = json!({"resourceVersion": tracked.pod.version, "annotations": annotations});
        let patch = Patch::Merge(json!({"metadata": metadata}));
        let (shared, key) = (self.shared.clone(), tracked.pod.key.clone());
        self.tasks.spawn(async move {
            let (namespace, name) = split(&key);
            let api = Api::<Pod>::namespaced(shared.client.clone(), namespace);
            let turn = turns.acquire().await;
            let written = api.patch_metadata(name, &write::patch_params(), &patch).await;
            drop(turn);
            let action = format!("set the deletion cost of pod {key}");
            match shared.metrics.wrote(Write::Cost, written, action) {
                Err(error) if !error.is_outdated() => {
                    warn!("{error}; retrying");
                    Some(Done::CostRefused(uid, error))
                }
                _ => None,
            }
        });
        true
    }

    /// Begins to scale a Deployment, unless it has changed.
    pub(super) fn scale(&mut self, key: &str, deployment: &CachedDeployment, made: ScaleChange) {
        let metadata = json!({"resourceVersion": deployment.version});
        let patch = Patch::Merge(json!({"metadata": metadata, "spec": {"replicas": made.to}}));
        let (shared, key) = (self.shared.clone(), key.to_owned());
        let (uid, generation) = (deployment.uid.clone(), deployment.generation);
        self.tasks.spawn(async move {
            let (namespace, name) = split(&key);
            let api = Api::<Deployment>::namespaced(shared.client.clone(), namespace);
            let written = api.patch_scale(name, &write::patch_params(), &patch).await.map(drop);
            let action = format!("scale Deployment {key}");
            let outcome = shared.metrics.wrote(Write::Scale, written, action);
            Some(Done::Scaling(Scaling { key, uid, generation, made, outcome }))
        });
    }

    /// Begins to record that a workload is not scaled.
    pub(super) fn record_stand_down(&mut self, workload: ObjectReference, why: &StandDown) {
        let is_expected = *why == StandDown::ZeroReplicas;
        let severity = if is_expected { Severity::Normal } else { Severity::Warning };
        self.record_event(
            workload,
            severity,
            "StoodDown",
            format!("Berth does not scale it: {why}"),
        );
    }

    /// Begins to record an event.
    pub(super) fn record_event(
        &mut self,
        regarding: ObjectReference,
        severity: Severity,
        reason: &str,
        note: String,
    ) {
        info!(namespace = regarding.namespace, name = regarding.name, reason, "{note}");
        if self.shared.is_paused() {
            return;
        }
        let (shared, notice) = (self.shared.clone(), Notice::new(severity, reason, note));
        self.tasks.spawn(async move {
            events::publish(&shared, &regarding, notice).await;
            None
        });
    }
}
