//! Taking the steps. Each is checked against a fresh list before its pod stops, and then watched
//! until the cluster has recovered from it. One that has to wait holds up no other.

mod surging;

use std::{collections::BTreeSet, rc::Rc, time::Duration};

use berth_client::{
    disruption::{self, Eviction, Target},
    webhooks,
};
use berth_core::eviction::NoSurge;
use berth_simulator::{
    evict::{Action, Baseline, EvictionStep, Obstacle, Stage, WaitingFor, Watcher},
    snapshot::Snapshot,
};
use jiff::Timestamp;
use tokio::time::Instant;

use self::surging::SurgingStep;
use super::{Readings, Report, Session, Stop, surges::move_of};

pub(crate) const POLL: Duration = Duration::from_secs(1);

/// How long a controller is given to bring a pod back, and a kubelet to remove one that has stopped.
const SETTLE: Duration = Duration::from_secs(5);

/// A step that has not begun.
struct QueuedStep<'a> {
    index: usize,
    step: &'a EvictionStep,
    waiting_since: Option<Instant>,
    /// Why it has turned out that its replacement cannot start first.
    refused: Option<NoSurge>,
}

/// A step whose pods have been told to stop.
struct RunningStep<'a> {
    step: &'a EvictionStep,
    baseline: Baseline,
    /// When that was, or when its rollout last replaced a pod.
    progressed: Instant,
    old_pods: usize,
    done_since: Option<Instant>,
}

enum StepCheck {
    Began(Baseline),
    /// Something else has moved its pods.
    Needless,
    Held(Obstacle),
}

pub(crate) struct Runner<'a> {
    session: &'a Session,
    watcher: Watcher<'a>,
    /// The most steps under way at once.
    max_steps: usize,
    readings: Readings<'a>,
    is_webhook_down: bool,
    queue: Vec<QueuedStep<'a>>,
    surging: Vec<SurgingStep<'a>>,
    running: Vec<RunningStep<'a>>,
    report: Report,
}

impl<'a> Runner<'a> {
    pub(crate) fn new(session: &'a Session, watcher: Watcher<'a>, max_steps: usize) -> Self {
        Self {
            session,
            watcher,
            max_steps,
            readings: Readings::new(&session.client),
            is_webhook_down: false,
            queue: Vec::new(),
            surging: Vec::new(),
            running: Vec::new(),
            report: Report::default(),
        }
    }

    /// Takes every step but the skips.
    pub(crate) async fn take(mut self, steps: &[&'a EvictionStep]) -> Report {
        let mut moves: Vec<_> = steps.iter().copied().enumerate().collect();
        moves.retain(|(_, step)| !matches!(step.action, Action::Skip));
        moves.sort_by_key(|(_, step)| step.stage);
        for (_, step) in &moves {
            self.session.progress.plan(step);
        }
        for stage in moves.chunk_by(|a, b| a.1.stage == b.1.stage) {
            let queued =
                |&(index, step)| QueuedStep { index, step, waiting_since: None, refused: None };
            self.queue = stage.iter().map(queued).collect();
            if let Err(stop) = self.take_stage().await {
                self.report.stopped.get_or_insert(stop);
            }
            if self.report.stopped.is_some() {
                break;
            }
        }
        self.cancel_surges().await;
        // A slow controller may have brought one back since.
        self.readings.forget();
        for (_, step) in moves.iter().filter(|(_, it)| it.stage != Stage::Workloads) {
            if self.report.stopped.is_none() {
                let cluster = self.read(step).await;
                let check = |it: Rc<_>| Ok(self.watcher.check_not_recreated_on_node(step, &it)?);
                self.report.stopped = cluster.and_then(check).err();
            }
        }
        self.session.progress.clear();
        self.report
    }

    async fn take_stage(&mut self) -> Result<(), Stop> {
        loop {
            self.readings.forget();
            self.follow_running().await?;
            // What has begun is seen through, even after a failure.
            if self.report.stopped.is_some() {
                self.queue.clear();
            }
            for mut queued in std::mem::take(&mut self.queue) {
                self.check_interrupt()?;
                let is_first = self.queue.is_empty() && self.under_way().next().is_none();
                if self.surging.len() + self.running.len() >= self.max_steps
                    || !self.settle(&mut queued, is_first).await?
                {
                    self.queue.push(queued);
                }
            }
            self.follow_surges().await?;
            if self.queue.is_empty() && self.under_way().next().is_none() {
                return Ok(());
            }
            self.session.interrupt.sleep(POLL).await;
            self.check_interrupt()?;
        }
    }

    fn check_interrupt(&self) -> Result<(), Stop> {
        if self.session.interrupt.has_come() { Err(Stop::Interrupted) } else { Ok(()) }
    }

    fn under_way(&self) -> impl Iterator<Item = &'a EvictionStep> {
        self.surging.iter().map(|it| it.step).chain(self.running.iter().map(|it| it.step))
    }

