//! Repeating requests as client-go does, within a time limit.

use std::{error::Error, io, pin::pin, sync::Arc, time::Duration};

use http::{Method, Request, Response, StatusCode, header::RETRY_AFTER};
use http_body_util::BodyExt;
use kube::{Client, client::Body};
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tower::BoxError;
use tower_http::timeout::TimeoutBody;

use crate::error::{is_connect_wrapper, sources};

/// As in client-go.
const MAX_RETRIES: u32 = 10;

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// A request that takes longer than this is worth mentioning.
const SLOW: Duration = Duration::from_secs(3);

/// A watch is silent while nothing changes. Its reader gives up sooner than this.
const WATCH_SILENCE: Duration = Duration::from_hours(1);

/// How long a client waits for the API server.
#[derive(Clone)]
pub struct Limits {
    /// How long a request may go without an answer, retries included, and an answer may then pause.
    pub timeout: Duration,
    /// Called for each request that is taking long.
    pub on_slow: Arc<dyn Fn() + Send + Sync>,
}

impl Default for Limits {
    /// Longer than the API server allows itself for a request.
    fn default() -> Self {
        Self { timeout: Duration::from_secs(65), on_slow: Arc::new(|| ()) }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("the API server did not answer within {0:?}")]
struct TimedOut(Duration);

#[derive(Debug, thiserror::Error)]
#[error("no connection to {server}")]
struct NoConnection {
    server: Arc<str>,
    source: BoxError,
}

/// A client that sends its requests through `client`, to the host and port in `server`.
pub(super) fn within(limits: Limits, client: Client, server: Arc<str>) -> Client {
    let namespace = client.default_namespace().to_owned();
    let service = tower::service_fn(move |request: Request<Body>| {
        let (client, Limits { timeout: limit, on_slow }) = (client.clone(), limits.clone());
        let server = server.clone();
        async move {
            let mut query = request.uri().query().unwrap_or_default().split('&');
            let is_watch = query.any(|it| it == "watch=true");
            let mut answer = pin!(async {
                let response =
                    send(&client, request, limit).await.map_err(|it| naming(server, it))?;
                if is_watch { Ok(response) } else { read_whole(response, limit).await }
            });
            let response = if let Ok(response) = timeout(SLOW, &mut answer).await {
                response
            } else {
                on_slow();
                answer.await
            };
            response.map(|response| response.map(|body| TimeoutBody::new(WATCH_SILENCE, body)))
        }
    });
    Client::new(service, namespace)
}

/// Says where a connection that could not be made was to go.
fn naming(server: Arc<str>, error: BoxError) -> BoxError {
    if sources(&*error).any(is_connect_wrapper) {
        Box::new(NoConnection { server, source: error })
    } else {
        error
    }
}

async fn send(
    client: &Client,
    request: Request<Body>,
    limit: Duration,
) -> Result<Response<Body>, BoxError> {
    let deadline = Instant::now() + limit;
    let (head, body) = request.into_parts();
    let body = body.collect_bytes().await?;
    let mut retries = 0;
    loop {
        let request = Request::from_parts(head.clone(), Body::from(body.clone()));
        let outcome =
            timeout_at(deadline, client.send(request)).await.map_err(|_| TimedOut(limit))?;

        // A write may have been made all the same, so it is repeated only if the server says to.
        let backoff = (head.method == Method::GET)
            .then(|| LONGEST_PAUSE.min(FIRST_PAUSE * 2_u32.pow(retries)));
        let pause = match &outcome {
            // Here a 429 is a PodDisruptionBudget's answer.
            _ if head.uri.path().ends_with("/eviction") => None,
            Ok(response) if is_passing(response.status()) => retry_after(response).or(backoff),
            Err(error) if is_connection_lost(error) => backoff,
            _ => None,
        };
        // The last attempt needs time too, or its answer would give way to a bare timeout.
        let time_left = deadline.saturating_duration_since(Instant::now()).saturating_sub(SLOW);
        match pause {
            Some(pause) if retries < MAX_RETRIES && pause < time_left => sleep(pause).await,
            _ => return Ok(outcome?),
        }
        retries += 1;
    }
}

/// A large answer may take any time over a slow link, as long as it keeps coming.
async fn read_whole(response: Response<Body>, limit: Duration) -> Result<Response<Body>, BoxError> {
    let (head, mut body) = response.into_parts();
    let mut whole = Vec::new();
    while let Some(frame) = timeout(limit, body.frame()).await.map_err(|_| TimedOut(limit))? {
        whole.extend_from_slice(&frame?.into_data().unwrap_or_default());
    }
    Ok(Response::from_parts(head, Body::from(whole)))
}

fn is_passing(status: StatusCode) -> bool {
    status == StatusCode::TOO_MANY_REQUESTS || status.is_server_error()
}

fn retry_after(response: &Response<Body>) -> Option<Duration> {
    response.headers().get(RETRY_AFTER)?.to_str().ok()?.parse().ok().map(Duration::from_secs)
}

fn is_connection_lost(error: &(dyn Error + 'static)) -> bool {
    sources(error).any(|cause| {
        let kind = cause.downcast_ref().map(io::Error::kind);
        matches!(kind, Some(io::ErrorKind::ConnectionReset | io::ErrorKind::UnexpectedEof))
            || cause.downcast_ref().is_some_and(hyper::Error::is_incomplete_message)
    })
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    use futures::{StreamExt, stream};
    use http_body_util::StreamBody;
    use hyper::body::{Bytes, Frame};

    use super::*;

    const LIMIT: Duration = Duration::from_secs(30);

    /// An answer's status and its `Retry-After`, or `None` for silence.
    type Answer = Option<(u16, Option<&'static str>)>;

    #[derive(Debug, PartialEq)]
    struct Exchange {
        outcome: Result<u16, String>,
        attempts: usize,
        was_slow: bool,
    }

    /// Sends a request to a server that gives these answers in turn, and then the last for ever.
    async fn exchange(method: &str, path: &str, answers: &'static [Answer]) -> Exchange {
        let (attempts, slow) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicUsize::new(0)));
        let counted = attempts.clone();
        let server = tower::service_fn(move |_: Request<Body>| {
            let answer = answers[counted.fetch_add(1, Relaxed).min(answers.len() - 1)];
            async move {
                let Some((status, retry_after)) = answer else {
                    return std::future::pending().await;
                };
                let mut response = Response::builder().status(status);
                if let Some(seconds) = retry_after {
                    response = response.header(RETRY_AFTER, seconds);
                }
                response.body(Body::empty())
            }
        });
        let counted = slow.clone();
        let on_slow = Arc::new(move || counted.store(1, Relaxed));
        let client =
            within(Limits { timeout: LIMIT, on_slow }, Client::new(server, "default"), "".into());

        let started = Instant::now();
        let request = Request::builder().method(method).uri(path).body(Body::empty()).unwrap();
        let outcome = client.send(request).await;
        assert!(started.elapsed() <= LIMIT);
        Exchange {
            outcome: outcome.map(|it| it.status().as_u16()).map_err(|it| crate::error::causes(&it)),
            attempts: attempts.load(Relaxed),
            was_slow: slow.load(Relaxed) == 1,
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_request_is_repeated_only_where_that_is_safe_and_could_help() {
        const OK: Answer = Some((200, None));
        let cases: [(_, _, &[Answer], _, _); 6] = [
            ("GET", "/pods", &[Some((500, None)), Some((429, Some("1"))), OK], 200, 3),
            ("GET", "/pods", &[Some((403, None)), OK], 403, 1),
            ("GET", "/pods", &[Some((429, Some("99999999999999999"))), OK], 429, 1),
            ("PATCH", "/pods/a", &[Some((500, None)), OK], 500, 1),
            ("PATCH", "/pods/a", &[Some((429, Some("1"))), OK], 200, 2),
            ("POST", "/pods/a/eviction", &[Some((429, Some("1"))), OK], 429, 1),
        ];
        for (method, path, answers, status, attempts) in cases {
            let expected = Exchange { outcome: Ok(status), attempts, was_slow: false };
            assert_eq!(exchange(method, path, answers).await, expected, "{method} {answers:?}");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn an_answer_that_stops_halfway_is_given_up_in_time() {
        let server = tower::service_fn(|_: Request<Body>| async {
            let start = stream::iter([Ok::<_, io::Error>(Frame::data(Bytes::from("{")))]);
            Response::builder().body(StreamBody::new(start.chain(stream::pending())))
        });
        let slow = Arc::new(AtomicUsize::new(0));
        let counted = slow.clone();
        let on_slow = Arc::new(move || counted.store(1, Relaxed));
        let client =
            within(Limits { timeout: LIMIT, on_slow }, Client::new(server, "default"), "".into());

        let error = client.apiserver_version().await.unwrap_err();
        assert_eq!(crate::error::causes(&error), "the API server did not answer within 30s");
        assert_eq!(slow.load(Relaxed), 1);
    }

    #[tokio::test(start_paused = true)]
    async fn a_server_that_is_silent_or_stays_busy_is_given_up_in_time() {
        let silent = Err("the API server did not answer within 30s".to_owned());
        let cases: [(&[Answer], _, _); 4] = [
            (&[None], silent, 1),
            (&[Some((429, None))], Ok(429), 11),
            (&[Some((429, Some("1")))], Ok(429), 11),
            (&[Some((429, Some("10")))], Ok(429), 3),
        ];
        for (answers, outcome, attempts) in cases {
            let expected = Exchange { outcome, attempts, was_slow: true };
            assert_eq!(exchange("GET", "/pods", answers).await, expected);
        }
    }
}
