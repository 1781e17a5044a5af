//! What `waitForIdle` costs a pod, and how soon it lets one go.

use std::{
    fs,
    io::Read,
    net::SocketAddr,
    path::PathBuf,
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::{alternate, median, worst};
use crate::{
    build::Binaries,
    calls::{Answer, Call},
    cluster::{Cluster, Kubelets, is_ready, items, resource, text},
    image, install,
};

const ROUNDS: u16 = 7;
const AT_REST: Duration = Duration::from_secs(30);

pub(super) fn run(binaries: &Binaries) -> Result<()> {
    let kubelets = Kubelets::local().context("this benchmark needs local kubelets")?;
    let cluster = Cluster::with_kubelets("bench-idle", kubelets, &image::all(binaries)?)?;
    install::chart(&cluster, "")?;
    for (name, termination) in [
        ("gauge", json!({"preset": "OpenFaaS"})),
        ("connections", json!({"waitForIdle": true, "longestRequest": "10m"})),
        ("off", json!({"preset": "OpenFaaS", "waitForIdle": false})),
    ] {
        let spec = json!({"namespaceSelector": {}, "termination": termination});
        cluster.apply_object(&resource("PlacementProfile", name, &spec))?;
        cluster.wait_until_ready(&format!("placementprofile {name}"))?;
    }

    let guaranteed = json!({"limits": {"cpu": "500m", "memory": "64Mi"}});
    for (class, resources) in [("BestEffort", json!({})), ("Guaranteed", guaranteed)] {
        let [with, without] = alternate(ROUNDS, |index| {
            let mut pod = function(["gauge", "off"][index], true);
            pod["spec"]["containers"][0]["resources"] = resources.clone();
            time_start(&cluster, &pod)
        })?;
        let extra: Vec<_> = with.iter().zip(&without).map(|(a, b)| a - b).collect();
        println!("A {class} pod starts in {:.1} s without the sidecar", median(&without));
        report("  and takes longer with it by", &extra, "1.5");
    }

    let [by_gauge, by_connections] =
        alternate(ROUNDS, |index| time_sigterm(&cluster, ["gauge", "connections"][index]))?;
    report("From the last answer to SIGTERM, by the gauge:", &by_gauge, "1");
    report("From the last answer to SIGTERM, by connections:", &by_connections, "1");

    let [function, server] = alternate(ROUNDS, |index| {
        start(&cluster, &[function("gauge", false), function("connections", true)][index])?;
        let began = Instant::now();
        cluster.kubectl("delete pod function")?;
        Ok(began.elapsed().as_secs_f64())
    })?;
    report("An idle OpenFaaS function is gone after", &function, "10");
    report("An idle server that exits at SIGTERM is gone after", &server, "10");
    at_rest(&cluster)
}

fn report(what: &str, seconds: &[f64], target: &str) {
    println!(
        "{what} {:.2} s, and {:.2} s at worst; target {target} or less",
        median(seconds),
        worst(seconds)
    );
}

fn function(profile: &str, exits_at_sigterm: bool) -> Value {
    let mut env = vec![json!({"name": "write_timeout", "value": "600"})];
    env.extend(exits_at_sigterm.then(|| json!({"name": "fault", "value": "quit"})));
    json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {"name": "function", "annotations": {"berth.dev/profile": profile}},
        "spec": {"nodeSelector": {"kubernetes.io/hostname": "node-1"}, "containers": [
            {"name": "function", "image": image::FUNCTION, "ports": [{"containerPort": 8080}], "env": env},
        ]},
    })
}

/// Creates the pod, and gives it once it is Ready and its server has had a moment to listen.
fn start(cluster: &Cluster, pod: &Value) -> Result<Value> {
    cluster.apply_object(pod)?;
    let pod = cluster.wait_until("pod function", is_ready)?;
    sleep(Duration::from_secs(1));
    Ok(pod)
}

fn time_start(cluster: &Cluster, pod: &Value) -> Result<f64> {
    let began = Instant::now();
    cluster.apply_object(pod)?;
    cluster.wait_until("pod function", is_ready)?;
    let seconds = began.elapsed().as_secs_f64();
    cluster.kubectl("delete pod function --grace-period 1")?;
    Ok(seconds)
}

fn time_sigterm(cluster: &Cluster, profile: &str) -> Result<f64> {
    let pod = start(cluster, &function(profile, true))?;
    let ip = &pod["status"]["podIP"];
    let call = Call::start(cluster, ip)?.context("the call was rejected")?;
    // This is to a port that is not declared, and closes when the server exits.
    let mut witness = cluster.connect(SocketAddr::new(text(ip).parse()?, 8081))?;
    cluster.kubectl("delete pod function --wait=false")?;
    ensure!(call.finish_after(5) == Answer::Done, "the call was lost");
    let answered = Instant::now();
    // A reset says the same as an orderly close.
    let _ = witness.read(&mut [0]);
    let seconds = answered.elapsed().as_secs_f64();
    cluster.wait_until("pods", |list| items(&list["items"]).is_empty())?;
    Ok(seconds)
}

fn at_rest(cluster: &Cluster) -> Result<()> {
    let pod = start(cluster, &function("gauge", true))?;
    let id = text(&pod["status"]["initContainerStatuses"][0]["containerID"]);
    let process = process_of(id.rsplit('/').next().unwrap_or(id))?;
    let nanoseconds = || -> Result<u64> {
        let schedstat = fs::read_to_string(process.join("schedstat"))?;
        Ok(schedstat.split(' ').next().unwrap_or_default().parse()?)
    };
    let before = nanoseconds()?;
    sleep(AT_REST);
    let used = Duration::from_nanos(nanoseconds()? - before);
    let status = fs::read_to_string(process.join("status"))?;
    let field = |name| status.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
    ensure!(field("Threads:") == Some("1"), "the time of other threads would be missed");
    let own = field("RssAnon:").context("no RssAnon")?.trim_end_matches(" kB").parse::<f64>()?;
    println!(
        "A sidecar at rest: {used:?} of CPU in {AT_REST:?}, and {:.1} MB of its own; targets 0, and 3 or less",
        own * 1024.0 / 1e6
    );
    Ok(())
}

/// The folder in `/proc` of a container's process.
fn process_of(container: &str) -> Result<PathBuf> {
    ensure!(!container.is_empty(), "the pod has no sidecar");
    let mut all = fs::read_dir("/proc")?.flatten().map(|entry| entry.path());
    all.find(|it| fs::read_to_string(it.join("cgroup")).is_ok_and(|it| it.contains(container)))
        .context("the sidecar has no process")
}
