//! What every replica knows, and admission decides by.

use std::sync::Arc;

use berth_api::profile::PlacementProfileStatus;
use berth_cluster::StoredProfile;
use berth_engine::{Catalog, Profile, profile::Problems, selector::Labels};
use k8s_openapi::api::{core::v1::Namespace, scheduling::v1::PriorityClass};
use kube::{Api, Client, api::PartialObjectMeta};
use tokio::{sync::watch, task::JoinSet};

use crate::cache::Cache;

/// A profile as last seen.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ProfileEntry {
    pub(crate) uid: Option<String>,
    pub(crate) version: String,
    pub(crate) generation: Option<i64>,
    /// What the catalog holds for it.
    pub(crate) profile: Option<Arc<Profile>>,
    pub(crate) problems: Option<Problems>,
    pub(crate) status: PlacementProfileStatus,
}

/// Whether a PriorityClass is filled in for pods that name none.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct IsGlobalDefault(bool);

#[derive(Clone)]
pub(crate) struct Policy {
    pub(crate) profiles: Cache<Arc<ProfileEntry>>,
    /// The profiles, indexed. Unlike `profiles`, it does not change when only a status does.
    pub(crate) catalog: watch::Receiver<Option<Arc<Catalog>>>,
    pub(crate) namespaces: Cache<Arc<Labels>>,
    pub(crate) priority_classes: Cache<IsGlobalDefault>,
}

impl Policy {
    pub(crate) fn watch(tasks: &mut JoinSet<()>, client: &Client) -> Self {
        let profiles =
            Cache::watch(tasks, Api::all(client.clone()), None, |stored: StoredProfile| {
                let (profile, problems) = stored.read();
                Arc::new(ProfileEntry {
                    profile,
                    problems,
                    status: stored.status(),
                    uid: stored.metadata.uid,
                    version: stored.metadata.resource_version.unwrap_or_default(),
                    generation: stored.metadata.generation,
                })
            });
        let labels =
            |it: PartialObjectMeta<Namespace>| Arc::new(it.metadata.labels.unwrap_or_default());
        let is_default = |it: PriorityClass| IsGlobalDefault(it.global_default == Some(true));
        let (sender, catalog) = watch::channel(None);
        tasks.spawn(index(profiles.clone(), sender));
        Self {
            profiles,
            catalog,
            namespaces: Cache::watch(tasks, Api::all(client.clone()), None, labels),
            priority_classes: Cache::watch(tasks, Api::all(client.clone()), None, is_default),
        }
    }

    pub(crate) fn catalog(&self) -> Option<Arc<Catalog>> {
        self.catalog.borrow().clone()
    }

    pub(crate) fn default_priority_classes(&self) -> Vec<String> {
        let defaults = self.priority_classes.read(|classes| {
            classes
                .iter()
                .filter(|(_, is_default)| is_default.0)
                .map(|(name, _)| name.clone())
                .collect()
        });
        defaults.unwrap_or_default()
    }

    pub(crate) fn is_synced(&self) -> bool {
        self.catalog.borrow().is_some()
            && self.namespaces.is_synced()
            && self.priority_classes.is_synced()
    }
}

async fn index(
    mut profiles: Cache<Arc<ProfileEntry>>,
    catalog: watch::Sender<Option<Arc<Catalog>>>,
) {
    loop {
        let entries = profiles.read(|entries| {
            entries.iter().map(|(name, entry)| (name.clone(), entry.profile.clone())).collect()
        });
        let is_new =
            |entries: &_| catalog.borrow().as_ref().is_none_or(|old| old.entries() != entries);
        if let Some(entries) = entries.filter(is_new) {
            catalog.send_replace(Some(Arc::new(Catalog::new(entries))));
        }
        profiles.changed().await;
    }
}
