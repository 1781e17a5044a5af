//! Keeps profiles' status true, and fixes the pods that missed a profile or are stuck on its sidecar.
//!
//! A pod can have several profiles and a profile many pods, so each reconcile looks at all of them.

mod check;
mod events;
mod notices;
mod pending;
mod repair;
mod replace;
mod sidecars;

use std::{sync::Arc, time::Duration};

use berth_api::{PlacementProfile, profile::SidecarFailure};
use berth_core::{
    model::kind::Kind,
    policy::profile::Profile,
    status::{
        profile::{NotReady, ObservedProfile, status},
        sidecar::{self, ObservedFailure},
    },
};
use futures::{
    StreamExt,
    future::{self, join_all, select_all},
    stream,
};
use jiff::Timestamp;
use tokio::{
    sync::watch,
    task::spawn_blocking,
    time::{Instant, timeout},
};

use self::{
    check::{Findings, Snapshot},
    notices::Notifier,
    pending::StalePod,
    repair::TolerationPatcher,
    replace::PendingPodEvictor,
    sidecars::{FailingPod, SidecarGuard, Suspicions},
};
use super::{
    context::{Context, EvictionReport, LoadReport, Registered},
    driver::{Action, Controller},
    status::{self, RETRY},
};
use crate::{
    cache::{
        Cache, Entries, changed,
        leader::{Pods, Refusals, Templates},
    },
    clock,
    context::Shared,
    policy::{Policy, ProfileEntry},
};

/// How many writes are under way at once.
const CONCURRENCY: usize = 8;

/// The least time between reconciles, so that a burst of pods costs few status writes.
const PAUSE: Duration = Duration::from_secs(1);

/// How long status waits for templates to be listed, before it is worked out without them.
const TEMPLATES_WAIT: Duration = Duration::from_secs(10);

/// A refusal that is older than this may have been put right since.
const REFUSAL_AGE: Duration = Duration::from_mins(1);

/// What has been done for Pending pods, and when to try again.
#[derive(Default)]
struct PendingPodFixer {
    evictor: PendingPodEvictor,
    patcher: TolerationPatcher,
    notifier: Notifier,
}

impl PendingPodFixer {
    /// Says when to run again, even if nothing changes.
    async fn fix(
        &mut self,
        shared: &Shared,
        findings: &mut Findings,
        is_ready: impl Fn(&String) -> bool,
    ) -> Option<Instant> {
        // Under a profile that is not ready, a new pod could be refused.
        let pods = std::mem::take(&mut findings.missed).into_iter();
        let (pods, mut left): (Vec<_>, Vec<_>) =
            pods.partition(|pod| pod.profiles.iter().all(&is_ready));
        left.extend(self.evictor.replace(shared, pods).await);
        self.patcher.repair(shared, &left, &mut findings.summaries).await;
        let unrepaired = left.iter().filter(|pod| pod.repair.is_none());
        findings.notices.extend(unrepaired.map(StalePod::notice));
        let has_unsent = self.notifier.notify(shared, &findings.notices).await;
        let retries = [
            self.evictor.retry_at,
            self.patcher.next_retry(),
            has_unsent.then(|| Instant::now() + RETRY),
        ];
        retries.into_iter().flatten().min()
    }
}

pub(super) struct ProfileController {
    context: Context,
    registered: watch::Receiver<Option<Registered>>,
    load: watch::Receiver<LoadReport>,
    evictions: watch::Receiver<EvictionReport>,
    pods: Pods,
    daemon_sets: Templates,
    /// Held only while some pod has an earlier version of a profile, or the sidecar may have failed.
    other_workloads: Option<[(Kind, Templates); 4]>,
    runtime_classes: Cache<()>,
    /// Held only while some profile adds the sidecar.
    refusals: Option<Refusals>,
    /// Earlier refusals may be of another image.
    started: Timestamp,
    pending_pods: PendingPodFixer,
    sidecars: SidecarGuard,
    suspicions: Suspicions,
}

impl Controller for ProfileController {
    fn is_needed(policy: &Policy) -> bool {
        policy.profiles.read(Entries::is_empty) == Some(false)
    }

    fn start(context: Context) -> Self {
        Self {
            registered: context.registered.subscribe(),
            load: context.load.subscribe(),
            evictions: context.evictions.subscribe(),
            pods: context.caches.pods(),
            daemon_sets: context.caches.daemon_sets(),
            other_workloads: None,
            runtime_classes: context.caches.runtime_classes(),
            refusals: None,
            started: status::now().0,
            pending_pods: PendingPodFixer::default(),
            sidecars: SidecarGuard::default(),
            suspicions: Suspicions::default(),
            context,
        }
    }

