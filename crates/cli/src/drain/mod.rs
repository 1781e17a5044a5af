//! `berth drain`

mod empty;
mod preview;
mod walk;

use berth_client::ApiError;
use berth_core::model::{
    selector::Selector,
    text::{count, list},
};
use berth_simulator::{
    drain::{Order, drain},
    evict::Command,
    plan::Nodes,
};
use clap::{ArgGroup, Args};
use jiff::Timestamp;
use serde_json::json;

use self::{empty::Emptier, walk::Walk};
use crate::{
    Failure, Outcome,
    moves::{MoveArgs, Stop},
    output::{self, BAD, GOOD},
    page::{PLAIN, Page},
    source::SourceArgs,
};

/// Cordon nodes and empty them with no downtime
///
/// A Deployment's pod stops only once its replacement is Ready. Other pods are evicted one at a
/// time, while their workload is healthy. Without --yes it only gives a verdict for each workload.
/// It starts no node that it cannot finish, and needs no operator.
#[derive(Args)]
#[command(
    group = ArgGroup::new("which").required(true).multiple(true).args(["nodes", "selector"]),
    group = ArgGroup::new("live").args(["yes", "snapshot"]),
    after_help = "Examples:
  berth drain worker-3
  berth drain worker-3 --yes
  berth drain -l pool=web --exec 'ssh \"$BERTH_NODE\" sudo ./upgrade.sh' --yes"
)]
pub(crate) struct Drain {
    /// The nodes to drain
    #[arg(value_name = "NODE")]
    nodes: Vec<String>,

    /// Select the nodes by label
    #[arg(short = 'l', long)]
    selector: Option<Selector>,

    /// One node at a time: empty it, run this shell command, wait until it is Ready, and uncordon it
    ///
    /// The variable BERTH_NODE has the node's name. After a failure, a rerun goes on from that node.
    #[arg(long, value_name = "COMMAND", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    #[expect(clippy::doc_markdown, reason = "it is help text")]
    exec: Option<String>,

    #[command(flatten)]
    moves: MoveArgs,

    #[command(flatten)]
    source: SourceArgs,
}

/// Why a drain ended with nodes left to do.
#[derive(Debug, thiserror::Error)]
enum Unfinished {
    #[error(transparent)]
    Stopped(#[from] Stop),
    #[error("{} cannot be emptied: {why}", list(nodes, 3))]
    Blocked { nodes: Vec<String>, why: String },
    #[error("{pod} stays on {node}: {why}")]
    PodStays { pod: String, node: String, why: String, was_refused: bool },
    #[error(
        "pods keep coming to {0} though it is cordoned; look for a toleration of node.kubernetes.io/unschedulable"
    )]
    PodsReturn(String),
    #[error("the command for {node} failed: {why}")]
    Command { node: String, why: String },
    #[error("--timeout passed while waiting for {0} to be Ready")]
    NotReady(String),
}

impl From<ApiError> for Unfinished {
    fn from(error: ApiError) -> Self {
        Self::Stopped(error.into())
    }
}

impl Unfinished {
    fn outcome(&self) -> Outcome {
        match self {
            Self::Stopped(stop) => stop.outcome(),
            Self::PodStays { was_refused: true, .. } => Outcome::CouldNotRun,
            _ => Outcome::Findings,
        }
    }
}

impl Drain {
    pub(crate) async fn run(&self) -> Result<Outcome, Failure> {
        let mut source = self.source.open(None).await?;
        source.read_for_moves(None).await?;
        let client = source.client();
        let snapshot = source.loader.finish();
        // kubectl takes node/NAME too, as `kubectl get -o name` prints it.
        let names = self.nodes.iter().map(|it| it.trim_start_matches("node/").to_owned()).collect();
        let nodes = Nodes { names, selector: self.selector.clone() };
        let (walk, names) = match (&self.exec, &client) {
            (Some(command), Some(client)) => {
                let (walk, names) = Walk::resume(client, &snapshot, nodes, command).await?;
                (Some(walk), names)
            }
            _ => (None, nodes.resolve(&snapshot)?.into_iter().map(str::to_owned).collect()),
        };

        let settings = self.moves.settings(Command::Drain);
        let order = if self.exec.is_some() { Order::OneByOne } else { Order::Together };
        let plan = drain(&snapshot, &names, order, &settings, Timestamp::now());
        let has_findings = plan.workloads.iter().any(|it| !it.allowed);
        let mut outcome = Outcome::of_answer(has_findings, &plan.not_checked);
        if self.moves.is_text() {
            let done = walk.as_ref().map_or(&[][..], Walk::done_earlier);
            let next = match client {
                None => preview::Next::Nothing,
                Some(_) if self.moves.yes => preview::Next::Acting,
                Some(_) => preview::Next::Confirming,
            };
            preview::page(&plan, order, done, next).show()?;
        }

        let (mut drained, mut stopped) = (Vec::new(), None);
        if let Some(client) = client
            && self.moves.yes
            && plan.not_checked.is_complete()
        {
            let session = self.moves.session(client);
            let emptier =
                Emptier { session: &session, release: snapshot.release(), settings: &settings };
            stopped = match &walk {
                Some(walk) => walk.take(&emptier, &names, self.moves.is_text(), &mut drained).await,
                None => emptier.empty(&names, Some(snapshot), None, &mut drained).await,
            }
            .err();
            outcome = stopped.as_ref().map_or(Outcome::Clean, Unfinished::outcome);
            if self.moves.is_text() {
                conclusion(&drained, names.len(), order, stopped.as_ref()).show()?;
            }
        }
        if !self.moves.is_text() {
            let mut json = json!(plan);
            json["drained"] = drained.into();
            json["stopped"] = stopped.map(|it| it.to_string()).into();
            output::emit_report(&json)?;
        }
        Ok(outcome)
    }
}

fn conclusion(drained: &[String], all: usize, order: Order, stopped: Option<&Unfinished>) -> Page {
    let mut page = Page::default();
    match (stopped, order) {
        (Some(why), _) => {
            let progress = format!("{} of {}", drained.len(), count(all, "node"));
            page.text(0, BAD.bold(), format_args!("Stopped after {progress}: {why}."));
            let advice =
                "Run the same command to go on. A node that it has cordoned stays so until then.";
            page.text(0, PLAIN, advice);
        }
        (None, Order::OneByOne) => page.text(0, GOOD.bold(), "Done."),
        (None, Order::Together) => {
            let nodes = if let [only] = drained { only } else { "NODE" };
            page.item(
                GOOD.bold(),
                "Done.",
                format_args!("When you have finished, run kubectl uncordon {nodes}."),
            );
        }
    }
    page
}
