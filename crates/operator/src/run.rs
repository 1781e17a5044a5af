//! Starting an operator, and stopping it without failing a call.

use std::{
    io,
    net::TcpListener,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use berth_api::names;
use berth_client::{ApiError, Attempt, webhooks::Validating, write};
use berth_core::model::release::Release;
use k8s_openapi::api::core::v1::Namespace;
use kube::{Api, Client, api::ObjectMeta};
use tokio::{task::JoinSet, time::sleep};
use tracing::{error, info};

use crate::{
    Config, Endpoint, admission,
    cache::{self, Cache},
    certificates,
    context::Shared,
    controllers,
    health::Health,
    leader::Elector,
    metrics::Metrics,
    panics,
    policy::Policy,
    server,
};

/// How long calls already under way may take once the listener has closed.
const DRAIN: Duration = Duration::from_secs(10);

/// Why an operator could not start, or could not go on.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A port could not be opened.
    #[error(
        "cannot listen on {address}: {error}; choose a free port, on an address of this machine"
    )]
    Listen {
        /// The address.
        address: String,
        /// The system's reason.
        error: io::Error,
    },
    /// A thread could not be started.
    #[error("cannot start a thread: {0}; raise the container's limits on processes and files")]
    Thread(io::Error),
    /// The operator's namespace could not be made.
    #[error(transparent)]
    Api(#[from] ApiError),
    /// A task that should run forever ended.
    #[error("a part of the operator stopped, so it exits to be restarted; see the log above")]
    TaskEnded,
}

/// Runs an operator until `stop` completes and its calls have drained.
pub async fn run(
    config: Config,
    client: Client,
    stop: impl Future<Output = ()>,
) -> Result<(), Error> {
    let (host, port) = match &config.endpoint {
        Endpoint::Service { port } => (None, *port),
        Endpoint::Url(url) => (Some(url.host.as_str()), url.port),
    };
    let https = listen(host, port)?;
    let http = config.metrics_port.map(|port| listen(host, port)).transpose()?;
    if config.is_outside_cluster() {
        create_namespace(&client, &config.namespace).await?;
    }
    info!(version = env!("CARGO_PKG_VERSION"), replica = config.replica, port, "starting");

    let panicked = panics::watch();
    let mut tasks = JoinSet::new();
    let own = Some(cache::named(names::WEBHOOK_CONFIGURATION));
    let config = Arc::new(config);
    let cache_runtime = cache::leader::cache_runtime().map_err(Error::Thread)?;
    let shared = Shared {
        policy: Policy::watch(&mut tasks, &client),
        validating: Cache::watch(Api::all(client.clone()), own.clone(), |it: Validating| {
            Arc::new(it.into())
        }),
        webhooks: Cache::watch(Api::all(client.clone()), own, Arc::new),
        metrics: Arc::new(Metrics::new()),
        caches: Arc::new(cache::leader::Caches::new(client.clone(), config.clone(), cache_runtime)),
        config,
        client,
    };
    tasks.spawn(admission::evictions::keep_pods_cached(shared.clone()));
    let certificates = certificates::start(&mut tasks, &shared);
    let health = Arc::new(Health {
        policy: shared.policy.clone(),
        certificate: certificates.serving.clone(),
        metrics: shared.metrics.clone(),
        stopping: AtomicBool::new(false),
    });
    if let Some(listener) = http {
        tasks.spawn(log_failure(server::serve_http(listener, health.routes())));
    }
    let handle = axum_server::Handle::new();
    let routes = admission::routes(shared.clone(), health.clone()).merge(health.routes());
    let https = server::serve_https(https, routes, certificates.serving.clone(), handle.clone());
    let mut webhook = tokio::spawn(log_failure(https));

    let mut elector = Elector::new(&shared);
    let lead = async {
        // A replica that cannot serve would hold the Lease and do nothing with it.
        wait_until(|| shared.policy.is_synced() && certificates.authority.borrow().is_some()).await;
        elector.lead(|| controllers::run(shared.clone(), certificates.authority.clone())).await;
    };
    let announce = async {
        wait_until(|| health.unready().is_none()).await;
        info!("ready");
        // Stopping would refuse the pods of Fail profiles, which is worse than being untested.
        let release = berth_client::release(&shared.client).await;
        if let Some(why) = release.ok().flatten().and_then(Release::too_old) {
            error!("{why}");
        }
        std::future::pending::<()>().await;
    };
    let result = tokio::select! {
        () = stop => Ok(()),
        () = panicked => Err(Error::TaskEnded),
        () = announce => Err(Error::TaskEnded),
        () = lead => Err(Error::TaskEnded),
        _ = tasks.join_next() => Err(Error::TaskEnded),
        _ = &mut webhook => return Err(Error::TaskEnded),
    };

    info!(delay = ?shared.config.shutdown_delay, "stopping");
    health.stopping.store(true, Ordering::Relaxed);
    tokio::join!(elector.resign(), sleep(shared.config.shutdown_delay));
    handle.graceful_shutdown(Some(DRAIN));
    webhook.await.map_err(|_| Error::TaskEnded)?;
    result
}

fn listen(host: Option<&str>, port: u16) -> Result<TcpListener, Error> {
    server::listen(host, port).map_err(|error| Error::Listen {
        address: format!("{}:{port}", host.unwrap_or_default()),
        error,
    })
}

async fn create_namespace(client: &Client, name: &str) -> Result<(), ApiError> {
    let metadata = ObjectMeta { name: Some(name.to_owned()), ..ObjectMeta::default() };
    let namespace = Namespace { metadata, ..Namespace::default() };
    let created = Api::all(client.clone()).create(&write::post_params(), &namespace).await;
    match created.to(format_args!("create namespace {name}")) {
        Err(error) if !error.is_conflict() => Err(error),
        _ => Ok(()),
    }
}

async fn log_failure(server: impl Future<Output = io::Result<()>>) {
    if let Err(error) = server.await {
        error!("the server stopped: {error}");
    }
}

async fn wait_until(holds: impl Fn() -> bool) {
    while !holds() {
        sleep(Duration::from_millis(20)).await;
    }
}
