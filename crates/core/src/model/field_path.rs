//! The way to a field within an object, and mistakes found there.

use std::fmt;

use serde::Deserialize;
use serde_json::Value;
use serde_path_to_error::Segment;

/// A path such as `spec.tolerations[2].effect`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FieldPath(Vec<PathSegment>);

/// One step of a [`FieldPath`].
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum PathSegment {
    /// Into an object.
    Key(String),
    /// Into a list.
    Index(usize),
}

impl FieldPath {
    /// The path through these members.
    pub fn of(keys: &[&str]) -> Self {
        keys.iter().map(|&key| PathSegment::Key(key.to_owned())).collect()
    }

    /// The path to a member of the object at this path.
    #[must_use]
    pub fn key(&self, key: &str) -> Self {
        self.steps().iter().cloned().chain([PathSegment::Key(key.to_owned())]).collect()
    }

    /// The path to an item of the list at this path.
    #[must_use]
    pub fn index(&self, index: usize) -> Self {
        self.steps().iter().cloned().chain([PathSegment::Index(index)]).collect()
    }

    /// This path, continued by another.
    #[must_use]
    pub fn join(&self, rest: &Self) -> Self {
        self.steps().iter().chain(rest.steps()).cloned().collect()
    }

    /// The value at this path within `root`. A missing one is null.
    pub fn find<'a>(&self, root: &'a Value) -> &'a Value {
        self.along(root).last().unwrap_or(root)
    }

    /// The value after each step from `root`. A missing one is null.
    pub fn along<'a>(&self, root: &'a Value) -> impl Iterator<Item = &'a Value> {
        self.0.iter().scan(root, |value, step| {
            *value = match step {
                PathSegment::Key(key) => &value[key],
                PathSegment::Index(index) => &value[index],
            };
            Some(*value)
        })
    }

    /// The value at this path within `root`, if it is there, to be changed.
    pub fn find_mut<'a>(&self, root: &'a mut Value) -> Option<&'a mut Value> {
        self.0.iter().try_fold(root, |value, step| match step {
            PathSegment::Key(key) => value.get_mut(key),
            PathSegment::Index(index) => value.get_mut(index),
        })
    }

    /// The steps, outermost first.
    pub fn steps(&self) -> &[PathSegment] {
        &self.0
    }
}

impl FromIterator<PathSegment> for FieldPath {
    fn from_iter<I: IntoIterator<Item = PathSegment>>(steps: I) -> Self {
        Self(steps.into_iter().collect())
    }
}

impl fmt::Display for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (position, step) in self.0.iter().enumerate() {
            match step {
                PathSegment::Index(index) => write!(f, "[{index}]")?,
                PathSegment::Key(key) if !key.chars().all(char::is_alphanumeric) => {
                    write!(f, "[{key:?}]")?;
                }
                PathSegment::Key(key) if position == 0 => f.write_str(key)?,
                PathSegment::Key(key) => write!(f, ".{key}")?,
            }
        }
        Ok(())
    }
}

/// A mistake in one field.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{path}{}{message}", if path.steps().is_empty() { "" } else { ": " })]
pub struct Problem {
    /// The field.
    pub path: FieldPath,
    /// What is wrong with it.
    pub message: String,
    /// What sort of mistake it is.
    pub kind: ProblemKind,
}

/// The sorts of mistake that are treated differently.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProblemKind {
    /// The schema has no such field.
    UnknownField,
    /// A required field is absent.
    MissingField,
    /// Any other.
    Invalid,
}

impl Problem {
    /// A field with an invalid value.
    pub fn new(path: FieldPath, message: String) -> Self {
        Self { path, message, kind: ProblemKind::Invalid }
    }
}

/// Decodes the value found at `at`, and on failure says which field is at fault.
pub fn decode<'de, T: Deserialize<'de>>(value: &'de Value, at: &FieldPath) -> Result<T, Problem> {
    serde_path_to_error::deserialize(value).map_err(|error| {
        let steps = error.path().iter().filter_map(|segment| match segment {
            Segment::Seq { index } => Some(PathSegment::Index(*index)),
            Segment::Map { key } => Some(PathSegment::Key(key.clone())),
            Segment::Enum { .. } | Segment::Unknown => None,
        });
        let mut message = error.inner().to_string();
        // YAML reads an unquoted 600 or yes as a number or a boolean.
        let is_scalar = message.contains("integer `") || message.contains("boolean `");
        if is_scalar && message.ends_with("expected a string") {
            message.push_str("; put the value in quotes");
        }
        // serde has no more than its wording to tell these by.
        let kind = if message.starts_with("missing field") {
            ProblemKind::MissingField
        } else {
            ProblemKind::Invalid
        };
        Problem { path: at.join(&steps.collect()), message, kind }
    })
}
