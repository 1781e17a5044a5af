//! The GitHub Action's script, with a release in a folder where GitHub would be.

use std::{fs, process::Command};

use xtask::{build, command::Run};

use crate::world::{Printed, assert_contains, berth};

#[test]
fn the_action_runs_only_the_released_berth_and_takes_its_inputs_as_text() {
    let folder = tempfile::tempdir().unwrap();
    let release =
        folder.path().join(concat!("owner/berth/releases/download/v", env!("CARGO_PKG_VERSION")));
    fs::create_dir_all(&release).unwrap();
    let pack = r#"name=kubectl-berth-x86_64-unknown-linux-gnu && mkdir $name && ln -s "$0" $name/berth &&
        tar -czf $name.tar.gz $name && sha256sum $name.tar.gz >SHA256SUMS"#;
    Command::new("sh").args(["-c", pack]).arg(berth()).current_dir(&release).text().unwrap();
    let careless = "apiVersion: v1\nkind: Pod\nmetadata: {name: web}\nspec: {tolerations: [{operator: Exists}], containers: [{name: app}]}";
    fs::write(folder.path().join("my $(app).yaml"), careless).unwrap();
    fs::copy(build::root().join("examples/snapshot.yaml"), folder.path().join("cluster")).unwrap();

    let run = |command: &str, files: &str, args: &str| {
        let mut action = Command::new(build::root().join("packaging/action"));
        action
            .current_dir(&folder)
            .env("KUBECONFIG", "/dev/null")
            .env("RUNNER_TEMP", folder.path());
        action.env("GITHUB_SERVER_URL", format!("file://{}", folder.path().display()));
        action.envs([
            ("RUNNER_OS", "Linux"),
            ("RUNNER_ARCH", "X64"),
            ("REPOSITORY", "owner/berth"),
        ]);
        action.envs([("GITHUB_PATH", "path"), ("GITHUB_STEP_SUMMARY", "summary")]);
        action.envs([("COMMAND", command), ("FILES", files), ("ARGS", args)]);
        Printed::from(action.attempt("").unwrap())
    };
    let linted = run("lint", "my $(app).yaml\n", "--deny-warnings");
    assert_eq!(linted.code, Some(1), "{}", linted.stderr);
    assert_contains(
        &linted.stdout,
        "::warning file=my $(app).yaml,line=4,title=wildcard-toleration::",
    );
    assert_eq!(run("lint", "my $(app).yaml", "").code, Some(0));

    assert_eq!(run("plan", "", "--snapshot cluster --drain --node worker-2").code, Some(1));
    assert_contains(
        &fs::read_to_string(folder.path().join("summary")).unwrap(),
        "could not be rescheduled",
    );
    assert_eq!(run("drain", "", "--yes").code, Some(2));

    let sums = fs::read_to_string(release.join("SHA256SUMS")).unwrap();
    fs::write(release.join("SHA256SUMS"), "0".repeat(64) + &sums[64..]).unwrap();
    assert_contains(&run("lint", "my $(app).yaml", "").stdout, "does not have the checksum");
}
