//! `berth plan`

use std::collections::{BTreeMap, BTreeSet};

use berth_core::{
    model::{
        kind::Kind,
        selector::Selector,
        text::{count, list},
    },
    policy::catalog::Policies,
};
use berth_manifests::{Document, berth_kind};
use berth_simulator::plan::{self, Change, Effect, EffectType, NodeEdit, Nodes};
use clap::{ArgGroup, Args};

use crate::{
    Failure, Format, Mistakes, Outcome,
    files::{FileArgs, warn_of_duplicates},
    output::{self, BAD, GOOD, WARNING},
    page::{PLAIN, Page},
    source::{Scope, SourceArgs},
};

/// How many workloads are shown for each type of effect, and how many kinds of node change.
const MOST: usize = 10;

/// Show what a change would do, before it is made
///
/// The files hold Berth's resources to apply. Nothing is changed. Evicted pods are rescheduled one at a time, so they compete for capacity.
/// The exit status is 1 if any effect is harmful.
#[derive(Args)]
#[command(
    group = ArgGroup::new("change").required(true).multiple(true).args(["files", "kustomize", "delete", "taint", "label", "drain"]),
    group = ArgGroup::new("on_nodes").multiple(true).args(["taint", "label", "drain"]).requires("nodes"),
    group = ArgGroup::new("nodes").multiple(true).args(["node", "selector"]).requires("on_nodes"),
    after_help = "Examples:
  berth plan -f pool.yaml
  berth plan --delete placementprofile/functions
  berth plan --taint dedicated=gpu:NoExecute -l pool=gpu
  berth plan --label pool- --node worker-3
  berth plan --drain --node worker-3"
)]
pub(crate) struct Plan {
    #[command(flatten)]
    files: FileArgs,

    /// One of Berth's resources, or a node, to delete
    #[arg(long, value_name = "KIND/NAME", value_parser = kind_and_name)]
    delete: Vec<(Kind, String)>,

    /// A taint to add as key=value:Effect, or to remove as key:Effect- or key-
    #[arg(long, value_parser = NodeEdit::taint)]
    taint: Vec<NodeEdit>,

    /// A label to set as key=value, or to remove as key-
    #[arg(long, value_parser = NodeEdit::label)]
    label: Vec<NodeEdit>,

    /// Cordon the nodes and evict their pods, as kubectl drain does
    #[arg(long)]
    drain: bool,

    /// The nodes to taint, label or drain
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    node: Vec<String>,

    /// Select those nodes by label instead
    #[arg(short = 'l', long)]
    selector: Option<Selector>,

    #[command(flatten)]
    scope: Scope,

    /// Show every workload and every pod
    #[arg(long)]
    wide: bool,

    /// The output's format
    #[arg(short, long, value_enum, default_value_t, value_name = "FORMAT")]
    output: Format,

    #[command(flatten)]
    source: SourceArgs,
}

fn kind_and_name(text: &str) -> Result<(Kind, String), String> {
    let (kind, name) = text.split_once('/').ok_or("write KIND/NAME, such as placementpool/gpu")?;
    Ok((kind.parse::<Kind>().map_err(|error| error.to_string())?, name.to_owned()))
}

impl Plan {
    pub(crate) async fn run(&self) -> Result<Outcome, Failure> {
        let documents = self.files.manifests()?;
        let apply = berth_manifests::policies(&documents).map_err(Mistakes)?;
        warn_of_duplicates(&documents, "default");
        if !self.files.is_empty() && apply == Policies::default() {
            let why = if has_scheduler_policy(&documents) {
                "a SchedulerPolicy cannot be planned; berth lint -f checks it"
            } else {
                "the files hold none of Berth's resources; for a workload, use berth explain -f"
            };
            return Err(why.into());
        }
        let change = Change {
            apply,
            delete: self.delete.clone(),
            nodes: Nodes { names: self.node.clone(), selector: self.selector.clone() },
            edits: [&self.taint[..], &self.label].concat(),
            drain: self.drain,
        };
        let namespace = self.scope.namespace.as_deref();
        let mut source = self.source.open(namespace).await?;
        source.read_for_moves(None).await?;
        let snapshot = source.loader.finish();
        snapshot.check_namespace(namespace)?;
        let mut plan = plan::plan(&snapshot, &change)?;
        plan.not_checked.extend(unplanned(&documents));

        // Harm in another namespace is harm all the same, so -n hides it from the list alone.
        let is_harmful = plan.effects.iter().any(|it| it.harmful);
        let outcome = Outcome::of_answer(is_harmful, &plan.not_checked);
        let headline = headline(&plan);
        let all = plan.effects.len();
        plan.effects.retain(|it| namespace.is_none_or(|name| it.subject.namespace == name));
        if plan.effects.len() < all {
            let hidden = count(all - plan.effects.len(), "effect");
            plan.warnings.push(format!("-n hides {hidden} in other namespaces."));
        }
        match self.output {
            Format::Json => output::emit_report(&plan)?,
            Format::Text => self.text(headline, &plan).show()?,
        }
        Ok(outcome)
    }

