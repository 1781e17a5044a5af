//! The listening sockets.

use std::{
    io,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener},
    sync::Arc,
};

use axum::Router;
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

use crate::certificates::{Serving, provider};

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
    certificate: watch::Receiver<Serving>,
    handle: Handle<SocketAddr>,
) -> io::Result<()> {
    let mut tls = ServerConfig::builder_with_provider(Arc::new(provider()))
        .with_safe_default_protocol_versions()
        .map_err(io::Error::other)?
        .with_no_client_auth()
        .with_cert_resolver(Arc::new(Latest(certificate)));
    // The API server calls a Service over HTTP/1.1 in any case, so as to spread its calls.
    tls.alpn_protocols = vec![b"http/1.1".to_vec()];
    let acceptor =
        RustlsAcceptor::new(RustlsConfig::from_config(Arc::new(tls))).acceptor(NoDelayAcceptor);
    axum_server::from_tcp(listener)?
        .acceptor(acceptor)
        .handle(handle)
        .serve(routes.into_make_service())
        .await
}

/// Gives each handshake the current certificate, so that a new one needs no restart.
#[derive(Debug)]
struct Latest(watch::Receiver<Serving>);

impl ResolvesServerCert for Latest {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.0.borrow().key.clone()
    }
}
