//! Every node's verdict on a pod, and the nodes grouped by cause.

use std::collections::HashMap;

use berth_core::{
    model::{
        node_terms::Term,
        selector::{Requirement, Selector},
    },
    policy::profile::Profile,
};
use serde::Serialize;

use super::near_miss::NearMisses;
use crate::{
    apiserver::ApiServer,
    filters::{ClusterState, NodeInfo, Plugin, PreFilterState, Reason, worth_showing},
    snapshot::PodInfo,
};

/// Where a pod can go, and why not elsewhere.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Verdict {
    /// The nodes that pass every filter.
    pub feasible_nodes: Vec<String>,
    /// Every node, by name.
    pub nodes: Vec<NodeVerdict>,
    /// The other nodes, grouped. The closest node is first.
    #[serde(skip)]
    pub causes: Vec<Cause>,
}

/// One node's verdict.
#[derive(Debug, Serialize)]
pub struct NodeVerdict {
    /// The node.
    pub name: String,
    /// Every filter that fails there.
    pub reasons: Vec<FilterFailure>,
}

/// One failure of one filter.
#[derive(Debug, Serialize)]
pub struct FilterFailure {
    /// The filter.
    pub plugin: Plugin,
    /// The evidence.
    pub message: String,
}

/// Nodes that fail in the same way.
#[derive(Debug)]
pub struct Cause {
    /// Their names, with the one that comes nearest first.
    pub nodes: Vec<String>,
    /// The reasons of that one.
    pub reasons: Vec<String>,
    /// Whether the others differ from it in detail.
    pub varies: bool,
    /// What looks like a typo, and which profile asked for what.
    pub hints: Vec<String>,
    pub(super) has_typo: bool,
    pub(super) nearest: usize,
    pub(super) distance: u32,
}

/// The thousandths by which a node is short of room.
pub(super) fn shortfall(reasons: &[Reason]) -> i64 {
    let short = |reason: &Reason| match *reason {
        Reason::Insufficient { wanted, used, allocatable, .. } => {
            wanted.saturating_add(used).saturating_sub(allocatable).saturating_mul(1000)
                / allocatable.max(1)
        }
        _ => 0,
    };
    reasons.iter().map(short).fold(0, i64::saturating_add)
}

impl Verdict {
    /// Whether knowing of more pods could clear a node. For most filters they only take room.
    pub(super) fn may_need_other_pods(&self) -> bool {
        let mut reasons = self.nodes.iter().flat_map(|node| &node.reasons);
        reasons.any(|it| matches!(it.plugin, Plugin::InterPodAffinity | Plugin::PodTopologySpread))
    }

    pub(super) fn of(pod: &PodInfo, state: &ClusterState, api_server: &ApiServer) -> Self {
        let filters = PreFilterState::new(pod, state);
        Self::by(pod, state, api_server, |node| filters.reasons(node))
    }

    pub(super) fn by<'a>(
        pod: &PodInfo,
        state: &'a ClusterState,
        api_server: &ApiServer,
        reasons_of: impl Fn(&'a NodeInfo) -> Vec<Reason<'a>>,
    ) -> Self {
        let near = NearMisses::of(pod, state);
        let mut verdict = Self::default();
        let mut groups: HashMap<Vec<_>, Vec<_>> = HashMap::new();
        for node in state.nodes() {
            let name = node.node.name().to_owned();
            let mut reasons = reasons_of(node);
            let failure = |reason: &Reason| {
                let hint =
                    near.hint(reason, &node.node).map(|it| format!("; {it}")).unwrap_or_default();
                FilterFailure { plugin: reason.plugin(), message: format!("{reason}{hint}") }
            };
            let failures = reasons.iter().map(failure).collect();
            verdict.nodes.push(NodeVerdict { name: name.clone(), reasons: failures });
            // What else is wrong with a node that the pod is not pinned to is beside the point.
            if let Some(&pinned) =
                reasons.iter().find(|it| matches!(it, Reason::PinnedElsewhere(_)))
            {
                reasons = vec![pinned];
            }
            // The same goes for the node of a DaemonSet's pod.
            if let Some(&other) = reasons.iter().find(|it| pod.is_daemon() && it.is_on_name()) {
                reasons = vec![other];
            }
            if reasons.is_empty() {
                verdict.feasible_nodes.push(name);
                continue;
            }
            let key =
                worth_showing(&reasons).map(|it| (it.cause(), near.hint(it, &node.node).is_some()));
            groups.entry(key.collect()).or_default().push((node, reasons));
        }

        let profiles = api_server.profiles(pod);
        let cause = |mut members: Vec<(&NodeInfo, Vec<Reason>)>| {
            members.sort_by_cached_key(|(_, reasons)| shortfall(reasons));
            let (node, reasons) = members.first()?;
            let shown = || worth_showing(reasons);
            let typo = |reason: &Reason| near.hint(reason, &node.node);
            let hints = shown().flat_map(|it| [typo(it).map(str::to_owned), source(it, &profiles)]);
            let reasons_shown: Vec<_> = shown().map(ToString::to_string).collect();
            Some(Cause {
                nodes: members.iter().map(|(it, _)| it.node.name().to_owned()).collect(),
                varies: members.iter().any(|(_, other)| {
                    !worth_showing(other).map(ToString::to_string).eq(reasons_shown.iter().cloned())
                }),
                reasons: reasons_shown,
                hints: hints.flatten().collect(),
                has_typo: shown().any(|it| typo(it).is_some()),
                nearest: node.index,
                distance: shown()
                    .map(|it| if typo(it).is_some() { 1 } else { it.distance() })
                    .sum(),
            })
        };
        verdict.causes = groups.into_values().filter_map(cause).collect();
        verdict.causes.sort_by_key(|it| (it.distance, it.nearest));
        verdict
    }

    /// The main reason that the pod fits nowhere, as a clause.
    pub(super) fn nearest_miss(&self) -> String {
        let Some(Cause { nodes, reasons, .. }) = self.causes.first() else {
            return "there are no nodes".to_owned();
        };
        let first = reasons.first().map(String::as_str).unwrap_or_default();
        // A hint may follow the reason.
        let is_same = |it: &FilterFailure| {
            let rest = it.message.strip_prefix(first);
            rest.is_some_and(|rest| rest.is_empty() || rest.starts_with("; "))
        };
        let is_everywhere =
            self.nodes.len() > 1 && self.nodes.iter().all(|node| node.reasons.iter().any(is_same));
        let more = if reasons.len() > 1 { ", among other things" } else { "" };
        match nodes.first() {
            Some(node) if !is_everywhere => format!("on {node}, {first}{more}"),
            _ => format!("on every node, {first}{more}"),
        }
    }
}

fn source(reason: &Reason, profiles: &[&Profile]) -> Option<String> {
    let Reason::Label { wanted, .. } = reason else { return None };
    Some(format!("profile {} asks for {wanted}", requiring(wanted, profiles)?))
}

/// The profile that puts a requirement on nodes, if one does.
pub(super) fn requiring<'a>(wanted: &Requirement, profiles: &[&'a Profile]) -> Option<&'a str> {
    let has_it = |profile: &&&Profile| {
        let terms = profile.required_terms.iter().filter_map(Term::selector);
        let mut all = terms.chain([Selector::from_labels(&profile.settings().node_selector)]);
        all.any(|selector| selector.requirements().any(|it| it == wanted))
    };
    profiles.iter().find(has_it).map(|it| it.name())
}
