//! `TaintToleration`: every NoSchedule and NoExecute taint must be tolerated.

use super::{Filter, Pod, Reason};

pub(super) fn prepare(pod: &Pod) -> Filter<'_> {
    let tolerations = pod.tolerations();
    Box::new(move |node, reasons| {
        let untolerated = node.node.barriers.iter().filter(|it| !it.is_tolerated_by(tolerations));
        reasons.extend(untolerated.map(Reason::Taint));
    })
}
