//! What the controllers read, and what they tell each other.

use std::{collections::BTreeMap, sync::Arc};

use berth_api::{eviction::EvictionStatus, load::LoadStatus};
use berth_core::{admission::registration::Registration, policy::catalog::Catalog};
use tokio::{runtime::Handle, sync::watch};

use crate::{cache::leader::Caches, context::Shared};

#[derive(Clone)]
pub(super) struct Context {
    pub(super) shared: Shared,
    pub(super) caches: Arc<Caches>,
    /// The operator's worker threads, for work that one thread could not keep up with.
    pub(super) workers: Handle,
    /// The CA that the webhook configurations should carry.
    pub(super) authority: watch::Receiver<Option<Vec<u8>>>,
    /// From the webhook controller, for the status of the resources.
    pub(super) registered: watch::Sender<Option<Registered>>,
    /// From the autoscaler, for the status of profiles.
    pub(super) load: watch::Sender<LoadReport>,
    /// From the eviction controller, for the same.
    pub(super) evictions: watch::Sender<EvictionReport>,
}

impl Context {
    pub(super) fn new(shared: Shared, authority: watch::Receiver<Option<Vec<u8>>>) -> Self {
        Self {
            caches: shared.caches.clone(),
            workers: Handle::current(),
            shared,
            authority,
            registered: watch::Sender::new(None),
            load: watch::Sender::new(None),
            evictions: watch::Sender::new(None),
        }
    }
}

/// How registering the webhooks for one version of the catalog went.
#[derive(Clone, Debug)]
pub(super) struct Registered {
    pub(super) catalog: Arc<Catalog>,
    pub(super) registration: Arc<Registration>,
    pub(super) error: Option<String>,
}

/// By profile. It is `None` until the pods have been scraped once.
pub(super) type LoadReport = Option<Arc<BTreeMap<String, LoadStatus>>>;

/// By profile. It is `None` until the pods have been listed.
pub(super) type EvictionReport = Option<Arc<BTreeMap<String, EvictionStatus>>>;
