//! Reading a pod's metrics over HTTP.

use std::{
    net::{IpAddr, SocketAddr},
    sync::{Arc, LazyLock},
    time::Duration,
};

use berth_core::{
    autoscale::{MetricsParser, Reading, ScrapeError},
    policy::load::LoadRules,
};
use http_body_util::{BodyExt, Empty};
use hyper::{Request, StatusCode, body::Bytes, client::conn::http1, header};
use hyper_util::rt::TokioIo;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::{net::TcpStream, sync::Semaphore, task::JoinSet, time::timeout};

const TIMEOUT: Duration = Duration::from_secs(2);

const FORMATS: &str = "text/plain; version=0.0.4, application/openmetrics-text; q=0.5";

/// The most that one connection buffers, which also bounds a response's headers.
const BUFFER: usize = 16 << 10;

/// Connections to pods may take half of the process's files. The webhook must never run out.
static SOCKETS: LazyLock<Semaphore> = LazyLock::new(|| {
    let maximum = getrlimit(Resource::Nofile).maximum;
    // If the limit cannot be raised, the one in force is read back below.
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
    let files = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX).min(1 << 20);
    Semaphore::new(usize::try_from(files / 2).unwrap_or(512))
});

pub(crate) struct MetricsEndpoint {
    address: SocketAddr,
    rules: Arc<LoadRules>,
    /// Taken while in use, so that a reading which fails or is cut short closes it.
    open: Option<Connection>,
}

struct Connection {
    sender: http1::SendRequest<Empty<Bytes>>,
    _driver: JoinSet<()>,
}

fn unreachable(error: impl std::fmt::Display) -> ScrapeError {
    ScrapeError::Unreachable(error.to_string())
}

impl MetricsEndpoint {
    pub(crate) fn new(ip: IpAddr, rules: Arc<LoadRules>) -> Self {
        Self { address: SocketAddr::new(ip, rules.port), rules, open: None }
    }

    pub(crate) async fn read(&mut self) -> Result<Reading, ScrapeError> {
        timeout(TIMEOUT, self.read_or_reconnect()).await.unwrap_or(Err(ScrapeError::TimedOut))
    }

    async fn read_or_reconnect(&mut self) -> Result<Reading, ScrapeError> {
        if let Some(connection) = self.open.take() {
            match self.read_over(connection).await {
                // The pod may only have closed a connection that was idle.
                Err(ScrapeError::Unreachable(_)) => {}
                other => return other,
            }
        }
        let connection = self.connect().await?;
        self.read_over(connection).await
    }

    async fn connect(&self) -> Result<Connection, ScrapeError> {
        let permit = SOCKETS
            .try_acquire()
            .map_err(|_| unreachable("Berth's limit on open files is too low for so many pods"))?;
        let stream = TcpStream::connect(self.address).await.map_err(unreachable)?;
        let handshake = http1::Builder::new().max_buf_size(BUFFER).handshake(TokioIo::new(stream));
        let (sender, driver) = handshake.await.map_err(unreachable)?;
        let mut task = JoinSet::new();
        // Its errors reach whoever is waiting for a response.
        task.spawn(async move { drop((driver.await, permit)) });
        Ok(Connection { sender, _driver: task })
    }

    async fn read_over(&mut self, mut connection: Connection) -> Result<Reading, ScrapeError> {
        let request = Request::get(&self.rules.path)
            .header(header::HOST, self.address.to_string())
            .header(header::ACCEPT, FORMATS)
            .header(header::USER_AGENT, "berth")
            .body(Empty::new());
        connection.sender.ready().await.map_err(unreachable)?;
        let sent = connection.sender.send_request(request.map_err(unreachable)?);
        let mut response = sent.await.map_err(unreachable)?;
        if response.status() != StatusCode::OK {
            return Err(ScrapeError::Status(response.status().as_u16()));
        }
        let mut page = MetricsParser::new(&self.rules);
        while let Some(frame) = response.body_mut().frame().await {
            if let Some(piece) = frame.map_err(unreachable)?.data_ref() {
                page.feed(piece)?;
            }
        }
        self.open = Some(connection);
        page.finish()
    }
}
