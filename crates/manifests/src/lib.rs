//! Kubernetes manifests in files: reading them with positions, and applying profiles to them.

mod diagnostic;
mod document;
mod files;
mod position;
mod proposal;
pub mod render;
mod resources;
pub mod snapshot;
mod workload;

pub use diagnostic::Diagnostic;
pub use document::{Document, Object, parse, parse_value, to_yaml};
pub use files::read;
pub use proposal::{Proposal, policies};
pub use resources::{Kind, berth_kind};
