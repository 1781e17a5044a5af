//! Writing YAML that kubectl reads back unchanged, and that cannot act on a terminal.

use serde::Serialize;
use serde_json::Value;
use serde_saphyr::FlowMap;

/// A document in block style, without a leading `---` or a final newline.
pub fn yaml(value: &Value) -> String {
    write(&mark_invisible(value))
}

/// A mapping on one line, for a message.
pub fn flow(value: &Value) -> String {
    write(&FlowMap(mark_invisible(value)))
}

/// What the writer does not escape, though it reorders a terminal's text or passes for a space.
fn invisible() -> impl Iterator<Item = char> {
    ('\u{202a}'..='\u{202e}').chain('\u{2066}'..='\u{2069}').chain(['\u{a0}'])
}

/// Puts a NUL before each, so that the writer uses double quotes, in which [`write`] can escape it.
fn mark_invisible(value: &Value) -> Value {
    let mark = |text: &str| {
        let present = invisible().filter(|c| text.contains(*c));
        present.fold(text.to_owned(), |text, c| text.replace(c, &format!("\0{c}")))
    };
    match value {
        Value::String(text) => mark(text).into(),
        Value::Array(items) => items.iter().map(mark_invisible).collect(),
        Value::Object(map) => map.iter().map(|(k, v)| (mark(k), mark_invisible(v))).collect(),
        other => other.clone(),
    }
}

fn write(marked: &impl Serialize) -> String {
    // Kubernetes' parser rejects some block scalars that are valid YAML, such as one led by a tab.
    let options = serde_saphyr::ser_options! { prefer_block_scalars: false };
    let escape =
        |text: String, c| text.replace(&format!("\\0{c}"), &format!("\\u{:04x}", c as u32));
    // Writing a JSON value to a string cannot fail.
    let text = serde_saphyr::to_string_with_options(marked, options).unwrap_or_default();
    invisible().fold(text, escape).trim_end_matches('\n').to_owned()
}
