//! The listening sockets.

use std::{
    io,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener},
    sync::Arc,
};

use axum::{
    Router,
    extract::State,
    http::{HeaderValue, header::CONNECTION},
    middleware::map_response_with_state,
    response::Response,
};
use axum_server::{
    Handle,
    accept::NoDelayAcceptor,
    tls_rustls::{RustlsAcceptor, RustlsConfig},
};
use rustls::{
    ServerConfig,
    server::{ClientHello, ResolvesServerCert},
    sign::CertifiedKey,
};
use tokio::sync::watch;

use crate::{
    certificates::{Serving, provider},
    health::Health,
};

/// Listens on `host`, or on every address of both families that the machine has.
pub(crate) fn listen(host: Option<&str>, port: u16) -> io::Result<TcpListener> {
    let listener = match host {
        Some(host) => TcpListener::bind((host, port)),
        None => TcpListener::bind((Ipv6Addr::UNSPECIFIED, port))
            .or_else(|_| TcpListener::bind((Ipv4Addr::UNSPECIFIED, port))),
    }?;
    listener.set_nonblocking(true)?;
    Ok(listener)
}

pub(crate) async fn serve_http(listener: TcpListener, routes: Router) -> io::Result<()> {
    axum_server::from_tcp(listener)?.serve(routes.into_make_service()).await
}

pub(crate) async fn serve_https(
    listener: TcpListener,
    routes: Router,
    health: Arc<Health>,
    handle: Handle<SocketAddr>,
) -> io::Result<()> {
    let mut tls = ServerConfig::builder_with_provider(Arc::new(provider()))
        .with_safe_default_protocol_versions()
        .map_err(io::Error::other)?
        .with_no_client_auth()
        .with_cert_resolver(Arc::new(Latest(health.certificate.clone())));
    // The API server calls a Service over HTTP/1.1 in any case, so as to spread its calls.
    tls.alpn_protocols = vec![b"http/1.1".to_vec()];
    let acceptor =
        RustlsAcceptor::new(RustlsConfig::from_config(Arc::new(tls))).acceptor(NoDelayAcceptor);
    let routes = routes.layer(map_response_with_state(health, close_when_stopping));
    axum_server::from_tcp(listener)?
        .acceptor(acceptor)
        .handle(handle)
        .serve(routes.into_make_service())
        .await
}

/// The API server keeps its connections whatever the Service's endpoints say. Closing each after an
/// answer moves it to another replica without failing a call.
async fn close_when_stopping(
    State(health): State<Arc<Health>>,
    mut response: Response,
) -> Response {
    if health.is_stopping() {
        response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    }
    response
}

/// Gives each handshake the current certificate, so that a new one needs no restart.
#[derive(Debug)]
struct Latest(watch::Receiver<Serving>);

impl ResolvesServerCert for Latest {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.0.borrow().key.clone()
    }
}
