//! A folder that has a kustomization, which the user's own kustomize builds.

use std::{
    collections::HashSet,
    fs, io,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    rc::Rc,
};

use berth_yaml::files;
use serde_json::Value;

use super::File;

const FILE_NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

const GENERATORS: [&str; 2] = ["configMapGenerator", "secretGenerator"];

/// Each with the argument that builds. The first that is installed is used.
const PROGRAMS: [(&str, &str); 2] = [("kustomize", "build"), ("kubectl", "kustomize")];

#[derive(Debug, thiserror::Error)]
pub(super) enum Error {
    #[error(
        "a kustomization must be built, and neither kustomize nor kubectl is installed; install one, or pass built manifests"
    )]
    NotInstalled,
    #[error("cannot run {0}: {1}")]
    CannotRun(&'static str, io::Error),
    #[error(
        "{program} cannot build it: {why}; if it needs flags, build it yourself and pipe that to -f -"
    )]
    Failed { program: &'static str, why: String },
    #[error("what it builds cannot be read: {0}")]
    Unreadable(#[from] files::Error),
}

#[derive(Clone)]
pub(super) struct Kustomization {
    /// Its file.
    pub(super) path: PathBuf,
    /// Null if it cannot be parsed, which is for kustomize to report.
    content: Rc<Value>,
}

/// The files that go into some builds.
#[derive(Default)]
pub(super) struct Parts {
    pub(super) manifests: HashSet<PathBuf>,
    /// Those that become the text of a ConfigMap or a Secret.
    pub(super) data: HashSet<PathBuf>,
}

impl Kustomization {
    /// The one in this file, if the file is named as one.
    pub(super) fn at(path: &Path) -> Option<Self> {
        if !FILE_NAMES.iter().any(|it| path.ends_with(it)) || !path.is_file() {
            return None;
        }
        let text = files::open(path).and_then(|(reader, size)| files::read_text(reader, size));
        let content = text.ok().and_then(|it| berth_yaml::parse_one(&it).ok()).unwrap_or_default();
        // Flux has a kind of this name, and its objects are often saved under it.
        let is_fluxs = content["apiVersion"].as_str().is_some_and(|it| it.contains("fluxcd.io"));
        (!is_fluxs).then(|| Self { path: path.to_owned(), content: content.into() })
    }

    pub(super) fn of_folder(folder: &Path) -> Option<Self> {
        FILE_NAMES.iter().find_map(|name| Self::at(&folder.join(name)))
    }

    /// A component is built only as a part of an overlay.
    pub(super) fn is_component(&self) -> bool {
        self.content["kind"] == "Component"
    }

    /// The files of its patches, which mean nothing by themselves.
    pub(super) fn patches(&self) -> impl Iterator<Item = PathBuf> {
        let keys = ["patches", "patchesStrategicMerge", "patchesJson6902"];
        self.paths_in(keys.map(|key| &self.content[key]).into())
    }

    /// Adds every file that goes into its build, through its bases and components too.
    pub(super) fn add_parts_to(&self, parts: &mut Parts) {
        let mut pending = vec![self.clone()];
        while let Some(next) = pending.pop() {
            if fs::canonicalize(&next.path).is_ok_and(|it| parts.manifests.insert(it)) {
                parts.data.extend(next.data());
                for path in next.references() {
                    pending.extend(Self::of_folder(&path));
                    parts.manifests.insert(path);
                }
            }
        }
    }

    fn folder(&self) -> &Path {
        self.path.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(Path::new("."))
    }

    /// Whether a path is in or below its folder.
    pub(super) fn contains(&self, path: &Path) -> bool {
        path.starts_with(self.folder())
    }

    /// The files and folders that it refers to, in any field but a generator.
    fn references(&self) -> impl Iterator<Item = PathBuf> {
        let fields = self.content.as_object().into_iter().flatten();
        let fields =
            fields.filter(|(key, it)| !GENERATORS.contains(&key.as_str()) && !it.is_string());
        self.paths_in(fields.map(|(_, it)| it).collect())
    }

    /// Its generators' files, each of which is written as `path` or as `key=path`.
    fn data(&self) -> impl Iterator<Item = PathBuf> {
        let generators = GENERATORS.iter().filter_map(|it| self.content[it].as_array()).flatten();
        let files = generators.filter_map(|it| it["files"].as_array()).flatten();
        files.filter_map(|it| self.resolve(it.as_str()?.rsplit('=').next()?))
    }

    fn resolve(&self, path: &str) -> Option<PathBuf> {
        fs::canonicalize(self.folder().join(path)).ok()
    }

    fn paths_in<'a>(&'a self, mut pending: Vec<&'a Value>) -> impl Iterator<Item = PathBuf> {
        let mut texts = Vec::new();
        while let Some(value) = pending.pop() {
            match value {
                Value::Array(items) => pending.extend(items),
                Value::Object(members) => {
                    pending.extend(
                        members.values().filter(|it| !it.is_string()).chain(members.get("path")),
                    );
                }
                _ => texts.extend(value.as_str()),
            }
        }
        texts.into_iter().filter_map(|it| self.resolve(it))
    }

    pub(super) fn build(&self) -> Result<File, Error> {
        // With the dot, a folder cannot be taken for a flag or for a repository's address.
        let folder = Path::new(".").join(self.folder());
        for (program, verb) in PROGRAMS {
            let output =
                match Command::new(program).arg(verb).arg(&folder).stdin(Stdio::null()).output() {
                    Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                    outcome => outcome.map_err(|error| Error::CannotRun(program, error))?,
                };
            if !output.status.success() {
                let said = String::from_utf8_lossy(&output.stderr);
                let lines = said.lines().filter(|it| !it.starts_with("# Warning"));
                let words: Vec<_> = lines.flat_map(str::split_whitespace).collect();
                let why = words
                    .join(" ")
                    .trim_start_matches("Error: ")
                    .trim_start_matches("error: ")
                    .to_owned();
                return Err(Error::Failed { program, why });
            }
            return Ok(File {
                name: format!("<kustomize build {}>", self.folder().display()),
                text: files::read_text(&output.stdout[..], 0)?,
                kustomization: Some(files::name(&self.path)),
                ..File::default()
            });
        }
        Err(Error::NotInstalled)
    }
}

/// Those that are applied by themselves: the overlays, and not their bases or components.
pub(super) fn outermost(all: &[Kustomization]) -> impl Iterator<Item = &Kustomization> {
    let referred: HashSet<_> = all.iter().flat_map(Kustomization::references).collect();
    let is_base = move |it: &Kustomization| {
        fs::canonicalize(it.folder()).is_ok_and(|it| referred.contains(&it))
    };
    let whole = || all.iter().filter(|it| !it.is_component());
    // If each is a base of another, kustomize has an error to report.
    let has_overlay = !whole().all(&is_base);
    whole().filter(move |it| !has_overlay || !is_base(it))
}
