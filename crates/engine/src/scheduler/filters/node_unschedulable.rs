//! `NodeUnschedulable`: a cordon works like a taint, even before the node has been given that taint.

use super::{Filter, Pod, Reason};
use crate::node::Mark;

pub(super) fn prepare(pod: &Pod) -> Option<Filter<'_>> {
    if Mark::cordon().is_tolerated_by(pod.tolerations()) {
        return None;
    }
    Some(Box::new(|node, reasons| {
        if node.node.marks.is_cordoned() {
            reasons.push(Reason::Cordoned);
        }
    }))
}
