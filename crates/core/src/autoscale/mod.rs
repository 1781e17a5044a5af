//! Following the load on pods: which are busy, and how many there should be.
//!
//! A [`LoadHistory`] remembers one pod's readings, and a [`Scaler`] decides for one Deployment.
//! Both are functions of what they are told and when, so hours of traffic replay in a test.

mod deletion_cost;
mod exposition;
mod history;
mod interruption;
mod peak;
mod scaler;
mod stand_down;

use std::sync::Arc;

use crate::{
    model::{namespace::Namespace, placement_mode::PlacementMode, pod::Pod},
    policy::{catalog::Catalog, load::LoadRules, profile::Profile},
};

pub use deletion_cost::{BUSY_COST, DeletionCost};
pub use exposition::{MetricsParser, Reading, ScrapeError};
pub use history::{Activity, LoadHistory, SCRAPE_INTERVAL};
pub use interruption::{Exit, Interruption};
pub use scaler::{Deployment, PodStage, Replica, Rollout, ScaleChange, ScaleDecision, Scaler};
pub use stand_down::StandDown;

/// The time since the leader began to follow load.
pub type Elapsed = std::time::Duration;

/// The profile whose `load` a pod or a template gets, which is the last of its own that has one.
pub fn load_profile<'a>(
    catalog: &'a Catalog,
    pod: &Pod,
    namespace: Namespace,
) -> Option<(&'a Profile, &'a Arc<LoadRules>)> {
    let profiles = catalog.select(pod, namespace, PlacementMode::Scheduled).profiles;
    profiles.into_iter().rev().find_map(|profile| Some((profile, profile.load()?)))
}
