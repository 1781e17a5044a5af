//! How many pods the workloads among the files have, for checking budgets against them.

use std::collections::BTreeMap;

use berth_core::{
    eviction::DisruptionBudget,
    model::{kind::Kind, selector::Labels},
};
use serde::Deserialize;

use crate::Object;

/// By namespace, the labels of each workload's pods with the fewest that it has.
pub(super) struct Replicas<'a>(BTreeMap<&'a str, Vec<(Labels, u64)>>);

impl<'a> Replicas<'a> {
    pub(super) fn new(objects: &[Object<'a>], default_namespace: &'a str) -> Self {
        let namespace = |it: &Object<'a>| {
            it.value["metadata"]["namespace"].as_str().unwrap_or(default_namespace)
        };
        let autoscalers =
            objects.iter().filter(|it| it.is("autoscaling", "HorizontalPodAutoscaler"));
        let minimums: BTreeMap<_, _> = autoscalers
            .map(|it| {
                let (spec, target) = (&it.value["spec"], &it.value["spec"]["scaleTargetRef"]);
                let key = (namespace(it), target["kind"].as_str(), target["name"].as_str());
                (key, spec["minReplicas"].as_u64().unwrap_or(1))
            })
            .collect();

        let mut all = BTreeMap::<_, Vec<_>>::new();
        for object in objects {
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
            if !is_scaled || object.value["metadata"]["ownerReferences"].is_array() {
                continue;
            }
            let spec = &object.value["spec"];
            let Ok(labels) = Labels::deserialize(&spec["template"]["metadata"]["labels"]) else {
                continue;
            };
            let minimum =
                minimums.get(&(namespace(object), Some(object.kind), Some(object.name())));
            let replicas = minimum.copied().or(spec["replicas"].as_u64()).unwrap_or(1);
            all.entry(namespace(object)).or_default().push((labels, replicas));
        }
        Self(all)
    }

    pub(super) fn selected_by(&self, budget: &DisruptionBudget, namespace: &str) -> u64 {
        let selected = self
            .0
            .get(namespace)
            .into_iter()
            .flatten()
            .filter(|(labels, _)| budget.selects(labels));
        selected.map(|(_, replicas)| *replicas).fold(0, u64::saturating_add)
    }
}
