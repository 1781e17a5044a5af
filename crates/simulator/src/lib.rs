//! A model of a cluster, which `explain`, `plan`, `audit`, `evict` and `lint` ask. It has no client,
//! clock or files, and the operator does not use it.
//!
//! A [`snapshot`] holds the objects. `apiserver` models what admission makes of a template, and
//! [`filters`] where kube-scheduler would allow the pod.

mod apiserver;
pub mod audit;
mod autoscaler;
pub mod drain;
pub mod evict;
pub mod explain;
pub mod feasibility;
pub mod filters;
mod longhorn;
pub mod plan;
mod replacement;
pub mod shell;
pub mod snapshot;
mod surge;
