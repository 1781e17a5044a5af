//! Snapshots in files: what `berth snapshot` or `kubectl get -o json|yaml` wrote.
//!
//! Both are decoded one object at a time. JSON is also read that way, so it may be far larger than
//! memory.

use std::{
    collections::BTreeMap,
    io::{self, Read},
    path::Path,
};

use berth_core::model::{kind::Kind, listing::Coverage};
use berth_simulator::snapshot::{LoadError, Loader};
use berth_yaml::{AliasBudget, Dialect, files};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Map, Value};

use crate::{Diagnostic, input::is_foreign};

/// The version of the layout that `berth snapshot` writes.
pub const VERSION: u64 = 2;

/// The member that holds the cluster's version, from version 2 of the layout.
pub const RELEASE_KEY: &str = "kubernetesVersion";

/// The member that holds [`VERSION`], and marks a list as Berth's.
pub const VERSION_KEY: &str = "snapshotVersion";

/// The member that lists the kinds that were read in full.
pub const KINDS_KEY: &str = "kinds";

/// The member that says why each other kind was not.
pub const GAPS_KEY: &str = "gaps";

/// Begins the reason for a gap that `berth snapshot -n` was asked to leave. Any other is a failure.
pub const ONE_NAMESPACE: &str = "the snapshot is of namespace";

/// How much is read at a time.
const CHUNK: u64 = 1 << 20;

/// What `kubectl cluster-info dump` prints around each container's log.
const LOG_START: &str = "==== START logs for ";
const LOG_END: &[u8] = b"==== END logs for ";

/// Enough to tell JSON from YAML.
const LOOKAHEAD: usize = 4096;

/// Far more than any one object can be.
const LARGEST_OBJECT: usize = 256 << 20;

/// Why a snapshot cannot be loaded.
#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("cannot be read: {0}")]
    Unreadable(#[from] files::Error),
    #[error(transparent)]
    Yaml(#[from] berth_yaml::ErrorKind),
    #[error(transparent)]
    Object(#[from] LoadError),
    #[error("not valid JSON: expected `{0}`")]
    Expected(char),
    #[error("not valid JSON: a key must be a string")]
    KeyNotText,
    #[error(
        "this is kubectl cluster-info dump -o yaml, with its logs; write it again with --output-directory, or without -o"
    )]
    YamlDump,
    #[error("it is empty; write it again with berth snapshot")]
    Empty,
    #[error("it was cut short; write it again with berth snapshot")]
    Truncated,
    #[error("it has items but no kind, so it may have been cut short; write it again")]
    ItemsWithoutKind,
    #[error("it has items, so its kind must be List")]
    NotAList,
    #[error("{VERSION_KEY} is {0}, but this Berth reads only 1 to {VERSION}; upgrade Berth")]
    OtherVersion(Value),
    #[error("{VERSION_KEY} must be a number, without quotes")]
    VersionNotANumber,
}

/// Loads a file, a directory of them, or `-` for standard input. Gives the names of the files that
/// hold something other than Kubernetes objects, as a support bundle's do.
pub fn read(path: &Path, loader: &mut Loader) -> Result<Vec<String>, Diagnostic> {
    let paths = files::expand(path).map_err(|error| Diagnostic::unreadable(path, &error))?;
    let (mut others, is_folder) = (Vec::new(), path.is_dir());
    for path in paths {
        let (mut found, file) = (Found::default(), files::name(&path));
        let outcome = read_file(&path, loader, &mut found);
        if is_folder && !found.has_objects && (outcome.is_ok() || !found.may_have_objects) {
            others.push(file);
            continue;
        }
        let error = |line, error: Error| Diagnostic {
            file: file.clone(),
            line,
            message: error.to_string(),
        };
        outcome.map_err(|(line, why)| error(line, why))?;
        match (found.has_objects, found.has_foreign) {
            (true, true) => others.push(file),
            (true, false) => {}
            (false, true) => return Err(error(Some(1), LoadError::Nameless.into())),
            (false, false) => return Err(error(None, Error::Empty)),
        }
    }
    Ok(others)
}

/// What a file has turned out to hold.
#[derive(Default)]
struct Found {
    has_objects: bool,
    /// Some other tool's documents.
    has_foreign: bool,
    /// Whether its text has the words of an object, or is unknown.
    may_have_objects: bool,
}

