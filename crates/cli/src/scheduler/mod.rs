//! `berth scheduler`

#[cfg(unix)]
mod install;
mod patch;
#[cfg(unix)]
mod run;

#[cfg(unix)]
use berth_operator::supervisor::{TETHER, tether};
use clap::Subcommand;

use crate::{Failure, Outcome};

/// Run kube-scheduler under a SchedulerPolicy
#[derive(Subcommand)]
#[command(after_help = "Example:\n  berth scheduler patch")]
pub(crate) enum Scheduler {
    #[cfg(unix)]
    Run(run::Run),
    Patch(patch::Patch),
    #[cfg(unix)]
    Install(install::Install),
    #[cfg(unix)]
    #[command(name = TETHER, hide = true)]
    Tether {
        #[arg(last = true, required = true)]
        command: Vec<String>,
    },
}

impl Scheduler {
    pub(crate) fn run(self) -> Result<Outcome, Failure> {
        match self {
            #[cfg(unix)]
            Self::Run(run) => crate::block_on(run.run()),
            Self::Patch(patch) => patch.run(),
            #[cfg(unix)]
            Self::Install(install) => install.run(),
            #[cfg(unix)]
            Self::Tether { command } => {
                Err(format!("cannot run kube-scheduler: {}", tether(&command)).into())
            }
        }
    }
}
