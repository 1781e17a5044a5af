//! Evicting pods and restarting workloads.

use berth_api::names::IMMEDIATE_ANNOTATION;
use berth_core::model::kind::{Kind, ObjectId};
use jiff::Timestamp;
use kube::{Client, api::Patch, core::Request};
use serde_json::json;

use crate::{ApiError, Attempt, list::path, write};

/// The API server's answer to an eviction.
#[derive(Debug)]
pub enum Eviction {
    /// The pod is on its way out, or has gone already.
    Accepted,
    /// Not now, for this reason: a disruption budget, a conflict, or another pod of that name.
    Later(String),
}

/// The pod to evict, as it was read.
#[derive(Clone, Copy, Debug)]
pub struct Target<'a> {
    /// Its namespace.
    pub namespace: &'a str,
    /// Its name.
    pub name: &'a str,
    /// Its UID. Another pod of the same name is left alone.
    pub uid: &'a str,
    /// Its `resourceVersion`, if any change to the pod is to call the eviction off.
    pub version: Option<&'a str>,
}

/// Asks for a pod to be evicted, if it is still the one that was read.
pub async fn evict(client: &Client, pod: Target<'_>) -> Result<Eviction, ApiError> {
    send_eviction(client, pod, &[]).await
}

/// Asks whether budgets and other webhooks would let a pod be evicted.
pub(crate) async fn dry_run_evict(client: &Client, pod: Target<'_>) -> Result<Eviction, ApiError> {
    send_eviction(client, pod, &["All"]).await
}

async fn send_eviction(
    client: &Client,
    pod: Target<'_>,
    dry_run: &[&str],
) -> Result<Eviction, ApiError> {
    let Target { namespace, name, uid, version } = pod;
    let eviction = json!({
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": name, "annotations": {IMMEDIATE_ANNOTATION: "true"}},
        "deleteOptions": {"dryRun": dry_run, "preconditions": {"uid": uid, "resourceVersion": version}},
    });
    let mut params = write::post_params();
    params.dry_run = !dry_run.is_empty();
    let pods = Request::new(path(Kind::Pod, Some(namespace)));
    let request = pods.create_subresource("eviction", name, &params, eviction.to_string().into());
    let sent = async { client.request_text(request.map_err(kube::Error::BuildRequest)?).await };
    match sent.await {
        Err(kube::Error::Api(status)) if [409, 429].contains(&status.code) => {
            let cause = status.details.as_ref().and_then(|it| it.causes.first());
            let why = cause.map_or(&status.message, |it| &it.message);
            Ok(Eviction::Later(why.trim_end_matches('.').to_owned()))
        }
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(Eviction::Accepted),
        other => other.map(|_| Eviction::Accepted).to(format_args!("evict pod {namespace}/{name}")),
    }
}

/// Starts a rolling restart, as `kubectl rollout restart` does.
pub async fn restart(client: &Client, id: &ObjectId) -> Result<(), ApiError> {
    let annotations = json!({"kubectl.kubernetes.io/restartedAt": Timestamp::now().to_string()});
    let patch =
        Patch::Merge(json!({"spec": {"template": {"metadata": {"annotations": annotations}}}}));
    let objects = Request::new(path(id.kind, Some(&id.namespace)));
    let request = objects.patch(&id.name, &write::patch_params(), &patch);
    let sent = async { client.request_text(request.map_err(kube::Error::BuildRequest)?).await };
    sent.await.map(drop).to(format_args!("restart {id}"))
}
