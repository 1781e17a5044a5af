//! `cargo xtask record`

use std::{
    fmt::Write,
    fs,
    io::{BufRead, BufReader},
    path::Path,
    process::Stdio,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};

use crate::{
    build::{self, Binaries},
    cluster::{Cluster, Kubelets, items, text},
    image, story, traffic,
};

const PICTURE: &str = "docs/recording.svg";

/// How long a reader is given after each command.
const PAUSE: Duration = Duration::from_secs(1);

/// Lines of a terminal, each with the time at which it appeared.
#[derive(Default)]
struct Recording(Vec<(Duration, String)>);

impl Recording {
    /// Runs `berth`, and gives its exit status.
    fn run(&mut self, cluster: &Cluster, berth: &Path, args: &str) -> Result<Option<i32>> {
        let typed = self.0.last().map(|it| it.0 + PAUSE);
        self.0.extend(typed.map(|at| (at, String::new())));
        let typed = typed.unwrap_or_default();
        self.0.push((typed, format!("\x1b[1m$ berth {args}\x1b[0m")));

        let mut command = cluster.command(berth);
        command.args(args.split(' ')).env("CLICOLOR_FORCE", "1").stdout(Stdio::piped());
        let (began, mut child) = (Instant::now(), command.spawn()?);
        for line in BufReader::new(child.stdout.take().context("berth has no output")?).lines() {
            self.0.push((typed + began.elapsed(), line?));
        }
        Ok(child.wait()?.code())
    }

    /// Where animations do not run, every line shows at once.
    fn svg(&self) -> Result<String> {
        let mut style = "    @keyframes absent { from, to { visibility: hidden } }\n".to_owned();
        for (number, (at, _)) in (1..).zip(&self.0) {
            let seconds = at.as_secs_f32();
            writeln!(
                style,
                "    text > tspan:nth-of-type({number}) {{ animation: absent {seconds:.1}s }}"
            )?;
        }
        let lines: Vec<_> = self.0.iter().map(|it| it.1.as_str()).collect();
        let still = anstyle_svg::Term::new()
            .palette(anstyle_svg::WIN10_CONSOLE)
            .render_svg(&lines.join("\n"));
        Ok(still.replacen("  </style>", &format!("{style}  </style>"), 1))
    }
}

/// Records `drain` and `explain` on a new cluster, which has no operator.
pub fn run() -> Result<()> {
    let binaries = Binaries::debug()?;
    let cluster = Cluster::with_kubelets("recording", Kubelets::local()?, &image::all(&binaries)?)?;
    cluster.kubectl("label node node-3 pool=functions")?;
    cluster.kubectl(&format!("taint node node-3 {}", story::TAINT))?;
    cluster.apply_example("safe-drain/app.yaml")?;
    cluster.apply_example("tainted-nodes/function.yaml")?;
    cluster.wait_until("deployment storefront", |it| it["status"]["readyReplicas"] == 1)?;
    cluster.wait_until("pods -n openfaas-fn", |it| {
        items(&it["items"][0]["status"]["conditions"]).len() == 1
    })?;
    let pods = cluster.get("pods -l app=storefront")?;

    let mut recording = Recording::default();
    let explained = recording.run(&cluster, &binaries.berth, "explain pods -A")?;
    let drain = format!("drain {} --yes", text(&pods["items"][0]["spec"]["nodeName"]));
    let ([tally], drained) = traffic::during(&cluster, ["storefront"], || {
        recording.run(&cluster, &binaries.berth, &drain)
    })?;
    ensure!(
        (explained, drained, tally.lost) == (Some(1), Some(0), 0),
        "{:#?}\n{tally:?}",
        recording.0
    );

    fs::write(build::root().join(PICTURE), recording.svg()?)?;
    println!("Wrote {PICTURE}");
    Ok(())
}
