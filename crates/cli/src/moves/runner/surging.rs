//! The part of a step in which its replacement starts, and its pod still runs.

use std::time::Duration;

use berth_client::{ApiError, moves::Move};
use berth_core::eviction::{Intent, MoveState, NoSurge, Waiting};
use berth_simulator::evict::{Baseline, EvictionStep, Obstacle};
use futures::{StreamExt, stream};
use tokio::time::Instant;

use super::{QueuedStep, Runner, StepCheck};
use crate::{moves::Stop, output};

/// How many workloads are read at once.
const CONCURRENCY: usize = 16;

/// How long a quota may go on counting a pod that has gone.
const QUOTA_LAG: Duration = Duration::from_secs(5);

pub(super) struct SurgingStep<'a> {
    index: usize,
    pub(super) step: &'a EvictionStep,
    moving: Move,
    baseline: Baseline,
    since: Instant,
    /// Whether its replacement was refused when it was last tried.
    is_refused: bool,
}

impl<'a> SurgingStep<'a> {
    pub(super) fn new(
        index: usize,
        step: &'a EvictionStep,
        moving: Move,
        baseline: Baseline,
    ) -> Self {
        Self { index, step, moving, baseline, since: Instant::now(), is_refused: false }
    }
}

/// What becomes of such a step.
enum Next {
    Stay,
    /// Its pod has been told to stop.
    Watch,
    EvictFirst(NoSurge),
    Skip(String),
    Fail(Stop),
}

