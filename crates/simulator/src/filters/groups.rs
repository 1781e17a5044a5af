//! A namespace's pods on nodes, indexed so that a selector is tried on few of them.

use std::{collections::HashMap, sync::Arc};

use berth_core::model::selector::{Labels, Selector};

use crate::snapshot::{LabelIndex, PodInfo, SelectorIndex};

/// Pods that are alike, so that a selector need be tried on only one.
pub(super) struct Group {
    pub(super) sample: Arc<PodInfo>,
    /// Each with the index of its node.
    pub(super) members: Vec<(usize, Arc<PodInfo>)>,
}

#[derive(Default)]
struct Groups {
    /// By the address of what the members share.
    index: HashMap<usize, usize>,
    all: Vec<Group>,
}

impl Groups {
    /// Gives the number of the group, if that is new.
    fn insert(&mut self, key: usize, node: usize, pod: &Arc<PodInfo>) -> Option<usize> {
        let number = *self.index.entry(key).or_insert(self.all.len());
        let is_new = number == self.all.len();
        if is_new {
            self.all.push(Group { sample: pod.clone(), members: Vec::new() });
        }
        self.all[number].members.push((node, pod.clone()));
        is_new.then_some(number)
    }

    fn remove(&mut self, key: usize, pod: &Arc<PodInfo>) {
        let Some(&number) = self.index.get(&key) else { return };
        let members = &mut self.all[number].members;
        if let Some(position) = members.iter().rposition(|(_, it)| Arc::ptr_eq(it, pod)) {
            members.remove(position);
        }
    }

    fn numbered(&self, numbers: Vec<usize>) -> impl Iterator<Item = &Group> {
        numbers.into_iter().filter_map(|it| self.all.get(it))
    }
}

#[derive(Default)]
pub(super) struct NamespacePods {
    by_labels: Groups,
    labels: LabelIndex,
    /// Those with required anti-affinity, by spec.
    with_anti_affinity: Groups,
    anti_affinity_selectors: SelectorIndex,
}

impl NamespacePods {
    pub(super) fn insert(&mut self, node: usize, pod: &Arc<PodInfo>) {
        if let Some(number) = self.by_labels.insert(Arc::as_ptr(&pod.metadata).addr(), node, pod) {
            self.labels.insert(number, pod.labels());
        }
        if !pod.spec.anti_affinity.is_empty()
            && let Some(number) =
                self.with_anti_affinity.insert(Arc::as_ptr(&pod.spec).addr(), node, pod)
        {
            for selector in pod.spec.anti_affinity.iter().filter_map(|it| it.pods.as_ref()) {
                self.anti_affinity_selectors.insert(number, selector);
            }
        }
    }

    pub(super) fn remove(&mut self, pod: &Arc<PodInfo>) {
        self.by_labels.remove(Arc::as_ptr(&pod.metadata).addr(), pod);
        self.with_anti_affinity.remove(Arc::as_ptr(&pod.spec).addr(), pod);
    }

    /// The groups whose labels a selector matches.
    pub(super) fn selected_by<'a>(
        &'a self,
        selector: &Selector,
    ) -> impl Iterator<Item = &'a Group> {
        let numbers = self
            .labels
            .candidates(selector)
            .unwrap_or_else(|| (0..self.by_labels.all.len()).collect());
        self.by_labels.numbered(numbers).filter(|it| selector.matches(it.sample.labels()))
    }

    /// The groups whose anti-affinity could select a pod with these labels.
    pub(super) fn opposed_to(&self, labels: &Labels) -> impl Iterator<Item = &Group> + use<'_> {
        self.with_anti_affinity.numbered(self.anti_affinity_selectors.candidates(labels))
    }
}
