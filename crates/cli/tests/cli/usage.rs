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

#[test]
fn every_help_has_examples_that_parse() {
    let (mut commands, mut seen) = (vec![String::new()], 0);
    while let Some(command) = commands.pop() {
        let help = berth(format!("{command} --help").trim(), &[]).output();
        let section = |title: &str| {
            help.split_once(title)
                .map_or("", |it| it.1)
                .lines()
                .skip(1)
                .take_while(|it| !it.is_empty())
        };
        let names = section("Commands:")
            .filter(|it| !it.starts_with("   "))
            .filter_map(|it| it.split_whitespace().next());
        commands.extend(names.filter(|it| *it != "help").map(|it| format!("{command} {it}")));
        let examples: Vec<_> = section("\nExample").flat_map(crate::docs::invocations).collect();
        assert!(!examples.is_empty(), "berth{command} has no example");
        for example in &examples {
            crate::docs::assert_parses(example);
        }
        seen += 1;
    }
    assert!(seen > 15);
    assert_eq!(berth("--version", &[]).output(), format!("berth {}\n", env!("CARGO_PKG_VERSION")));
}

#[test]
fn bash_completes_a_command_and_a_flag() {
    let script = berth("completions bash", &[]).output();
    for (words, completed) in [("berth exp", "explain"), ("berth lint --deny", "--deny-warnings")] {
        let ask = format!(
            "COMP_WORDS=({words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1)); _berth berth \"${{COMP_WORDS[COMP_CWORD]}}\" x; echo \"${{COMPREPLY[@]}}\""
        );
        let output =
            Command::new("bash").args(["-c", &format!("{script}\n{ask}")]).output().unwrap();
        assert_eq!(String::from_utf8(output.stdout).unwrap().trim(), completed);
    }
}
