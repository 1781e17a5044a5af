//! Berth against real etcd, Kubernetes, containerd and Helm, driven as a user would drive it.
//!
//! Each cluster's logs are left in `target/clusters/NAME`.

#![cfg(test)]

mod access;
mod admission;
mod agreement;
mod certificates;
mod chart;
mod cleanup;
mod contention;
mod control_plane;
mod doctor;
#[path = "../../../engine/tests/engine/generate.rs"]
#[expect(dead_code, reason = "the engine's own tests use the rest")]
mod generate;
mod kubelets;
mod nodes;
mod outage;
mod pinned;
mod pools;
mod registration;
mod replicas;
mod scheduling;
mod status;
mod validation;
mod world;
