//! Scrapes the load on pods, marks the busy ones, and scales their Deployments.
//!
//! Scrapes and writes run in tasks of their own. Several times a second, a reconcile gathers what
//! they have brought, lets the core crate decide, and starts the writes that follow.

mod scraper;
mod status;
mod tracked;
mod writer;

use std::{
    collections::{BTreeMap, HashMap},
    future,
    sync::Arc,
    time::Duration,
};

use berth_core::{
    autoscale::{
        DeletionCost, Deployment, Elapsed, Exit, Interruption, Rollout, SCRAPE_INTERVAL,
        ScaleDecision, StandDown,
    },
    model::{kind::Kind, text::count},
    policy::catalog::Catalog,
};
use tokio::{sync::mpsc, time::Instant};
use tracing::warn;

use self::{
    scraper::Sample,
    status::Totals,
    tracked::{ProfileLookup, Scalable, Tracked, TrackedPod},
    writer::{Done, ScaleWriter, Scaling},
};
use super::{
    context::Context,
    driver::{Action, Controller},
};
use crate::{
    cache::{
        Entries,
        leader::{PodExit, Pods},
        pods::Owner,
        publish, reference,
    },
    context::Shared,
    events::Severity,
    policy::Policy,
};

const RECONCILE_INTERVAL: Duration = Duration::from_millis(250);

/// How often changing numbers are put in status.
const REPORT_EVERY: Duration = Duration::from_secs(5);

/// How long until a cost is written again over the same version of a pod.
const RETRY: Duration = Duration::from_secs(10);

pub(super) struct Autoscaler {
    context: Context,
    began: Instant,
    pods: Pods,
    pod_exits: mpsc::UnboundedReceiver<PodExit>,
    /// Held only while some profile asks for scaling.
    scalable: Option<Scalable>,
    catalog: Option<Arc<Catalog>>,
    tracked: Tracked,
    samples: (mpsc::UnboundedSender<Sample>, mpsc::UnboundedReceiver<Sample>),
    exits: HashMap<Arc<str>, Exit>,
    totals: Totals,
    writer: ScaleWriter,
    /// When status is next due, once the pods are known.
    report_at: Option<Elapsed>,
}

impl Drop for Autoscaler {
    fn drop(&mut self) {
        self.context.shared.metrics.load.show(&BTreeMap::new());
    }
}

impl Controller for Autoscaler {
    fn is_needed(policy: &Policy) -> bool {
        policy.catalog().is_some_and(|catalog| catalog.profiles().any(|it| it.load().is_some()))
    }

    fn start(context: Context) -> Self {
        Self {
            began: Instant::now(),
            pod_exits: context.caches.pod_exits(),
            pods: context.caches.pods(),
            scalable: None,
            catalog: None,
            tracked: Tracked::default(),
            samples: mpsc::unbounded_channel(),
            exits: HashMap::new(),
            totals: Totals::default(),
            writer: ScaleWriter::new(&context.shared),
            report_at: None,
            context,
        }
    }

    async fn reconcile(&mut self) -> Action {
        let Some(catalog) = self.context.shared.policy.catalog() else {
            return Action::after(RECONCILE_INTERVAL);
        };
        let now = self.began.elapsed();
        // Read before the pods are, or a list that came in between would look like an empty one.
        let is_synced = self.pods.is_synced();
        self.take_samples(now);
        for done in self.writer.finished() {
            match done {
                Done::Scaling(scaling) => self.record_scaling(now, scaling),
                Done::CostRefused(uid, error) => {
                    if let Some(tracked) = self.tracked.pods.get_mut(&uid) {
                        tracked.refusal = Some(error.to_string());
                    }
                }
            }
        }
        self.update_tracked(now, &catalog);

        let is_paused = catalog.policies().is_paused();
        if is_synced {
            self.scale(now, is_paused);
        }
        if !is_paused {
            self.mark(now);
        }

        let statuses = self.totals.with(now, &self.tracked);
        self.context.shared.metrics.load.show(&statuses);
        if is_synced && now >= *self.report_at.get_or_insert(now + SCRAPE_INTERVAL) {
            publish(&self.context.load, Some(status::shortened(statuses)));
            self.report_at = Some(now + REPORT_EVERY);
        }
        let has_marked_pods = self.tracked.pods.values().any(|it| !it.pod.is_terminating);
        if Self::is_needed(&self.context.shared.policy) || has_marked_pods {
            return Action::after(RECONCILE_INTERVAL);
        }
        self.context.load.send_replace(None);
        Action::Stop
    }

