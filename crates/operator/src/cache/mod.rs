//! Watched objects, held in whatever compact form their reader needs.

pub(crate) mod deployments;
mod interner;
pub(crate) mod leader;
pub(crate) mod own_namespace;
pub(crate) mod pods;
pub(crate) mod refusals;
pub(crate) mod templates;
#[cfg(test)]
mod tests;

use std::{
    collections::BTreeMap,
    fmt::Debug,
    pin::pin,
    sync::{Arc, Mutex, PoisonError, Weak},
    time::Duration,
};

use berth_client::ApiError;
use futures::{Stream, StreamExt};
use k8s_openapi::api::core::v1::ObjectReference;
use kube::{
    Api, Resource, ResourceExt,
    runtime::watcher::{self, Event},
};
use serde::de::DeserializeOwned;
use tokio::{sync::watch, task::JoinSet, time::Instant};
use tracing::{info, warn};

use crate::backoff::Backoff;

/// Small pages keep a list's peak memory near that of the cache itself.
const PAGE_SIZE: u32 = 100;

const HEALTHY: Duration = Duration::from_secs(30);

const DEFINE: &str = "install the CRDs with `berth crds | kubectl apply --server-side -f -`";

/// Entries by `name`, or by `namespace/name`.
pub(crate) type Entries<T> = BTreeMap<String, T>;

/// A kind whose objects can be watched.
pub(crate) trait Watchable:
    Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + 'static
{
}

impl<K> Watchable for K where
    K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + 'static
{
}

/// The objects of one kind. Their watch runs until the last clone of this is dropped.
pub(crate) struct Cache<T> {
    /// `None` until the first list is in.
    entries: watch::Receiver<Option<Entries<T>>>,
    watch: Arc<Watch<T>>,
}

struct Watch<T> {
    entries: watch::Receiver<Option<Entries<T>>>,
    _task: JoinSet<()>,
}

impl<T> Clone for Cache<T> {
    fn clone(&self) -> Self {
        Self { entries: self.entries.clone(), watch: self.watch.clone() }
    }
}

/// A cache that runs only while some controller holds it, and that all of them share.
pub(crate) struct OnDemand<T>(Mutex<Weak<Watch<T>>>);

impl<T> Default for OnDemand<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> OnDemand<T> {
    fn get(&self) -> Option<Cache<T>> {
        let watch = self.0.lock().unwrap_or_else(PoisonError::into_inner).upgrade()?;
        Some(Cache { entries: watch.entries.clone(), watch })
    }

    fn get_or_start(&self, start: impl FnOnce() -> Cache<T>) -> Cache<T> {
        let mut running = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(watch) = running.upgrade() {
            return Cache { entries: watch.entries.clone(), watch };
        }
        let cache = start();
        *running = Arc::downgrade(&cache.watch);
        cache
    }
}

impl<T: Clone + PartialEq + Send + Sync + 'static> Cache<T> {
    /// Keeps `project` of each matching object.
    ///
    /// Readers are woken only when a projection changes. While the API server is away, they go on
    /// seeing the last entries.
    pub(crate) fn watch<K: Watchable>(
        api: Api<K>,
        fields: Option<String>,
        project: impl FnMut(K) -> T + Send + 'static,
    ) -> Self {
        Self::watch_filtered(api, fields, project, T::ne)
    }

    /// The same, but of the updates to an entry only the relevant ones wake the readers.
    pub(crate) fn watch_filtered<K: Watchable>(
        api: Api<K>,
        fields: Option<String>,
        project: impl FnMut(K) -> T + Send + 'static,
        is_relevant: fn(&T, &T) -> bool,
    ) -> Self {
        let (sender, entries) = watch::channel(None);
        let config = watcher::Config { field_selector: fields, ..watcher::Config::default() };
        let events = watcher::watcher(api, config.page_size(PAGE_SIZE));
        let mut task = JoinSet::new();
        task.spawn(reflect(events, project, is_relevant, sender));
        Self { entries: entries.clone(), watch: Arc::new(Watch { entries, _task: task }) }
    }
}

impl<T> Cache<T> {
    /// Reads the entries, or gives `None` before the first list. `read` holds a lock: keep it short.
    pub(crate) fn read<R>(&self, read: impl FnOnce(&Entries<T>) -> R) -> Option<R> {
        self.entries.borrow().as_ref().map(read)
    }

    pub(crate) fn get(&self, key: &str) -> Option<T>
    where
        T: Clone,
    {
        self.read(|entries| entries.get(key).cloned()).flatten()
    }

    /// The entries of one namespace, or `None` before the first list.
    pub(crate) fn in_namespace(&self, namespace: &str) -> Option<Vec<T>>
    where
        T: Clone,
    {
        // `0` is the character after `/`.
        let keys = || format!("{namespace}/")..format!("{namespace}0");
        self.read(|entries| entries.range(keys()).map(|(_, entry)| entry.clone()).collect())
    }

    pub(crate) fn is_synced(&self) -> bool {
        self.entries.borrow().is_some()
    }

