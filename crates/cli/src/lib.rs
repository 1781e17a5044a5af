//! The `berth` command: its arguments, and how results are shown.

mod audit;
mod cleanup;
mod completions;
mod convert;
mod crds;
mod doctor;
mod drain;
mod evict;
mod explain;
mod files;
mod lint;
#[cfg(unix)]
mod logging;
mod moves;
#[cfg(unix)]
mod operator;
mod output;
mod page;
mod plan;
mod render;
mod scheduler;
mod snapshot;
mod source;
#[cfg(unix)]
mod wait_for_idle;

use std::{
    io,
    path::PathBuf,
    process::ExitCode,
    sync::{Arc, Once},
    time::Duration,
};

use berth_client::{ApiError, Connection, Limits};
use berth_core::model::{release::Release, text::list};
use berth_manifests::Diagnostic;
use berth_simulator::snapshot::NotChecked;
use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand, ValueEnum};

/// How long a command waits for the answer to one request. The API server may spend 30 s on a webhook.
const TIMEOUT: Duration = Duration::from_secs(35);

/// Decides where pods run on Kubernetes, and how they leave.
#[derive(Parser)]
#[command(
    name = "berth",
    version,
    after_help = "Examples:
  berth explain pods -A
  berth drain worker-3
  berth lint -f manifests/

Exit status: 0 for nothing to report, 1 for findings, 2 for could not run."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Explain(explain::Explain),
    Plan(plan::Plan),
    Drain(drain::Drain),
    Audit(audit::Audit),
    Evict(evict::Evict),
    Snapshot(snapshot::Snapshot),
    Render(render::Render),
    Lint(lint::Lint),
    Convert(convert::Convert),
    /// Print the definitions of Berth's resources
    #[command(after_help = "Example:\n  berth crds | kubectl apply --server-side -f -")]
    Crds,
    Doctor(doctor::Doctor),
    Cleanup(cleanup::Cleanup),
    #[cfg(unix)]
    Operator(Box<operator::Operator>),
    #[command(subcommand)]
    Scheduler(scheduler::Scheduler),
    #[cfg(unix)]
    WaitForIdle(wait_for_idle::WaitForIdle),
    Completions(completions::Completions),
}

#[derive(Args)]
#[command(next_help_heading = "Cluster")]
struct ClusterArgs {
    /// The kubeconfig file to use
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// The kubeconfig context to use
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
}

impl ClusterArgs {
    fn connection(&self) -> Connection {
        Connection { kubeconfig: self.kubeconfig.clone(), context: self.context.clone() }
    }

    /// A client for a command that someone is waiting for.
    fn client(&self) -> Result<kube::Client, Failure> {
        let once = Once::new();
        let on_slow = Arc::new(move || {
            once.call_once(|| {
                output::note(format_args!("waiting for the API server, for up to {TIMEOUT:?}"));
            });
        });
        Ok(self.connection().client(Limits { timeout: TIMEOUT, on_slow })?)
    }

    /// The same with the cluster's release, after a warning if that is too old.
    async fn checked_client(&self) -> Result<(kube::Client, Option<Release>), Failure> {
        let client = self.client()?;
        let release = berth_client::release(&client).await.map_err(unreachable)?;
        if let Some(why) = release.and_then(Release::too_old) {
            output::warning(format_args!("{why}, or this answer may be wrong"));
        }
        Ok((client, release))
    }
}

/// A request that failed, with what to do about that.
#[expect(clippy::needless_pass_by_value, reason = "it is for `map_err`")]
fn unreachable(error: ApiError) -> Failure {
    format!("{error}; check that kubectl works with this context").into()
}

/// The formats of a report.
#[derive(Clone, Copy, Default, ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
}

/// The formats of output that is to be applied.
#[derive(Clone, Copy, Default, ValueEnum)]
enum ManifestFormat {
    #[default]
    Yaml,
    Json,
}

/// How a command ended, which is its exit status.
#[derive(Clone, Copy)]
enum Outcome {
    Clean = 0,
    Findings = 1,
    CouldNotRun = 2,
}

impl Outcome {
    fn finding_if(has_findings: bool) -> Self {
        if has_findings { Self::Findings } else { Self::Clean }
    }

    /// The outcome of an answer that is about to be printed. Anything that it depends on and that
    /// could not be read is reported now, so that it comes first.
    fn of_answer(has_findings: bool, not_checked: &NotChecked) -> Self {
        not_checked.failures().for_each(output::error);
        if not_checked.is_complete() { Self::finding_if(has_findings) } else { Self::CouldNotRun }
    }
}

/// Mistakes in files, each of which is reported on a line of its own.
#[derive(Debug, thiserror::Error)]
#[error("{}", list(.0, usize::MAX))]
struct Mistakes(Vec<Diagnostic>);

/// Why a command could not run.
type Failure = Box<dyn std::error::Error>;

/// Runs the command line. `invoked_as` is how usage messages name the program.
pub fn main(invoked_as: &'static str) -> ExitCode {
    let matches = Cli::command().bin_name(invoked_as).get_matches();
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let result = match cli.command {
        Command::Explain(explain) => block_on(explain.run()),
        Command::Plan(plan) => block_on(plan.run()),
        Command::Drain(drain) => block_on(drain.run()),
        Command::Audit(audit) => block_on(audit.run()),
        Command::Evict(evict) => block_on(evict.run()),
        Command::Snapshot(snapshot) => block_on(snapshot.run()),
        Command::Render(render) => render.run(),
        Command::Lint(lint) => block_on(lint.run()),
        Command::Convert(convert) => block_on(convert.run()),
        Command::Crds => crds::run(),
        Command::Completions(completions) => completions.run(),
        Command::Doctor(doctor) => block_on(doctor.run()),
        Command::Cleanup(cleanup) => block_on(cleanup.run()),
        #[cfg(unix)]
        Command::Operator(operator) => block_on(operator.run()),
        Command::Scheduler(scheduler) => scheduler.run(),
        #[cfg(unix)]
        Command::WaitForIdle(wait) => wait.run(),
    };
    let outcome = result.unwrap_or_else(|failure| {
        match failure.downcast_ref() {
            Some(Mistakes(all)) => all.iter().for_each(output::error),
            None => output::error(failure),
        }
        Outcome::CouldNotRun
    });
    ExitCode::from(outcome as u8)
}

fn block_on(command: impl Future<Output = Result<Outcome, Failure>>) -> Result<Outcome, Failure> {
    // More threads than this would only cost memory on a large node.
    let threads = std::thread::available_parallelism().map_or(1, usize::from).clamp(2, 4);
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(threads).enable_all().build();
    runtime.map_err(|error: io::Error| format!("cannot start: {error}"))?.block_on(command)
}

/// Accepts the name of a namespace.
fn namespace_name(name: &str) -> Result<String, &'static str> {
    if berth_core::model::spec::is_namespace_name(name) {
        Ok(name.to_owned())
    } else {
        Err("must be up to 63 lower-case letters, digits and '-'")
    }
}

/// Accepts what the API server does as a container's image.
fn image_name(name: &str) -> Result<String, &'static str> {
    if name.is_empty() || name.contains(char::is_whitespace) {
        Err("must be an image's name, such as registry.example.com/berth:0.1.0")
    } else {
        Ok(name.to_owned())
    }
}

/// Looks up a variable that a `stack.yml` uses.
fn environment(name: &str) -> Option<String> {
    std::env::var(name).ok()
}
