//! Kubernetes manifests in files: reading them with positions, applying profiles to them, finding
//! mistakes in them, and making Berth's resources from other tools' settings.

pub mod convert;
mod diagnostic;
mod document;
mod embedded;
mod input;
pub mod lint;
pub mod openfaas;
mod proposal;
pub mod render;
mod resources;
pub mod snapshot;

pub use diagnostic::Diagnostic;
pub use document::{Document, Documents, Duplicate, Object, duplicates, to_yaml};
pub use input::{Input, passed_over};
pub use proposal::{Proposal, policies};
pub use resources::berth_kind;
