//! How fast Berth answers load, and what following it costs.

use std::{
    fs,
    process::Command,
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::median;
use crate::{
    build::{self, Binaries},
    calls::{Answer, Function},
    cluster::{Cluster, Kubelets, free_port, resource},
    command::{Run, eventually},
    image,
    install::{self, Operator},
};

const PODS: u32 = 2000;
const WATCHED: Duration = Duration::from_secs(30);
const ROUNDS: u32 = 7;

pub(super) fn run(binaries: &Binaries) -> Result<()> {
    cost(binaries)?;
    match Kubelets::local() {
        Ok(kubelets) => reaction(binaries, kubelets),
        Err(why) => {
            println!("The reaction to a 429 is not measured: kubelets cannot run, as {why:#}");
            Ok(())
        }
    }
}

/// The seconds of processor time that a process has used.
fn processor_time(process: u32) -> Result<f64> {
    let stat = fs::read_to_string(format!("/proc/{process}/stat"))?;
    let fields = stat.rsplit_once(')').context("a process has no name")?.1.split_whitespace();
    // They are in hundredths, whatever the kernel's own tick.
    Ok(fields.skip(11).take(2).map(str::parse::<f64>).sum::<Result<f64, _>>()? / 100.0)
}

/// Every pod has the address of one function on loopback, and so a connection of its own to it.
fn cost(binaries: &Binaries) -> Result<()> {
    let cluster = Cluster::control_plane("bench-load", &["node"])?;
    let (port, metrics) = (free_port()?, free_port()?);
    let args = format!("function --address 127.0.0.1 --port {port} --metrics-port {metrics}");
    let mut function = Command::new("sh");
    function.args(["-c", &format!("ulimit -n 8192; exec \"$0\" {args}")]).arg(&binaries.fixtures);
    cluster.spawn("function", &mut function)?;
    let pod = |index| {
        json!({
            "apiVersion": "v1", "kind": "Pod", "metadata": {"name": format!("function-{index}"), "namespace": "default"},
            "spec": {"nodeName": "node", "containers": [{"name": "app", "image": "none"}]},
        })
    };
    cluster.create((0..PODS).map(pod))?;
    let mut pods = cluster.list("pods")?;
    for pod in &mut pods {
        pod["status"]["phase"] = "Running".into();
        pod["status"]["podIP"] = "127.0.0.1".into();
        pod["status"]["conditions"] = json!([{"type": "Ready", "status": "True"}]);
    }
    let list = json!({"apiVersion": "v1", "kind": "List", "items": pods}).to_string();
    cluster.kubectl_command("replace --validate=false --subresource status -f -").feed(&list)?;

    install::crds(&cluster, &binaries.berth)?;
    let operator = Operator::start(&cluster, &binaries.berth, "")?;
    let spec = json!({"namespaceSelector": {}, "podSelector": {}, "load": {"preset": "OpenFaaS", "port": metrics, "autoscale": {}}});
    cluster.apply_object(&resource("PlacementProfile", "bench", &spec))?;
    // Each pod reports the one call that is in flight, which proves that each is being read.
    let url = format!("http://127.0.0.1:{port}/work/600");
    cluster.spawn("call", Command::new("curl").args(["--silent", "--noproxy", "*", &url]))?;
    let are_all_read = || {
        let status = cluster.get("placementprofile bench")?["status"]["load"].take();
        ensure!(status["busyPods"] == PODS, "{status}");
        Ok(())
    };
    eventually("every pod to be read", are_all_read)?;
    sleep(Duration::from_secs(3));

    let used = || -> Result<_> {
        Ok((processor_time(operator.process.id())?, operator.metric("berth_api_writes_total")?))
    };
    let before = used()?;
    sleep(WATCHED);
    let after = used()?;
    are_all_read()?;
    println!(
        "\nReading {PODS} pods every 2 s: {:.2} of a core (target under 0.25), and {} API writes in {WATCHED:?} (target 0)",
        (after.0 - before.0) / WATCHED.as_secs_f64(),
        after.1 - before.1,
    );
    Ok(())
}

fn reaction(binaries: &Binaries, kubelets: Kubelets) -> Result<()> {
    let cluster = Cluster::with_kubelets("bench-scaling", kubelets, &image::all(binaries)?)?;
    install::chart(&cluster, "")?;
    cluster.add_namespace("openfaas-fn")?;
    let profile = fs::read_to_string(build::root().join("examples/long-calls/profile.yaml"))?;
    // With any less, the replica would come before the 429.
    let autoscale = "scaleDownAfter: 6s\n      targetUtilization: 100";
    cluster.apply(&profile.replace("scaleDownAfter: 15s", autoscale))?;
    cluster.wait_until_ready("placementprofile long-calls")?;
    cluster.apply_example("long-calls/function.yaml")?;

    let function = Function { cluster: &cluster, name: "render" };
    let time = |condition: &str| {
        let started = Instant::now();
        cluster.kubectl(&format!("wait -n openfaas-fn --timeout 1m --for {condition}"))?;
        Ok::<_, anyhow::Error>(started.elapsed().as_secs_f64())
    };
    let (mut rises, mut departures) = (Vec::new(), Vec::new());
    for round in 1..=ROUNDS {
        eprintln!("Round {round} of {ROUNDS}");
        let pod = function.wait_for_pods(1, 1)?.remove(0);
        let first = function.call_pod(&pod)?.context("the first call was rejected")?;
        // Each round meets the readings at another point in their period.
        sleep(Duration::from_millis(500 + u64::from(round) * 290));
        ensure!(function.call_pod(&pod)?.is_none(), "the second call was not rejected");
        rises.push(time("jsonpath={.spec.replicas}=2 deployment/render")?);
        ensure!(first.finish() == Answer::Done, "the first call was lost");
        time("jsonpath={.spec.replicas}=1 deployment/render")?;
        let started = Instant::now();
        function.wait_for_pods(1, 1)?;
        departures.push(started.elapsed().as_secs_f64());
    }
    for (what, times, target) in [
        ("a 429 to the new replica count", rises, 3),
        ("scale-down to the idle pod being gone", departures, 10),
    ] {
        let slowest = super::worst(&times);
        println!(
            "From {what}: {:.1} s, and {slowest:.1} s at worst (target under {target})",
            median(&times)
        );
    }
    Ok(())
}