    /// Whether anything has changed since this handle last asked, or waited.
    pub(crate) fn take_change(&mut self) -> bool {
        self.entries.borrow_and_update().has_changed()
    }

    /// Waits for a change since this handle last waited.
    pub(crate) async fn changed(&mut self) {
        changed(&mut self.entries).await;
    }
}

/// Waits for a change. A sender goes away only as its reader is being stopped too.
pub(crate) async fn changed<T>(receiver: &mut watch::Receiver<T>) {
    if receiver.changed().await.is_err() {
        std::future::pending::<()>().await;
    }
}

/// The namespace and the name in a key.
pub(crate) fn split(key: &str) -> (&str, &str) {
    key.split_once('/').unwrap_or(("", key))
}

/// A reference to the object whose key is `namespace/name`, for an event about it.
pub(crate) fn reference(api_version: &str, kind: &str, key: &str, uid: &str) -> ObjectReference {
    let (namespace, name) = split(key);
    let [api_version, kind, namespace, name, uid] =
        [api_version, kind, namespace, name, uid].map(|it| Some(it.to_owned()));
    ObjectReference { api_version, kind, name, namespace, uid, ..ObjectReference::default() }
}

/// Stores a value, and wakes readers only if it differs.
pub(crate) fn publish<T: PartialEq>(sender: &watch::Sender<T>, value: T) {
    sender.send_if_modified(|current| std::mem::replace(current, value) != *current);
}

/// The field selector for one object.
pub(crate) fn named(name: &str) -> String {
    format!("metadata.name={name}")
}

fn key(object: &impl Resource) -> String {
    match object.namespace() {
        Some(namespace) => format!("{namespace}/{}", object.name_any()),
        None => object.name_any(),
    }
}

async fn reflect<K: Resource<DynamicType = ()>, T: Clone + PartialEq>(
    events: impl Stream<Item = watcher::Result<Event<K>>>,
    mut project: impl FnMut(K) -> T,
    is_relevant: fn(&T, &T) -> bool,
    cache: watch::Sender<Option<Entries<T>>>,
) {
    let mut events = pin!(events);
    let mut backoff = Backoff::up_to(Duration::from_secs(5));
    let (mut listed, mut failed) = (Entries::new(), Instant::now());
    let mut is_undefined = false;
    while let Some(event) = events.next().await {
        match event {
            Ok(Event::Init) => listed.clear(),
            Ok(Event::InitApply(object)) => {
                let (key, entry) = (key(&object), project(object));
                // Sharing what has not changed keeps a second list from doubling the memory.
                let entries = cache.borrow();
                let old = entries.as_ref().and_then(|all| all.get(&key)).filter(|it| **it == entry);
                listed.insert(key, old.cloned().unwrap_or(entry));
            }
            Ok(Event::InitDone) => {
                is_undefined = false;
                publish(&cache, Some(std::mem::take(&mut listed)));
            }
            Ok(Event::Apply(object)) => {
                let (key, entry) = (key(&object), project(object));
                cache.send_if_modified(|entries| {
                    let entries = entries.get_or_insert_default();
                    let differs = entries.get(&key).is_none_or(|old| is_relevant(old, &entry));
                    entries.insert(key, entry);
                    differs
                });
            }
            Ok(Event::Delete(object)) => {
                let key = key(&object);
                cache.send_if_modified(|entries| {
                    entries.get_or_insert_default().remove(&key).is_some()
                });
            }
            Err(watcher::Error::WatchError(status)) if status.code == 410 => {
                info!(resource = %K::plural(&()), "the watch expired, so the list is read again");
            }
            // A kind of Berth's that is not defined has no objects, and must not hold up the others.
            Err(watcher::Error::InitialListFailed(kube::Error::Api(status)))
                if status.code == 404 && K::api_version(&()) == berth_api::API_VERSION =>
            {
                if !std::mem::replace(&mut is_undefined, true) {
                    let kind = K::kind(&());
                    warn!("the {kind} resource is not defined, so there are none; {DEFINE}");
                }
                publish(&cache, Some(Entries::new()));
                tokio::time::sleep(backoff.next_pause()).await;
            }
            Err(error) => {
                // A watch of something that seldom changes shows its health only by not failing.
                if std::mem::replace(&mut failed, Instant::now()).elapsed() > HEALTHY {
                    backoff.reset();
                }
                warn!("{}", describe(&K::plural(&()), &error));
                tokio::time::sleep(backoff.next_pause()).await;
            }
        }
    }
}

fn describe(resource: &str, error: &watcher::Error) -> String {
    match error {
        watcher::Error::InitialListFailed(error)
        | watcher::Error::WatchStartFailed(error)
        | watcher::Error::WatchFailed(error) => {
            let error = ApiError::new(format_args!("watch {resource}"), error);
            let advice = if error.is_not_found() { DEFINE } else { "retrying" };
            format!("{error}; {advice}")
        }
        other => format!("cannot watch {resource}: {other}; retrying"),
    }
}
