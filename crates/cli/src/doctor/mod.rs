//! `berth doctor`

mod installation;
mod probe;

use std::{
    fmt::{Display, Write},
    time::Duration,
};

use berth_cluster::ApiError;
use berth_engine::configuration::Release;
use clap::Args;
use serde::Serialize;
use serde_json::json;
use tokio::time::timeout;

use crate::{
    ClusterArgs, Failure, Format, Outcome, namespace_name,
    output::{self, ASIDE, BAD, BOLD, DOUBTFUL, GOOD, inert, wrap},
};

/// Longer than the API server can be set to wait for a webhook.
const PATIENCE: Duration = Duration::from_secs(90);

/// Prove that an installation works, or say what to check
///
/// Sends a dry-run pod through the API server to the webhook. Nothing is created.
#[derive(Args)]
#[command(after_help = "Examples:\n  berth doctor\n  berth doctor -n openfaas-fn -o json")]
pub(crate) struct Doctor {
    /// The namespace for the dry-run pod [default: the context's, or else default]
    #[arg(short, long, value_parser = namespace_name)]
    namespace: Option<String>,

    /// The output's format
    #[arg(short, long, value_enum, default_value_t, value_name = "FORMAT")]
    output: Format,

    #[command(flatten)]
    cluster: ClusterArgs,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
enum Status {
    Passed,
    Warning,
    Failed,
    NotChecked,
}

#[derive(Serialize)]
struct Check {
    name: &'static str,
    status: Status,
    message: String,
    /// What to do about it.
    advice: Vec<String>,
}

impl Check {
    fn new(name: &'static str, status: Status, message: impl Display) -> Self {
        Self { name, status, message: message.to_string(), advice: Vec::new() }
    }

    fn not_checked(name: &'static str, error: &ApiError) -> Self {
        Self::new(name, Status::NotChecked, error)
    }

    fn advise(mut self, advice: impl Display) -> Self {
        self.advice.push(advice.to_string());
        self
    }
}

impl Doctor {
    pub(crate) async fn run(&self) -> Result<Outcome, Failure> {
        let client = self.cluster.client().await?;
        let examine = async {
            let version = berth_cluster::version(&client).await;
            let version = version
                .map_err(|error| format!("{error}; check that kubectl works with this context"))?;
            let mut checks = vec![match version.parse().ok().and_then(Release::too_old) {
                Some(why) => Check::new("cluster", Status::Failed, why),
                None => Check::new("cluster", Status::Passed, format_args!("Kubernetes {version}")),
            }];
            checks.extend(installation::examine(&client, self.namespace.as_deref()).await);
            Ok::<_, Failure>(checks)
        };
        let checks = timeout(PATIENCE, examine)
            .await
            .map_err(|_| "the API server did not answer in time")??;

        let proven = checks.iter().any(|it| it.name == probe::NAME && it.status == Status::Passed);
        let (outcome, summary) =
            match checks.iter().filter(|it| it.status == Status::Failed).count() {
                0 if proven => (Outcome::Clean, "Berth is working.".to_owned()),
                0 => (Outcome::CouldNotRun, "Could not tell whether Berth is working.".to_owned()),
                1 => (Outcome::Findings, "1 check failed.".to_owned()),
                failed => (Outcome::Findings, format!("{failed} checks failed.")),
            };
        match self.output {
            Format::Text => output::show(&text(&checks, &summary)?)?,
            Format::Json => {
                let (not_checked, checks): (Vec<_>, Vec<_>) =
                    checks.iter().partition(|it| it.status == Status::NotChecked);
                let not_checked: Vec<_> =
                    not_checked.iter().map(|it| format!("{}: {}", it.name, it.message)).collect();
                output::emit_report(&json!({"checks": checks, "notChecked": not_checked}))?;
            }
        }
        Ok(outcome)
    }
}

fn text(checks: &[Check], summary: &str) -> Result<String, std::fmt::Error> {
    const INDENT: usize = 18;
    let mut text = String::new();
    for check in checks {
        let (style, mark) = match check.status {
            Status::Passed => (GOOD, "ok"),
            Status::Warning => (DOUBTFUL, "warn"),
            Status::Failed => (BAD, "FAIL"),
            Status::NotChecked => (ASIDE, "?"),
        };
        let message = wrap(&inert(&check.message), 80 - INDENT).join(&format!("\n{:INDENT$}", ""));
        writeln!(text, "{style}{mark:<5}{style:#}{:<13}{message}", check.name)?;
        for advice in &check.advice {
            let advice = wrap(&inert(advice), 78 - INDENT).join(&format!("\n{:INDENT$}  ", ""));
            writeln!(text, "{:INDENT$}- {advice}", "")?;
        }
    }
    writeln!(text, "\n{BOLD}{summary}{BOLD:#}")?;
    Ok(text)
}
