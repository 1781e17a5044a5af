//! What each path on a command line stands for.

use std::{
    collections::{HashMap, HashSet},
    fs,
    path::{Path, PathBuf},
};

use berth_yaml::files;

use super::kustomize::{self, Kustomization};

pub(super) enum Source {
    Build(Kustomization),
    /// A file that the user named.
    Named(PathBuf),
    /// A file in a folder, which may hold other tools' files too.
    Found(PathBuf),
    /// A file that is for kustomize to read, if anything does.
    Kustomized(PathBuf),
}

/// Remembers each folder's patches, since a hook may name hundreds of them.
#[derive(Default)]
pub(super) struct Finder {
    patches: HashMap<PathBuf, Option<(Kustomization, HashSet<PathBuf>)>>,
}

impl Finder {
    pub(super) fn sources(&mut self, path: &Path) -> Result<Vec<Source>, files::Error> {
        if let Some(own) = Kustomization::at(path) {
            return Ok(vec![build(own, path.to_owned())]);
        }
        if let Some(own) = Kustomization::of_folder(path) {
            let beside =
                files::expand(path).unwrap_or_default().into_iter().map(Source::Kustomized);
            let own = (!own.is_component()).then_some(Source::Build(own));
            return Ok(own.into_iter().chain(beside).collect());
        }
        let paths = files::expand(path)?;
        let below: Vec<_> = paths.iter().filter_map(|it| Kustomization::at(it)).collect();
        let loose = if path.is_dir() { Source::Found } else { Source::Named };
        let file = |file: PathBuf| match self.patched_by(&file, path) {
            Some(kustomization) => build(kustomization, file),
            None if below.iter().any(|it| it.contains(&file)) => Source::Kustomized(file),
            None => loose(file),
        };
        let overlays = kustomize::outermost(&below).cloned().map(Source::Build);
        Ok(paths.into_iter().map(file).chain(overlays).collect())
    }

    /// The nearest kustomization above the path that was `named`, of those that have `file` as a patch.
    fn patched_by(&mut self, file: &Path, named: &Path) -> Option<Kustomization> {
        let (file, whole) = (fs::canonicalize(file).ok()?, fs::canonicalize(named).ok()?);
        // As far as the path was written, its folders keep the names that the user knows.
        named.ancestors().skip(1).chain(whole.ancestors().skip(1)).find_map(|folder| {
            let known = self.patches.entry(folder.to_owned()).or_insert_with(|| {
                let kustomization = Kustomization::of_folder(folder)?;
                let patches = kustomization.patches().collect();
                Some((kustomization, patches))
            });
            known.as_ref().filter(|(_, patches)| patches.contains(&file)).map(|it| it.0.clone())
        })
    }
}

/// For the file of a kustomization, or one of its patches.
fn build(kustomization: Kustomization, path: PathBuf) -> Source {
    if kustomization.is_component() {
        Source::Kustomized(path)
    } else {
        Source::Build(kustomization)
    }
}
