//! Whether reading a file costs in step with its size.

use std::{fs, path::Path, process::Command};

use anyhow::Result;
use serde_json::json;

use super::{
    large,
    stopwatch::{median, take_turns},
};
use crate::{build, command::Run};

/// How many pods or Deployments a file has, a tenth of the full size first.
const SIZES: [u32; 2] = [1_500, 15_000];

/// Unlike a cluster's pods, no two of these share a template.
fn deployments(count: u32) -> String {
    let deployment = |index| {
        let name = format!("service-{index}");
        let template = large::template(&name, index);
        large::workload("Deployment", &large::namespace(index), &name, &template)
    };
    let items: Vec<_> = (0..count).map(deployment).collect();
    json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string()
}

/// The same objects as one list, laid out as kubectl does.
fn as_yaml(berth: &Path, json: &Path) -> Result<String> {
    let documents = Command::new(berth).args(["render", "-f"]).arg(json).text()?;
    let items: Vec<_> = documents.split("\n---\n").map(|it| it.replace('\n', "\n  ")).collect();
    Ok(format!("apiVersion: v1\nitems:\n- {}\nkind: List\n", items.join("\n- ")))
}

pub(super) fn run(berth: &Path) -> Result<()> {
    let folder = build::target().join("bench");
    fs::create_dir_all(&folder)?;
    let file = |size: u32, name: &str| folder.join(format!("{size}-{name}"));
    for size in SIZES {
        large::write(&file(size, "pods.json"), size / 30)?;
        fs::write(file(size, "deployments.json"), deployments(size))?;
        for name in ["pods", "deployments"] {
            let yaml = as_yaml(berth, &file(size, &format!("{name}.json")))?;
            fs::write(file(size, &format!("{name}.yaml")), yaml)?;
        }
    }

    println!("\n15,000 objects, against 1,500");
    for (args, name, status) in [
        ("audit --snapshot", "pods.yaml", "0"),
        ("audit --snapshot", "pods.json", "0"),
        ("lint -f", "pods.yaml", "1"),
        ("lint -f", "pods.json", "1"),
        ("lint -f", "deployments.yaml", "0"),
        ("lint -f", "deployments.json", "0"),
    ] {
        let commands = SIZES.map(|size| {
            let mut command = Command::new(berth);
            command.args(args.split(' ')).arg(file(size, name));
            (command, status)
        });
        let rounds = take_turns(3, &commands)?;
        let megabytes = f64::from(u32::try_from(fs::metadata(file(SIZES[1], name))?.len())?) / 1e6;
        println!(
            "{args} {name}, {megabytes:.0} MB: {:.1} MB/s in {:.0} MB, which is {:.1} times the file. \
             Against the small file, {:.1} times the time and {:.1} times the memory",
            median(&rounds, |it| megabytes / it[1].seconds),
            median(&rounds, |it| it[1].megabytes),
            median(&rounds, |it| it[1].megabytes / megabytes),
            median(&rounds, |it| it[1].seconds / it[0].seconds),
            median(&rounds, |it| it[1].megabytes / it[0].megabytes),
        );
    }
    Ok(())
}
