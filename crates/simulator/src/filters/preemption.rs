//! `DefaultPreemption`: which pods of lower priority the scheduler would delete to make room.

use std::{cmp::Reverse, collections::HashMap, sync::Arc};

use super::{ClusterState, NodeInfo, PreFilterState, Reason};
use crate::snapshot::PodInfo;

/// How many nodes with victims are compared. The real scheduler also stops once it has enough.
const SAMPLE: usize = 100;

/// A node on which a pod fits once some others have gone.
pub(crate) struct Victims {
    pub(crate) node: usize,
    /// The most important first.
    pub(crate) pods: Vec<Arc<PodInfo>>,
    /// How many of them a PodDisruptionBudget protects. The scheduler avoids that only if it can.
    pub(crate) violations: usize,
}

/// Why a pod cannot make room for itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum NoPreemption {
    /// On no node is it other pods alone that keep it away.
    WouldNotHelp,
    PolicyIsNever,
    /// Every pod in its way has its priority or a higher one.
    NoLowerPriority,
    /// It would not fit even without all those of lower priority.
    NotEnough,
}

/// What the scheduler would do for a pod that fits no node.
pub(crate) fn preempt(pod: &PodInfo, state: &mut ClusterState) -> Result<Victims, NoPreemption> {
    let filters = PreFilterState::new(pod, state);
    let (mut crowded, mut clearable) = (Vec::new(), Vec::new());
    // A nominated pod is no victim, and the scheduler goes on heeding it once the victims have gone.
    let is_nominee = |it: &Reason| matches!(it, Reason::ExistingAntiAffinity { other, .. } if other.is_waiting());
    for node in state.nodes() {
        let reasons = filters.reasons(node);
        if reasons.iter().all(Reason::is_due_to_pods) {
            crowded.push(node.index);
            clearable.extend((!reasons.iter().any(is_nominee)).then_some(node.index));
        }
    }
    drop(filters);
    if crowded.is_empty() {
        return Err(NoPreemption::WouldNotHelp);
    }
    if pod.placement().preemption_policy.as_deref() == Some("Never") {
        return Err(NoPreemption::PolicyIsNever);
    }
    if crowded.iter().all(|it| lower(pod, &state.nodes()[*it]).next().is_none()) {
        return Err(NoPreemption::NoLowerPriority);
    }
    let candidates =
        clearable.into_iter().filter_map(|node| victims_on(node, pod, state)).take(SAMPLE);
    candidates.min_by_key(cost).ok_or(NoPreemption::NotEnough)
}

fn lower<'a>(pod: &'a PodInfo, node: &'a NodeInfo) -> impl Iterator<Item = &'a Arc<PodInfo>> {
    node.pods.iter().filter(|it| it.priority() < pod.priority())
}

/// A pod that has not started counts as the newest.
fn importance(pod: &PodInfo) -> (Reverse<i32>, i64) {
    (Reverse(pod.priority()), pod.started.unwrap_or(i64::MAX))
}

/// The scheduler's order of nodes: by budgets, by the victims' priorities, and then by their age.
fn cost(victims: &Victims) -> impl Ord + use<> {
    let first = victims.pods.first();
    // The offset makes fewer victims cheaper, even at negative priorities.
    let priorities: i64 =
        victims.pods.iter().map(|it| i64::from(it.priority()) - i64::from(i32::MIN)).sum();
    (
        victims.violations,
        first.map(|it| it.priority()),
        priorities,
        victims.pods.len(),
        Reverse(first.map(|it| importance(it).1)),
    )
}

/// Takes away all pods of lower priority, and then puts back as many as it can.
fn victims_on(node: usize, pod: &PodInfo, state: &mut ClusterState) -> Option<Victims> {
    let fits = |state: &ClusterState| {
        PreFilterState::new(pod, state).reasons(&state.nodes()[node]).is_empty()
    };
    let mut possible: Vec<_> = lower(pod, &state.nodes()[node]).cloned().collect();
    if possible.is_empty() {
        return None;
    }
    possible.sort_by_key(|it| importance(it));
    for other in &possible {
        state.remove(other);
    }
    if !fits(state) {
        for other in &possible {
            state.add(other);
        }
        return None;
    }

    let mut spent: HashMap<_, i32> = HashMap::new();
    let snapshot = state.snapshot;
    let (protected, others): (Vec<_>, Vec<_>) = possible.iter().partition(|other| {
        let budgets = snapshot.budgets_of(other).into_iter();
        // Here an empty selector selects no pod.
        let budgets =
            budgets.filter(|it| it.selector().is_some_and(|it| it.requirements().next().is_some()));
        let broken = budgets.filter(|budget| {
            let spent = spent.entry((other.namespace.clone(), &budget.name)).or_default();
            *spent += 1;
            *spent > budget.allowed
        });
        broken.count() > 0
    });
    let mut victims = Victims { node, pods: Vec::new(), violations: 0 };
    for (position, &other) in protected.iter().chain(&others).enumerate() {
        state.add(other);
        if !fits(state) {
            state.remove(other);
            victims.pods.push(other.clone());
            victims.violations += usize::from(position < protected.len());
        }
    }
    victims.pods.iter().for_each(|it| state.add(it));
    victims.pods.sort_by_key(|it| importance(it));
    Some(victims)
}
