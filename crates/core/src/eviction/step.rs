//! What to do next for a pod that is to move.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;

use super::{Blocker, Health, Limits, NoSurge, PodState, Replica, Surge, Unavailable, Workload};
use crate::model::text;

/// How long a replacement is Ready before it is relied on. kube-proxy may take a second to send it
/// requests, and the time of a condition is rounded down.
const SETTLE: Duration = Duration::from_secs(3);

/// How long an autoscaler has to add a node for a replacement, if the workload could also spare the
/// pod. cluster-autoscaler gives up on an eviction after twice as long.
const ROOM_WAIT: Duration = Duration::from_mins(1);

/// What the caller wants of a move.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Intent {
    /// Have a replacement serve, and leave the pod running.
    Prepare,
    /// See the move through. Where no replacement can start first, evict within these limits.
    Finish(Limits),
    /// The same for a drainer that keeps asking, but leave that eviction to it. It asks by name, and
    /// would otherwise go on to evict a StatefulSet's new pod.
    Answer(Limits),
    /// Leave the pod running, and nothing else behind.
    Cancel,
}

/// The outcome of [`next_step`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// Make this write, and ask again.
    Write(Write),
    /// There is nothing to write now.
    Stay(MoveState),
}

/// One write. "The pod" is the one that is to move.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Write {
    /// Create the replacement.
    Create,
    /// Give the pod the lowest deletion cost, if the Eviction API would let it go.
    Mark,
    /// Give the pod the deletion cost that it had.
    Unmark,
    /// Give the replacement its hash, so that the ReplicaSet adopts it.
    Adopt,
    /// Delete the replacement.
    Discard,
    /// Evict the pod.
    Evict,
    /// Have the webhook let the pod's eviction pass, for a short time.
    Allow,
}

/// Where a move stands.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum MoveState {
    /// It cannot go on yet.
    Waiting(Waiting),
    /// For [`Intent::Prepare`]: the pod can go, and its replacement serves on this node if it has one.
    Prepared(Option<String>),
    /// For [`Intent::Prepare`]: the pod could only be evicted.
    CannotSurge(NoSurge),
    /// The pod is on its way out or the move is cancelled, and no spare pod is left.
    Done,
}

/// What a move waits for. Each message follows "waiting for".
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each message documents its variant")]
pub enum Waiting {
    #[error("its replacement {name} to be Ready{}", why.as_ref().map(|it| format!(" ({it})")).unwrap_or_default())]
    Ready { name: String, why: Option<String> },
    #[error("its replacement {name} to be in Service {service}")]
    Service { name: String, service: String },
    #[error("an earlier move of {0}, whose maxSurge allows no more pods")]
    Turn(String),
    #[error("its ReplicaSet to delete it")]
    Deletion,
    #[error("{0} to remove the pods that it no longer wants")]
    ScaleDown(String),
    #[error("the other pods of {workload} to be Ready ({ready} of {wanted} are)")]
    Health { workload: String, ready: usize, wanted: usize },
    #[error("a way to keep {workload} up: {why}")]
    Outage { workload: String, why: NoSurge },
    #[error("PodDisruptionBudget {name}, which {why}")]
    Budget { name: String, why: Blocker },
    #[error("all but one of the PodDisruptionBudgets {0} to be removed, as they all select it")]
    SeveralBudgets(String),
    #[error("the Eviction API to allow it: {0}")]
    EvictionRefused(String),
    #[error("the eviction to be asked for again")]
    Drainer,
    #[error("other writers to stop changing its pods")]
    Conflicts,
}

/// The next step of moving the pod with this UID.
pub fn next_step(uid: &str, intent: Intent, workload: &Workload, now: Timestamp) -> Step {
    let replacement = workload.replacement_of(uid);
    let Some(pod) = workload.active_pod(uid) else { return after_the_pod(workload, replacement) };
    let moving = Move { workload, pod, intent, now };

    // The ReplicaSet is choosing a pod to delete, and one more would make it choose another.
    let has_surplus = workload.members().count() > workload.revision_replicas;
    if has_surplus && pod.is_marked {
        return wait(Waiting::Deletion);
    }
    if has_surplus && intent != Intent::Cancel {
        return wait(Waiting::ScaleDown(workload.name.clone()));
    }
    match replacement {
        None if pod.is_marked => Step::Write(Write::Unmark),
        None if intent == Intent::Cancel => Step::Stay(MoveState::Done),
        None => moving.begin(),
        // The mark goes first, since only a replacement shows that there may be one.
        Some(new) if intent == Intent::Cancel || !new.is_active() => {
            Step::Write(if pod.is_marked { Write::Unmark } else { Write::Discard })
        }
        Some(new) => moving.hand_over(new),
    }
}

/// Whatever removed the pod, a Ready replacement is kept for as long as the ReplicaSet is short of one.
fn after_the_pod(workload: &Workload, replacement: Option<&Replica>) -> Step {
    let is_short =
        workload.members().filter(|it| it.is_ready()).count() < workload.revision_replicas;
    match replacement {
        None => Step::Stay(MoveState::Done),
        Some(new) if new.is_ready() && is_short => Step::Write(Write::Adopt),
        Some(_) => Step::Write(Write::Discard),
    }
}