    async fn follow_running(&mut self) -> Result<(), Stop> {
        let progress = &self.session.progress;
        for mut running in std::mem::take(&mut self.running) {
            let step = running.step;
            let cluster = self.read(step).await?;
            let failure = match self.watcher.progress(step, &running.baseline, &cluster) {
                Err(ineffective) => ineffective.into(),
                Ok(Some(awaited)) => {
                    if let WaitingFor::Rollout { old_pods, .. } = awaited
                        && old_pods < running.old_pods
                    {
                        running.old_pods = old_pods;
                        running.progressed = Instant::now();
                    }
                    if running.progressed.elapsed()
                        < self.session.timeout + self.watcher.grace_period(step)
                    {
                        progress.waiting(step, awaited);
                        self.running.push(running);
                        continue;
                    }
                    Stop::TimedOut(awaited)
                }
                Ok(None) => {
                    let is_settling =
                        running.done_since.get_or_insert_with(Instant::now).elapsed() < SETTLE;
                    if is_settling && step.stage != Stage::Workloads {
                        progress.waiting(step, "a moment, in case it comes back");
                        self.running.push(running);
                    } else if is_settling && self.readings.has_pod(step).await? {
                        self.running.push(running);
                    } else {
                        self.watcher.learn_namespace(&step.subject.namespace, &cluster);
                        self.report.done += 1;
                        progress.done(step);
                    }
                    continue;
                }
            };
            self.report.stopped.get_or_insert(failure);
        }
        Ok(())
    }

    /// Begins a step or gives it up, and says whether it did either. It `is_first` if every earlier
    /// step has ended.
    async fn settle(&mut self, queued: &mut QueuedStep<'a>, is_first: bool) -> Result<bool, Stop> {
        let step = queued.step;
        let surge = move_of(step).filter(|_| step.surges() && queued.refused.is_none());
        match (self.attempt(queued, surge.is_some()).await?, surge) {
            (StepCheck::Began(baseline), Some(moving)) => {
                self.surging.push(SurgingStep::new(queued.index, step, moving, baseline));
            }
            (StepCheck::Began(baseline), None) => self.watch(step, baseline),
            // It may have left a replacement, which has to be settled all the same.
            (StepCheck::Needless, Some(moving)) => {
                let baseline = self.watcher.first_baseline(step);
                self.surging.push(SurgingStep::new(queued.index, step, moving, baseline));
            }
            (StepCheck::Needless, None) => self.watch(step, self.watcher.first_baseline(step)),
            // An earlier step may yet make the room.
            (StepCheck::Held(Obstacle::NoRoom(_)), _) if !is_first => return Ok(false),
            (StepCheck::Held(obstacle), _) => return Ok(self.has_timed_out(queued, &obstacle)),
        }
        Ok(true)
    }

    /// Follows a step whose pods have just been told to stop.
    fn watch(&mut self, step: &'a EvictionStep, baseline: Baseline) {
        let progressed = Instant::now();
        self.running.push(RunningStep {
            step,
            baseline,
            progressed,
            old_pods: usize::MAX,
            done_since: None,
        });
        self.readings.forget();
    }

    /// Skips a step, unless its obstacle is still worth waiting for.
    fn has_timed_out(&mut self, queued: &mut QueuedStep<'a>, obstacle: &Obstacle) -> bool {
        let step = queued.step;
        self.report.was_refused |= matches!(obstacle, Obstacle::WriteRefused(_));
        if !obstacle.is_temporary() {
            self.skip(queued.index, step, obstacle.to_string());
            return true;
        }
        let since = queued.waiting_since.get_or_insert_with(Instant::now);
        // Waiting for a turn behind another of its workload's steps is no sign of trouble.
        if self.under_way().any(|it| it.subject.shares_workload(&step.subject)) {
            *since = Instant::now();
        }
        if since.elapsed() < self.longest_wait(step, obstacle) {
            self.session.progress.held(step, obstacle);
            return false;
        }
        self.skip(queued.index, step, format!("--timeout passed, and still {obstacle}"));
        true
    }

