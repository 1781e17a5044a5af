//! `berth wait-for-idle`: the sidecar that answers a pod's preStop hooks once the pod is idle.
//!
//! It never calls the API server, and does nothing until a hook calls it.

#[cfg(test)]
mod tests;
mod wait;

use std::{
    convert::Infallible,
    io,
    net::IpAddr,
    path::PathBuf,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use berth_api::names::{SIDECAR_PATH, SIDECAR_PORT};
use berth_core::{idle::WaitOutcome, policy::idle::IdleWait};
use futures::{
    FutureExt,
    future::{BoxFuture, Shared, WeakShared},
};
use http_body_util::Empty;
use hyper::{
    Request, Response, StatusCode,
    body::{Bytes, Incoming},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::{
    net::{TcpListener, TcpStream},
    task::JoinSet,
    time::{Instant, sleep},
};
use tracing::{info, warn};

use self::wait::{PodObserver, wait_until_idle};
use crate::server;

/// Anyone who can reach the pod can call, so what callers can take is bounded. One more waits to be
/// accepted, which holds a hook just the same.
const MAX_CALLERS: usize = 64;
const MAX_REQUEST_BYTES: usize = 8 << 10;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);

/// A call that comes later than this after another gets its own wait, with the whole delay.
const SAME_DELETION: Duration = Duration::from_secs(1);

/// What the sidecar is told.
#[derive(Debug)]
pub struct Settings {
    /// What to wait for.
    pub wait: IdleWait,
    /// The file that the kubelet takes the container's termination message from.
    pub termination_log: PathBuf,
}

/// The sidecar's port could not be opened.
#[derive(Debug, thiserror::Error)]
#[error(
    "cannot listen on port {SIDECAR_PORT}: {0}; if the pod needs that port, set waitForIdle: false \
     in its profile"
)]
pub struct ListenError(io::Error);

/// Answers hooks until `stop` completes. The kubelet stops a sidecar after the other containers.
pub async fn run(settings: Settings, stop: impl Future<Output = ()>) -> Result<(), ListenError> {
    let listener = server::listen(None, SIDECAR_PORT).and_then(TcpListener::from_std);
    let listener = listener.map_err(ListenError)?;
    tokio::select! {
        () = stop => Ok(()),
        () = serve(listener, Arc::new(Sidecar { settings, current: Mutex::default() })) => Ok(()),
    }
}

async fn serve(listener: TcpListener, sidecar: Arc<Sidecar>) {
    let mut callers = JoinSet::new();
    loop {
        tokio::select! {
            Some(_) = callers.join_next() => {}
            accepted = listener.accept(), if callers.len() < MAX_CALLERS => match accepted {
                Ok((stream, _)) => drop(callers.spawn(serve_caller(stream, sidecar.clone()))),
                Err(error) => {
                    warn!("cannot accept a connection: {error}; retrying");
                    sleep(Duration::from_millis(100)).await;
                }
            },
        }
    }
}

async fn serve_caller(stream: TcpStream, sidecar: Arc<Sidecar>) {
    let Ok(own_address) = stream.local_addr() else { return };
    let pod_ip = own_address.ip().to_canonical();
    let service = service_fn(|request| answer(request, pod_ip, &sidecar));
    // A caller that hangs up or speaks no HTTP concerns no one else.
    let _ = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(REQUEST_TIMEOUT)
        .max_buf_size(MAX_REQUEST_BYTES)
        .keep_alive(false)
        .serve_connection(TokioIo::new(stream), service)
        .await;
}

async fn answer(
    request: Request<Incoming>,
    pod_ip: IpAddr,
    sidecar: &Arc<Sidecar>,
) -> Result<Response<Empty<Bytes>>, Infallible> {
    let mut response = Response::default();
    if request.uri().path() != SIDECAR_PATH {
        *response.status_mut() = StatusCode::NOT_FOUND;
        return Ok(response);
    }
    sidecar.join_wait(pod_ip).await;
    Ok(response)
}

/// A wait, which goes on for as long as some caller awaits it.
type Wait = BoxFuture<'static, ()>;

struct Sidecar {
    settings: Settings,
    current: Mutex<Option<(Instant, WeakShared<Wait>)>>,
}

impl Sidecar {
    /// The hooks of a pod's containers share one wait, so that it has one outcome.
    fn join_wait(self: &Arc<Self>, pod_ip: IpAddr) -> Shared<Wait> {
        let mut current = self.current.lock().unwrap_or_else(PoisonError::into_inner);
        let recent = current.as_ref().filter(|(began, _)| began.elapsed() < SAME_DELETION);
        if let Some(wait) = recent.and_then(|(_, wait)| wait.upgrade()) {
            return wait;
        }
        let sidecar = self.clone();
        let wait = async move {
            let settings = &sidecar.settings;
            settings.report(WaitOutcome::Waiting);
            let mut observer = PodObserver::new(&settings.wait, pod_ip);
            settings.report(wait_until_idle(&settings.wait, &mut observer).await);
        };
        let wait = wait.boxed().shared();
        *current = wait.downgrade().map(|weak| (Instant::now(), weak));
        wait
    }
}

impl Settings {
    /// It is written at once, since the sidecar may be killed without warning.
    fn report(&self, outcome: WaitOutcome) {
        let message = serde_json::json!(outcome).to_string();
        match outcome {
            WaitOutcome::NotCalled => {}
            WaitOutcome::Waiting => info!("holding SIGTERM until the pod is idle"),
            WaitOutcome::Idle => info!("the pod is idle"),
            WaitOutcome::NoServer => info!("the pod's server has ended"),
            WaitOutcome::TimedOut { requests } => warn!(
                requests,
                "the pod is not idle after {}, so it gets SIGTERM; if its requests take longer, \
                 raise longestRequest in its profile",
                self.wait.timeout
            ),
        }
        if let Err(error) = std::fs::write(&self.termination_log, message) {
            warn!("cannot write {}: {error}", self.termination_log.display());
        }
    }
}
