//! `berth explain`

mod json;
mod subjects;
mod text;

use berth_client::list::Query;
use berth_core::model::{
    kind::{Kind, ObjectId},
    spec::is_object_name,
};
use berth_manifests::Proposal;
use berth_simulator::{
    explain::{Explainer, needs_of_starting_pods},
    snapshot::Needs,
};
use clap::Args;
use jiff::Timestamp;

use self::subjects::Subject;
use crate::{
    Failure, Format, Mistakes, Outcome,
    files::{FileArgs, refuse_duplicates},
    namespace_name,
    output::{self, GOOD},
    page::Page,
    source::{Source, SourceArgs},
};

/// Explain why a pod is Pending or cannot start, whether a manifest would fit, or what keeps a node
///
/// Runs kube-scheduler's filters on every node, shows which nodes come closest to fitting, and prints
/// fixes that it has verified. It needs only read access, and no operator.
#[derive(Args)]
#[command(after_help = "Examples:
  berth explain pod/web-5d4f8 -n shop
  berth explain daemonset/longhorn-manager -n longhorn-system
  berth explain pods -A          # every pod that is stuck
  berth explain node/worker-3    # why it cannot be removed
  berth explain -f app.yaml      # before it is applied
  berth explain -k overlays/prod")]
pub(crate) struct Explain {
    /// Pods, workloads of any kind, or nodes. A type alone means all of them, or the pods that are stuck
    #[arg(value_name = "TYPE/NAME", required_unless_present = "manifests")]
    subjects: Vec<String>,

    #[command(flatten)]
    files: FileArgs,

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

impl Explain {
    pub(crate) async fn run(&self) -> Result<Outcome, Failure> {
        let subjects = subjects::parse(&self.subjects)?;
        let documents = self.files.manifests()?;
        let mut source = self.source.open(self.namespace.as_deref()).await?;
        let home = source.home.clone();
        let namespace = (!self.all_namespaces).then_some(home.as_str());
        refuse_duplicates(&documents, &home)?;
        let proposal = Proposal::new(&documents, &home).map_err(Mistakes)?;
        let mut ids = gather(&mut source, &subjects, &proposal, namespace).await?;
        if ids.is_empty() && subjects.is_empty() {
            proposal.not_checked.iter().for_each(output::not_checked);
            return Err("the files hold no pod or workload to explain".into());
        }

        let is_live = source.client().is_some();
        let snapshot = source.loader.finish();
        let mut explainer = Explainer::new(&snapshot);
        explainer.now = Timestamp::now();
        explainer.is_live = is_live;
        if subjects.iter().any(Subject::is_every_pod) {
            ids.extend(explainer.stuck(namespace));
        }
        let (mut body, mut report, mut has_problem) =
            (Page::default(), json::Report::default(), false);
        explainer.explain_each(&ids, |result| {
            has_problem |= result.has_problem;
            if let Format::Text = self.output {
                text::add(&mut body, &result, ids.len() > 1, self.wide);
                return Ok(());
            }
            report.add(result)
        })?;

        let mut not_checked = explainer.not_checked;
        not_checked.extend(proposal.not_checked.iter().map(ToString::to_string));
        if self.all_namespaces {
            let kinds: Vec<_> = subjects.iter().map(|it| it.kind).collect();
            not_checked.require(&snapshot, &kinds, None);
        }
        if let Format::Json = self.output {
            report.finish(&not_checked)?;
            return Ok(Outcome::of_answer(has_problem, &not_checked));
        }
        let outcome = Outcome::of_answer(has_problem, &not_checked);
        let mut page = Page::for_answer(&not_checked);
        if ids.is_empty() && not_checked.is_complete() {
            page.text(0, GOOD.bold(), "No Pending pod or workload was found.");
        }
        page.append(&body);
        page.not_checked(&not_checked);
        page.show()?;
        Ok(outcome)
    }
}

/// Reads what the question needs, and names what it is about.
async fn gather(
    source: &mut Source,
    subjects: &[Subject<'_>],
    proposal: &Proposal<'_>,
    namespace: Option<&str>,
) -> Result<Vec<ObjectId>, Failure> {
    let is_local = proposal.namespaces().all(|it| it == source.home)
        && subjects.iter().all(|it| it.kind != Kind::Node);
    let scope = if is_local { namespace } else { None };
    source.read_all(scope).await?;

    let mut ids = Vec::new();
    for subject in subjects {
        if let (Kind::Pod, Some(name)) = (subject.kind, subject.name)
            && is_object_name(name)
            && subject.find(&mut source.loader, namespace).is_err()
        {
            // It may have finished.
            let fields = Some(format!("metadata.name={name}"));
            source.read(vec![Query { fields, ..Query::new(Kind::Pod, namespace) }]).await?;
        }
        ids.extend(subject.find(&mut source.loader, namespace)?);
    }
    if source.client().is_some() {
        let snapshot = source.loader.snapshot();
        let mut needs = vec![snapshot.needs_of(&ids), proposal.needs()];
        if subjects.iter().any(Subject::is_every_pod) {
            needs.push(needs_of_starting_pods(snapshot, namespace));
        }
        let mut everywhere: Vec<_> = needs.into_iter().flat_map(Needs::kinds).collect();
        // A missing driver is a DaemonSet in some other namespace.
        everywhere.extend((!everywhere.is_empty() && scope.is_some()).then_some(Kind::DaemonSet));
        // A victim of preemption can be in any.
        everywhere.extend([Kind::PodDisruptionBudget, Kind::NodePool]);
        everywhere.sort_unstable();
        everywhere.dedup();
        let here =
            [Kind::Event, Kind::Service, Kind::ResourceQuota].map(|kind| Query::new(kind, scope));
        source
            .read(everywhere.into_iter().map(|kind| Query::new(kind, None)).chain(here).collect())
            .await?;
    }
    ids.extend(proposal.overlay(&mut source.loader)?);
    Ok(ids)
}
