//! An answer as text.

use berth_core::model::text::{count, list};
use berth_simulator::explain::{Explanation, Topic};

use crate::{
    output::{BAD, DIM, GOOD, WARNING},
    page::{PLAIN, Page},
};

/// How many groups of nodes are shown, which keeps any cluster to one screen.
const MOST_CAUSES: usize = 5;

/// Adds one answer. It has a title if it is one of several.
pub(super) fn add(page: &mut Page, result: &Explanation, has_title: bool, is_wide: bool) {
    page.gap();
    if has_title {
        page.text(0, DIM.bold(), format_args!("== {}", result.id));
    }
    page.text(0, if result.has_problem { BAD } else { GOOD }.bold(), &result.summary);
    if !result.alike.is_empty() {
        let others = count(result.alike.len(), "other pod");
        let names = list(&result.alike, if is_wide { usize::MAX } else { 3 });
        page.text(0, PLAIN, format_args!("The same holds for {others} of its workload: {names}."));
    }
    nodes(page, result, is_wide);
    notes(page, result);
    fixes(page, result);
}

fn nodes(page: &mut Page, result: &Explanation, is_wide: bool) {
    let verdict = &result.verdict;
    let (shown, most_names) = if is_wide { (usize::MAX, usize::MAX) } else { (MOST_CAUSES, 3) };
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

fn notes(page: &mut Page, result: &Explanation) {
    for notes in result.notes.chunk_by(|a, b| a.topic == b.topic) {
        let (heading, style, bullet) = match notes.first().map(|it| it.topic) {
            Some(Topic::Reported) => ("What the cluster says", PLAIN, "  -"),
            Some(Topic::Removal) => ("What keeps it", PLAIN, "  -"),
            Some(Topic::Advice) => ("What to do", GOOD.bold(), "  -"),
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
        let fits = format!("It then fits {}.", count(fix.feasible_node_count, "node"));
        let text = format!("{}. {}", fix.summary, fix.outcome.as_ref().unwrap_or(&fits));
        page.item(GOOD.bold(), &label, text.trim_end());
        fix.commands.iter().for_each(|command| page.code(2, command));
        if let Some(edit) = &fix.edit {
            let hint = fix
                .edit_hint
                .as_deref()
                .unwrap_or("Merge this into its manifest, and create it from that");
            page.code(2, &format!("# {}", hint.replace('\n', " ")));
            page.code(2, edit);
        }
        if !fix.side_effects.is_empty() {
            page.item(WARNING, "  Side effects:", fix.side_effects.join(" "));
        }
    }
}