impl Runner<'_> {
    /// A step leaves `surging` only once it has no spare pod, so that an error loses track of none.
    pub(super) async fn follow_surges(&mut self) -> Result<(), Stop> {
        let states = self.prepare_all().await;
        self.readings.forget();
        for (step, state) in self.surging.iter_mut().zip(&states) {
            step.is_refused = matches!(state, Ok(MoveState::CannotSurge(_)));
        }
        let mut position = 0;
        for state in states {
            self.check_interrupt()?;
            let next = self.next(position, state).await?;
            if let Next::Stay = next {
                position += 1;
                continue;
            }
            if !matches!(next, Next::Watch) {
                self.session.cancel(&self.surging[position].moving).await?;
            }
            let SurgingStep { index, step, baseline, .. } = self.surging.remove(position);
            match next {
                Next::Stay | Next::Watch => self.watch(step, baseline),
                Next::EvictFirst(why) => {
                    self.queue.push(QueuedStep {
                        index,
                        step,
                        waiting_since: None,
                        refused: Some(why),
                    });
                }
                Next::Skip(why) => self.skip(index, step, why),
                Next::Fail(stop) => {
                    self.session
                        .progress
                        .skipped(step, "its replacement did not take over in time");
                    self.report.stopped.get_or_insert(stop);
                }
            }
        }
        Ok(())
    }

    /// Has every replacement start. A workload's steps take turns, so that its `maxSurge` holds.
    async fn prepare_all(&mut self) -> Vec<Result<MoveState, ApiError>> {
        self.surging.sort_by(|a, b| a.step.subject.cmp(&b.step.subject));
        let prepare = async |steps: &[SurgingStep]| {
            let mut states = Vec::new();
            for it in steps {
                let longest_call = self.watcher.grace_period(it.step);
                states.push(self.session.advance(&it.moving, Intent::Prepare, longest_call).await);
            }
            states
        };
        let workloads =
            self.surging.chunk_by(|a, b| a.step.subject.shares_workload(&b.step.subject));
        stream::iter(workloads).map(prepare).buffered(CONCURRENCY).concat().await
    }

    async fn next(
        &mut self,
        position: usize,
        state: Result<MoveState, ApiError>,
    ) -> Result<Next, Stop> {
        let step = self.surging[position].step;
        let state = match state {
            Ok(MoveState::Prepared(node)) => {
                if let Some(obstacle) = self.obstacle_to_stopping(step, node.as_deref()).await? {
                    return Ok(self.hold(position, &obstacle));
                }
                let finish = Intent::Finish(self.watcher.limits());
                let longest_call = self.watcher.grace_period(step);
                self.session.advance(&self.surging[position].moving, finish, longest_call).await
            }
            other => other,
        };
        Ok(match state {
            Ok(MoveState::Done) => Next::Watch,
            Ok(MoveState::Prepared(_)) => Next::Stay,
            Ok(MoveState::CannotSurge(why)) => self.refused(position, why),
            Ok(MoveState::Waiting(awaited)) => self.wait(position, awaited),
            Err(error) if error.is_outage() => return Err(error.into()),
            Err(error) => {
                self.report.was_refused = true;
                Next::Skip(error.to_string())
            }
        })
    }

    /// The pod may have become busy or protected while its replacement started on `node`.
    async fn obstacle_to_stopping(
        &mut self,
        step: &EvictionStep,
        node: Option<&str>,
    ) -> Result<Option<Obstacle>, Stop> {
        if let Some(Err(obstacle)) = node.map(|node| self.watcher.check_destination(step, node)) {
            return Ok(Some(obstacle));
        }
        Ok(match self.check_step(step, None).await? {
            StepCheck::Held(obstacle) => Some(obstacle),
            StepCheck::Began(_) | StepCheck::Needless => None,
        })
    }

    /// A quota may have room for one extra pod at a time, so a refusal is final only once no other
    /// step in the namespace holds any of it.
    fn refused(&mut self, position: usize, why: NoSurge) -> Next {
        let step = self.surging[position].step;
        let surging = self.surging.iter().filter(|it| !it.is_refused).map(|it| it.step);
        let mut others = surging.chain(self.running.iter().map(|it| it.step));
        if others.any(|it| it.subject.namespace == step.subject.namespace) {
            self.surging[position].since = Instant::now();
        }
        if !matches!(why, NoSurge::Refused(_)) || self.surging[position].since.elapsed() > QUOTA_LAG
        {
            return Next::EvictFirst(why);
        }
        self.session.progress.waiting(step, "the API server to admit a second pod");
        Next::Stay
    }

    fn hold(&self, position: usize, obstacle: &Obstacle) -> Next {
        let SurgingStep { step, since, .. } = self.surging[position];
        if !obstacle.is_temporary() {
            Next::Skip(obstacle.to_string())
        } else if since.elapsed() < self.longest_wait(step, obstacle) {
            self.session.progress.held(step, obstacle);
            Next::Stay
        } else {
            Next::Skip(format!("--timeout passed, and still {obstacle}"))
        }
    }

    fn wait(&mut self, position: usize, awaited: Waiting) -> Next {
        let step = self.surging[position].step;
        let is_turn = matches!(awaited, Waiting::Turn(_));
        if is_turn && self.report.stopped.is_some() {
            return Next::Skip("an earlier step has failed".to_owned());
        }
        // Waiting for a turn behind another of its workload's steps is no sign of trouble.
        let is_ahead = |other: &SurgingStep| other.step.subject.shares_workload(&step.subject);
        if is_turn && self.surging[..position].iter().any(is_ahead) {
            self.surging[position].since = Instant::now();
        }
        if self.surging[position].since.elapsed() < self.session.timeout {
            self.session.progress.waiting(step, awaited);
            return Next::Stay;
        }
        Next::Fail(Stop::NotReplaced { pod: step.pod.to_string(), awaited: Box::new(awaited) })
    }

    /// Leaves no spare pod behind, or says that it may have.
    pub(super) async fn cancel_surges(&mut self) {
        let cancel = async |it: &SurgingStep| self.session.cancel(&it.moving).await.err();
        let errors: Vec<_> =
            stream::iter(&self.surging).map(cancel).buffered(CONCURRENCY).collect().await;
        if let Some(error) = errors.into_iter().flatten().next() {
            output::error(format_args!(
                "{error}; a spare pod may be left until you run this again"
            ));
        }
        self.surging.clear();
    }
}
