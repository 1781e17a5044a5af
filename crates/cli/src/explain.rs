//! `berth explain`

use std::path::PathBuf;

use berth_client::list::Query;
use berth_core::model::{
    kind::{Kind, ObjectId},
    text::{count, list},
};
use berth_manifests::Proposal;
use berth_simulator::{
    explain::{Explainer, Explanation, Topic, find},
    snapshot::NotChecked,
};
use clap::Args;
use serde_json::json;

use crate::{
    Failure, Format, Mistakes, Outcome, namespace_name,
    output::{self, BAD, DIM, GOOD, WARNING},
    page::{PLAIN, Page},
    source::{Source, SourceArgs, queries},
};

/// How many groups of nodes are shown, which keeps any cluster to one screen.
const MOST_CAUSES: usize = 5;

/// Explain why a pod is Pending, why it is on its node, or whether a manifest would fit
///
/// Runs kube-scheduler's filters on every node, shows which nodes come closest to fitting, and prints
/// fixes that it has verified. It needs only read access, and no operator.
#[derive(Args)]
#[command(after_help = "Examples:
  berth explain pod/web-5d4f8 -n shop
  berth explain daemonset/longhorn-manager -n longhorn-system
  berth explain pods -A          # every Pending pod
  berth explain -f app.yaml      # before it is applied")]
pub(crate) struct Explain {
    /// Pods or workloads. A type alone means every such workload, or every Pending pod
    #[arg(value_name = "TYPE/NAME", required_unless_present = "files")]
    subjects: Vec<String>,

    /// Manifests that have not been applied: files, folders, or - for standard input
    #[arg(short = 'f', long = "filename", value_name = "FILE", num_args = 1..)]
    files: Vec<PathBuf>,

    /// The namespace [default: the context's, or else default]
    #[arg(short, long, value_parser = namespace_name)]
    namespace: Option<String>,

    /// Look in every namespace
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    all_namespaces: bool,

    /// Show every group of nodes, and every node in it
    #[arg(long)]
    wide: bool,

    /// The output's format
    #[arg(short, long, value_enum, default_value_t, value_name = "FORMAT")]
    output: Format,

    #[command(flatten)]
    source: SourceArgs,
}

/// Reads `TYPE/NAME...`, `TYPE NAME...` or `TYPE`, as kubectl does.
fn subjects<'a>(words: &'a [String]) -> Result<Vec<(Kind, Option<&'a str>)>, Failure> {
    let kind = |word: &str| match word.parse::<Kind>() {
        Ok(kind) if kind == Kind::Pod || Kind::WORKLOADS.contains(&kind) => Ok(kind),
        Ok(kind) => Err(format!("a {kind} has no pods to explain; name a pod or a workload")),
        Err(error) if error.has_suggestion() => Err(error.to_string()),
        Err(error) => Err(format!("{error}; write TYPE/NAME, such as pod/{word}")),
    };
    let typed = |word: &'a String| {
        let parts = word.split_once('/');
        let (word, name) = parts.ok_or(format!("write {word} as TYPE/NAME, like the others"))?;
        Ok((kind(word)?, Some(name)))
    };
    match words {
        [only] if !only.contains('/') => Ok(vec![(kind(only)?, None)]),
        [first, names @ ..] if !first.contains('/') => {
            names.iter().map(|name| Ok((kind(first)?, Some(&**name)))).collect()
        }
        _ => words.iter().map(typed).collect(),
    }
}

impl Explain {
    pub(crate) async fn run(&self) -> Result<Outcome, Failure> {
        let subjects = subjects(&self.subjects)?;
        let documents = berth_manifests::read(&self.files).map_err(Mistakes)?;
        let mut source = self.source.open(self.namespace.as_deref()).await?;
        let proposal = Proposal::new(&documents, &source.home).map_err(Mistakes)?;
        let ids = self.gather(&mut source, &subjects, &proposal).await?;
        if ids.is_empty() && subjects.is_empty() {
            proposal.not_checked.iter().for_each(output::not_checked);
            return Err("the files hold no pod or built-in workload to explain".into());
        }

        let snapshot = source.loader.finish();
        let mut explainer = Explainer::new(&snapshot);
        let results = explainer.explain(&ids)?;
        let mut not_checked = explainer.not_checked;
        not_checked.extend(proposal.not_checked.iter().map(ToString::to_string));
        if self.all_namespaces {
            let kinds: Vec<_> = subjects.iter().map(|(kind, _)| *kind).collect();
            not_checked.require(&snapshot, &kinds, None);
        }
        let outcome = Outcome::of_answer(results.iter().any(|it| it.has_problem), &not_checked);
        match self.output {
            Format::Json => {
                output::emit_report(&json!({"results": results, "notChecked": not_checked}))?;
            }
            Format::Text => self.text(&results, &not_checked).show()?,
        }
        Ok(outcome)
    }

