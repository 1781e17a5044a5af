//! From the YAML parser's events to a value.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use granit_parser::{Event, Parser, ScalarStyle, Span, StrInput, Tag};
use serde_json::{Map, Value};

use crate::{
    AliasBudget, Dialect, Error, ErrorKind, Item, ItemSink,
    cause::{explained, no_break_space},
    limits::DEPTH,
    mask::Masked,
    outline::{Children, Outline, Place},
    scalar,
};

/// Text of this many bytes counts as one more value when it is copied.
const BYTES_PER_VALUE: usize = 64;

pub(crate) fn value(
    text: &str,
    budget: &mut AliasBudget,
    dialect: Dialect,
    items: Option<ItemSink>,
) -> Result<Value, Error> {
    let masked = Masked::new(text, dialect.has_variables);
    let items = items.map(|it| it as ItemSink);
    Composer { items, ..Composer::new(&masked, budget, dialect) }.value(text)
}

/// Finds the fields of a document that has been read before.
pub fn outline(text: &str, dialect: Dialect) -> Outline {
    let masked = Masked::new(text, dialect.has_variables);
    let mut unlimited = AliasBudget(usize::MAX);
    let mut composer =
        Composer { locates: true, ..Composer::new(&masked, &mut unlimited, dialect) };
    match composer.document() {
        Ok(root) => Outline::new(Place { end: None, ..root.place }, root.outline),
        Err(_) => Outline::new(Place::FIRST, None),
    }
}

#[derive(Clone)]
struct Node {
    value: Value,
    place: Place,
    outline: Option<Arc<Children>>,
    /// What a copy of it costs.
    size: usize,
    /// The most collections inside one another in it.
    height: usize,
}

struct Composer<'a> {
    source: &'a Masked<'a>,
    events: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, Node>,
    budget: &'a mut AliasBudget,
    items: Option<ItemSink<'a>>,
    /// Whether to make the outline, and not the value.
    locates: bool,
    /// Those in the outline.
    keys: HashSet<Arc<str>>,
    dialect: Dialect,
    /// Whether this is below [`Dialect::text_keys_below`].
    has_text_keys: bool,
}

fn error(place: Place, kind: ErrorKind) -> Error {
    Error { line: place.line, kind }
}

fn syntax_error(place: Place, message: &str) -> Error {
    error(place, ErrorKind::Syntax(message.to_owned()))
}

impl AliasBudget {
    fn spend(&mut self, size: usize, place: Place) -> Result<(), Error> {
        self.0 = self.0.checked_sub(size).ok_or(error(place, ErrorKind::TooManyCopies))?;
        Ok(())
    }
}

impl<'a> Composer<'a> {
    fn new(source: &'a Masked<'a>, budget: &'a mut AliasBudget, dialect: Dialect) -> Self {
        let options = granit_parser::options! { emit_comments: false };
        let events = Parser::new_from_str_with_options(&source.text, options);
        Self {
            source,
            events,
            anchors: HashMap::new(),
            budget,
            items: None,
            locates: false,
            keys: HashSet::new(),
            dialect,
            has_text_keys: false,
        }
    }

    fn value(mut self, text: &str) -> Result<Value, Error> {
        self.document().map(|root| root.value).map_err(|error| explained(text, error))
    }

    fn next(&mut self) -> Result<(Event<'a>, Place), Error> {
        let event: Option<Result<(_, Span), _>> = self.events.next();
        match event.transpose() {
            Ok(Some((event, span))) => Ok((event, Place::of(&span, |at| self.source.unshift(at)))),
            Ok(None) => Ok((Event::StreamEnd, Place::FIRST)),
            Err(error) => {
                let kind = match error.kind() {
                    granit_parser::ErrorKind::RecursionLimitExceeded => ErrorKind::TooDeep,
                    other => ErrorKind::Syntax(other.to_string()),
                };
                Err(Error { line: error.marker().line(), kind })
            }
        }
    }

