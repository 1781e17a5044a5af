//! The Kubernetes reads and writes that the operator and the command line share.

mod connect;
pub mod disruption;
pub mod drain;
mod error;
pub mod list;
pub mod moves;
pub mod nodes;
mod stored;
pub mod webhooks;
pub mod write;

pub use connect::{ConnectError, Connection, Limits, release, version};
pub use error::{ApiError, Attempt};
pub use stored::{Stored, StoredCluster, StoredPool, StoredProfile, StoredScheduler};
