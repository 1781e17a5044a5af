//! The part of a PlacementProfile that follows its pods' load.
//!
//! Doc comments here become the descriptions that `kubectl explain` shows.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Duration, is_unset};

/// Where to scrape the pods' requests in flight. Busy pods are marked, so that idle ones go first
/// at scale-down.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Load {
    /// Fills in whichever of port, path, inFlight, rejected and targetInFlight are not given.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub preset: Option<LoadPreset>,

    /// The pod's port for Prometheus metrics, over plain HTTP.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub port: Option<i32>,

    /// The path of the metrics. The default is /metrics.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,

    /// The gauge of requests in flight, as name or name{label="value"}. Matching series are added up.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub in_flight: Option<String>,

    /// The counter of requests that were rejected for lack of capacity, in the same form.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rejected: Option<String>,

    /// Sets the replicas of the pods' Deployment. When absent, Berth scales nothing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub autoscale: Option<Autoscale>,
}

/// A platform whose metrics Berth knows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum LoadPreset {
    /// The OpenFaaS watchdog.
    OpenFaaS,
}

/// How many replicas a Deployment gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Autoscale {
    /// The minimum. The pod label com.openfaas.scale.min can raise it.
    #[serde(default = "default_min_replicas")]
    pub min_replicas: i32,

    /// The maximum. The pod label com.openfaas.scale.max can lower it.
    #[serde(default = "default_max_replicas")]
    pub max_replicas: i32,

    /// The target number of requests in flight for each pod. With the OpenFaaS preset it defaults
    /// to `max_inflight`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub target_in_flight: Option<i32>,

    /// The percentage of that target to aim for, so that a replica is ready before requests are
    /// rejected. The default is 70 where the target is `max_inflight`, and 100 with targetInFlight.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub target_utilization: Option<i32>,

    /// How long replicas are kept after the load last needed them, a scale-up or a rejected request.
    #[serde(default = "default_scale_down_after")]
    pub scale_down_after: Duration,
}

/// The load on a profile's pods. Its numbers may be a few seconds old.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct LoadStatus {
    /// Requests in flight, over all pods.
    pub in_flight: i64,

    /// Pods that have requests in flight.
    pub busy_pods: i64,

    /// Ready pods that cannot be scraped. They count as busy.
    pub unread_pods: i64,

    /// Why one of those cannot be scraped.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unread_reason: Option<String>,

    /// Why a pod's deletion cost cannot be set. That also delays scale-down.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mark_refusal: Option<String>,

    /// The total of rejected requests that Berth has seen.
    pub rejected: i64,

    /// The total of pods that Berth has seen terminate with requests in flight.
    pub interrupted_pods: i64,

    /// Up to ten workloads that Berth is not scaling.
    #[serde(skip_serializing_if = "is_unset")]
    pub standing_down: Vec<StandingDown>,
}

/// A workload that Berth leaves alone.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub struct StandingDown {
    /// The workload's kind, unless that is Deployment.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
    /// The workload's namespace.
    pub namespace: String,
    /// The workload's name.
    pub name: String,
    /// Why, in one word.
    pub reason: String,
    /// Why, and what to do.
    pub message: String,
}

fn default_min_replicas() -> i32 {
    1
}

/// The most that the OpenFaaS Community Edition's licence allows.
fn default_max_replicas() -> i32 {
    5
}

fn default_scale_down_after() -> Duration {
    Duration::from_secs(30)
}
