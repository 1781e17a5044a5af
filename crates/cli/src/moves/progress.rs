//! Showing how steps go. A terminal gets a live line for each node and each pod under way, and
//! anything else a plain line for each change.

use std::{cell::RefCell, collections::HashMap, fmt::Display, time::Duration};

use anstyle::Style;
use berth_simulator::evict::EvictionStep;
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

use super::describe;
use crate::output::{self, DIM, GOOD, WARNING, escaped};

const NODE_LINE: &str = "{bar:24.green} {pos}/{len} {prefix:.bold}";
const POD_LINE: &str = "  {spinner} {prefix} {wide_msg:.dim}";

pub(crate) struct Progress {
    /// Whether standard output is for people.
    prints: bool,
    display: MultiProgress,
    nodes: RefCell<HashMap<String, NodeLine>>,
    /// By the pod's UID.
    pods: RefCell<HashMap<String, ProgressBar>>,
}

struct NodeLine {
    bar: ProgressBar,
    is_shown: bool,
}

fn bar(template: &str, prefix: impl Display) -> ProgressBar {
    let style =
        ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
    ProgressBar::hidden().with_style(style).with_prefix(escaped(prefix))
}

impl Progress {
    pub(super) fn new(prints: bool) -> Self {
        Self {
            prints,
            display: MultiProgress::new(),
            nodes: RefCell::default(),
            pods: RefCell::default(),
        }
    }

    /// Counts a step that is to be taken.
    pub(super) fn plan(&self, step: &EvictionStep) {
        let node = &step.subject.node;
        let mut nodes = self.nodes.borrow_mut();
        let new = || NodeLine {
            bar: bar(NODE_LINE, if node.is_empty() { "Pending" } else { node }),
            is_shown: false,
        };
        let bar = &nodes.entry(node.clone()).or_insert_with(new).bar;
        bar.set_length(bar.length().unwrap_or(0) + 1);
    }

    /// Says what a step that has not begun is waiting for.
    pub(super) fn held(&self, step: &EvictionStep, why: impl Display) {
        if self.set_message(step, &why) {
            self.say(WARNING, "wait", format_args!("{}: {why}", describe(step)));
        }
    }

    /// Says what one that has begun is waiting for.
    pub(super) fn waiting(&self, step: &EvictionStep, what: impl Display) {
        let message = format!("waiting for {what}");
        if self.set_message(step, &message) && self.display.is_hidden() {
            self.say(DIM, "wait", format_args!("{}: {message}", describe(step)));
        }
    }

    pub(super) fn done(&self, step: &EvictionStep) {
        self.end(step);
        self.say(GOOD, "done", describe(step));
    }

    pub(super) fn skipped(&self, step: &EvictionStep, why: impl Display) {
        self.end(step);
        self.say(WARNING, "skip", format_args!("{}: {why}", describe(step)));
    }

    /// Removes the live lines.
    pub(super) fn clear(&self) {
        let nodes = self.nodes.take().into_values().map(|it| it.bar);
        self.pods.take().into_values().chain(nodes).for_each(|bar| self.remove(&bar));
    }

    /// Prints a line that stays.
    pub(crate) fn say(&self, style: Style, label: &str, text: impl Display) {
        if self.prints {
            let line = format!("{style}{label}{style:#} {}\n", escaped(text));
            // A reader that has gone away is no reason to leave a move half made.
            let _ = self.display.suspend(|| output::show(&line));
        }
    }

    /// Says whether the message is new.
    fn set_message(&self, step: &EvictionStep, message: &impl Display) -> bool {
        let (mut nodes, mut pods) = (self.nodes.borrow_mut(), self.pods.borrow_mut());
        let Some(node) = nodes.get_mut(&step.subject.node) else { return false };
        if !std::mem::replace(&mut node.is_shown, true) {
            self.display.add(node.bar.clone()).tick();
        }
        let line = pods.entry(step.pod.uid.clone()).or_insert_with(|| {
            let name = format!("{}/{}", step.subject.namespace, step.subject.name);
            let line = self.display.insert_after(&node.bar, bar(POD_LINE, name));
            if !self.display.is_hidden() {
                line.enable_steady_tick(Duration::from_millis(200));
            }
            line
        });
        let message = escaped(message);
        let is_new = line.message() != message;
        line.set_message(message);
        is_new
    }

    fn end(&self, step: &EvictionStep) {
        if let Some(line) = self.pods.borrow_mut().remove(&step.pod.uid) {
            self.remove(&line);
        }
        if let Some(NodeLine { bar, .. }) = self.nodes.borrow().get(&step.subject.node) {
            bar.inc(1);
            if Some(bar.position()) == bar.length() {
                bar.finish_and_clear();
            }
        }
    }

    fn remove(&self, bar: &ProgressBar) {
        bar.finish_and_clear();
        self.display.remove(bar);
    }
}
