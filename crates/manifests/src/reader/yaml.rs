//! From the YAML parser's events to a value.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use granit_parser::{Event, Parser, ScalarStyle, Span, StrInput, Tag};
use serde_json::{Map, Value};

use super::{
    Allowance, Fault,
    cause::explained,
    limits::{BYTES_PER_COPY, COPIES, DEPTH},
    mask::Masked,
    outline::{Outline, Place, Root},
    scalar,
};

/// Takes each of a list's `items`, with the members that came before them, in place of the document.
pub(crate) type ItemSink<'a> = &'a mut dyn FnMut(&Map<String, Value>, Value) -> Result<(), String>;

/// Text of this many bytes counts as one more value when it is copied.
const BYTES_PER_VALUE: usize = 64;

/// Reads one document.
pub(crate) fn value(
    text: &str,
    allowance: &mut Allowance,
    items: Option<ItemSink>,
) -> Result<Value, Fault> {
    let masked = Masked::new(text);
    let root = Composer::new(&masked, allowance, items.map(|it| it as ItemSink), false).document();
    root.map(|it| it.value).map_err(|fault| explained(text, fault))
}

/// Finds the fields of a document that has been read before.
pub(crate) fn outline(text: &str) -> Root {
    let masked = Masked::new(text);
    let root = Composer::new(&masked, &mut Allowance(usize::MAX), None, true).document();
    Root(root.map_or((Place::FIRST, None), |it| (Place { end: None, ..it.place }, it.outline)))
}

#[derive(Clone)]
struct Node {
    value: Value,
    place: Place,
    outline: Option<Arc<Outline>>,
    /// What a copy of it costs.
    size: usize,
    /// The most collections inside one another in it.
    height: usize,
}

struct Composer<'a> {
    source: &'a Masked<'a>,
    events: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, Node>,
    allowance: &'a mut Allowance,
    items: Option<ItemSink<'a>>,
    /// Whether to make the outline, and not the value.
    locates: bool,
    /// Whether this is within a `stack.yml`'s functions, whose keys faas-cli takes as written.
    in_functions: bool,
}

fn fault(place: Place, message: impl Into<String>) -> Fault {
    Fault { line: place.line, message: message.into() }
}

impl<'a> Composer<'a> {
    fn new(
        source: &'a Masked<'a>,
        allowance: &'a mut Allowance,
        items: Option<ItemSink<'a>>,
        locates: bool,
    ) -> Self {
        let options = granit_parser::options! { emit_comments: false };
        let events = Parser::new_from_str_with_options(&source.text, options);
        Self {
            source,
            events,
            anchors: HashMap::new(),
            allowance,
            items,
            locates,
            in_functions: false,
        }
    }

    fn next(&mut self) -> Result<(Event<'a>, Place), Fault> {
        let event: Option<Result<(_, Span), _>> = self.events.next();
        match event.transpose() {
            Ok(Some((event, span))) => Ok((event, Place::of(&span, |at| self.source.unshift(at)))),
            Ok(None) => Ok((Event::StreamEnd, Place::FIRST)),
            Err(error) if error.kind().to_string().contains("recursion limit") => {
                Err(too_deep(Place { line: error.marker().line(), ..Place::FIRST }))
            }
            Err(error) => Err(Fault {
                line: error.marker().line(),
                message: format!("not valid YAML: {}", error.kind()),
            }),
        }
    }

    fn document(&mut self) -> Result<Node, Fault> {
        // These are never valid in YAML, and a terminal would act on them.
        let is_banned = |c: char| c.is_control() && !matches!(c, '\n' | '\t' | '\u{85}');
        if let Some((at, c)) =
            self.source.text.char_indices().find(|(_, c)| !self.locates && is_banned(*c))
        {
            let line = self.source.text[..at].matches('\n').count() + 1;
            let message = format!(
                "not valid YAML: it has the control character {}; remove it",
                c.escape_unicode()
            );
            return Err(Fault { line, message });
        }
        let mut root =
            Node { value: Value::Null, place: Place::FIRST, outline: None, size: 0, height: 0 };
        loop {
            match self.next()? {
                (Event::StreamEnd, _) => return Ok(root),
                (Event::StreamStart | Event::DocumentStart(..) | Event::DocumentEnd, _) => {}
                (_, place) if root.size > 0 => {
                    return Err(fault(
                        place,
                        "a second document begins here; put a --- line before it",
                    ));
                }
                (event, place) => root = self.node(event, place, 0)?,
            }
        }
    }

    fn node(&mut self, event: Event, place: Place, depth: usize) -> Result<Node, Fault> {
        let (node, anchor) = match event {
            Event::Alias(anchor) => return self.alias(anchor, place, depth),
            Event::Scalar(text, style, anchor, tag) => {
                let text = self.source.restore(text);
                let value = resolve(&text, style, tag.as_deref()).ok_or_else(|| {
                    fault(
                        place,
                        format!("Kubernetes cannot hold the number {text}; put it in quotes"),
                    )
                })?;
                (
                    Node {
                        value,
                        place,
                        outline: None,
                        size: 1 + text.len() / BYTES_PER_VALUE,
                        height: 0,
                    },
                    anchor,
                )
            }
            _ if depth >= DEPTH => return Err(too_deep(place)),
            Event::SequenceStart(_, anchor, _) => (self.sequence(place, depth, None)?, anchor),
            Event::MappingStart(_, anchor, _) => (self.mapping(place, depth)?, anchor),
            _ => return Err(fault(place, "not valid YAML: a value is missing")),
        };
        if anchor > 0 {
            self.spend(node.size, place)?;
            self.anchors.insert(anchor, node.clone());
        }
        Ok(node)
    }

