//! From the paths on a command line to the text of manifests.

mod helm;
mod kustomize;

use std::{
    collections::HashSet,
    fs,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use berth_core::model::text::{count, list};
use berth_yaml::files;
use serde_json::Value;

use self::kustomize::Kustomization;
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

    /// Whether it was found in a folder, and has no word of any file that Berth reads.
    pub(crate) fn is_unrelated(&self) -> bool {
        const WORDS: [&str; 5] = ["apiVersion", "kind", "metadata", "functions", "tolerations"];
        self.is_found && !WORDS.iter().any(|it| self.text.contains(it))
    }
}

/// The files that a command was given, before they are parsed.
#[derive(Debug, Default)]
pub struct Input {
    pub(crate) files: Vec<Arc<File>>,
    /// Why others could not be read.
    pub(crate) errors: Vec<Diagnostic>,
    /// The kustomizations so far, as several paths can lead to one.
    built: HashSet<PathBuf>,
}

impl Input {
    /// Reads files, folders and `-` for standard input, and builds each kustomization among them.
    /// Each of `kustomized` must be a folder that has one.
    ///
    /// Goes on past a bad file, so that every error is reported at once.
    pub fn read(paths: &[PathBuf], kustomized: &[PathBuf]) -> Self {
        let mut input = Self::default();
        let named: Vec<_> = paths.iter().filter_map(|it| Kustomization::at(it)).collect();
        for path in paths {
            let own = Kustomization::at(path).or_else(|| Kustomization::of_folder(path));
            if let Some(own) = own.or_else(|| Kustomization::patched_by(path)) {
                input.build(&own);
            } else if path.is_dir() {
                input.add_folder(path);
            } else if !named.iter().any(|it| it.names(path)) {
                // A shell's `app/*.yaml` gives the parts of a kustomization beside it.
                input.add_file(path, false);
            }
        }
        for folder in kustomized {
            match Kustomization::of_folder(folder) {
                Some(kustomization) => input.build(&kustomization),
                None => input.fail(
                    folder,
                    "-k needs a folder with a kustomization.yaml; use -f for other files",
                ),
            }
        }
        input
    }

    /// The text of one file.
    pub fn of_text(name: &str, text: &str) -> Self {
        Self { files: vec![Arc::new(File::new(name, text))], ..Self::default() }
    }

    fn add_folder(&mut self, folder: &Path) {
        let paths = match files::expand(folder) {
            Ok(paths) => paths,
            Err(error) => return self.errors.push(Diagnostic::unreadable(folder, &error)),
        };
        let all: Vec<_> = paths.iter().filter_map(|it| Kustomization::at(it)).collect();
        for path in paths.iter().filter(|path| !all.iter().any(|it| it.contains(path))) {
            self.add_file(path, true);
        }
        kustomize::outermost(&all).for_each(|it| self.build(it));
    }

    fn add_file(&mut self, path: &Path, is_found: bool) {
        let text = match files::open(path).and_then(|(reader, size)| files::read_text(reader, size))
        {
            Ok(text) => text,
            Err(error) => return self.errors.push(Diagnostic::unreadable(path, &error)),
        };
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
        if !self.built.insert(fs::canonicalize(&kustomization.path).unwrap_or_default()) {
            return;
        }
        match kustomization.build() {
            Ok(file) => self.files.push(Arc::new(file)),
            Err(error) => self.fail(&kustomization.path, &error.to_string()),
        }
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
