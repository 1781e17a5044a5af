//! From a legacy Policy, with its predicates and priorities, to `v1`.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Extender, Log,
    args::{Defaulting, OldScoring, Strategy},
    model::{ALL, Profile, Settings},
    plugins::{BuiltIn, Point, USE_ADDED_AFFINITY, USE_POD_AFFINITY, USE_TAINTS},
    upgrade::strongest,
};
use crate::{
    field_path::FieldPath,
    words::{list, suggestion},
};

#[derive(Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
struct Policy {
    api_version: Option<String>,
    kind: Option<String>,
    /// When absent, the defaults apply. When empty, none do.
    predicates: Option<Vec<Rule>>,
    priorities: Option<Vec<Rule>>,
    extenders: Vec<Extender>,
    hard_pod_affinity_symmetric_weight: i32,
    always_check_all_predicates: bool,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default, expecting = "an object with a name")]
struct Rule {
    name: String,
    weight: Option<i32>,
    order: Option<i32>,
    argument: Argument,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", expecting = "an object")]
struct Argument {
    labels_presence: Option<Value>,
    label_preference: Option<Value>,
    service_affinity: Option<Value>,
    service_anti_affinity: Option<Value>,
    requested_to_capacity_ratio_arguments: Option<OldScoring>,
}

/// What a predicate or a priority is today.
#[derive(Clone, Copy)]
enum Today {
    Plugins(&'static [BuiltIn]),
    Strategy(Strategy),
    /// A taint, which is always heeded.
    Taint,
    Nothing(&'static str),
}

#[rustfmt::skip]
const PREDICATES: &[(&str, Today)] = {
    use BuiltIn as B;
    &[
        ("GeneralPredicates", Today::Plugins(&[B::NodeResourcesFit, B::NodePorts, B::NodeAffinity, B::NodeName])),
        ("PodFitsResources", Today::Plugins(&[B::NodeResourcesFit])),
        ("HostName", Today::Plugins(&[B::NodeName])),
        ("PodFitsHost", Today::Plugins(&[B::NodeName])),
        ("PodFitsHostPorts", Today::Plugins(&[B::NodePorts])),
        ("PodFitsPorts", Today::Plugins(&[B::NodePorts])),
        ("MatchNodeSelector", Today::Plugins(&[B::NodeAffinity])),
        ("PodToleratesNodeTaints", Today::Plugins(&[B::TaintToleration])),
        ("CheckNodeUnschedulable", Today::Plugins(&[B::NodeUnschedulable])),
        ("CheckVolumeBinding", Today::Plugins(&[B::VolumeBinding])),
        ("NoVolumeNodeConflict", Today::Plugins(&[B::VolumeBinding])),
        ("NoDiskConflict", Today::Plugins(&[B::VolumeRestrictions])),
        ("NoVolumeZoneConflict", Today::Plugins(&[B::VolumeZone])),
        ("MaxCSIVolumeCountPred", Today::Plugins(&[B::NodeVolumeLimits])),
        ("MaxEBSVolumeCount", Today::Plugins(&[B::NodeVolumeLimits])),
        ("MaxGCEPDVolumeCount", Today::Plugins(&[B::NodeVolumeLimits])),
        ("MaxAzureDiskVolumeCount", Today::Plugins(&[B::NodeVolumeLimits])),
        ("MaxCinderVolumeCount", Today::Plugins(&[B::NodeVolumeLimits])),
        ("MatchInterPodAffinity", Today::Plugins(&[B::InterPodAffinity])),
        ("EvenPodsSpread", Today::Plugins(&[B::PodTopologySpread])),
        ("CheckNodeMemoryPressure", Today::Taint),
        ("CheckNodeDiskPressure", Today::Taint),
        ("CheckNodePIDPressure", Today::Taint),
        ("CheckNodeCondition", Today::Taint),
        ("CheckNodeLabelPresence", Today::Nothing(USE_ADDED_AFFINITY)),
        ("CheckServiceAffinity", Today::Nothing(USE_POD_AFFINITY)),
    ]
};

#[rustfmt::skip]
const PRIORITIES: &[(&str, Today)] = {
    use BuiltIn as B;
    &[
        ("LeastRequestedPriority", Today::Strategy(Strategy::LeastAllocated)),
        ("MostRequestedPriority", Today::Strategy(Strategy::MostAllocated)),
        ("BalancedResourceAllocation", Today::Plugins(&[B::NodeResourcesBalancedAllocation])),
        ("ImageLocalityPriority", Today::Plugins(&[B::ImageLocality])),
        ("NodeAffinityPriority", Today::Plugins(&[B::NodeAffinity])),
        ("TaintTolerationPriority", Today::Plugins(&[B::TaintToleration])),
        ("InterPodAffinityPriority", Today::Plugins(&[B::InterPodAffinity])),
        ("EvenPodsSpreadPriority", Today::Plugins(&[B::PodTopologySpread])),
        ("SelectorSpreadPriority", Today::Plugins(&[B::PodTopologySpread])),
        ("ServiceSpreadingPriority", Today::Plugins(&[B::PodTopologySpread])),
        ("NodePreferAvoidPodsPriority", Today::Nothing(USE_TAINTS)),
        ("EqualPriority", Today::Nothing("it gave every node the same score")),
        ("ResourceLimitsPriority", Today::Nothing("set requests as well as limits")),
    ]
};

/// The filters that a Policy could not turn off, and the one that came after it.
const ALWAYS_ON: [BuiltIn; 3] =
    [BuiltIn::TaintToleration, BuiltIn::NodeUnschedulable, BuiltIn::DynamicResources];

pub(super) fn read(written: &Value, log: &mut Log) -> Option<Settings> {
    let mut written = written.clone();
    respell(&mut written);
    if let Some(extenders) = written.get_mut("extenders") {
        modernise_extenders(extenders);
    }
    let policy: Policy = log.read(&written, &FieldPath::default())?;
    let mut profile = Profile::default();
    if let Some(rules) = &policy.predicates {
        filters(rules, &mut profile, log);
    }
    if let Some(rules) = &policy.priorities {
        scores(rules, &mut profile, log);
    }
    let weight = policy.hard_pod_affinity_symmetric_weight;
    log.within(Some(weight), 0..=100, &FieldPath::of(&["hardPodAffinitySymmetricWeight"]));
    if (1..=100).contains(&weight) {
        profile.configure(BuiltIn::InterPodAffinity, "hardPodAffinityWeight", weight);
    }
    if policy.always_check_all_predicates {
        let message =
            "kube-scheduler stops at a node's first failure; berth explain shows them all";
        log.dropped(&FieldPath::of(&["alwaysCheckAllPredicates"]), message);
    }
    let mut settings = Settings::with(profile);
    settings.extenders = policy.extenders;
    Some(settings)
}

impl Rule {
    /// Finds what the rule is today, and reports it unless that is a plugin.
    fn today(&self, table: &[(&str, Today)], at: &FieldPath, log: &mut Log) -> Option<Today> {
        let Self { name, argument, .. } = self;
        let (today, subject) = match table.iter().find(|(known, _)| known == name) {
            Some((_, today)) => (*today, name.clone()),
            None => {
                if let Some((key, today)) = argument.today() {
                    (today, format!("{name}, which uses {key},"))
                } else {
                    let hint = suggestion(name, table.iter().map(|(known, _)| *known));
                    log.refuse(
                        at,
                        format_args!("kube-scheduler never had {name:?} in this list{hint}"),
                    );
                    return None;
                }
            }
        };
        match today {
            Today::Nothing(advice) => {
                log.dropped(at, format_args!("{subject} has no equivalent; {advice}"));
            }
            Today::Taint => {
                log.changed(at, format_args!("{subject} is now a taint, which is always heeded"));
            }
            Today::Plugins(_) | Today::Strategy(_) => {}
        }
        Some(today)
    }
}

impl Argument {
    fn today(&self) -> Option<(&'static str, Today)> {
        let ratio = Today::Strategy(Strategy::RequestedToCapacityRatio);
        let all = [
            (self.labels_presence.is_some(), "labelsPresence", Today::Nothing(USE_ADDED_AFFINITY)),
            (
                self.label_preference.is_some(),
                "labelPreference",
                Today::Nothing(USE_ADDED_AFFINITY),
            ),
            (self.service_affinity.is_some(), "serviceAffinity", Today::Nothing(USE_POD_AFFINITY)),
            (
                self.service_anti_affinity.is_some(),
                "serviceAntiAffinity",
                Today::Nothing(USE_POD_AFFINITY),
            ),
            (
                self.requested_to_capacity_ratio_arguments.is_some(),
                "requestedToCapacityRatioArguments",
                ratio,
            ),
        ];
        all.into_iter().find_map(|(is_set, key, today)| is_set.then_some((key, today)))
    }
}

fn filters(rules: &[Rule], profile: &mut Profile, log: &mut Log) {
    let (at, mut kept) = (FieldPath::of(&["predicates"]), ALWAYS_ON.to_vec());
    for (index, rule) in rules.iter().enumerate() {
        match rule.today(PREDICATES, &at.index(index), log) {
            Some(Today::Plugins(plugins)) => kept.extend(plugins),
            Some(Today::Strategy(_)) => log.refuse(&at.index(index), "belongs under priorities"),
            _ => {}
        }
    }
    let is_off = |it: &BuiltIn| it.points().contains(&Point::Filter) && !kept.contains(it);
    let off: Vec<_> = BuiltIn::ALL.iter().copied().filter(is_off).collect();
    for plugin in &off {
        let is_scoring = |it: &&Point| matches!(it, Point::PreScore | Point::Score);
        for point in plugin.points().iter().filter(|it| !is_scoring(it)) {
            profile.at(point.clone()).disable(plugin.name());
        }
    }
    if !off.is_empty() {
        let names = list(off.iter().map(|it| it.name()), usize::MAX);
        log.changed(&at, format_args!("no predicate stands for {names}, so pods are not filtered by that; remove the whole list to have every filter"));
    }
}

fn scores(rules: &[Rule], profile: &mut Profile, log: &mut Log) {
    let (at, mut strategies) = (FieldPath::of(&["priorities"]), Vec::new());
    let score = profile.at(Point::Score);
    score.disable(ALL);
    for (index, rule) in rules.iter().enumerate() {
        let weight = rule.weight.unwrap_or_default();
        log.within(Some(weight), 1..=i64::MAX, &at.index(index).key("weight"));
        match rule.today(PRIORITIES, &at.index(index), log) {
            Some(Today::Plugins(plugins)) => {
                for plugin in plugins {
                    score.enable(plugin.name(), Some(weight));
                }
            }
            Some(Today::Strategy(strategy)) => {
                score.enable(BuiltIn::NodeResourcesFit.name(), Some(weight));
                strategies.push((strategy, weight));
            }
            _ => {}
        }
    }
    if let Some(strategy) = strongest(&strategies, &at, log) {
        let curve =
            rules.iter().find_map(|it| it.argument.requested_to_capacity_ratio_arguments.clone());
        let scoring =
            curve.filter(|_| strategy == Strategy::RequestedToCapacityRatio).unwrap_or_default();
        profile.configure(BuiltIn::NodeResourcesFit, "scoringStrategy", scoring.with(strategy));
    }
    // It heeded only the pod's own constraints. The built-in ones do the job of the other two.
    let has = |name: &str| rules.iter().any(|it| it.name == name);
    if has("EvenPodsSpreadPriority")
        && !has("SelectorSpreadPriority")
        && !has("ServiceSpreadingPriority")
    {
        profile.configure(BuiltIn::PodTopologySpread, "defaultingType", Defaulting::List);
    }
}

/// Corrects the case of keys, which old schedulers did not mind.
pub(super) fn respell(value: &mut Value) {
    const KEYS: &str = "predicates priorities extenders hardPodAffinitySymmetricWeight \
        alwaysCheckAllPredicates name weight argument requestedToCapacityRatioArguments shape \
        utilization score resources urlPrefix filterVerb preemptVerb prioritizeVerb bindVerb \
        enableHTTPS tlsConfig httpTimeout nodeCacheCapable managedResources ignoredByScheduler \
        ignorable insecure serverName certFile keyFile caFile certData keyData caData";
    match value {
        Value::Object(members) => {
            for (key, mut member) in std::mem::take(members) {
                respell(&mut member);
                let known = KEYS.split(' ').find(|it| it.eq_ignore_ascii_case(&key));
                members.insert(known.map_or(key, str::to_owned), member);
            }
        }
        Value::Array(items) => items.iter_mut().for_each(respell),
        _ => {}
    }
}

/// Timeouts were in nanoseconds, and `apiVersion` was never read.
pub(super) fn modernise_extenders(extenders: &mut Value) {
    for extender in extenders.as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut)
    {
        extender.shift_remove("apiVersion");
        if let Some(timeout) = extender.get_mut("httpTimeout")
            && let Some(nanoseconds) = timeout.as_u64()
        {
            // This prints as Go reads it, such as 1.5s or 30ms.
            *timeout = format!("{:?}", Duration::from_nanos(nanoseconds)).into();
        }
    }
}