    fn alias(&mut self, anchor: usize, place: Place, depth: usize) -> Result<Node, Fault> {
        let unfinished = || fault(place, "an alias refers to a value that it is inside; remove it");
        let (size, height) =
            self.anchors.get(&anchor).map(|it| (it.size, it.height)).ok_or_else(unfinished)?;
        if depth + height > DEPTH {
            return Err(too_deep(place));
        }
        self.spend(size, place)?;
        self.anchors.get(&anchor).map(|it| Node { place, ..it.clone() }).ok_or_else(unfinished)
    }

    fn spend(&mut self, size: usize, place: Place) -> Result<(), Fault> {
        let too_many = || {
            fault(
                place,
                format!(
                    "its aliases expand to more than {COPIES} values and one for each {BYTES_PER_COPY} bytes of the file; use fewer"
                ),
            )
        };
        self.allowance.0 = self.allowance.0.checked_sub(size).ok_or_else(too_many)?;
        Ok(())
    }

    /// With `before`, the items go to the sink.
    fn sequence(
        &mut self,
        place: Place,
        depth: usize,
        before: Option<&Map<String, Value>>,
    ) -> Result<Node, Fault> {
        let (mut items, mut outline, mut size, mut height) = (Vec::new(), Outline::default(), 1, 0);
        loop {
            let item = match self.next()? {
                (Event::SequenceEnd, _) => break,
                (event, place) => self.node(event, place, depth + 1)?,
            };
            (size, height) = (size + item.size, height.max(item.height));
            match (before, &mut self.items) {
                (Some(before), Some(sink)) => {
                    sink(before, item.value).map_err(|why| fault(item.place, why))?;
                }
                _ if self.locates => outline.items.push((item.place, item.outline)),
                _ => items.push(item.value),
            }
        }
        items.shrink_to_fit();
        Ok(self.collection(items.into(), outline, place, size, height))
    }

    fn mapping(&mut self, place: Place, depth: usize) -> Result<Node, Fault> {
        let (mut members, mut outline, mut size, mut height) =
            (Map::new(), Outline::default(), 1, 0);
        // Only a key that came from a merge may be written again.
        let mut merged = HashSet::new();
        loop {
            let (event, at) = self.next()?;
            let is_merge =
                matches!(&event, Event::Scalar(text, ScalarStyle::Plain, ..) if text == "<<");
            let event = match event {
                Event::Scalar(text, _, anchor, _) if self.in_functions => {
                    Event::Scalar(text, ScalarStyle::SingleQuoted, anchor, None)
                }
                event => event,
            };
            let key = match event {
                Event::MappingEnd => break,
                event => key(self.node(event, at, depth + 1)?.value)
                    .ok_or_else(|| fault(at, "not valid YAML: a key must be text"))?,
            };
            let around = self.in_functions;
            self.in_functions |= depth == 0 && key == "functions";
            let value = match self.next()? {
                (Event::SequenceStart(..), place)
                    if self.items.is_some() && depth == 0 && key == "items" =>
                {
                    self.sequence(place, 1, Some(&members))?
                }
                (event, place) => self.node(event, place, depth + 1)?,
            };
            self.in_functions = around;
            (size, height) =
                (size + value.size + key.len() / BYTES_PER_VALUE, height.max(value.height));
            if self.locates {
                locate(&mut outline, (!is_merge).then_some(key), at, value);
            } else if is_merge {
                for (key, value) in merge(value.value).ok_or_else(|| {
                    fault(at, "not valid YAML: << needs a mapping, or a list of them")
                })? {
                    if members.insert(key.clone(), value).is_none() {
                        merged.insert(key);
                    }
                }
            } else if members.contains_key(&key) && !merged.remove(&key) {
                return Err(fault(
                    at,
                    format!(
                        "duplicate key {key:?}; Kubernetes would keep only the last, so remove or join them"
                    ),
                ));
            } else {
                members.insert(key, value.value);
            }
        }
        Ok(self.collection(members.into(), outline, place, size, height))
    }

    fn collection(
        &self,
        value: Value,
        outline: Outline,
        place: Place,
        size: usize,
        height: usize,
    ) -> Node {
        let outline = self.locates.then(|| Arc::new(outline));
        Node { value, place: Place { end: None, ..place }, outline, size, height: height + 1 }
    }
}

fn too_deep(place: Place) -> Fault {
    fault(place, format!("it is nested more than {DEPTH} deep, which no manifest needs"))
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
fn locate(outline: &mut Outline, key: Option<String>, at: Place, value: Node) {
    if let Some(key) = key {
        outline.members.insert(key, (at.with(value.place), value.outline));
    } else if let Some(source) = value.outline {
        let listed = source.items.iter().rev().filter_map(|(_, it)| it.as_ref());
        outline.members.extend(listed.chain([&source]).flat_map(|it| it.members.clone()));
    }
}
