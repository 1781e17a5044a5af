//! What emptying nodes takes: a step for each pod, and a verdict for each workload and each node.

mod verdict;

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use berth_core::model::kind::Kind;
use k8s_openapi::jiff::Timestamp;
use serde::Serialize;

use crate::{
    apiserver::ApiServer,
    audit::Subject,
    evict::{
        Action, EvictionStep, Obstacle, Settings, Stage, choice::Chooser,
        safety_checks::SafetyChecks,
    },
    filters::{ClusterState, note_unmodelled},
    longhorn,
    snapshot::{NotChecked, PodInfo, Snapshot},
    surge,
};

pub use verdict::{Reason, Verdict, WorkloadVerdict};

/// Whether the nodes are emptied at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// They all stay cordoned, so no pod may go to another of them.
    Together,
    /// Each is uncordoned before the next is begun.
    OneByOne,
}

/// Whether a node can be emptied.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Outlook {
    /// It can.
    Ready,
    /// It can once some workload or budget is healthy again.
    Waiting,
    /// Something has to be changed or allowed first.
    Blocked,
}

/// One node of a drain.
#[derive(Debug, Serialize)]
pub struct NodeDrain {
    /// Its name.
    pub name: String,
    /// Whether it can be emptied.
    pub outlook: Outlook,
    /// One for each pod that has to leave, in order.
    pub steps: Vec<EvictionStep>,
}

/// The outcome of [`drain`].
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Drain {
    /// In the order that they were named.
    pub nodes: Vec<NodeDrain>,
    /// The worst first.
    pub workloads: Vec<WorkloadVerdict>,
    /// Commands for the user, where Longhorn keeps data on a node.
    pub storage_steps: Vec<String>,
    /// What could not be taken into account.
    pub not_checked: NotChecked,
}

/// Whether a pod has to leave its node in a drain. Like kubectl, Berth leaves a node's own pods.
pub fn must_leave(pod: &PodInfo) -> bool {
    pod.is_active() && !pod.is_daemon() && !pod.is_mirror()
}

/// Whether a pod that had to leave is still stopping.
pub fn is_stopping(pod: &PodInfo) -> bool {
    pod.is_terminating() && !pod.is_daemon() && !pod.is_mirror()
}

/// Decides how to empty the nodes with these names. Replacements compete for room, as in a plan.
pub fn drain(
    snapshot: &Snapshot,
    names: &[String],
    order: Order,
    settings: &Settings,
    now: Timestamp,
) -> Drain {
    let api_server = ApiServer::current(snapshot);
    let checks = SafetyChecks { settings, api_server: &api_server, cluster: snapshot, now };
    let mut planner = Planner {
        chooser: Chooser::new(checks, ClusterState::new(snapshot), BTreeSet::new()),
        without_flags: settings.without_flags(),
        reasons: BTreeMap::new(),
        drain: Drain::default(),
    };
    let notes = &mut planner.drain.not_checked;
    snapshot.note_basic_gaps(notes);
    snapshot.note_drain_gap(notes);
    snapshot.note_replacement_gaps(notes);
    snapshot.note_local_volume_gap(notes);
    snapshot.note_gaps("PodDisruptionBudgets", &[Kind::PodDisruptionBudget], notes);
    notes.require(snapshot, &[Kind::Pod, Kind::ClusterPlacement, Kind::Deployment], None);
    if snapshot.needs_in(None).storage {
        snapshot.note_gaps("volumes", Kind::STORAGE, notes);
    }

    let state = &mut planner.chooser.state;
    let indices: Vec<_> = names.iter().filter_map(|name| Some(state.node(name)?.index)).collect();
    if order == Order::Together {
        for index in &indices {
            state.cordon(*index);
        }
    }
    for index in indices {
        let state = &mut planner.chooser.state;
        let uncordoned = state.cordon(index);
        let checkpoint = state.checkpoint();
        let node = planner.node(index);
        let state = &mut planner.chooser.state;
        if order == Order::OneByOne || node.outlook == Outlook::Blocked {
            state.roll_back(checkpoint);
            for step in node.steps.iter().filter(|it| !matches!(it.action, Action::Skip)) {
                state.add(&step.pod);
            }
        }
        state.replace_node(index, uncordoned);
        planner.drain.nodes.push(node);
    }
    Drain { workloads: verdict::by_workload(planner.reasons), ..planner.drain }
}

