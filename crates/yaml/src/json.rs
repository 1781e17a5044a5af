//! JSON, held to the same rules as YAML.

use std::fmt;

use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value, value::RawValue};

use crate::{Item, ItemSink, limits::DEPTH, scalar};

/// Gives `None` for text that is not JSON, repeats a key or is too deep.
pub(crate) fn value(text: &str) -> Option<Value> {
    value_inside(0, text)
}

fn value_inside(depth: usize, text: &str) -> Option<Value> {
    let mut json = serde_json::Deserializer::from_str(text);
    let value = Inside(depth).deserialize(&mut json).ok()?;
    json.end().is_ok().then_some(value)
}

/// The same, but the document's `items` go to `sink`, which gets none unless all are valid.
pub(crate) fn value_with_items(text: &str, sink: ItemSink) -> Option<Value> {
    #[derive(Deserialize)]
    struct List<'a> {
        #[serde(borrow)]
        items: &'a RawValue,
    }
    let list =
        serde_json::from_str::<List>(text).ok().filter(|_| text.trim_start().starts_with('{'));
    let Some(list) = list.map(|it| it.items.get()).filter(|it| it.starts_with('[')) else {
        return value(text);
    };
    let offset = |part: &str| part.as_ptr().addr() - text.as_ptr().addr();
    let rest = value(&[&text[..offset(list)], "[]", &text[offset(list) + list.len()..]].concat())?;
    let items: Vec<&RawValue> = serde_json::from_str(list).ok()?;
    items.iter().try_for_each(|it| value_inside(2, it.get()).map(drop))?;
    let (mut line, mut counted) = (1, 0);
    for item in items.into_iter().map(RawValue::get) {
        line += text[counted..offset(item)].matches('\n').count();
        counted = offset(item);
        sink(Item { value: value_inside(2, item)?, line, list: rest.as_object()? });
    }
    Some(rest)
}

/// A value within this many collections.
#[derive(Clone, Copy)]
struct Inside(usize);

impl Inside {
    fn deeper<E: Error>(self) -> Result<Self, E> {
        (self.0 < DEPTH).then_some(Self(self.0 + 1)).ok_or_else(|| E::custom("too deep"))
    }
}

impl<'de> DeserializeSeed<'de> for Inside {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        deserializer.deserialize_any(self)
    }
}

macro_rules! as_they_are {
    ($($visit:ident($type:ty)),*) => {$(
        fn $visit<E>(self, value: $type) -> Result<Value, E> {
            Ok(value.into())
        }
    )*};
}

impl<'de> Visitor<'de> for Inside {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    as_they_are!(visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_str(&str));

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        Ok(scalar::float(value))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        let inside = self.deeper()?;
        let mut all = std::iter::from_fn(|| items.next_element_seed(inside).transpose())
            .collect::<Result<Vec<_>, _>>()?;
        all.shrink_to_fit();
        Ok(all.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Value, A::Error> {
        let inside = self.deeper()?;
        let mut all = Map::new();
        while let Some(key) = members.next_key()? {
            if all.insert(key, members.next_value_seed(inside)?).is_some() {
                return Err(A::Error::custom("a repeated key"));
            }
        }
        Ok(all.into())
    }
}
