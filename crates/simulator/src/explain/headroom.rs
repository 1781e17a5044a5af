//! How many replicas of a workload fit, and what runs out first.

use std::{collections::BTreeMap, fmt};

use berth_core::model::{kind::Kind, node::HOSTNAME_LABEL, text::count};

use super::{Explanation, Headroom, Topic};
use crate::{
    apiserver::ApiServer,
    filters::{ClusterState, DeviceProblem, PreFilterState, Reason},
    replacement::{Replacement, schedule},
    snapshot::{OverQuota, PodInfo, QuotaLedger, Workload},
};

/// How many further replicas of each workload to try, so that a question about many stays quick.
pub(super) fn most_to_try(workloads: usize) -> usize {
    (2000 / workloads.max(1)).clamp(5, 1000)
}

/// Why one more replica does not fit.
pub(super) enum Limit {
    /// With the reason on the closest node, and what most nodes have run out of.
    Nodes {
        why: String,
        scarce: String,
    },
    Quota(OverQuota),
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Nodes { why, .. } => f.write_str(why),
            Self::Quota(why) => why.fmt(f),
        }
    }
}

/// Places the replicas with these numbers in turn. Gives how many fit, and why the next does not.
pub(super) fn fill(
    workload: &Workload,
    numbers: std::ops::Range<usize>,
    state: &mut ClusterState,
    ledger: &mut QuotaLedger,
    api_server: &ApiServer,
) -> (usize, Option<Limit>) {
    let (snapshot, all) = (state.snapshot, numbers.len());
    let first = snapshot.new_pod(workload, numbers.start);
    for (placed, number) in numbers.enumerate() {
        let numbered =
            (workload.id.kind == Kind::StatefulSet).then(|| snapshot.new_pod(workload, number));
        let Ok((pod, _)) = api_server.create(numbered.as_ref().unwrap_or(&first), None) else {
            break;
        };
        if let Err(why) = ledger.admit(&pod) {
            return (placed, Some(Limit::Quota(why)));
        }
        match schedule(pod, state) {
            Replacement::Placed(pod, node) => state.place(*pod, node),
            Replacement::Unschedulable(pod, why) => {
                return (placed, Some(Limit::Nodes { why, scarce: scarcest(&pod, state) }));
            }
            Replacement::CannotRunOnNode(_) | Replacement::Refused(_) => {}
        }
    }
    (all, None)
}

/// What most of the nodes that would take a pod, if they had no others, have run out of.
fn scarcest(pod: &PodInfo, state: &ClusterState) -> String {
    let domains = |key: &str| {
        if key == HOSTNAME_LABEL { "nodes".to_owned() } else { format!("values of {key}") }
    };
    let scarce = |reason: &Reason| match reason {
        Reason::Device { problem: DeviceProblem::Taken { class, .. }, .. } => {
            Some(format!("devices of DeviceClass {class}"))
        }
        _ if !reason.is_due_to_pods() => None,
        Reason::Insufficient { resource, .. } if resource.name() == "pods" => {
            Some("the nodes' limit on pods".to_owned())
        }
        Reason::Insufficient { resource, .. } => Some(resource.to_string()),
        Reason::Port { port, .. } => Some(format!("nodes with host port {port} free")),
        Reason::AntiAffinity { term, .. } | Reason::ExistingAntiAffinity { term, .. } => {
            Some(format!("{} that anti-affinity allows", domains(&term.topology_key)))
        }
        Reason::Skew(skew) => {
            Some(format!("{} that the spread constraint allows", domains(skew.key)))
        }
        _ => Some("volumes".to_owned()),
    };
    let filters = PreFilterState::new(pod, state);
    let mut tally: BTreeMap<String, usize> = BTreeMap::new();
    for node in state.nodes() {
        let mut all = filters
            .reasons(node)
            .iter()
            .map(scarce)
            .collect::<Option<Vec<_>>>()
            .unwrap_or_default();
        all.dedup();
        for what in all {
            *tally.entry(what).or_default() += 1;
        }
    }
    tally
        .into_iter()
        .rev()
        .max_by_key(|it| it.1)
        .map_or("nodes that meet its requirements".to_owned(), |it| it.0)
}

/// Says how many more replicas fit.
pub(super) fn add_to(explanation: &mut Explanation, replicas: usize, limit: Option<&Limit>) {
    let limited_by = limit.map(|limit| match limit {
        Limit::Nodes { scarce, .. } => scarce.clone(),
        Limit::Quota(OverQuota::Exceeded { quota, short }) if let Some(first) = short.first() => {
            format!("{} in ResourceQuota {quota}", first.name)
        }
        Limit::Quota(OverQuota::Exceeded { quota, .. } | OverQuota::Unset { quota, .. }) => {
            format!("ResourceQuota {quota}")
        }
    });
    let more = count(replicas, "more replica");
    let message = match &limited_by {
        None => format!("There is room for at least {more}."),
        Some(what) if replicas == 0 => {
            format!("There is room for no more replicas. What has run out: {what}.")
        }
        Some(what) => format!("There is room for {more}. What runs out first: {what}."),
    };
    explanation.note(Topic::Remark, message);
    explanation.headroom = Some(Headroom { replicas, limited_by });
}
