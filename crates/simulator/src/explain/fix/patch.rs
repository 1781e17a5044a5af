//! The difference between two specs, as a strategic merge patch.

use berth_core::model::field_path::{FieldPath, PathSegment};
use serde_json::{Map, Value, json};

use crate::snapshot::WrittenSpec;

/// The lists that Kubernetes merges item by item, each with the key that tells its items apart.
const MERGED: [(&str, &str); 4] = [
    ("containers", "name"),
    ("initContainers", "name"),
    ("ports", "containerPort"),
    ("topologySpreadConstraints", "topologyKey"),
];

/// Whether a patch has a list that a plain JSON merge patch, which is all that a custom kind takes,
/// would put in place of the whole list.
pub(super) fn merges_lists(patch: &Value) -> bool {
    let mut members = patch.as_object().into_iter().flatten();
    members.any(|(key, value)| MERGED.iter().any(|it| it.0 == key) || merges_lists(value))
}

/// The patch for an object whose pod template is to change. If that is in a list, it is the patch
/// for the template alone.
pub(super) fn between(
    template: &FieldPath,
    before: &WrittenSpec,
    after: &WrittenSpec,
    unpins: bool,
) -> Value {
    let mut spec = difference("", &written(before), &written(after)).unwrap_or(json!({}));
    if unpins {
        spec["nodeName"] = Value::Null;
    }
    let patch = json!({"spec": spec});
    let nested = template.steps().iter().try_rfold(patch.clone(), |inner, step| match step {
        PathSegment::Key(key) => Some(json!({key: inner})),
        PathSegment::Index(_) => None,
    });
    nested.unwrap_or(patch)
}

fn written(draft: &WrittenSpec) -> Value {
    let mut whole = json!(draft.placement);
    overlay(&mut whole, json!(draft.rest));
    whole
}

fn overlay(base: &mut Value, extra: Value) {
    match (base, extra) {
        (Value::Object(base), Value::Object(extra)) => {
            for (key, value) in extra.into_iter().filter(|(_, it)| !it.is_null()) {
                overlay(base.entry(key).or_insert(Value::Null), value);
            }
        }
        (Value::Array(base), Value::Array(extra)) => {
            base.iter_mut().zip(extra).for_each(|(a, b)| overlay(a, b));
        }
        (base, extra) => *base = extra,
    }
}

fn difference(name: &str, before: &Value, after: &Value) -> Option<Value> {
    if before == after {
        return None;
    }
    let key = MERGED.iter().find(|(list, _)| *list == name).map(|(_, key)| *key);
    Some(match (before, after, key) {
        (Value::Object(old), Value::Object(new), _) => {
            let keys = old.keys().chain(new.keys().filter(|it| !old.contains_key(*it)));
            let changed =
                keys.filter_map(|it| Some((it.clone(), difference(it, &before[it], &after[it])?)));
            Value::Object(changed.collect())
        }
        (Value::Array(old), Value::Array(new), Some(key)) => {
            let is_ambiguous =
                |item: &Value| new.iter().filter(|it| it[key] == item[key]).count() > 1;
            if new.iter().any(is_ambiguous) {
                return Some(
                    new.iter().map(tidied).chain([json!({"$patch": "replace"})]).collect(),
                );
            }
            let item = |(old, new): (&Value, &Value)| {
                let mut members = Map::from_iter([(key.to_owned(), new[key].clone())]);
                members.extend(difference("", old, new)?.as_object()?.clone());
                Some(Value::Object(members))
            };
            old.iter().zip(new).filter_map(item).collect()
        }
        _ => tidied(after),
    })
}

/// A value without its nulls, and with members in the order that people write them.
pub(super) fn tidied(value: &Value) -> Value {
    const FIRST: [&str; 4] = ["key", "operator", "value", "values"];
    match value {
        Value::Array(items) => items.iter().map(tidied).collect(),
        Value::Object(members) => {
            let mut members: Vec<_> = members.iter().filter(|(_, it)| !it.is_null()).collect();
            members.sort_by_key(|(key, _)| {
                FIRST.iter().position(|it| it == key).unwrap_or(FIRST.len())
            });
            members.into_iter().map(|(key, it)| (key.clone(), tidied(it))).collect()
        }
        other => other.clone(),
    }
}
