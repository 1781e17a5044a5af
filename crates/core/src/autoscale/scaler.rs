//! How many replicas one Deployment should have.

use std::{collections::BTreeMap, fmt, time::Duration};

use super::{Activity, DeletionCost, Elapsed, StandDown, peak::RecentPeak};
use crate::{model::text::count, policy::load::Bounds};

/// How long the ReplicaSet controller is given to see a cost. Without it, scaling can win the race.
const SETTLE: Duration = Duration::from_secs(1);

/// How recently a pod must have been seen idle for it to be let go.
const FRESH: Duration = Duration::from_secs(1);

/// How long further rejections wait for new pods to be Ready, since those may be all that is needed.
const START_UP: Duration = Duration::from_secs(10);

/// Berth stands down once its count has been changed this often, each within [`RESET_WINDOW`] of
/// the last.
const MAX_RESETS: u32 = 3;
const RESET_WINDOW: Duration = Duration::from_mins(10);

/// How long Berth stands down when the API server has refused it.
const AFTER_REFUSAL: Duration = Duration::from_secs(30);

/// How far a pod has come. A ReplicaSet deletes in this order, and only then by cost.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum PodStage {
    /// It has no node.
    Unscheduled,
    /// Its containers have not started.
    Starting,
    /// It runs, but is not Ready.
    Unready,
    /// It is Ready.
    Ready,
}

/// A pod that is not terminating.
#[derive(Clone, Copy, Debug)]
pub struct Replica {
    /// How far it has come.
    pub stage: PodStage,
    /// What it is doing.
    pub activity: Activity,
    /// Its deletion cost.
    pub cost: DeletionCost,
    /// When that was last seen to change.
    pub cost_changed: Elapsed,
}

impl Replica {
    /// A pod that does not answer counts as busy, if it should answer or was busy when it last did.
    fn is_unread(&self) -> bool {
        (self.stage == PodStage::Ready || self.cost == DeletionCost::SetByBerth)
            && matches!(self.activity, Activity::Unknown | Activity::Unread)
    }

    fn calls(&self) -> u64 {
        self.activity.calls()
    }
}

/// Whether a Deployment's pods are all of one ReplicaSet, so that it is known which a scale-down takes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Rollout {
    /// They are.
    #[default]
    Complete,
    /// It has pods of an earlier template, or its controller has yet to catch up.
    InProgress,
    /// It has pods of an earlier template, and `spec.paused` keeps them.
    Paused,
}

/// What the decision needs of a Deployment.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Deployment {
    /// Its `spec.replicas`.
    pub replicas: u32,
    /// How many pods it has, which is fewer where a quota stands in the way.
    pub pods: u32,
    /// Its generation, which each change to its replicas raises.
    pub generation: i64,
    /// How far its rollout is.
    pub rollout: Rollout,
    /// The requests in flight on its terminating pods. Their callers come back to the other pods.
    pub terminating_calls: u64,
    /// The `HorizontalPodAutoscaler` that targets it.
    pub autoscaler: Option<String>,
    /// Whether Berth is to write nothing.
    pub is_paused: bool,
}

/// A change of replicas, with the numbers behind it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ScaleChange {
    /// The replicas now.
    pub from: u32,
    /// The replicas wanted.
    pub to: u32,
    in_flight: u64,
    rejected: u64,
    idle: usize,
    target: u32,
    utilization: u32,
    range: (u32, u32),
}

impl fmt::Display for ScaleChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { from, to, in_flight, rejected, idle, target, utilization, range: (min, max) } =
            *self;
        let why = if from < min {
            "it was below its minimum".to_owned()
        } else if to < from {
            format!("{} idle", count(idle, "pod"))
        } else if rejected > 0 {
            format!("{rejected} rejected")
        } else {
            "the load needs more".to_owned()
        };
        let to = count(to, "replica");
        let share = if utilization < 100 { format!("{utilization}% of ") } else { String::new() };
        write!(
            f,
            "Scaled from {from} to {to}: {why}; {in_flight} in flight, target {share}{target} a pod, range {min} to {max}"
        )
    }
}

