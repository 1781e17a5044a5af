//! Where a document's fields are. It is needed only for messages, so it is made only then.

use std::sync::Arc;

use granit_parser::Span;

/// A stretch of one line. Lines count from 1. Its ends are bytes: into the document in an outline,
/// and into the line everywhere else.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    /// The line.
    pub line: usize,
    /// The first byte.
    pub start: usize,
    /// `None` for the rest of the line.
    pub end: Option<usize>,
}

impl Place {
    pub(crate) const FIRST: Self = Self { line: 1, start: 0, end: None };

    pub(crate) fn of(span: &Span, unshift: impl Fn(usize) -> usize) -> Self {
        let bytes = span.byte_range().unwrap_or_default();
        let is_whole = span.start.line() == span.end.line() && !bytes.is_empty();
        let end = is_whole.then(|| unshift(bytes.end));
        Self { line: span.start.line(), start: unshift(bytes.start), end }
    }

    /// A key's place, stretched over a value that is beside it.
    pub(crate) fn with(self, value: Self) -> Self {
        let is_beside = value.line == self.line && value.end > self.end;
        Self { end: if is_beside { value.end } else { self.end }, ..self }
    }
}

/// Where a value is, and where its members or items are.
#[derive(Clone, Debug)]
pub struct Outline {
    /// A [`Place`] in a third of its size, as no file is over 2 GiB. An end of 0 stands for none.
    place: [u32; 3],
    /// Aliases share these.
    pub(crate) children: Option<Arc<Children>>,
}

#[derive(Debug, Default)]
pub(crate) struct Children {
    /// In order of key, once it is [finished](Self::finish). A large list has millions, so the keys
    /// are shared, and a map would be too large.
    pub(crate) members: Vec<(Arc<str>, Outline)>,
    pub(crate) items: Vec<Outline>,
}

impl Children {
    /// Of two members with one key, the later counts.
    pub(crate) fn finish(mut self) -> Arc<Self> {
        self.members.reverse();
        self.members.sort_by(|a, b| a.0.cmp(&b.0));
        self.members.dedup_by(|a, b| a.0 == b.0);
        self.members.shrink_to_fit();
        self.items.shrink_to_fit();
        Arc::new(self)
    }
}

impl Outline {
    pub(crate) fn new(place: Place, children: Option<Arc<Children>>) -> Self {
        let place = [place.line, place.start, place.end.unwrap_or(0)];
        Self { place: place.map(|it| it.try_into().unwrap_or(u32::MAX)), children }
    }

    /// Where it is.
    pub fn place(&self) -> Place {
        let [line, start, end] = self.place.map(|it| it as usize);
        Place { line, start, end: (end > 0).then_some(end) }
    }

    /// A member of a mapping.
    pub fn member(&self, key: &str) -> Option<&Self> {
        let members = &self.children.as_ref()?.members;
        let index = members.binary_search_by(|it| (*it.0).cmp(key)).ok()?;
        members.get(index).map(|it| &it.1)
    }

    /// An item of a sequence.
    pub fn item(&self, index: usize) -> Option<&Self> {
        self.children.as_ref()?.items.get(index)
    }
}
