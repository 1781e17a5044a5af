//! Disruption budgets, as the Eviction API applies them.

use std::collections::HashMap;

use berth_core::{eviction::DisruptionBudget, model::text};

use super::{Phase, PodInfo, Snapshot};

/// The disruptions under way, by namespace and budget.
pub(crate) struct DisruptionTracker<'a> {
    snapshot: &'a Snapshot,
    spent: HashMap<(&'a str, &'a str), i32>,
}

impl<'a> DisruptionTracker<'a> {
    pub(crate) fn new(snapshot: &'a Snapshot) -> Self {
        Self { snapshot, spent: HashMap::new() }
    }

    /// The budgets that evicting this pod would draw on.
    pub(crate) fn budgets(&self, pod: &PodInfo) -> Vec<&'a DisruptionBudget> {
        let guards = |budget: &&DisruptionBudget| {
            pod.phase == Phase::Ready || pod.phase == Phase::Running && !budget.frees_unready
        };
        self.snapshot.budgets_of(pod).into_iter().filter(guards).collect()
    }

    /// Says so if several budgets select a pod, since the Eviction API then refuses it.
    pub(crate) fn overlap(&self, pod: &PodInfo) -> Option<String> {
        let names: Vec<_> = self.snapshot.budgets_of(pod).into_iter().map(|it| &it.name).collect();
        (names.len() > 1 && pod.phase != Phase::Pending).then(|| {
            format!(
                "the PodDisruptionBudgets {} all select it, so it cannot be evicted; keep one",
                text::list(names, 3)
            )
        })
    }

    /// A budget that has no disruption left for this pod.
    pub(crate) fn exhausted(&self, pod: &'a PodInfo) -> Option<&'a DisruptionBudget> {
        self.budgets(pod).into_iter().find(|budget| {
            self.spent.get(&(&pod.namespace, &budget.name)).unwrap_or(&0) >= &budget.allowed
        })
    }

    pub(crate) fn spend(&mut self, pod: &'a PodInfo) {
        self.adjust(pod, 1);
    }

    /// Records that the pod has been replaced.
    pub(crate) fn refund(&mut self, pod: &'a PodInfo) {
        self.adjust(pod, -1);
    }

    fn adjust(&mut self, pod: &'a PodInfo, by: i32) {
        for budget in self.budgets(pod) {
            *self.spent.entry((&pod.namespace, &budget.name)).or_default() += by;
        }
    }
}