    /// Its decisions depend on the time, so it runs by the clock.
    async fn changed(&mut self) {
        future::pending::<()>().await;
    }
}

impl Autoscaler {
    fn take_samples(&mut self, now: Elapsed) {
        while let Ok(Sample { uid, at, reading }) = self.samples.1.try_recv() {
            let Some(tracked) = self.tracked.pods.get_mut(&uid) else { continue };
            let rejected = tracked.history.record(at - self.began, reading);
            if let (1.., Some((profile, _))) = (rejected, &tracked.profile) {
                self.totals.add(profile, rejected, 0, &self.context.shared);
                // A pod that is leaving is still called for a moment, and says nothing of the rest.
                if !tracked.pod.is_terminating
                    && let Some(key) = tracked.pod.deployment()
                    && let Some(scaled) = self.tracked.deployments.get_mut(key)
                {
                    scaled.scaler.rejected(now, rejected);
                }
            }
        }
    }

    fn update_tracked(&mut self, now: Elapsed, catalog: &Arc<Catalog>) {
        let is_new =
            self.catalog.replace(catalog.clone()).is_none_or(|old| !Arc::ptr_eq(&old, catalog));
        if is_new {
            let with_load = || catalog.profiles().filter_map(|it| Some((it.name(), it.load()?)));
            self.totals.follow(with_load().map(|(name, _)| name), &self.context.shared);

            let scales = with_load().any(|(_, rules)| rules.scales());
            let caches = &self.context.caches;
            self.scalable = scales.then(|| Scalable {
                deployments: caches.deployments(),
                autoscalers: caches.autoscalers(),
            });
        }
        let is_new = self.context.shared.policy.namespaces.take_change() | is_new;
        let pods_changed = self.pods.take_change() | is_new;
        let scalable = self.scalable.as_mut();
        let others_changed = scalable
            .is_some_and(|it| it.deployments.take_change() | it.autoscalers.take_change())
            | is_new;
        if !pods_changed && !others_changed {
            return;
        }
        let Shared { policy, config, .. } = &self.context.shared;
        let namespaces = policy.namespaces.read(Entries::clone).unwrap_or_default();
        let lookup = ProfileLookup { catalog, namespaces, excluded: config.exclusions() };
        if others_changed {
            self.tracked.update_deployments(now, self.scalable.as_ref(), &lookup);
        }
        let ended = if pods_changed {
            let _scrape_there = self.context.workers.enter();
            self.tracked.update_pods(now, &self.pods, &lookup, &self.samples.0)
        } else {
            Vec::new()
        };
        // A pod's exit is sent before it leaves the cache, so by now it has come.
        while let Ok((uid, exit)) = self.pod_exits.try_recv() {
            // The first is the true one: the kubelet's last deletion then sets the grace period to
            // zero.
            self.exits.entry(uid).or_insert(exit);
        }
        if pods_changed {
            for Owner { kind, key, uid, .. } in
                self.tracked.update_unscalable().iter().map(Arc::as_ref)
            {
                let regarding = reference(kind.api_version(), kind.name(), key, uid);
                self.writer.record_stand_down(regarding, &StandDown::NotADeployment);
            }
        }
        for tracked in ended {
            self.report_interrupted(now, &tracked);
        }
        self.exits.retain(|uid, _| self.tracked.pods.contains_key(uid));
    }

    /// Reports a pod that ended with calls in flight.
    fn report_interrupted(&mut self, now: Elapsed, tracked: &TrackedPod) {
        let exit = self.exits.get(&tracked.pod.uid).copied();
        let calls = exit.and_then(Exit::requests_left).unwrap_or(tracked.history.last_calls());
        let how = Interruption::of(exit, tracked.history.activity(now));
        let (1.., Some(how), Some((profile, _))) = (calls, how, &tracked.profile) else { return };
        self.totals.add(profile, 0, 1, &self.context.shared);
        let scaled =
            tracked.pod.deployment().and_then(|key| self.tracked.deployments.get_key_value(key));
        let regarding = match scaled {
            Some((key, scaled)) => reference("apps/v1", "Deployment", key, &scaled.deployment.uid),
            None => tracked.pod.reference(),
        };
        let calls = count(calls, "request");
        let note = format!("Pod {} ended with {calls} in flight: {how}", tracked.pod.key);
        self.writer.record_event(regarding, Severity::Warning, "CallsInterrupted", note);
    }

