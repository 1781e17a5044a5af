//! Calling a function's pods over HTTP, as a gateway in front of its Service would.

use std::{
    path::Path,
    sync::atomic::{AtomicUsize, Ordering},
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::{Result, bail};
use serde_json::Value;

use crate::{cluster::Cluster, command::Run};

/// What became of a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Answer {
    /// It was worked to the end.
    Done,
    /// It got a 429.
    Rejected,
    /// Anything else.
    Lost,
}

/// A function's Deployment in the namespace `openfaas-fn`, on a cluster that runs its own kubelets.
#[derive(Clone, Copy)]
pub struct Function<'a> {
    /// Its cluster.
    pub cluster: &'a Cluster,
    /// Its name.
    pub name: &'a str,
}

impl Function<'_> {
    /// All its pods.
    pub fn pods(&self) -> Result<Vec<Value>> {
        self.cluster.list(&format!("pods -n openfaas-fn -l faas_function={}", self.name))
    }

    /// The pods that its Service would send calls to.
    pub fn endpoints(&self) -> Result<Vec<Value>> {
        let is_ready = |it: &Value| it["type"] == "Ready" && it["status"] == "True";
        let mut pods = self.pods()?;
        pods.retain(|pod| {
            pod["metadata"]["deletionTimestamp"].is_null()
                && pod["status"]["conditions"]
                    .as_array()
                    .is_some_and(|all| all.iter().any(is_ready))
        });
        Ok(pods)
    }

    /// Its `spec.replicas`.
    pub fn replicas(&self) -> Result<u64> {
        Ok(self
            .cluster
            .kubectl(&format!(
                "get deployment -n openfaas-fn {} -o jsonpath={{.spec.replicas}}",
                self.name
            ))?
            .parse()?)
    }

    /// Its events with this reason, as their messages in order of time.
    pub fn events(&self, reason: &str) -> Result<Vec<String>> {
        let mut events = self.cluster.list(&format!(
            "events -n openfaas-fn --field-selector involvedObject.name={},reason={reason}",
            self.name
        ))?;
        events.sort_by_key(|it| it["eventTime"].to_string());
        Ok(events.iter().filter_map(|it| it["message"].as_str()).map(str::to_owned).collect())
    }

    /// Makes one call of this length to one pod.
    pub fn call_pod(&self, pod: &Value, seconds: u32) -> Result<Answer> {
        let Some(address) = pod["status"]["podIP"].as_str() else { return Ok(Answer::Lost) };
        let url = format!("http://{address}:8080/work/{seconds}");
        let mut curl = self.cluster.command(Path::new("curl"));
        curl.args([
            "--silent",
            "--noproxy",
            "*",
            "--write-out",
            " %{http_code}",
            "--max-time",
            &(seconds + 10).to_string(),
            &url,
        ]);
        let printed = String::from_utf8(curl.attempt("")?.stdout)?;
        Ok(match printed.rsplit_once(' ') {
            Some((body, "200")) if body == format!("worked for {seconds}s") => Answer::Done,
            Some((_, "429")) => Answer::Rejected,
            _ => Answer::Lost,
        })
    }

    /// Calls each pod in turn until one takes the call, as a queue's worker does.
    pub fn call(&self, seconds: u32) -> Result<Answer> {
        static TURN: AtomicUsize = AtomicUsize::new(0);
        let deadline = Instant::now() + Duration::from_mins(2);
        while Instant::now() < deadline {
            let mut pods = self.endpoints()?;
            let first = TURN.fetch_add(1, Ordering::Relaxed).checked_rem(pods.len()).unwrap_or(0);
            pods.rotate_left(first);
            for pod in &pods {
                match self.call_pod(pod, seconds)? {
                    Answer::Rejected => {}
                    answer => return Ok(answer),
                }
            }
            sleep(Duration::from_secs(1));
        }
        bail!("no pod of {} took the call", self.name)
    }
}
