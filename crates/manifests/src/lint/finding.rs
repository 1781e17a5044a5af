//! What rules find, and how they are silenced.

use std::{collections::BTreeSet, fmt::Display, ops::Range};

use berth_api::names::LINT_ALLOW_ANNOTATION;
use berth_core::model::field_path::FieldPath;
use berth_yaml::Place;
use serde::Serialize;
use serde_json::Value;

use super::{RULES, Rule, subject::Subject};
use crate::{Document, Object, embedded::Content};

/// How many bytes of a line are shown on each side of a mistake, and of the mistake itself.
const CONTEXT: usize = 80;

/// How sure it is that something is wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// It is likely to be a mistake.
    Warning,
    /// It will be refused, or will not do what it says.
    Error,
}

impl Display for Severity {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Warning => "warning",
            Self::Error => "error",
        })
    }
}

/// One mistake.
#[derive(Debug, Serialize)]
pub struct Finding {
    /// The rule that found it.
    pub rule: &'static Rule,
    /// The rule's own, or a warning where this case is in doubt.
    pub severity: Severity,
    /// The file, as the user named it, or the kustomization that built the object.
    pub file: String,
    /// The line, counted from 1. In a kustomization it is the first.
    pub line: usize,
    /// The path of the field.
    pub field: String,
    /// What is wrong, and in which object.
    pub message: String,
    /// What to do.
    pub fix: String,
    /// The line, for showing.
    #[serde(skip)]
    pub excerpt: Excerpt,
}

/// A line of a file, or the part of a long one that matters.
#[derive(Debug)]
pub struct Excerpt {
    /// The file, or the build, that it is in.
    pub source: String,
    /// Its number there.
    pub line: usize,
    /// The text.
    pub text: String,
    /// The bytes of it that are at fault.
    pub mark: Range<usize>,
}

impl Excerpt {
    fn new(document: &Document, place: Place) -> Self {
        let line = document.line(place.line);
        let floor = |at: usize| line.floor_char_boundary(at);
        let start = floor(place.start);
        let end = floor(place.end.unwrap_or(usize::MAX).clamp(start, start + CONTEXT));
        let first = floor(start.saturating_sub(CONTEXT));
        Self {
            source: document.file().to_owned(),
            line: place.line,
            text: line[first..floor(end + CONTEXT)].to_owned(),
            mark: start - first..end - first,
        }
    }
}

/// Collects what one rule finds in one subject.
pub(super) struct Reporter<'a> {
    rule: &'static Rule,
    object: &'a Object<'a>,
    findings: &'a mut Vec<Finding>,
    not_checked: &'a mut BTreeSet<String>,
}

/// Runs every rule that is not silenced. Gives the findings in order of line, and what could not
/// be checked.
pub(super) fn check(subject: &Subject) -> (Vec<Finding>, BTreeSet<String>) {
    let object = subject.object;
    let mut findings = Vec::new();
    let mut not_checked: BTreeSet<_> = subject.unknown.iter().cloned().collect();
    let mut silenced: Vec<_> = subject.object_and_template().flat_map(allowed).collect();
    for id in silenced.iter().filter(|id| Rule::named(id).is_err()) {
        not_checked.insert(format!("{LINT_ALLOW_ANNOTATION} has {id:?}, which is no rule"));
    }
    silenced.extend(subject.context.options.allowed.iter().map(|it| it.id));
    for rule in RULES.iter().filter(|it| !silenced.contains(&it.id)) {
        let mut report =
            Reporter { rule, object, findings: &mut findings, not_checked: &mut not_checked };
        (rule.check)(subject, &mut report);
    }
    findings.sort_by_key(|it| it.line);
    (findings, not_checked)
}

/// The rules that an object, a template or a function of a `stack.yml` silences.
fn allowed(value: &Value) -> impl Iterator<Item = &str> {
    let annotations = [&value["metadata"]["annotations"], &value["annotations"]];
    let lists = annotations.into_iter().filter_map(|it| it[LINT_ALLOW_ANNOTATION].as_str());
    lists.flat_map(|it| it.split(',')).map(str::trim).filter(|it| !it.is_empty())
}

impl Reporter<'_> {
    /// Reports a mistake in a field of the subject.
    pub(super) fn add(&mut self, at: &FieldPath, message: impl Display, fix: impl Display) {
        self.add_if_certain(true, at, message, fix);
    }

    /// The same, as no more than a warning unless `is_certain`.
    pub(super) fn add_if_certain(
        &mut self,
        is_certain: bool,
        at: &FieldPath,
        message: impl Display,
        fix: impl Display,
    ) {
        if !at.along(self.object.value).flat_map(allowed).any(|id| id == self.rule.id) {
            self.add_within(is_certain, &Content::whole(self.object), at, message, fix);
        }
    }

    /// Reports a mistake in the subject, or in a document that it holds.
    pub(super) fn add_within(
        &mut self,
        is_certain: bool,
        content: &Content,
        at: &FieldPath,
        message: impl Display,
        fix: impl Display,
    ) {
        let object = &content.object;
        let place = content.place(at);
        let document = object.document;
        let (file, line) =
            document.kustomization().map_or((document.file(), place.line), |it| (it, 1));
        self.findings.push(Finding {
            rule: self.rule,
            severity: if is_certain { self.rule.severity } else { Severity::Warning },
            file: file.to_owned(),
            line,
            field: at.to_string(),
            message: object.about(message),
            fix: fix.to_string(),
            excerpt: Excerpt::new(document, place),
        });
    }

    /// Says that something about the subject could not be checked.
    pub(super) fn not_checked(&mut self, what: impl Display) {
        self.not_checked.insert(what.to_string());
    }
}
