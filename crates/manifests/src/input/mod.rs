//! From the paths on a command line to the text of manifests.

mod helm;
mod kustomize;
mod sources;

use std::{
    collections::{BTreeSet, HashSet},
    fs,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use berth_core::model::text::{count, list};
use berth_yaml::files;
use serde_json::Value;

use self::{
    kustomize::{Kustomization, Parts},
    sources::{Finder, Source},
};
use crate::Diagnostic;

/// A file, or what kustomize has built.
#[derive(Debug, Default)]
pub(crate) struct File {
    /// What messages call it.
    pub(crate) name: String,
    pub(crate) text: String,
    /// Whether it was found in a folder, which may hold other tools' files too.
    pub(crate) is_found: bool,
    /// The path of the kustomization that it was built from.
    pub(crate) kustomization: Option<String>,
    /// Where each line begins.
    pub(crate) lines: OnceLock<Vec<usize>>,
}

impl File {
    pub(crate) fn new(name: &str, text: &str) -> Self {
        Self { name: name.to_owned(), text: files::normalize(text.to_owned()), ..Self::default() }
    }

    /// Whether it was found in a folder, and is nothing like any file that Berth reads.
    pub(crate) fn is_unrelated(&self) -> bool {
        self.is_found && !has_known_key(&self.text)
    }
}

/// Whether text that may not be valid has a key that only the files that Berth reads are likely to.
pub(crate) fn has_known_key(text: &str) -> bool {
    const KEYS: [&str; 6] = ["apiVersion", "kind", "metadata", "items", "functions", "tolerations"];
    let is_key = |after: &str| after.trim_start_matches(['"', '\'', ' ']).starts_with(':');
    KEYS.iter().any(|key| text.split(key).skip(1).any(is_key))
}

/// The files that a command was given, before they are parsed.
#[derive(Debug, Default)]
pub struct Input {
    pub(crate) files: Vec<Arc<File>>,
    /// Why others could not be read.
    pub(crate) errors: Vec<Diagnostic>,
    /// The files in folders that are some other tool's, and are not UTF-8.
    pub(crate) passed_over: Vec<String>,
    /// The files that only kustomize would read, and that are in none of its builds.
    unbuilt: BTreeSet<String>,
}

impl Input {
    /// Reads files, folders and `-` for standard input, and builds each kustomization among them.
    /// Each of `kustomized` must be a folder that has one.
    ///
    /// Goes on past a bad file, so that every error is reported at once.
    pub fn read(paths: &[PathBuf], kustomized: &[PathBuf]) -> Self {
        let (mut input, mut finder, mut all) = (Self::default(), Finder::default(), Vec::new());
        for path in paths {
            match finder.sources(path) {
                Ok(sources) => all.extend(sources),
                Err(error) => input.errors.push(Diagnostic::unreadable(path, &error)),
            }
        }
        for folder in kustomized {
            match Kustomization::of_folder(folder) {
                Some(kustomization) => all.push(Source::Build(kustomization)),
                None => input.fail(
                    folder,
                    "-k needs a folder with a kustomization.yaml; use -f for other files",
                ),
            }
        }
        input.add(&all);
        input
    }

    /// The text of one file.
    pub fn of_text(name: &str, text: &str) -> Self {
        Self { files: vec![Arc::new(File::new(name, text))], ..Self::default() }
    }

    /// Reads each source once, though several paths may lead to it, and no manifest that a build has.
    fn add(&mut self, sources: &[Source]) {
        // A pipe has no path of its own.
        let real = |path: &Path| fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
        let (mut parts, mut named) = (Parts::default(), HashSet::new());
        for source in sources {
            match source {
                Source::Build(kustomization) => kustomization.add_parts_to(&mut parts),
                Source::Named(path) => named.extend([real(path)]),
                _ => {}
            }
        }
        let (Parts { manifests: mut seen, data }, mut built) = (parts, HashSet::new());
        for source in sources {
            match source {
                Source::Build(it) if built.insert(real(&it.path)) => self.build(it),
                Source::Named(path) | Source::Found(path) if seen.insert(real(path)) => {
                    // A shell's `app/*.yaml` names a generator's files too.
                    let file = real(path);
                    self.add_file(path, !named.contains(&file) || data.contains(&file));
                }
                _ => {}
            }
        }
        seen.extend(data);
        for source in sources {
            if let Source::Kustomized(path) = source
                && seen.insert(real(path))
            {
                self.unbuilt.insert(files::name(path));
            }
        }
    }

    fn add_file(&mut self, path: &Path, is_found: bool) {
        let is_unrelated =
            || fs::read(path).is_ok_and(|it| !has_known_key(&String::from_utf8_lossy(&it)));
        let text = match files::open(path).and_then(|(reader, size)| files::read_text(reader, size))
        {
            Ok(text) => text,
            Err(files::Error::NotUtf8(_)) if is_found && is_unrelated() => {
                return self.passed_over.push(files::name(path));
            }
            Err(error) => return self.errors.push(Diagnostic::unreadable(path, &error)),
        };
        if path == Path::new("-") && text.trim().is_empty() {
            return self.fail(path, "it is empty; check the command that should have written it");
        }
        match helm::chart_of_template(path, &text) {
            Some(chart) => self.fail(chart, &helm::advice(chart)),
            None => self.files.push(Arc::new(File {
                name: files::name(path),
                text,
                is_found,
                ..File::default()
            })),
        }
    }

    fn build(&mut self, kustomization: &Kustomization) {
        match kustomization.build() {
            Ok(file) => self.files.push(Arc::new(file)),
            Err(error) => self.fail(&kustomization.path, &error.to_string()),
        }
    }

    /// The note for the files that were left to kustomize in vain.
    pub fn unbuilt(&self) -> Option<String> {
        (!self.unbuilt.is_empty()).then(|| {
            format!(
                "passed over {} that no kustomize build includes: {}",
                count(self.unbuilt.len(), "file"),
                list(&self.unbuilt, 3)
            )
        })
    }

    fn fail(&mut self, path: &Path, message: &str) {
        let error = Diagnostic { file: files::name(path), line: None, message: message.to_owned() };
        if self.errors.last() != Some(&error) {
            self.errors.push(error);
        }
    }
}

/// Whether a document that lacks an `apiVersion` or a `kind` is some other tool's, and not an
/// object or a list with a mistake in it.
pub(crate) fn is_foreign(document: &Value) -> bool {
    let has = |key| document.get(key).is_some();
    !((has("metadata") || has("items")) && (has("apiVersion") || has("kind") || has("spec")))
}

/// The note for the files, by name, that held something other than Kubernetes objects.
pub fn passed_over(files: &[String]) -> Option<String> {
    (!files.is_empty()).then(|| {
        format!(
            "passed over what is not a Kubernetes object in {}: {}",
            count(files.len(), "file"),
            list(files, 3)
        )
    })
}
