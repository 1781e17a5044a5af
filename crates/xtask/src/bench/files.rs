//! Whether reading a file costs in step with its size.

use std::{
    fs::{self, File},
    path::Path,
    process::Command,
};

use anyhow::{Result, ensure};

use super::{
    large,
    stopwatch::{median, take_turns},
};
use crate::build;

pub(super) fn run(berth: &Path) -> Result<()> {
    let folder = build::target().join("bench");
    fs::create_dir_all(&folder)?;
    let file = |nodes: u32, format: &str| folder.join(format!("{nodes}-nodes.{format}"));
    for nodes in [50, 500] {
        large::write(&file(nodes, "json"), nodes)?;
        let mut render = Command::new(berth);
        render.args(["render", "-f"]).arg(file(nodes, "json"));
        render.stdout(File::create(file(nodes, "yaml"))?);
        ensure!(render.output()?.status.success(), "{render:?} failed");
    }

    println!("\n15,000 pods, against 1,500");
    for (args, format, status) in
        [("audit --snapshot", "yaml", "0"), ("lint -f", "yaml", "1"), ("lint -f", "json", "1")]
    {
        let commands = [50, 500].map(|nodes| {
            let mut command = Command::new(berth);
            command.args(args.split(' ')).arg(file(nodes, format));
            (command, status)
        });
        let rounds = take_turns(3, &commands)?;
        let size = fs::metadata(file(500, format))?.len() / 1_000_000;
        println!(
            "{args}, {size} MB of {format}: {:.2} s in {:.0} MB, which is {:.1} and {:.1} times as much",
            median(&rounds, |it| it[1].seconds),
            median(&rounds, |it| it[1].megabytes),
            median(&rounds, |it| it[1].seconds / it[0].seconds),
            median(&rounds, |it| it[1].megabytes / it[0].megabytes),
        );
    }
    Ok(())
}
