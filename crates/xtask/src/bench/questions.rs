//! `explain` and `plan` on the largest cluster that Kubernetes supports, and on a live one.

use std::{fs, path::Path, process::Command, thread::sleep, time::Duration};

use anyhow::{Result, ensure};

use super::{
    large,
    stopwatch::{median, take_turns},
};
use crate::{build, cluster::Cluster};

pub(super) fn from_a_snapshot(berth: &Path) -> Result<()> {
    let folder = build::target().join("bench");
    fs::create_dir_all(&folder)?;
    let (small, full) = (folder.join("500-nodes.json"), folder.join("5000-nodes.json"));
    large::write(&small, 500)?;
    large::write(&full, 5000)?;

    let ask = |args: &str, snapshot: &Path| {
        let mut command = Command::new(berth);
        command.args(args.split(' ')).arg("--snapshot").arg(snapshot);
        (command, "1")
    };
    let mut python = Command::new("python3");
    python
        .args(["-c", "import json, os, sys; kept = json.load(open(sys.argv[1])); os._exit(0)"])
        .arg(&full);
    let one = "explain pod/pending-0 -n team-0";
    let taint = "plan --taint repair:NoExecute -l pool=batch";
    let commands = [
        (python, "0"),
        ask(one, &full),
        ask("explain pods -n team-0", &full),
        ask(taint, &full),
        ask(one, &small),
        ask(taint, &small),
        (ask("drain -l pool=batch", &full).0, "0"),
        (ask("plan --drain -l pool=batch", &full).0, "0"),
    ];
    let rounds = take_turns(5, &commands)?;

    println!(
        "\n5,000 nodes and 150,000 pods, in {} MB of JSON",
        fs::metadata(&full)?.len() / 1_000_000
    );
    println!("Python's json.load: {:.2} s", median(&rounds, |it| it[0].seconds));
    println!(
        "explain: {:.2} s, {:.2} of Python (target 0.50 or less), in {:.0} MB (target under 500)",
        median(&rounds, |it| it[1].seconds),
        median(&rounds, |it| it[1].seconds / it[0].seconds),
        median(&rounds, |it| it[1].megabytes),
    );
    let each = median(&rounds, |it| {
        (it[2].seconds - it[1].seconds) * 1000.0 / f64::from(large::PENDING - 1)
    });
    println!("Each further pod, with its fixes: {each:.0} ms (target under 50)");
    println!(
        "A plan to taint 500 nodes: {:.2} s more (target 5 or less)",
        median(&rounds, |it| it[3].seconds - it[1].seconds)
    );
    println!(
        "To drain them: {:.2} s more for the preview, and {:.2} s for the plan (target 5 or less)",
        median(&rounds, |it| it[6].seconds - it[1].seconds),
        median(&rounds, |it| it[7].seconds - it[1].seconds)
    );
    println!(
        "Ten times the cluster costs explain {:.1} times as much, and plan {:.1} (target 13 or less)",
        median(&rounds, |it| it[1].seconds / it[4].seconds),
        median(&rounds, |it| it[3].seconds / it[5].seconds),
    );
    Ok(())
}

pub(super) fn from_a_cluster(berth: &Path) -> Result<()> {
    const NODES: u32 = 1000;

    let cluster = Cluster::control_plane("bench-live", &[])?;

    let deployment = |index| {
        let name = format!("service-{index}");
        let template = large::template(&name, index);
        let mut deployment =
            large::workload("Deployment", &large::namespace(index), &name, &template);
        deployment["spec"]["replicas"] = 30.into();
        deployment["spec"]["template"]["spec"]["containers"][0]["image"] = "none".into();
        deployment
    };
    for index in (0..NODES).step_by(25) {
        cluster.add_namespace(&large::namespace(index))?;
    }
    cluster.create((0..NODES).map(large::node))?;
    cluster.create((0..NODES).map(deployment))?;
    let mut placed = 0;
    while placed < 30_000 {
        sleep(Duration::from_secs(45));
        let before = placed;
        let pods = cluster.kubectl("get pods -A --no-headers --field-selector spec.nodeName!=")?;
        placed = pods.lines().count();
        ensure!(placed > before, "only {placed} pods were placed");
        eprintln!("{placed} of 30,000 pods are placed");
    }

    let mut explain = cluster.command(berth);
    explain.args(["explain", "deployment/service-1", "-n", "team-0"]);
    let rounds =
        take_turns(5, &[(cluster.kubectl_command("get pods -A -o json"), "0"), (explain, "0")])?;
    println!("\n1,000 nodes and 30,000 pods, live");
    for (index, name) in ["kubectl get pods -A -o json", "explain"].into_iter().enumerate() {
        println!(
            "{name}: {:.2} s, in {:.0} MB",
            median(&rounds, |it| it[index].seconds),
            median(&rounds, |it| it[index].megabytes)
        );
    }
    println!("explain to kubectl: {:.2}", median(&rounds, |it| it[1].seconds / it[0].seconds));
    Ok(())
}
