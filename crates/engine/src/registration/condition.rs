//! The part of a hook that selectors cannot express, as CEL.

use berth_api::{
    names::{OPENFAAS_PROFILE_ANNOTATION, PROFILE_ANNOTATION},
    profile::FailurePolicy,
};

use crate::{
    node::Mark,
    pod::MIRROR_ANNOTATION,
    requester::{CONTROLLER_MANAGER, DAEMON_SET_CONTROLLER},
};

/// Which of the pods in its region a hook takes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Condition {
    /// All but the DaemonSet controller's and mirror pods. Fails closed.
    Required,
    /// The DaemonSet controller's, which [`Self::Required`] leaves out.
    DaemonSet,
    /// As [`Self::Required`], for pods that name one of these profiles.
    RequiredByName(Vec<String>),
    /// All.
    Always,
    /// Those with `berth.dev/profile` or `com.openfaas.profile`.
    EitherAnnotation,
    /// Those with `berth.dev/profile`.
    BerthAnnotation,
    /// Those to be scheduled that tolerate these taints, and so may need keeping off a pool.
    Fence(Vec<Mark>),
    /// Those with `nodeName`, to be handed to the scheduler.
    Unpin,
    /// Joining nodes, rather than pods.
    JoiningNode,
    /// Validates those that are pinned, or that have come to tolerate these taints.
    Access(Vec<Mark>, FailurePolicy),
    /// Validates the DaemonSet controller's, which [`Self::Access`] leaves out.
    DaemonSetAccess(Vec<Mark>),
    /// Validates those with `nodeName`.
    Pinned,
    /// Checks a change to one of Berth's own resources.
    PolicyChange,
}

impl Condition {
    /// What the API server does with such a pod when the webhook does not answer.
    pub fn failure_policy(&self) -> FailurePolicy {
        match self {
            Self::Required | Self::RequiredByName(_) => FailurePolicy::Fail,
            Self::Access(_, policy) => *policy,
            _ => FailurePolicy::Ignore,
        }
    }

    /// A word for this kind of hook. Users see it when the API server cannot call one.
    pub fn label(&self) -> &'static str {
        match self {
            Self::Required => "required",
            Self::DaemonSet => "daemonset",
            Self::RequiredByName(_) => "required-by-name",
            Self::Always => "selected",
            Self::EitherAnnotation => "annotated",
            Self::BerthAnnotation => "annotated-elsewhere",
            Self::Fence(_) => "fence",
            Self::Unpin => "unpin",
            Self::JoiningNode => "joining-node",
            Self::Access(..) => "access",
            Self::DaemonSetAccess(_) => "daemonset-access",
            Self::Pinned => "pinned",
            Self::PolicyChange => "policy",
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
                // A valid profile's name needs no escaping.
                let names = names.join("', '");
                let test = format!(
                    " && {annotations}[key].split(',').exists(name, name.trim() in ['{names}'])"
                );
                Some(format!("{} && {required}", either(&test)))
            }
            Self::Always | Self::JoiningNode | Self::PolicyChange => None,
            Self::EitherAnnotation => Some(either("")),
            Self::BerthAnnotation => Some(has(PROFILE_ANNOTATION)),
            Self::Fence(taints) => {
                Some(format!("{} && !({PINNED}) && {required}", tolerates("object", taints)))
            }
            Self::Unpin | Self::Pinned => Some(format!("{PINNED} && {required}")),
            Self::Access(taints, _) => {
                let (now, before) = (tolerates("object", taints), tolerates("oldObject", taints));
                Some(format!(
                    "(request.operation == 'CREATE' ? {PINNED} || {now} : {now} && !({before})) && {required}"
                ))
            }
            Self::DaemonSetAccess(taints) => {
                Some(format!("({daemon_set}) && {}", tolerates("object", taints)))
            }
        }
    }
}

const PINNED: &str = "has(object.spec.nodeName) && object.spec.nodeName != ''";

/// CEL that is true when a pod may tolerate all of these taints. Valid ones need no escaping.
fn tolerates(pod: &str, taints: &[Mark]) -> String {
    let field = |name: &str| format!("(has(t.{name}) ? t.{name} : '')");
    let (key, operator, value, effect) =
        (field("key"), field("operator"), field("value"), field("effect"));
    let each = taints.iter().map(|taint| {
        format!(
            "has({pod}.spec.tolerations) && {pod}.spec.tolerations.exists(t, {key} in ['', '{}'] \
             && {effect} in ['', '{}'] && (!({operator} in ['', 'Equal']) || {value} == '{}'))",
            taint.key,
            taint.effect_name(),
            taint.value,
        )
    });
    each.reduce(|all, next| format!("{all} && {next}")).unwrap_or_else(|| "true".to_owned())
}
