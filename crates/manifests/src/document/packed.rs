//! A document that is kept as JSON text, which takes a tenth of the memory that its values would.

use std::sync::Arc;

use serde_json::Value;

use super::{Document, Origin, dialect};
use crate::Diagnostic;

pub(crate) struct Packed {
    origin: Origin,
    /// The document without the items of a list.
    rest: Box<str>,
    items: Vec<Box<str>>,
}

fn pack(value: &Value) -> Box<str> {
    value.to_string().into()
}

fn unpack(json: &str) -> Value {
    serde_json::from_str(json).unwrap_or_default()
}

impl Packed {
    /// Gives `None` for an empty document.
    pub(super) fn parse(
        origin: Origin,
        budget: &mut berth_yaml::AliasBudget,
    ) -> Result<Option<Self>, Diagnostic> {
        let (text, mut items) = (origin.text(), Vec::new());
        let parsed = berth_yaml::value_with_items(text, budget, dialect(text), |item| {
            items.push(pack(&item.value));
        });
        let mut rest = parsed.map_err(|error| origin.unparsable(&error))?;
        let is_list = rest["kind"].as_str().is_some_and(|it| it.ends_with("List"));
        if !is_list && !items.is_empty() {
            rest["items"] = items.drain(..).map(|it| unpack(&it)).collect();
        }
        Ok((!rest.is_null()).then(|| Self { origin, rest: pack(&rest), items }))
    }

    /// Whether it is of the same file as another.
    pub(crate) fn is_beside(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.origin.file, &other.origin.file)
    }

    /// The path of the kustomization that it was built from, if it was.
    pub(crate) fn kustomization(&self) -> Option<&str> {
        self.origin.file.kustomization.as_deref()
    }

    /// The document or, of a list, one with each item alone.
    pub(crate) fn pieces(&self) -> impl Iterator<Item = Document> {
        let rest = unpack(&self.rest);
        (0..self.items.len().max(1)).map(move |first_item| {
            let mut value = rest.clone();
            if let Some(item) = self.items.get(first_item) {
                value["items"] = vec![unpack(item)].into();
            }
            Document { origin: self.origin.clone(), value, first_item }
        })
    }
}
