//! Why a document is not valid YAML, in its author's terms.

use crate::{Error, ErrorKind, TEMPLATE_ADVICE};

/// How many lines from a mistake the parser may stop.
const NEAR: usize = 3;

const AFTER_COLON: &str = "it has a no-break space after a colon; use a space";
const AFTER_DASH: &str = "it has a no-break space after a dash; use a space";

/// Why text without quotes is not the structure that it looks like. Pasting from a web page does
/// this, and the document often stays valid YAML.
pub(crate) fn no_break_space(plain: &str) -> Option<&'static str> {
    if plain.is_ascii() {
        return None;
    }
    // A sentence such as "Note: ..." is not taken for a field.
    let is_key = |it: &str| it.starts_with(|c: char| c.is_ascii_lowercase()) && !it.contains(' ');
    match plain.split_once('\u{a0}')?.0 {
        "" => Some("it has a no-break space in its indentation; use spaces"),
        "-" => Some(AFTER_DASH),
        before => before.strip_suffix(':').is_some_and(is_key).then_some(AFTER_COLON),
    }
}

/// Replaces a parser's error with its likely cause.
pub(crate) fn explained(text: &str, error: Error) -> Error {
    if !matches!(error.kind, ErrorKind::Syntax(_)) {
        return error;
    }
    let mut around =
        (1..).zip(text.lines()).take(error.line + 1).skip(error.line.saturating_sub(NEAR));
    let cause = |(number, line): (usize, &str)| {
        let content = line.trim_start_matches(' ');
        let cause = match content.chars().next()? {
            '\t' if number >= error.line => "it is indented with a tab; use spaces",
            '\u{a0}' => "it is indented with a no-break space; use spaces",
            _ if number <= error.line && content.contains(":\u{a0}") => AFTER_COLON,
            '-' if number <= error.line && content.starts_with("-\u{a0}") => AFTER_DASH,
            _ if content.starts_with("<<<<<<<") => "it has a merge conflict; resolve that",
            _ if content.starts_with("{{")
                || content.starts_with("{%")
                || number == error.line && is_bare_action(content) =>
            {
                TEMPLATE_ADVICE
            }
            _ => return None,
        };
        Some(Error { line: number, kind: ErrorKind::Syntax(cause.to_owned()) })
    };
    around.find_map(cause).unwrap_or(error)
}

/// Within quotes, braces are no trouble to YAML.
fn is_bare_action(line: &str) -> bool {
    line.split_once("{{").is_some_and(|(before, _)| !before.contains(['"', '\'']))
        || line.contains("{{ .Values.")
}
