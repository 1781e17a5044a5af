//! Berth's operator. Every replica serves admission; the one that holds the Lease also runs the
//! controllers.

mod admission;
mod backoff;
mod cache;
mod certificates;
mod config;
mod controllers;
mod events;
mod health;
mod leader;
mod metrics;
mod policy;
mod run;
mod server;

pub use config::{Certificate, Config, Endpoint, InvalidUrl, WebhookUrl};
pub use run::{Error, run};
