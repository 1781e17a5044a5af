//! Following each pod through a change: the Pending first, then the evicted, then those that stay
//! for now. Each one that is placed takes room from those after it.

use std::{cmp::Reverse, collections::HashMap, sync::Arc};

use super::{
    Effect, EffectType, Plan,
    departure::{self, Departure},
    keeper::Changed,
};
use crate::{
    audit::Subject,
    creation::Admitter,
    replacement::{Fate, changed_fields, daemon_template, fate, schedule},
    scheduler::{NodeInfo, Reason, State, Trial, note_preemption, note_unmodelled, unwanted},
    snapshot::{Kind, Ledger, Pod, Shape, Snapshot},
    words,
};

pub(super) fn run<'s>(
    state: State<'s>,
    [old, new]: &[Admitter<'s>; 2],
    changed: &[Changed],
    plan: &mut Plan,
) {
    let snapshot = state.snapshot;
    let before = State::new(snapshot);
    let edits_policies = old.policies() != new.policies();
    let mut forecast = Forecast {
        snapshot,
        before: &before,
        state,
        old,
        new,
        edits_policies,
        plan,
        differences: HashMap::new(),
    };

    let (mut leaving, mut staying) = (Vec::new(), Vec::new());
    forecast.start_daemons(changed);
    let changed: HashMap<_, _> = changed.iter().map(|it| (it.index, it)).collect();
    for pod in snapshot.pods.iter().filter(|pod| pod.is_active() && !pod.is_mirror()) {
        let Some(node) = before.node_of(pod) else { continue };
        match changed.get(&node.index).map(|it| departure::of(pod, &node.node, it, snapshot)) {
            Some(Some(departure)) => leaving.push((pod, departure)),
            None if !edits_policies => {}
            _ => staying.push((pod, node)),
        }
    }
    // The scheduler takes the highest priority first, and a pod with no owner may never come.
    let rank = |pod: &Pod| (pod.owner.is_none(), Reverse(pod.priority()));
    let mut waiting: Vec<_> = snapshot.pods.iter().filter(|pod| pod.is_waiting()).collect();
    waiting.sort_by_key(|pod| Reverse(pod.priority()));
    leaving.sort_by_key(|(pod, _)| rank(pod));
    staying.sort_by_key(|(pod, _)| rank(pod));

    for pod in waiting.iter().filter(|_| edits_policies) {
        forecast.admit(pod, None);
    }
    waiting.retain(|pod| !forecast.try_waiting(pod));
    if !leaving.is_empty() {
        forecast.evict(leaving);
        // The evictions may have freed just what a Pending pod lacked.
        waiting.retain(|pod| !forecast.try_waiting(pod));
    }
    for (pod, node) in staying {
        forecast.stay(pod, node);
    }
    forecast.idle_workloads();
}

struct Forecast<'a, 's> {
    snapshot: &'s Snapshot,
    before: &'a State<'s>,
    state: State<'s>,
    old: &'a Admitter<'s>,
    new: &'a Admitter<'s>,
    edits_policies: bool,
    plan: &'a mut Plan,
    /// How the new policies change each template, if they do.
    differences: HashMap<Shape, Option<String>>,
}

