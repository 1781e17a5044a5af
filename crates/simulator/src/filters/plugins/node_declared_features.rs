//! `NodeDeclaredFeatures`, from Kubernetes 1.36: the kubelet must have each feature that the pod uses.
//!
//! An earlier API server refuses or drops the fields that need one, so the version is not asked.

use super::{Filter, PodInfo, Reason};

pub(super) fn prepare(pod: &PodInfo) -> Option<Filter<'_>> {
    let needed: Vec<_> = pod.spec.written.node_features().collect();
    if needed.is_empty() {
        return None;
    }
    Some(Box::new(move |node, reasons| {
        let declared = &node.node.details.declared_features;
        let lacking = needed.iter().filter(|feature| !declared.iter().any(|it| it == *feature));
        reasons.extend(lacking.copied().map(Reason::FeatureMissing));
    }))
}
