//! `berth scheduler`

mod install;
mod patch;
mod run;

use berth_operator::supervisor::{TETHER, tether};
use clap::Subcommand;

use crate::{Failure, Outcome, block_on};

/// Run kube-scheduler under a SchedulerPolicy
#[derive(Subcommand)]
#[command(after_help = "Example:\n  berth scheduler patch")]
pub(crate) enum Scheduler {
    Run(run::Run),
    Patch(patch::Patch),
    Install(install::Install),
    #[command(name = TETHER, hide = true)]
    Tether {
        #[arg(last = true, required = true)]
        command: Vec<String>,
    },
}

impl Scheduler {
    pub(crate) fn run(self) -> Result<Outcome, Failure> {
        match self {
            Self::Run(run) => block_on(run.run()),
            Self::Patch(patch) => patch.run(),
            Self::Install(install) => install.run(),
            Self::Tether { command } => {
                Err(format!("cannot run kube-scheduler: {}", tether(&command)).into())
            }
        }
    }
}
