//! `explain` and `plan` where there are very many Pending pods, or very many workloads.

use std::{fs, path::Path, process::Command};

use anyhow::Result;
use serde_json::{Value, json};

use super::{
    large,
    stopwatch::{median, take_turns},
};
use crate::build;

const WORKLOADS: [u32; 2] = [300, 3000];

fn write(name: &str, objects: &[Value]) -> Result<String> {
    let folder = build::target().join("bench");
    fs::create_dir_all(&folder)?;
    let file = folder.join(format!("{name}.json"));
    fs::write(&file, json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string())?;
    Ok(file.display().to_string())
}

/// A Deployment, its ReplicaSet, and a pod for each of `nodes`.
fn deployment(name: &str, template: &Value, nodes: &[Option<u32>]) -> Vec<Value> {
    let [deployment, mut replica_set] = ["Deployment", "ReplicaSet"].map(|kind| {
        let mut workload = large::workload(kind, "team-0", name, template);
        workload["spec"]["replicas"] = nodes.len().into();
        workload
    });
    replica_set["metadata"]["ownerReferences"] = large::owned_by("Deployment", name);
    let pod = |(index, node): (usize, &Option<u32>)| {
        large::pod(&replica_set, &format!("{name}-{index}"), *node)
    };
    let pods: Vec<_> = nodes.iter().enumerate().map(pod).collect();
    [deployment, replica_set].into_iter().chain(pods).collect()
}

/// 5,000 pods of one Deployment, which fit none of 1,000 nodes.
fn pending() -> Result<String> {
    let mut template = large::template("web", 1);
    template["spec"]["containers"][0]["resources"]["requests"]["cpu"] = "20".into();
    let pods = deployment("web", &template, &vec![None; 5000]);
    write("pending", &(0..1000).map(large::node).chain(pods).collect::<Vec<_>>())
}

/// A cluster of 200 nodes, and the manifests of its workloads, whose three pods each keep apart.
fn anti_affine(workloads: u32) -> Result<[String; 2]> {
    const NODES: u32 = 200;
    let (mut cluster, mut manifests) =
        ((0..NODES).map(large::node).collect::<Vec<_>>(), Vec::new());
    // With the pods of only one namespace, it would be taken for a part of a cluster.
    let dns = large::workload("ReplicaSet", "kube-system", "dns", &large::template("dns", 1));
    cluster.extend([large::pod(&dns, "dns-0", Some(2)), dns]);
    for index in 0..workloads {
        let name = format!("service-{index}");
        let mut template = large::template(&name, 0);
        template["spec"]["topologySpreadConstraints"].take();
        let objects =
            deployment(&name, &template, &[0, 1, 2].map(|it| Some((index * 3 + it) % NODES)));
        manifests.extend(objects.first().cloned());
        cluster.extend(objects);
    }
    Ok([
        write(&format!("apart-{workloads}"), &cluster)?,
        write(&format!("apart-{workloads}-manifests"), &manifests)?,
    ])
}

pub(super) fn run(berth: &Path) -> Result<()> {
    let ask = |args: &str, files: &[&str], status| {
        let mut command = Command::new(berth);
        command.args(args.split(' ')).args(files);
        (command, status)
    };
    let pending = pending()?;
    let mut commands = vec![
        ask("explain pods -A --snapshot", &[&pending], "1"),
        ask("explain pods -A -o json --snapshot", &[&pending], "1"),
    ];
    for workloads in WORKLOADS {
        let [cluster, manifests] = anti_affine(workloads)?;
        commands.push(ask("explain --snapshot", &[&cluster, "-f", &manifests], "0"));
        commands.push(ask("plan --drain -l pool=batch --snapshot", &[&cluster], "0"));
    }
    let rounds = take_turns(5, &commands)?;

    println!("\n5,000 Pending pods of one Deployment, on 1,000 nodes");
    for (index, format) in ["text", "JSON"].into_iter().enumerate() {
        println!(
            "As {format}: {:.2} s, in {:.0} MB (target under 150)",
            median(&rounds, |it| it[index].seconds),
            median(&rounds, |it| it[index].megabytes)
        );
    }
    println!("{} and {} workloads with anti-affinity, on 200 nodes", WORKLOADS[0], WORKLOADS[1]);
    for (index, command) in [(2, "explain -f"), (3, "plan --drain")] {
        println!(
            "{command}: {:.2} s and {:.2} s, which is {:.1} times as much (target 13 or less)",
            median(&rounds, |it| it[index].seconds),
            median(&rounds, |it| it[index + 2].seconds),
            median(&rounds, |it| it[index + 2].seconds / it[index].seconds)
        );
    }
    Ok(())
}
