//! `cargo xtask test`

use std::{
    env,
    io::{BufRead, BufReader},
    net::{Ipv6Addr, TcpListener},
    num::NonZero,
    process::{Command, Stdio},
    thread,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::Args;

use crate::{
    build::{self, Binaries},
    cluster::{Cluster, EXTERNAL_KUBECONFIG, Kubelets},
    command::Run,
    tools::{KUBERNETES_VERSION, Program, locate},
};

/// The module of the tests that run containers.
const KUBELET_TESTS: &str = "kubelets::";

/// The oldest Kubernetes that Berth supports, and the tests that depend most on the version.
const OLDEST: &str = "1.33.4";
const VERSIONED_TESTS: [&str; 4] =
    ["admission::", "configurations::", "differential::", "validation::"];

/// Multiplies the cases of each property test.
const ROUNDS: &str = "BERTH_TEST_ROUNDS";

const LINES_OF_A_FAILURE: usize = 16;

/// What to test.
#[derive(Args)]
pub struct Settings {
    /// Add soak runs, more random cases and the oldest Kubernetes, and use optimised binaries
    #[arg(long)]
    full: bool,
    /// Passed on to `cargo test`, such as part of a test's name
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    args: Vec<String>,
}

/// Runs the tests that `settings` select.
pub fn run(settings: &Settings) -> Result<()> {
    let kubelets = kubelets()?;
    let suite =
        Suite { features: features(kubelets.as_ref(), settings.full), is_full: settings.full };

    // These come first, so that their progress shows and no test waits on them.
    let fetch = || {
        let is_local = matches!(kubelets, Some(Kubelets::Local));
        let on_nodes: &[Program] = if is_local { &Program::NODE } else { &[] };
        Program::CONTROL_PLANE.iter().chain(on_nodes).try_for_each(|&it| locate(it).map(drop))
    };
    let compile = || {
        suite.cargo("build")?.args(["--bins", "--tests"]).show()?;
        if settings.full {
            Binaries::release()?;
        }
        Ok(())
    };
    both(fetch, compile)?;

    let outcome = if settings.args.is_empty() {
        suite.run_all()
    } else {
        // clap takes a leading `--` for its own.
        let is_lost = env::args().any(|it| it == "--") && !settings.args.contains(&"--".to_owned());
        suite.test()?.args(is_lost.then_some("--")).args(&settings.args).show()
    };
    outcome.and(Cluster::sweep())
}

/// Where containers can run. In CI, nowhere is an error.
fn kubelets() -> Result<Option<Kubelets>> {
    let available = Kubelets::available().with_context(|| {
        format!("kubelets cannot run here, and {EXTERNAL_KUBECONFIG} names no other cluster")
    });
    match available {
        Err(why) if env::var_os("CI").is_none() => {
            eprintln!("warning: the tests that run containers will be ignored: {why:#}");
            Ok(None)
        }
        other => other.map(Some),
    }
}

/// The features of `berth-e2e` that this machine allows.
fn features(kubelets: Option<&Kubelets>, is_full: bool) -> Vec<&'static str> {
    let containers = kubelets.map(|kubelets| match kubelets {
        Kubelets::Local => "berth-e2e/local-kubelets",
        Kubelets::External(_) => "berth-e2e/kubelets",
    });
    let has_ipv6 = TcpListener::bind((Ipv6Addr::LOCALHOST, 0)).is_ok();
    [containers, has_ipv6.then_some("berth-e2e/ipv6"), is_full.then_some("berth-e2e/full")]
        .into_iter()
        .flatten()
        .collect()
}

struct Suite {
    features: Vec<&'static str>,
    is_full: bool,
}

impl Suite {
    fn cargo(&self, subcommand: &str) -> Result<Command> {
        let mut cargo = build::static_cargo(subcommand)?;
        cargo.args(["--workspace", "--features", &self.features.join(",")]);
        Ok(cargo)
    }

    fn test(&self) -> Result<Command> {
        Ok(self.configure(self.cargo("test")?))
    }

    fn configure(&self, mut cargo: Command) -> Command {
        cargo.arg("--no-fail-fast");
        // Dozens of Go programs share the machine. These trade their memory and threads for its time.
        cargo.envs([("GOGC", "400"), ("GOMEMLIMIT", "600MiB"), ("GOMAXPROCS", "1")]);
        if self.is_full && env::var_os(ROUNDS).is_none() {
            cargo.env(ROUNDS, "10");
        }
        cargo
    }

    /// Each thread of a cluster test holds a cluster, and one with kubelets costs far more. So the
    /// two kinds run side by side, each with its own number of threads.
    fn run_all(&self) -> Result<()> {
        // The tests mostly wait, so there are more threads than cores.
        let cores = thread::available_parallelism().map_or(1, NonZero::get).min(4);
        let threads = |count: usize| format!("--test-threads={count}");
        let cluster_tests =
            |args: &[&str]| run_tests(self.test()?.args(["--test", "e2e", "--"]).args(args));
        let on_control_planes = || cluster_tests(&["--skip", KUBELET_TESTS, &threads(cores + 2)]);
        let others = || {
            let with_kubelets = cluster_tests(&[KUBELET_TESTS, &threads(cores + 1)]);
            let mut without_cluster = build::static_cargo("test")?;
            without_cluster.args(["--workspace", "--exclude", "berth-e2e"]);
            all_errors(with_kubelets, run_tests(&mut self.configure(without_cluster)))
        };
        both(on_control_planes, others)?;

        if self.is_full && env::var_os(KUBERNETES_VERSION).is_none() {
            let mut oldest = self.test()?;
            oldest.env(KUBERNETES_VERSION, OLDEST).args(["--test", "e2e", "--"]);
            run_tests(oldest.args(VERSIONED_TESTS))?;
        }
        Ok(())
    }
}

/// Does two things at once, and lets each finish whatever becomes of the other.
fn both(
    first: impl FnOnce() -> Result<()> + Send,
    second: impl FnOnce() -> Result<()>,
) -> Result<()> {
    thread::scope(|scope| {
        let first = scope.spawn(first);
        let second = second();
        all_errors(first.join().map_err(|_| anyhow!("a thread panicked"))?, second)
    })
}

fn all_errors(first: Result<()>, second: Result<()>) -> Result<()> {
    match (first, second) {
        (Err(first), Err(second)) => bail!("{first:#}\n{second:#}"),
        (first, second) => first.and(second),
    }
}

/// Runs `cargo test`. Its error repeats the failures, which other tests' output would bury.
fn run_tests(cargo: &mut Command) -> Result<()> {
    let mut child = cargo.stdout(Stdio::piped()).spawn().context("cannot run cargo test")?;
    let mut printed = String::new();
    for line in BufReader::new(child.stdout.take().context("cargo has no output")?).lines() {
        let line = line? + "\n";
        print!("{line}");
        printed += &line;
    }
    ensure!(child.wait()?.success(), "cargo test failed\n{}", failures(&printed));
    Ok(())
}

/// The first lines of what each failed test printed.
fn failures(printed: &str) -> String {
    let reports = printed.split("\n---- ").skip(1);
    let lines = reports.flat_map(|report| report.lines().take(LINES_OF_A_FAILURE));
    lines.map(|line| &line[..line.floor_char_boundary(300)]).collect::<Vec<_>>().join("\n")
}
