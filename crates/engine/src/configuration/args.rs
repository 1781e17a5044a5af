//! The arguments of the built-in plugins.

use k8s_openapi::api::core::v1::{NodeAffinity, TopologySpreadConstraint};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Log, plugins::BuiltIn};
use crate::field_path::FieldPath;

/// How NodeResourcesFit scores a node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub(super) enum Strategy {
    #[default]
    LeastAllocated,
    MostAllocated,
    RequestedToCapacityRatio,
}

#[derive(Debug, Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default, expecting = "an object")]
pub(super) struct Scoring {
    #[serde(rename = "type")]
    strategy: Option<Strategy>,
    resources: Vec<Resource>,
    requested_to_capacity_ratio: Curve,
}

/// The arguments of the plugins and priorities that became strategies.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, expecting = "an object")]
pub(super) struct OldScoring {
    shape: Vec<CurvePoint>,
    resources: Vec<Resource>,
}

impl OldScoring {
    pub(super) fn with(self, strategy: Strategy) -> Scoring {
        let Self { shape, resources } = self;
        Scoring {
            strategy: Some(strategy),
            resources,
            requested_to_capacity_ratio: Curve { shape },
        }
    }
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, expecting = "an object with a name and a weight")]
struct Resource {
    name: String,
    weight: Option<i64>,
}

#[derive(Debug, Default, Deserialize, Serialize)]
#[serde(default, expecting = "an object with a shape")]
struct Curve {
    shape: Vec<CurvePoint>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, expecting = "an object with a utilization and a score")]
struct CurvePoint {
    utilization: i32,
    score: i32,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
struct Fit {
    ignored_resources: Vec<String>,
    ignored_resource_groups: Vec<String>,
    scoring_strategy: Option<Scoring>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct Balance {
    resources: Vec<Resource>,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct PodAffinity {
    hard_pod_affinity_weight: Option<i32>,
    ignore_preferred_terms_of_existing_pods: Option<bool>,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Affinity {
    added_affinity: Option<NodeAffinity>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
struct Spread {
    default_constraints: Vec<TopologySpreadConstraint>,
    defaulting_type: Option<Defaulting>,
}

/// Where PodTopologySpread's default constraints come from.
#[derive(PartialEq, Deserialize, Serialize)]
pub(super) enum Defaulting {
    System,
    List,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
struct Binding {
    bind_timeout_seconds: Option<u32>,
    shape: Vec<CurvePoint>,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Preemption {
    min_candidate_nodes_percentage: Option<i32>,
    min_candidate_nodes_absolute: Option<u32>,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Devices {
    filter_timeout: Option<String>,
}

#[derive(Deserialize, Serialize)]
struct Nothing {}

/// Checks one plugin's arguments.
pub(super) fn check(plugin: BuiltIn, args: &Map<String, Value>, at: &FieldPath, log: &mut Log) {
    let own = args.clone().into_iter().filter(|(key, _)| key != "apiVersion" && key != "kind");
    let args = &Value::Object(own.collect());
    match plugin {
        BuiltIn::NodeResourcesFit => {
            if let Some(scoring) = log.read::<Fit>(args, at).and_then(|it| it.scoring_strategy) {
                check_scoring(&scoring, &at.key("scoringStrategy"), log);
            }
        }
        BuiltIn::InterPodAffinity => {
            let weight =
                log.read::<PodAffinity>(args, at).and_then(|it| it.hard_pod_affinity_weight);
            log.within(weight, 0..=100, &at.key("hardPodAffinityWeight"));
        }
        BuiltIn::PodTopologySpread => {
            let spread = log.read::<Spread>(args, at).unwrap_or_default();
            log.require(
                spread.default_constraints.is_empty()
                    || spread.defaulting_type == Some(Defaulting::List),
                &at.key("defaultingType"),
                "must be List when there are defaultConstraints",
            );
        }
        BuiltIn::DefaultPreemption => {
            let part =
                log.read::<Preemption>(args, at).and_then(|it| it.min_candidate_nodes_percentage);
            log.within(part, 0..=100, &at.key("minCandidateNodesPercentage"));
        }
        BuiltIn::NodeResourcesBalancedAllocation => drop(log.read::<Balance>(args, at)),
        BuiltIn::NodeAffinity => drop(log.read::<Affinity>(args, at)),
        BuiltIn::VolumeBinding => drop(log.read::<Binding>(args, at)),
        BuiltIn::DynamicResources => drop(log.read::<Devices>(args, at)),
        _ => drop(log.read::<Nothing>(args, at)),
    }
}

fn check_scoring(scoring: &Scoring, at: &FieldPath, log: &mut Log) {
    log.require(
        scoring.strategy.is_some(),
        &at.key("type"),
        "must be set, such as to MostAllocated",
    );
    for (index, resource) in scoring.resources.iter().enumerate() {
        log.within(resource.weight, 0..=100, &at.key("resources").index(index).key("weight"));
    }
    let (shape, at) = (
        &scoring.requested_to_capacity_ratio.shape,
        at.key("requestedToCapacityRatio").key("shape"),
    );
    let is_used = scoring.strategy == Some(Strategy::RequestedToCapacityRatio);
    log.require(!is_used || !shape.is_empty(), &at, "must be given with RequestedToCapacityRatio");
    log.require(
        shape.is_sorted_by(|a, b| a.utilization < b.utilization),
        &at,
        "must be in rising order of utilization",
    );
    for (index, point) in shape.iter().enumerate() {
        log.within(Some(point.utilization), 0..=100, &at.index(index).key("utilization"));
        log.within(Some(point.score), 0..=10, &at.index(index).key("score"));
    }
}
