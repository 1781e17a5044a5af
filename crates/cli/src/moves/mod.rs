//! What `berth drain` and `berth evict` share: their flags, and the taking of their steps.

mod interrupt;
mod progress;
mod readings;
mod runner;
mod surges;

use std::time::Duration;

use berth_client::ApiError;
use berth_core::eviction::Waiting;
use berth_simulator::evict::{Action, Command, EvictionStep, Settings, StepFailure, WaitingFor};
use clap::Args;

use crate::{Format, Outcome};

pub(crate) use self::{
    interrupt::Interrupt,
    progress::Progress,
    readings::Readings,
    runner::{POLL, Runner},
    surges::remove_leftovers,
};

#[derive(Args)]
#[expect(clippy::struct_excessive_bools, reason = "each is a flag")]
pub(crate) struct MoveArgs {
    /// The most unready pods in each workload and, for evict, the most steps in progress at once
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..))]
    pub(crate) max_unavailable: u16,

    /// How long to wait for a step to become safe, and for it to finish after the pod's grace period
    #[arg(long, value_name = "DURATION", default_value = "5m")]
    timeout: berth_api::Duration,

    /// Also move Jobs' pods, busy pods, and those annotated safe-to-evict=false or do-not-disrupt
    #[arg(long)]
    interrupt: bool,

    /// Also move pods whose emptyDir or ephemeral volumes would be lost, or hostPath data left behind
    #[arg(long)]
    delete_emptydir_data: bool,

    /// Also delete pods that have no owner, which nothing creates again
    #[arg(long)]
    force: bool,

    /// Also move a workload's last Ready pod, which leaves it with none for a time
    #[arg(long)]
    allow_outage: bool,

    /// Confirm that Longhorn's replicas are off the nodes, so that its pods may be evicted
    #[arg(long)]
    pub(crate) longhorn_replicas_moved: bool,

    /// Make the changes, instead of only showing them
    #[arg(long)]
    pub(crate) yes: bool,

    /// The output's format
    #[arg(short, long, value_enum, default_value_t, value_name = "FORMAT")]
    output: Format,
}

impl MoveArgs {
    pub(crate) fn settings(&self, command: Command) -> Settings {
        Settings {
            command,
            max_unavailable: self.max_unavailable.into(),
            interrupt: self.interrupt,
            delete_local_data: self.delete_emptydir_data,
            force: self.force,
            allow_outage: self.allow_outage,
            longhorn_replicas_moved: self.longhorn_replicas_moved,
            ..Settings::default()
        }
    }

    pub(crate) fn timeout(&self) -> Duration {
        // Longer than anyone waits, and short enough to add to any instant.
        Duration::from(self.timeout).min(Duration::from_secs(u32::MAX.into()))
    }

    pub(crate) fn is_text(&self) -> bool {
        matches!(self.output, Format::Text)
    }

    /// What the steps of one command have in common. From here on, Ctrl-C asks it to stop.
    pub(crate) fn session(&self, client: kube::Client) -> Session {
        Session {
            client,
            timeout: self.timeout(),
            progress: Progress::new(self.is_text()),
            interrupt: Interrupt::listen(),
        }
    }
}

pub(crate) struct Session {
    pub(crate) client: kube::Client,
    pub(crate) timeout: Duration,
    pub(crate) progress: Progress,
    pub(crate) interrupt: Interrupt,
}

/// Why no further step is begun.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Stop {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error("{0}")]
    Unread(String),
    #[error(transparent)]
    StepFailure(#[from] StepFailure),
    #[error("--timeout passed while waiting for {0}")]
    TimedOut(WaitingFor),
    #[error("--timeout passed while {pod} was waiting for {awaited}, so it stays where it is")]
    NotReplaced { pod: String, awaited: Box<Waiting> },
    #[error("it was interrupted")]
    Interrupted,
}

impl Stop {
    pub(crate) fn outcome(&self) -> Outcome {
        match self {
            Self::Api(_) | Self::Unread(_) => Outcome::CouldNotRun,
            _ => Outcome::Findings,
        }
    }
}

/// How the steps went.
#[derive(Default)]
pub(crate) struct Report {
    pub(crate) done: usize,
    /// The steps that could not be taken after all, by index, each with the reason.
    pub(crate) skipped: Vec<(usize, String)>,
    /// Whether the API server refused the write for any of those.
    pub(crate) was_refused: bool,
    pub(crate) stopped: Option<Stop>,
}

pub(crate) fn describe(step: &EvictionStep) -> String {
    let subject = &step.subject;
    let pod = format!("pod {}/{}", subject.namespace, subject.name);
    match &step.action {
        Action::Restart { workload } => format!("restart {workload}"),
        Action::Evict { surge: true } => format!("move {pod} from {}", subject.node),
        _ if subject.node.is_empty() => format!("evict {pod}"),
        _ => format!("evict {pod} from {}", subject.node),
    }
}
