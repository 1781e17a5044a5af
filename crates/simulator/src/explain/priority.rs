//! Room that other pods hold: whether a pod is about to get it, could take it, or could be given it.

use std::{cmp::Reverse, sync::Arc};

use berth_core::model::{kind::Kind, selector::Selector, text::list};

use super::{
    Explainer, Explanation, Preemption, Topic,
    fix::{Fix, FixTarget},
    reported,
};
use crate::{
    filters::{ClusterState, NoPreemption, NodeInfo, PreFilterState, Reason, Victims, preempt},
    replacement::{Replacement, simulate_replacement},
    shell::word,
    snapshot::{PodInfo, Protection},
};

/// The PriorityClass that every cluster has for its nodes' agents.
const AGENT_CLASS: &str = "system-node-critical";

fn fits(pod: &PodInfo, node: usize, state: &ClusterState) -> bool {
    PreFilterState::new(pod, state).reasons(&state.nodes()[node]).is_empty()
}

fn record(node: &NodeInfo, victims: &[Arc<PodInfo>]) -> Preemption {
    let victims = victims.iter().map(|it| format!("{}/{}", it.namespace, it.name)).collect();
    Preemption { node: node.node.name().to_owned(), victims }
}

impl Explainer<'_> {
    /// The cause, if a pod only waits for pods that are terminating to have gone.
    pub(super) fn awaited_pods(
        &mut self,
        explanation: &mut Explanation,
        pod: &PodInfo,
    ) -> Option<String> {
        let nominated = pod.nominated_node().and_then(|it| self.state.node(it));
        let nearest = || self.state.nodes().get(explanation.verdict.causes.first()?.nearest);
        let node = nominated.or_else(nearest).filter(|_| !pod.is_planned())?;
        let leaving: Vec<_> = node.pods.iter().filter(|it| it.is_terminating()).cloned().collect();
        let (index, is_nominated, preemption) =
            (node.index, nominated.is_some(), record(node, &leaving));
        if leaving.is_empty()
            || !self
                .state
                .without(&leaving.iter().collect::<Vec<_>>(), |state| fits(pod, index, state))
        {
            return None;
        }
        // The scheduler does not wait for a pod that it could preempt.
        if !is_nominated && preempt(pod, &mut self.state).is_ok() {
            return None;
        }
        let grace = leaving.iter().map(|it| it.grace_seconds()).max().unwrap_or_default();
        let (names, node) = (list(&leaving, 3), preemption.node.clone());
        let advice = format!(
            "Wait: the grace period is {grace}s. If that has passed, look for a finalizer, or check the kubelet on {node}."
        );
        explanation.note(Topic::Advice, advice);
        Some(if is_nominated {
            explanation.preemption = Some(preemption);
            format!(
                "it is nominated for {node}, and waits for its preemption's victims to terminate: {names}"
            )
        } else {
            format!("it waits for {names} on {node} to terminate")
        })
    }

    /// Says what preemption would do for a pod that fits nowhere. Gives what to add to the cause.
    pub(super) fn preemption(
        &mut self,
        explanation: &mut Explanation,
        target: &FixTarget,
        pod: &PodInfo,
    ) -> Option<String> {
        let priority = pod.priority();
        let outcome = preempt(pod, &mut self.state);
        let why = match outcome {
            Ok(victims) => return self.would_preempt(explanation, pod, &victims),
            Err(NoPreemption::WouldNotHelp) if priority > 0 => {
                "no other pod is what keeps it off a node".to_owned()
            }
            Err(NoPreemption::WouldNotHelp) => return None,
            Err(NoPreemption::PolicyIsNever) => "its preemptionPolicy is Never".to_owned(),
            Err(NoPreemption::NoLowerPriority) => {
                format!("no pod in its way has a priority below its own, which is {priority}")
            }
            Err(NoPreemption::NotEnough) => format!(
                "it would not fit even without the pods whose priority is below its own, which is {priority}"
            ),
        };
        self.note_holders(explanation, pod);
        explanation.note(Topic::Remark, format!("It cannot preempt other pods: {why}."));
        // A DaemonSet's pod has no other node to go to, so these come before cutting its requests.
        if pod.is_daemon() {
            let fixes = [self.raise_priority(target), self.move_a_pod(explanation, pod)];
            explanation.fixes.splice(0..0, fixes.into_iter().flatten());
        } else if explanation.fixes.is_empty() {
            explanation.fixes.extend(self.raise_priority(target));
        }
        None
    }

    fn would_preempt(
        &mut self,
        explanation: &mut Explanation,
        pod: &PodInfo,
        victims: &Victims,
    ) -> Option<String> {
        let budgets = [Kind::PodDisruptionBudget];
        self.snapshot.mention_gaps(
            "which pods preemption would spare",
            &budgets,
            &mut self.not_checked,
        );
        let preemption = record(&self.state.nodes()[victims.node], &victims.pods);
        let despite = if victims.violations > 0 { ", despite a PodDisruptionBudget" } else { "" };
        let what = format!("{} on {}{despite}", list(&victims.pods, 4), preemption.node);
        explanation.preemption = Some(preemption);
        // The scheduler nominates a node in the same write as it reports a failure.
        if pod.is_planned() || reported::scheduler_message(pod, self.snapshot).is_none() {
            return Some(format!(". It would preempt {what}"));
        }
        explanation.note(Topic::Warning, format!("With the scheduler's default settings it would preempt {what}, but the scheduler has not done so."));
        None
    }

    /// Names the pods that hold most of what the closest node is short of.
    fn note_holders(&self, explanation: &mut Explanation, pod: &PodInfo) {
        let Some(node) =
            explanation.verdict.causes.first().and_then(|it| self.state.nodes().get(it.nearest))
        else {
            return;
        };
        for reason in PreFilterState::new(pod, &self.state).reasons(node) {
            let Reason::Insufficient { resource, used: 1.., .. } = reason else { continue };
            let mut holders: Vec<_> = node
                .pods_before(pod)
                .map(|it| (it, it.holds().get(resource)))
                .filter(|it| it.1 > 0)
                .collect();
            holders.sort_by_key(|it| Reverse(it.1));
            let holders =
                holders.iter().map(|(pod, units)| format!("{pod} ({})", resource.quantity(*units)));
            if resource.name() != "pods" {
                explanation.note(
                    Topic::Remark,
                    format!(
                        "The {resource} on {} is held by {}.",
                        node.node.name(),
                        list(holders, 3)
                    ),
                );
            }
        }
    }

    /// The lowest PriorityClass with which the pod would preempt others.
    fn raise_priority(&mut self, target: &FixTarget) -> Option<Fix> {
        let classes = self.snapshot.priority_classes.iter();
        let mut classes: Vec<_> =
            classes.filter(|(name, _)| !name.starts_with("system-")).collect();
        classes.sort_by_key(|(_, class)| class.value);
        let agents = target.template.is_daemon().then_some(AGENT_CLASS);
        classes.into_iter().map(|it| it.0.as_str()).chain(agents).find_map(|class| {
            let mut draft = target.template.spec.written.clone();
            let spec = &mut draft.placement;
            (spec.priority_class_name, spec.priority, spec.preemption_policy) =
                (Some(class.to_owned()), None, None);
            let pod = target.edited_pod(&draft, &self.api_server, &self.state)?;
            let victims = preempt(&pod, &mut self.state).ok().filter(|it| !it.pods.is_empty())?;
            let node = self.state.nodes()[victims.node].node.name();
            let fix = Fix::new(&format!("give it the PriorityClass {class}"), Vec::new(), 1)
                .with_side_effect(format!(
                    "The scheduler deletes {} on {node} to make room.",
                    list(&victims.pods, 4)
                ));
            Some(target.with_patch(fix, Some(&draft), false))
        })
    }

    /// Moves one pod that fits elsewhere off the node of a DaemonSet's pod, which tolerates the cordon.
    fn move_a_pod(&mut self, explanation: &Explanation, pod: &PodInfo) -> Option<Fix> {
        let index = explanation.verdict.causes.first().filter(|_| !pod.is_planned())?.nearest;
        let node = &self.state.nodes()[index];
        let (name, residents) = (node.node.name().to_owned(), node.pods.clone());
        let is_harmless = |it: &&Arc<PodInfo>| {
            let selector = Selector::from_labels(it.labels());
            it.is_active()
                && !it.is_daemon()
                && !it.is_mirror()
                && !it.is_pinned()
                && !it.runs_to_completion()
                && it.owner.is_some()
                && self.snapshot.local_data(it).is_none()
                && it.protection() == Protection::None
                && self.snapshot.budgets_of(it).iter().all(|budget| budget.allowed > 0)
                && !it.labels().is_empty()
                && residents.iter().filter(|other| selector.matches(other.labels())).count() == 1
        };
        let mut movable: Vec<_> = residents.iter().filter(is_harmless).collect();
        movable.sort_by_key(|it| (self.snapshot.health(it).ready < 2, it.priority()));
        let was_cordoned = node.node.object.is_cordoned();
        let before = self.state.cordon(index);
        let api_server = &self.api_server;
        let found = movable.into_iter().find_map(|other| {
            self.state.without(&[other], |state| {
                let fits = PreFilterState::new(pod, state)
                    .reasons(&state.nodes()[index])
                    .iter()
                    .all(Reason::is_temporary);
                match simulate_replacement(other, state, api_server) {
                    Replacement::Placed(_, to) if fits && to != index => {
                        Some((other, state.nodes()[to].node.name().to_owned()))
                    }
                    _ => None,
                }
            })
        });
        self.state.replace_node(index, before);

        let (other, to) = found?;
        let selector = Selector::from_labels(other.labels()).to_string();
        let mut commands = vec![
            format!("kubectl drain {} --pod-selector {}", word(&name), word(&selector)),
            format!(
                "kubectl wait --for condition=PodScheduled pod {} -n {}",
                word(&pod.name),
                word(&pod.namespace)
            ),
        ];
        commands.extend((!was_cordoned).then(|| format!("kubectl uncordon {}", word(&name))));
        let outage = if self.snapshot.health(other).ready < 2 {
            ", and its workload is down until the new pod is Ready"
        } else {
            ""
        };
        Some(
            Fix::new(&format!("move {other}, which fits {to}"), commands, 1)
                .with_side_effect(format!("That pod is evicted{outage}.")),
        )
    }
}
