//! Findings as SARIF 2.1.0.

use std::path::MAIN_SEPARATOR;

use berth_manifests::lint::{Finding, RULES, Report, Rule};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

pub(super) fn of(report: &Report) -> Value {
    let unread = &report.unread;
    let failures = unread.iter().map(|it| json!({"level": "error", "message": {"text": it.message}, "locations": [location(&it.file, it.line.unwrap_or(1))]}));
    let gaps = report
        .not_checked
        .iter()
        .map(|it| json!({"level": "note", "message": {"text": format!("Not checked: {it}")}}));
    let is_complete = unread.is_empty() && report.not_checked.is_complete();
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {"name": "berth", "version": env!("CARGO_PKG_VERSION"), "rules": RULES.iter().map(rule).collect::<Value>()}},
            "invocations": [{"executionSuccessful": is_complete, "toolExecutionNotifications": failures.chain(gaps).collect::<Value>()}],
            "results": report.findings.iter().map(result).collect::<Value>(),
        }],
    })
}

fn rule(rule: &Rule) -> Value {
    let help = super::reference::section(rule);
    json!({
        "id": rule.id,
        "shortDescription": {"text": rule.why},
        "fullDescription": {"text": rule.catches},
        "help": {"text": help, "markdown": help},
        "defaultConfiguration": {"level": rule.severity},
    })
}

fn result(finding: &Finding) -> Value {
    // Brackets would be read as a link.
    let text =
        format!("{}; {}", finding.message, finding.fix).replace('[', "\\[").replace(']', "\\]");
    json!({"ruleId": finding.rule, "level": finding.severity, "message": {"text": text}, "locations": [location(&finding.file, finding.line)]})
}

fn location(file: &str, line: usize) -> Value {
    const ESCAPED: &AsciiSet =
        &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'.').remove(b'_').remove(b'~');
    let path = file.strip_prefix("./").unwrap_or(file).replace(MAIN_SEPARATOR, "/");
    let path = utf8_percent_encode(&path, ESCAPED).to_string();
    let uri = if path.starts_with('/') { format!("file://{path}") } else { path };
    json!({"physicalLocation": {"artifactLocation": {"uri": uri}, "region": {"startLine": line}}})
}
