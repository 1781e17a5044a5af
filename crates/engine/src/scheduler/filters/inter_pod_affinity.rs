//! `InterPodAffinity`: the pod's affinity and anti-affinity, and other pods' anti-affinity to it.
//!
//! Pods that are terminating still count.

use std::{
    collections::{BTreeMap, HashMap},
    rc::Rc,
};

use super::{Filter, Pod, Reason, State};
use crate::{
    scheduler::{
        state::Group,
        topology::{Census, Domains},
    },
    snapshot::PodTerm,
};

/// The domains of one topology key that hold a pod of interest, with one such pod for each.
struct Occupied<'a> {
    domains: Rc<Domains>,
    by: HashMap<usize, (&'a PodTerm, &'a Pod)>,
}

impl<'a> Occupied<'a> {
    fn new(term: &PodTerm, state: &State) -> Self {
        Self { domains: state.domains(Census::by(&term.topology_key)), by: HashMap::new() }
    }

    fn add(&mut self, term: &'a PodTerm, group: &'a Group) {
        for (node, pod) in &group.members {
            if let Some(domain) = self.domains.of_node[*node] {
                self.by.entry(domain).or_insert((term, pod));
            }
        }
    }

    fn near(&self, node: usize) -> Option<(&'a PodTerm, &'a Pod)> {
        self.by.get(&self.domains.of_node[node]?).copied()
    }
}

pub(super) fn prepare<'a>(pod: &'a Pod, state: &'a State<'a>) -> Option<Filter<'a>> {
    let (own, snapshot) = (&*pod.namespace, state.snapshot);
    let (affinity, anti_affinity) = (&pod.spec.affinity, &pod.spec.anti_affinity);
    let occupied = |term: &'a PodTerm, counts: &dyn Fn(&Pod) -> bool| {
        let mut occupied = Occupied::new(term, state);
        for group in state.groups_reached(term, own).into_iter().filter(|it| counts(&it.sample)) {
            occupied.add(term, group);
        }
        occupied
    };

    // A companion must meet all the terms at once.
    let meets_all = |other: &Pod| affinity.iter().all(|term| term.selects(own, other, snapshot));
    let companions: Vec<_> = affinity.iter().map(|term| occupied(term, &meets_all)).collect();
    // The first of a group that wants to be together has to start somewhere.
    let is_first = companions.iter().all(|it| it.by.is_empty()) && meets_all(pod);
    let rivals: Vec<_> = anti_affinity
        .iter()
        .map(|term| occupied(term, &|other| term.selects(own, other, snapshot)))
        .collect();

    let mut hostile: BTreeMap<&str, Occupied> = BTreeMap::new();
    for group in state.repelling(own) {
        let terms = group.sample.spec.anti_affinity.iter();
        for term in terms.filter(|term| term.selects(&group.sample.namespace, pod, snapshot)) {
            hostile
                .entry(&term.topology_key)
                .or_insert_with(|| Occupied::new(term, state))
                .add(term, group);
        }
    }
    if companions.is_empty() && rivals.is_empty() && hostile.is_empty() {
        return None;
    }

    Some(Box::new(move |node, reasons| {
        let domain = |term: &PodTerm| node.node.label(&term.topology_key);
        for (index, (term, occupied)) in affinity.iter().zip(&companions).enumerate() {
            let has_key = occupied.domains.of_node[node.index].is_some();
            if !has_key || !is_first && occupied.near(node.index).is_none() {
                reasons.push(Reason::NoCompanion { index, term, domain: domain(term) });
            }
        }
        for (index, occupied) in rivals.iter().enumerate() {
            if let Some((term, other)) = occupied.near(node.index) {
                reasons.push(Reason::Avoids {
                    index,
                    term,
                    domain: domain(term).unwrap_or_default(),
                    other,
                });
            }
        }
        for (term, other) in hostile.values().filter_map(|it| it.near(node.index)) {
            reasons.push(Reason::AvoidedBy {
                term,
                domain: domain(term).unwrap_or_default(),
                other,
            });
        }
    }))
}
