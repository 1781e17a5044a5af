//! `NodePorts`: no two pods on a node may hold the same host port.

use super::{Filter, PodInfo, Reason};

pub(super) fn prepare(pod: &PodInfo) -> Option<Filter<'_>> {
    let ports = Some(&pod.spec.ports).filter(|it| !it.is_empty())?;
    Some(Box::new(move |node, reasons| {
        for port in ports {
            let holder = node
                .pods_before(pod)
                .find(|it| it.spec.ports.iter().any(|it| it.clashes_with(port)));
            reasons.extend(holder.map(|holder| Reason::Port { port, holder }));
        }
    }))
}
