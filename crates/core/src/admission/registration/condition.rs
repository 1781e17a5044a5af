//! The part of a webhook that selectors cannot express, as CEL.

use std::collections::BTreeSet;

use berth_api::{
    names::{
        IMMEDIATE_ANNOTATION, OPENFAAS_PROFILE_ANNOTATION, PROBE_FIELD_MANAGER, PROFILE_ANNOTATION,
    },
    profile::FailurePolicy,
};

use crate::model::{
    namespace::NAMESPACE_NAME_LABEL,
    pod::MIRROR_ANNOTATION,
    requester::{CONTROLLER_MANAGER, DAEMON_SET_CONTROLLER},
    selector::{Predicate, Requirement, Selector},
    taint::Taint,
};

/// Which of the pods in its scope a webhook takes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum WebhookMatch {
    /// All but the DaemonSet controller's and mirror pods. Fails closed.
    Required,
    /// The DaemonSet controller's, which [`Self::Required`] leaves out.
    DaemonSet,
    /// As [`Self::Required`], for pods that name one of these profiles.
    RequiredByName(Names),
    /// All.
    Always,
    /// Those that no profile selects, but that need Berth all the same.
    Unselected(Unselected),
    /// Joining nodes, rather than pods.
    JoiningNode,
    /// Validates those that are pinned, or that have come to tolerate these taints.
    Access(Vec<Taint>, FailurePolicy),
    /// Validates the DaemonSet controller's, which [`Self::Access`] leaves out.
    DaemonSetAccess(Vec<Taint>),
    /// Validates those with `nodeName`.
    Pinned,
    /// Holds evictions, rather than validating pods.
    Eviction,
    /// Checks a change to one of Berth's own resources.
    PolicyChange,
    /// Answers the operator's question whether the API server reaches it.
    Probe,
}

/// The reasons to send a pod that no profile selects. Having `berth.dev/profile` is always one.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Unselected {
    /// It has `com.openfaas.profile`.
    pub names_openfaas_profile: bool,
    /// It is to be scheduled and tolerates one of these sets of taints, so may need keeping off a pool.
    pub tolerates: BTreeSet<Vec<Taint>>,
    /// It has `nodeName`, and is to be handed to the scheduler.
    pub is_pinned: bool,
}

/// The profiles that a pod may name.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Names {
    /// Those that are open to all of the webhook's namespaces.
    pub anywhere: BTreeSet<String>,
    /// The others, each after a namespace that it is open to.
    pub by_namespace: BTreeSet<(String, String)>,
}

impl Names {
    pub(super) fn add(&mut self, profile: &str, namespaces: Option<&BTreeSet<String>>) {
        match namespaces {
            Some(all) => {
                self.by_namespace.extend(all.iter().map(|it| (it.clone(), profile.to_owned())));
            }
            None => drop(self.anywhere.insert(profile.to_owned())),
        }
    }

    /// The namespaces in which any of them can be named.
    pub(super) fn namespaces(&self) -> Selector {
        let names = self.by_namespace.iter().map(|(namespace, _)| namespace.clone()).collect();
        let listed =
            Requirement { key: NAMESPACE_NAME_LABEL.to_owned(), predicate: Predicate::In(names) };
        self.anywhere.is_empty().then_some(listed).into_iter().collect()
    }
}

impl WebhookMatch {
    /// This condition with a further reason to send a pod, unless its pods are selected anyway.
    pub(super) fn or_unselected(&self, add: impl Fn(&mut Unselected)) -> Self {
        let mut condition = self.clone();
        if let Self::Unselected(reasons) = &mut condition {
            add(reasons);
        }
        condition
    }

    /// What the API server does with such a pod when the webhook does not answer.
    pub fn failure_policy(&self) -> FailurePolicy {
        match self {
            Self::Required | Self::RequiredByName(_) => FailurePolicy::Fail,
            Self::Access(_, policy) => *policy,
            _ => FailurePolicy::Ignore,
        }
    }

