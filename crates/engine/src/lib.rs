//! Berth's decisions, as pure functions: no client, clock or files.
//!
//! The webhook, the controllers and the command line all call these, so a preview agrees with what
//! happens. [`admission::admit`] is the place to start reading: [`Catalog::select`] finds a pod's
//! profiles, and [`merge()`] applies them.

pub mod access;
pub mod admission;
pub mod assessment;
pub mod catalog;
pub mod cluster;
pub mod field_path;
pub mod finding;
pub mod merge;
pub mod node;
pub mod node_terms;
pub mod pinned;
pub mod pod;
pub mod pool;
pub mod profile;
pub mod quantity;
pub mod registration;
pub mod requester;
pub mod selector;
pub mod spec;
pub mod status;

pub use catalog::Catalog;
pub use merge::merge;
pub use profile::Profile;
