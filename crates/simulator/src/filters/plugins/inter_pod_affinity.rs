//! `InterPodAffinity`: the pod's affinity and anti-affinity, and other pods' anti-affinity to it.
//!
//! Pods that are terminating still count.

use std::{
    collections::{BTreeMap, HashMap},
    rc::Rc,
};

use super::{ClusterState, Filter, NodeInfo, PodInfo, Reason};
use crate::{
    filters::{
        groups::Group,
        topology::{DomainQuery, Domains},
    },
    snapshot::PodTerm,
};

/// The domains of one topology key that hold a pod of interest, with one such pod for each.
struct Occupied<'a> {
    domains: Rc<Domains>,
    by: HashMap<usize, (&'a PodTerm, &'a PodInfo)>,
}

impl<'a> Occupied<'a> {
    fn new(term: &PodTerm, state: &ClusterState) -> Self {
        Self { domains: state.domains(DomainQuery::by(&term.topology_key)), by: HashMap::new() }
    }

    fn add(&mut self, term: &'a PodTerm, group: &'a Group) {
        for (node, pod) in &group.members {
            if let Some(domain) = self.domains.of_node[*node] {
                self.by.entry(domain).or_insert((term, pod));
            }
        }
    }

    fn near(&self, node: usize) -> Option<(&'a PodTerm, &'a PodInfo)> {
        self.by.get(&self.domains.of_node[node]?).copied()
    }
}

pub(super) fn prepare<'a>(pod: &'a PodInfo, state: &'a ClusterState<'a>) -> Option<Filter<'a>> {
    let (own, snapshot) = (&*pod.namespace, state.snapshot);
    let (affinity, anti_affinity) = (&pod.spec.affinity, &pod.spec.anti_affinity);
    let occupied = |term: &'a PodTerm, counts: &dyn Fn(&PodInfo) -> bool| {
        let mut occupied = Occupied::new(term, state);
        for group in state.groups_selected(term, own).into_iter().filter(|it| counts(&it.sample)) {
            occupied.add(term, group);
        }
        occupied
    };

    // A matching pod must meet all the terms at once.
    let meets_all =
        |other: &PodInfo| affinity.iter().all(|term| term.selects(own, other, snapshot));
    let affinity_matches: Vec<_> = affinity.iter().map(|term| occupied(term, &meets_all)).collect();
    // The first of a group that wants to be together has to start somewhere.
    let is_first = affinity_matches.iter().all(|it| it.by.is_empty()) && meets_all(pod);
    let anti_affinity_matches: Vec<_> =
        anti_affinity.iter().map(|term| occupied(term, &|_| true)).collect();

    let mut existing_anti_affinity: BTreeMap<&str, Occupied> = BTreeMap::new();
    for group in state.opposed_to(pod) {
        let terms = group.sample.spec.anti_affinity.iter();
        for term in terms.filter(|term| term.selects(&group.sample.namespace, pod, snapshot)) {
            existing_anti_affinity
                .entry(&term.topology_key)
                .or_insert_with(|| Occupied::new(term, state))
                .add(term, group);
        }
    }
    // The scheduler then skips this filter, even on a node whose nominated pod avoids this one.
    if affinity_matches.is_empty()
        && anti_affinity_matches.is_empty()
        && existing_anti_affinity.values().all(|it| it.by.is_empty())
    {
        return None;
    }

    Some(Box::new(move |node, reasons| {
        let domain = |term: &PodTerm| node.node.label(&term.topology_key);
        for (index, (term, occupied)) in affinity.iter().zip(&affinity_matches).enumerate() {
            let has_key = occupied.domains.of_node[node.index].is_some();
            if !has_key || !is_first && occupied.near(node.index).is_none() {
                reasons.push(Reason::AffinityUnmet { index, term, domain: domain(term) });
            }
        }
        for (index, occupied) in anti_affinity_matches.iter().enumerate() {
            if let Some((term, other)) = occupied.near(node.index) {
                let domain = domain(term).unwrap_or_default();
                reasons.push(Reason::AntiAffinity { index, term, domain, other });
            }
        }
        for (term, other) in existing_anti_affinity.values().filter_map(|it| it.near(node.index)) {
            let domain = domain(term).unwrap_or_default();
            reasons.push(Reason::ExistingAntiAffinity { term, domain, other });
        }
        for other in node.nominated_before(pod) {
            against_nominated(pod, other, node, state, reasons);
        }
    }))
}

/// A nominated pod counts on its own node alone, and can keep a pod away but not attract it.
fn against_nominated<'a>(
    pod: &'a PodInfo,
    other: &'a PodInfo,
    node: &'a NodeInfo,
    state: &ClusterState,
    reasons: &mut Vec<Reason<'a>>,
) {
    let domain = |term: &PodTerm, own: &PodInfo, selected: &PodInfo| {
        node.node
            .label(&term.topology_key)
            .filter(|_| term.selects(&own.namespace, selected, state.snapshot))
    };
    for (index, term) in pod.spec.anti_affinity.iter().enumerate() {
        reasons.extend(domain(term, pod, other).map(|domain| Reason::AntiAffinity {
            index,
            term,
            domain,
            other,
        }));
    }
    for term in &other.spec.anti_affinity {
        reasons.extend(domain(term, other, pod).map(|domain| Reason::ExistingAntiAffinity {
            term,
            domain,
            other,
        }));
    }
}
