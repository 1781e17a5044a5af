//! Pods that need a `Fail` profile, created one after another while something goes wrong.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::{
    build::Binaries,
    cluster::{Cluster, Process, only, resource},
    command::eventually,
    image,
};

/// The namespace of those pods, and the name of their profile.
pub const STRICT: &str = "strict";

/// The stream. It ends when this is dropped.
pub struct Stream {
    process: Process,
    pace: Pace,
}

/// How fast pods are created.
#[derive(Clone, Copy)]
pub enum Pace {
    /// Up to ten a second, which leaves the machine to other tests.
    Steady,
    /// As fast as the API server answers.
    FlatOut,
}

impl Pace {
    fn pause_milliseconds(self) -> &'static str {
        match self {
            Self::Steady => "200",
            Self::FlatOut => "0",
        }
    }

    /// How many pods in a row show that a disturbance is over.
    fn run_length(self) -> u64 {
        match self {
            Self::Steady => 20,
            Self::FlatOut => 1000,
        }
    }
}

/// Creates the namespace and the profile.
pub fn prepare(cluster: &Cluster) -> Result<()> {
    cluster.add_namespace(STRICT)?;
    let spec = json!({"namespaceSelector": only(STRICT), "podSelector": {}, "failurePolicy": "Fail", "tolerations": [{"key": "needed"}]});
    cluster.apply_object(&resource("PlacementProfile", STRICT, &spec))?;
    cluster.wait_until_ready(&format!("placementprofile {STRICT}"))
}

impl Stream {
    /// Starts it, and waits for its first report.
    pub fn start(cluster: &Cluster, binaries: &Binaries, pace: Pace) -> Result<Self> {
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "steady"}, "spec": {"containers": [{"name": "app", "image": image::PAUSE}]}});
        let mut command = cluster.fixture(binaries, "pod-stream");
        command.args(["--namespace", STRICT, "--pod", &pod.to_string()]);
        command.args(["--expect", r#""key":"needed""#]);
        command.args(["--pause-milliseconds", pace.pause_milliseconds()]);
        let process = cluster.spawn("stream", &mut command)?;
        let stream = Self { process, pace };
        eventually("the stream", || stream.tally()).map(|_| stream)
    }

    /// The counts so far: `admitted`, `unchanged` and `refused`, with `refusing_seconds`.
    pub fn tally(&self) -> Result<Value> {
        let log = self.process.log();
        log.lines().rev().find_map(|line| serde_json::from_str(line).ok()).context(log)
    }

    /// The counts, once a long run of further pods has been admitted.
    pub fn settled(&self) -> Result<Value> {
        let count = |tally: &Value, key| tally[key].as_u64().unwrap_or_default();
        let before = count(&self.tally()?, "admitted");
        let run =
            |tally: &Value| count(tally, "since_refusal").min(count(tally, "admitted") - before);
        // Each wait is only for a longer run than any so far, so a slow machine does not time out.
        let mut longest = 0;
        loop {
            let now = eventually("pods to be admitted", || {
                let now = self.tally()?;
                ensure!(run(&now) > longest, "{now}");
                Ok(now)
            })?;
            longest = run(&now);
            if longest >= self.pace.run_length() {
                return Ok(now);
            }
        }
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        // It may have ended with its cluster.
        let _ = self.process.kill();
    }
}
