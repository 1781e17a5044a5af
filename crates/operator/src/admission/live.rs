//! Asking the API server, for what the caches lack or may be a moment behind on.

use std::{collections::BTreeMap, pin::Pin, sync::Arc, time::Duration};

use berth_api::names::DEPLOYMENT;
use berth_client::{ApiError, Attempt, StoredPool, StoredProfile, list::UNFINISHED, nodes};
use berth_core::{
    model::{
        node::Node,
        pod::{self, PodSpec},
        selector::Labels,
        spec::is_object_name,
    },
    policy::catalog::Catalog,
};
use futures::{FutureExt, future::try_join_all};
use k8s_openapi::api::core::v1::{Namespace, Pod};
use kube::{Api, ResourceExt, api::ListParams};
use tokio::{sync::Semaphore, time::timeout};

use super::Failure;
use crate::{
    cache::{named, templates::StoredDeployment},
    context::Shared,
};

/// How long reads may take: well within the time that the API server waits for the webhook.
pub(super) fn time_limit(webhook_timeout_seconds: u8) -> Duration {
    Duration::from_secs(webhook_timeout_seconds.into()) * 2 / 5
}

/// Bounds the load that pods can put on the API server through Berth.
static TURNS: Semaphore = Semaphore::const_new(16);

/// Runs reads in their turn, and in time.
///
/// They are boxed since few calls make any, and every call's future would be kilobytes larger.
pub(super) fn ask<T, Reads: Future<Output = Result<T, ApiError>>>(
    shared: &Shared,
    reads: Reads,
) -> Pin<Box<impl Future<Output = Result<T, Failure>> + use<T, Reads>>> {
    let in_turn = async {
        let _turn = TURNS.acquire().await;
        reads.await
    };
    let in_time = timeout(time_limit(shared.config.timeout_seconds), in_turn);
    Box::pin(in_time.map(|outcome| match outcome {
        Ok(result) => result.map_err(|error| Failure::Unavailable(error.to_string())),
        Err(_) => Err(Failure::Unavailable("the API server did not answer Berth in time".into())),
    }))
}

/// The catalog with the profiles of these names read afresh, or all of them, and their pools too.
pub(super) async fn catalog(
    shared: &Shared,
    cached: &Arc<Catalog>,
    names: Option<&[&str]>,
) -> Result<Arc<Catalog>, ApiError> {
    let api = Api::<StoredProfile>::all(shared.client.clone());
    let stored = match names {
        None => StoredProfile::list(&shared.client).await?.unwrap_or_default(),
        Some(names) => {
            let found = try_join_all(names.iter().map(|name| api.get_opt(name))).await;
            found.to("read a PlacementProfile")?.into_iter().flatten().collect()
        }
    };
    let fresh: BTreeMap<_, _> = stored.iter().map(|it| (it.name_any(), it.read().0)).collect();
    let uses_pools = fresh.values().flatten().any(|profile| !profile.pools().is_empty());
    // This is the usual case for a name that OpenFaaS owns.
    let is_known = |name: &&str| cached.policies().profiles.get(*name) == fresh.get(*name);
    if !uses_pools && names.is_some_and(|names| names.iter().all(is_known)) {
        return Ok(cached.clone());
    }

    let mut policies = cached.policies().clone();
    policies.profiles.retain(|name, _| names.is_some_and(|names| !names.contains(&name.as_str())));
    policies.profiles.extend(fresh);
    if uses_pools {
        let pools = StoredPool::list(&shared.client).await?.unwrap_or_default();
        policies.pools = pools.iter().map(|it| (it.name_any(), it.read())).collect();
    }
    Ok(Arc::new(Catalog::new(policies)))
}

pub(super) async fn labels(shared: &Shared, name: &str) -> Result<Arc<Labels>, ApiError> {
    let api = Api::<Namespace>::all(shared.client.clone());
    let namespace = api.get_metadata(name).await.to(format_args!("read namespace {name}"))?;
    Ok(Arc::new(namespace.metadata.labels.unwrap_or_default()))
}

/// The node that a pod is pinned to. Such pods are few, so replicas keep no cache of nodes.
pub(super) async fn node(
    shared: &Shared,
    name: Option<&str>,
) -> Result<Option<Arc<Node>>, ApiError> {
    let Some(name) = name.filter(|name| is_object_name(name)) else { return Ok(None) };
    Ok(nodes::get(&shared.client, name).await?.map(|it| it.node))
}

/// The spec of Berth's own pods, unless it runs outside the cluster.
pub(super) async fn operator(shared: &Shared) -> Result<Option<PodSpec>, ApiError> {
    let api = Api::<StoredDeployment>::namespaced(shared.client.clone(), &shared.config.namespace);
    let own = api.list(&ListParams::default().fields(&named(DEPLOYMENT))).await;
    let own = own.to(format_args!("read Deployment {DEPLOYMENT}"))?;
    Ok(own.into_iter().find_map(|it| pod::Pod::from(it).spec))
}

/// Whether any unfinished pod is bound to the node of this name.
pub(super) async fn has_pods(shared: &Shared, node: &str) -> Result<bool, ApiError> {
    let bound = format!("spec.nodeName={node},{UNFINISHED}");
    // The API server's cache has an index for this, where etcd would be searched.
    let from_cache = ListParams::default().fields(&bound).match_any();
    let pods = Api::<Pod>::all(shared.client.clone()).list_metadata(&from_cache).await;
    Ok(!pods.to(format_args!("list the pods of node {node}"))?.items.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_end_before_the_api_server_gives_up_on_the_webhook() {
        assert_eq!([1, 5, 30].map(|seconds| time_limit(seconds).as_millis()), [400, 2000, 12_000]);
    }
}
