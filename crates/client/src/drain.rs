//! The reads and writes of `berth drain` on nodes.

use berth_core::eviction::walk::{self, Stage, WalkId};
use k8s_openapi::{
    api::{coordination::v1::Lease, core::v1::Node},
    apimachinery::pkg::apis::meta::v1::MicroTime,
};
use kube::{
    Api, Client,
    api::{ListParams, Patch},
};
use serde_json::{Value, json};

use crate::{ApiError, Attempt, write};

/// A kubelet and several controllers write to a node, so a conflict is no surprise.
const ATTEMPTS: usize = 8;

/// Reads a node, if it exists.
pub async fn get(client: &Client, name: &str) -> Result<Option<Node>, ApiError> {
    Api::all(client.clone()).get_opt(name).await.to(format_args!("read node {name}"))
}

/// The nodes that have the record or the taint of a walk.
pub async fn marked_nodes(client: &Client) -> Result<Vec<Node>, ApiError> {
    let api = Api::<Node>::all(client.clone());
    let (mut nodes, mut next) = (Vec::new(), ListParams::default().limit(500));
    loop {
        let page = api.list(&next).await.to("list nodes")?;
        nodes.extend(page.items.into_iter().filter(|it| walk::forget(it).is_some()));
        next.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if next.continue_token.is_none() {
            return Ok(nodes);
        }
    }
}

/// Cordons a node, as kubectl does.
pub async fn cordon(client: &Client, name: &str) -> Result<(), ApiError> {
    let patch =
        |node: &Node| (!walk::is_cordoned(node)).then(|| json!({"spec": {"unschedulable": true}}));
    change(client, name, patch).await
}

/// Takes a node to a stage of a walk.
pub async fn enter(client: &Client, name: &str, id: &WalkId, stage: Stage) -> Result<(), ApiError> {
    change(client, name, |node| walk::enter(node, id, stage)).await
}

/// Removes what a walk has put on a node.
pub async fn forget(client: &Client, name: &str) -> Result<(), ApiError> {
    change(client, name, walk::forget).await
}

/// When a node's kubelet last renewed its Lease, if it has one that the user may read.
pub async fn heartbeat(client: &Client, name: &str) -> Result<Option<MicroTime>, ApiError> {
    let api = Api::<Lease>::namespaced(client.clone(), "kube-node-lease");
    match api.get_opt(name).await.to(format_args!("read the Lease of node {name}")) {
        Err(error) if error.is_forbidden() => Ok(None),
        other => Ok(other?.and_then(|it| it.spec?.renew_time)),
    }
}

/// Patches a node as it is now. One that has been deleted needs no change.
async fn change(
    client: &Client,
    name: &str,
    patch: impl Fn(&Node) -> Option<Value>,
) -> Result<(), ApiError> {
    let (api, mut outcome) = (Api::<Node>::all(client.clone()), Ok(()));
    for _ in 0..ATTEMPTS {
        let Some(patch) = get(client, name).await?.as_ref().and_then(&patch) else { return Ok(()) };
        let patched = api.patch_metadata(name, &write::patch_params(), &Patch::Merge(patch)).await;
        outcome = patched.map(drop).to(format_args!("patch node {name}"));
        if !outcome.as_ref().is_err_and(ApiError::is_outdated) {
            break;
        }
    }
    outcome
}
