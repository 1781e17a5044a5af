//! Objects that are defined more than once.

use std::{
    collections::{HashMap, hash_map::Entry},
    hash::{BuildHasher, RandomState},
};

use berth_core::model::field_path::FieldPath;

use super::Identity;
use crate::{Diagnostic, Document, Object};

/// The objects that have been seen, each with a hash of its content and whatever `T` is.
pub(crate) struct Definitions<T> {
    seen: HashMap<Identity, (u64, T)>,
    hasher: RandomState,
}

impl<T> Definitions<T> {
    pub(crate) fn new() -> Self {
        Self { seen: HashMap::new(), hasher: RandomState::new() }
    }

    /// Records an object. If it has been defined before, gives that one's `T`, and whether the two differ.
    pub(crate) fn add(
        &mut self,
        object: &Object,
        default_namespace: &str,
        own: T,
    ) -> Option<(&T, bool)> {
        let key = object.identity(default_namespace)?;
        let hash = self.hasher.hash_one(object.applied(object.scope(default_namespace)));
        match self.seen.entry(key) {
            Entry::Occupied(entry) => {
                let (earlier_hash, earlier) = entry.into_mut();
                Some((earlier, *earlier_hash != hash))
            }
            Entry::Vacant(entry) => {
                entry.insert((hash, own));
                None
            }
        }
    }
}

/// A later definition of an object.
#[derive(Debug)]
pub struct Duplicate {
    /// Where both are, and what to do.
    pub diagnostic: Diagnostic,
    /// Whether it says anything other than the first does.
    pub differs: bool,
}

/// Every definition of an object but its first.
pub fn duplicates<'a>(documents: &'a [Document], default_namespace: &str) -> Vec<Duplicate> {
    let (mut definitions, at) = (Definitions::new(), FieldPath::of(&["metadata", "name"]));
    let duplicate = |object: Object<'a>| {
        let (first, differs) = definitions.add(&object, default_namespace, object.clone())?;
        let Diagnostic { file, line, .. } = first.say(&at, "");
        let place = format!("{file}:{}", line.unwrap_or(1));
        let message = if differs {
            format!(
                "is defined differently at {place}; remove one or, if these are patches or overlays, pass the folder of one kustomization"
            )
        } else {
            format!("is defined the same at {place}; remove one")
        };
        Some(Duplicate { diagnostic: object.say(&at, message), differs })
    };
    documents.iter().flat_map(Document::objects).filter_map(duplicate).collect()
}
