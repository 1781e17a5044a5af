//! An in-process API server and a wall clock, for tests on tokio's paused clock.
//!
//! Times are in milliseconds since the test's [`ApiServer::start`]. A request takes no time.

mod server;

use std::{cell::Cell, sync::Arc, time::Duration};

use berth_api::names::DEFAULT_NAMESPACE;
use berth_client::webhooks::Validating;
use berth_kube_scheduler::deploy::{Installation, PodSettings};
use jiff::Timestamp;
use kube::Api;
use tokio::{
    runtime::Handle,
    task::JoinSet,
    time::{Instant, sleep_until},
};

use crate::{
    Certificate, Config, Endpoint,
    cache::{Cache, leader::Caches},
    context::Shared,
    metrics::Metrics,
    policy::Policy,
};

pub(crate) use self::server::{ApiServer, Fault};

pub(crate) const CERTIFICATE_LIFETIME: Duration = Duration::from_hours(30 * 24);

thread_local! {
    /// A paused runtime has one thread, so each test has its own.
    static START: Cell<Instant> = panic!("the clock starts with ApiServer::start");
}

pub(crate) fn now() -> Timestamp {
    Timestamp::from_second(1_800_000_000).unwrap() + START.get().elapsed()
}

pub(crate) fn elapsed_ms() -> u64 {
    START.get().elapsed().as_millis().try_into().unwrap()
}

/// Lets everything else run until this time.
pub(crate) async fn until_ms(time: u64) {
    assert!(time >= elapsed_ms(), "{time} ms has passed");
    sleep_until(START.get() + Duration::from_millis(time)).await;
}

/// The time from each to the next.
pub(crate) fn gaps(times: &[u64]) -> Vec<u64> {
    times.windows(2).map(|pair| pair[1] - pair[0]).collect()
}

/// A replica that the chart has installed, once its caches are synced. They live as long as `tasks`.
pub(crate) async fn replica(server: &ApiServer, tasks: &mut JoinSet<()>, name: &str) -> Shared {
    let client = server.client();
    let config = Config {
        namespace: DEFAULT_NAMESPACE.to_owned(),
        replica: name.to_owned(),
        endpoint: Endpoint::Service { port: 9443 },
        timeout_seconds: 5,
        metrics_port: None,
        certificate: Certificate::SelfIssued { lifetime: CERTIFICATE_LIFETIME },
        excluded_namespaces: Vec::new(),
        shutdown_delay: Duration::ZERO,
        sidecar_image: Some("berth".into()),
        schedulers: Installation {
            image: "berth".to_owned(),
            scheduler_image: None,
            pod: PodSettings::default(),
        },
    };
    let config = Arc::new(config);
    let validating = |it: Validating| Arc::new(it.into());
    let mut shared = Shared {
        policy: Policy::watch(tasks, &client),
        validating: Cache::watch(Api::all(client.clone()), None, validating),
        webhooks: Cache::watch(Api::all(client.clone()), None, Arc::new),
        metrics: Arc::new(Metrics::new()),
        caches: Arc::new(Caches::new(client.clone(), config.clone(), Handle::current())),
        config,
        client,
    };
    shared.policy.catalog.wait_for(Option::is_some).await.unwrap();
    shared.validating.changed().await;
    shared.webhooks.changed().await;
    shared
}
