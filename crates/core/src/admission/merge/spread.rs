//! Topology spread constraints: added unless the pod has one of the same kind.

use k8s_openapi::{
    api::core::v1::TopologySpreadConstraint, apimachinery::pkg::apis::meta::v1::LabelSelector,
};

use super::Merger;
use crate::{
    admission::outcome::WarningReason,
    model::{pod::PodSpec, selector::Labels},
};

const JOB_NAME: &str = "batch.kubernetes.io/job-name";

/// Labels that are added to tell a workload's pods, revisions or runs apart.
const GENERATED_LABELS: [&str; 11] = [
    berth_api::names::REPLACES_LABEL,
    "apps.kubernetes.io/pod-index",
    "batch.kubernetes.io/controller-uid",
    "batch.kubernetes.io/job-completion-index",
    JOB_NAME,
    "controller-revision-hash",
    "controller-uid",
    "job-name",
    "pod-template-generation",
    "pod-template-hash",
    "statefulset.kubernetes.io/pod-name",
];

pub(super) fn apply(merger: &mut Merger, spec: &mut PodSpec, labels: &Labels) {
    for &profile in merger.profiles {
        for wanted in &profile.settings.topology_spread_constraints {
            let topology_key = wanted.topology_key.clone();
            // The API server allows one constraint for each such pair.
            let taken = spec.topology_spread_constraints.iter().flatten().find(|own| {
                own.topology_key == wanted.topology_key
                    && own.when_unsatisfiable == wanted.when_unsatisfiable
            });
            if let Some(own) = taken {
                if (own.max_skew, own.min_domains) != (wanted.max_skew, wanted.min_domains) {
                    merger.warn(profile, WarningReason::SpreadTaken { topology_key });
                }
            } else if let Some(constraint) = with_defaults(wanted, labels) {
                spec.topology_spread_constraints.get_or_insert_default().push(constraint);
                merger.changed(profile);
            } else {
                merger.warn(profile, WarningReason::SpreadWithoutLabels { topology_key });
            }
        }
    }
}

fn with_defaults(
    wanted: &TopologySpreadConstraint,
    labels: &Labels,
) -> Option<TopologySpreadConstraint> {
    let mut constraint = wanted.clone();
    // Otherwise a tainted node counts as an empty domain that the pod can never fill.
    constraint.node_taints_policy.get_or_insert_with(|| "Honor".to_owned());
    if constraint.label_selector.is_none() {
        let mut workload = workload_labels(labels)?;
        // The API server refuses a key that is in both.
        workload.retain(|key, _| !wanted.match_label_keys.iter().flatten().any(|it| it == key));
        constraint.label_selector =
            Some(LabelSelector { match_labels: Some(workload), match_expressions: None });
    }
    Some(constraint)
}

/// The labels that all pods of the workload share.
fn workload_labels(labels: &Labels) -> Option<Labels> {
    let mut shared = labels.clone();
    shared.retain(|key, _| !GENERATED_LABELS.contains(&key.as_str()));
    if shared.is_empty() {
        // A Job is the only workload whose template may have no labels.
        shared.insert(JOB_NAME.to_owned(), labels.get(JOB_NAME)?.clone());
    }
    Some(shared)
}
