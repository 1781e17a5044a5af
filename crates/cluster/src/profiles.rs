//! Profiles as the API server holds them.

use std::sync::Arc;

use berth_api::{PlacementProfile, profile::PlacementProfileStatus};
use berth_engine::{Profile, profile::Problems};
use kube::{Resource, api::ObjectMeta};
use serde::Deserialize;
use serde_json::Value;

/// A PlacementProfile whose content has not been read yet, so that one bad one fails no list.
#[derive(Clone, Debug, Deserialize, Resource)]
#[resource(inherit = PlacementProfile)]
pub struct StoredProfile {
    /// Its metadata.
    pub metadata: ObjectMeta,
    #[serde(default)]
    spec: Value,
    #[serde(default)]
    status: Value,
}

impl StoredProfile {
    /// Reads and checks the spec. Gives the profile's entry for the catalog, and what is wrong.
    pub fn read(&self) -> (Option<Arc<Profile>>, Option<Problems>) {
        let name = self.metadata.name.as_deref().unwrap_or_default();
        match Profile::from_json(name, &self.spec) {
            Ok(profile) => (Some(Arc::new(profile)), None),
            Err(problems) => (Profile::stand_in(name, &self.spec).map(Arc::new), Some(problems)),
        }
    }

    /// The status. One that cannot be read counts as empty, and so gets rewritten.
    pub fn status(&self) -> PlacementProfileStatus {
        PlacementProfileStatus::deserialize(&self.status).unwrap_or_default()
    }
}
