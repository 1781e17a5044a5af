//! `/healthz`, `/readyz` and `/metrics`.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use axum::{
    Router,
    extract::State,
    http::{StatusCode, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
    routing::get,
};
use tokio::sync::watch;

use crate::{certificates::Serving, metrics::Metrics, policy::Policy};

const OPENMETRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub(crate) struct Health {
    pub(crate) policy: Policy,
    pub(crate) certificate: watch::Receiver<Serving>,
    pub(crate) metrics: Arc<Metrics>,
    pub(crate) stopping: AtomicBool,
}

impl Health {
    /// Why this replica should get no calls, if it should not.
    ///
    /// Losing the API server later is no reason: the caches still answer, and every replica would
    /// drop out at once.
    pub(crate) fn unready(&self) -> Option<&'static str> {
        let certificate = self.certificate.borrow();
        if self.is_stopping() {
            Some("shutting down")
        } else if !self.policy.is_synced() {
            Some("policies, namespaces and priority classes are not read yet")
        } else if certificate.key.is_none() {
            Some("there is no usable certificate yet")
        } else if !certificate.has_been_trusted {
            Some("the webhook configuration does not trust the certificate yet")
        } else {
            None
        }
    }

    pub(crate) fn is_stopping(&self) -> bool {
        self.stopping.load(Ordering::Relaxed)
    }

    pub(crate) fn routes(self: &Arc<Self>) -> Router {
        Router::new()
            .route("/healthz", get(async || "ok\n"))
            .route("/readyz", get(readyz))
            .route("/metrics", get(metrics))
            .with_state(self.clone())
    }
}

async fn readyz(State(health): State<Arc<Health>>) -> (StatusCode, String) {
    match health.unready() {
        None => (StatusCode::OK, "ok\n".to_owned()),
        Some(reason) => (StatusCode::SERVICE_UNAVAILABLE, format!("{reason}\n")),
    }
}

async fn metrics(State(health): State<Arc<Health>>) -> Response {
    match health.metrics.encode() {
        Ok(text) => ([(CONTENT_TYPE, OPENMETRICS)], text).into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
    }
}