    async fn reconcile(&mut self) -> Action {
        let started = Instant::now();
        let Context { shared, caches, .. } = &self.context;
        if !Self::is_needed(&shared.policy) {
            shared.metrics.set_profiles([]);
            return Action::Stop;
        }
        let load = self.load.borrow_and_update().clone();
        let Some(registered) = self.registered.borrow_and_update().clone() else {
            return Action::AWAIT_CHANGE;
        };
        let adds_sidecar = shared.config.sidecar_image.is_some()
            && registered.catalog.profiles().any(Profile::waits_for_idle);
        self.refusals =
            adds_sidecar.then(|| self.refusals.take().unwrap_or_else(|| caches.refusals()));
        let (Some(entries), Some(snapshot)) =
            (shared.policy.profiles.read(Entries::clone), self.snapshot(&registered))
        else {
            return Action::AWAIT_CHANGE;
        };
        // Off the async threads, which are answering the API server.
        let Ok(mut findings) = spawn_blocking(move || snapshot.check()).await else {
            return Action::AWAIT_CHANGE;
        };
        let busy = started.elapsed();

        if !findings.needs_templates {
            self.other_workloads = None;
        } else if self.other_workloads.is_none() {
            let workloads = self.other_workloads.insert(caches.other_workloads());
            let listed = join_all(workloads.iter_mut().map(|(_, cache)| cache.changed()));
            let _ = timeout(TEMPLATES_WAIT, listed).await;
            return Action::after(Duration::ZERO);
        }
        let stuck = self.sidecars.stuck(std::mem::take(&mut findings.failing));
        let mut failures =
            self.suspicions.observe(clock::now(), std::mem::take(&mut findings.refusals));
        failures.extend(stuck.iter().filter_map(FailingPod::failure));
        if shared.is_paused() {
            findings.missed.clear();
            findings.notices.clear();
        } else {
            findings.notices.extend(stuck.iter().filter_map(FailingPod::notice));
            self.sidecars.replace(shared, &stuck).await;
        }
        let is_ready = |name: &String| {
            registered.catalog.profile(name).is_some_and(|profile| {
                let reason = why_not_ready(profile, shared, &self.runtime_classes, &registered);
                matches!(reason, None | Some(NotReady::FailsOpen))
            })
        };
        let retry_pods_at = self.pending_pods.fix(shared, &mut findings, is_ready).await;
        let failed = self.write_statuses(&entries, findings, &failures, &registered, &load).await;
        let retry_status_at = failed.then(|| Instant::now() + RETRY);
        Action::Requeue {
            // In a large and busy cluster, this keeps the controller to a tenth of a core.
            pause: PAUSE.max(busy * 9),
            at: [retry_status_at, retry_pods_at, self.sidecars.retry_at, next_expiry(shared)]
                .into_iter()
                .flatten()
                .min(),
        }
    }

    async fn changed(&mut self) {
        let other_workloads = async {
            let Some(workloads) = &mut self.other_workloads else { return future::pending().await };
            select_all(workloads.iter_mut().map(|(_, cache)| Box::pin(cache.changed()))).await;
        };
        let refusals = async {
            let Some(refusals) = &mut self.refusals else { return future::pending().await };
            refusals.changed().await;
        };
        let policy = &mut self.context.shared.policy;
        tokio::select! {
            () = changed(&mut self.registered) => {}
            () = changed(&mut self.load) => {}
            () = changed(&mut self.evictions) => {}
            () = policy.profiles.changed() => {}
            () = policy.namespaces.changed() => {}
            () = policy.priority_classes.changed() => {}
            () = policy.schedulers.changed() => {}
            () = self.pods.changed() => {}
            () = self.daemon_sets.changed() => {}
            () = self.runtime_classes.changed() => {}
            () = other_workloads => {}
            () = refusals => {}
            () = changed(&mut policy.sidecars.failures) => {}
        }
    }
}

impl ProfileController {
    /// Gives `None` until every cache is synced. Repairs follow the newest profiles, so those must
    /// also be the registered ones.
    fn snapshot(&self, registered: &Registered) -> Option<Snapshot> {
        let shared = &self.context.shared;
        let catalog = shared.policy.catalog()?;
        if !Arc::ptr_eq(&catalog, &registered.catalog) || !self.runtime_classes.is_synced() {
            return None;
        }
        let others = self.other_workloads.as_ref().map_or(&[][..], |all| all);
        let since = self.started.max(clock::now() - REFUSAL_AGE);
        let refusals = self.refusals.as_ref().and_then(|cache| {
            cache.read(|all| all.values().flatten().filter(|it| it.at >= since).cloned().collect())
        });
        Snapshot::take(
            catalog,
            shared,
            &self.pods,
            refusals.unwrap_or_default(),
            &self.daemon_sets,
            others,
        )
    }

