//! A SchedulerPolicy's status, from what its supervisors say.

use berth_api::scheduler::{Instance, InstanceStep, Note, SchedulerPolicyStatus};
use berth_core::{
    model::text::list,
    status::{ACCEPTED, Conditions, READY, nodes::PROGRESSING, shortened},
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};

use crate::{
    policy::{PolicyError, Revision},
    supervisor::answers,
};

const MAX_NOTES: usize = 64;

const NOT_WRAPPED: &str = "No supervisor has reported, so the policy does nothing. Wrap the scheduler's \
    static pod and apply the RBAC, as berth scheduler patch shows. On a managed cluster, give the \
    policy another name.";

/// What has been observed of one policy.
#[derive(Debug)]
pub struct ObservedPolicy<'a> {
    /// Its generation.
    pub generation: Option<i64>,
    /// What it comes to.
    pub edit: &'a Revision,
    /// The entries of the supervisors that may be alive.
    pub instances: Vec<Instance>,
    /// Its pods, unless it is for the default scheduler.
    pub pods: Option<Pods>,
}

/// The state of a scheduler's Deployment.
#[derive(Debug, Default)]
pub struct Pods {
    /// The names of those that are not Ready. One on a dead node cannot say so itself.
    pub unready: Vec<String>,
    /// Why they cannot be made or started.
    pub obstacle: Option<String>,
}

/// The status to store. It equals `previous` unless something has really changed.
pub fn status(
    observed: ObservedPolicy,
    previous: &SchedulerPolicyStatus,
    now: Time,
) -> SchedulerPolicyStatus {
    let conditions =
        Conditions { previous: &previous.conditions, generation: observed.generation, now };
    let notes = observed.edit.outcome.iter().flat_map(|it| &it.notes).take(MAX_NOTES);
    let note = |it: &crate::config::Note| Note {
        fate: it.fate,
        field: shortened(&it.path),
        message: shortened(&it.message),
    };
    SchedulerPolicyStatus {
        observed_generation: observed.generation,
        conditions: vec![readiness(&observed, &conditions), acceptance(&observed, &conditions)],
        notes: notes.map(note).collect(),
        instances: observed.instances,
    }
}

fn readiness(observed: &ObservedPolicy, conditions: &Conditions) -> Condition {
    let ObservedPolicy { instances, pods, .. } = observed;
    let is_ready = |it: &Instance| {
        it.ready && pods.as_ref().is_none_or(|pods| !pods.unready.contains(&it.name))
    };
    let not = |reason, message: &str| conditions.make(READY, false, reason, message);
    if instances.iter().any(is_ready) {
        conditions.make(READY, true, "Scheduling", "The scheduler is placing pods.")
    } else if let Some(fault) = fault(instances) {
        not("Failing", &fault)
    } else if let Some(obstacle) = pods.as_ref().and_then(|it| it.obstacle.as_ref()) {
        not("NotRunning", obstacle)
    } else if pods.is_none() && instances.is_empty() {
        not("NotWrapped", NOT_WRAPPED)
    } else {
        not(PROGRESSING, "The scheduler is starting.")
    }
}

fn acceptance(observed: &ObservedPolicy, conditions: &Conditions) -> Condition {
    let ObservedPolicy { edit, instances, pods, .. } = observed;
    let not = |reason, message: &str| conditions.make(ACCEPTED, false, reason, message);
    let at = |step| instances.iter().filter(move |it| answers(it, &edit.hash) && it.step == step);
    let kept = if instances.iter().any(|it| it.ready) {
        " Pods are still placed, on the last known good configuration or else the defaults."
    } else {
        ""
    };
    if let Err(error) = &edit.outcome {
        let is_missing = matches!(error, PolicyError::NoConfigMap(_));
        not(if is_missing { "ConfigMapNotFound" } else { "Invalid" }, &format!("{error}.{kept}"))
    } else if let Some(Instance { name, error, .. }) = at(InstanceStep::RolledBack).next() {
        not("RolledBack", &format!("{name}: {error}.{kept} Edit the policy to try again."))
    } else if let Some(Instance { name, error, .. }) = at(InstanceStep::Refused).next() {
        not("Refused", &format!("{name}: {error}.{kept}"))
    } else if pods.is_none() && instances.is_empty() {
        not("NotWrapped", NOT_WRAPPED)
    } else if instances.is_empty() {
        conditions.unknown(ACCEPTED, PROGRESSING, "No supervisor has reported yet.")
    } else if at(InstanceStep::Applied).count() == instances.len() {
        conditions.make(ACCEPTED, true, "Applied", "Every instance runs this configuration.")
    } else {
        let behind = instances
            .iter()
            .filter(|it| !at(InstanceStep::Applied).any(|done| done.name == it.name));
        let waiting = format!("Waiting for {}.", list(behind.map(|it| &it.name), 5));
        conditions.unknown(ACCEPTED, PROGRESSING, fault(instances).unwrap_or(waiting))
    }
}

/// Whether pods are being placed on a configuration that only the running instances still have.
pub fn runs_on_last_known_good(status: &SchedulerPolicyStatus) -> bool {
    let is =
        |kind, value| status.conditions.iter().any(|it| it.type_ == kind && it.status == value);
    is(READY, "True") && is(ACCEPTED, "False")
}

fn fault(instances: &[Instance]) -> Option<String> {
    instances.iter().find(|it| !it.fault.is_empty()).map(|it| format!("{}: {}", it.name, it.fault))
}
