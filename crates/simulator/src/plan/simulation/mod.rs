//! Following each pod through a change: the Pending first, then the evicted, then those that stay
//! for now. Each one that is placed takes room from those after it.

mod harm;
mod leaving;
mod staying;

use std::{
    cmp::Reverse,
    collections::{HashMap, HashSet},
    sync::Arc,
};

use berth_core::model::kind::Kind;

use super::{Effect, EffectType, Plan, eviction_cause, nodes::Changed};
use crate::{
    apiserver::ApiServer,
    audit::Subject,
    filters::{
        ClusterState, PreFilterState, note_preemption, note_unmodelled, taint_and_affinity_reasons,
    },
    replacement::{Replacement, daemon_template, schedule},
    snapshot::{Owner, PodInfo, Rollout, Snapshot, TemplateKey, Workload, WorkloadKey},
};

pub(super) fn run<'s>(
    state: ClusterState<'s>,
    [old, new]: &[ApiServer<'s>; 2],
    changed: &[Changed],
    plan: &mut Plan,
) {
    let snapshot = state.snapshot;
    let before = ClusterState::new(snapshot);
    let edits_policies = old.policies() != new.policies();
    let mut simulation = Simulation {
        snapshot,
        before: &before,
        state,
        old,
        new,
        edits_policies,
        holds_evictions: !new.is_uninstalled()
            && !new.policies().is_paused()
            && !snapshot.is_operator_down(),
        plan,
        differences: HashMap::new(),
        ready: HashMap::new(),
    };

    let (mut leaving, mut staying) = (Vec::new(), Vec::new());
    simulation.start_daemons(changed);
    let changed: HashMap<_, _> = changed.iter().map(|it| (it.index, it)).collect();
    for pod in snapshot.pods.iter().filter(|pod| pod.is_active() && !pod.is_mirror()) {
        let Some(node) = before.node_of(pod) else { continue };
        match changed.get(&node.index).map(|it| eviction_cause::of(pod, &node.node, it, snapshot)) {
            Some(Some(cause)) => leaving.push((pod, cause)),
            None if !edits_policies => {}
            _ => staying.push((pod, node)),
        }
    }
    // The scheduler takes the highest priority first, and a pod with no owner may never come.
    let rank = |pod: &PodInfo| (pod.owner.is_none(), Reverse(pod.priority()));
    let mut waiting: Vec<_> = snapshot.pods.iter().filter(|pod| pod.is_waiting()).collect();
    waiting.sort_by_key(|pod| Reverse(pod.priority()));
    leaving.sort_by_key(|(pod, _)| rank(pod));
    staying.sort_by_key(|(pod, _)| rank(pod));

    if edits_policies {
        for pod in &waiting {
            simulation.admit(pod, None);
        }
    }
    waiting.retain(|pod| !simulation.try_waiting(pod));
    if !leaving.is_empty() {
        simulation.evict(leaving);
        // The evictions may have freed just what a Pending pod lacked.
        waiting.retain(|pod| !simulation.try_waiting(pod));
    }
    for (pod, node) in staying {
        simulation.stay(pod, node);
    }
    simulation.idle_workloads();
    // A drained node comes back.
    if edits_policies || changed.values().any(|it| !it.is_drained) {
        simulation.rollouts();
    }
}

struct Simulation<'a, 's> {
    snapshot: &'s Snapshot,
    before: &'a ClusterState<'s>,
    state: ClusterState<'s>,
    old: &'a ApiServer<'s>,
    new: &'a ApiServer<'s>,
    edits_policies: bool,
    /// Whether Berth's webhook would.
    holds_evictions: bool,
    plan: &'a mut Plan,
    /// How the new policies change each template, if they do.
    differences: HashMap<TemplateKey, Option<String>>,
    /// How many Ready pods each workload has, once it has lost any.
    ready: HashMap<WorkloadKey, usize>,
}

impl Simulation<'_, '_> {
    fn record(
        &mut self,
        kind: EffectType,
        pod: &PodInfo,
        message: String,
        to: Option<usize>,
    ) -> &mut Effect {
        let to = to.map(|index| self.state.nodes()[index].node.name().to_owned());
        let subject = Subject::of(pod, self.snapshot);
        let effects = &mut self.plan.effects;
        let index = effects.len();
        effects.push(Effect { kind, subject, harmful: kind.is_harmful(), message, to });
        &mut effects[index]
    }

    /// Gives a node the pods of the DaemonSets that newly want it, since they take room too.
    fn start_daemons(&mut self, changed: &[Changed]) {
        let workloads = self.snapshot.workloads.values();
        for Workload { template, .. } in workloads.filter(|it| it.id.kind == Kind::DaemonSet) {
            let effective_pod = daemon_template(template);
            let is_its = |pod: &Arc<PodInfo>| {
                pod.owner == template.owner && pod.namespace == template.namespace
            };
            for index in changed.iter().map(|it| it.index) {
                let (was, is) = (&self.before.nodes()[index], &self.state.nodes()[index]);
                if taint_and_affinity_reasons(&effective_pod, is).is_empty()
                    && !taint_and_affinity_reasons(&effective_pod, was).is_empty()
                    && !is.pods.iter().any(is_its)
                    && let Ok((pod, _)) = self.new.create(template, Some(&is.node))
                    && PreFilterState::new(&pod, &self.state).reasons(is).is_empty()
                {
                    self.state.place(pod, index);
                }
            }
        }
    }

