//! Why text cannot be read.

use crate::limits::{BYTES_PER_COPY, COPIES, DEPTH};

/// What to say of a template.
pub const TEMPLATE_ADVICE: &str =
    "this looks like a template; render it first, as with helm template";

/// Why a document cannot be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {kind}")]
pub struct Error {
    /// The line within the document, from 1.
    pub line: usize,
    /// What is wrong there.
    pub kind: ErrorKind,
}

/// What is wrong with a document.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each message documents its variant")]
pub enum ErrorKind {
    #[error("not valid YAML: {0}")]
    Syntax(String),
    #[error("a second document begins here; put a --- line before it")]
    SecondDocument,
    #[error("duplicate key {0:?}; Kubernetes would keep only the last, so remove or join them")]
    DuplicateKey(String),
    #[error("Kubernetes cannot hold the number {0}; put it in quotes")]
    UnsupportedNumber(String),
    #[error("an alias refers to a value that it is inside; remove it")]
    RecursiveAlias,
    #[error(
        "its aliases expand to more than {COPIES} values and one for each {BYTES_PER_COPY} bytes of the file; use fewer"
    )]
    TooManyCopies,
    #[error("it is nested more than {DEPTH} deep, which no manifest needs")]
    TooDeep,
}

/// Why text does not give exactly one document.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each message documents its variant")]
pub enum NotOneDocument {
    #[error(transparent)]
    Invalid(#[from] Error),
    #[error("it is empty")]
    Empty,
    #[error("it holds {0} documents; keep one")]
    Several(usize),
}
