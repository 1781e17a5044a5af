//! Finding the line that a field is on.
//!
//! Positions are needed only for messages, so a document is parsed for them only then.

use std::fmt;

use berth_engine::field_path::{FieldPath, Step};
use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, SeqAccess, Visitor},
};
use serde_saphyr::Spanned;

/// The line of `path` in a document, or of the nearest thing around it that exists.
pub(crate) fn line_of(text: &str, path: &FieldPath) -> usize {
    let Ok(root) =
        serde_saphyr::from_str_with_options::<Spanned<Outline>>(text, crate::document::options())
    else {
        return 1;
    };
    let (mut line, mut outline) = (root.referenced.line(), &root.value);
    for step in path.steps() {
        let Some(child) = outline.0.iter().find(|child| child.step == *step) else { break };
        (line, outline) = (child.line, &child.outline);
    }
    usize::try_from(line).unwrap_or(1).max(1)
}

/// A value's members or items, without their contents.
#[derive(Default)]
struct Outline(Vec<Child>);

struct Child {
    step: Step,
    line: u64,
    outline: Outline,
}

impl<'de> Deserialize<'de> for Outline {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

macro_rules! scalars {
    ($($visit:ident($($type:ty)?)),*) => {$(
        fn $visit<E>(self $(, _: $type)?) -> Result<Self, E> {
            Ok(self)
        }
    )*};
}

impl<'de> Visitor<'de> for Outline {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    scalars!(
        visit_unit(),
        visit_none(),
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64),
        visit_str(&str)
    );

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Self, A::Error> {
        while let Some(item) = items.next_element::<Spanned<Self>>()? {
            let step = Step::Index(self.0.len());
            self.0.push(Child { step, line: item.referenced.line(), outline: item.value });
        }
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut members: A) -> Result<Self, A::Error> {
        while let Some((key, outline)) = members.next_entry::<Spanned<String>, Self>()? {
            self.0.push(Child { step: Step::Key(key.value), line: key.referenced.line(), outline });
        }
        Ok(self)
    }
}