/// What to do about a Deployment now.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ScaleDecision {
    /// Nothing.
    Hold,
    /// It has pods to spare, and their costs have settled. Read its pods again, and ask again.
    Confirm,
    /// Set its replicas.
    Scale(ScaleChange),
    /// Nothing, and say why.
    StandDown(StandDown),
}

/// What is remembered of one Deployment.
#[derive(Clone, Debug, Default)]
pub struct Scaler {
    /// When it last scaled up or rejected a request, or else when Berth began to follow it.
    last_pressure: Elapsed,
    peak: RecentPeak,
    /// The replicas at the last look, or after Berth's last write.
    replicas: Option<u32>,
    /// When Berth last wrote, and the generation that it wrote over, until another does.
    written: Option<(Elapsed, i64)>,
    last_scale_up: Option<Elapsed>,
    rejected: u64,
    /// Whether those rejections came while new pods were starting.
    is_waiting_for_new_pods: bool,
    resets: (u32, Elapsed),
    refusal: Option<(Elapsed, String)>,
}

impl Scaler {
    /// Begins to follow a Deployment, which may have scaled up a moment ago for all that is known.
    pub fn new(now: Elapsed) -> Self {
        Self { last_pressure: now, resets: (0, now), ..Self::default() }
    }

    /// Learns of requests that its pods have newly rejected.
    pub fn rejected(&mut self, now: Elapsed, calls: u64) {
        if calls > 0 {
            self.rejected = self.rejected.saturating_add(calls);
            self.last_pressure = now;
        }
    }

    /// Learns that the Deployment was scaled, when it was at `generation`.
    pub fn moved(&mut self, now: Elapsed, made: &ScaleChange, generation: i64) {
        (self.replicas, self.written) = (Some(made.to), Some((now, generation)));
        if made.to > made.from {
            (self.last_pressure, self.last_scale_up) = (now, Some(now));
            self.rejected = 0;
        }
    }

    /// Learns that the API server refused to scale it.
    pub fn refused(&mut self, now: Elapsed, why: String) {
        self.refusal = Some((now, why));
    }

    /// Decides, given the Deployment's pods that are not terminating.
    pub fn decide(
        &mut self,
        now: Elapsed,
        deployment: &Deployment,
        pods: &[Replica],
        bounds: Bounds,
    ) -> ScaleDecision {
        if self.written.is_some_and(|(_, generation)| deployment.generation <= generation) {
            return ScaleDecision::Hold;
        }
        let from = deployment.replicas;
        self.notice_other_writers(now, from);
        let target = match self.check_preconditions(now, deployment, bounds) {
            Ok(target) => target,
            Err(why) => {
                self.rejected = 0;
                return ScaleDecision::StandDown(why);
            }
        };

        let live_calls = pods.iter().map(Replica::calls).fold(0, u64::saturating_add);
        let in_flight = live_calls.saturating_add(deployment.terminating_calls);
        let Bounds { utilization, scale_down_after, .. } = bounds;
        let needed = replicas_for(in_flight, target, utilization);
        // While pods are missing and the rest are full, the readings show less load than there is.
        let ready = count_ready(pods);
        let is_understated = ready < from && replicas_for(live_calls, target, utilization) >= ready;
        let at_least = if is_understated { self.peak.replicas() } else { 0 };
        self.peak.record(now, needed.max(at_least), scale_down_after);

        let rejected = self.unanswered_rejections(now, from, pods, bounds);
        let floor = if rejected > 0 { from.saturating_add(1) } else { 0 };
        let kept = self.peak.replicas().min(from);
        let to = needed.max(floor).max(kept).max(bounds.min).min(bounds.max);
        let idle = pods.iter().filter(|it| it.calls() == 0).count();
        let range = (bounds.min, bounds.max);
        let wanted =
            ScaleChange { from, to, in_flight, rejected, idle, target, utilization, range };
        if to > from {
            return ScaleDecision::Scale(wanted);
        }
        if to == from || now < self.last_pressure + scale_down_after {
            return ScaleDecision::Hold;
        }
        let knows_every_pod = pods.len() == deployment.pods as usize
            && deployment.pods <= from
            && !pods.iter().any(Replica::is_unread);
        match deployment.rollout {
            Rollout::Complete if knows_every_pod => scale_down(now, wanted, pods),
            Rollout::Complete | Rollout::InProgress => ScaleDecision::Hold,
            Rollout::Paused => ScaleDecision::StandDown(StandDown::RolloutPaused),
        }
    }

