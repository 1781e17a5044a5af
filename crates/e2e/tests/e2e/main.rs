//! Berth against real etcd, Kubernetes, containerd and Helm, driven as a user would drive it.
//!
//! Each test's logs are left in `target/clusters/NAME`.

#![cfg(test)]

mod access;
mod action;
mod admission;
mod agreement;
mod causes;
mod certificates;
mod chart;
mod cleanup;
mod configurations;
mod contention;
mod control_plane;
mod conversions;
mod differential;
mod docs;
mod doctor;
#[path = "../../../manifests/tests/manifests/examples.rs"]
mod examples;
mod fixes;
#[path = "../../../core/tests/core/generate.rs"]
#[expect(dead_code, reason = "the core crate's own tests use the rest")]
mod generate;
mod idle_clusters;
mod kubelets;
mod kustomizations;
mod lints;
mod monitoring;
mod nodes;
mod outage;
mod pending;
mod pinned;
mod plans;
mod pools;
mod questions;
mod readings;
mod registration;
mod replicas;
mod scheduler_policies;
mod scheduling;
mod sidecars;
mod status;
mod stored;
mod supervised;
mod supervisors;
mod surges;
mod validation;
mod world;
