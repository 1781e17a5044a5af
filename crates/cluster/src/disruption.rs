//! Evicting pods and restarting workloads.

use berth_engine::snapshot::{Id, Kind, Pod};
use jiff::Timestamp;
use k8s_openapi::api::core::v1 as core;
use kube::{
    Api, Client,
    api::{DeleteParams, EvictParams, GetParams, Patch, Preconditions},
    core::Request,
};
use serde_json::{Value, json};

use crate::{ApiError, Attempt, survey::path, write};

/// The API server's answer to an eviction.
#[derive(Debug)]
pub enum Eviction {
    /// The pod is on its way out, or has gone already.
    Accepted,
    /// Not now, for this reason: a disruption budget, a conflict, or another pod of that name.
    Later(String),
}

/// Asks for a pod to be evicted, if it is still the one that was read.
pub async fn evict(client: &Client, pod: &Pod) -> Result<Eviction, ApiError> {
    let preconditions = Some(Preconditions { uid: Some(pod.uid.clone()), resource_version: None });
    let delete_options = Some(DeleteParams { preconditions, ..DeleteParams::default() });
    let api = Api::<core::Pod>::namespaced(client.clone(), &pod.namespace);
    match api.evict(&pod.name, &EvictParams { delete_options, ..EvictParams::default() }).await {
        Err(kube::Error::Api(status)) if [409, 429].contains(&status.code) => {
            let cause = status.details.as_ref().and_then(|it| it.causes.first());
            Ok(Eviction::Later(cause.map_or(&status.message, |it| &it.message).clone()))
        }
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(Eviction::Accepted),
        other => other.map(|_| Eviction::Accepted).to(format_args!("evict {pod}")),
    }
}

/// Starts a rolling restart, as `kubectl rollout restart` does.
pub async fn restart(client: &Client, id: &Id) -> Result<(), ApiError> {
    let annotations = json!({"kubectl.kubernetes.io/restartedAt": Timestamp::now().to_string()});
    let patch =
        Patch::Merge(json!({"spec": {"template": {"metadata": {"annotations": annotations}}}}));
    let request = Request::new(path(id.kind, Some(&id.namespace))).patch(
        &id.name,
        &write::patch_params(),
        &patch,
    );
    let sent = async { client.request_text(request.map_err(kube::Error::BuildRequest)?).await };
    sent.await.map(drop).to(format_args!("restart {id}"))
}

/// Whether all of a workload's pods come from its current template, and are available.
pub async fn is_rolled_out(client: &Client, id: &Id) -> Result<bool, ApiError> {
    let request =
        Request::new(path(id.kind, Some(&id.namespace))).get(&id.name, &GetParams::default());
    let read = async { client.request::<Value>(request.map_err(kube::Error::BuildRequest)?).await };
    let workload = read.await.to(format_args!("read {id}"))?;
    let status = |field: &str| workload["status"][field].as_i64().unwrap_or(0);
    let (wanted, counts) = match id.kind {
        Kind::DaemonSet => (
            status("desiredNumberScheduled"),
            ["currentNumberScheduled", "updatedNumberScheduled", "numberAvailable"],
        ),
        _ => (
            workload["spec"]["replicas"].as_i64().unwrap_or(1),
            ["replicas", "updatedReplicas", "availableReplicas"],
        ),
    };
    Ok(Some(status("observedGeneration")) >= workload["metadata"]["generation"].as_i64()
        && counts.iter().all(|field| status(field) == wanted))
}