    fn notice_other_writers(&mut self, now: Elapsed, replicas: u32) {
        let Some(expected) = self.replicas.replace(replicas).filter(|it| *it != replicas) else {
            return;
        };
        if replicas > expected {
            self.last_pressure = now;
        }
        if self.written.take().is_some_and(|(at, _)| now < at + RESET_WINDOW) {
            let (times, last) = self.resets;
            self.resets = (if now < last + RESET_WINDOW { times + 1 } else { 1 }, now);
        }
    }

    /// Gives the target for each pod, or the reason to stand down.
    fn check_preconditions(
        &self,
        now: Elapsed,
        deployment: &Deployment,
        bounds: Bounds,
    ) -> Result<u32, StandDown> {
        match (&deployment.autoscaler, &self.refusal) {
            _ if deployment.is_paused => Err(StandDown::Paused),
            (Some(name), _) => Err(StandDown::Autoscaler(name.clone())),
            _ if deployment.replicas == 0 => Err(StandDown::ZeroReplicas),
            _ if self.resets.0 >= MAX_RESETS && now < self.resets.1 + RESET_WINDOW => {
                Err(StandDown::Contested)
            }
            (_, Some((at, why))) if now < *at + AFTER_REFUSAL => {
                Err(StandDown::Refused(why.clone()))
            }
            _ => bounds.target.ok_or(StandDown::NoTarget),
        }
    }

    /// The rejections that call for another pod now. Those that pods under way will answer do not.
    fn unanswered_rejections(
        &mut self,
        now: Elapsed,
        replicas: u32,
        pods: &[Replica],
        bounds: Bounds,
    ) -> u64 {
        let is_short = count_ready(pods) < replicas;
        let is_starting = is_short && self.last_scale_up.is_some_and(|at| now < at + START_UP);
        if replicas >= bounds.max || self.is_waiting_for_new_pods && !is_short {
            self.rejected = 0;
        }
        self.is_waiting_for_new_pods = is_starting;
        if is_starting { 0 } else { self.rejected }
    }
}

/// How many pods carry these requests, at `utilization` percent of `target` each.
fn replicas_for(in_flight: u64, target: u32, utilization: u32) -> u32 {
    let hundredths_a_pod = u64::from(target) * u64::from(utilization);
    in_flight.saturating_mul(100).div_ceil(hundredths_a_pod.max(1)).try_into().unwrap_or(u32::MAX)
}

fn count_ready(pods: &[Replica]) -> u32 {
    pods.iter().filter(|it| it.stage == PodStage::Ready).count().try_into().unwrap_or(u32::MAX)
}

/// Scales down by as many as the ReplicaSet is sure to take from among the idle.
fn scale_down(now: Elapsed, wanted: ScaleChange, pods: &[Replica]) -> ScaleDecision {
    // Among pods of one stage and cost, any may be the one to go.
    let mut ranks: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for pod in pods {
        ranks.entry((pod.stage, pod.cost.value())).or_default().push(pod);
    }
    let spare: Vec<_> =
        ranks.values().take_while(|rank| rank.iter().all(|it| it.calls() == 0)).flatten().collect();
    let to = wanted.to.max((pods.len() - spare.len()).try_into().unwrap_or(u32::MAX));
    // A mark that has only just come off can do no more than keep an idle pod.
    let marked = pods.iter().filter(|it| it.cost != DeletionCost::Unset).map(|it| it.cost_changed);
    let settled = marked.max().unwrap_or_default() + SETTLE;
    let is_unconfirmed = |pod: &&&Replica| match pod.activity {
        Activity::Idle { seen, .. } => seen < settled || now > seen + FRESH,
        Activity::Unknown | Activity::Unread | Activity::Busy(_) => false,
    };
    if to == wanted.from || now < settled {
        ScaleDecision::Hold
    } else if spare.iter().any(is_unconfirmed) {
        ScaleDecision::Confirm
    } else {
        ScaleDecision::Scale(ScaleChange { to, ..wanted })
    }
}
