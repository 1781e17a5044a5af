//! Whether a change to its node makes a pod leave at once.

use std::fmt;

use super::keeper::Changed;
use crate::{
    node::Mark,
    replacement::daemon_template,
    snapshot::{Node, Pod, Snapshot},
};

/// Why a pod leaves.
pub(super) enum Departure<'a> {
    NodeDeleted,
    /// After this many seconds.
    Taint(&'a Mark, i64),
    /// Its DaemonSet's template does not tolerate this taint, or does not select the node.
    Unwanted(Option<&'a Mark>),
    /// The only one that honours budgets.
    Drain,
}

impl fmt::Display for Departure<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NodeDeleted => f.write_str("it goes with its node"),
            Self::Taint(taint, ..=0) => write!(f, "the taint {taint} evicts it at once"),
            Self::Taint(taint, seconds) => {
                write!(f, "the taint {taint} evicts it after {seconds}s")
            }
            Self::Unwanted(Some(taint)) => {
                write!(f, "its DaemonSet deletes it, as the template does not tolerate {taint}")
            }
            Self::Unwanted(None) => {
                f.write_str("its DaemonSet deletes it, as the template no longer selects the node")
            }
            Self::Drain => f.write_str("the drain evicts it"),
        }
    }
}

pub(super) fn of<'a>(
    pod: &Pod,
    before: &Node,
    changed: &'a Changed,
    snapshot: &Snapshot,
) -> Option<Departure<'a>> {
    if changed.is_deleted {
        return Some(Departure::NodeDeleted);
    }
    let after = &*changed.after;
    let new_taints =
        || after.barriers.iter().filter(|it| it.evicts() && !before.barriers.contains(it));
    let patience = |taint: &Mark| {
        taint.first_match(pod.tolerations()).map_or(Some(0), |it| it.toleration_seconds)
    };
    let soonest = new_taints().filter_map(|taint| Some((patience(taint)?, taint))).min();
    let tainted = soonest.map(|(seconds, taint)| Departure::Taint(taint, seconds));
    if !pod.is_daemon() {
        return tainted.or(changed.is_drained.then_some(Departure::Drain));
    }
    let template = daemon_template(&snapshot.successor(pod));
    let deselected = template.spec.nodes.matches(before) && !template.spec.nodes.matches(after);
    let untolerated = new_taints().find(|it| !it.is_tolerated_by(template.tolerations()));
    match tainted {
        Some(Departure::Taint(_, ..=0)) => tainted,
        _ if deselected || untolerated.is_some() => Some(Departure::Unwanted(untolerated)),
        _ => tainted,
    }
}
