//! A DaemonSet on the wire, as no more than its template.

use berth_engine::pod::Pod;
use k8s_openapi::api::apps::v1::DaemonSet;
use kube::{Resource, api::ObjectMeta};
use serde::Deserialize;

#[derive(Clone, Debug, Deserialize, Resource)]
#[resource(inherit = DaemonSet)]
pub(super) struct StoredDaemonSet {
    metadata: ObjectMeta,
    pub(super) spec: Spec,
}

#[derive(Clone, Debug, Deserialize)]
pub(super) struct Spec {
    pub(super) template: Pod,
}
