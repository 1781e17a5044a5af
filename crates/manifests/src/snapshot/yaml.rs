//! YAML, which is so slow to parse that one thread does nothing else.

use std::{mem::take, sync::mpsc, thread};

use berth_simulator::snapshot::{LoadError, Loader};
use berth_yaml::{AliasBudget, Dialect};
use serde_json::{Map, Value};

use super::{
    Error, Found,
    list::{Items, check_version},
};

/// How many objects the parser may be ahead by.
const QUEUE: usize = 256;

enum Parsed {
    /// The members of a list, before its first item.
    List(Map<String, Value>),
    Item(Value),
    /// A document, without its items.
    End(Value),
    Failed(Error),
}

/// Loads every document. An error comes with its line.
pub(super) fn load(
    text: &str,
    loader: &mut Loader,
    found: &mut Found,
) -> Result<(), (usize, Error)> {
    thread::scope(|scope| {
        let (sender, receiver) = mpsc::sync_channel(QUEUE);
        scope.spawn(move || parse(text, |line, parsed| sender.send((line, parsed)).is_ok()));
        let (mut list, mut items) = (Map::new(), Items::default());
        let mut load = |parsed| match parsed {
            Parsed::List(members) => {
                list = members;
                check_version(&list)
            }
            Parsed::Item(item) => {
                let json = serde_json::to_vec(&item).map_err(|it| LoadError::new(None, &it))?;
                Ok(items.add(&json, &list, loader).map(drop)?)
            }
            Parsed::End(Value::Object(members)) => take(&mut items).finish(members, loader, found),
            Parsed::End(other) => {
                found.has_foreign |= !other.is_null();
                Ok(())
            }
            Parsed::Failed(error) => Err(error),
        };
        receiver
            .into_iter()
            .try_for_each(|(line, parsed)| load(parsed).map_err(|error| (line, error)))
    })
}

/// Sends all that it parses, each with its line, until `send` says that no more is wanted.
fn parse(text: &str, send: impl Fn(usize, Parsed) -> bool) {
    let mut budget = AliasBudget::for_file(text);
    for part in berth_yaml::documents(text) {
        let mut is_first = true;
        let document = berth_yaml::value_with_items(
            &text[part.bytes],
            &mut budget,
            Dialect::default(),
            |item| {
                let line = part.offset + item.line;
                if take(&mut is_first) {
                    send(line, Parsed::List(item.list.clone()));
                }
                send(line, Parsed::Item(item.value));
            },
        );
        let (line, parsed) = match document {
            Ok(value) => (1, Parsed::End(value)),
            Err(error) => (error.line, Parsed::Failed(error.kind.into())),
        };
        if !send(part.offset + line, parsed) {
            return;
        }
    }
}
