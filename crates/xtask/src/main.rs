//! `cargo xtask`

use std::process::{Command, ExitCode};

use anyhow::Result;
use clap::Parser;
use xtask::{
    bench, build,
    command::Run,
    demo, generate, image, package, recording, test,
    tools::{Program, locate},
};

/// Berth's development tasks
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Start a local cluster with Berth, and show it at work
    Demo {
        /// Stop the cluster that an earlier demo left running
        #[arg(long)]
        stop: bool,
        /// Run no kubelets, even where that is possible
        #[arg(long, conflicts_with = "stop")]
        control_plane: bool,
        /// Only install Berth, to follow the guides on
        #[arg(long, conflicts_with = "stop")]
        empty: bool,
    },
    /// Record berth at work on a local cluster, as the picture in the README
    Record,
    /// Run the tests, on real Kubernetes components
    Test(test::Settings),
    /// Write target/berth-image.tar, tagged localhost/berth:dev
    Image,
    /// Measure Berth against the least that its jobs could cost
    Bench(bench::Settings),
    /// Rewrite the generated files
    Generate {
        /// Only check that they are current
        #[arg(long)]
        check: bool,
    },
    /// Run `helm lint` on the chart, and test its alert rules with promtool
    LintChart,
    /// Run actionlint on the GitHub workflows
    LintWorkflows,
    /// Check the licences and bans in deny.toml
    Deny,
    /// Install Berth from a git URL and from its packaged crates, and run what that gives
    CheckInstall,
}

fn main() -> ExitCode {
    let result = match Task::parse() {
        Task::Demo { stop: true, .. } => demo::stop(),
        Task::Demo { control_plane, empty, .. } => demo::run(control_plane, empty),
        Task::Record => recording::run(),
        Task::Test(settings) => test::run(&settings),
        Task::Image => {
            image::release().map(|path| println!("Wrote {} ({})", path.display(), image::BERTH))
        }
        Task::Bench(settings) => bench::run(&settings),
        Task::Generate { check } => generate::run(check),
        Task::LintChart => lint_chart(),
        Task::LintWorkflows => check(Program::Actionlint, ".", ""),
        Task::Deny => check(Program::CargoDeny, ".", "--locked check licenses bans sources"),
        Task::CheckInstall => package::check_install(),
    };
    let Err(error) = result else { return ExitCode::SUCCESS };
    eprintln!("error: {error:#}");
    ExitCode::FAILURE
}

fn lint_chart() -> Result<()> {
    check(Program::Helm, ".", "lint --strict charts/berth")?;
    check(Program::Promtool, "charts/berth/monitoring", "test rules alerts.test.yaml")
}

/// Runs a checker in a folder of the repository.
fn check(program: Program, folder: &str, args: &str) -> Result<()> {
    let mut command = Command::new(locate(program)?);
    command.args(args.split_whitespace()).current_dir(build::root().join(folder)).show()
}
