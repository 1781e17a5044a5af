//! Why a document is not valid YAML, in its author's terms.

use super::Fault;

/// What to say of a template.
pub(crate) const TEMPLATE: &str =
    "this looks like a template; render it first, as with helm template";

/// How many lines from a mistake the parser may stop.
const NEAR: usize = 3;

/// Replaces a parser's complaint with its likely cause.
pub(super) fn explained(text: &str, fault: Fault) -> Fault {
    if !fault.message.starts_with("not valid YAML") {
        return fault;
    }
    let around = (1..).zip(text.lines()).take(fault.line + 1).skip(fault.line.saturating_sub(NEAR));
    let cause = |(number, line): (usize, &str)| {
        let content = line.trim_start_matches(' ');
        let cause = match content.chars().next()? {
            '\t' if number >= fault.line => "it is indented with a tab; use spaces",
            '\u{a0}' => "it is indented with a no-break space; use spaces",
            _ if content.starts_with("<<<<<<<") => "it has a merge conflict; resolve that",
            _ if content.starts_with("{{")
                || content.starts_with("{%")
                || number == fault.line && is_bare_action(content) =>
            {
                TEMPLATE
            }
            _ => return None,
        };
        Some(Fault { line: number, message: format!("not valid YAML: {cause}") })
    };
    let found = around.into_iter().find_map(cause);
    found.unwrap_or(fault)
}

/// Within quotes, braces are no trouble to YAML.
fn is_bare_action(line: &str) -> bool {
    line.split_once("{{").is_some_and(|(before, _)| !before.contains(['"', '\'']))
        || line.contains("{{ .Values.")
}
