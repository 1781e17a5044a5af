//! What becomes of a scheduler whose supervisor is killed.

use std::{
    io::{BufRead, BufReader},
    process::{Command, Stdio},
};

#[test]
fn a_tethered_command_is_told_of_its_parents_death_and_can_still_log() {
    let child = "trap 'echo stopping >&2 && echo stopped; exit' TERM; echo started
        for _ in $(seq 300); do sleep 0.1; done";
    let mut parent = Command::new("sh")
        .args(["-c", r#""$0" scheduler tether -- sh -c "$1" & wait"#])
        .args([env!("CARGO_BIN_EXE_berth"), child])
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut said = BufReader::new(parent.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert_eq!(said.next().as_deref(), Some("started"));

    // The log's reader goes with the supervisor.
    drop(parent.stderr.take());
    parent.kill().unwrap();
    parent.wait().unwrap();
    assert_eq!(said.next().as_deref(), Some("stopped"));
}
