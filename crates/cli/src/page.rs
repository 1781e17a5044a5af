//! Laying text out for an 80-column terminal.

use std::{
    collections::BTreeSet,
    fmt::{Display, Write},
};

use anstyle::Style;
use berth_core::model::text::{count, list};
use berth_simulator::{
    audit::{DaemonSetPatch, Subject},
    snapshot::NotChecked,
};

use crate::{
    Failure,
    output::{self, BAD, BOLD, DIM, WARNING, escaped, wrap},
};

const WIDTH: usize = 80;

const INCOMPLETE: &str = "This answer is incomplete, since Berth could not read all that it depends \
    on. Ask for read access to the rest, or for a snapshot from someone who has that.";

const UNDECIDED: &str = "This answer is incomplete, since Berth could not evaluate all that it depends \
    on. The last section says what.";

pub(crate) const PLAIN: Style = Style::new();

/// Text that is being built up. Whatever it is given is made safe for a terminal.
#[derive(Default)]
pub(crate) struct Page(String);

impl Page {
    /// A page for an answer. If that is incomplete, its first line says so.
    pub(crate) fn for_answer(not_checked: &NotChecked) -> Self {
        let mut page = Self::default();
        if !not_checked.is_complete() {
            let is_unread = not_checked.failures().next().is_some();
            page.text(0, BAD.bold(), if is_unread { INCOMPLETE } else { UNDECIDED });
            page.gap();
        }
        page
    }

    /// Adds all of another page.
    pub(crate) fn append(&mut self, other: &Self) {
        self.0.push_str(&other.0);
    }

    /// A line that has its own styles, and is safe already.
    pub(crate) fn styled(&mut self, line: impl Display) {
        // Writing to a string cannot fail.
        let _ = writeln!(self.0, "{line}");
    }

    /// Leaves an empty line, unless the page is empty or has just left one.
    pub(crate) fn gap(&mut self) {
        if !self.0.is_empty() && !self.0.ends_with("\n\n") {
            self.0.push('\n');
        }
    }

    pub(crate) fn heading(&mut self, text: impl Display) {
        self.gap();
        self.text(0, BOLD, text);
    }

    /// Wrapped text.
    pub(crate) fn text(&mut self, indent: usize, style: Style, text: impl Display) {
        for line in wrap(&escaped(text), WIDTH - indent) {
            self.styled(format_args!("{:indent$}{style}{line}{style:#}", ""));
        }
    }

    /// Wrapped text that hangs from a label.
    pub(crate) fn item(&mut self, style: Style, label: &str, text: impl Display) {
        let indent = label.chars().count() + 1;
        let mut lead = format!("{style}{label}{style:#} ");
        for line in wrap(&escaped(text), WIDTH - indent) {
            self.styled(format_args!("{lead}{line}"));
            lead = " ".repeat(indent);
        }
    }

    /// Lines to be pasted, which must not be wrapped.
    pub(crate) fn code(&mut self, indent: usize, text: &str) {
        for line in text.lines() {
            self.styled(format_args!("{:indent$}{DIM}{}{DIM:#}", "", escaped(line)));
        }
    }

    /// A workload, with where the given pods of it are. With no limit, each pod is named.
    pub(crate) fn pods<'a>(
        &mut self,
        style: Style,
        pods: impl Iterator<Item = &'a Subject>,
        most: usize,
    ) {
        let pods: BTreeSet<_> = pods.collect();
        let Some(Subject { namespace, workload, name, .. }) = pods.first() else { return };
        let nodes: BTreeSet<_> =
            pods.iter().map(|it| &it.node).filter(|it| !it.is_empty()).collect();
        let place = if nodes.is_empty() {
            "Pending".to_owned()
        } else {
            format!("on {}", list(nodes, most))
        };
        let which = match pods.len() {
            _ if *workload == format!("pod/{name}") => String::new(),
            _ if most == usize::MAX => format!("{} ", list(pods.iter().map(|it| &it.name), most)),
            pods => format!("{} ", count(pods, "pod")),
        };
        self.text(2, style, format_args!("{workload} in {namespace}: {which}{place}"));
    }

    /// Says how many things were left out, if any were.
    pub(crate) fn more(&mut self, all: usize, shown: usize, noun: &str) {
        if all > shown {
            let rest = count(all - shown, &format!("more {noun}"));
            self.text(2, WARNING, format_args!("and {rest}; --wide shows all"));
        }
    }

    pub(crate) fn daemon_set_patches(&mut self, patches: &BTreeSet<DaemonSetPatch>) {
        if !patches.is_empty() {
            self.heading(
                "A DaemonSet selects nodes by its pod template. This patch limits it to the nodes that its profiles select, and removes its pods from the others:",
            );
        }
        for patch in patches {
            self.code(2, &patch.command());
        }
    }

    pub(crate) fn not_checked(&mut self, notes: &NotChecked) {
        if notes.iter().next().is_some() {
            self.heading("Not checked");
        }
        for note in notes.iter() {
            self.item(DIM, "  ?", note);
        }
    }

    pub(crate) fn into_text(self) -> String {
        self.0
    }

    pub(crate) fn show(self) -> Result<(), Failure> {
        output::show(&self.0)
    }
}
