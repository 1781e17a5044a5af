//! `berth lint`

mod github;
mod reference;
mod sarif;
mod text;

use std::path::PathBuf;

use berth_core::model::{kind::Kind, release::Release};
use berth_manifests::lint::{
    CONTEXT_KINDS, INSTALLED, OPTIONAL_KINDS, Options, Rule, Severity, lint,
};
use berth_simulator::snapshot::Loader;
use clap::{ArgGroup, Args, ValueEnum};
use serde_json::json;

use crate::{
    Failure, Outcome, environment,
    files::FileArgs,
    namespace_name, output,
    source::{SourceArgs, queries},
};

/// Find placement mistakes in manifests, policies and scheduler configuration
///
/// Needs no cluster, and finds more when given one. The exit status is 1 for errors, and 2 if a
/// file cannot be read. An object's annotation berth.dev/lint-allow silences the rules that it names.
#[derive(Args)]
#[command(group = ArgGroup::new("subject").required(true).multiple(true).args(["paths", "files", "kustomize", "explain"]), after_help = "Examples:
  berth lint -f manifests/
  helm template ./app | berth lint -f - --cluster
  berth lint -f . -o github --allow master-role
  berth lint --explain grace-too-short")]
pub(crate) struct Lint {
    /// The same as -f, for tools that append file names, but these files may all be empty
    #[arg(value_name = "FILE")]
    paths: Vec<PathBuf>,

    #[command(flatten)]
    files: FileArgs,

    /// The namespace of objects that name none [default: the context's, or default]
    #[arg(short, long, value_parser = namespace_name)]
    namespace: Option<String>,

    /// Rules to leave out
    #[arg(long, value_name = "RULE", value_delimiter = ',', value_parser = Rule::named)]
    allow: Vec<&'static Rule>,

    /// Exit with status 1 for warnings too
    #[arg(long)]
    deny_warnings: bool,

    /// The Kubernetes that the files are for [default: the cluster's, or the newest that Berth knows]
    #[arg(long, value_name = "VERSION")]
    kubernetes_version: Option<Release>,

    /// The output's format
    #[arg(short, long, value_enum, default_value_t, value_name = "FORMAT")]
    output: Format,

    /// Describe these rules, or all of them
    #[arg(long, value_name = "RULE", num_args = 0.., value_parser = Rule::named, exclusive = true)]
    explain: Option<Vec<&'static Rule>>,

    /// Check the files against the current kubeconfig context too
    #[arg(long = "cluster", conflicts_with = "snapshot", help_heading = "Cluster")]
    uses_cluster: bool,

    #[command(flatten)]
    source: SourceArgs,
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
    /// Annotations for GitHub Actions
    Github,
    /// SARIF 2.1.0, for code scanning
    Sarif,
}

impl Lint {
    pub(crate) async fn run(&self) -> Result<Outcome, Failure> {
        if let Some(rules) = &self.explain {
            return output::emit(&reference::of(rules)).map(|()| Outcome::Clean);
        }
        let input = self.files.input_with(&self.paths);
        let (cluster, namespace, release) = self.cluster().await?;
        let release = self.kubernetes_version.or(release).unwrap_or(Release::KNOWN);
        let options = Options {
            namespace: &namespace,
            release,
            allowed: &self.allow,
            environment: &environment,
        };
        let report = lint(&input, cluster, options);
        let unread = &report.unread;
        // An earlier step that failed must not look like a clean result. But the files that a hook
        // appends are whichever have changed, and may well hold nothing.
        let is_hook = self.files.is_empty() && self.paths.iter().all(|it| it.is_file());
        if !report.has_documents && unread.is_empty() && !is_hook {
            input.unbuilt().iter().for_each(output::note);
            return Err("the files hold no documents; check what wrote them".into());
        }
        let fails =
            report.findings.iter().any(|it| self.deny_warnings || it.severity == Severity::Error);
        let outcome = Outcome::of_answer(fails, &report.not_checked);

        match self.output {
            Format::Text if !report.has_documents && !unread.is_empty() => {}
            Format::Text => output::show(&text::of(&report))?,
            Format::Github => output::emit(&github::of(&report))?,
            Format::Sarif => output::emit_json(&sarif::of(&report))?,
            Format::Json => {
                let mut not_checked: Vec<_> = unread.iter().map(ToString::to_string).collect();
                not_checked.extend(report.not_checked.iter().cloned());
                let json = json!({"findings": report.findings, "notChecked": not_checked});
                output::emit_report(&json)?;
            }
        }
        unread.iter().for_each(output::error);
        Ok(if unread.is_empty() { outcome } else { Outcome::CouldNotRun })
    }

    async fn cluster(&self) -> Result<(Loader, String, Option<Release>), Failure> {
        let namespace = self.namespace.as_deref();
        if !self.uses_cluster && !self.source.is_given() {
            return Ok((Loader::default(), namespace.unwrap_or("default").to_owned(), None));
        }
        let mut source = self.source.open(namespace).await?;
        // The webhooks say which namespaces Berth skips, and a Deployment holds the queue's ack wait.
        source
            .read(queries(&[CONTEXT_KINDS, INSTALLED, OPTIONAL_KINDS, &[Kind::Service]], None))
            .await?;
        let release = source.loader.snapshot().release();
        Ok((source.loader, source.home, release))
    }
}