    fn text(&self, mut page: Page, plan: &plan::Plan) -> Page {
        let (most, most_names) = if self.wide { (usize::MAX, usize::MAX) } else { (MOST, 3) };
        let mut alike: BTreeMap<_, Vec<_>> = BTreeMap::new();
        plan.nodes.iter().for_each(|node| alike.entry(&node.changes).or_default().push(&node.name));
        if !alike.is_empty() {
            page.heading(format_args!("{} would change", count(plan.nodes.len(), "node")));
        }
        for (changes, names) in alike.iter().take(most) {
            let names = list(names, most_names);
            page.item(PLAIN, " ", format_args!("{names}: {}", changes.join(", ")));
        }
        page.more(alike.len(), most, "change");

        for effects in plan.effects.chunk_by(are_alike) {
            let Effect { kind, harmful, .. } = effects[0];
            page.gap();
            let style = if harmful { BAD } else { GOOD };
            let pods = count(effects.len(), "pod");
            page.item(style.bold(), &format!("{kind:?}"), format_args!("({pods})"));
            let workloads: Vec<_> =
                effects.chunk_by(|a, b| a.subject.shares_workload(&b.subject)).collect();
            workloads.iter().take(most).for_each(|it| workload(&mut page, it, most_names));
            page.more(workloads.len(), most, "workload");
        }
        if !plan.warnings.is_empty() {
            page.heading("Warnings");
        }
        plan.warnings.iter().take(most).for_each(|it| page.item(WARNING.bold(), "  !", it));
        page.more(plan.warnings.len(), most, "warning");
        page.not_checked(&plan.not_checked);
        page
    }
}

fn has_scheduler_policy(documents: &[Document]) -> bool {
    let mut objects = documents.iter().flat_map(Document::objects);
    objects.any(|it| berth_kind(&it) == Some(Kind::SchedulerPolicy))
}

/// What the files hold that a plan leaves out.
fn unplanned(documents: &[Document]) -> Vec<String> {
    let others = documents.iter().flat_map(Document::objects).filter(|it| berth_kind(it).is_none());
    let others: Vec<_> = others.map(|it| format!("{} {}", it.kind, it.name())).collect();
    let mut notes = Vec::new();
    if !others.is_empty() {
        let why = "only Berth's resources are planned; berth explain -f checks a workload";
        notes.push(format!("{}: {why}", list(others, 3)));
    }
    if has_scheduler_policy(documents) {
        notes.push("how a SchedulerPolicy changes where pods go".to_owned());
    }
    notes
}

fn are_alike(a: &Effect, b: &Effect) -> bool {
    (a.kind, a.harmful) == (b.kind, b.harmful)
}

fn headline(plan: &plan::Plan) -> Page {
    let mut page = Page::for_answer(&plan.not_checked);
    let effects = &plan.effects[..];
    let harms = effects.chunk_by(are_alike).filter(|it| it[0].harmful);
    let harms: Vec<_> =
        harms.map(|it| format!("{} {}", count(it.len(), "pod"), wording(it[0].kind))).collect();
    match (&harms[..], effects) {
        ([], _) if !plan.not_checked.is_complete() => {}
        ([], []) => page.text(0, GOOD.bold(), "No pod would be affected."),
        ([], _) => page.text(0, GOOD.bold(), "No pod would be harmed."),
        _ => page.text(0, BAD.bold(), format_args!("{}.", list(harms, usize::MAX))),
    }
    page
}

fn workload(page: &mut Page, effects: &[Effect], most: usize) {
    page.pods(PLAIN, effects.iter().map(|it| &it.subject), most);
    let mut messages: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for it in effects {
        messages.entry(&it.message).or_default().extend(&it.to);
    }
    for (message, targets) in messages.iter().take(most) {
        let to = if targets.is_empty() {
            String::new()
        } else {
            format!(", such as {}", list(targets, most))
        };
        page.item(PLAIN, "    -", format_args!("{message}{to}"));
    }
}

fn wording(kind: EffectType) -> &'static str {
    match kind {
        EffectType::Outage => "would cause an outage",
        EffectType::DataLost => "would lose data",
        EffectType::CallsInterrupted => "would have calls cut",
        EffectType::Evicted => "would be evicted",
        EffectType::CannotReturn => "could not be rescheduled",
        EffectType::BudgetViolated => "would exceed a PodDisruptionBudget",
        EffectType::WouldBeRefused => "would have a replacement rejected",
        EffectType::FailsOnRestart => "would fail at a kubelet restart",
        EffectType::WouldMove | EffectType::WouldChange | EffectType::NowFits => "",
    }
}
