//! The manual's YAML and its commands, on a real cluster.

use std::{fs, process::Command};

use xtask::{
    build,
    command::Run,
    demo,
    markdown::{blocks, pages},
};

use crate::world::{World, berth};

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
    for example in [
        "tainted-nodes",
        "long-calls",
        "control-plane",
        "pinned-pods",
        "scheduler-policy",
        "safe-drain",
    ] {
        let linted = world.berth(&format!(
            "lint --deny-warnings -f {}/examples/{example}",
            build::root().display()
        ));
        assert_eq!(linted.code, Some(0), "{}", linted.stdout);
    }
}

#[test]
fn the_commands_that_the_manual_shows_for_files_and_questions_run() {
    const PAGES: [&str; 6] = [
        "README.md",
        "commands/README.md",
        "convert.md",
        "commands/drain.md",
        "plan.md",
        "snapshots.md",
    ];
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
