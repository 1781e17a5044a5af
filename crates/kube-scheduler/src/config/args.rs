//! The arguments of the built-in plugins.

use berth_core::model::{
    field_path::FieldPath, node_terms::Term, release::Release, spec::is_label_key,
};
use k8s_openapi::api::core::v1::{NodeAffinity, TopologySpreadConstraint};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Consumer, Diagnostics, Format, plugins::BuiltIn};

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
    requested_to_capacity_ratio: Option<Curve>,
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
        let requested_to_capacity_ratio =
            (!self.shape.is_empty()).then_some(Curve { shape: self.shape });
        Scoring { strategy: Some(strategy), resources: self.resources, requested_to_capacity_ratio }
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
struct NodeResourcesFitArgs {
    ignored_resources: Vec<String>,
    ignored_resource_groups: Vec<String>,
    scoring_strategy: Option<Scoring>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct BalancedAllocationArgs {
    resources: Vec<Resource>,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct InterPodAffinityArgs {
    hard_pod_affinity_weight: Option<i32>,
    ignore_preferred_terms_of_existing_pods: Option<bool>,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct NodeAffinityArgs {
    added_affinity: Option<NodeAffinity>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
struct PodTopologySpreadArgs {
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
struct VolumeBindingArgs {
    bind_timeout_seconds: Option<u32>,
    shape: Vec<CurvePoint>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct DefaultPreemptionArgs {
    min_candidate_nodes_percentage: Option<i32>,
    min_candidate_nodes_absolute: Option<u32>,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct DynamicResourcesArgs {
    filter_timeout: Option<String>,
}

#[derive(Deserialize, Serialize)]
struct NoArgs {}

/// Checks one plugin's arguments.
pub(super) fn check(
    plugin: BuiltIn,
    args: &Map<String, Value>,
    at: &FieldPath,
    diagnostics: &mut Diagnostics,
) {
    check_type(plugin, args, at, diagnostics);
    let own = args.clone().into_iter().filter(|(key, _)| key != "apiVersion" && key != "kind");
    let args = &Value::Object(own.collect());
    match plugin {
        BuiltIn::NodeResourcesFit => {
            check_fit(&diagnostics.read(args, at).unwrap_or_default(), at, diagnostics);
        }
        BuiltIn::InterPodAffinity => {
            let affinity = diagnostics.read::<InterPodAffinityArgs>(args, at);
            let weight = affinity.and_then(|it| it.hard_pod_affinity_weight);
            diagnostics.within(weight, 0..=100, &at.key("hardPodAffinityWeight"));
        }
        BuiltIn::PodTopologySpread => {
            check_spread(&diagnostics.read(args, at).unwrap_or_default(), at, diagnostics);
        }
        BuiltIn::DefaultPreemption => {
            let preemption: DefaultPreemptionArgs = diagnostics.read(args, at).unwrap_or_default();
            let percentage = preemption.min_candidate_nodes_percentage;
            diagnostics.within(percentage, 0..=100, &at.key("minCandidateNodesPercentage"));
            diagnostics.require(
                percentage != Some(0) || preemption.min_candidate_nodes_absolute != Some(0),
                &at.key("minCandidateNodesAbsolute"),
                "must not be 0 when minCandidateNodesPercentage is 0 too; raise one of them",
            );
        }
        BuiltIn::NodeResourcesBalancedAllocation => {
            check_balance(&diagnostics.read(args, at).unwrap_or_default(), at, diagnostics);
        }
        BuiltIn::NodeAffinity => {
            let read = diagnostics.read::<NodeAffinityArgs>(args, at);
            if let Some(affinity) = read.and_then(|it| it.added_affinity) {
                check_affinity(&affinity, &at.key("addedAffinity"), diagnostics);
            }
        }
        BuiltIn::VolumeBinding => {
            let binding: VolumeBindingArgs = diagnostics.read(args, at).unwrap_or_default();
            check_shape(&binding.shape, &at.key("shape"), diagnostics);
            // A policy is checked by the scheduler itself, which knows its own feature gates.
            diagnostics.require(
                binding.shape.is_empty()
                    || diagnostics.consumer != Consumer::Scheduler
                    || diagnostics.release > Release::KNOWN,
                &at.key("shape"),
                "needs the feature gate StorageCapacityScoring, which is off by default; remove it",
            );
        }
        BuiltIn::DynamicResources => {
            let read = diagnostics.read::<DynamicResourcesArgs>(args, at);
            let timeout = read.and_then(|it| it.filter_timeout);
            diagnostics.duration(timeout.as_deref(), &at.key("filterTimeout"));
        }
        _ => drop(diagnostics.read::<NoArgs>(args, at)),
    }
}

fn check_type(
    plugin: BuiltIn,
    args: &Map<String, Value>,
    at: &FieldPath,
    diagnostics: &mut Diagnostics,
) {
    // Older forms named other types, and are rewritten.
    if diagnostics.format != Format::V1 {
        return;
    }
    for (key, right) in
        [("apiVersion", Format::V1.api_version()), ("kind", format!("{}Args", plugin.name()))]
    {
        let written = args.get(key).and_then(Value::as_str).filter(|it| !it.is_empty());
        diagnostics.require(
            written.is_none_or(|it| it == right),
            &at.key(key),
            format_args!("must be {right}"),
        );
    }
}

fn check_fit(fit: &NodeResourcesFitArgs, at: &FieldPath, diagnostics: &mut Diagnostics) {
    for (index, name) in fit.ignored_resources.iter().enumerate() {
        let at = at.key("ignoredResources").index(index);
        diagnostics.require(
            is_label_key(name),
            &at,
            "must be a resource's name, such as example.com/gpu",
        );
    }
    for (index, group) in fit.ignored_resource_groups.iter().enumerate() {
        diagnostics.require(
            is_label_key(group) && !group.contains('/'),
            &at.key("ignoredResourceGroups").index(index),
            "must be the part of a resource's name before the slash, such as example.com",
        );
    }
    if let Some(scoring) = &fit.scoring_strategy {
        check_scoring(scoring, &at.key("scoringStrategy"), diagnostics);
    }
}

fn check_balance(balance: &BalancedAllocationArgs, at: &FieldPath, diagnostics: &mut Diagnostics) {
    for (index, resource) in balance.resources.iter().enumerate() {
        let at = at.key("resources").index(index);
        diagnostics.require(
            matches!(resource.weight, None | Some(0 | 1)),
            &at.key("weight"),
            "must be 1",
        );
        if balance.resources.iter().take(index).any(|it| it.name == resource.name) {
            diagnostics.refuse(
                &at.key("name"),
                format_args!("{} is listed twice; remove one", resource.name),
            );
        }
    }
}

fn check_spread(spread: &PodTopologySpreadArgs, at: &FieldPath, diagnostics: &mut Diagnostics) {
    let all = &spread.default_constraints;
    diagnostics.require(
        all.is_empty() || spread.defaulting_type == Some(Defaulting::List),
        &at.key("defaultingType"),
        "must be List when there are defaultConstraints",
    );
    for (index, constraint) in all.iter().enumerate() {
        let at = at.key("defaultConstraints").index(index);
        let (key, action) = (&constraint.topology_key, constraint.when_unsatisfiable.as_str());
        diagnostics.within(Some(constraint.max_skew), 1..=i64::MAX, &at.key("maxSkew"));
        diagnostics.require(
            is_label_key(key),
            &at.key("topologyKey"),
            "must be the key of a node label",
        );
        diagnostics.require(
            ["DoNotSchedule", "ScheduleAnyway"].contains(&action),
            &at.key("whenUnsatisfiable"),
            "must be DoNotSchedule or ScheduleAnyway",
        );
        diagnostics.require(
            constraint.label_selector.is_none(),
            &at.key("labelSelector"),
            "must not be set, as the scheduler works it out for each pod; remove it",
        );
        if all
            .iter()
            .take(index)
            .any(|it| it.topology_key == *key && it.when_unsatisfiable == action)
        {
            diagnostics
                .refuse(&at, format_args!("there are two for {key} and {action}; remove one"));
        }
    }
}

fn check_affinity(affinity: &NodeAffinity, at: &FieldPath, diagnostics: &mut Diagnostics) {
    let required = affinity.required_during_scheduling_ignored_during_execution.iter();
    let required =
        required.flat_map(|it| &it.node_selector_terms).enumerate().map(|(index, term)| {
            (
                at.key("requiredDuringSchedulingIgnoredDuringExecution")
                    .key("nodeSelectorTerms")
                    .index(index),
                term,
            )
        });
    let preferred = affinity.preferred_during_scheduling_ignored_during_execution.iter().flatten();
    // The scheduler passes over a preference that has no weight.
    let preferred = preferred.enumerate().filter(|(_, it)| it.weight != 0).map(|(index, it)| {
        (at.key("preferredDuringSchedulingIgnoredDuringExecution").index(index), &it.preference)
    });
    for (at, written) in required.chain(preferred) {
        let term = Term::from(written);
        let mut keys = written.match_expressions.iter().flatten().map(|it| it.key.as_str());
        let mut fields = written.match_fields.iter().flatten();
        diagnostics.require(
            term.selector().is_none() || term.exact().is_some() && keys.all(is_label_key),
            &at,
            "has an expression that is not valid; use a label's key with In or NotIn and values, \
             Exists or DoesNotExist and none, or Gt or Lt and one number",
        );
        diagnostics.require(
            fields.all(|it| {
                ["In", "NotIn"].contains(&&*it.operator) && it.values.iter().flatten().count() == 1
            }),
            &at,
            "has matchFields that are not valid; use In or NotIn with one value",
        );
    }
}

fn check_scoring(scoring: &Scoring, at: &FieldPath, diagnostics: &mut Diagnostics) {
    if scoring.strategy.is_none() {
        diagnostics.refuse(&at.key("type"), "must be set, such as to MostAllocated");
    }
    for (index, resource) in scoring.resources.iter().enumerate() {
        let at = at.key("resources").index(index);
        diagnostics.within(resource.weight, 0..=100, &at.key("weight"));
    }
    let curve = scoring.requested_to_capacity_ratio.as_ref();
    let shape = curve.map_or(&[][..], |it| &it.shape);
    let at = at.key("requestedToCapacityRatio").key("shape");
    if scoring.strategy == Some(Strategy::RequestedToCapacityRatio) && shape.is_empty() {
        diagnostics.refuse(&at, "must be given with RequestedToCapacityRatio");
    } else if curve.is_some() && shape.is_empty() {
        diagnostics.refuse(&at, "must have a point; add one, or remove requestedToCapacityRatio");
    }
    check_shape(shape, &at, diagnostics);
}

fn check_shape(shape: &[CurvePoint], at: &FieldPath, diagnostics: &mut Diagnostics) {
    let is_rising = shape.is_sorted_by(|a, b| a.utilization < b.utilization);
    diagnostics.require(is_rising, at, "must be in rising order of utilization");
    for (index, point) in shape.iter().enumerate() {
        diagnostics.within(Some(point.utilization), 0..=100, &at.index(index).key("utilization"));
        diagnostics.within(Some(point.score), 0..=10, &at.index(index).key("score"));
    }
}