    /// Reads what the question needs, and names what it is about.
    async fn gather(
        &self,
        source: &mut Source,
        subjects: &[(Kind, Option<&str>)],
        proposal: &Proposal<'_>,
    ) -> Result<Vec<ObjectId>, Failure> {
        let home = source.home.clone();
        let namespace = if self.all_namespaces { None } else { Some(&*home) };
        let scope = if proposal.namespaces().all(|it| it == home) { namespace } else { None };
        source.read_all(scope).await?;

        let mut ids = Vec::new();
        for &(kind, name) in subjects {
            if let (Kind::Pod, Some(name)) = (kind, name)
                && berth_core::model::spec::is_object_name(name)
                && find(source.loader.snapshot(), kind, namespace, Some(name)).is_err()
            {
                // It may have finished.
                let fields = Some(format!("metadata.name={name}"));
                source.read(vec![Query { fields, ..Query::new(kind, namespace) }]).await?;
            }
            ids.extend(find(source.loader.snapshot(), kind, namespace, name)?);
        }
        let mut more = Vec::new();
        if ids.iter().any(|id| id.kind != Kind::Pod) {
            more.push(Query::new(Kind::Event, scope));
        }
        let snapshot = source.loader.snapshot();
        if ids.iter().any(|id| snapshot.has_node(id)) {
            more.push(Query::new(Kind::Service, scope));
        }
        if proposal.uses_storage()
            || ids.iter().any(|id| source.loader.snapshot().needs_storage(id))
        {
            more.extend(queries(&[Kind::STORAGE], None));
        }
        source.read(more).await?;
        ids.extend(proposal.overlay(&mut source.loader)?);
        Ok(ids)
    }

    fn text(&self, results: &[Explanation], not_checked: &NotChecked) -> Page {
        let mut page = Page::for_answer(not_checked);
        if results.is_empty() && not_checked.is_complete() {
            page.text(0, GOOD.bold(), "No Pending pod or workload was found.");
        }
        for result in results {
            page.gap();
            if results.len() > 1 {
                page.text(0, DIM.bold(), format_args!("== {}", result.id));
            }
            page.text(0, if result.has_problem { BAD } else { GOOD }.bold(), &result.summary);
            self.nodes(&mut page, result);
            notes(&mut page, result);
            fixes(&mut page, result);
        }
        page.not_checked(not_checked);
        page
    }

    fn nodes(&self, page: &mut Page, result: &Explanation) {
        let verdict = &result.verdict;
        let (shown, most_names) =
            if self.wide { (usize::MAX, usize::MAX) } else { (MOST_CAUSES, 3) };
        if verdict.causes.is_empty() {
            return;
        }
        page.heading(format_args!("{}, the closest first", count(verdict.nodes.len(), "node")));
        let feasible = &verdict.feasible_nodes;
        if !feasible.is_empty() {
            page.text(2, GOOD.bold(), list(feasible, most_names));
            page.item(GOOD, "    -", "the pod fits");
        }
        for cause in verdict.causes.iter().take(shown) {
            let names = match cause.nodes.first() {
                Some(node) if cause.varies => {
                    format!("{}; on {node}:", list(&cause.nodes, most_names))
                }
                _ => list(&cause.nodes, most_names),
            };
            page.text(2, BAD.bold(), names);
            cause.reasons.iter().for_each(|reason| page.item(PLAIN, "    -", reason));
            cause.hints.iter().for_each(|hint| page.text(6, WARNING, hint));
        }
        if let Some(rest @ [_, ..]) = verdict.causes.get(shown..) {
            let nodes = count(rest.iter().map(|it| it.nodes.len()).sum::<usize>(), "node");
            let groups = count(rest.len(), "more group");
            page.text(2, PLAIN, format_args!("and {nodes} in {groups}; --wide shows them"));
        }
    }
}

fn notes(page: &mut Page, result: &Explanation) {
    for notes in result.notes.chunk_by(|a, b| a.topic == b.topic) {
        let (heading, style, bullet) = match notes.first().map(|it| it.topic) {
            Some(Topic::Placement) => ("Why it is there", PLAIN, "  -"),
            Some(Topic::Termination) => ("How it will terminate", PLAIN, "  -"),
            Some(Topic::Warning) => ("Warnings", WARNING.bold(), "  !"),
            _ => ("Notes", PLAIN, "  -"),
        };
        page.heading(heading);
        for note in notes {
            page.item(style, bullet, &note.message);
        }
    }
}

fn fixes(page: &mut Page, result: &Explanation) {
    for (number, fix) in (1..).zip(&result.fixes) {
        page.gap();
        let label =
            if result.fixes.len() > 1 { format!("Fix {number}:") } else { "Fix:".to_owned() };
        let nodes = count(fix.feasible_node_count, "node");
        page.item(GOOD.bold(), &label, format_args!("{}. It then fits {nodes}.", fix.summary));
        fix.commands.iter().for_each(|command| page.code(2, command));
        if let Some(edit) = &fix.edit {
            page.code(2, "# Merge this into its manifest, and create it from that");
            page.code(2, edit);
        }
    }
}