    fn record_scaling(&mut self, now: Elapsed, scaling: Scaling) {
        let Scaling { key, uid, generation, made, outcome } = scaling;
        let scaled = self.tracked.deployments.get_mut(&key);
        let Some(scaled) = scaled.filter(|it| it.deployment.uid == uid) else { return };
        scaled.is_writing = false;
        match outcome {
            Ok(()) => {
                scaled.scaler.moved(now, &made, generation);
                let regarding = reference("apps/v1", "Deployment", &key, &scaled.deployment.uid);
                let reason = if made.to > made.from { "ScaledUp" } else { "ScaledDown" };
                self.writer.record_event(regarding, Severity::Normal, reason, made.to_string());
            }
            // The next reconcile decides again, from the Deployment as it now is.
            Err(error) if error.is_outdated() => {}
            Err(error) => {
                warn!("{error}");
                scaled.scaler.refused(now, error.detail().to_owned());
            }
        }
    }

    fn scale(&mut self, now: Elapsed, is_paused: bool) {
        let mut members: HashMap<&str, Vec<&TrackedPod>> = HashMap::new();
        for tracked in self.tracked.pods.values() {
            if let Some(key) = tracked.pod.deployment() {
                members.entry(key).or_default().push(tracked);
            }
        }

        for (key, scaled) in self.tracked.deployments.iter_mut().filter(|(_, it)| !it.is_writing) {
            let stored = &scaled.deployment;
            let all = members.remove(&**key).unwrap_or_default();
            let (terminating, members): (Vec<_>, Vec<_>) =
                all.into_iter().partition(|it| it.pod.is_terminating);
            let calls = terminating.iter().map(|it| it.history.activity(now).calls());
            // A Deployment that was paused before its new template got a pod scales as any other.
            let has_one_owner = members.windows(2).all(|it| it[0].pod.owner == it[1].pod.owner);
            let deployment = Deployment {
                replicas: stored.replicas,
                pods: stored.pods,
                generation: stored.generation,
                rollout: match stored.rollout {
                    Rollout::Paused if has_one_owner => Rollout::Complete,
                    other => other,
                },
                terminating_calls: calls.fold(0, u64::saturating_add),
                autoscaler: scaled.autoscaler.clone(),
                is_paused,
            };
            let pods: Vec<_> = members.iter().map(|it| it.replica(now)).collect();
            let verdict = scaled.scaler.decide(now, &deployment, &pods, scaled.bounds);
            let before = scaled.standing_down.take();
            match verdict {
                ScaleDecision::Hold => {}
                ScaleDecision::Confirm => {
                    for scraper in members.iter().filter_map(|it| it.scraper.as_ref()) {
                        scraper.scrape_now();
                    }
                }
                ScaleDecision::Scale(made) => {
                    scaled.is_writing = true;
                    self.writer.scale(key, stored, made);
                }
                ScaleDecision::StandDown(why) => {
                    if before.as_ref() != Some(&why) {
                        let regarding = reference("apps/v1", "Deployment", key, &stored.uid);
                        self.writer.record_stand_down(regarding, &why);
                    }
                    scaled.standing_down = Some(why);
                }
            }
        }
    }

    fn mark(&mut self, now: Elapsed) {
        for tracked in self.tracked.pods.values_mut().filter(|it| !it.pod.is_terminating) {
            // Only a ReplicaSet looks at a pod's deletion cost.
            let is_replica = tracked.pod.owner_of_kind(Kind::ReplicaSet).is_some();
            let due = if tracked.profile.is_some() && is_replica {
                tracked.replica(now).mark(now)
            } else {
                (tracked.pod.cost == DeletionCost::SetByBerth).then_some(false)
            };
            tracked.refusal.take_if(|_| due.is_none());
            let is_under_way = tracked
                .written
                .as_deref()
                .is_some_and(|(version, at)| *version == tracked.pod.version && now < *at + RETRY);
            if let Some(is_busy) = due
                && !is_under_way
                && self.writer.mark(tracked, is_busy)
            {
                tracked.written = Some(Box::new((tracked.pod.version.clone(), now)));
            }
        }
    }
}
