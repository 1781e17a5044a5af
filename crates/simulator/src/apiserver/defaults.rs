//! What Kubernetes itself fills in on a new pod.

use berth_core::model::{
    kind::Kind,
    pod::{DEFAULT_GRACE_SECONDS, PodSpec, Present},
    quantity::HUGE_PAGES,
    selector::Labels,
    text,
};
use k8s_openapi::{
    api::core::v1::{PodAffinityTerm, Toleration},
    apimachinery::pkg::apis::meta::v1::LabelSelectorRequirement,
};

use super::{Refused, limit_range};
use crate::snapshot::{Snapshot, WrittenSpec};

const OUTAGES: [&str; 2] = ["not-ready", "unreachable"];

fn toleration(condition: &str, effect: &str, seconds: Option<i64>) -> Toleration {
    Toleration {
        key: Some(format!("node.kubernetes.io/{condition}")),
        operator: Some("Exists".to_owned()),
        effect: Some(effect.to_owned()),
        toleration_seconds: seconds,
        value: None,
    }
}

/// Adds the tolerations that the DaemonSet controller gives every pod.
pub(crate) fn as_daemon(draft: &mut WrittenSpec) {
    let spec = &mut draft.placement;
    let conditions = ["disk-pressure", "memory-pressure", "pid-pressure", "unschedulable"];
    let network = (spec.host_network == Some(true)).then_some("network-unavailable");
    let passing =
        conditions.into_iter().chain(network).map(|it| toleration(it, "NoSchedule", None));
    let all = spec.tolerations.get_or_insert_default();
    for new in OUTAGES.map(|it| toleration(it, "NoExecute", None)).into_iter().chain(passing) {
        all.retain(|it| {
            (&it.key, &it.operator, &it.effect) != (&new.key, &new.operator, &new.effect)
        });
        all.push(new);
    }
}

/// Defaulting, and the plugins that run before any webhook. Running it twice changes nothing more.
pub(super) fn apply(
    draft: &mut WrittenSpec,
    namespace: &str,
    snapshot: &Snapshot,
) -> Result<(), Refused> {
    for resources in draft.resources_mut().flatten() {
        limit_range::fill_in(&mut resources.requests, resources.limits.as_ref());
    }
    // A pod's own limit stands for its request only where no container asks for the resource,
    // or for huge pages, which cannot be overcommitted.
    let limits = draft.placement.resources.as_ref().and_then(|it| it.limits.clone());
    let mut unasked = limits.unwrap_or_default();
    unasked.retain(|name, _| name.starts_with(HUGE_PAGES) || !draft.containers_ask_for(name));
    if let Some(resources) = &mut draft.placement.resources {
        limit_range::fill_in(&mut resources.requests, Some(&unasked));
    }
    limit_range::apply_defaults(draft, namespace, snapshot);

    let spec = &mut draft.placement;
    spec.termination_grace_period_seconds.get_or_insert(DEFAULT_GRACE_SECONDS);
    let all = spec.tolerations.get_or_insert_default();
    for new in OUTAGES.map(|it| toleration(it, "NoExecute", Some(300))) {
        let is_open = |own: &Option<String>, wanted| {
            own.as_deref().is_none_or(str::is_empty) || own == wanted
        };
        if !all.iter().any(|it| is_open(&it.key, &new.key) && is_open(&it.effect, &new.effect)) {
            all.push(new);
        }
    }
    priority(spec, snapshot)?;
    runtime_class(draft, snapshot)
}

fn missing<'a>(kind: Kind, name: &str, known: impl Iterator<Item = &'a String> + Clone) -> Refused {
    let hint = text::suggestion(name, known.map(String::as_str));
    Refused(format!("{} {name} does not exist{hint}", kind.name()))
}

/// The value of a PriorityClass that every cluster has.
fn system_priority(class: &str) -> Option<i32> {
    match class {
        "system-cluster-critical" => Some(2_000_000_000),
        "system-node-critical" => Some(2_000_001_000),
        _ => None,
    }
}

fn priority(spec: &mut PodSpec, snapshot: &Snapshot) -> Result<(), Refused> {
    let classes = &snapshot.priority_classes;
    let class = match spec.priority_class_name.as_deref().filter(|it| !it.is_empty()) {
        Some(name) if let Some(value) = system_priority(name) => {
            spec.priority = Some(value);
            return Ok(());
        }
        Some(name) if snapshot.knows(Kind::PriorityClass) && !classes.contains_key(name) => {
            return Err(missing(Kind::PriorityClass, name, classes.keys()));
        }
        Some(name) => classes.get_key_value(name),
        None => classes.iter().filter(|(_, it)| it.is_default).min_by_key(|(_, it)| it.value),
    };
    if let Some((name, class)) = class {
        (spec.priority_class_name, spec.priority) = (Some(name.clone()), Some(class.value));
        if class.never_preempts {
            spec.preemption_policy = Some("Never".to_owned());
        }
    }
    Ok(())
}

fn runtime_class(draft: &mut WrittenSpec, snapshot: &Snapshot) -> Result<(), Refused> {
    let (spec, classes) = (&mut draft.placement, &snapshot.runtime_classes);
    let Some(name) = spec.runtime_class_name.as_deref().filter(|it| !it.is_empty()) else {
        return Ok(());
    };
    let class = match classes.get(name) {
        Some(class) => class,
        None if snapshot.knows(Kind::RuntimeClass) => {
            return Err(missing(Kind::RuntimeClass, name, classes.keys()));
        }
        None => return Ok(()),
    };
    if let Some(overhead) = class.overhead.as_ref().and_then(|it| it.pod_fixed.clone()) {
        (draft.rest.overhead, spec.overhead) = (Some(overhead), Some(Present));
    }
    let Some(scheduling) = &class.scheduling else { return Ok(()) };
    for (key, value) in scheduling.node_selector.iter().flatten() {
        let selector = spec.node_selector.get_or_insert_default();
        let own = selector.entry(key.clone()).or_insert_with(|| value.clone());
        if own != value {
            return Err(Refused(format!(
                "nodeSelector has {key}={own}, but RuntimeClass {name} needs {key}={value}; remove one"
            )));
        }
    }
    let all = spec.tolerations.get_or_insert_default();
    for toleration in scheduling.tolerations.iter().flatten() {
        if !all.contains(toleration) {
            all.push(toleration.clone());
        }
    }
    Ok(())
}

/// What is filled in as the pod is stored, after all webhooks.
pub(super) fn finish(draft: &mut WrittenSpec, labels: &Labels) {
    let Some(affinity) = &mut draft.placement.affinity else { return };
    for rules in affinity.pod_affinity.iter_mut().chain(&mut affinity.pod_anti_affinity) {
        for term in rules.required.iter_mut().flatten() {
            merge_label_keys(term, labels);
        }
    }
}

fn merge_label_keys(term: &mut PodAffinityTerm, labels: &Labels) {
    let Some(selector) = &mut term.label_selector else { return };
    for (keys, operator) in [(&term.match_label_keys, "In"), (&term.mismatch_label_keys, "NotIn")] {
        for (key, value) in keys.iter().flatten().filter_map(|key| labels.get_key_value(key)) {
            selector.match_expressions.get_or_insert_default().push(LabelSelectorRequirement {
                key: key.clone(),
                operator: operator.to_owned(),
                values: Some(vec![value.clone()]),
            });
        }
    }
}
