//! `PodTopologySpread`: no domain may get more than `maxSkew` ahead of the emptiest.

use std::{collections::BTreeMap, rc::Rc, sync::Arc};

use berth_core::model::selector::{Labels, Selector};
use k8s_openapi::api::core::v1::TopologySpreadConstraint;

use super::{ClusterState, Filter, NodeInfo, PodInfo, Reason};
use crate::{
    filters::{
        Skew,
        topology::{DomainQuery, Domains},
    },
    snapshot::Phase,
};

struct Spread<'a> {
    index: usize,
    constraint: &'a TopologySpreadConstraint,
    /// Of all nodes, whether or not their pods count.
    domains: Rc<Domains>,
    /// Of the nodes whose pods count.
    counted: Rc<Domains>,
    /// `None` if it matches no pod.
    selector: Option<Selector>,
    /// The matching pods in each domain that has any.
    pods: BTreeMap<usize, i32>,
    emptiest: Option<(&'a str, i32)>,
    counts_itself: bool,
}

pub(super) fn prepare<'a>(pod: &'a PodInfo, state: &'a ClusterState<'a>) -> Option<Filter<'a>> {
    let constraints = pod.placement().topology_spread_constraints.iter().flatten().enumerate();
    let hard: Vec<_> =
        constraints.filter(|(_, it)| it.when_unsatisfiable == "DoNotSchedule").collect();
    if hard.is_empty() {
        return None;
    }
    // A node that lacks any constraint's key counts for none of them.
    let keys: Vec<_> = hard.iter().map(|(_, it)| it.topology_key.clone()).collect();
    let spreads: Vec<_> =
        hard.into_iter().map(|(index, it)| Spread::new(index, it, &keys, pod, state)).collect();

    Some(Box::new(move |node, reasons| {
        for spread in &spreads {
            let Spread { index, constraint, emptiest, .. } = *spread;
            let key = constraint.topology_key.as_str();
            let Some(domain) = spread.domains.of_node[node.index] else {
                reasons.push(Reason::NoDomain { index, key });
                continue;
            };
            let nominated = spread.nominated(pod, node);
            let others = spread.pods.get(&domain).unwrap_or(&0) + nominated;
            let pods = others + i32::from(spread.counts_itself);
            let emptiest = match emptiest {
                Some(_) if nominated > 0 => spread.emptiest_with(domain, others, state),
                _ => emptiest,
            };
            let max = constraint.max_skew;
            if pods - emptiest.map_or(0, |(_, least)| least) > max {
                let domain = node.node.label(key).unwrap_or_default();
                reasons.push(Reason::Skew(Skew { index, key, domain, pods, emptiest, max }));
            }
        }
    }))
}

impl<'a> Spread<'a> {
    fn new(
        index: usize,
        constraint: &'a TopologySpreadConstraint,
        keys: &[String],
        pod: &PodInfo,
        state: &'a ClusterState,
    ) -> Self {
        let key = &constraint.topology_key;
        let mut query = DomainQuery { other_keys: keys.to_vec(), ..DomainQuery::by(key) };
        if constraint.node_affinity_policy.as_deref() != Some("Ignore") {
            query.rule = pod.spec.nodes.clone();
        }
        if constraint.node_taints_policy.as_deref() == Some("Honor") {
            query.tolerations = Some(pod.tolerations().to_vec());
        }
        let counted = state.domains(query);
        let mut pods = BTreeMap::new();

        let selector = selector(constraint, pod.labels());
        let counts_itself = selector.as_ref().is_some_and(|it| it.matches(pod.labels()));
        // An empty selector matches the pod itself and nominated pods, and yet counts no bound ones.
        if let Some(selector) = selector.as_ref().filter(|it| **it != Selector::default()) {
            let groups = state.groups_in(&pod.namespace, selector).into_iter();
            let staying =
                groups.flat_map(|it| &it.members).filter(|(_, it)| it.phase != Phase::Terminating);
            for domain in staying.filter_map(|(node, _)| counted.of_node[*node]) {
                *pods.entry(domain).or_insert(0) += 1;
            }
        }

        let wanted = usize::try_from(constraint.min_domains.unwrap_or(1)).unwrap_or(1);
        let empty =
            counted.all.iter().find(|it| !pods.contains_key(*it)).map(|domain| (domain, &0));
        let least = empty.or_else(|| pods.iter().min_by_key(|(_, count)| **count));
        let emptiest = match least {
            Some((domain, count)) if counted.all.len() >= wanted => {
                state.nodes()[*domain].node.label(key).zip(Some(*count))
            }
            _ => None,
        };
        let domains = state.domains(DomainQuery::by(key));
        Self { index, constraint, domains, counted, selector, pods, emptiest, counts_itself }
    }

    /// How many matching pods are nominated for a node. They count on that node alone.
    fn nominated(&self, pod: &PodInfo, node: &NodeInfo) -> i32 {
        let matches = |other: &&Arc<PodInfo>| {
            other.namespace == pod.namespace
                && self.counted.of_node[node.index].is_some()
                && self.selector.as_ref().is_some_and(|it| it.matches(other.labels()))
        };
        node.nominated_before(pod).filter(matches).count().try_into().unwrap_or(i32::MAX)
    }

    /// The emptiest domain, if one domain had this many pods.
    fn emptiest_with(
        &self,
        domain: usize,
        pods: i32,
        state: &'a ClusterState,
    ) -> Option<(&'a str, i32)> {
        let count =
            |it: usize| if it == domain { pods } else { self.pods.get(&it).copied().unwrap_or(0) };
        let emptiest = self.counted.all.iter().copied().min_by_key(|it| count(*it))?;
        Some((state.nodes()[emptiest].node.label(&self.constraint.topology_key)?, count(emptiest)))
    }
}

/// A constraint's selector, with the pod's own values for `matchLabelKeys`.
fn selector(constraint: &TopologySpreadConstraint, labels: &Labels) -> Option<Selector> {
    let own =
        constraint.match_label_keys.iter().flatten().filter_map(|key| labels.get_key_value(key));
    let own = own.map(|(key, value)| (key.clone(), value.clone())).collect();
    let written = Selector::from_label_selector(constraint.label_selector.as_ref()?)?;
    Some(written.and(&Selector::from_labels(&own)))
}
