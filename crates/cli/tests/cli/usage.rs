//! Arguments, help, and what the servers say before they start.

use std::process::Command;

use insta::assert_snapshot;

use crate::run::berth;

#[test]
fn the_servers_say_why_they_cannot_start() {
    let reasons = [
        "operator",
        "operator --webhook-url http://127.0.0.1:1",
        "operator --webhook-url https://127.0.0.1:1 --certificate-lifetime 10d",
        "doctor",
    ];
    assert_snapshot!(reasons.map(|args| berth(args, &[]).errors(2)).join("\n"));
}

#[test]
fn the_plugin_names_itself_as_kubectl_users_type_it() {
    let output = Command::new(env!("CARGO_BIN_EXE_kubectl-berth"))
        .args(["render", "--help"])
        .output()
        .unwrap();
    assert!(String::from_utf8(output.stdout).unwrap().contains("Usage: kubectl berth render"));
}

#[test]
fn the_scheduler_patch_has_its_steps_and_refuses_folders_that_would_not_work() {
    assert_snapshot!(berth("scheduler patch --only kubeadm --state-dir /data/berth", &[]).output());
    assert!(
        berth("scheduler patch -n ops", &[])
            .output()
            .contains("berth scheduler patch --namespace ops --only rbac")
    );
    for args in ["--state-dir /opt/berth", "--state-dir relative", "--binary-dir /a;reboot"] {
        assert!(
            berth(&format!("scheduler patch {args}"), &[]).errors(2).contains("-dir"),
            "{args}"
        );
    }
}
