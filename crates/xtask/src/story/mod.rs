//! The examples, step by step. The demo narrates these and the tests run them.
//!
//! Each step checks what it tells. `say` is given each step's heading and outcome.

mod long_calls;
mod nodes;
mod packing;
mod safe_drain;
mod tainted_node;

pub use long_calls::long_calls;
pub use nodes::{control_plane, pinned_pods};
pub use packing::packing;
pub use safe_drain::safe_drain;
use serde_json::Value;
pub use tainted_node::{TAINT, tainted_node};

use crate::cluster::Cluster;

/// The furthest that a pod can get on this cluster.
fn arrived(cluster: &Cluster) -> &'static str {
    if cluster.has_kubelets() { "Running" } else { "scheduled" }
}

fn has_arrived(cluster: &Cluster, pod: &Value, node: &str) -> bool {
    pod["spec"]["nodeName"] == node
        && (!cluster.has_kubelets() || pod["status"]["phase"] == "Running")
}
