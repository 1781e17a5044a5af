//! Commands and YAML that people can paste.

mod terminal;
mod yaml;

pub use terminal::{is_active, printable};
pub use yaml::{flow, yaml};

/// Text as one word of a shell command.
pub fn word(text: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_./=:,".contains(c);
    if !text.is_empty() && text.chars().all(is_plain) {
        text.to_owned()
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
}
