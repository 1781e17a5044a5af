//! Where a document's fields are. It is needed only for messages, so it is made only then.

use std::{collections::BTreeMap, sync::Arc};

use berth_engine::field_path::{FieldPath, Step};
use granit_parser::Span;

/// A stretch of one line. Lines count from 1. Its ends are bytes: into the document in an outline,
/// and into the line everywhere else.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Place {
    pub(crate) line: usize,
    pub(crate) start: usize,
    /// `None` for the rest of the line.
    pub(crate) end: Option<usize>,
}

impl Place {
    pub(crate) const FIRST: Self = Self { line: 1, start: 0, end: None };

    pub(super) fn of(span: &Span, unshift: impl Fn(usize) -> usize) -> Self {
        let bytes = span.byte_range().unwrap_or_default();
        let is_whole = span.start.line() == span.end.line() && !bytes.is_empty();
        Self {
            line: span.start.line(),
            start: unshift(bytes.start),
            end: is_whole.then(|| unshift(bytes.end)),
        }
    }

    /// A key's place, stretched over a value that is beside it.
    pub(super) fn with(self, value: Self) -> Self {
        let is_beside = value.line == self.line && value.end > self.end;
        Self { end: if is_beside { value.end } else { self.end }, ..self }
    }
}

/// A value's members or items, without their contents. Aliases share one.
#[derive(Clone, Debug, Default)]
pub(crate) struct Outline {
    pub(super) members: BTreeMap<String, Child>,
    pub(super) items: Vec<Child>,
}

pub(super) type Child = (Place, Option<Arc<Outline>>);

/// The outline of a whole document.
#[derive(Clone, Debug)]
pub(crate) struct Root(pub(super) Child);

impl Root {
    /// The place of `path`, or of the nearest thing around it that exists.
    pub(crate) fn find(&self, path: &FieldPath) -> Place {
        let mut here = &self.0;
        for step in path.steps() {
            let child = here.1.as_ref().and_then(|outline| match step {
                Step::Key(key) => outline.members.get(key),
                Step::Index(index) => outline.items.get(*index),
            });
            let Some(child) = child else { break };
            here = child;
        }
        here.0
    }
}
