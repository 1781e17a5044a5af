//! Following the load on pods: which are busy, and how many there should be.
//!
//! A [`Meter`] remembers one pod's readings, and a [`Scaler`] decides for one Deployment. Both are
//! functions of what they are told and when, so hours of traffic replay in a test.

mod cost;
mod ending;
mod exposition;
mod meter;
mod rules;
mod scaler;

use std::sync::Arc;

pub use cost::{BUSY_COST, Cost};
pub use ending::{Exit, Interruption};
pub use exposition::{PageReader, Reading, Unreadable};
pub use meter::{Activity, Meter, READ_EVERY};
pub use rules::{Bounds, LIMIT_VARIABLE, Rules, essence};
pub use scaler::{Deployment, Move, Replica, Scaler, Stage, StandDown, Verdict};

use crate::{Catalog, Profile, catalog::Namespace, merge::Binding, pod::Pod};

/// The time since the leader began to follow load.
pub type Moment = std::time::Duration;

/// The profile whose `load` a pod or a template gets, which is the last of its own that has one.
pub fn governing<'a>(
    catalog: &'a Catalog,
    pod: &Pod,
    namespace: Namespace,
) -> Option<(&'a Profile, &'a Arc<Rules>)> {
    let profiles = catalog.select(pod, namespace, Binding::Scheduled).profiles;
    profiles.into_iter().rev().find_map(|profile| Some((profile, profile.load()?)))
}