/// Streams the JSON objects that a file begins with, and reads the rest as YAML. An error comes
/// with its line.
fn read_file(
    path: &Path,
    loader: &mut Loader,
    found: &mut Found,
) -> Result<(), (Option<usize>, Error)> {
    let unreadable = |error: files::Error| (None, error.into());
    found.may_have_objects = true;
    let (reader, size) = files::open(path).map_err(unreadable)?;
    let mut json = Stream { reader, buffer: Vec::new(), at: 0, lines: 0 };
    json.read_more().map_err(|error| (None, error))?;
    let start = String::from_utf8_lossy(&json.buffer);
    found.may_have_objects =
        start.contains('\0') || ["apiVersion", "kind", "items"].iter().any(|it| start.contains(it));
    let has_json = json.load(loader, found).map_err(|error| (Some(json.line()), error))?;

    let lines_before = json.line() - 1;
    let rest = json.buffer[json.at..].chain(json.reader);
    let text = files::read_text(rest, if has_json { 0 } else { size }).map_err(unreadable)?;
    if text.contains(&format!("\n{LOG_START}")) {
        return Err((None, Error::YamlDump));
    }
    let mut budget = AliasBudget::for_file(&text);
    for part in berth_yaml::documents(&text) {
        let at = |(line, error)| (Some(lines_before + part.offset + line), error);
        load_yaml(&text[part.bytes.clone()], &mut budget, loader, found).map_err(at)?;
    }
    Ok(())
}

/// Loads one document. An error comes with its line.
fn load_yaml(
    text: &str,
    budget: &mut AliasBudget,
    loader: &mut Loader,
    found: &mut Found,
) -> Result<(), (usize, Error)> {
    let mut items = Items::default();
    let take = |before: &Map<String, Value>, item: Value| -> Result<(), Error> {
        check_version(before)?;
        let json = serde_json::to_vec(&item).map_err(|it| LoadError::new(None, &it))?;
        items.add(&json, before, loader)?;
        Ok(())
    };
    let document = berth_yaml::value_with_items(text, budget, Dialect::default(), take);
    match document.map_err(|it| (it.line, it.kind.into()))? {
        Value::Null => {}
        Value::Object(members) => items.finish(members, loader, found).map_err(|it| (1, it))?,
        _ => found.has_foreign = true,
    }
    Ok(())
}

/// A list's items that wait for its kind, which tools that sort keys put after them.
#[derive(Default)]
struct Items(Vec<Vec<u8>>);

