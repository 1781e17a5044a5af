//! Opening the control plane to workloads, and closing it.

use berth_api::{
    cluster::{Door, Schedulable},
    pool::{CONTROL_PLANE_ROLES, Effect},
};

use super::{Issue, Mark, Node, Owner, Report, draft::Draft};
use crate::catalog::Policies;

const WORKER_ROLE: &str = "node-role.kubernetes.io/worker";
const NO_LOAD_BALANCERS: &str = "node.kubernetes.io/exclude-from-external-load-balancers";

fn worker_label() -> Mark {
    Mark::valueless(WORKER_ROLE, None)
}

fn role_taints() -> [Mark; 2] {
    CONTROL_PLANE_ROLES.map(|role| Mark::valueless(role, Some(Effect::NoSchedule)))
}

/// Every mark that opening or closing the control plane can touch.
pub(crate) fn marks() -> impl Iterator<Item = Mark> {
    role_taints().into_iter().chain([worker_label()])
}

/// Whether this is in the slot of one of [`marks`].
pub(crate) fn is_role(mark: &Mark) -> bool {
    marks().any(|it| it.is_in_slot_of(mark))
}

/// The role that marks a control-plane node, the current name first.
pub(super) fn role(node: &Node) -> Option<&'static str> {
    CONTROL_PLANE_ROLES.into_iter().find(|role| node.labels().contains_key(*role))
}

/// The nodes that take ordinary pods.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Workers {
    /// How many exist.
    pub count: usize,
    /// Whether any is Ready.
    pub any_ready: bool,
}

impl Workers {
    /// Counts the nodes outside the control plane that no lasting taint sets aside, or is about to.
    pub fn among<'a>(nodes: impl IntoIterator<Item = &'a Node>, policies: &Policies) -> Self {
        let is_worker = |node: &&Node| {
            let is_claimed = || {
                let labels = node.own_labels(policies);
                let mut pools = policies.pools.values().filter_map(|pool| pool.managed());
                pools.any(|pool| pool.barriers().next().is_some() && pool.selector.matches(&labels))
            };
            role(node).is_none() && node.barriers().iter().all(Mark::is_lifecycle) && !is_claimed()
        };
        let mut workers = Self::default();
        for node in nodes.into_iter().filter(is_worker) {
            workers.count += 1;
            workers.any_ready |= node.is_ready;
        }
        workers
    }
}

/// How to keep the control plane, or `None` to leave it as it is.
///
/// It closes once a worker is Ready, and opens only when none exists. In between it stays as it
/// was, so that an outage of the workers never floods it.
pub fn door(
    schedulable: Option<Schedulable>,
    workers: Workers,
    previous: Option<Door>,
) -> Option<Door> {
    match schedulable? {
        Schedulable::Always => Some(Door::Open),
        Schedulable::Never => Some(Door::Closed),
        Schedulable::WhenNoWorkers if workers.any_ready => Some(Door::Closed),
        Schedulable::WhenNoWorkers if workers.count == 0 => Some(Door::Open),
        Schedulable::WhenNoWorkers => previous,
    }
}

/// Sets the taint and the label, each apart from the other, since either may have been changed alone.
pub(super) fn keep<'a>(
    draft: &mut Draft<'a>,
    owner: &'a Owner,
    door: Door,
    role: &str,
    report: &mut Report,
) {
    if !marks().all(|mark| owner.lists(&mark)) {
        report.is_pending = true;
        return;
    }
    let taints: Vec<_> = role_taints().iter().filter_map(|it| draft.node.occupant(it)).collect();
    let label = draft.node.occupant(&worker_label());
    // What was taken off goes back exactly as it was.
    let (earlier_taints, earlier_label): (Vec<_>, Vec<_>) =
        draft.removed_by(owner).into_iter().partition(Mark::repels);
    let or = |earlier: Vec<Mark>, usual| if earlier.is_empty() { vec![usual] } else { earlier };
    let (remove, add) = match door {
        Door::Open => (taints, label.is_none().then(|| or(earlier_label, worker_label()))),
        Door::Closed => {
            let usual = Mark::valueless(role, Some(Effect::NoSchedule));
            (Vec::from_iter(label), taints.is_empty().then(|| or(earlier_taints, usual)))
        }
    };
    for mark in &remove {
        draft.remove(owner, mark);
    }
    for mark in add.iter().flatten() {
        draft.add(owner, mark);
    }
}

/// What still stands between an open control-plane node and its workloads. It is not Berth's to remove.
pub(super) fn obstacles(node: &Node) -> impl Iterator<Item = Issue> {
    let label =
        node.occupant(&Mark::valueless(NO_LOAD_BALANCERS, None)).map(Issue::NoLoadBalancers);
    node.barriers().into_iter().filter(|it| !is_role(it)).map(Issue::OtherTaint).chain(label)
}
