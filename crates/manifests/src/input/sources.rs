//! What each path on a command line stands for.

use std::{
    collections::HashMap,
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

pub(super) fn of(path: &Path) -> Result<Vec<Source>, files::Error> {
    if let Some(own) = Kustomization::at(path) {
        return Ok(vec![build(own, path.to_owned())]);
    }
    if let Some(own) = Kustomization::of_folder(path) {
        let beside = files::expand(path).unwrap_or_default().into_iter().map(Source::Kustomized);
        return Ok((!own.is_component())
            .then_some(Source::Build(own))
            .into_iter()
            .chain(beside)
            .collect());
    }
    let (paths, above) = (files::expand(path)?, Kustomization::above(path));
    let patches: HashMap<_, _> =
        above.iter().rev().flat_map(|it| it.patches().map(move |patch| (patch, it))).collect();
    let below: Vec<_> = paths.iter().filter_map(|it| Kustomization::at(it)).collect();
    let loose = if path.is_dir() { Source::Found } else { Source::Named };
    let file = |path: PathBuf| {
        let owner = fs::canonicalize(&path).ok().and_then(|it| patches.get(&it).copied());
        match owner {
            Some(kustomization) => build(kustomization.clone(), path),
            None if below.iter().any(|it| it.contains(&path)) => Source::Kustomized(path),
            None => loose(path),
        }
    };
    let overlays = kustomize::outermost(&below).cloned().map(Source::Build);
    Ok(paths.into_iter().map(file).chain(overlays).collect())
}

/// For the file of a kustomization, or one of its patches.
fn build(kustomization: Kustomization, path: PathBuf) -> Source {
    if kustomization.is_component() {
        Source::Kustomized(path)
    } else {
        Source::Build(kustomization)
    }
}
