//! The manual's pages, and the code in them.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

/// The README and every page of the docs, each with its text.
pub fn pages(root: &Path) -> io::Result<Vec<(PathBuf, String)>> {
    let (mut pages, mut paths) = (Vec::new(), vec![root.join("README.md"), root.join("docs")]);
    while let Some(path) = paths.pop() {
        if path.is_dir() {
            paths.extend(fs::read_dir(path)?.flatten().map(|it| it.path()));
        } else {
            pages.push((path.clone(), fs::read_to_string(path)?));
        }
    }
    pages.sort();
    Ok(pages)
}

/// A page's fenced blocks in one language.
pub fn blocks<'a>(page: &'a str, language: &'a str) -> impl Iterator<Item = &'a str> {
    page.split("```")
        .skip(1)
        .step_by(2)
        .filter_map(move |it| it.strip_prefix(language)?.strip_prefix('\n'))
}
