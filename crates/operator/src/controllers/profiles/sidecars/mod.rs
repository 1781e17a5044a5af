//! Keeping the sidecar of `waitForIdle` from holding a workload down.
//!
//! A failure goes into a profile's status, where every replica reads it and stops adding the
//! sidecar in that namespace. Only then are the stuck pods replaced.

mod refusals;
#[cfg(test)]
mod tests;

use std::{collections::HashMap, sync::Arc, time::Duration};

use berth_client::disruption::{self, Eviction, Target};
use berth_core::{
    autoscale::PodStage,
    model::{kind::Kind, pod::PodSpec},
    status::sidecar::ObservedFailure,
};
use tokio::time::Instant;
use tracing::{info, warn};

pub(super) use self::refusals::{SuspectRefusal, Suspicions};
use super::notices::PodNotice;
use crate::{
    cache::{
        pods::{CachedPod, SidecarFault},
        reference,
    },
    clock,
    context::Shared,
    controllers::status::RETRY,
    events::{self, Notice, Severity},
    metrics::Write,
};

/// How long a sidecar must fail. The kubelet tries again after 10 seconds, so this takes two failures.
const STUCK_AFTER: Duration = Duration::from_secs(15);

/// A sidecar that fails this soon after its pod was created never let the pod serve.
const NEW_POD_AGE: Duration = Duration::from_mins(2);

/// The most pods evicted in one round, so that status is not held up by a long queue.
const PER_ROUND: usize = 50;

/// A pod whose sidecar is not running.
pub(super) struct FailingPod {
    pub(super) pod: Arc<CachedPod>,
    pub(super) fault: Arc<SidecarFault>,
    /// The profile that adds this same sidecar, if one still does.
    pub(super) profile: Option<String>,
    /// Whether its controller would make a pod without this sidecar now.
    pub(super) is_replaceable: bool,
}

#[derive(Default)]
pub(super) struct SidecarGuard {
    /// By the pod's UID.
    failing_since: HashMap<Arc<str>, Instant>,
    /// When to run again, even if nothing changes.
    pub(super) retry_at: Option<Instant>,
}

impl SidecarGuard {
    /// Keeps the pods that have been failing for long enough to count as stuck.
    pub(super) fn stuck(&mut self, mut pods: Vec<FailingPod>) -> Vec<FailingPod> {
        let now = Instant::now();
        let since = |it: &FailingPod| self.failing_since.get(&it.pod.uid).copied().unwrap_or(now);
        self.failing_since = pods.iter().map(|it| (it.pod.uid.clone(), since(it))).collect();
        let due = self.failing_since.values().map(|since| *since + STUCK_AFTER);
        self.retry_at = due.filter(|due| *due > now).min();
        pods.retain(|it| {
            self.failing_since.get(&it.pod.uid).is_some_and(|at| *at + STUCK_AFTER <= now)
        });
        pods
    }

    /// Evicts the stuck pods that would come back without their sidecar.
    pub(super) async fn replace(&mut self, shared: &Shared, stuck: &[FailingPod]) {
        let is_due = |failing: &&FailingPod| {
            let since = self.failing_since.get(&failing.pod.uid);
            since.is_some_and(|since| failing.has_no_requests(since.elapsed()))
        };
        let replaceable = stuck.iter().filter(|it| it.is_replaceable && !it.is_of_job());
        if replaceable.clone().next().is_some() {
            self.retry_at = Some(Instant::now() + RETRY);
        }
        let due: Vec<_> = replaceable.filter(is_due).take(PER_ROUND).collect();
        for failing in due {
            evict(shared, failing).await;
        }
    }
}

impl FailingPod {
    /// Without its sidecar, a pod gets SIGTERM at once. But it is not Ready, so it gets no new
    /// requests, and its grace period covers those that it had.
    fn has_no_requests(&self, failing_for: Duration) -> bool {
        let grace = self.pod.shape.spec.as_ref().map_or(0, PodSpec::grace_seconds);
        let age = Duration::try_from(clock::now().duration_since(self.fault.pod_created));
        self.pod.stage <= PodStage::Starting
            || age.unwrap_or_default() < failing_for + NEW_POD_AGE
            || failing_for.as_secs() >= grace.unsigned_abs()
    }

    /// A Job counts an evicted pod as a failure.
    fn is_of_job(&self) -> bool {
        self.pod.owner_of_kind(Kind::Job).is_some()
    }

    pub(super) fn failure(&self) -> Option<ObservedFailure> {
        Some(ObservedFailure {
            profile: self.profile.clone()?,
            namespace: self.pod.namespace().to_owned(),
            object: format!("Pod/{}", self.pod.name()),
            cause: self.fault.cause.clone(),
        })
    }

    /// The event for a pod that no workload would replace.
    pub(super) fn notice(&self) -> Option<PodNotice> {
        let note = format!(
            "Create the pod again, and it will not get Berth's sidecar, which cannot run: {}",
            self.fault.cause
        );
        let notice = Notice::new(Severity::Warning, "SidecarFailed", note);
        (self.pod.owner.is_none() || self.is_of_job())
            .then(|| PodNotice { pod: self.pod.reference(), notice })
    }
}

/// Its version is a condition, so a pod whose sidecar has started meanwhile stays.
async fn evict(shared: &Shared, FailingPod { pod, fault, .. }: &FailingPod) {
    let cause = &fault.cause;
    let (namespace, name) = (pod.namespace(), pod.name());
    let target = Target { namespace, name, uid: &pod.uid, version: Some(&pod.version) };
    let evicted = disruption::evict(&shared.client, target).await;
    if !matches!(evicted, Ok(Eviction::Later(_))) {
        shared.metrics.count(Write::Eviction, evicted.is_ok());
    }
    match (evicted, &pod.owner) {
        (Ok(Eviction::Accepted), Some(owner)) => {
            info!(namespace, pod = name, "evicted a pod whose sidecar cannot run");
            let workload =
                reference(owner.kind.api_version(), owner.kind.name(), &owner.key, &owner.uid);
            let note =
                format!("Evicted the pod {name}, since Berth's sidecar cannot run in it: {cause}");
            let notice = Notice::new(Severity::Warning, "StuckPodReplaced", note);
            events::publish(shared, &workload, notice).await;
        }
        (Ok(Eviction::Later(why)), _) => {
            warn!("cannot evict pod {}, whose sidecar cannot run: {why}; retrying", pod.key);
        }
        (Err(error), _) => warn!("{error}; retrying"),
        (Ok(Eviction::Accepted), None) => {}
    }
}
