//! The manifests that a command is given.

use std::path::PathBuf;

use berth_manifests::{Document, Documents, Input, duplicates, passed_over};
use clap::Args;

use crate::{Mistakes, output};

#[derive(Args)]
#[group(id = "manifests", multiple = true)]
pub(crate) struct FileArgs {
    /// Files or folders to read, or - for standard input. A folder with a kustomization is built
    #[arg(short = 'f', long = "filename", value_name = "FILE", num_args = 1..)]
    files: Vec<PathBuf>,

    /// A folder to build with kustomize, or else with kubectl kustomize
    #[arg(short, long, value_name = "FOLDER")]
    kustomize: Vec<PathBuf>,
}

impl FileArgs {
    pub(crate) fn is_empty(&self) -> bool {
        self.files.is_empty() && self.kustomize.is_empty()
    }

    fn input(&self) -> Input {
        let input = self.input_with(&[]);
        input.unbuilt().iter().for_each(output::note);
        input
    }

    pub(crate) fn input_with(&self, more_files: &[PathBuf]) -> Input {
        Input::read(&[&self.files, more_files].concat(), &self.kustomize)
    }

    /// The documents, if all can be read, whether or not they are Kubernetes objects.
    pub(crate) fn documents(&self) -> Result<Vec<Document>, Mistakes> {
        whole(self.input().documents())
    }

    /// The documents, if all can be read and all are Kubernetes objects.
    pub(crate) fn manifests(&self) -> Result<Vec<Document>, Mistakes> {
        whole(self.input().documents().objects_only())
    }
}

fn whole(documents: Documents) -> Result<Vec<Document>, Mistakes> {
    if !documents.errors.is_empty() {
        return Err(Mistakes(documents.errors));
    }
    passed_over(&documents.passed_over).iter().for_each(output::note);
    Ok(documents.read)
}

/// For a command that can go on with several definitions of an object.
pub(crate) fn warn_of_duplicates(documents: &[Document], namespace: &str) {
    for duplicate in duplicates(documents, namespace) {
        output::warning(duplicate.diagnostic);
    }
}

/// For a command that would have to choose between them.
pub(crate) fn refuse_duplicates(documents: &[Document], namespace: &str) -> Result<(), Mistakes> {
    let (differing, same): (Vec<_>, Vec<_>) =
        duplicates(documents, namespace).into_iter().partition(|it| it.differs);
    for duplicate in same {
        output::warning(duplicate.diagnostic);
    }
    if differing.is_empty() {
        Ok(())
    } else {
        Err(Mistakes(differing.into_iter().map(|it| it.diagnostic).collect()))
    }
}
