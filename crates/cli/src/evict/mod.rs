//! `berth evict`

mod mover;

use berth_engine::{
    audit::FindingType,
    evict::{Action, Filter, Step, Steps, steps},
    words::count,
};
use clap::{Args, ValueEnum};
use serde_json::json;

use self::mover::Mover;
use crate::{
    ClusterArgs, Failure, Format, Outcome,
    output::{self, BAD, BOLD, DOUBTFUL, GOOD},
    page::{PLAIN, Page},
    source::{Scope, Source},
};

/// Move the pods that berth audit finds, safely and in order
///
/// Without --yes it only shows the steps. A workload that is behind its profiles gets a rolling
/// restart. Other pods go through the Eviction API, so disruption budgets hold.
#[derive(Args)]
#[command(after_help = "Examples:
  berth evict
  berth evict --profile functions --yes
  berth evict --node worker-3 --type Misplaced,Pinned --yes")]
pub(crate) struct Evict {
    /// Only findings of these types
    #[arg(long = "type", value_name = "TYPE", value_delimiter = ',', ignore_case = true)]
    types: Vec<Type>,

    /// Only findings about these profiles
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    profile: Vec<String>,

    /// Only pods on these nodes
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    node: Vec<String>,

    #[command(flatten)]
    scope: Scope,

    /// How many pods or restarts may be under way at once
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..))]
    max_unavailable: u16,

    /// How long one step may take, beyond its pod's grace period
    #[arg(long, value_name = "DURATION", default_value = "5m")]
    timeout: berth_api::Duration,

    /// Also move Jobs' pods, and those annotated safe-to-evict=false or do-not-disrupt=true
    #[arg(long)]
    interrupt: bool,

    /// Confirm that Longhorn's replicas are off the nodes, so that its pods may be evicted
    #[arg(long)]
    longhorn_replicas_moved: bool,

    /// Do it
    #[arg(long)]
    yes: bool,

    /// The output's format
    #[arg(short, long, value_enum, default_value_t, value_name = "FORMAT")]
    output: Format,

    #[command(flatten)]
    cluster: ClusterArgs,
}

#[derive(Clone, Copy, ValueEnum)]
#[value(rename_all = "verbatim")]
enum Type {
    Pinned,
    Misplaced,
    ProfileMissing,
    ProfileStale,
}

impl From<Type> for FindingType {
    fn from(it: Type) -> Self {
        match it {
            Type::Pinned => Self::Pinned,
            Type::Misplaced => Self::Misplaced,
            Type::ProfileMissing => Self::ProfileMissing,
            Type::ProfileStale => Self::ProfileStale,
        }
    }
}

impl Evict {
    pub(crate) async fn run(&self) -> Result<Outcome, Failure> {
        let (client, release) = self.cluster.checked_client().await?;
        let namespace = self.scope.namespace.as_deref();
        let mut source = Source::live(client.clone(), release, namespace);
        source.read_for_moves(namespace).await?;
        let snapshot = source.loader.finish();
        let filter = Filter {
            namespace: self.scope.namespace.clone(),
            types: self.types.iter().map(|it| (*it).into()).collect(),
            profiles: self.profile.clone(),
            nodes: self.node.clone(),
            may_interrupt: self.interrupt,
        };
        filter.check(&snapshot)?;
        let steps = steps(&snapshot, &filter);
        let (skipped, moves): (Vec<_>, Vec<_>) =
            steps.steps.iter().partition(|it| matches!(it.action, Action::Skip));
        let is_held = !steps.storage_steps.is_empty() && !self.longhorn_replicas_moved;
        let is_text = matches!(self.output, Format::Text);
        if is_text {
            self.preview(&steps, &moves, &skipped, is_held).show()?;
        }

        let (mut done, mut stopped) = (0, None);
        if self.yes && !is_held && !moves.is_empty() {
            let taker = Mover {
                client,
                evictor: self.cluster.connection().client_without_retries().await?,
                before: &snapshot,
                patience: std::time::Duration::from_secs(self.timeout.ceil_secs().unsigned_abs()),
                speaks: is_text,
            };
            (done, stopped) = taker.take(&moves, self.max_unavailable.into()).await;
            if is_text {
                conclusion(done, moves.len(), skipped.len(), stopped.as_deref()).show()?;
            }
        }
        if !is_text {
            let mut report = json!(steps);
            (report["done"], report["stopped"]) = (done.into(), stopped.clone().into());
            output::emit_report(&report)?;
        }
        Ok(Outcome::finding_if(done < steps.steps.len() || stopped.is_some()))
    }

    fn preview(&self, steps: &Steps, moves: &[&Step], skipped: &[&Step], is_held: bool) -> Page {
        let mut page = Page::default();
        if steps.steps.is_empty() {
            page.text(0, GOOD.bold(), "There is nothing to move.");
        }
        if !steps.storage_steps.is_empty() {
            page.heading(
                "Longhorn keeps data on these nodes. Berth does not take these steps for you:",
            );
            steps.storage_steps.iter().for_each(|it| page.code(2, it));
        }
        if !moves.is_empty() {
            page.heading(format_args!(
                "{}, {} at a time",
                count(moves.len(), "step"),
                self.max_unavailable
            ));
        }
        let digits = moves.len().to_string().len();
        for (number, step) in (1..).zip(moves) {
            page.item(BOLD, &format!("  {number:>digits$}."), describe(step));
            page.text(digits + 4, PLAIN, &step.message);
        }
        if !skipped.is_empty() {
            page.heading(format_args!("{} left alone", count(skipped.len(), "pod")));
        }
        for step in skipped {
            page.item(
                DOUBTFUL.bold(),
                "  -",
                format_args!("{}/{}: {}", step.subject.namespace, step.subject.name, step.message),
            );
        }
        page.not_checked(&steps.not_checked);
        page.gap();
        let flags = match (self.yes, is_held) {
            (true, false) => return page,
            _ if moves.is_empty() => return page,
            (false, false) => "To do this, add --yes.",
            (false, true) => {
                "Once the replicas have moved, add --longhorn-replicas-moved and --yes."
            }
            (true, true) => "Once the replicas have moved, add --longhorn-replicas-moved.",
        };
        page.item(BOLD, "Nothing has been changed.", flags);
        page
    }
}

fn describe(step: &Step) -> String {
    let subject = &step.subject;
    match &step.action {
        Action::Restart { workload } => format!("restart {workload}"),
        _ if subject.node.is_empty() => format!("evict pod {}/{}", subject.namespace, subject.name),
        _ => format!("evict pod {}/{} from {}", subject.namespace, subject.name, subject.node),
    }
}

fn conclusion(done: usize, all: usize, skipped: usize, stopped: Option<&str>) -> Page {
    let mut page = Page::default();
    match stopped {
        Some(why) => page.text(
            0,
            BAD.bold(),
            format_args!("Stopped after {done} of {}: {why}.", count(all, "step")),
        ),
        None if skipped > 0 => page.text(
            0,
            GOOD.bold(),
            format_args!("Done, but for {} left alone.", count(skipped, "pod")),
        ),
        None => page.text(0, GOOD.bold(), "Done."),
    }
    page
}
