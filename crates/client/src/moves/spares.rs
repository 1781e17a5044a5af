//! Finding the replacements of moves that are under way, or that a killed process left.

use berth_api::names::REPLACES_LABEL;
use berth_core::{eviction::replacement::Record, model::kind::Kind};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api, Client,
    api::{ListParams, ObjectMeta},
};

use super::Move;
use crate::{ApiError, Attempt};

/// A replacement that no ReplicaSet has adopted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Spare {
    /// Its name.
    pub name: String,
    /// The move that it is for.
    pub of: Move,
    /// When whoever created it will have given up.
    pub expires: Timestamp,
}

impl Spare {
    /// Reads a pod's metadata, if it is such a pod and has not been deleted.
    pub fn new(pod: &ObjectMeta) -> Option<Self> {
        let Record { replaces, replica_set, expires } = Record::of(pod)?;
        let of = Move {
            namespace: pod.namespace.clone()?,
            uid: replaces,
            controller: (Kind::ReplicaSet, replica_set),
        };
        pod.deletion_timestamp.is_none().then_some(Self { name: pod.name.clone()?, of, expires })
    }
}

/// Those in one namespace, or in all.
pub async fn spares(client: &Client, namespace: Option<&str>) -> Result<Vec<Spare>, ApiError> {
    let api = match namespace {
        Some(namespace) => Api::<Pod>::namespaced(client.clone(), namespace),
        None => Api::all(client.clone()),
    };
    let pods = api.list_metadata(&ListParams::default().labels(REPLACES_LABEL)).await;
    Ok(pods.to("list replacement pods")?.iter().filter_map(|it| Spare::new(&it.metadata)).collect())
}