    fn sidecar_failures(
        &self,
        entry: &ProfileEntry,
        observed: &[ObservedFailure],
    ) -> Vec<SidecarFailure> {
        let Some(image) = &self.context.shared.config.sidecar_image else { return Vec::new() };
        let stored =
            entry.status.sidecar_failures.iter().filter(|it| !self.suspicions.disproves(it));
        let own = observed.iter().filter(|it| it.profile == entry.name);
        sidecar::failures(stored, own, image, &status::now())
    }

    /// Says whether any write failed.
    async fn write_statuses(
        &self,
        entries: &Entries<Arc<ProfileEntry>>,
        mut findings: Findings,
        sidecar_failures: &[ObservedFailure],
        registered: &Registered,
        load: &LoadReport,
    ) -> bool {
        let (shared, catalog) = (&self.context.shared, &registered.catalog);
        let (now, evictions) = (status::now(), self.evictions.borrow().clone());
        let mut statuses = Vec::new();
        for (name, entry) in entries {
            if catalog.policies().profiles.get(name) != Some(&entry.read.0) {
                continue;
            }
            let (profile, problems) = (catalog.profile(name), entry.read.1.clone());
            let observed = ObservedProfile {
                generation: entry.generation,
                profile: if problems.is_none() { profile } else { None },
                obstacle: match (problems, profile) {
                    (Some(problems), Some(_)) => Some(NotReady::InvalidAndRefusing(problems)),
                    (Some(problems), None) => Some(NotReady::Invalid(problems)),
                    (None, Some(profile)) => {
                        why_not_ready(profile, shared, &self.runtime_classes, registered)
                    }
                    (None, None) => None,
                },
                scheduler_problem: profile.and_then(|it| shared.policy.scheduler_problem(it)),
                load: load.as_ref().and_then(|all| all.get(name).cloned()),
                eviction: evictions.as_ref().and_then(|all| all.get(name).cloned()),
                summary: findings.summaries.remove(name).unwrap_or_default(),
                sidecar_failures: if profile.is_some_and(Profile::waits_for_idle) {
                    self.sidecar_failures(entry, sidecar_failures)
                } else {
                    Vec::new()
                },
            };
            statuses.push((entry, status(observed, &entry.status, now.clone())));
        }
        shared.metrics.set_profiles(statuses.iter().map(|(entry, new)| (entry.name.as_str(), new)));

        let mut writes = Vec::new();
        for (entry, new) in &statuses {
            let events = events::for_change(&entry.status, new);
            writes.push(status::store::<PlacementProfile, _, _>(shared, entry, new, events));
        }
        let failed: Vec<bool> = stream::iter(writes).buffer_unordered(CONCURRENCY).collect().await;
        failed.contains(&true)
    }
}

/// When the sidecar is next due to be tried again in some namespace.
fn next_expiry(shared: &Shared) -> Option<Instant> {
    let first = shared.policy.sidecars.failures.borrow().iter().map(|it| it.retry_at.0).min()?;
    let wait = Duration::try_from(first.duration_since(clock::now())).unwrap_or_default();
    Instant::now().checked_add(wait.max(PAUSE))
}

fn why_not_ready(
    profile: &Profile,
    shared: &Shared,
    runtime_classes: &Cache<()>,
    registered: &Registered,
) -> Option<NotReady> {
    let priority = &profile.settings().priority_class_name;
    let runtime = &profile.settings().runtime_class_name;
    if let Some(error) = &registered.error {
        Some(NotReady::NotRegistered(error.clone()))
    } else if shared.config.exclusions().excludes(profile) {
        Some(NotReady::NamespacesExcluded)
    } else if let Some(pool) =
        profile.pools().iter().find(|it| registered.catalog.policies().usable_pool(it).is_none())
    {
        Some(NotReady::PoolNotFound(pool.clone()))
    } else if !priority.is_empty() && shared.policy.priority_classes.get(priority).is_none() {
        Some(NotReady::PriorityClassNotFound(priority.clone()))
    } else if !runtime.is_empty() && runtime_classes.get(runtime).is_none() {
        Some(NotReady::RuntimeClassNotFound(runtime.clone()))
    } else {
        let failing_open = &registered.registration.failing_open;
        failing_open.iter().any(|name| name == profile.name()).then_some(NotReady::FailsOpen)
    }
}
