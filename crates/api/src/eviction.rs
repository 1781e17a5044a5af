//! A profile's `eviction`, and its status.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Duration, is_unset};

/// What happens when a drain, or anything else, asks the Eviction API for a pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Eviction {
    /// Immediate leaves evictions to Kubernetes. Surge holds each one until a replacement pod is
    /// Ready or, where two pods may not run at once, until the workload's other pods are.
    #[serde(default)]
    pub strategy: EvictionStrategy,

    /// How long Surge holds an eviction. After that it is left to Kubernetes.
    #[serde(default = "default_timeout")]
    pub timeout: Duration,
}

/// The order of an eviction and its replacement.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum EvictionStrategy {
    /// The pod is evicted, and then replaced.
    #[default]
    Immediate,
    /// The pod is replaced, and then stopped.
    Surge,
}

/// The evictions of a profile's pods.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct EvictionStatus {
    /// How many evictions Berth is holding.
    #[serde(default)]
    pub held: i64,

    /// Up to ten of them.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub pods: Vec<HeldEviction>,

    /// Up to ten PodDisruptionBudgets that allow no disruption even when their pods are all Ready.
    /// cluster-autoscaler and Karpenter never ask to evict such pods.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub blocking_budgets: Vec<BlockingBudget>,
}

/// A pod whose eviction Berth is holding.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HeldEviction {
    /// The pod, as namespace/name.
    pub pod: String,
    /// What it is held for.
    pub waiting_for: String,
    /// When it is left to Kubernetes.
    pub deadline: Time,
}

/// A PodDisruptionBudget that keeps node autoscalers from asking for an eviction.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, JsonSchema)]
pub struct BlockingBudget {
    /// Its namespace.
    pub namespace: String,
    /// Its name.
    pub name: String,
    /// What is wrong, and what to do.
    pub message: String,
}

fn default_timeout() -> Duration {
    Duration::from_secs(600)
}
