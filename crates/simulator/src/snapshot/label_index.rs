//! Finding the few selectors that could match some labels, and the reverse, without trying all.
//!
//! Both indexes give candidates by number, in order. The caller still tests each.

use std::{
    collections::HashMap,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
};

use berth_core::model::selector::{Labels, Predicate, Selector};

/// Numbers, by the hash of a label.
#[derive(Clone, Default)]
struct Postings(HashMap<u64, Vec<usize>>);

fn hash(key: &str, value: &str) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one((key, value))
}

fn in_order(numbers: impl Iterator<Item = usize>) -> Vec<usize> {
    let mut all: Vec<_> = numbers.collect();
    all.sort_unstable();
    all.dedup();
    all
}

impl Postings {
    fn get(&self, label: u64) -> &[usize] {
        self.0.get(&label).map_or(&[], Vec::as_slice)
    }

    /// The labels of which a selector needs one. Of several such sets, the one with the fewest numbers.
    fn rarest(&self, selector: &Selector) -> Option<Vec<u64>> {
        let sets = selector.requirements().filter_map(|it| match &it.predicate {
            Predicate::In(values) => {
                Some(values.iter().map(|value| hash(&it.key, value)).collect::<Vec<_>>())
            }
            _ => None,
        });
        sets.min_by_key(|set| set.iter().map(|label| self.get(*label).len()).sum::<usize>())
    }
}

/// Sets of labels.
#[derive(Default)]
pub(crate) struct LabelIndex(Postings);

impl LabelIndex {
    pub(crate) fn insert(&mut self, number: usize, labels: &Labels) {
        for (key, value) in labels {
            self.0.0.entry(hash(key, value)).or_default().push(number);
        }
    }

    /// Those that a selector could match, or `None` if that is any.
    pub(crate) fn candidates(&self, selector: &Selector) -> Option<Vec<usize>> {
        let labels = self.0.rarest(selector)?;
        Some(in_order(labels.iter().flat_map(|it| self.0.get(*it)).copied()))
    }
}

/// Selectors.
#[derive(Clone, Default)]
pub(crate) struct SelectorIndex {
    by_label: Postings,
    /// Those that need no particular label.
    others: Vec<usize>,
}

impl SelectorIndex {
    pub(crate) fn insert(&mut self, number: usize, selector: &Selector) {
        let Some(labels) = self.by_label.rarest(selector) else { return self.others.push(number) };
        for label in labels {
            self.by_label.0.entry(label).or_default().push(number);
        }
    }

    /// Those that could match these labels.
    pub(crate) fn candidates(&self, labels: &Labels) -> Vec<usize> {
        let found = labels.iter().flat_map(|(key, value)| self.by_label.get(hash(key, value)));
        in_order(found.chain(&self.others).copied())
    }
}

/// A namespace's objects that select pods, such as its Services.
#[derive(Clone)]
pub(super) struct Selecting<T> {
    all: Vec<T>,
    index: SelectorIndex,
}

impl<T> Selecting<T> {
    pub(super) fn new<'a>(items: impl Iterator<Item = (T, &'a Selector)>) -> Self {
        let mut selecting = Self { all: Vec::new(), index: SelectorIndex::default() };
        for (item, selector) in items {
            selecting.index.insert(selecting.all.len(), selector);
            selecting.all.push(item);
        }
        selecting
    }

    pub(super) fn candidates(&self, labels: &Labels) -> impl Iterator<Item = &T> + use<'_, T> {
        self.index.candidates(labels).into_iter().filter_map(|it| self.all.get(it))
    }
}