impl Items {
    /// Loads the item that `json` begins with, and gives its length.
    fn add(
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
    fn finish(
        self,
        members: Map<String, Value>,
        loader: &mut Loader,
        found: &mut Found,
    ) -> Result<(), Error> {
        let is_typed = members
            .get("kind")
            .is_some_and(|kind| members.contains_key("apiVersion") || kind == "List");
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
fn first_value<'a, T: Deserialize<'a>>(json: &'a [u8]) -> Result<(T, usize), LoadError> {
    let mut values = serde_json::Deserializer::from_slice(json).into_iter();
    let value =
        values.next().ok_or(LoadError::Incomplete)?.map_err(|it| LoadError::new(None, &it))?;
    Ok((value, values.byte_offset()))
}

fn check_version(list: &Map<String, Value>) -> Result<(), Error> {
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

/// JSON objects, one after another, each of which may be a list.
struct Stream<R> {
    reader: R,
    buffer: Vec<u8>,
    at: usize,
    /// How many lines came before the buffer.
    lines: usize,
}

fn count_lines(bytes: &[u8]) -> usize {
    // Summing in bytes lets this run at the speed of memory.
    let within = |chunk: &[u8]| chunk.iter().map(|byte| u8::from(*byte == b'\n')).sum::<u8>();
    bytes.chunks(128).map(|chunk| usize::from(within(chunk))).sum()
}

impl<R: Read> Stream<R> {
    fn line(&self) -> usize {
        self.lines + count_lines(&self.buffer[..self.at]) + 1
    }

    /// Drops what has been read, and says whether there was more.
    fn read_more(&mut self) -> Result<bool, Error> {
        self.lines += count_lines(&self.buffer[..self.at]);
        self.buffer.drain(..self.at);
        self.at = 0;
        if self.buffer.len() > LARGEST_OBJECT {
            return Err(files::Error::from(io::Error::other("one value is over 256 MiB")).into());
        }
        let more = CHUNK.max(self.buffer.len() as u64);
        let read = self.reader.by_ref().take(more).read_to_end(&mut self.buffer);
        Ok(read.map_err(files::Error::from)? > 0)
    }

    /// The next byte that is not a space.
    fn peek(&mut self) -> Result<Option<u8>, Error> {
        loop {
            self.at = self.buffer.len() - self.buffer[self.at..].trim_ascii_start().len();
            // Looking well ahead keeps a number from being cut in two.
            if self.buffer.len() - self.at > 64 || !self.read_more()? {
                return Ok(self.buffer.get(self.at).copied());
            }
        }
    }

    fn take(&mut self, byte: u8) -> Result<bool, Error> {
        let is_next = self.peek()? == Some(byte);
        self.at += usize::from(is_next);
        Ok(is_next)
    }

    fn expect(&mut self, byte: u8) -> Result<(), Error> {
        match self.take(byte)? {
            true => Ok(()),
            false if self.peek()?.is_none() => Err(LoadError::Incomplete.into()),
            false => Err(Error::Expected(byte.into())),
        }
    }

    /// Hands `read` the text ahead until it has a whole value, whose length it gives.
    fn advance(
        &mut self,
        mut read: impl FnMut(&[u8]) -> Result<usize, LoadError>,
    ) -> Result<(), Error> {
        self.peek()?;
        loop {
            match read(&self.buffer[self.at..]) {
                Ok(length) => {
                    self.at += length;
                    return Ok(());
                }
                Err(LoadError::Incomplete) if self.read_more()? => {}
                Err(error) => return Err(error.into()),
            }
        }
    }

    fn value(&mut self) -> Result<Value, Error> {
        let mut value = Value::Null;
        self.advance(|json| {
            let (first, length) = first_value(json)?;
            value = first;
            Ok(length)
        })?;
        Ok(value)
    }

    /// Reads what is between a pair of brackets, with `each` for every member or item.
    fn sequence(
        &mut self,
        [open, close]: [u8; 2],
        mut each: impl FnMut(&mut Self) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.expect(open)?;
        if self.take(close)? {
            return Ok(());
        }
        each(self)?;
        while self.take(b',')? {
            each(self)?;
        }
        self.expect(close)
    }

    /// Moves to the JSON object that comes next, if one does. A `---` may follow an earlier one.
    fn skip_to_object(&mut self, follows_object: bool) -> Result<bool, Error> {
        if self.buffer.len() - self.at < LOOKAHEAD {
            self.read_more()?;
        }
        let mut next = self.buffer[self.at..].trim_ascii_start();
        while follows_object && let Some(rest) = next.strip_prefix(b"---") {
            next = rest.trim_ascii_start();
        }
        let is_object =
            next.strip_prefix(b"{").is_some_and(|it| it.trim_ascii_start().starts_with(b"\""));
        if is_object {
            self.at = self.buffer.len() - next.len();
        }
        Ok(is_object)
    }

    /// Moves past the logs that `kubectl cluster-info dump` prints between its lists.
    fn skip_logs(&mut self) -> Result<(), Error> {
        while self.peek()? == Some(b'=') && self.buffer[self.at..].starts_with(LOG_START.as_bytes())
        {
            self.skip_past(LOG_END)?;
            self.skip_past(b" ====")?;
        }
        Ok(())
    }

    fn skip_past(&mut self, marker: &[u8]) -> Result<(), Error> {
        loop {
            if let Some(at) =
                self.buffer[self.at..].windows(marker.len()).position(|it| it == marker)
            {
                self.at += at + marker.len();
                return Ok(());
            }
            self.at = self.at.max(self.buffer.len().saturating_sub(marker.len()));
            if !self.read_more()? {
                return Err(Error::Truncated);
            }
        }
    }

    /// Loads objects for as long as they come, and says whether any did.
    fn load(&mut self, loader: &mut Loader, found: &mut Found) -> Result<bool, Error> {
        let mut has_any = false;
        while self.skip_to_object(has_any)? {
            has_any = true;
            let (mut members, mut items) = (Map::new(), Items::default());
            self.sequence(*b"{}", |json| {
                let Value::String(key) = json.value()? else { return Err(Error::KeyNotText) };
                json.expect(b':')?;
                if key == "items" && json.peek()? == Some(b'[') {
                    members.insert(key, Value::Null);
                    return json.sequence(*b"[]", |json| {
                        json.advance(|it| items.add(it, &members, loader))
                    });
                }
                members.insert(key, json.value()?);
                check_version(&members)
            })?;
            items.finish(members, loader, found)?;
            self.skip_logs()?;
        }
        Ok(has_any)
    }
}
