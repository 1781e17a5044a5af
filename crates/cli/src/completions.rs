//! `berth completions`

use clap::{Args, CommandFactory};
use clap_complete::Shell;

use crate::{Cli, Failure, Outcome, output};

/// Print a script that completes berth's commands and flags
#[derive(Args)]
#[command(after_help = "Examples:
  source <(berth completions bash)
  berth completions fish > ~/.config/fish/completions/berth.fish")]
pub(crate) struct Completions {
    /// The shell that it is for
    shell: Shell,
}

impl Completions {
    pub(crate) fn run(&self) -> Result<Outcome, Failure> {
        // The generator panics if it cannot write, as when a pipe closes.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "berth", &mut script);
        output::emit(&String::from_utf8(script)?).map(|()| Outcome::Clean)
    }
}
