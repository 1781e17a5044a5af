//! Answers as one JSON report, written as they come.

use std::mem::{replace, take};

use berth_simulator::{explain::Explanation, shell::printable, snapshot::NotChecked};
use serde::Serialize;

use crate::{Failure, output};

#[derive(Default)]
pub(super) struct Report {
    has_results: bool,
}

/// A value as it is written at this depth of a report.
fn indented(value: &impl Serialize, indent: &str) -> Result<String, Failure> {
    Ok(printable(&serde_json::to_string_pretty(value)?).replace('\n', &format!("\n{indent}")))
}

fn head() -> String {
    format!("{{\n  \"apiVersion\": \"{}\",\n  \"results\": [", berth_api::API_VERSION)
}

impl Report {
    /// Writes an answer, and the same for each pod that is alike.
    pub(super) fn add(&mut self, mut result: Explanation) -> Result<(), Failure> {
        // They are most of an answer, and the same in each.
        let nodes = indented(&take(&mut result.verdict.nodes), "      ")?;
        self.write(&result, &nodes)?;
        take(&mut result.alike).into_iter().try_for_each(|pod| {
            result.pass_to(pod);
            self.write(&result, &nodes)
        })
    }

    fn write(&mut self, result: &Explanation, nodes: &str) -> Result<(), Failure> {
        const NODES: &str = "\n      \"nodes\": ";
        let lead = if replace(&mut self.has_results, true) { ",".to_owned() } else { head() };
        let text = indented(result, "    ")?;
        let (before, after) =
            text.split_once(&format!("{NODES}[]")).ok_or("an answer has no nodes")?;
        [&format!("{lead}\n    {before}{NODES}"), nodes, after]
            .into_iter()
            .try_for_each(output::emit)
    }

    pub(super) fn finish(self, not_checked: &NotChecked) -> Result<(), Failure> {
        let lead = if self.has_results { "\n  ".to_owned() } else { head() };
        output::emit(&format!("{lead}],\n  \"notChecked\": {}\n}}\n", indented(not_checked, "  ")?))
    }
}
