//! The webhook's HTTP side.
//!
//! A request that cannot be checked gets an HTTP error and not a refusal. The API server then
//! follows the hook's `failurePolicy`, just as if Berth were down.

pub(crate) mod evictions;
mod live;
mod nodes;
mod pods;
mod policies;
mod review;
mod schedulers;
mod validate;

use std::{sync::Arc, time::Instant};

use axum::{
    Router,
    body::{Body, Bytes},
    extract::{Path, State},
    http::{
        HeaderValue, StatusCode,
        header::{CONNECTION, CONTENT_TYPE},
    },
    response::{IntoResponse, Response},
    routing::post,
};
use berth_api::profile::FailurePolicy;
use berth_client::webhooks::Phase;
use http_body_util::{BodyExt, Collected, LengthLimitError, Limited};
use tracing::warn;

use self::review::{Decision, Request};
use crate::{context::Shared, health::Health, metrics::Answer, panics};

/// The API server accepts objects of up to 3 MiB, which can grow on the way to JSON.
const MAX_BODY_MIB: usize = 7;

/// What the hook that is calling is for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Route {
    Mutate(FailurePolicy),
    Validate,
    /// The one route whose calls have an effect, so its path ends in a key.
    Evict,
}

impl Route {
    pub(crate) fn path(self) -> &'static str {
        match self {
            Self::Mutate(FailurePolicy::Ignore) => "/mutate",
            Self::Mutate(FailurePolicy::Fail) => "/mutate/required",
            Self::Validate => "/validate",
            Self::Evict => "/evict",
        }
    }
}

/// The routes have no layers, each of which would cost every call several allocations.
pub(crate) fn routes(shared: Shared, health: Arc<Health>) -> Router {
    let mut router = Router::new();
    for route in
        [Route::Mutate(FailurePolicy::Ignore), Route::Mutate(FailurePolicy::Fail), Route::Validate]
    {
        let handler = async move |State(state): State<Arc<(Shared, Arc<Health>)>>, body| {
            respond(&state, route, body).await
        };
        router = router.route(route.path(), post(handler));
    }
    let evict = async |State(state): State<Arc<(Shared, _)>>, Path(key): Path<String>, body| {
        let configuration = state.0.configuration(Phase::Validating);
        if evictions::key(configuration.as_deref()) != Some(&key) {
            return StatusCode::NOT_FOUND.into_response();
        }
        respond(&state, Route::Evict, body).await
    };
    router = router.route(&format!("{}/{{key}}", Route::Evict.path()), post(evict));
    router.with_state(Arc::new((shared, health)))
}

async fn respond((shared, health): &(Shared, Arc<Health>), route: Route, body: Body) -> Response {
    let mut response = panics::survivable(handle(shared, route, body)).await;
    // The API server keeps its connections whatever the Service's endpoints say. Closing each after
    // an answer moves it to another replica without failing a call.
    if health.is_stopping() {
        response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    }
    response
}

/// Why a request was not reviewed.
#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error("{0}")]
    Malformed(String),
    #[error("the request is larger than {MAX_BODY_MIB} MiB, which no pod is")]
    TooLarge,
    #[error("{0}; try again")]
    Unavailable(String),
    #[error("cannot write the answer: {0}")]
    Encoding(#[from] serde_json::Error),
}

async fn handle(shared: &Shared, route: Route, body: Body) -> Response {
    let body = Limited::new(body, MAX_BODY_MIB << 20).collect().await;
    let body = body.map(Collected::to_bytes).map_err(|error| {
        if error.is::<LengthLimitError>() {
            Failure::TooLarge
        } else {
            Failure::Malformed(format!("cannot read the request: {error}"))
        }
    });
    let started = Instant::now();
    let (answer, response) = match review(shared, route, body).await {
        Ok((answer, body)) => {
            let json = [(CONTENT_TYPE, HeaderValue::from_static("application/json"))];
            (answer, (json, Body::from(body)).into_response())
        }
        Err(failure) => {
            warn!("cannot process an admission request: {failure}");
            let status = match failure {
                Failure::Malformed(_) => StatusCode::BAD_REQUEST,
                Failure::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
                Failure::Unavailable(_) => StatusCode::SERVICE_UNAVAILABLE,
                Failure::Encoding(_) => StatusCode::INTERNAL_SERVER_ERROR,
            };
            (Answer::Error, (status, format!("{failure}\n")).into_response())
        }
    };
    shared.metrics.answered(answer, started.elapsed());
    response
}

async fn review(
    shared: &Shared,
    route: Route,
    body: Result<Bytes, Failure>,
) -> Result<(Answer, Vec<u8>), Failure> {
    let body = body?;
    let request = Request::parse(&body)?;
    let (Some(catalog), true) = (shared.policy.catalog(), shared.policy.is_synced()) else {
        return Err(Failure::Unavailable("Berth has not read its policies yet".to_owned()));
    };
    let verdict = match (route, request.kind(), &*request.operation) {
        (Route::Mutate(hook), ("", "Pod"), "CREATE") => {
            pods::review(shared, &catalog, &request, hook).await?
        }
        (Route::Mutate(_), ("", "Node"), "CREATE") => {
            nodes::review(shared, &catalog, &request).await?
        }
        (Route::Validate, ("", "Pod"), "CREATE" | "UPDATE") => {
            validate::review(shared, &catalog, &request).await?
        }
        (Route::Evict, ("policy", "Eviction"), "CREATE") => {
            Box::pin(evictions::review(shared, &catalog, &request)).await?
        }
        (Route::Validate, ("berth.dev", "SchedulerPolicy"), _) => {
            schedulers::review(shared, &catalog, &request).await?
        }
        (Route::Validate, ("berth.dev", _), _) => {
            policies::review(shared, &catalog, &request).await?
        }
        _ => Decision::Allow.into(),
    };
    let answer = match verdict.decision {
        Decision::Allow => Answer::Unchanged,
        Decision::Patch(_) => Answer::Patched,
        Decision::Refuse(_) => Answer::Refused,
        Decision::Hold(_) => Answer::Held,
        Decision::AnswerProbe(_) => Answer::Probe,
    };
    Ok((answer, request.respond(&verdict)?))
}
