//! The pods that a change evicts.

use std::sync::Arc;

use super::Forecast;
use crate::{
    plan::{EffectType, departure::Departure},
    replacement::{Fate, fate},
    snapshot::{Kind, Ledger, Pod},
    words,
};

impl<'s> Forecast<'_, 's> {
    /// Evicts in waves, as a drain does: a budget is freed again by each replacement that fits.
    pub(super) fn evict(&mut self, mut leaving: Vec<(&'s Arc<Pod>, Departure)>) {
        self.snapshot.note_gaps(
            "disruption budgets",
            &[Kind::PodDisruptionBudget],
            &mut self.plan.not_checked,
        );
        let mut ledger = Ledger::new(self.snapshot);
        loop {
            let (mut wave, mut held) = (Vec::new(), Vec::new());
            for (pod, departure) in leaving {
                if let (Departure::Drain, Some(why)) = (&departure, ledger.overlap(pod)) {
                    self.record(
                        EffectType::BudgetViolated,
                        pod,
                        format!("the drain would fail: {why}"),
                        None,
                    );
                    continue;
                }
                match (ledger.exhausted(pod), &departure) {
                    (Some(_), Departure::Drain) => {
                        held.push((pod, departure));
                        continue;
                    }
                    (Some(budget), _) => {
                        let message = format!(
                            "budget {} allows {}, but only a drain asks it",
                            budget.name,
                            disruptions(budget.allowed)
                        );
                        self.record(EffectType::BudgetViolated, pod, message, None);
                    }
                    (None, _) => {}
                }
                ledger.spend(pod);
                self.state.remove(pod);
                wave.push((pod, departure));
            }
            leaving = held;
            if wave.is_empty() {
                break;
            }
            for (pod, departure) in wave {
                if self.leave(pod, &departure) {
                    ledger.refund(pod);
                }
            }
        }
        for (pod, _) in leaving {
            let Some(budget) = ledger.exhausted(pod) else { continue };
            let message = format!(
                "the drain would wait for ever: budget {} has no disruption left for it",
                budget.name
            );
            self.record(EffectType::BudgetViolated, pod, message, None);
        }
    }

    /// Says whether the pod is replaced.
    fn leave(&mut self, pod: &Pod, departure: &Departure) -> bool {
        let is_tied = pod.is_daemon() || self.snapshot.successor(pod).node == pod.node;
        let fate = match departure {
            Departure::NodeDeleted if pod.is_daemon() => return false,
            Departure::NodeDeleted if is_tied => Fate::Barred("its node is gone".to_owned()),
            _ => fate(pod, &self.state, self.new),
        };
        let own = self.state.node_of(pod).map(|it| it.index);
        let sequel = match &fate {
            _ if pod.owner.is_none() => "; it has no owner, so nothing creates it again".to_owned(),
            Fate::Placed(new, node) if Some(*node) == own && new.is_pinned() => {
                format!(
                    ", but it would come straight back, as {} pins it with nodeName",
                    pod.creator()
                )
            }
            Fate::Placed(_, node) if Some(*node) == own => {
                ", but it would come straight back, as it tolerates that".to_owned()
            }
            _ => String::new(),
        };
        self.record(EffectType::Evicted, pod, format!("{departure}{sequel}"), None);
        if pod.owner.is_none() && matches!(fate, Fate::Placed(..)) {
            return false;
        }
        self.follow(
            pod,
            fate,
            if pod.owner.is_none() { "if it is created again by hand, " } else { "" },
        )
    }
}

fn disruptions(allowed: i32) -> String {
    words::count(allowed.max(0), "disruption")
}
