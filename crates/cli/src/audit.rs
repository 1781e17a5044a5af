//! `berth audit`

use std::collections::BTreeSet;

use berth_core::model::text::{count, list};
use berth_simulator::audit::{self, Finding, PoolSummary, Usage};
use clap::Args;

use crate::{
    Failure, Format, Outcome,
    output::{self, BAD, BOLD, GOOD, WARNING},
    page::{PLAIN, Page},
    source::{Scope, SourceArgs},
};

/// How many pools are drawn, and how many workloads listed, unless all are asked for.
const MOST: usize = 20;

const BAR: usize = 30;

/// List node pools, and find pods that are on the wrong node or lack their current profile
///
/// It needs only read access, and no operator. berth evict moves what it finds.
#[derive(Args)]
#[command(after_help = "Examples:\n  berth audit\n  berth audit -n longhorn-system -o json")]
pub(crate) struct Audit {
    #[command(flatten)]
    scope: Scope,

    /// Show every pool, node and workload
    #[arg(long)]
    wide: bool,

    /// The output's format
    #[arg(short, long, value_enum, default_value_t, value_name = "FORMAT")]
    output: Format,

    #[command(flatten)]
    source: SourceArgs,
}

impl Audit {
    pub(crate) async fn run(&self) -> Result<Outcome, Failure> {
        let namespace = self.scope.namespace.as_deref();
        let mut source = self.source.open(namespace).await?;
        source.read_all(namespace).await?;
        let snapshot = source.loader.finish();
        snapshot.check_namespace(namespace)?;
        let audit = audit::audit(&snapshot, namespace);
        let outcome = Outcome::of_answer(!audit.findings.is_empty(), &audit.not_checked);
        match self.output {
            Format::Json => output::emit_report(&audit)?,
            Format::Text => self.text(&audit).show()?,
        }
        Ok(outcome)
    }

    fn text(&self, audit: &audit::Audit) -> Page {
        let mut page = Page::for_answer(&audit.not_checked);
        let (most, most_names) = if self.wide { (usize::MAX, usize::MAX) } else { (MOST, 3) };
        audit.pools.iter().take(most).for_each(|it| pool(&mut page, it, most_names));
        page.more(audit.pools.len(), most, "group");

        let workloads: Vec<_> =
            audit.findings.chunk_by(|a, b| a.subject.shares_workload(&b.subject)).collect();
        page.gap();
        if !workloads.is_empty() {
            let findings = count(audit.findings.len(), "finding");
            let summary = format!("{findings} in {}", count(workloads.len(), "workload"));
            page.text(0, BAD.bold(), summary);
            workloads.iter().take(most).for_each(|it| workload(&mut page, it, most_names));
            page.more(workloads.len(), most, "workload");
            page.daemon_set_patches(&audit.daemon_sets);
            if audit.findings.iter().any(|it| it.patch.is_none()) {
                page.gap();
                page.text(
                    0,
                    PLAIN,
                    "To preview moving these pods, run berth evict against the live cluster.",
                );
            }
        } else if audit.not_checked.is_complete() {
            let all_clear =
                "No pod is misplaced, pinned to a tainted node, or missing part of a profile.";
            page.text(0, GOOD.bold(), all_clear);
        }
        if audit.pending_pods > 0 {
            let scope =
                self.scope.namespace.as_ref().map_or("-A".to_owned(), |it| format!("-n {it}"));
            let pending = count(audit.pending_pods, "Pending pod");
            page.gap();
            page.text(
                0,
                WARNING.bold(),
                format_args!("{pending} with no node. To see why, run berth explain pods {scope}"),
            );
        }
        page.not_checked(&audit.not_checked);
        page
    }
}

fn pool(page: &mut Page, pool: &PoolSummary, most: usize) {
    let name = match (&pool.name, &pool.taints[..]) {
        (Some(name), _) => format!("Pool {name}"),
        (None, []) => "Untainted, in no pool".to_owned(),
        (None, _) => "Tainted, in no pool".to_owned(),
    };
    page.heading(format_args!("{name}: {}", count(pool.nodes.len(), "node")));
    if pool.nodes.is_empty() {
        return;
    }
    page.item(PLAIN, "  nodes  ", list(&pool.nodes, most));
    if !pool.taints.is_empty() {
        page.item(PLAIN, "  taints ", list(&pool.taints, most));
    }
    bar(page, "cpu", pool.cpu, 1000, "cores");
    bar(page, "memory", pool.memory, 1 << 30, "GiB");
    let workloads = pool
        .workloads
        .iter()
        .map(|it| if it.pods > 1 { format!("{} x{}", it.name, it.pods) } else { it.name.clone() });
    let mut runs = Vec::from_iter((!pool.workloads.is_empty()).then(|| list(workloads, most)));
    runs.extend((pool.daemon_set_pods > 0).then(|| count(pool.daemon_set_pods, "DaemonSet pod")));
    let runs = if runs.is_empty() { "nothing".to_owned() } else { runs.join("; ") };
    page.item(PLAIN, "  runs   ", runs);
}

fn bar(page: &mut Page, name: &str, usage: Usage, unit: i128, unit_name: &str) {
    let [requested, allocatable] = [usage.requested, usage.allocatable].map(i128::from);
    let percent = (requested * 100).checked_div(allocatable).unwrap_or(0);
    let filled = (usize::try_from(percent.min(100)).unwrap_or(0) * BAR).div_ceil(100);
    let style = match percent {
        90.. => BAD,
        75.. => WARNING,
        _ => GOOD,
    };
    let [requested, allocatable] = [requested, allocatable].map(|amount| {
        let tenths = (amount * 10 + unit / 2) / unit;
        if tenths % 10 == 0 || tenths >= 1000 {
            (tenths / 10).to_string()
        } else {
            format!("{}.{}", tenths / 10, tenths % 10)
        }
    });
    let (full, empty) = ("█".repeat(filled), "░".repeat(BAR - filled));
    page.styled(format_args!("  {name:<8}{style}{full}{style:#}{empty} {percent:>3}%  {requested} of {allocatable} {unit_name}"));
}

fn workload(page: &mut Page, findings: &[Finding], most: usize) {
    page.gap();
    page.pods(BOLD, findings.iter().map(|it| &it.subject), most);
    let messages: BTreeSet<_> = findings.iter().map(|it| (it.kind, &it.message)).collect();
    for (kind, message) in messages.iter().take(most) {
        page.item(WARNING.bold(), &format!("    {:<14}", format!("{kind:?}")), message);
    }
    page.more(messages.len(), most, "reason");
}
