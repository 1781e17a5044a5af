//! Judging a new pod.
//!
//! The caches decide, unless their answer might only mean that they are a moment behind. Then the
//! API server is asked, so that a profile applied together with its pod is never missed by name.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use berth_api::{names::PROBE_ANSWER, profile::FailurePolicy};
use berth_cluster::{ApiError, Attempt, StoredProfile};
use berth_engine::{
    Catalog,
    admission::{Admission, admit},
    catalog::{Namespace, named_profiles},
    finding::Concern,
    merge::{Binding, Context},
    pod::Pod,
    profile::is_object_name,
    selector::Labels,
};
use futures::future::try_join_all;
use k8s_openapi::api::core::v1 as core;
use kube::{Api, ResourceExt, api::ListParams};
use tokio::sync::Semaphore;
use tracing::{debug, info};

use super::{
    Failure,
    review::{Decision, Request, Verdict},
};
use crate::run::Shared;

/// Well within the time that the API server waits for the webhook.
const LIVE_READ_TIMEOUT: Duration = Duration::from_secs(2);

/// Bounds the load that pods can put on the API server through Berth.
static LIVE_READS: Semaphore = Semaphore::const_new(16);

/// For more names than this, one list is cheaper than reading each.
const MAX_READS: usize = 8;

/// The API server cuts a request's warnings at 4 KiB in all.
const MAX_WARNINGS: usize = 16;

pub(super) async fn judge(
    shared: &Shared,
    request: &Request<'_>,
    hook: FailurePolicy,
) -> Result<Verdict, Failure> {
    let pod: Pod = request.object().map_err(Failure::Malformed)?;
    let name = request.namespace.as_ref();
    if !is_object_name(name) {
        return Err(Failure::Malformed("the request has no valid namespace".to_owned()));
    }
    let policy = &shared.policy;
    let Some(catalog) = policy.catalog().filter(|_| policy.is_synced()) else {
        return Err(Failure::Unavailable("Berth has not read its profiles yet".to_owned()));
    };
    if request.dry_run == Some(true) && pod.annotations().is_some_and(|it| it.probe.is_some()) {
        let answer =
            format!("{PROBE_ANSWER}{} (v{})", shared.config.replica, env!("CARGO_PKG_VERSION"));
        return Ok(Decision::AnswerProbe(answer).into());
    }

    let binding = if request.is_from_daemon_set_controller() {
        Binding::DaemonSet
    } else {
        Binding::of_new(&pod)
    };
    let context = Context { binding, default_priority_classes: &policy.default_priority_classes() };
    let decide = |catalog, labels: &Labels| {
        admit(catalog, &pod, Namespace { name, labels: Some(labels) }, context)
    };

    let cached = policy.namespaces.get(name).map(|labels| decide(&catalog, &labels));
    // The API server matched a hook that only a Fail profile creates, so it knows of one.
    let missed = hook == FailurePolicy::Fail
        && !cached
            .iter()
            .flat_map(|it| &it.profiles)
            .any(|it| it.failure_policy() == FailurePolicy::Fail);
    if let Some(admission) = cached.as_ref().filter(|it| !missed && !is_doubtful(it)) {
        return conclude(request, &pod, admission);
    }

    let applied = cached.iter().flat_map(|it| &it.profiles).map(|profile| profile.name());
    let names = named_profiles(&pod)
        .map(|(name, _)| name)
        .chain(applied)
        .filter(|name| is_object_name(name));
    let names: Vec<_> = names.take(MAX_READS + 1).collect();
    let names = (!missed && names.len() <= MAX_READS).then_some(&names[..]);
    let live = async {
        let _turn = LIVE_READS.acquire().await;
        tokio::try_join!(read_catalog(shared, &catalog, names), read_labels(shared, name))
    };
    match tokio::time::timeout(LIVE_READ_TIMEOUT, live).await {
        Ok(Ok((catalog, labels))) => {
            let namespace = Namespace { name, labels: Some(&labels) };
            conclude(request, &pod, &admit(&catalog, &pod, namespace, context))
        }
        failure => match cached.filter(|_| !missed) {
            Some(admission) => conclude(request, &pod, &admission),
            None => Err(Failure::Unavailable(match failure {
                Ok(Err(error)) => error.to_string(),
                _ => "the API server did not answer Berth in time".to_owned(),
            })),
        },
    }
}

/// Whether a newer profile or namespace could turn a bad outcome into a good one.
fn is_doubtful(admission: &Admission) -> bool {
    admission.outcome.is_err()
        || admission.warnings.iter().any(|it| matches!(it.concern, Concern::Skipped(_)))
}

/// The catalog with the profiles of these names read afresh, or with all of them.
async fn read_catalog(
    shared: &Shared,
    cached: &Arc<Catalog>,
    names: Option<&[&str]>,
) -> Result<Arc<Catalog>, ApiError> {
    let api = Api::<StoredProfile>::all(shared.client.clone());
    let entry = |stored: &StoredProfile| (stored.name_any(), stored.read().0);
    let Some(names) = names else {
        let all = api.list(&ListParams::default()).await.to("list PlacementProfiles")?;
        return Ok(Arc::new(Catalog::new(all.iter().map(entry))));
    };
    let fresh = try_join_all(names.iter().map(|name| api.get_opt(name)))
        .await
        .to("read a PlacementProfile")?;
    let fresh: BTreeMap<_, _> = fresh.iter().flatten().map(entry).collect();
    // This is the usual case for a name that OpenFaaS owns.
    if names.iter().all(|name| cached.entries().get(*name) == fresh.get(*name)) {
        return Ok(cached.clone());
    }
    let kept =
        cached.entries().clone().into_iter().filter(|(name, _)| !names.contains(&name.as_str()));
    Ok(Arc::new(Catalog::new(kept.chain(fresh))))
}

async fn read_labels(shared: &Shared, name: &str) -> Result<Labels, ApiError> {
    let api = Api::<core::Namespace>::all(shared.client.clone());
    let namespace = api.get_metadata(name).await.to(format_args!("read namespace {name}"))?;
    Ok(namespace.metadata.labels.unwrap_or_default())
}

fn conclude(request: &Request, pod: &Pod, admission: &Admission) -> Result<Verdict, Failure> {
    let namespace = request.namespace.as_ref();
    let decision = match &admission.outcome {
        Ok(admitted) if admitted == pod => Decision::Allow,
        Ok(admitted) => {
            let stamp = admitted.annotations().and_then(|it| it.applied.as_deref());
            debug!(namespace, pod = request.pod_name(), profiles = stamp, "patched a pod");
            Decision::Patch(pod.patch_to(admitted)?)
        }
        Err(refusal) => {
            info!(namespace, pod = request.pod_name(), reason = %refusal, "refused a pod");
            Decision::Refuse(refusal.to_string())
        }
    };
    let warnings =
        admission.warnings.iter().take(MAX_WARNINGS).map(|warning| format!("berth: {warning}"));
    Ok(Verdict { decision, warnings: warnings.collect() })
}
