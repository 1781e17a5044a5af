//! Pods that need a `Fail` profile, created without pause while something goes wrong.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::{
    build,
    cluster::{Cluster, Process},
    command::eventually,
    image,
};

/// The namespace of those pods, and the name of their profile.
pub const STRICT: &str = "strict";

/// The stream. It ends when this is dropped.
pub struct Stream(Process);

/// Creates the namespace and the profile.
pub fn prepare(cluster: &Cluster) -> Result<()> {
    cluster.add_namespace(STRICT)?;
    let spec = json!({"namespaceSelector": crate::cluster::only(STRICT), "podSelector": {}, "failurePolicy": "Fail", "tolerations": [{"key": "needed"}]});
    cluster.apply(&json!({"apiVersion": "berth.dev/v1alpha1", "kind": "PlacementProfile", "metadata": {"name": STRICT}, "spec": spec}).to_string())?;
    cluster.kubectl(&format!("wait --for condition=Ready placementprofile/{STRICT}")).map(drop)
}

impl Stream {
    /// Starts it, and waits for its first report.
    pub fn start(cluster: &Cluster) -> Result<Self> {
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "steady"}, "spec": {"containers": [{"name": "app", "image": image::PAUSE}]}});
        let mut command = cluster.command(&build::release("berth-fixtures")?);
        command.args([
            "pod-stream",
            "--namespace",
            STRICT,
            "--expect",
            r#""key":"needed""#,
            "--pod",
            &pod.to_string(),
        ]);
        let stream =
            Self(cluster.spawn("stream", command.arg("--kubeconfig").arg(cluster.kubeconfig()))?);
        eventually("the stream", || stream.tally()).map(|_| stream)
    }

    /// The counts so far: `admitted`, `unchanged` and `refused`, with `refusing_seconds`.
    pub fn tally(&self) -> Result<Value> {
        let log = self.0.log();
        log.lines().rev().find_map(|line| serde_json::from_str(line).ok()).context(log)
    }

    /// The counts, once a thousand more pods have been admitted in a row.
    pub fn settled(&self) -> Result<Value> {
        let count = |tally: &Value, key| tally[key].as_u64().unwrap_or_default();
        let before = count(&self.tally()?, "admitted");
        eventually("pods to be admitted", || {
            let now = self.tally()?;
            ensure!(
                count(&now, "since_refusal").min(count(&now, "admitted") - before) >= 1000,
                "{now}"
            );
            Ok(now)
        })
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        // It may have ended with its cluster.
        let _ = self.0.kill();
    }
}
