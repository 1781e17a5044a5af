//! `berth evict`

use berth_core::model::text::count;
use berth_simulator::{
    audit::FindingType,
    evict::{Action, Command, EvictionStep, Settings, Steps, Watcher, steps},
};
use clap::{Args, ValueEnum};
use jiff::Timestamp;
use serde_json::json;

use crate::{
    ClusterArgs, Failure, Outcome,
    moves::{MoveArgs, Report, Runner, describe, remove_leftovers},
    output::{self, BAD, BOLD, GOOD, WARNING},
    page::{PLAIN, Page},
    source::{Scope, Source},
};

/// Move the pods that berth audit finds, safely and in order
///
/// Without --yes it only shows the steps. A Deployment's misplaced pod stops only once its
/// replacement is Ready. Others are moved by a rolling restart or through the Eviction API. Berth waits or skips a pod if moving it would lose data, interrupt a request, violate
/// a PodDisruptionBudget or remove a workload's last Ready pod, unless a flag allows that.
#[derive(Args)]
#[command(after_help = "Examples:
  berth evict
  berth evict --profile functions --yes
  berth evict --node worker-3 --type Misplaced,Pinned --yes
  berth evict --type Fallback --yes")]
pub(crate) struct Evict {
    /// Only findings of these types. Fallback, for pods outside their profile's preferred pool, must be named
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

    #[command(flatten)]
    moves: MoveArgs,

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
    Fallback,
}

impl From<Type> for FindingType {
    fn from(it: Type) -> Self {
        match it {
            Type::Pinned => Self::Pinned,
            Type::Misplaced => Self::Misplaced,
            Type::ProfileMissing => Self::ProfileMissing,
            Type::ProfileStale => Self::ProfileStale,
            Type::Fallback => Self::Fallback,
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
        let settings = self.settings();
        settings.check(&snapshot)?;
        let mut steps = steps(&snapshot, &settings, Timestamp::now());
        let mut outcome = Outcome::of_answer(!steps.steps.is_empty(), &steps.not_checked);
        let is_held = !self.moves.longhorn_replicas_moved
            && steps.steps.iter().any(EvictionStep::needs_replicas_moved);
        let is_text = self.moves.is_text();
        if is_text {
            self.preview(&steps, is_held).show()?;
        }

        let planned = steps.steps.iter().filter(|it| !matches!(it.action, Action::Skip)).count();
        let mut report = Report::default();
        if self.moves.yes && !is_held && steps.not_checked.is_complete() {
            let session = self.moves.session(client);
            let all: Vec<_> = steps.steps.iter().collect();
            remove_leftovers(&session, &snapshot, namespace, &all, &[]).await?;
            let watcher = Watcher::new(&snapshot, &settings);
            report = Runner::new(&session, watcher, settings.max_unavailable).take(&all).await;
            outcome = match &report.stopped {
                _ if report.was_refused => Outcome::CouldNotRun,
                Some(stop) => stop.outcome(),
                None => Outcome::finding_if(report.done < steps.steps.len()),
            };
            if is_text && planned > 0 {
                conclusion(&report, planned, steps.steps.len() - report.done).show()?;
            }
        }
        if !is_text {
            for (index, why) in report.skipped {
                let step = &mut steps.steps[index];
                (step.action, step.message) = (Action::Skip, why);
            }
            let mut json = json!(steps);
            json["done"] = report.done.into();
            json["stopped"] = report.stopped.map(|it| it.to_string()).into();
            output::emit_report(&json)?;
        }
        Ok(outcome)
    }

    fn settings(&self) -> Settings {
        Settings {
            namespace: self.scope.namespace.clone(),
            types: self.types.iter().map(|it| (*it).into()).collect(),
            profiles: self.profile.clone(),
            nodes: self.node.clone(),
            ..self.moves.settings(Command::Evict)
        }
    }

    fn preview(&self, steps: &Steps, is_held: bool) -> Page {
        let (skipped, moves): (Vec<_>, Vec<_>) =
            steps.steps.iter().partition(|it| matches!(it.action, Action::Skip));
        let is_complete = steps.not_checked.is_complete();
        let mut page = Page::for_answer(&steps.not_checked);
        if steps.steps.is_empty() && is_complete {
            page.text(0, GOOD.bold(), "There is nothing to move.");
        }
        if !steps.storage_steps.is_empty() {
            page.heading(
                "Longhorn keeps data on these nodes. Berth does not take these steps for you:",
            );
            steps.storage_steps.iter().for_each(|it| page.code(2, it));
        }
        if !moves.is_empty() {
            let steps = count(moves.len(), "step");
            page.heading(format_args!("{steps}, {} at a time", self.moves.max_unavailable));
        }
        let digits = moves.len().to_string().len();
        for (number, step) in (1..).zip(&moves) {
            page.item(BOLD, &format!("  {number:>digits$}."), describe(step));
            page.text(digits + 4, PLAIN, &step.message);
        }
        if !skipped.is_empty() {
            page.heading(format_args!("{} left alone", count(skipped.len(), "pod")));
        }
        for EvictionStep { subject, message, .. } in skipped {
            let line = format!("{}/{}: {message}", subject.namespace, subject.name);
            page.item(WARNING.bold(), "  -", line);
        }
        page.daemon_set_patches(&steps.daemon_sets);
        page.not_checked(&steps.not_checked);
        page.gap();
        let flags = match (self.moves.yes, is_held) {
            _ if moves.is_empty() => return page,
            _ if !is_complete => "No pod is moved on an incomplete answer.",
            (true, false) => return page,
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

/// `left` counts the pods that were skipped from the start too.
fn conclusion(report: &Report, moves: usize, left: usize) -> Page {
    let (style, text) = match (&report.stopped, report.done) {
        (Some(why), done) => {
            (BAD, format!("Stopped after {done} of {}: {why}.", count(moves, "step")))
        }
        (None, 0) => (WARNING, "Nothing was moved.".to_owned()),
        (None, _) if left > 0 => {
            (WARNING, format!("Done, but for {} left alone.", count(left, "pod")))
        }
        (None, _) => (GOOD, "Done.".to_owned()),
    };
    let mut page = Page::default();
    page.text(0, style.bold(), text);
    page
}
