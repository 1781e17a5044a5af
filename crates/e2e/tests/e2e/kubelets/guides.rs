//! The manual's guides, run as they are written.

use std::{fs, process::Command};

use xtask::{
    build,
    command::Run,
    demo,
    markdown::{blocks, pages},
};

use super::Installed;
use crate::world::berth;

#[test]
#[cfg_attr(not(feature = "local-kubelets"), ignore = "needs local kubelets")]
fn each_guide_and_the_switch_in_the_runbook_work_as_written() {
    let world = Installed::local("guides");
    let environment = demo::write_environment(&world, berth()).unwrap();
    let run = |script: &str| {
        let mut shell = Command::new("bash");
        shell
            .args(["-euxc", &format!(". \"$0\"\n{script}")])
            .arg(&environment)
            .current_dir(build::root())
            .text()
    };
    let guides: Vec<_> = pages(build::root())
        .unwrap()
        .into_iter()
        .filter(|(path, _)| path.parent().unwrap().ends_with("guides"))
        .collect();
    assert_eq!(guides.len(), 6);
    for (path, page) in guides {
        run(&blocks(&page, "sh").collect::<String>())
            .unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    }

    xtask::stream::prepare(&world).unwrap();
    world.run("scale deployment -n berth-system berth --replicas 0");
    world.run("wait --for delete pods -n berth-system --all --timeout 2m");
    let create = "kubectl run app -n strict --image none --dry-run=server";
    assert!(run(create).unwrap_err().to_string().contains("failed calling webhook"));
    let runbook = fs::read_to_string(build::root().join("docs/operations/runbook.md")).unwrap();
    run(blocks(&runbook, "sh").next().unwrap()).unwrap();
    xtask::command::eventually("pods to be admitted", || run(create)).unwrap();
}
