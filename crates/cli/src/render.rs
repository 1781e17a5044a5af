//! `berth render`

use berth_core::model::kind::Kind;
use berth_manifests::{
    Diagnostic, berth_kind,
    render::{Rendered, RenderedObject, render},
    to_yaml,
};
use clap::Args;
use serde_json::{Value, json};
use similar::TextDiff;

use crate::{
    Failure, ManifestFormat, Mistakes, Outcome,
    files::{FileArgs, warn_of_duplicates},
    image_name, namespace_name,
    output::{self, BAD, BOLD, DIM, GOOD, escaped},
    page::{PLAIN, Page},
};

/// Print manifests with the profiles among them applied to their pod templates
///
/// Needs no cluster. Documents that do not change are printed as they were written. If any pod
/// would be refused, nothing is printed and the exit status is 1.
#[derive(Args)]
#[command(mut_group("manifests", |it| it.required(true)), after_help = "Examples:
  berth render -f profile.yaml -f app.yaml --diff
  helm template ./app | berth render -f profile.yaml -f - --omit-profiles")]
pub(crate) struct Render {
    #[command(flatten)]
    files: FileArgs,

    /// The namespace of objects that name none
    #[arg(short, long, default_value = "default", value_parser = namespace_name)]
    namespace: String,

    /// Berth's own image, for the sidecar of waitForIdle. Without it, pods get no sidecar
    #[arg(long, value_name = "IMAGE", value_parser = image_name)]
    image: Option<String>,

    /// Show only what changes
    #[arg(long, conflicts_with = "output")]
    diff: bool,

    /// Leave the profiles and Berth's other resources out, for a cluster without Berth
    #[arg(long)]
    omit_profiles: bool,

    /// The output's format
    #[arg(short, long, value_enum, default_value_t, value_name = "FORMAT")]
    output: ManifestFormat,
}

impl Render {
    pub(crate) fn run(&self) -> Result<Outcome, Failure> {
        let documents = self.files.manifests()?;
        let rendered =
            render(&documents, &self.namespace, self.image.as_deref()).map_err(Mistakes)?;
        warn_of_duplicates(&documents, &self.namespace);
        if !objects(&rendered).any(|it| berth_kind(&it.source) == Some(Kind::PlacementProfile)) {
            output::warning("the files hold no PlacementProfile; add one with -f");
        }
        rendered.warnings.iter().for_each(output::warning);
        rendered.not_checked.iter().for_each(output::not_checked);
        // Output is often piped into kubectl, which should not get half of it.
        if !rendered.refusals.is_empty() {
            rendered.refusals.iter().for_each(output::error);
            return Ok(Outcome::Findings);
        }
        match self.output {
            _ if self.diff => diff(&rendered)?.show()?,
            ManifestFormat::Yaml => output::emit(&self.yaml(&rendered)?)?,
            ManifestFormat::Json => output::emit_json(&self.json(&rendered))?,
        }
        Ok(Outcome::Clean)
    }

    fn keeps(&self, object: &RenderedObject) -> bool {
        !(self.omit_profiles && berth_kind(&object.source).is_some())
    }

    fn yaml(&self, rendered: &Rendered) -> Result<String, Failure> {
        let mut documents = Vec::new();
        for document in &rendered.documents {
            let text = document.source.text();
            // kubectl reads a stream that begins with JSON as nothing but JSON.
            let is_json = text.trim_start().starts_with('{');
            let is_same = document.objects.iter().all(|it| it.changed.is_none() && self.keeps(it));
            if is_same && !is_json {
                documents.push(format!("{}\n", text.strip_suffix('\n').unwrap_or(text)));
                continue;
            }
            for object in document.objects.iter().filter(|object| self.keeps(object)) {
                documents.push(to_yaml(&object.standalone())?);
            }
        }
        Ok(documents.join("---\n"))
    }

    fn json(&self, rendered: &Rendered) -> Value {
        let items: Vec<_> =
            objects(rendered).filter(|it| self.keeps(it)).map(RenderedObject::standalone).collect();
        let not_checked: Vec<_> = rendered.not_checked.iter().map(Diagnostic::to_string).collect();
        json!({"apiVersion": "v1", "kind": "List", "items": items, "notChecked": not_checked})
    }
}

fn objects<'r, 'a>(rendered: &'r Rendered<'a>) -> impl Iterator<Item = &'r RenderedObject<'a>> {
    rendered.documents.iter().flat_map(|document| &document.objects)
}

fn diff(rendered: &Rendered) -> Result<Page, Failure> {
    let mut page = Page::default();
    for RenderedObject { source, changed } in objects(rendered) {
        let Some(changed) = changed else { continue };
        let name = escaped(format_args!("{}/{}", source.kind, source.name()));
        page.styled(format_args!("{BOLD}--- {name}\n+++ {name} (rendered){BOLD:#}"));
        let (before, after) = (to_yaml(source.value)?, to_yaml(changed)?);
        for line in TextDiff::from_lines(&before, &after).unified_diff().to_string().lines() {
            let style = match line.chars().next() {
                Some('+') => GOOD,
                Some('-') => BAD,
                Some('@') => DIM,
                _ => PLAIN,
            };
            page.styled(format_args!("{style}{}{style:#}", escaped(line)));
        }
    }
    Ok(page)
}
