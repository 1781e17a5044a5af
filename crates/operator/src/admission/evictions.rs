//! Holding an eviction for `eviction.strategy: Surge`. The leader does the moving.
//!
//! An Eviction carries none of its pod's labels, so every replica keeps the pods in a cache for as
//! long as some profile has that strategy.

use std::sync::Arc;

use berth_client::{ApiError, Attempt, write};
use berth_core::{
    eviction::request::{Answer, EvictionRequest, answer},
    model::spec::is_object_name,
    policy::catalog::Catalog,
};
use k8s_openapi::api::{
    admissionregistration::v1::MutatingWebhookConfiguration, core::v1::Pod, policy::v1::Eviction,
};
use kube::{
    Api,
    api::{ListParams, Patch},
};
use serde_json::json;
use tokio::time::timeout;
use tracing::warn;

use super::{
    Failure, live,
    review::{Decision, Request, Verdict},
};
use crate::{
    cache::{
        changed, named,
        pods::{CachedPod, PodCompactor, StoredPod},
    },
    clock,
    context::Shared,
    metrics::Write,
};

/// What ends the path of the eviction webhook: the UID of the validating configuration. Any pod can
/// reach Berth's Service, but only the API server and whoever may read that object know this.
pub(crate) fn key(validating: Option<&MutatingWebhookConfiguration>) -> Option<&String> {
    validating?.metadata.uid.as_ref()
}

/// Keeps the pod cache running while it is needed. It never ends.
pub(crate) async fn keep_pods_cached(mut shared: Shared) {
    let mut pods = None;
    loop {
        let is_needed = shared.policy.catalog().is_some_and(|it| it.holds_evictions());
        pods = is_needed.then(|| pods.take().unwrap_or_else(|| shared.caches.pods()));
        changed(&mut shared.policy.catalog).await;
    }
}

pub(super) async fn review(
    shared: &Shared,
    catalog: &Catalog,
    request: &Request<'_>,
) -> Result<Verdict, Failure> {
    let eviction: Eviction = request.object()?;
    let options = eviction.delete_options.unwrap_or_default();
    let uid = options.preconditions.and_then(|it| it.uid);
    let (namespace, name) = (request.namespace()?, eviction.metadata.name.unwrap_or_default());
    if catalog.policies().is_paused() || !is_object_name(&name) {
        return Ok(Decision::Allow.into());
    }
    let pod = find_pod(shared, namespace, &name, uid.as_deref()).await?;
    let held = pod.as_deref().and_then(|pod| Some((pod, shared.policy.holder(catalog, pod)?)));
    let Some((pod, (profile, limit))) = held.filter(|(pod, _)| pod.is_serving()) else {
        return Ok(Decision::Allow.into());
    };
    let profile = profile.name();

    // kubectl drain would ask again for ever, so a dry run is let through. It sets only the option.
    if request.dry_run == Some(true) || options.dry_run.is_some_and(|it| !it.is_empty()) {
        let warning =
            format!("profile {profile} would hold this eviction until {name} can be spared");
        return Ok(Verdict::warning(Some(warning)));
    }
    let mut held = match answer(pod.eviction_request(), limit, clock::now()) {
        Answer::Pass => return Ok(Decision::Allow.into()),
        Answer::TimedOut => {
            let warning = format!("eviction.timeout of profile {profile} has passed for {name}");
            return Ok(Verdict::warning(Some(warning)));
        }
        Answer::Hold { request, is_new: false } => request,
        Answer::Hold { request, is_new: true } => {
            let is_recorded =
                pod.eviction_request().is_some_and(|it| it.deadline == request.deadline);
            // An error would let the eviction through, and only a first request has no deadline to go by.
            match live::ask(shared, record(shared, pod, &request)).await {
                Err(failure) if is_recorded => warn!("{failure}"),
                other => other?,
            }
            request
        }
    };
    // A drainer may ask only once, and the leader may have nothing to wait for.
    if held.waiting_for.is_none()
        && let Some(seen) = leaders_finding(shared, pod, &held).await
    {
        if seen.is_allowed(clock::now()) {
            return Ok(Decision::Allow.into());
        }
        held = seen;
    }
    let awaited = held.waiting_for.as_deref().unwrap_or("Berth's leader to look at it");
    let message = format!(
        "pod {} is waiting for {awaited}. Profile {profile} holds its eviction until {:.0} at most",
        pod.key, held.deadline
    );
    Ok(Decision::Hold(message).into())
}

/// The unfinished pod of this name, if it has the UID that the eviction asks for.
async fn find_pod(
    shared: &Shared,
    namespace: &str,
    name: &str,
    uid: Option<&str>,
) -> Result<Option<Arc<CachedPod>>, Failure> {
    let is_meant = |pod: &Arc<CachedPod>| uid.is_none_or(|uid| *pod.uid == *uid);
    match shared.caches.running_pods().and_then(|pods| pods.get(&format!("{namespace}/{name}"))) {
        Some(None) => return Ok(None),
        Some(Some(pod)) if is_meant(&pod) => return Ok(Some(pod)),
        _ => {}
    }
    let read = async {
        let api = Api::<StoredPod>::namespaced(shared.client.clone(), namespace);
        let pods = api.list(&ListParams::default().fields(&named(name))).await;
        pods.to(format_args!("read pod {namespace}/{name}"))
    };
    let pod = live::ask(shared, read).await?.into_iter().next();
    Ok(pod.and_then(|it| PodCompactor::default().compact(it)).filter(is_meant))
}

async fn record(
    shared: &Shared,
    pod: &CachedPod,
    request: &EvictionRequest,
) -> Result<(), ApiError> {
    let patch = json!({"metadata": {"uid": &*pod.uid, "annotations": request.annotations()}});
    let api = Api::<Pod>::namespaced(shared.client.clone(), pod.namespace());
    let patched =
        api.patch_metadata(pod.name(), &write::patch_params(), &Patch::Merge(patch)).await;
    let action = format!("record the eviction of pod {}", pod.key);
    shared.metrics.wrote(Write::Move, patched, action).map(drop)
}

/// The request once the leader has looked at it, if that is soon.
async fn leaders_finding(
    shared: &Shared,
    pod: &CachedPod,
    held: &EvictionRequest,
) -> Option<EvictionRequest> {
    let mut pods = shared.caches.running_pods()?;
    let seen = async {
        loop {
            let now = pods.get(&pod.key).flatten();
            let request = now.as_ref().and_then(|it| it.eviction_request());
            match request.filter(|it| it.requested >= held.requested && it.waiting_for.is_some()) {
                Some(request) => return request.clone(),
                None => pods.changed().await,
            }
        }
    };
    timeout(live::time_limit(shared.config.timeout_seconds), seen).await.ok()
}
