//! From bytes to values with positions, read as kubectl reads them.
//!
//! The parser gives events, and this crate builds values from them. Serde's YAML readers follow
//! YAML 1.2, where `yes`, `0644` and a late merge key all mean something else.

mod cause;
mod compose;
mod error;
pub mod files;
mod json;
mod mask;
mod outline;
mod scalar;
mod split;

use serde_json::{Map, Value};

pub use compose::outline;
pub use error::{Error, ErrorKind, NotOneDocument, TEMPLATE_ADVICE};
pub use outline::{Outline, Place};
pub use split::{Part, documents};

/// The limits on what is read. Within them, time and memory grow in step with the input.
pub mod limits {
    /// The most bytes in one file that is read whole.
    pub const BYTES: u64 = 2 << 30;

    /// The most collections inside one another.
    pub const DEPTH: usize = 100;

    /// How many values anchors and aliases may copy in a file, besides one for each
    /// [`BYTES_PER_COPY`] of it.
    pub const COPIES: usize = 100_000;

    /// About what a value takes to write, so that a copy costs what more text would.
    pub const BYTES_PER_COPY: usize = 16;
}

/// How many more values anchors and aliases may copy.
pub struct AliasBudget(usize);

impl AliasBudget {
    /// The budget that all documents of a file share.
    pub fn for_file(text: &str) -> Self {
        Self(limits::COPIES.saturating_add(text.len() / limits::BYTES_PER_COPY))
    }
}

/// How the program that a file is meant for departs from kubectl.
#[derive(Clone, Copy, Debug, Default)]
pub struct Dialect {
    /// Whether `${NAME}` is filled in before the file is parsed, so that its braces are only text.
    pub has_variables: bool,
    /// A top-level key below which all keys are text, even `on` or `010`.
    pub text_keys_below: Option<&'static str>,
}

/// Reads one document.
pub fn value(text: &str, budget: &mut AliasBudget, dialect: Dialect) -> Result<Value, Error> {
    // JSON allows characters in a string that YAML does not. Any mistake in it is left for the YAML
    // reader, which says where it is.
    json::value(text).map_or_else(|| compose::value(text, budget, dialect, None), Ok)
}

/// One of a document's `items`.
pub struct Item<'a> {
    /// Its content.
    pub value: Value,
    /// Its line within the document, from 1.
    pub line: usize,
    /// The document's other members, or at least those that came before the items.
    pub list: &'a Map<String, Value>,
}

type ItemSink<'a> = &'a mut dyn FnMut(Item);

/// Reads one document, but hands each of its `items` to `take` rather than keeping it.
pub fn value_with_items(
    text: &str,
    budget: &mut AliasBudget,
    dialect: Dialect,
    mut take: impl FnMut(Item),
) -> Result<Value, Error> {
    json::value_with_items(text, &mut take)
        .map_or_else(|| compose::value(text, budget, dialect, Some(&mut take)), Ok)
}

/// Reads text that must hold exactly one document.
pub fn parse_one(text: &str) -> Result<Value, NotOneDocument> {
    let text = files::normalize(text.to_owned());
    only_document(&text).map(|(_, value)| value)
}

/// The one document in [normalized](files::normalize) text, and where it is.
pub fn only_document(text: &str) -> Result<(Part, Value), NotOneDocument> {
    let mut budget = AliasBudget::for_file(text);
    let mut found = Vec::new();
    for part in documents(text) {
        match value(&text[part.bytes.clone()], &mut budget, Dialect::default()) {
            Ok(Value::Null) => {}
            Ok(value) => found.push((part, value)),
            Err(error) => return Err(Error { line: part.offset + error.line, ..error }.into()),
        }
    }
    match found.len() {
        0 | 1 => found.pop().ok_or(NotOneDocument::Empty),
        count => Err(NotOneDocument::Several(count)),
    }
}
