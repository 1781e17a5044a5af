//! Findings for people, in the manner of rustc.

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use berth_core::model::text::count;
use berth_manifests::lint::{Excerpt, Finding, Report, Severity};

use crate::{
    output::{BAD, GOOD, WARNING, escaped, wrap},
    page::Page,
};

/// Leaves room for the margin in 80 columns.
const NOTE_WIDTH: usize = 66;

pub(super) fn of(report: &Report) -> String {
    let unread = &report.unread;
    let mut page = Page::for_answer(&report.not_checked);
    for finding in &report.findings {
        page.styled(render(finding));
        page.gap();
    }
    page.not_checked(&report.not_checked);
    page.gap();

    let errors = report.findings.iter().filter(|it| it.severity == Severity::Error).count();
    let (style, found) = match (errors, report.findings.len() - errors) {
        (0, 0) if !report.not_checked.is_complete() => return page.into_text(),
        (0, 0) => (GOOD, "No mistakes".to_owned()),
        (0, warnings) => (WARNING, count(warnings, "warning")),
        (errors, 0) => (BAD, count(errors, "error")),
        (errors, warnings) => {
            (BAD, format!("{} and {}", count(errors, "error"), count(warnings, "warning")))
        }
    };
    let objects = count(report.objects, "object");
    if unread.is_empty() {
        page.text(0, style.bold(), format_args!("{found} in {objects}."));
    } else {
        let unread = count(unread.len(), "document");
        let summary = format!("{found} in {objects}, but {unread} could not be read.");
        page.text(0, BAD.bold(), summary);
    }
    page.into_text()
}

fn render(finding: &Finding) -> String {
    let Excerpt { source, line: number, text, mark } = &finding.excerpt;
    let safe = |part: &str| escaped(part.replace('\t', " "));
    let (before, marked) = (safe(&text[..mark.start]), safe(&text[mark.clone()]));
    let line = format!("{before}{marked}{}", safe(&text[mark.end..]));
    let snippet = Snippet::source(line).path(escaped(source)).line_start(*number);
    let level = if finding.severity == Severity::Error { Level::ERROR } else { Level::WARNING };
    let span = AnnotationKind::Primary.span(before.len()..before.len() + marked.len());
    let group = level
        .primary_title(escaped(&finding.message))
        .id(finding.rule.id)
        .element(snippet.annotation(span))
        .element(Level::NOTE.message(wrap(finding.rule.why, NOTE_WIDTH).join("\n")))
        // It may be pasted, so it is not wrapped.
        .element(Level::HELP.message(escaped(&finding.fix)));
    Renderer::styled().render(&[group])
}
