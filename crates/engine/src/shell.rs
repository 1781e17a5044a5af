//! Commands and YAML that people can paste.

use serde_json::Value;

/// Text as one word of a shell command.
pub(crate) fn word(text: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_./=:,".contains(c);
    if !text.is_empty() && text.chars().all(is_plain) {
        text.to_owned()
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
}

/// The longest collection that is written on one line.
const INLINE: usize = 64;

/// A value as YAML, with small and flat collections on one line.
pub(crate) fn yaml(value: &Value) -> String {
    block(value).join("\n")
}

fn block(value: &Value) -> Vec<String> {
    let mut lines = Vec::new();
    match value {
        Value::Object(members) => {
            for (key, value) in members {
                if let Some(short) = inline(value) {
                    lines.push(format!("{}: {short}", scalar(key)));
                    continue;
                }
                lines.push(format!("{}:", scalar(key)));
                let indent = if value.is_array() { "" } else { "  " };
                lines.extend(block(value).into_iter().map(|line| format!("{indent}{line}")));
            }
        }
        Value::Array(items) => {
            for item in items {
                let own = inline(item).map_or_else(|| block(item), |short| vec![short]);
                let leads = std::iter::once("- ").chain(std::iter::repeat("  "));
                lines.extend(leads.zip(own).map(|(lead, line)| format!("{lead}{line}")));
            }
        }
        other => lines.extend(inline(other)),
    }
    lines
}

fn inline(value: &Value) -> Option<String> {
    let text = match value {
        Value::String(text) => return Some(scalar(text)),
        Value::Array(items) => {
            let flat = items.iter().map(|it| inline(it).filter(|_| !it.is_object()));
            format!("[{}]", flat.collect::<Option<Vec<_>>>()?.join(", "))
        }
        Value::Object(members) => {
            let member = |(key, it): (&String, &Value)| {
                let flat = inline(it).filter(|_| !it.is_object())?;
                Some(format!("{}: {flat}", scalar(key)))
            };
            format!("{{{}}}", members.iter().map(member).collect::<Option<Vec<_>>>()?.join(", "))
        }
        other => return Some(other.to_string()),
    };
    (text.len() <= INLINE).then_some(text)
}

/// A string, in quotes unless YAML is sure to read it as one.
fn scalar(text: &str) -> String {
    let words = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"];
    let is_plain = text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c))
        && !words.contains(&text.to_lowercase().as_str());
    if is_plain { text.to_owned() } else { Value::from(text).to_string() }
}
