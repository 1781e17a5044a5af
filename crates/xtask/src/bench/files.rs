//! Whether reading a file costs in step with its size, up to a dump of 150,000 pods.

use std::{
    fs::{self, File},
    process::Command,
};

use anyhow::{Result, ensure};

use super::{
    large,
    stopwatch::{median, take_turns},
};
use crate::build;

pub(super) fn run() -> Result<()> {
    let (berth, folder) = (build::release("berth")?, build::target().join("bench"));
    fs::create_dir_all(&folder)?;
    let file = |nodes: u32, format: &str| folder.join(format!("{nodes}-nodes.{format}"));
    for nodes in [500, 5000] {
        large::write(&file(nodes, "json"), nodes)?;
        let mut render = Command::new(&berth);
        render
            .args(["render", "-f"])
            .arg(file(nodes, "json"))
            .stdout(File::create(file(nodes, "yaml"))?);
        ensure!(render.output()?.status.success(), "{render:?} failed");
    }

    println!("\n150,000 pods, against 15,000");
    for (args, format, status) in
        [("audit --snapshot", "yaml", "0"), ("lint -f", "yaml", "0"), ("lint -f", "json", "0")]
    {
        let rounds = take_turns(
            3,
            &[500, 5000].map(|nodes| {
                let mut command = Command::new(&berth);
                command.args(args.split(' ')).arg(file(nodes, format));
                (command, status)
            }),
        )?;
        println!(
            "{args}, {} MB of {format}: {:.1} s in {:.0} MB, which is {:.1} and {:.1} times as much",
            fs::metadata(file(5000, format))?.len() / 1_000_000,
            median(&rounds, |it| it[1].seconds),
            median(&rounds, |it| it[1].megabytes),
            median(&rounds, |it| it[1].seconds / it[0].seconds),
            median(&rounds, |it| it[1].megabytes / it[0].megabytes),
        );
    }
    Ok(())
}