struct Planner<'a> {
    chooser: Chooser<'a>,
    without_flags: Settings,
    reasons: BTreeMap<Subject, Vec<Reason>>,
    drain: Drain,
}

impl Planner<'_> {
    fn node(&mut self, index: usize) -> NodeDrain {
        let node = &self.chooser.state.nodes()[index];
        let name = node.node.name().to_owned();
        // A spare pod has its own move to see to it, and a planned one does not exist yet.
        let is_stored =
            |pod: &&Arc<PodInfo>| must_leave(pod) && !pod.is_spare() && !pod.is_planned();
        let mut pods: Vec<_> = node.pods.iter().filter(is_stored).cloned().collect();
        pods.sort_by_key(|pod| (Stage::in_drain(pod), Reverse(pod.priority())));

        let storage = pods.iter().filter(|pod| Stage::in_drain(pod) == Stage::Storage);
        for namespace in storage.map(|pod| &pod.namespace).collect::<BTreeSet<_>>() {
            self.drain.storage_steps.extend(longhorn::steps_before(namespace, &name));
        }
        let (steps, outlooks): (Vec<_>, Vec<_>) = pods.iter().map(|pod| self.pod(pod)).unzip();
        NodeDrain { name, outlook: outlooks.into_iter().max().unwrap_or(Outlook::Ready), steps }
    }

    fn pod(&mut self, pod: &Arc<PodInfo>) -> (EvictionStep, Outlook) {
        let stage = Stage::in_drain(pod);
        let subject = Subject::of(pod, self.chooser.state.snapshot);
        note_unmodelled(pod, &self.chooser.state, &mut self.drain.not_checked);
        self.chooser.checks.api_server.note_unknowns(pod, &mut self.drain.not_checked);

        let route = self.chooser.route(pod, stage);
        let checks = &self.chooser.checks;
        if route.no_surge.is_none() {
            surge::note_gaps(checks.cluster, &mut self.drain.not_checked);
        }
        let strict = SafetyChecks { settings: &self.without_flags, ..*checks };
        let mut allowed = strict.obstacles(pod, stage, route.would_surge, &[]);
        allowed.retain(|it| it.has_flag() && !route.obstacles.contains(it));

        let reason =
            |it: &Obstacle, is_allowed| Reason::new(it, is_allowed, route.no_surge.as_ref());
        let standing = route.obstacles.iter().map(|it| reason(it, false));
        let mut reasons: Vec<_> =
            standing.chain(allowed.iter().map(|it| reason(it, true))).collect();
        if reasons.is_empty() {
            reasons.push(Reason::safe(pod, route.no_surge.as_ref()));
        }
        let outlook = route.obstacles.iter().map(outlook).max().unwrap_or(Outlook::Ready);
        let action = match outlook {
            Outlook::Blocked => Action::Skip,
            _ => Action::Evict { surge: route.no_surge.is_none() },
        };
        reasons.sort();
        let message = reasons.first().map(|it| it.message.clone()).unwrap_or_default();
        self.reasons.insert(subject.clone(), reasons);
        let step =
            EvictionStep { action, subject, message, stage, pod: pod.clone(), pools: Vec::new() };
        (step, outlook)
    }
}

/// A call ends by itself, and an operator lifts its budget only once the node is cordoned. Whatever
/// else is temporary may yet last, so the node is left alone until it has passed.
fn outlook(obstacle: &Obstacle) -> Outlook {
    match obstacle {
        Obstacle::Busy(_) | Obstacle::BudgetLiftedLater { .. } => Outlook::Ready,
        _ if obstacle.is_temporary() => Outlook::Waiting,
        _ => Outlook::Blocked,
    }
}