fn wait(waiting: Waiting) -> Step {
    Step::Stay(MoveState::Waiting(waiting))
}

struct Move<'a> {
    workload: &'a Workload,
    pod: &'a Replica,
    intent: Intent,
    now: Timestamp,
}

impl Move<'_> {
    fn begin(&self) -> Step {
        let workload = self.workload;
        if !self.pod.is_ready() {
            return self.let_go();
        }
        match (&workload.surge, self.intent) {
            (Ok(Surge { max_pods, .. }), _) => match self.lasting_budget_problem() {
                Some(problem) => wait(problem),
                None if workload.replacements() < *max_pods => Step::Write(Write::Create),
                None => wait(Waiting::Turn(workload.name.clone())),
            },
            (Err(why), Intent::Finish(limits) | Intent::Answer(limits)) => {
                self.evict_first(why, limits)
            }
            (Err(why), _) => Step::Stay(MoveState::CannotSurge(why.clone())),
        }
    }

    fn evict_first(&self, why: &NoSurge, limits: Limits) -> Step {
        let workload = self.workload.name.clone();
        let health @ Health { ready, wanted } = self.workload.health(&self.pod.uid, self.now);
        match (health.can_spare_one(limits), self.several_budgets()) {
            (_, Some(problem)) => wait(problem),
            (Ok(()), None) => self.let_go(),
            (Err(Unavailable::OnlyReplica), _) => {
                wait(Waiting::Outage { workload, why: why.clone() })
            }
            (Err(Unavailable::OthersDown), _) => wait(Waiting::Health { workload, ready, wanted }),
        }
    }

    /// For a pod that gets no replacement first.
    fn let_go(&self) -> Step {
        let is_allowed = self.pod.request.as_ref().is_some_and(|it| it.is_allowed(self.now));
        match self.intent {
            Intent::Finish(_) => Step::Write(Write::Evict),
            Intent::Answer(_) if is_allowed => wait(Waiting::Drainer),
            Intent::Answer(_) => Step::Write(Write::Allow),
            Intent::Prepare | Intent::Cancel => Step::Stay(MoveState::Prepared(None)),
        }
    }

    fn hand_over(&self, new: &Replica) -> Step {
        let (workload, now) = (self.workload, self.now);
        let name = new.name.clone();
        let min_ready = workload.surge.as_ref().map_or(SETTLE, |it| it.min_ready.max(SETTLE));
        let has_lasted =
            |since: &Timestamp, time| since.checked_add(time).is_ok_and(|at| at <= now);
        match &new.state {
            PodState::Ready(since) if has_lasted(since, min_ready) => {}
            // The pod itself may be what it has no room beside.
            PodState::Unschedulable { since, .. }
                if has_lasted(since, ROOM_WAIT) && self.could_take_a_turn() =>
            {
                return self.let_go();
            }
            PodState::Unschedulable { why, .. } => {
                return wait(Waiting::Ready { name, why: Some(why.clone()) });
            }
            PodState::NotReady(why) => return wait(Waiting::Ready { name, why: why.clone() }),
            _ => return wait(Waiting::Ready { name, why: None }),
        }
        if let Some(service) = workload.missing_service.clone() {
            return wait(Waiting::Service { name, service });
        }
        if let Some(problem) = self.lasting_budget_problem().or_else(|| self.spent_budget()) {
            return wait(problem);
        }
        if self.intent == Intent::Prepare {
            return Step::Stay(MoveState::Prepared(new.node.clone()));
        }
        // A ReplicaSet deletes a pod that is not Ready before any that is, whatever their costs.
        let would_delete_another = workload.members().any(|it| !it.is_ready() && it != self.pod);
        Step::Write(match (would_delete_another, self.pod.is_marked) {
            (true, _) => Write::Evict,
            (false, false) => Write::Mark,
            (false, true) => Write::Adopt,
        })
    }

    fn could_take_a_turn(&self) -> bool {
        let Intent::Answer(limits) = self.intent else { return false };
        self.workload.health(&self.pod.uid, self.now).can_spare_one(limits).is_ok()
    }

    fn several_budgets(&self) -> Option<Waiting> {
        let names = self.workload.budgets.iter().map(|it| &it.name);
        (names.len() > 1).then(|| Waiting::SeveralBudgets(text::list(names, 3)))
    }

    /// How budgets would block the move even with a replacement.
    fn lasting_budget_problem(&self) -> Option<Waiting> {
        self.several_budgets().or_else(|| {
            let budget = self.workload.budgets.first()?;
            let why = budget.surge_blocker(self.workload.replicas)?;
            Some(Waiting::Budget { name: budget.name.clone(), why })
        })
    }

    fn spent_budget(&self) -> Option<Waiting> {
        let budget = self.workload.budgets.first().filter(|it| it.allowed <= 0)?;
        let why = match budget.blocker(self.workload.replicas, true) {
            // Its controller has yet to count the replacement.
            Blocker::TooFewReplicas { .. } => Blocker::Spent,
            other => other,
        };
        self.pod.is_ready().then(|| Waiting::Budget { name: budget.name.clone(), why })
    }
}
