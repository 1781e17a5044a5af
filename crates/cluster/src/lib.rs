//! The Kubernetes reads and writes that the operator and the command line share.

mod connect;
mod error;
mod profiles;
pub mod webhooks;

pub use connect::{ConnectError, Connection};
pub use error::{ApiError, Attempt};
pub use profiles::StoredProfile;
