//! Reading whole kinds from a cluster, a page at a time and several kinds at once.

use std::time::Duration;

use berth_engine::snapshot::{Coverage, Kind, Loader};
use kube::{Client, api::ListParams, core::Request};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::{sync::mpsc, task::JoinSet, time::timeout};

use crate::{ApiError, Attempt};

/// The field selector for pods that have not finished.
pub const UNFINISHED: &str = "status.phase!=Succeeded,status.phase!=Failed";

const PAGE: u32 = 1000;

/// Longer than the API server allows itself for one page.
const PATIENCE: Duration = Duration::from_secs(90);

/// The objects to read of one kind.
#[derive(Clone, Debug)]
pub struct Query {
    /// Their kind.
    pub kind: Kind,
    /// Their namespace, or `None` for all.
    pub namespace: Option<String>,
    /// A field selector.
    pub fields: Option<String>,
}

impl Query {
    /// All that placement depends on, of a kind, in one namespace or in all.
    pub fn new(kind: Kind, namespace: Option<&str>) -> Self {
        let fields = match kind {
            Kind::Pod => Some(UNFINISHED.to_owned()),
            Kind::Event => Some("reason=FailedCreate".to_owned()),
            _ => None,
        };
        Self {
            kind,
            namespace: namespace.filter(|_| kind.is_namespaced()).map(str::to_owned),
            fields,
        }
    }
}

/// The URL path of a kind's objects.
pub(crate) fn path(kind: Kind, namespace: Option<&str>) -> String {
    let root = if kind.api_version().contains('/') { "apis" } else { "api" };
    let namespace = namespace.map(|it| format!("namespaces/{it}/")).unwrap_or_default();
    format!("/{root}/{}/{namespace}{}", kind.api_version(), kind.plural())
}

/// Takes in what is read.
pub trait Sink {
    /// Takes one object, or says why it cannot.
    fn object(&mut self, kind: Kind, json: &str) -> Result<(), String>;

    /// Learns that `read` objects of a kind have come so far, of `total` if that is known.
    fn progress(&mut self, _kind: Kind, _read: usize, _total: Option<usize>) {}

    /// Learns that no more of a kind will come.
    fn done(&mut self, kind: Kind, coverage: Coverage);
}

#[derive(Deserialize)]
struct Page<'a> {
    metadata: Position,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Position {
    #[serde(rename = "continue")]
    next: Option<String>,
    remaining_item_count: Option<usize>,
}

enum Message {
    Page(String),
    Done(Coverage),
    Failed(ApiError),
}

/// Reads the queries in order. A kind that is refused is reported to the sink, and tried in the
/// namespace `home` alone. Only a cluster that cannot be reached is an error.
pub async fn read(
    client: &Client,
    queries: Vec<Query>,
    home: &str,
    sink: &mut impl Sink,
) -> Result<(), ApiError> {
    let mut tasks = JoinSet::new();
    let mut feeds = Vec::new();
    for query in queries {
        let (sender, receiver) = mpsc::channel(1);
        feeds.push((query.kind, receiver));
        tasks.spawn(fetch(client.clone(), query, home.to_owned(), sender));
    }
    for (kind, mut feed) in feeds {
        let (mut read, mut unreadable) = (0, None);
        while let Some(message) = feed.recv().await {
            match message {
                Message::Page(text) => {
                    let Page { metadata, items } = parse(&text, kind)?;
                    for item in items.unwrap_or_default() {
                        unreadable = sink.object(kind, item.get()).err().or(unreadable);
                        read += 1;
                    }
                    sink.progress(
                        kind,
                        read,
                        metadata.remaining_item_count.map(|more| more.saturating_add(read)),
                    );
                }
                Message::Done(coverage) => {
                    sink.done(kind, unreadable.take().map_or(coverage, Coverage::Partial));
                }
                Message::Failed(error) => return Err(error),
            }
        }
    }
    Ok(())
}

fn parse(text: &str, kind: Kind) -> Result<Page<'_>, ApiError> {
    serde_json::from_str(text)
        .map_err(kube::Error::SerdeError)
        .to(format_args!("list {}", kind.plural()))
}

async fn fetch(client: Client, query: Query, home: String, pages: mpsc::Sender<Message>) {
    let (kind, plural) = (query.kind, query.kind.plural());
    let last = match list(&client, &query, &pages).await {
        Ok(()) => Message::Done(Coverage::Whole),
        // Where Berth is not installed, it has no resources.
        Err(error) if error.is_not_found() => Message::Done(Coverage::Whole),
        Err(error) if error.is_forbidden() => {
            let narrower = Query { namespace: Some(home.clone()), ..query.clone() };
            let can_narrow = kind.is_namespaced() && query.namespace.is_none();
            let place = if can_narrow && list(&client, &narrower, &pages).await.is_ok() {
                format!(" outside namespace {home}")
            } else {
                String::new()
            };
            Message::Done(Coverage::Partial(format!("you may not list {plural}{place}")))
        }
        Err(error) if error.is_answer() => Message::Done(Coverage::Partial(error.to_string())),
        Err(error) => Message::Failed(error),
    };
    // The reader may have given up, and then nobody is left to tell.
    let _ = pages.send(last).await;
}

async fn list(
    client: &Client,
    query: &Query,
    pages: &mpsc::Sender<Message>,
) -> Result<(), ApiError> {
    let action = format!("list {}", query.kind.plural());
    let request = Request::new(path(query.kind, query.namespace.as_deref()));
    let mut next =
        ListParams { field_selector: query.fields.clone(), ..ListParams::default().limit(PAGE) };
    loop {
        let page = request.list(&next).map_err(kube::Error::BuildRequest).to(&action)?;
        let answer = timeout(PATIENCE, client.request_text(page)).await;
        let text =
            answer.unwrap_or_else(|late| Err(kube::Error::Service(late.into()))).to(&action)?;
        next.continue_token = parse(&text, query.kind)?.metadata.next.filter(|it| !it.is_empty());
        if pages.send(Message::Page(text)).await.is_err() || next.continue_token.is_none() {
            return Ok(());
        }
    }
}

impl Sink for Loader {
    fn object(&mut self, kind: Kind, json: &str) -> Result<(), String> {
        self.add_as(kind, json.as_bytes())
            .map_err(|error| format!("one of the {} is {error}", kind.plural()))
    }

    fn done(&mut self, kind: Kind, coverage: Coverage) {
        self.cover(kind, coverage);
    }
}