    /// A call may take as long as the grace period that it needs.
    fn longest_wait(&self, step: &EvictionStep, obstacle: &Obstacle) -> Duration {
        match obstacle {
            Obstacle::Busy(_) => self.session.timeout + self.watcher.grace_period(step),
            _ => self.session.timeout,
        }
    }

    /// Makes every check, and then the write unless the step is to `surge`.
    async fn attempt(&mut self, queued: &QueuedStep<'a>, surge: bool) -> Result<StepCheck, Stop> {
        let (step, refused) = (queued.step, queued.refused.as_ref());
        let attempt = self.check_step(step, refused).await?;
        if !matches!(attempt, StepCheck::Began(_)) {
            return Ok(attempt);
        }
        // A replacement that starts first costs nothing if it finds no room.
        if !surge && let Some(obstacle) = self.lack_of_room(step).await? {
            return Ok(StepCheck::Held(obstacle));
        }
        if self.watcher.needs_webhook(step) && !self.webhook_may_answer(step).await {
            return Ok(StepCheck::Held(Obstacle::WebhookDown));
        }
        if surge {
            return Ok(attempt);
        }
        // Those checks took time, in which a pod may have become busy.
        self.readings.forget();
        let attempt = self.check_step(step, refused).await?;
        if !matches!(attempt, StepCheck::Began(_)) {
            return Ok(attempt);
        }

        let (client, pod) = (&self.session.client, &step.pod);
        let target =
            Target { namespace: &pod.namespace, name: &pod.name, uid: &pod.uid, version: None };
        let written = match &step.action {
            Action::Restart { workload } => {
                disruption::restart(client, workload).await.map(|()| Eviction::Accepted)
            }
            _ => disruption::evict(client, target).await,
        };
        Ok(match written {
            Ok(Eviction::Accepted) => attempt,
            Ok(Eviction::Later(why)) => StepCheck::Held(Obstacle::EvictionDelayed(why)),
            Err(error) if error.is_outage() => return Err(error.into()),
            Err(error) => StepCheck::Held(Obstacle::WriteRefused(error.detail().to_owned())),
        })
    }

    async fn check_step(
        &mut self,
        step: &EvictionStep,
        refused: Option<&NoSurge>,
    ) -> Result<StepCheck, Stop> {
        let cluster = self.read(step).await?;
        Ok(match self.watcher.begin(step, refused, &cluster, Timestamp::now()) {
            Ok(Some(baseline)) => StepCheck::Began(baseline),
            Ok(None) => StepCheck::Needless,
            Err(obstacle) => StepCheck::Held(obstacle),
        })
    }

    /// Looks for a node that takes the step's new pod, and reads that one again to be sure.
    async fn lack_of_room(&mut self, step: &EvictionStep) -> Result<Option<Obstacle>, Stop> {
        let mut fresh = BTreeSet::new();
        loop {
            let node = match self.watcher.destination(step) {
                Ok(Some(node)) if !fresh.contains(&node) => node,
                outcome => return Ok(outcome.err()),
            };
            let cluster = self.readings.of_node(&node).await?;
            if let Err(obstacle) = self.watcher.learn_node(&node, &cluster) {
                return Ok(Some(obstacle));
            }
            fresh.insert(node);
        }
    }

    /// A user who may not create pods cannot ask. The first replacement then shows the answer.
    async fn webhook_may_answer(&mut self, step: &EvictionStep) -> bool {
        if !self.is_webhook_down {
            self.is_webhook_down =
                match webhooks::probe_with_pod(&self.session.client, &step.subject.namespace).await
                {
                    Ok(replica) => replica.is_none(),
                    Err(error) => webhooks::is_failed_call(&error),
                };
        }
        !self.is_webhook_down
    }

    async fn read(&mut self, step: &EvictionStep) -> Result<Rc<Snapshot>, Stop> {
        self.readings.of_step(step, self.watcher.kinds(step)).await
    }

    fn skip(&mut self, index: usize, step: &EvictionStep, why: String) {
        self.session.progress.skipped(step, &why);
        self.report.skipped.push((index, why));
    }
}
