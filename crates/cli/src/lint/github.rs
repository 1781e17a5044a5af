//! Findings as the workflow commands that GitHub Actions turns into annotations.

use berth_manifests::lint::{Finding, Report};

use crate::output::escaped;

pub(super) fn of(report: &Report) -> String {
    let unread = &report.unread;
    let findings = report.findings.iter().map(|it| {
        let Finding { severity, line, rule, .. } = it;
        let text = [&it.message, &format!("note: {}", rule.why), &format!("help: {}", it.fix)];
        let text = text.map(|it| data(it)).join("%0A");
        format!("::{severity} file={},line={line},title={}::{text}\n", property(&it.file), rule.id)
    });
    let unread = unread.iter().map(|it| {
        let line = it.line.unwrap_or(1);
        format!("::error file={},line={line}::{}\n", property(&it.file), data(&it.message))
    });
    let not_checked = report.not_checked.iter().map(|it| format!("not checked: {}\n", data(it)));
    let failures = report.not_checked.failures().map(|it| format!("::error::{}\n", data(it)));
    failures.chain(findings).chain(unread).chain(not_checked).collect()
}

/// The runner obeys the older form of command anywhere in a line.
fn data(text: &str) -> String {
    escaped(text).replace('%', "%25").replace("##[", "## [")
}

fn property(text: &str) -> String {
    data(text.strip_prefix("./").unwrap_or(text)).replace(':', "%3A").replace(',', "%2C")
}
