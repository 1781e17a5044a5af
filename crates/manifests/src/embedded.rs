//! Documents inside a ConfigMap's entries.

use berth_engine::{configuration::KIND, field_path::FieldPath};
use serde_json::Value;

use crate::{Diagnostic, Document, Documents, Object, reader::outline::Place};

/// A value, and the way to its lines: a whole object, or what one of its entries holds.
pub(crate) struct Content<'a> {
    pub(crate) object: Object<'a>,
    entry: Option<(&'a str, Document)>,
}

impl<'a> Content<'a> {
    pub(crate) fn whole(object: &Object<'a>) -> Self {
        Self { object: object.clone(), entry: None }
    }

    /// Parses one entry of a ConfigMap.
    pub(crate) fn entry(object: &Object<'a>, key: &'a str, text: &str) -> Result<Self, String> {
        Ok(Self { object: object.clone(), entry: Some((key, Documents::parse("", text).only()?)) })
    }

    /// The entry's key, if it is one.
    pub(crate) fn key(&self) -> Option<&'a str> {
        self.entry.as_ref().map(|(key, _)| *key)
    }

    pub(crate) fn value(&self) -> &Value {
        self.entry.as_ref().map_or(self.object.value, |(_, document)| document.value())
    }

    /// The place in the file. Only a literal block keeps an entry's lines apart.
    pub(crate) fn place(&self, path: &FieldPath) -> Place {
        let Object { document, path: at, .. } = &self.object;
        let Some((key, inner)) = &self.entry else { return document.place(&at.join(path)) };
        let outer = document.place(&at.key("data").key(key));
        let indicator =
            document.line(outer.line).split_once(':').map(|(_, rest)| rest.trim_start());
        if !indicator.is_some_and(|it| it.starts_with('|')) {
            return outer;
        }
        let place = inner.place(path);
        let line = outer.line + place.line;
        let indent = document.line(line).len().saturating_sub(inner.line(place.line).len());
        Place { line, start: place.start + indent, end: place.end.map(|it| it + indent) }
    }

    pub(crate) fn say(&self, path: &FieldPath, message: impl std::fmt::Display) -> Diagnostic {
        let (file, line) = (self.object.document.file().to_owned(), Some(self.place(path).line));
        Diagnostic { file, line, message: self.object.about(message) }
    }
}

/// A ConfigMap's entries. Any other object has none.
pub(crate) fn entries<'a>(
    object: &Object<'a>,
) -> impl Iterator<Item = (&'a str, &'a str)> + use<'a> {
    let data = object.value["data"]
        .as_object()
        .filter(|_| (object.group(), object.kind) == ("", "ConfigMap"));
    data.into_iter().flatten().filter_map(|(key, text)| Some((key.as_str(), text.as_str()?)))
}

/// Whether an entry, which may not parse, is meant as a scheduler's configuration.
pub(crate) fn is_for_scheduler(key: &str, text: &str) -> bool {
    let is_kind = |line: &str| {
        line.strip_prefix("kind:").is_some_and(|it| it.trim().trim_matches(['"', '\'']) == KIND)
    };
    key == "policy.cfg" || text.lines().any(is_kind)
}

/// The scheduler configurations that an object is, or holds.
pub(crate) fn scheduler_configurations<'a>(object: &Object<'a>) -> Vec<Content<'a>> {
    const LISTS: [&str; 3] = ["predicates", "priorities", "extenders"];
    const SETTINGS: [&str; 4] =
        ["apiVersion", "kind", "hardPodAffinitySymmetricWeight", "alwaysCheckAllPredicates"];
    let is_one = |it: &Content| {
        let (value, version) = (it.value(), it.value()["apiVersion"].as_str().unwrap_or("v1"));
        // Many other programs have a kind called Policy.
        let has_its_keys = LISTS.iter().any(|key| value.get(key).is_some())
            || value
                .as_object()
                .is_some_and(|it| it.keys().all(|key| SETTINGS.contains(&key.as_str())));
        let is_policy =
            value["kind"] == "Policy" || value["kind"].is_null() && !value["predicates"].is_null();
        value["kind"] == KIND
            || version.starts_with("kubescheduler.config.")
            || version == "v1" && is_policy && has_its_keys
    };
    let words = [KIND, "kubescheduler.config.", "Policy", "predicates"];
    let likely = entries(object).filter(|(_, text)| words.iter().any(|it| text.contains(it)));
    let held = likely.filter_map(|(key, text)| Content::entry(object, key, text).ok());
    [Content::whole(object)].into_iter().chain(held).filter(is_one).collect()
}
