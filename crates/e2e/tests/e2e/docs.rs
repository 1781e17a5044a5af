//! The manual's YAML and its guides, on a real cluster.

use std::fs;

use xtask::{
    build,
    cluster::{Cluster, Kubelets},
    command::Run,
    demo,
    markdown::{blocks, pages},
};

use crate::{
    kubelets::{Installed, with_scheduler},
    world::{World, berth},
};

#[test]
fn every_resource_in_the_manual_is_accepted_and_every_example_lints_clean() {
    let world = World::shared("manual");
    let mut accepted = 0;
    for (path, page) in pages(build::root())
        .unwrap()
        .into_iter()
        .filter(|(path, _)| !path.ends_with("lint-rules.md"))
    {
        for block in blocks(&page, "yaml") {
            let documents = berth_manifests::Documents::parse("", block);
            assert_eq!(documents.errors, [], "{}", path.display());
            if block.contains("apiVersion: berth.dev/") {
                let created = world
                    .kubectl_command("create --dry-run=server --validate=strict -f -")
                    .feed(block);
                created.unwrap_or_else(|error| panic!("{}: {error}", path.display()));
                accepted += 1;
            }
        }
    }
    assert!(accepted >= 4);
    for example in
        ["tainted-nodes", "long-calls", "control-plane", "pinned-pods", "scheduler-policy"]
    {
        let linted = world.berth(&format!(
            "lint --deny-warnings -f {}/examples/{example}",
            build::root().display()
        ));
        assert_eq!(linted.code, Some(0), "{}", linted.stdout);
    }
}

#[test]
fn each_guide_and_the_switch_in_the_runbook_work_as_written() {
    let Some(world) = Installed::start_local("guides", || {
        Cluster::with_kubelets("guides", Kubelets::Local, &with_scheduler())
    }) else {
        return;
    };
    world.install("");
    let environment = demo::write_environment(&world, berth()).unwrap();
    let run = |script: &str| {
        let mut shell = std::process::Command::new("bash");
        shell
            .args(["-euxc", &format!(". \"$0\"\n{script}")])
            .arg(&environment)
            .current_dir(build::root())
            .text()
    };
    let guides: Vec<_> = pages(build::root())
        .unwrap()
        .into_iter()
        .filter(|(path, _)| path.parent().unwrap().ends_with("how-to"))
        .collect();
    assert_eq!(guides.len(), 5);
    for (path, page) in guides {
        run(&blocks(&page, "sh").collect::<String>())
            .unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    }

    xtask::stream::prepare(&world).unwrap();
    world.run("scale deployment -n berth-system berth --replicas 0");
    world.run("wait --for delete pods -n berth-system --all --timeout 2m");
    let create = "kubectl run app -n strict --image none --dry-run=server";
    assert!(run(create).unwrap_err().to_string().contains("failed calling webhook"));
    let runbook = fs::read_to_string(build::root().join("docs/runbook.md")).unwrap();
    run(blocks(&runbook, "sh").next().unwrap()).unwrap();
    xtask::command::eventually("pods to be admitted", || run(create)).unwrap();
}
