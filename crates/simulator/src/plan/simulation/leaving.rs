//! The pods that a change evicts.

use std::{collections::HashSet, sync::Arc};

use berth_core::{
    eviction::{
        Blocker, DisruptionBudget,
        request::{holding_profile, is_held_for},
    },
    model::{kind::Kind, text},
};

use super::Simulation;
use crate::{
    plan::{EffectType, eviction_cause::EvictionCause},
    replacement::{Replacement, simulate_replacement},
    snapshot::{DisruptionTracker, PodInfo, Protection},
    surge,
};

type Leaving<'s, 'c> = Vec<(&'s Arc<PodInfo>, EvictionCause<'c>)>;

impl<'s> Simulation<'_, 's> {
    /// Evicts in waves, as a drain does: a budget is freed again by each replacement that fits.
    pub(super) fn evict(&mut self, mut leaving: Leaving<'s, '_>) {
        let notes = &mut self.plan.not_checked;
        self.snapshot.note_gaps("PodDisruptionBudgets", &[Kind::PodDisruptionBudget], notes);
        self.snapshot.note_local_volume_gap(notes);
        let mut tracker = DisruptionTracker::new(self.snapshot);
        leaving.retain(|(pod, cause)| {
            let EvictionCause::Drain = cause else { return true };
            let Some(why) = tracker.overlap(pod) else { return !self.surge(pod, &tracker) };
            self.record(
                EffectType::BudgetViolated,
                pod,
                format!("the drain would fail: {why}"),
                None,
            );
            false
        });
        loop {
            let wave;
            (wave, leaving) = self.next_wave(leaving, &mut tracker);
            if wave.is_empty() {
                break;
            }
            for (pod, cause) in &wave {
                if self.count_ready(pod, 0) == Some(0) {
                    self.record_outage(pod, cause);
                }
            }
            for (pod, cause) in wave {
                if self.leave(pod, &cause) {
                    tracker.refund(pod);
                    self.count_ready(pod, 1);
                }
            }
        }
        for (pod, _) in leaving {
            if let Some(budget) = tracker.exhausted(pod) {
                self.record(EffectType::BudgetViolated, pod, self.why_held(pod, budget), None);
            }
        }
    }

    /// Takes away the pods that can go at once. Gives those, and the others.
    fn next_wave<'c>(
        &mut self,
        leaving: Leaving<'s, 'c>,
        tracker: &mut DisruptionTracker<'s>,
    ) -> (Leaving<'s, 'c>, Leaving<'s, 'c>) {
        let (mut wave, mut held, mut turns) = (Vec::new(), Vec::new(), HashSet::new());
        for (pod, cause) in leaving {
            let budget = tracker.exhausted(pod);
            if matches!(cause, EvictionCause::Drain) {
                let takes_turns = self.holding_profile(pod).is_some();
                if budget.is_some() || takes_turns && !turns.insert(self.served_workload(pod)) {
                    held.push((pod, cause));
                    continue;
                }
            } else if let Some(budget) = budget {
                let message = format!(
                    "PodDisruptionBudget {} allows {}, but only the Eviction API checks it",
                    budget.name,
                    text::count(budget.allowed.max(0), "disruption")
                );
                self.record(EffectType::BudgetViolated, pod, message, None);
            }
            tracker.spend(pod);
            self.state.remove(pod);
            self.count_ready(pod, -1);
            wave.push((pod, cause));
        }
        (wave, held)
    }

    /// The profile by which Berth's webhook would hold a pod's eviction.
    pub(super) fn holding_profile(&self, pod: &PodInfo) -> Option<&str> {
        let is_held = pod.is_ready()
            && pod.owner.as_ref().and_then(|it| it.workload_kind()).is_some_and(is_held_for)
            && self.holds_evictions;
        let profiles = if is_held { self.new.profiles(pod) } else { Vec::new() };
        Some(holding_profile(&profiles)?.0.name())
    }

    /// Replaces a pod before it stops, if Berth's operator would. Says whether it did.
    fn surge(&mut self, pod: &'s Arc<PodInfo>, tracker: &DisruptionTracker) -> bool {
        let Some(profile) = self.holding_profile(pod).map(str::to_owned) else { return false };
        let replicas = self.snapshot.health(pod).wanted;
        if tracker.budgets(pod).iter().any(|it| it.blocker_with_surge(replicas).is_some()) {
            return false;
        }
        let Ok((new, node)) = surge::simulate(pod, &self.state, self.new) else { return false };
        let message =
            format!("the drain evicts it once a replacement is Ready, by profile {profile}");
        surge::note_gaps(self.snapshot, &mut self.plan.not_checked);
        self.record_eviction(pod, &EvictionCause::Drain, message, None);
        self.state.remove(pod);
        self.follow(pod, Replacement::Placed(new, node), "")
    }

    fn why_held(&self, pod: &PodInfo, budget: &DisruptionBudget) -> String {
        let (name, replicas) = (&budget.name, self.snapshot.health(pod).wanted);
        let could_surge = || {
            pod.is_ready()
                && budget.blocker_with_surge(replicas).is_none()
                && surge::check_workload(pod, self.snapshot).is_ok()
        };
        match budget.blocker(replicas, pod.is_ready()) {
            why @ Blocker::LiftedLater { .. } => {
                format!("the drain would wait: PodDisruptionBudget {name} {why}")
            }
            why @ Blocker::Spent => format!(
                "the drain would wait forever: PodDisruptionBudget {name} {why} while an earlier \
                 pod's replacement cannot start; make room for that"
            ),
            why if could_surge() => format!(
                "the drain would wait forever: PodDisruptionBudget {name} {why}. berth drain gets \
                 past it, by starting a replacement first"
            ),
            why => format!("the drain would wait forever: PodDisruptionBudget {name} {why}"),
        }
    }

    /// Says whether the pod is replaced.
    fn leave(&mut self, pod: &PodInfo, cause: &EvictionCause) -> bool {
        let is_tied = pod.is_daemon() || self.snapshot.successor(pod).node == pod.node;
        let replacement = match cause {
            EvictionCause::NodeDeleted if pod.is_daemon() => return false,
            EvictionCause::NodeDeleted if is_tied => {
                Replacement::CannotRunOnNode("its node is gone".to_owned())
            }
            _ => simulate_replacement(pod, &self.state, self.new),
        };
        let own = self.state.node_of(pod).map(|it| it.index);
        let catch = match &replacement {
            _ if pod.owner.is_none() => {
                Some("; it has no owner, so nothing creates it again".to_owned())
            }
            Replacement::Placed(new, node) if Some(*node) == own && new.is_pinned() => {
                let creator = pod.creator();
                Some(format!(
                    ", but it would come straight back, as {creator} pins it with nodeName"
                ))
            }
            Replacement::Placed(_, node) if Some(*node) == own => {
                Some(", but it would come straight back, as it tolerates that".to_owned())
            }
            _ => None,
        };
        self.record_eviction(pod, cause, cause.to_string(), catch);
        if pod.owner.is_none() && matches!(replacement, Replacement::Placed(..)) {
            return false;
        }
        let when = if pod.owner.is_none() { "if it is created again by hand, " } else { "" };
        self.follow(pod, replacement, when)
    }

    /// A drain is meant to evict, so there that is harmful only with a `catch`.
    fn record_eviction(
        &mut self,
        pod: &PodInfo,
        cause: &EvictionCause,
        message: String,
        catch: Option<String>,
    ) {
        let is_drain = matches!(cause, EvictionCause::Drain);
        let catch = catch.or_else(|| match pod.protection() {
            _ if !is_drain => None,
            _ if pod.runs_to_completion() => Some(", and it loses its work".to_owned()),
            Protection::None => None,
            Protection::Until(_) | Protection::Always => {
                Some(", though an annotation asks that it not be disrupted".to_owned())
            }
        });
        let is_harmful = !is_drain || catch.is_some();
        self.record(EffectType::Evicted, pod, message + &catch.unwrap_or_default(), None).harmful =
            is_harmful;
        self.record_losses(pod);
    }
}