impl<'s> Forecast<'_, 's> {
    fn record(&mut self, kind: EffectType, pod: &Pod, message: String, to: Option<usize>) {
        let to = to.map(|index| self.state.nodes()[index].node.name().to_owned());
        self.plan.effects.push(Effect {
            kind,
            subject: Subject::of(pod, self.snapshot),
            message,
            to,
        });
    }

    /// Gives a node the pods of the DaemonSets that newly want it, since they take room too.
    fn start_daemons(&mut self, changed: &[Changed]) {
        for workload in self.snapshot.workloads.values().filter(|it| it.id.kind == Kind::DaemonSet)
        {
            let (template, judged) = (&workload.template, daemon_template(&workload.template));
            for index in changed.iter().map(|it| it.index) {
                let (was, is) = (&self.before.nodes()[index], &self.state.nodes()[index]);
                let has_one = || {
                    is.pods
                        .iter()
                        .any(|it| it.owner == template.owner && it.namespace == template.namespace)
                };
                if unwanted(&judged, is).is_empty()
                    && !unwanted(&judged, was).is_empty()
                    && !has_one()
                    && let Ok((pod, _)) = self.new.create(template, Some(&is.node))
                    && Trial::new(&pod, &self.state).reasons(is).is_empty()
                {
                    self.state.place(pod, index);
                }
            }
        }
    }

    /// Places a Pending pod, and says whether that worked.
    fn try_waiting(&mut self, pod: &Arc<Pod>) -> bool {
        let repairs = self.edits_policies && !self.new.policies().is_paused();
        let repaired = if repairs { self.new.repaired(pod) } else { None };
        let now = repaired.unwrap_or_else(|| Pod::clone(pod));
        if let Fate::Placed(now, node) = schedule(now, &self.state) {
            if Trial::new(pod, self.before).choose().is_err() {
                note_unmodelled(pod, &self.state, &mut self.plan.not_checked);
                self.record(
                    EffectType::NowFits,
                    pod,
                    "it is Pending, and would be placed".to_owned(),
                    Some(node),
                );
            }
            self.state.place(*now, node);
            return true;
        }
        false
    }

    /// Evicts in waves, as a drain does: a budget is freed again by each replacement that fits.
    fn evict(&mut self, mut leaving: Vec<(&'s Arc<Pod>, Departure)>) {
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

    /// Records and carries out a replacement's fate, and says whether it found a node.
    fn follow(&mut self, pod: &Pod, fate: Fate, when: &str) -> bool {
        self.new.note_unknowns(pod, &mut self.plan.not_checked);
        note_unmodelled(pod, &self.state, &mut self.plan.not_checked);
        if pod.owner.is_some() && self.snapshot.owner_of(pod).is_none() {
            let gap = "pods whose owner's template is not known: each replacement is taken to be the same";
            self.plan.not_checked.insert(gap.to_owned());
        }
        let (kind, message) = match fate {
            Fate::Placed(new, node) => {
                if self.state.node_of(pod).is_none_or(|own| own.index != node) {
                    self.record(
                        EffectType::WouldMove,
                        pod,
                        format!("{when}a replacement fits on another node"),
                        Some(node),
                    );
                }
                self.state.place(*new, node);
                return true;
            }
            Fate::Barred(why) => {
                (EffectType::CannotReturn, format!("{when}it cannot come back to its node: {why}"))
            }
            Fate::Homeless(new, why) => {
                note_preemption(&new, &self.state, &mut self.plan.not_checked);
                (EffectType::CannotReturn, format!("{when}a replacement fits no node: {why}"))
            }
            Fate::Refused(why) => {
                (EffectType::WouldBeRefused, format!("{when}a replacement is refused: {why}"))
            }
        };
        self.record(kind, pod, message, None);
        false
    }

    /// Compares a pod's replacement before and after the change, and gives both if both exist.
    fn admit(&mut self, pod: &Pod, was: Option<&NodeInfo>) -> Option<(Pod, Pod)> {
        let template = self.snapshot.successor(pod);
        let was = was.filter(|_| template.is_daemon() || template.node == pod.node);
        let old = self.old.create(&template, was.map(|it| &*it.node)).ok()?.0;
        let new =
            match self.new.create(&template, was.map(|it| &*self.state.nodes()[it.index].node)) {
                Ok((new, _)) => new,
                Err(why) => {
                    self.record(
                        EffectType::WouldBeRefused,
                        pod,
                        format!("it stays, but a replacement is refused: {why}"),
                        None,
                    );
                    return None;
                }
            };
        let difference = || {
            let fields = changed_fields(&old, &new);
            // Without a template, what a profile gave the pod cannot be told from its own.
            let lost = old
                .stamp()
                .filter(|(name, _)| self.new.profiles(pod).iter().all(|it| it.name() != *name));
            let lost: Vec<_> = lost
                .map(|(name, _)| name)
                .filter(|name| self.old.profiles(pod).iter().any(|it| it.name() == *name))
                .collect();
            match (&fields[..], &lost[..]) {
                ([], []) => None,
                ([], _) => {
                    Some(format!("a new pod would not get profile {}", words::list(lost, 4)))
                }
                _ => Some(format!("a new pod would differ in {}", words::list(fields, 4))),
            }
        };
        if self.edits_policies
            && let Some(message) =
                self.differences.entry(template.shape()).or_insert_with(difference).clone()
        {
            self.new.note_unknowns(pod, &mut self.plan.not_checked);
            self.record(EffectType::WouldChange, pod, message, None);
        }
        Some((old, new))
    }

    /// Looks for harm that comes later, to a pod that goes on running.
    fn stay(&mut self, pod: &'s Arc<Pod>, was: &NodeInfo) {
        let is = self.state.nodes()[was.index].node.clone();
        if pod.spec.nodes.matches(&was.node) && !pod.spec.nodes.matches(&is) {
            let message = "it runs on until its kubelet restarts, which fails a pod whose node selector no longer matches";
            self.record(EffectType::FailsOnRestart, pod, message.to_owned(), None);
        }
        let Some((mut old, mut new)) = self.admit(pod, Some(was)) else { return };
        let is_changed = !Arc::ptr_eq(&was.node, &is) && was.node.marks != is.marks;
        if !is_changed && old.spec.written == new.spec.written {
            return;
        }
        let needs_more = new.spec.requests != old.spec.requests
            || new.placement().affinity != old.placement().affinity
            || new.placement().topology_spread_constraints
                != old.placement().topology_spread_constraints;
        if pod.is_daemon() {
            old = daemon_template(&self.snapshot.successor(pod));
            new = old.clone();
        }
        let objections = |pod: &Pod, node| {
            unwanted(pod, node).iter().filter(|it| !pod.is_pinned() || it.stops_a_kubelet()).count()
        };
        let here = &self.state.nodes()[was.index];
        let reads_labels = !pod.volumes.is_empty()
            || !pod.spec.affinity.is_empty()
            || pod.placement().topology_spread_constraints.is_some();
        let lacking = |state, node| {
            Trial::new(&new, state)
                .reasons(node)
                .iter()
                .filter(|it| it.is_for_want_of_a_label())
                .count()
        };
        let is_outcast = objections(&new, here) > objections(&old, was)
            || reads_labels
                && was.node.marks.labels() != is.marks.labels()
                && lacking(&self.state, here) > lacking(self.before, was);
        if new.is_pinned() && !is_outcast {
            let passed = |pod, node| {
                unwanted(pod, node).iter().filter(|it| matches!(it, Reason::Taint(_))).count()
            };
            if passed(&new, here) > passed(&old, was) {
                self.plan.warnings.push(format!(
                    "The taint would not keep {pod} off {}: {} pins it with nodeName.",
                    is.name(),
                    pod.creator()
                ));
            }
        }
        if !is_outcast && !needs_more {
            return;
        }
        self.state.remove(pod);
        let still_fits = !is_outcast
            && !pod.is_daemon()
            && Trial::new(&new, &self.state).reasons(&self.state.nodes()[was.index]).is_empty();
        let fate = if still_fits {
            Fate::Placed(Box::new(new), was.index)
        } else {
            fate(pod, &self.state, self.new)
        };
        if !self.follow(pod, fate, "it runs on, but once it stops ") {
            self.state.add(pod);
        }
    }

    /// A `CronJob`, or a function that is scaled to zero, is harmed only when it next needs a pod.
    fn idle_workloads(&mut self) {
        let snapshot = self.snapshot;
        let is_idle = |it: &&crate::snapshot::Workload| match it.id.kind {
            Kind::CronJob => it.replicas > 0,
            Kind::Deployment | Kind::StatefulSet => it.replicas == 0,
            _ => false,
        };
        for workload in
            snapshot.workloads.values().filter(is_idle).filter(|it| !it.template.is_pinned())
        {
            let template = snapshot.new_pod(workload, 0);
            let outlook = |admitter: &Admitter, state| match admitter.create(&template, None) {
                Ok((pod, _)) => schedule(pod, state),
                Err(why) => Fate::Refused(why),
            };
            let harm = match outlook(self.new, &self.state) {
                Fate::Homeless(_, why) => format!("would fit no node: {why}"),
                Fate::Refused(why) => format!("would be refused: {why}"),
                _ => continue,
            };
            if matches!(outlook(self.old, self.before), Fate::Placed(..)) {
                self.plan.warnings.push(format!("The next pod of {} {harm}.", workload.id));
            }
        }
    }
}

fn disruptions(allowed: i32) -> String {
    words::count(allowed.try_into().unwrap_or(0), "disruption")
}