    fn document(&mut self) -> Result<Node, Error> {
        if !self.locates
            && let Some((at, c)) = control_character(&self.source.text)
        {
            let line = self.source.text[..at].matches('\n').count() + 1;
            let message = format!("it has the control character {}; remove it", c.escape_unicode());
            return Err(Error { line, kind: ErrorKind::Syntax(message) });
        }
        let mut root =
            Node { value: Value::Null, place: Place::FIRST, outline: None, size: 0, height: 0 };
        loop {
            match self.next()? {
                (Event::StreamEnd, _) => return Ok(root),
                (Event::StreamStart | Event::DocumentStart(..) | Event::DocumentEnd, _) => {}
                (_, place) if root.size > 0 => {
                    return Err(error(place, ErrorKind::SecondDocument));
                }
                (event, place) => root = self.structure(event, place, 0)?,
            }
        }
    }

    /// A node where a key or a dash could begin. Anywhere else, kubectl itself writes text with a
    /// no-break space without quotes.
    fn structure(&mut self, event: Event, place: Place, depth: usize) -> Result<Node, Error> {
        if let Event::Scalar(text, ScalarStyle::Plain, ..) = &event
            && let Some(cause) = no_break_space(text)
        {
            return Err(syntax_error(place, cause));
        }
        self.node(event, place, depth)
    }

    fn node(&mut self, event: Event, place: Place, depth: usize) -> Result<Node, Error> {
        let (node, anchor) = match event {
            Event::Alias(anchor) => return self.alias(anchor, place, depth),
            Event::Scalar(text, style, anchor, tag) => {
                let text = self.source.restore(text);
                let value = resolve(&text, style, tag.as_deref())
                    .ok_or_else(|| error(place, ErrorKind::UnsupportedNumber(text.to_string())))?;
                let size = 1 + text.len() / BYTES_PER_VALUE;
                (Node { value, place, outline: None, size, height: 0 }, anchor)
            }
            _ if depth >= DEPTH => return Err(error(place, ErrorKind::TooDeep)),
            Event::SequenceStart(_, anchor, _) => (self.sequence(place, depth, None)?, anchor),
            Event::MappingStart(_, anchor, _) => (self.mapping(place, depth)?, anchor),
            _ => return Err(syntax_error(place, "a value is missing")),
        };
        if anchor > 0 {
            self.budget.spend(node.size, place)?;
            self.anchors.insert(anchor, node.clone());
        }
        Ok(node)
    }

    fn alias(&mut self, anchor: usize, place: Place, depth: usize) -> Result<Node, Error> {
        let node = self.anchors.get(&anchor).ok_or(error(place, ErrorKind::RecursiveAlias))?;
        if depth + node.height > DEPTH {
            return Err(error(place, ErrorKind::TooDeep));
        }
        self.budget.spend(node.size, place)?;
        Ok(Node { place, ..node.clone() })
    }

    /// With `before`, the items go to the sink.
    fn sequence(
        &mut self,
        place: Place,
        depth: usize,
        before: Option<&Map<String, Value>>,
    ) -> Result<Node, Error> {
        let mut items = Vec::new();
        let mut outline = Children::default();
        let (mut size, mut height) = (1, 0);
        loop {
            let item = match self.next()? {
                (Event::SequenceEnd, _) => break,
                (event, place) => self.node(event, place, depth + 1)?,
            };
            (size, height) = (size + item.size, height.max(item.height));
            match (before, &mut self.items) {
                (Some(list), Some(sink)) => {
                    sink(Item { value: item.value, line: item.place.line, list });
                }
                _ if self.locates => {
                    outline.items.push(Outline::new(item.place, item.outline));
                }
                _ => items.push(item.value),
            }
        }
        items.shrink_to_fit();
        Ok(self.collection(items.into(), outline, place, size, height))
    }

