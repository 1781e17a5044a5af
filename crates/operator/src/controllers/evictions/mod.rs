//! Moves the pods whose evictions the webhook holds, and removes replacements that were left behind.

mod status;
mod tasks;
mod writer;

use std::{collections::BTreeMap, future, sync::Arc, time::Duration};

use berth_client::moves::{self, Move};
use futures::{StreamExt, stream};
use tokio::time::Instant;
use tracing::warn;

use self::tasks::Task;
use super::{
    context::Context,
    driver::{Action, Controller},
    status::RETRY,
};
use crate::{
    cache::{
        changed,
        leader::{Budgets, Pods},
        publish,
    },
    clock,
    policy::Policy,
};

/// How many workloads are worked on at once.
const CONCURRENCY: usize = 8;

/// How often a move is looked at. Services and budgets change with no sign in its pods.
const POLL: Duration = Duration::from_secs(1);

/// The least time between reconciles. A webhook may be waiting for the next.
const PAUSE: Duration = Duration::from_millis(200);

pub(super) struct EvictionController {
    context: Context,
    /// Whether pods may need work even with no profile left. It is `None` until that is known.
    has_work: Option<bool>,
    pods: Option<Pods>,
    /// Held only while some profile has the strategy Surge.
    budgets: Option<Budgets>,
    last_polled: BTreeMap<Move, Instant>,
}

impl Controller for EvictionController {
    /// An earlier leader may have left a replacement, whose profile has gone since.
    fn is_needed(_: &Policy) -> bool {
        true
    }

    fn start(context: Context) -> Self {
        Self { context, has_work: None, pods: None, budgets: None, last_polled: BTreeMap::new() }
    }

    async fn reconcile(&mut self) -> Action {
        let started = Instant::now();
        let Context { shared, caches, evictions, .. } = &self.context;
        let Some(catalog) = shared.policy.catalog() else { return Action::AWAIT_CHANGE };
        if self.has_work.is_none() && catalog.policies().profiles.is_empty() {
            match moves::spares(&shared.client, None).await {
                Ok(spares) => self.has_work = Some(!spares.is_empty()),
                Err(error) => {
                    warn!("{error}; retrying");
                    return Action::after(RETRY);
                }
            }
        }
        let needs_pods = self.has_work == Some(true) || !catalog.policies().profiles.is_empty();
        self.pods = needs_pods.then(|| self.pods.take().unwrap_or_else(|| caches.pods()));
        self.budgets = catalog
            .holds_evictions()
            .then(|| self.budgets.take().unwrap_or_else(|| caches.budgets()));

        let now = clock::now();
        let found = self.pods.as_ref().and_then(|pods| {
            pods.read(|all| tasks::find(all, |pod| shared.policy.holder(&catalog, pod)))
        });
        let Some(tasks) = found else {
            shared.metrics.evictions.set(&BTreeMap::new());
            return Action::AWAIT_CHANGE;
        };
        self.has_work = Some(!tasks.is_empty());
        let report =
            status::report(&catalog, shared, &tasks, self.pods.as_ref(), self.budgets.as_ref());
        shared.metrics.evictions.set(&report);
        publish(evictions, Some(Arc::new(report)));
        let busy = started.elapsed();

        self.last_polled.retain(|_, at| at.elapsed() < POLL);
        let is_due =
            |task: &&Task| task.is_due(now) && !self.last_polled.contains_key(&task.moving);
        let due: Vec<_> = tasks.iter().filter(is_due).filter(|_| !shared.is_paused()).collect();
        // A workload's pods take turns, since each step depends on the one before.
        let mut workloads = Vec::new();
        for tasks in due.chunk_by(|a, b| a.shares_workload(b)) {
            workloads.push(writer::work_on(shared, tasks));
        }
        stream::iter(workloads).buffer_unordered(CONCURRENCY).collect::<()>().await;
        self.last_polled.extend(due.iter().map(|it| (it.moving.clone(), Instant::now())));

        let at = (!tasks.is_empty()).then(|| Instant::now() + POLL);
        // In a large and busy cluster, this keeps the search for tasks to a fiftieth of a core.
        Action::Requeue { pause: PAUSE.max(busy * 49), at }
    }

    async fn changed(&mut self) {
        let pods = async {
            let Some(pods) = &mut self.pods else { return future::pending().await };
            pods.changed().await;
        };
        let budgets = async {
            let Some(budgets) = &mut self.budgets else { return future::pending().await };
            budgets.changed().await;
        };
        let policy = &mut self.context.shared.policy;
        tokio::select! {
            () = changed(&mut policy.catalog) => {}
            () = policy.namespaces.changed() => {}
            () = pods => {}
            () = budgets => {}
        }
    }
}
