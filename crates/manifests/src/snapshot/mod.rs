//! Snapshots in files: what `berth snapshot` or `kubectl get -o json|yaml` wrote.
//!
//! Both are decoded one object at a time. JSON is also read that way, so it may be far larger than
//! memory.

mod json;
mod list;
mod yaml;

use std::path::Path;

use berth_simulator::snapshot::{LoadError, Loader};
use berth_yaml::files;
use serde_json::Value;

use crate::{Diagnostic, input::has_known_key};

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
    let mut json = json::Stream::new(reader).map_err(|error| (None, error))?;
    let start = String::from_utf8_lossy(json.ahead());
    found.may_have_objects = start.contains('\0') || has_known_key(&start);
    let has_json = json.load(loader, found).map_err(|error| (Some(json.line()), error))?;

    let lines_before = json.line() - 1;
    let text =
        files::read_text(json.into_rest(), if has_json { 0 } else { size }).map_err(unreadable)?;
    if text.contains(&format!("\n{}", json::LOG_START)) {
        return Err((None, Error::YamlDump));
    }
    yaml::load(&text, loader, found).map_err(|(line, error)| (Some(lines_before + line), error))
}
