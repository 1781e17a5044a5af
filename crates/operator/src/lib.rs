//! Berth's operator. Every replica serves admission; the one that holds the Lease also runs the
//! controllers. Two programs of their own run elsewhere: the [`supervisor`] beside a kube-scheduler,
//! and the [`sidecar`] in each pod that waits to be idle.

mod admission;
mod backoff;
mod cache;
mod certificates;
mod clock;
mod config;
mod context;
mod controllers;
mod events;
#[cfg(test)]
mod fake;
mod health;
mod leader;
mod metrics;
mod panics;
mod policy;
mod revert_detector;
mod run;
mod scrape;
mod server;
pub mod sidecar;
mod sidecar_policy;
pub mod supervisor;

pub use config::{Certificate, Config, Endpoint, InvalidUrl, WebhookUrl};
pub use run::{Error, run};
