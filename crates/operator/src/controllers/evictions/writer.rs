//! Advancing moves, and telling the webhook and the user where each stands.

use berth_api::names::EVICTION_WAITING_ANNOTATION;
use berth_client::{
    ApiError,
    moves::{Move, Progress},
    write,
};
use berth_core::eviction::{self, Intent, MoveState, Workload, request::EvictionRequest};
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, api::Patch};
use serde_json::{Value, json};
use tracing::{info, warn};

use super::tasks::{Cause, Requested, Task};
use crate::{
    clock,
    context::Shared,
    events::{self, Notice, Severity},
    metrics::{Write, evictions::Outcome},
};

/// Takes one workload's tasks in turn.
pub(super) async fn work_on(shared: &Shared, tasks: &[&Task]) {
    for Task { moving, cause } in tasks {
        let outcome = match cause {
            Cause::Request(requested) => answer(shared, moving, requested).await,
            Cause::Spare { .. } => {
                advance(shared, moving, |_| Intent::Cancel, clock::now()).await.outcome.map(drop)
            }
        };
        if let Err(error) = outcome
            && !error.is_outdated()
        {
            warn!("{error}; retrying");
        }
    }
}

async fn advance(
    shared: &Shared,
    moving: &Move,
    intent: impl Fn(&Workload) -> Intent,
    expires: jiff::Timestamp,
) -> Progress {
    let progress = moving.advance(&shared.client, intent, clock::now, expires).await;
    for write in &progress.written {
        info!(namespace = moving.namespace, uid = moving.uid, ?write, "moving a pod");
        shared.metrics.count(Write::Move, true);
    }
    if progress.outcome.is_err() {
        shared.metrics.count(Write::Move, false);
    }
    progress
}

async fn answer(shared: &Shared, moving: &Move, requested: &Requested) -> Result<(), ApiError> {
    let (Requested { request, profile, .. }, now) = (requested, clock::now());
    let intent = |workload: &Workload| match profile {
        Some(_) => request.intent(workload, now),
        None => Intent::Cancel,
    };
    let Progress { written, outcome } = advance(shared, moving, intent, request.expires()).await;
    for write in written {
        report(shared, requested, write).await;
    }
    match outcome {
        Ok((Intent::Cancel, MoveState::Done)) => give_up(shared, requested).await,
        Ok((Intent::Cancel, _)) => Ok(()),
        Ok((_, MoveState::Waiting(what))) => set_waiting(shared, requested, what.to_string()).await,
        Ok(_) => Ok(()),
        Err(error) => {
            set_waiting(shared, requested, format!("Berth's leader, which {error}")).await?;
            Err(error)
        }
    }
}

async fn report(shared: &Shared, requested: &Requested, write: eviction::Write) {
    let (outcome, reason, note) = match write {
        eviction::Write::Create => {
            (None, "ReplacementStarted", "Its eviction is held until a replacement is Ready.")
        }
        eviction::Write::Adopt => {
            (Some(Outcome::Replaced), "PodReplaced", "Its replacement is Ready, and takes over.")
        }
        eviction::Write::Allow if requested.request.allowed_until.is_none() => (
            Some(Outcome::Allowed),
            "EvictionAllowed",
            "No replacement can start first, and none of its workload's other pods is down.",
        ),
        _ => return,
    };
    announce(shared, requested, outcome, Notice::new(Severity::Normal, reason, note)).await;
}

async fn announce(
    shared: &Shared,
    requested: &Requested,
    outcome: Option<Outcome>,
    notice: Notice,
) {
    if let (Some(profile), Some(outcome)) = (&requested.profile, outcome) {
        shared.metrics.evictions.count(profile, outcome);
    }
    events::publish(shared, &requested.pod.reference(), notice).await;
}

/// A request that has timed out stays for a while, since it is what lets the eviction pass.
async fn give_up(shared: &Shared, requested: &Requested) -> Result<(), ApiError> {
    let (request, now) = (&requested.request, clock::now());
    if now < request.deadline || request.is_expired(now) {
        return annotate(shared, requested, EvictionRequest::no_annotations()).await;
    }
    let Some(awaited) = &request.waiting_for else { return Ok(()) };
    annotate(shared, requested, json!({EVICTION_WAITING_ANNOTATION: null})).await?;
    let note = format!(
        "eviction.timeout passed while waiting for {awaited}. The eviction is left to Kubernetes."
    );
    let notice = Notice::new(Severity::Warning, "EvictionTimedOut", note);
    announce(shared, requested, Some(Outcome::TimedOut), notice).await;
    Ok(())
}

async fn set_waiting(shared: &Shared, requested: &Requested, what: String) -> Result<(), ApiError> {
    if requested.request.waiting_for.as_ref() == Some(&what) {
        return Ok(());
    }
    annotate(shared, requested, json!({EVICTION_WAITING_ANNOTATION: what})).await
}

async fn annotate(
    shared: &Shared,
    requested: &Requested,
    annotations: Value,
) -> Result<(), ApiError> {
    let pod = &requested.pod;
    let patch = Patch::Merge(json!({"metadata": {"uid": &*pod.uid, "annotations": annotations}}));
    let api = Api::<Pod>::namespaced(shared.client.clone(), pod.namespace());
    match api.patch_metadata(pod.name(), &write::patch_params(), &patch).await {
        // The move may just have ended it.
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(()),
        patched => shared
            .metrics
            .wrote(Write::Move, patched, format_args!("annotate pod {}", pod.key))
            .map(drop),
    }
}
