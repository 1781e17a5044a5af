//! Reading whole kinds from a cluster, a page at a time and several kinds at once.

use std::time::Duration;

use berth_core::model::{
    kind::Kind,
    listing::{Coverage, Sink},
};
use kube::{Client, api::ListParams, core::Request};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::{sync::mpsc, task::JoinSet, time::timeout};

use crate::{ApiError, Attempt};

/// The field selector for pods that have not finished.
pub const UNFINISHED: &str = "status.phase!=Succeeded,status.phase!=Failed";

/// The reasons of most of a cluster's events, which explain nothing.
const ROUTINE_EVENTS: [&str; 11] = [
    "Scheduled",
    "Pulling",
    "Pulled",
    "Created",
    "Started",
    "Killing",
    "SuccessfulCreate",
    "SuccessfulDelete",
    "ScalingReplicaSet",
    "Completed",
    "SawCompletedJob",
];

const PAGE: u32 = 1000;

/// Longer than the API server allows itself for one page.
const PAGE_TIMEOUT: Duration = Duration::from_secs(90);

/// How often a list that has expired is begun again.
const MAX_RESTARTS: usize = 3;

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
            Kind::Event => Some(ROUTINE_EVENTS.map(|it| format!("reason!={it}")).join(",")),
            _ => None,
        };
        let namespace = if kind.is_namespaced() { namespace.map(str::to_owned) } else { None };
        Self { kind, namespace, fields }
    }
}

/// The URL path of a kind's objects.
pub(crate) fn path(kind: Kind, namespace: Option<&str>) -> String {
    let root = if kind.api_version().contains('/') { "apis" } else { "api" };
    let namespace = namespace.map(|it| format!("namespaces/{it}/")).unwrap_or_default();
    format!("/{root}/{}/{namespace}{}", kind.api_version(), kind.plural())
}

#[derive(Deserialize)]
struct Page<'a> {
    metadata: Position,
    /// Required, though it may be null: anything else with metadata would pass for an empty list.
    #[serde(borrow, deserialize_with = "Option::deserialize")]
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
    Discard,
    Done(Result<Coverage, ApiError>),
}

/// Reads the queries in order. A kind that the user may not list is reported to the sink, and tried
/// in the namespace `home` alone. Any other failure is an error.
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
                        if let Err(error) = sink.object(kind, item.get()) {
                            unreadable = Some(format!("one of the {} is {error}", kind.plural()));
                        }
                        read += 1;
                    }
                    let total = metadata.remaining_item_count.map(|more| more.saturating_add(read));
                    sink.progress(kind, read, total);
                }
                Message::Discard => {
                    (read, unreadable) = (0, None);
                    sink.discard(kind);
                }
                Message::Done(coverage) => {
                    sink.done(kind, unreadable.take().map_or(coverage?, Coverage::failed));
                }
            }
        }
    }
    // A task that panicked has only closed its channel, which would pass for the end of a list.
    tasks.join_all().await;
    Ok(())
}

fn parse(text: &str, kind: Kind) -> Result<Page<'_>, ApiError> {
    serde_json::from_str(text)
        .map_err(kube::Error::SerdeError)
        .to(format_args!("list {}", kind.plural()))
}

async fn fetch(client: Client, query: Query, home: String, pages: mpsc::Sender<Message>) {
    let last = coverage(&client, &query, home, &pages).await;
    // The reader may have given up, and then nobody is left to tell.
    let _ = pages.send(Message::Done(last)).await;
}

/// Sends what can be read of a query, and says how much of it that is.
async fn coverage(
    client: &Client,
    query: &Query,
    home: String,
    pages: &mpsc::Sender<Message>,
) -> Result<Coverage, ApiError> {
    let kind = query.kind;
    let Err(error) = list(client, query, pages).await else { return Ok(Coverage::Whole) };
    // Where Berth is not installed it has no resources, whoever may or may not list them.
    if (error.is_not_found() || error.is_forbidden()) && !may_be_served(client, kind).await? {
        return Ok(Coverage::Whole);
    }
    if !error.is_forbidden() {
        return Err(error);
    }
    let mut except = None;
    if kind.is_namespaced() && query.namespace.is_none() {
        match list(client, &Query { namespace: Some(home.clone()), ..query.clone() }, pages).await {
            Ok(()) => except = Some(home),
            Err(error) if error.is_forbidden() => {}
            Err(error) => return Err(error),
        }
    }
    let place = except.as_ref().map(|it| format!(" outside namespace {it}")).unwrap_or_default();
    Ok(Coverage::Failed {
        why: format!("you may not list {}{place}", kind.plural()),
        error: error.to_string(),
        except,
    })
}

/// Whether the API server has a kind, or does not say. Every user may ask that.
async fn may_be_served(client: &Client, kind: Kind) -> Result<bool, ApiError> {
    let version = kind.api_version();
    let discovered = match kind {
        Kind::Node | Kind::Pod => return Ok(true),
        _ if version.contains('/') => client.list_api_group_resources(version).await,
        _ => client.list_core_api_resources(version).await,
    };
    match discovered {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(false),
        Ok(all) => Ok(all.resources.iter().any(|it| it.name == kind.plural())),
        Err(error @ kube::Error::Service(_)) => Err(error).to(format_args!("look up {version}")),
        Err(_) => Ok(true),
    }
}

/// Sends every page. After an error, none that it sent still counts.
async fn list(
    client: &Client,
    query: &Query,
    pages: &mpsc::Sender<Message>,
) -> Result<(), ApiError> {
    let action = format!("list {}", query.kind.plural());
    let request = Request::new(path(query.kind, query.namespace.as_deref()));
    let mut next =
        ListParams { field_selector: query.fields.clone(), ..ListParams::default().limit(PAGE) };
    let mut restarts = 0;
    loop {
        let page = request.list(&next).map_err(kube::Error::BuildRequest).to(&action)?;
        let answer = timeout(PAGE_TIMEOUT, client.request_text(page)).await;
        let answer = answer.unwrap_or_else(|late| Err(kube::Error::Service(late.into())));
        let text = match answer.to(&action) {
            Ok(text) => text,
            Err(error) if next.continue_token.take().is_some() => {
                let _ = pages.send(Message::Discard).await;
                restarts += 1;
                if restarts > MAX_RESTARTS || !(error.is_expired() || error.is_not_found()) {
                    return Err(error);
                }
                continue;
            }
            Err(error) => return Err(error),
        };
        next.continue_token = parse(&text, query.kind)?.metadata.next.filter(|it| !it.is_empty());
        if pages.send(Message::Page(text)).await.is_err() || next.continue_token.is_none() {
            return Ok(());
        }
    }
}
