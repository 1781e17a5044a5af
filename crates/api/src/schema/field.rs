//! Laying rules over a generated schema.

use serde_json::{Value, json};

use super::{NAME, label_key, limits};

/// A place in a schema. One that does not exist is a mistake in the rules, which the tests catch.
pub(super) struct Field<'a>(pub(super) Option<&'a mut Value>);

impl<'a> Field<'a> {
    pub(super) fn child(self, key: &str) -> Field<'a> {
        let child = self.0.and_then(|schema| schema.get_mut(key));
        debug_assert!(child.is_some(), "the schema has no {key} here");
        Field(child)
    }

    pub(super) fn get(&mut self, property: &str) -> Field<'_> {
        Field(self.0.as_deref_mut()).child("properties").child(property)
    }

    pub(super) fn items(mut self, at_most: usize) -> Field<'a> {
        self.set("maxItems", at_most);
        self.child("items")
    }

    pub(super) fn values(mut self) -> Field<'a> {
        self.set("maxProperties", limits::ENTRIES);
        self.child("additionalProperties")
    }

    pub(super) fn set(&mut self, keyword: &str, value: impl Into<Value>) -> &mut Self {
        if let Some(Value::Object(schema)) = &mut self.0 {
            schema.insert(keyword.to_owned(), value.into());
        }
        self
    }

    pub(super) fn one_of(&mut self, values: &[&str]) {
        self.set("enum", values);
    }

    pub(super) fn matching(&mut self, pattern: &str, max_length: usize) -> &mut Self {
        self.set("pattern", pattern).set("maxLength", max_length)
    }

    pub(super) fn label_key(&mut self) {
        self.matching(&format!("^{}$", label_key()), 317);
    }

    pub(super) fn label_value(&mut self) {
        self.matching(&format!("^({NAME})?$"), 63);
    }

    pub(super) fn rule(&mut self, rule: &str, message: &str) {
        self.validate(json!({"rule": rule, "message": message}));
    }

    /// Adds a rule whose failure is reported on the child at `path`.
    pub(super) fn rule_on(&mut self, path: &str, rule: &str, message: &str) {
        self.validate(json!({"rule": rule, "message": message, "fieldPath": path}));
    }

    pub(super) fn validate(&mut self, validation: Value) {
        if let Some(Value::Object(schema)) = &mut self.0
            && let Value::Array(all) = schema.entry("x-kubernetes-validations").or_insert(json!([]))
        {
            all.push(validation);
        }
    }
}
