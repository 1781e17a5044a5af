//! How many pods the workloads among the files have, for checking budgets against them.

use std::collections::BTreeMap;

use berth_core::{
    eviction::DisruptionBudget,
    model::{kind::Kind, selector::Labels},
};
use serde::Deserialize;

use crate::Object;

/// A workload's kind and name.
type Target = (String, String);

/// Both are by namespace.
#[derive(Default)]
pub(super) struct Replicas {
    /// Each with the labels of its pods, and the number that it asks for.
    workloads: BTreeMap<String, Vec<(Target, Labels, u64)>>,
    /// The fewest that a HorizontalPodAutoscaler allows.
    minimums: BTreeMap<String, BTreeMap<Target, u64>>,
}

impl Replicas {
    pub(super) fn add(&mut self, object: &Object, default_namespace: &str) {
        let (namespace, spec) =
            (object.namespace().unwrap_or(default_namespace), &object.value["spec"]);
        if object.is("autoscaling", "HorizontalPodAutoscaler") {
            let text =
                |key: &str| spec["scaleTargetRef"][key].as_str().unwrap_or_default().to_owned();
            let minimum = spec["minReplicas"].as_u64().unwrap_or(1);
            self.minimums
                .entry(namespace.to_owned())
                .or_default()
                .insert((text("kind"), text("name")), minimum);
        }
        let is_scaled = matches!(
            Kind::of(object.api_version, object.kind),
            Some(
                Kind::Deployment
                    | Kind::StatefulSet
                    | Kind::ReplicaSet
                    | Kind::ReplicationController
            )
        );
        // A Deployment's ReplicaSets, as kubectl get prints them, have no pods besides its own.
        if is_scaled
            && !object.value["metadata"]["ownerReferences"].is_array()
            && let Ok(labels) = Labels::deserialize(&spec["template"]["metadata"]["labels"])
        {
            let target = (object.kind.to_owned(), object.name().to_owned());
            let replicas = spec["replicas"].as_u64().unwrap_or(1);
            self.workloads
                .entry(namespace.to_owned())
                .or_default()
                .push((target, labels, replicas));
        }
    }

    /// The fewest pods that a budget selects.
    pub(super) fn selected_by(&self, budget: &DisruptionBudget, namespace: &str) -> u64 {
        let minimum = |target| self.minimums.get(namespace)?.get(target);
        let all = self.workloads.get(namespace).into_iter().flatten();
        let selected = all.filter(|(_, labels, _)| budget.selects(labels));
        selected
            .map(|(target, _, replicas)| *minimum(target).unwrap_or(replicas))
            .fold(0, u64::saturating_add)
    }
}