    /// Places a Pending pod, and says whether that worked.
    fn try_waiting(&mut self, pod: &Arc<PodInfo>) -> bool {
        let repairs = self.edits_policies && !self.new.policies().is_paused();
        let repaired = if repairs { self.new.repaired(pod) } else { None };
        let now = repaired.unwrap_or_else(|| PodInfo::clone(pod));
        let Replacement::Placed(now, node) = schedule(now, &self.state) else { return false };
        if PreFilterState::new(pod, self.before).choose().is_err() {
            note_unmodelled(pod, &self.state, &mut self.plan.not_checked);
            let message = "it is Pending, and would be scheduled on a node".to_owned();
            self.record(EffectType::NowFits, pod, message, Some(node));
        }
        self.state.place(*now, node);
        true
    }

    /// Records and carries out a replacement's outcome, and says whether it found a node.
    fn follow(&mut self, pod: &PodInfo, replacement: Replacement, when: &str) -> bool {
        self.new.note_unknowns(pod, &mut self.plan.not_checked);
        note_unmodelled(pod, &self.state, &mut self.plan.not_checked);
        if pod.owner.is_some() && self.snapshot.owner_of(pod).is_none() {
            let gap = "the replacements of pods whose owner has no known pod template; Berth assumes that they are identical";
            self.plan.not_checked.insert(gap);
        }
        let (kind, message) = match replacement {
            Replacement::Placed(new, node) => {
                if self.state.node_of(pod).is_none_or(|own| own.index != node) {
                    let message = format!("{when}a replacement fits on another node");
                    self.record(EffectType::WouldMove, pod, message, Some(node));
                }
                self.state.place(*new, node);
                return true;
            }
            Replacement::CannotRunOnNode(why) => (
                EffectType::CannotReturn,
                format!("{when}it cannot be recreated on its node: {why}"),
            ),
            Replacement::Unschedulable(new, why) => {
                note_preemption(&new, &self.state, &mut self.plan.not_checked);
                (EffectType::CannotReturn, format!("{when}a replacement fits no node: {why}"))
            }
            Replacement::Refused(why) => {
                (EffectType::WouldBeRefused, format!("{when}a replacement is refused: {why}"))
            }
        };
        self.record(kind, pod, message, None);
        false
    }

    /// Warns of each Deployment that keeps its pods, and loses the room for the one more that its
    /// rollout needs.
    fn rollouts(&mut self) {
        let snapshot = self.snapshot;
        let effects =
            self.plan.effects.iter().filter(|it| {
                matches!(it.kind, EffectType::CannotReturn | EffectType::WouldBeRefused)
            });
        let harmed: HashSet<_> = effects
            .map(|it| (it.subject.namespace.as_str(), it.subject.workload.as_str()))
            .collect();
        let surges = |it: &&Workload| {
            it.id.kind == Kind::Deployment
                && it.rollout == Rollout::Surging
                && it.replicas > 0
                && !it.template.is_pinned()
        };
        for workload in snapshot.workloads.values().filter(surges) {
            let template = snapshot.new_pod(workload, 0);
            let outlook = |api_server: &ApiServer, state| {
                Some(schedule(api_server.create(&template, None).ok()?.0, state))
            };
            if let Some(Replacement::Unschedulable(_, why)) = outlook(self.new, &self.state)
                && !harmed
                    .contains(&(&*workload.id.namespace, &*Owner::of_id(&workload.id).to_string()))
                && matches!(outlook(self.old, self.before), Some(Replacement::Placed(..)))
            {
                self.plan.warnings.push(format!(
                    "The next rollout of {} would stall, as a new pod must start before an old one stops: {why}. Set its maxUnavailable to 1.",
                    workload.id
                ));
            }
        }
    }

    /// A `CronJob`, or a function that is scaled to zero, is harmed only when it next needs a pod.
    fn idle_workloads(&mut self) {
        let snapshot = self.snapshot;
        let is_idle = |it: &&Workload| match it.id.kind {
            Kind::CronJob => it.replicas > 0,
            Kind::Deployment | Kind::StatefulSet => it.replicas == 0,
            _ => false,
        };
        for workload in
            snapshot.workloads.values().filter(|it| is_idle(it) && !it.template.is_pinned())
        {
            let template = snapshot.new_pod(workload, 0);
            let outlook = |api_server: &ApiServer, state| match api_server.create(&template, None) {
                Ok((pod, _)) => schedule(pod, state),
                Err(why) => Replacement::Refused(why),
            };
            let harm = match outlook(self.new, &self.state) {
                Replacement::Unschedulable(_, why) => format!("would fit no node: {why}"),
                Replacement::Refused(why) => format!("would be refused: {why}"),
                _ => continue,
            };
            if matches!(outlook(self.old, self.before), Replacement::Placed(..)) {
                self.plan.warnings.push(format!("The next pod of {} {harm}.", workload.id));
            }
        }
    }
}