    fn mapping(&mut self, place: Place, depth: usize) -> Result<Node, Error> {
        let mut members = Map::new();
        let mut outline = Children::default();
        let (mut size, mut height) = (1, 0);
        // Only a key that came from a merge may be written again.
        let mut merged = HashSet::new();
        loop {
            let (event, at) = self.next()?;
            let is_merge =
                matches!(&event, Event::Scalar(text, ScalarStyle::Plain, ..) if text == "<<");
            let event = match event {
                Event::MappingEnd => break,
                Event::Scalar(text, _, anchor, _) if self.has_text_keys => {
                    Event::Scalar(text, ScalarStyle::SingleQuoted, anchor, None)
                }
                event => event,
            };
            let key = key(self.structure(event, at, depth + 1)?.value)
                .ok_or_else(|| syntax_error(at, "a key must be text"))?;
            let around = self.has_text_keys;
            self.has_text_keys |= depth == 0 && self.dialect.text_keys_below == Some(&key);
            let value = match self.next()? {
                (Event::SequenceStart(..), place)
                    if self.items.is_some() && depth == 0 && key == "items" =>
                {
                    self.sequence(place, 1, Some(&members))?
                }
                (event, place) if place.line > at.line => {
                    self.structure(event, place, depth + 1)?
                }
                (event, place) => self.node(event, place, depth + 1)?,
            };
            self.has_text_keys = around;
            (size, height) =
                (size + value.size + key.len() / BYTES_PER_VALUE, height.max(value.height));
            if self.locates {
                locate(&mut outline, (!is_merge).then(|| self.shared(&key)), at, value);
            } else if is_merge {
                for (key, value) in merge(value.value)
                    .ok_or_else(|| syntax_error(at, "<< needs a mapping, or a list of them"))?
                {
                    if members.insert(key.clone(), value).is_none() {
                        merged.insert(key);
                    }
                }
            } else if members.contains_key(&key) && !merged.remove(&key) {
                return Err(error(at, ErrorKind::DuplicateKey(key)));
            } else {
                members.insert(key, value.value);
            }
        }
        Ok(self.collection(members.into(), outline, place, size, height))
    }

    fn shared(&mut self, key: &str) -> Arc<str> {
        let shared = self.keys.get(key).cloned().unwrap_or_else(|| key.into());
        self.keys.insert(shared.clone());
        shared
    }

    fn collection(
        &self,
        value: Value,
        outline: Children,
        place: Place,
        size: usize,
        height: usize,
    ) -> Node {
        let outline = self.locates.then(|| outline.finish());
        Node { value, place: Place { end: None, ..place }, outline, size, height: height + 1 }
    }
}

/// The first of those that are never valid in YAML, and that a terminal would act on.
fn control_character(text: &str) -> Option<(usize, char)> {
    // Counting, which cannot stop early, runs at the speed of memory.
    let is_suspect = |byte: &u8| matches!(byte, 0..=8 | 11..=31 | 0x7f | 0xc2);
    if text.bytes().filter(is_suspect).count() == 0 {
        return None;
    }
    text.char_indices().find(|(_, c)| c.is_control() && !matches!(c, '\n' | '\t' | '\u{85}'))
}

fn resolve(text: &str, style: ScalarStyle, tag: Option<&Tag>) -> Option<Value> {
    let is_typed = match tag {
        Some(tag) => matches!(tag.core_suffix(), Some("int" | "float" | "bool" | "null")),
        None => style == ScalarStyle::Plain,
    };
    if is_typed { scalar::plain(text) } else { Some(text.into()) }
}

fn key(value: Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text),
        Value::Bool(_) | Value::Number(_) => Some(value.to_string()),
        _ => None,
    }
}

/// What a merge key sets, in order. Kubernetes lets it replace the keys before it, and lets the
/// first of several mappings win.
fn merge(value: Value) -> Option<Vec<(String, Value)>> {
    let members = |value| if let Value::Object(members) = value { Some(members) } else { None };
    let sources = if let Value::Array(all) = value { all } else { vec![value] };
    let sources: Option<Vec<_>> = sources.into_iter().rev().map(members).collect();
    Some(sources?.into_iter().flatten().collect())
}

/// Records a member's place, or with no key those of what is merged.
fn locate(outline: &mut Children, key: Option<Arc<str>>, at: Place, value: Node) {
    if let Some(key) = key {
        let member = Outline::new(at.with(value.place), value.outline);
        outline.members.push((key, member));
    } else if let Some(source) = value.outline {
        let listed = source.items.iter().rev().filter_map(|it| it.children.as_ref());
        outline.members.extend(listed.chain([&source]).flat_map(|it| it.members.clone()));
    }
}
