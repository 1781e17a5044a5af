//! `PodTopologySpread`: no domain may get more than `maxSkew` ahead of the emptiest.

use std::rc::Rc;

use k8s_openapi::api::core::v1::TopologySpreadConstraint;

use super::{Filter, Pod, Reason, State};
use crate::{
    scheduler::state::Domains,
    selector::{Labels, Selector},
    snapshot::Phase,
};

struct Spread<'a> {
    index: usize,
    constraint: &'a TopologySpreadConstraint,
    domains: Rc<Domains>,
    /// The matching pods in each domain, or `None` for one with no node that counts.
    pods: Vec<Option<i32>>,
    emptiest: Option<(&'a str, i32)>,
    counts_itself: bool,
}

pub(super) fn prepare<'a>(pod: &'a Pod, state: &'a State<'a>) -> Option<Filter<'a>> {
    let constraints = pod.placement().topology_spread_constraints.iter().flatten().enumerate();
    let hard: Vec<_> =
        constraints.filter(|(_, it)| it.when_unsatisfiable == "DoNotSchedule").collect();
    if hard.is_empty() {
        return None;
    }
    // A node that lacks any constraint's key counts for none of them.
    let keys: Vec<_> = hard.iter().map(|(_, it)| state.domains(&it.topology_key)).collect();
    let has_keys = |node: usize| keys.iter().all(|it| it.of_node[node].is_some());
    let spreads: Vec<_> =
        hard.into_iter().map(|(index, it)| Spread::new(index, it, pod, state, has_keys)).collect();

    Some(Box::new(move |node, reasons| {
        for spread in &spreads {
            let Spread { index, constraint, emptiest, .. } = *spread;
            let (key, most) = (constraint.topology_key.as_str(), constraint.max_skew);
            let Some(domain) = spread.domains.of_node[node.index] else {
                reasons.push(Reason::NoDomain { index, key });
                continue;
            };
            let pods = spread.pods[domain].unwrap_or(0) + i32::from(spread.counts_itself);
            if pods - emptiest.map_or(0, |(_, least)| least) > most {
                let domain = node.node.label(key).unwrap_or_default();
                reasons.push(Reason::Skew { index, key, domain, pods, emptiest, most });
            }
        }
    }))
}

impl<'a> Spread<'a> {
    fn new(
        index: usize,
        constraint: &'a TopologySpreadConstraint,
        pod: &Pod,
        state: &'a State,
        has_keys: impl Fn(usize) -> bool,
    ) -> Self {
        let honours_affinity = constraint.node_affinity_policy.as_deref() != Some("Ignore");
        let honours_taints = constraint.node_taints_policy.as_deref() == Some("Honor");
        let (rule, tolerations) = (&pod.spec.nodes, pod.tolerations());
        let counts = |node: &super::NodeInfo| {
            has_keys(node.index)
                && (!honours_affinity || rule.matches(&node.node))
                && (!honours_taints
                    || node.node.barriers.iter().all(|it| it.is_tolerated_by(tolerations)))
        };
        let domains = state.domains(&constraint.topology_key);
        let domain_of: Vec<_> = state
            .nodes()
            .iter()
            .map(|it| domains.of_node[it.index].filter(|_| counts(it)))
            .collect();
        let mut pods = vec![None; domains.count];
        domain_of.iter().flatten().for_each(|domain| pods[*domain] = Some(0));

        let selector = selector(constraint, pod.labels());
        // An empty selector matches the pod itself, and yet counts no others.
        if let Some(selector) = selector.as_ref().filter(|it| **it != Selector::default()) {
            let groups = state
                .groups_in(&pod.namespace)
                .iter()
                .filter(|it| selector.matches(it.sample.labels()));
            let staying =
                groups.flat_map(|it| &it.members).filter(|(_, it)| it.phase != Phase::Terminating);
            for domain in staying.filter_map(|(node, _)| domain_of[*node]) {
                *pods[domain].get_or_insert(0) += 1;
            }
        }

        let wanted = usize::try_from(constraint.min_domains.unwrap_or(1)).unwrap_or(1);
        let has_enough = pods.iter().flatten().count() >= wanted;
        let least =
            domain_of.iter().enumerate().filter_map(|(node, it)| Some((pods[(*it)?]?, node))).min();
        let emptiest = least.filter(|_| has_enough).and_then(|(least, node)| {
            Some((state.nodes()[node].node.label(&constraint.topology_key)?, least))
        });
        let counts_itself = selector.is_some_and(|it| it.matches(pod.labels()));
        Self { index, constraint, domains, pods, emptiest, counts_itself }
    }
}

/// A constraint's selector, with the pod's own values for `matchLabelKeys`.
fn selector(constraint: &TopologySpreadConstraint, labels: &Labels) -> Option<Selector> {
    let own =
        constraint.match_label_keys.iter().flatten().filter_map(|key| labels.get_key_value(key));
    let own = own.map(|(key, value)| (key.clone(), value.clone())).collect();
    Some(
        Selector::from_label_selector(constraint.label_selector.as_ref()?)?
            .and(&Selector::from_labels(&own)),
    )
}
