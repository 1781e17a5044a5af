//! The manual's YAML and its guides, on a real cluster.

use std::{fs, process::Command};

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
fn the_commands_that_the_manual_shows_for_files_and_questions_run() {
    const PAGES: [&str; 5] =
        ["README.md", "commands.md", "convert.md", "explain.md", "snapshots.md"];
    let world = World::new("manual-commands");
    world.join("worker-3", "pool: gpu", "{key: dedicated, value: gpu, effect: NoSchedule}");
    for namespace in ["openfaas-fn", "reports"] {
        world.add_namespace(namespace).unwrap();
    }
    // The reader's own files, by the names that the pages give them.
    let folder = world.folder().join("reader");
    for (name, source) in [
        ("profile.yaml", "examples/tainted-nodes/profile.yaml"),
        ("app.yaml", "examples/tainted-nodes/function.yaml"),
        ("manifests/app.yaml", "examples/tainted-nodes/function.yaml"),
        ("app/templates/app.yaml", "examples/tainted-nodes/function.yaml"),
        ("pool.yaml", "examples/pinned-pods/pool.yaml"),
        ("stack.yml", "crates/manifests/tests/conversions/stack.yaml"),
    ] {
        fs::create_dir_all(folder.join(name).parent().unwrap()).unwrap();
        fs::copy(build::root().join(source), folder.join(name)).unwrap();
    }
    fs::write(folder.join("app/Chart.yaml"), "apiVersion: v2\nname: app\nversion: 1.0.0").unwrap();
    world.kubectl_command("apply -f").arg(folder.join("profile.yaml")).text().unwrap();

    let environment = demo::write_environment(&world, berth()).unwrap();
    let is_tested_elsewhere = |line: &str| {
        ["cargo ", "berth operator", "berth cleanup"].iter().any(|it| line.starts_with(it))
    };
    let mut ran = 0;
    for (path, page) in pages(build::root()).unwrap() {
        let page = page.replace("\\\n", "");
        let lines = blocks(&page, "sh").flat_map(str::lines).filter(|it| !is_tested_elsewhere(it));
        for line in lines.filter(|_| PAGES.iter().any(|it| path.ends_with(it))) {
            // Berth's status 1 stands for findings, but another program's for a failure.
            let findings_are_fine = r#"berth() { command berth "$@" || [ $? = 1 ]; }"#;
            let script = format!("set -o pipefail; . \"$0\"; {findings_are_fine}\n{line}");
            let mut shell = Command::new("bash");
            shell.args(["-c", &script]).arg(&environment).current_dir(&folder);
            shell.text().unwrap_or_else(|error| panic!("{}: {error}", path.display()));
            ran += 1;
        }
    }
    assert!(ran >= 15, "only {ran} commands were found");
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
