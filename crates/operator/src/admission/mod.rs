//! The webhook's HTTP side.
//!
//! A request that cannot be judged gets an HTTP error and not a refusal. The API server then
//! follows the hook's `failurePolicy`, just as if Berth were down.

mod pods;
mod review;

use std::{sync::Arc, time::Instant};

use axum::{
    Router,
    body::Bytes,
    extract::{DefaultBodyLimit, State, rejection::BytesRejection},
    http::{StatusCode, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
    routing::post,
};
use berth_api::profile::FailurePolicy;
use tracing::warn;

use self::review::{Decision, Request};
use crate::{metrics::Answer, run::Shared};

/// The API server accepts objects of up to 3 MiB, which can grow on the way to JSON.
const MAX_BODY_MIB: usize = 7;

/// The path that hooks with this policy call.
pub(crate) fn path(policy: FailurePolicy) -> &'static str {
    match policy {
        FailurePolicy::Ignore => "/mutate",
        FailurePolicy::Fail => "/mutate/required",
    }
}

pub(crate) fn routes(shared: Shared) -> Router {
    let mut router = Router::new();
    for policy in [FailurePolicy::Ignore, FailurePolicy::Fail] {
        let handler = async move |State(shared): State<Arc<Shared>>, body| {
            handle(&shared, policy, body).await
        };
        router = router.route(path(policy), post(handler));
    }
    router.layer(DefaultBodyLimit::max(MAX_BODY_MIB << 20)).with_state(Arc::new(shared))
}

/// Why a request was not judged.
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

async fn handle(
    shared: &Shared,
    hook: FailurePolicy,
    body: Result<Bytes, BytesRejection>,
) -> Response {
    let started = Instant::now();
    let (answer, response) = match judge(shared, hook, body).await {
        Ok((answer, body)) => {
            (answer, ([(CONTENT_TYPE, "application/json")], body).into_response())
        }
        Err(failure) => {
            warn!("cannot judge an admission request: {failure}");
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

async fn judge(
    shared: &Shared,
    hook: FailurePolicy,
    body: Result<Bytes, BytesRejection>,
) -> Result<(Answer, Vec<u8>), Failure> {
    let body = body.map_err(|rejection| match rejection.status() {
        StatusCode::PAYLOAD_TOO_LARGE => Failure::TooLarge,
        _ => Failure::Malformed(rejection.body_text()),
    })?;
    let request = Request::parse(&body).map_err(Failure::Malformed)?;
    let verdict = if request.creates_a_pod() {
        pods::judge(shared, &request, hook).await?
    } else {
        Decision::Allow.into()
    };
    let answer = match verdict.decision {
        Decision::Allow => Answer::Unchanged,
        Decision::Patch(_) => Answer::Patched,
        Decision::Refuse(_) => Answer::Refused,
        Decision::AnswerProbe(_) => Answer::Probe,
    };
    Ok((answer, request.respond(&verdict)?))
}
