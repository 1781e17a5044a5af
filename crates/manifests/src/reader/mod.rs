//! The one way in for files: from bytes to values, read as kubectl reads them.
//!
//! The YAML parser gives events, and [`yaml`] builds values from them. Serde's YAML readers follow
//! YAML 1.2, where `yes`, `0644` and a late merge key all mean something else.

pub(crate) mod cause;
pub(crate) mod files;
mod json;
mod mask;
pub(crate) mod outline;
mod scalar;
mod split;
pub(crate) mod yaml;

use std::ops::Range;

use serde_json::Value;
pub(crate) use split::documents;

/// The limits on what is read. Within them, time and memory grow in step with the input.
pub mod limits {
    /// The most bytes in one file. A JSON snapshot is never held whole, and may be larger.
    pub const BYTES: u64 = 2 << 30;
    /// The most collections inside one another.
    pub const DEPTH: usize = 100;
    /// How many values anchors and aliases may copy in a file, besides one for each [`BYTES_PER_COPY`] of it.
    pub const COPIES: usize = 100_000;
    /// About what a value takes to write, so that a copy costs what more text would.
    pub const BYTES_PER_COPY: usize = 16;
}

/// One document's part of a file.
#[derive(Clone, Debug)]
pub(crate) struct Part {
    /// How many lines come before it.
    pub(crate) offset: usize,
    pub(crate) bytes: Range<usize>,
}

/// Why a document cannot be read.
#[derive(Debug)]
pub(crate) struct Fault {
    /// Within the document, from 1.
    pub(crate) line: usize,
    pub(crate) message: String,
}

/// How much more anchors and aliases may copy.
pub(crate) struct Allowance(usize);

impl Allowance {
    pub(crate) fn for_file(text: &str) -> Self {
        Self(limits::COPIES.saturating_add(text.len() / limits::BYTES_PER_COPY))
    }
}

/// Reads one document.
pub(crate) fn value(text: &str, allowance: &mut Allowance) -> Result<Value, Fault> {
    // JSON allows characters in a string that YAML does not. Any mistake in it is left for the YAML
    // reader, which says where it is.
    json::value(text).map_or_else(|| yaml::value(text, allowance, None), Ok)
}
