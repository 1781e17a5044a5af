//! Berth against real etcd, Kubernetes, containerd and Helm, driven as a user would drive it.
//!
//! Each cluster's logs are left in `target/clusters/NAME`.

#![cfg(test)]

mod admission;
mod agreement;
mod certificates;
mod chart;
mod doctor;
#[path = "../../../engine/tests/engine/generate.rs"]
#[expect(dead_code, reason = "the engine's own tests use the rest")]
mod generate;
mod kubelets;
mod outage;
mod registration;
mod replicas;
mod scheduling;
mod status;
mod validation;
mod world;
