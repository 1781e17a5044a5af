//! Emptying nodes: plan, cordon those that can be finished, move their pods, and look again.

use std::time::Duration;

use berth_client::drain as nodes;
use berth_core::{
    eviction::walk::{Stage, WalkId},
    model::release::Release,
};
use berth_simulator::{
    drain::{Drain, NodeDrain, Order, Outlook, drain, is_stopping, must_leave},
    evict::{Settings, WaitingFor, Watcher},
    snapshot::Snapshot,
};
use jiff::Timestamp;
use tokio::time::Instant;

use super::Unfinished;
use crate::{
    moves::{POLL, Readings, Runner, Session, Stop, remove_leftovers},
    output::{BOLD, GOOD, WARNING},
    source::Source,
};

/// The most pods on their way at once. Within a workload, its `maxSurge` and `--max-unavailable` apply.
const MAX_STEPS: usize = 110;

/// How often a node is emptied, since a pod may be bound to it just before the cordon.
const ROUNDS: usize = 2;

/// How often the whole cluster is read while no node can be started.
const REPLAN: Duration = Duration::from_secs(3);

pub(super) struct Emptier<'a> {
    pub(super) session: &'a Session,
    pub(super) release: Option<Release>,
    pub(super) settings: &'a Settings,
}

impl Emptier<'_> {
    /// Adds each node to `emptied` once it is. `snapshot` is one that has just been read, and `walk`
    /// the one that is to own the cordons.
    pub(super) async fn empty(
        &self,
        names: &[String],
        mut snapshot: Option<Snapshot>,
        walk: Option<&WalkId>,
        emptied: &mut Vec<String>,
    ) -> Result<(), Unfinished> {
        let (mut left, mut started) = (names.to_vec(), Vec::new());
        let mut waiting_since = None;
        while !left.is_empty() {
            if self.session.interrupt.has_come() {
                return Err(Stop::Interrupted.into());
            }
            let snapshot = match snapshot.take() {
                Some(snapshot) => snapshot,
                None => self.read().await?,
            };
            let plan = drain(&snapshot, &left, Order::Together, self.settings, Timestamp::now());
            if let Some(why) = plan.not_checked.failures().next() {
                return Err(Stop::Unread(why.clone()).into());
            }
            // One that has been deleted meanwhile is not in the plan.
            left.retain(|name| plan.nodes.iter().any(|it| it.name == *name));
            let ready: Vec<_> =
                plan.nodes.iter().filter(|it| it.outlook == Outlook::Ready).collect();
            let steps: Vec<_> = ready.iter().flat_map(|it| &it.steps).collect();
            remove_leftovers(self.session, &snapshot, None, &steps, &left).await?;
            if ready.is_empty() && !left.is_empty() {
                self.wait_for_health(&plan, &mut waiting_since).await?;
                continue;
            }
            waiting_since = None;

            let mut watcher = Watcher::new(&snapshot, self.settings);
            for NodeDrain { name, .. } in &ready {
                if started.iter().filter(|it| *it == name).count() == ROUNDS {
                    return Err(Unfinished::PodsReturn(name.clone()));
                }
                self.cordon(name, walk, !started.contains(name)).await?;
                watcher.learn_cordon(name);
                started.push(name.clone());
            }
            let report = Runner::new(self.session, watcher, MAX_STEPS).take(&steps).await;
            if let Some(stop) = report.stopped {
                return Err(stop.into());
            }
            let has_skip = |name: &str| {
                report.skipped.iter().any(|(index, _)| steps[*index].subject.node == name)
            };
            for NodeDrain { name, .. } in ready.iter().filter(|it| !has_skip(&it.name)) {
                if self.is_empty(name).await? {
                    self.session.progress.say(GOOD.bold(), "done", format_args!("{name} is empty"));
                    left.retain(|it| it != name);
                    emptied.push(name.clone());
                }
            }
            if let Some((index, why)) = report.skipped.into_iter().next() {
                let (pod, node) = (steps[index].pod.to_string(), steps[index].subject.node.clone());
                return Err(Unfinished::PodStays {
                    pod,
                    node,
                    why,
                    was_refused: report.was_refused,
                });
            }
        }
        Ok(())
    }

    async fn read(&self) -> Result<Snapshot, Stop> {
        let mut source = Source::live(self.session.client.clone(), self.release, None);
        source.read_for_moves(None).await.map_err(|error| Stop::Unread(error.to_string()))?;
        Ok(source.loader.finish())
    }

    /// Pauses if some node may yet become ready to start, and fails if none will.
    async fn wait_for_health(
        &self,
        plan: &Drain,
        since: &mut Option<Instant>,
    ) -> Result<(), Unfinished> {
        let worst = plan.workloads.first().and_then(|it| Some((it, it.reasons.first()?)));
        let why = worst
            .map(|(it, reason)| format!("{} in {}: {}", it.workload, it.namespace, reason.message));
        let why = why.unwrap_or_default();
        let may_pass = plan.nodes.iter().any(|it| it.outlook == Outlook::Waiting);
        if may_pass && since.is_none() {
            self.session.progress.say(WARNING, "wait", &why);
        }
        if !may_pass || since.get_or_insert_with(Instant::now).elapsed() >= self.session.timeout {
            let nodes = plan.nodes.iter().map(|it| it.name.clone()).collect();
            return Err(Unfinished::Blocked { nodes, why });
        }
        self.session.interrupt.sleep(REPLAN).await;
        Ok(())
    }

    async fn cordon(
        &self,
        name: &str,
        walk: Option<&WalkId>,
        is_news: bool,
    ) -> Result<(), Unfinished> {
        match walk {
            Some(id) => nodes::enter(&self.session.client, name, id, Stage::Emptying).await?,
            None => nodes::cordon(&self.session.client, name).await?,
        }
        if is_news {
            self.session.progress.say(BOLD, "node", format_args!("{name} is cordoned"));
        }
        Ok(())
    }

    /// Waits for the pods that are stopping, whoever stopped them, and says whether none is left.
    async fn is_empty(&self, name: &str) -> Result<bool, Stop> {
        let (readings, since) = (Readings::new(&self.session.client), Instant::now());
        let mut announced = None;
        loop {
            let node = readings.of_node(name).await?;
            let Some(pod) =
                node.pods().filter(|it| is_stopping(it)).max_by_key(|it| it.grace_period())
            else {
                return Ok(!node.pods().any(|it| must_leave(it)));
            };
            let awaited = WaitingFor::Stop(pod.to_string());
            if since.elapsed() >= self.session.timeout + pod.grace_period() {
                return Err(Stop::TimedOut(awaited));
            }
            if announced.replace(pod.uid.clone()).as_ref() != Some(&pod.uid) {
                self.session.progress.say(
                    WARNING,
                    "wait",
                    format_args!("{name}: waiting for {awaited}"),
                );
            }
            self.session.interrupt.sleep(POLL).await;
            if self.session.interrupt.has_come() {
                return Err(Stop::Interrupted);
            }
        }
    }
}
