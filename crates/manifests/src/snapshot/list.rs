//! One document of a snapshot: a list with its items, or any other object.

use std::collections::BTreeMap;

use berth_core::model::{kind::Kind, listing::Coverage};
use berth_simulator::snapshot::{LoadError, Loader};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Map, Value};

use super::{Error, Found, GAPS_KEY, KINDS_KEY, ONE_NAMESPACE, RELEASE_KEY, VERSION, VERSION_KEY};
use crate::input::is_foreign;

/// A list's items that wait for its kind, which tools that sort keys put after them.
#[derive(Default)]
pub(super) struct Items(Vec<Vec<u8>>);

impl Items {
    /// Loads the item that `json` begins with, and gives its length.
    pub(super) fn add(
        &mut self,
        json: &[u8],
        list: &Map<String, Value>,
        loader: &mut Loader,
    ) -> Result<usize, LoadError> {
        match loader.add(json, item_type(list)) {
            Err(LoadError::Nameless) => {
                let (item, length) = first_value::<Option<IgnoredAny>>(json)?;
                match item {
                    Some(_) if list.contains_key("kind") && list.contains_key("apiVersion") => {
                        return Err(LoadError::Nameless);
                    }
                    Some(_) => self.0.push(json[..length].to_vec()),
                    None => {}
                }
                Ok(length)
            }
            outcome => outcome,
        }
    }

    /// Loads what is left of a document: a list without its items, or any other object.
    pub(super) fn finish(
        self,
        members: Map<String, Value>,
        loader: &mut Loader,
        found: &mut Found,
    ) -> Result<(), Error> {
        let is_typed = members
            .get("kind")
            .is_some_and(|kind| members.contains_key("apiVersion") || kind == "List");
        if members.get("kind").is_some_and(|kind| kind == "Status") {
            cover_refusal(&members, loader);
            found.has_foreign = true;
            return Ok(());
        }
        if !is_typed
            && !members.contains_key("items")
            && !members.contains_key(VERSION_KEY)
            && is_foreign(&members.clone().into())
        {
            found.has_foreign = true;
            return Ok(());
        }
        found.has_objects = true;
        check_version(&members)?;
        cover(&members, loader)?;
        for item in self.0 {
            loader.add(&item, item_type(&members))?;
        }
        match (members.contains_key("items"), members.get("kind").and_then(Value::as_str)) {
            (_, Some(kind)) if kind.ends_with("List") => Ok(()),
            (true, Some(_)) => Err(Error::NotAList),
            (true, None) => Err(Error::ItemsWithoutKind),
            _ => Ok(loader.add(Value::Object(members).to_string().as_bytes(), None).map(drop)?),
        }
    }
}

/// The value that `json` begins with, and its length.
pub(super) fn first_value<'a, T: Deserialize<'a>>(json: &'a [u8]) -> Result<(T, usize), LoadError> {
    let mut values = serde_json::Deserializer::from_slice(json).into_iter();
    let value =
        values.next().ok_or(LoadError::Incomplete)?.map_err(|it| LoadError::new(None, &it))?;
    Ok((value, values.byte_offset()))
}

pub(super) fn check_version(list: &Map<String, Value>) -> Result<(), Error> {
    match list.get(VERSION_KEY) {
        Some(version) if !version.is_number() => Err(Error::VersionNotANumber),
        Some(version) if !matches!(version.as_u64(), Some(1..=VERSION)) => {
            Err(Error::OtherVersion(version.clone()))
        }
        _ => Ok(()),
    }
}

/// The `apiVersion` and `kind` of the items of a list such as a `PodList`.
fn item_type(list: &Map<String, Value>) -> Option<(&str, &str)> {
    let kind = list.get("kind")?.as_str()?.strip_suffix("List").filter(|it| !it.is_empty())?;
    Some((list.get("apiVersion")?.as_str()?, kind))
}

/// Records the refusal that a tool has saved in place of a list.
fn cover_refusal(status: &Map<String, Value>, loader: &mut Loader) {
    let resource = status.get("details").and_then(|it| it["kind"].as_str());
    if let Some(kind) = Kind::ALL.iter().find(|it| resource == Some(it.plural())) {
        let why = format!("whoever wrote the snapshot was refused a list of {}", kind.plural());
        loader.cover(*kind, Coverage::failed(why));
    }
}

/// Records what a list says about the kinds that it covers.
fn cover(list: &Map<String, Value>, loader: &mut Loader) -> Result<(), Error> {
    if let Some(version) = list.get(VERSION_KEY).and_then(Value::as_u64) {
        // That member comes last, and YAML that is cut short is often valid still.
        list.get(KINDS_KEY).ok_or(Error::Truncated)?;
        loader
            .mark_redacted(version, list.get(RELEASE_KEY).and_then(|it| it.as_str()?.parse().ok()));
    }
    let named = |name: &str| Kind::ALL.iter().copied().find(|it| it.name() == name);
    let whole = list.get(KINDS_KEY).and_then(Value::as_array).into_iter().flatten();
    let whole = whole.filter_map(|name| named(name.as_str()?));
    let of_items = item_type(list).and_then(|(api_version, kind)| Kind::of(api_version, kind));
    whole.for_each(|kind| loader.cover(kind, Coverage::Whole));
    if let Some(kind) = of_items {
        loader.end_list(kind);
    }
    let gaps = list.get(GAPS_KEY).and_then(|it| BTreeMap::<String, String>::deserialize(it).ok());
    for (name, why) in gaps.into_iter().flatten() {
        let Some(kind) = named(&name) else { continue };
        let was_asked_for = why.starts_with(ONE_NAMESPACE);
        let coverage = if was_asked_for { Coverage::Partial(why) } else { Coverage::failed(why) };
        loader.cover(kind, coverage);
    }
    Ok(())
}
