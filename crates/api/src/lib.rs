//! Berth's resources, each defined once, and the names that it puts on other objects.

pub mod cluster;
mod duration;
pub mod eviction;
pub mod load;
pub mod names;
pub mod pool;
pub mod profile;
pub mod scheduler;
mod schema;

pub use cluster::ClusterPlacement;
pub use duration::{Duration, InvalidDuration};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResourceExt;
pub use pool::PlacementPool;
pub use profile::PlacementProfile;
pub use scheduler::SchedulerPolicy;
pub use schema::limits;

/// The `apiVersion` of Berth's resources, and of its commands' JSON output.
pub const API_VERSION: &str = "berth.dev/v1alpha1";

/// The definitions of all of Berth's resources.
pub fn crds() -> Vec<CustomResourceDefinition> {
    vec![
        PlacementProfile::crd(),
        PlacementPool::crd(),
        ClusterPlacement::crd(),
        SchedulerPolicy::crd(),
    ]
}

fn is_unset<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