    /// A word for this kind of webhook. Users see it when the API server cannot call one.
    pub fn label(&self) -> &'static str {
        match self {
            Self::Required => "required",
            Self::DaemonSet => "daemonset",
            Self::RequiredByName(_) => "required-by-name",
            Self::Always => "selected",
            Self::Unselected(it) if it.is_pinned || !it.tolerates.is_empty() => "unselected",
            Self::Unselected(it) if it.names_openfaas_profile => "annotated",
            Self::Unselected(_) => "annotated-elsewhere",
            Self::JoiningNode => "joining-node",
            Self::Access(..) => "access",
            Self::DaemonSetAccess(_) => "daemonset-access",
            Self::Pinned => "pinned",
            Self::Eviction => "eviction",
            Self::PolicyChange => "policy",
            Self::Probe => "probe",
        }
    }

    /// The match condition, if one is needed.
    pub fn expression(&self) -> Option<String> {
        let annotations = "object.metadata.annotations";
        let has = |key: &str| format!("has({annotations}) && '{key}' in {annotations}");
        let daemon_set = format!(
            "request.userInfo.username == '{DAEMON_SET_CONTROLLER}' \
             || request.userInfo.username == '{CONTROLLER_MANAGER}' \
             && has(object.metadata.ownerReferences) \
             && object.metadata.ownerReferences.exists(owner, owner.kind == 'DaemonSet')"
        );
        let required = format!("!({daemon_set}) && !({})", has(MIRROR_ANNOTATION));
        let keys = format!("['{PROFILE_ANNOTATION}', '{OPENFAAS_PROFILE_ANNOTATION}']");
        let either = |test: &str| {
            format!("has({annotations}) && {keys}.exists(key, key in {annotations}{test})")
        };
        match self {
            Self::Required => Some(required),
            Self::DaemonSet => Some(daemon_set),
            Self::RequiredByName(names) => {
                let anywhere = list(names.anywhere.iter().map(|name| format!("'{name}'")));
                let by_namespace =
                    list(names.by_namespace.iter().map(|(a, b)| format!("'{a}/{b}'")));
                let test = format!(
                    " && {annotations}[key].split(',').exists(name, name.trim() in {anywhere} \
                     || request.namespace + '/' + name.trim() in {by_namespace})"
                );
                Some(format!("{} && {required}", either(&test)))
            }
            Self::Always | Self::JoiningNode | Self::PolicyChange => None,
            Self::Eviction => Some(format!("!({})", has(IMMEDIATE_ANNOTATION))),
            Self::Probe => Some(format!(
                "has(request.options.fieldManager) && request.options.fieldManager == '{PROBE_FIELD_MANAGER}'"
            )),
            Self::Unselected(reasons) => {
                let named = if reasons.names_openfaas_profile {
                    either("")
                } else {
                    has(PROFILE_ANNOTATION)
                };
                let mut others = Vec::from_iter(reasons.is_pinned.then(|| PINNED.to_owned()));
                if !reasons.tolerates.is_empty() {
                    let tolerates = tolerates("object", &reasons.tolerates);
                    others.push(format!("!({PINNED}) && {tolerates}"));
                }
                Some(if others.is_empty() {
                    named
                } else {
                    format!("{named} || ({}) && {required}", others.join(" || "))
                })
            }
            Self::Pinned => Some(format!("{PINNED} && {required}")),
            Self::Access(taints, _) => {
                let (now, before) =
                    (tolerates("object", [taints]), tolerates("oldObject", [taints]));
                Some(format!(
                    "(request.operation == 'CREATE' ? {PINNED} || {now} : {now} && !({before})) && {required}"
                ))
            }
            Self::DaemonSetAccess(taints) => {
                Some(format!("({daemon_set}) && {}", tolerates("object", [taints])))
            }
        }
    }
}

const PINNED: &str = "has(object.spec.nodeName) && object.spec.nodeName != ''";

/// A CEL list. Valid names, keys and values need no escaping.
fn list(items: impl Iterator<Item = String>) -> String {
    format!("[{}]", items.collect::<Vec<_>>().join(", "))
}

/// CEL that is true when a pod may tolerate all the taints of one of these sets.
fn tolerates<'a>(pod: &str, sets: impl IntoIterator<Item = &'a Vec<Taint>>) -> String {
    let sets: Vec<_> = sets.into_iter().collect();
    if sets.iter().any(|taints| taints.is_empty()) {
        return "true".to_owned();
    }
    let taint = |it: &Taint| format!("['{}', '{}', '{}']", it.key, it.effect_name(), it.value);
    let sets = list(sets.iter().map(|taints| list(taints.iter().map(taint))));
    let [key, operator, value, effect] = ["key", "operator", "value", "effect"]
        .map(|name| format!("(has(t.{name}) ? t.{name} : '')"));
    format!(
        "has({pod}.spec.tolerations) && {sets}.exists(taints, taints.all(taint, \
         {pod}.spec.tolerations.exists(t, {key} in ['', taint[0]] && {effect} in ['', taint[1]] \
         && (!({operator} in ['', 'Equal']) || {value} == taint[2]))))"
    )
}
