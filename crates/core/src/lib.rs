//! Berth's decisions about pods and nodes, as pure functions: no client, clock or files.
//!
//! The webhook, the controllers and the commands all call these, so a preview agrees with what
//! happens. [`admission::admit`] is the place to start reading.

pub mod admission;
pub mod autoscale;
pub mod eviction;
pub mod idle;
pub mod model;
pub mod nodes;
pub mod policy;
pub mod status;
