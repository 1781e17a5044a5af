//! The reference pages, from what the binary prints.

use std::{fmt::Write, path::Path, process::Command};

use anyhow::Result;
use serde_json::Value;

use crate::command::Run;

/// Fields whose members are Kubernetes' own, and are described in its docs.
const BORROWED: [&str; 6] = [
    "tolerations",
    "affinity",
    "topologySpreadConstraints",
    "podSecurityContext",
    "dnsConfig",
    "conditions",
];

/// Every command's help.
pub(crate) fn commands(berth: &Path) -> Result<String> {
    let (mut page, mut commands) = ("# Command reference".to_owned(), vec![String::new()]);
    while let Some(command) = commands.pop() {
        let help = Command::new(berth)
            .args(command.split_whitespace())
            .arg("--help")
            .env_clear()
            .env("COLUMNS", "100")
            .text()?;
        let listed = help
            .split_once("Commands:\n")
            .map_or("", |it| it.1)
            .lines()
            .take_while(|it| !it.is_empty());
        let names: Vec<_> = listed
            .filter(|it| !it.starts_with("   "))
            .filter_map(|it| it.split_whitespace().next())
            .collect();
        commands.extend(
            names.iter().rev().filter(|it| **it != "help").map(|it| format!("{command} {it}")),
        );
        let lines: Vec<_> = help.lines().map(str::trim_end).collect();
        write!(page, "\n\n## berth{command}\n\n```text\n{}\n```", lines.join("\n"))?;
    }
    Ok(page)
}

/// Every resource's fields.
pub(crate) fn resources(crds: &str) -> Result<String> {
    let mut page = "# Resource reference\n\nAll are cluster-scoped, in `berth.dev/v1alpha1`. `kubectl explain` has the same texts.".to_owned();
    for crd in crds.split("\n---\n") {
        let crd: Value = serde_saphyr::from_str(crd)?;
        let schema = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
        write!(
            page,
            "\n\n## {}\n\n{}\n\n| Field | Type | Meaning |\n|---|---|---|",
            text(&crd["spec"]["names"]["kind"]),
            text(&schema["description"])
        )?;
        for part in ["spec", "status"] {
            fields(&mut page, part, &schema["properties"][part])?;
        }
    }
    Ok(page)
}

fn text(value: &Value) -> String {
    value
        .as_str()
        .unwrap_or_default()
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ")
        .replace('|', "\\|")
}

fn fields(page: &mut String, at: &str, schema: &Value) -> Result<()> {
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        let is_required =
            schema["required"].as_array().is_some_and(|all| all.iter().any(|it| it == name));
        let note = match &field["default"] {
            _ if is_required => " Required.".to_owned(),
            Value::Null | Value::Object(_) | Value::Array(_) => String::new(),
            default => format!(" Default: `{default}`."),
        };
        write!(
            page,
            "\n| `{at}.{name}` | {} | {}{note} |",
            kind(field),
            text(&field["description"])
        )?;
        if !BORROWED.contains(&name.as_str()) && !is_selector(field) {
            fields(page, &format!("{at}.{name}"), field)?;
            fields(page, &format!("{at}.{name}[]"), &field["items"])?;
        }
    }
    Ok(())
}

fn is_selector(field: &Value) -> bool {
    field["properties"].get("matchLabels").is_some()
}

fn kind(field: &Value) -> String {
    match (field["enum"].as_array(), field["type"].as_str()) {
        (Some(words), _) => words
            .iter()
            .filter_map(Value::as_str)
            .filter(|it| !it.is_empty())
            .map(|it| format!("`{it}`"))
            .collect::<Vec<_>>()
            .join(", "),
        _ if is_selector(field) => "label selector".to_owned(),
        (_, Some("array")) => "list".to_owned(),
        (_, Some("object")) if field["additionalProperties"].is_object() => "map".to_owned(),
        (_, Some(name)) => name.to_owned(),
        (_, None) => "duration".to_owned(),
    }
}
