//! How long `berth drain` takes to move many workloads, against starting one pod, and what the
//! webhook costs other evictions.

use std::time::Instant;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::{median, worst};
use crate::{
    build::Binaries,
    cluster::{Cluster, Kubelets, is_ready, items, text},
    command::Run,
    image, install,
};

const ROUNDS: usize = 3;
const WORKLOADS: usize = 20;
const EVICTIONS: usize = 100;

pub(super) fn run(binaries: &Binaries) -> Result<()> {
    let kubelets = Kubelets::local().context("this benchmark needs local kubelets")?;
    let cluster = Cluster::with_kubelets("bench-drain", kubelets, &image::all(binaries)?)?;
    let (mut starts, mut extras) = (Vec::new(), Vec::new());
    for round in 1..=ROUNDS {
        eprintln!("Round {round} of {ROUNDS}");
        cluster.kubectl("cordon node-2 node-3")?;
        let began = Instant::now();
        cluster.apply_object(&deployment(0))?;
        await_ready(&cluster, 1)?;
        let start = began.elapsed().as_secs_f64();
        cluster.create((1..WORKLOADS).map(deployment))?;
        await_ready(&cluster, WORKLOADS)?;
        cluster.kubectl("uncordon node-2 node-3")?;
        let is_open = |node: &Value| node["spec"]["taints"].is_null();
        cluster.wait_until("nodes", |list| items(&list["items"]).iter().all(is_open))?;

        let began = Instant::now();
        cluster.command(&binaries.berth).args(["drain", "node-1", "--yes"]).text()?;
        extras.push(began.elapsed().as_secs_f64() - start);
        starts.push(start);
        cluster.kubectl("uncordon node-1")?;
        cluster.kubectl("delete deployments --all")?;
        await_ready(&cluster, 0)?;
    }
    println!("One pod is Ready after {:.1} s", median(&starts));
    println!(
        "Draining {WORKLOADS} one-replica Deployments takes {:.1} s more, and {:.1} s at worst; target 15 or less",
        median(&extras),
        worst(&extras)
    );
    uncovered_evictions(&cluster)
}

/// Dry runs for a pod that no profile covers, in a namespace for which the webhook is registered.
fn uncovered_evictions(cluster: &Cluster) -> Result<()> {
    install::chart(cluster, "")?;
    cluster.apply_object(&deployment(0))?;
    cluster.apply_example("safe-drain/profile.yaml")?;
    cluster.wait_until_ready("placementprofile safe-drain")?;
    await_ready(cluster, 1)?;
    let name = text(&cluster.list("pods")?[0]["metadata"]["name"]).to_owned();
    let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}, "deleteOptions": {"dryRun": ["All"]}});
    let create = format!("create -f - --raw /api/v1/namespaces/default/pods/{name}/eviction");

    let requests_for_pods = || {
        let log = cluster.audit_log()?;
        anyhow::Ok(log.iter().filter(|it| it["objectRef"]["resource"] == "pods").count())
    };
    let before = requests_for_pods()?;
    for _ in 0..EVICTIONS {
        cluster.kubectl_command(&create).feed(&eviction.to_string())?;
    }
    let requests = requests_for_pods()? - before;
    let metrics = cluster.get_raw("/metrics")?;
    let total = |suffix: &str| -> f64 {
        let series = format!(
            "apiserver_admission_webhook_admission_duration_seconds_{suffix}{{name=\"eviction-"
        );
        let lines = metrics.lines().filter(|it| it.starts_with(&series));
        lines.filter_map(|it| it.rsplit(' ').next()?.parse::<f64>().ok()).sum()
    };
    println!(
        "{} evictions that no profile covers took the webhook {:.1} ms each, and {requests} requests for pods; target 0",
        total("count"),
        total("sum") / total("count") * 1000.0
    );
    Ok(())
}

fn await_ready(cluster: &Cluster, count: usize) -> Result<()> {
    let are_ready = |pods: &[Value]| pods.len() == count && pods.iter().all(is_ready);
    cluster.wait_until("pods", |list| are_ready(items(&list["items"]))).map(drop)
}

fn deployment(index: usize) -> Value {
    let labels = json!({"app": format!("app-{index}")});
    let container = json!({
        "name": "app", "image": image::FUNCTION, "env": [{"name": "fault", "value": "quit"}],
        "readinessProbe": {"tcpSocket": {"port": 8080}, "initialDelaySeconds": 5, "periodSeconds": 1},
    });
    json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": labels["app"]},
        "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": {"containers": [container]}}},
    })
}
