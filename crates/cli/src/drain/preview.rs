//! The verdicts, for people.

use anstyle::Style;
use berth_core::model::text::{count, list};
use berth_simulator::drain::{Drain, NodeDrain, Order, Outlook, Verdict, WorkloadVerdict};

use crate::{
    output::{BAD, BOLD, GOOD, WARNING},
    page::{PLAIN, Page},
};

/// How many safe workloads are shown. Any other is always shown.
const MOST_SAFE: usize = 20;

/// How many reasons are shown for one workload, and how many names in a list.
const MOST: usize = 3;

/// What follows the verdicts.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Next {
    Acting,
    /// The same command with `--yes` would act.
    Confirming,
    /// It is a snapshot's, on which nothing can be done.
    Nothing,
}

/// `done` are the nodes that an earlier run of a walk has finished.
pub(super) fn page(plan: &Drain, order: Order, done: &[String], next: Next) -> Page {
    let mut page = Page::for_answer(&plan.not_checked);
    if plan.not_checked.is_complete() {
        headline(&mut page, plan);
    }
    if !done.is_empty() {
        let forget = "To do one again, remove its annotation berth.dev/drain.";
        page.text(
            0,
            PLAIN,
            format_args!("An earlier run has finished {}. {forget}", list(done, MOST)),
        );
    }
    for group in plan.workloads.chunk_by(|a, b| (a.allowed, a.verdict) == (b.allowed, b.verdict)) {
        workloads(&mut page, group);
    }
    if !plan.storage_steps.is_empty() {
        page.heading(
            "Longhorn keeps data on these nodes. Berth does not take these steps for you:",
        );
        plan.storage_steps.iter().for_each(|it| page.code(2, it));
    }
    page.not_checked(&plan.not_checked);
    page.gap();

    let can_start = |node: &NodeDrain| node.outlook != Outlook::Blocked;
    let advice = match order {
        _ if !plan.not_checked.is_complete() => "No pod is moved on an incomplete answer.",
        _ if next == Next::Acting => return page,
        _ if next == Next::Nothing && plan.nodes.iter().any(can_start) => {
            "To act, run this on the live cluster, with --yes in place of --snapshot."
        }
        Order::OneByOne if plan.nodes.first().is_none_or(can_start) => {
            "To take the nodes one at a time, and run the command for each, add --yes."
        }
        Order::Together if plan.nodes.iter().all(can_start) => "To do this, add --yes.",
        Order::Together if plan.nodes.iter().any(can_start) => {
            "To drain the other nodes, add --yes."
        }
        _ => "Apply the fixes above, and run this again.",
    };
    page.item(BOLD, "Nothing has been changed.", advice);
    page
}

fn headline(page: &mut Page, plan: &Drain) {
    let harms = plan.workloads.iter().any(|it| it.verdict != Verdict::Safe);
    let is_partial = plan.nodes.iter().any(|it| it.outlook != Outlook::Ready);
    for outlook in [Outlook::Blocked, Outlook::Waiting, Outlook::Ready] {
        let nodes: Vec<_> = plan.nodes.iter().filter(|it| it.outlook == outlook).collect();
        let pods = count(nodes.iter().map(|it| it.steps.len()).sum::<usize>(), "pod");
        let names = list(nodes.iter().map(|it| &it.name), MOST);
        let (style, text) = match outlook {
            _ if nodes.is_empty() => continue,
            Outlook::Blocked => (BAD, format!("{names} cannot be drained safely.")),
            Outlook::Waiting => {
                (WARNING, format!("{names} cannot be drained until some pods are Ready."))
            }
            Outlook::Ready if harms || is_partial => {
                (WARNING, format!("{names} can be drained, by moving {pods}."))
            }
            Outlook::Ready => {
                (GOOD, format!("{names} can be drained with no downtime, by moving {pods}."))
            }
        };
        page.text(0, style.bold(), text);
    }
}

fn workloads(page: &mut Page, group: &[WorkloadVerdict]) {
    let Some(&WorkloadVerdict { verdict, allowed, .. }) = group.first() else { return };
    let (style, label) = heading(verdict, allowed);
    let note = if allowed && verdict != Verdict::Safe { ", allowed by a flag" } else { "" };
    page.gap();
    page.item(style.bold(), label, format_args!("({}{note})", count(group.len(), "workload")));
    let most = if verdict == Verdict::Safe { MOST_SAFE } else { usize::MAX };
    for workload in group.iter().take(most) {
        page.pods(PLAIN, workload.pods.iter(), MOST);
        for reason in workload.reasons.iter().take(MOST) {
            let note = if reason.allowed && !allowed { "allowed: " } else { "" };
            page.item(PLAIN, "    -", format_args!("{note}{}", reason.message));
        }
    }
    if group.len() > most {
        page.text(
            2,
            PLAIN,
            format_args!(
                "and {}; -o json has them all",
                count(group.len() - most, "more workload")
            ),
        );
    }
}

fn heading(verdict: Verdict, allowed: bool) -> (Style, &'static str) {
    let style = if allowed { WARNING } else { BAD };
    match verdict {
        Verdict::NoRoom => (style, "No room"),
        Verdict::Blocked => (style, "Blocked"),
        Verdict::DataLost => (style, "Data lost"),
        Verdict::Downtime => (style, "Downtime"),
        Verdict::CallsCut => (style, "Calls cut"),
        Verdict::Safe => (GOOD, "Safe"),
    }
}
