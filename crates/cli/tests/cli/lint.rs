//! `lint`'s formats, flags and exit status. The rules are tested with the crate that has them.

use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::run::{Ran, berth};

const APP: &str = r#"apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  template:
    spec:
      nodeName: worker-1
      tolerations:
      - key: dedicated
        operation: "Equal"
        value: web
      containers:
      - name: web
"#;

fn lint(args: &str, text: &str) -> Ran {
    berth(format!("lint -f my,app.yaml {args}").trim(), &[("my,app.yaml", text.as_bytes())])
}

#[test]
fn each_format_has_the_place_the_reason_and_the_fix() {
    assert_snapshot!(
        ["text", "json", "github"]
            .map(|format| lint(&format!("-o {format}"), APP).screen())
            .join("\n")
    );

    let sarif: Value = serde_json::from_str(&lint("-o sarif", APP).stdout).unwrap();
    let (run, result) = (&sarif["runs"][0], &sarif["runs"][0]["results"][1]);
    assert_eq!(
        [&sarif["version"], &result["ruleId"], &result["level"]],
        ["2.1.0", "misspelt-field", "error"]
    );
    assert_eq!(
        result["locations"][0]["physicalLocation"],
        json!({"artifactLocation": {"uri": "my%2Capp.yaml"}, "region": {"startLine": 11}})
    );
    assert!(
        run["tool"]["driver"]["rules"]
            .as_array()
            .unwrap()
            .iter()
            .any(|it| it["id"] == result["ruleId"])
    );
}

#[test]
fn only_errors_fail_unless_warnings_are_denied() {
    let codes = [
        "",
        "--allow misspelt-field",
        "--allow misspelt-field --deny-warnings",
        "--allow misspelt-field,node-name --deny-warnings",
    ];
    assert_eq!(codes.map(|args| lint(args, APP).code), [1, 0, 1, 0]);
    assert!(lint("--allow nodename", APP).errors(2).contains("did you mean node-name?"));
}

#[test]
fn a_document_that_cannot_be_read_is_never_a_clean_result() {
    let ran = lint("-o json", &format!("a: {{{{ .Values.a }}}}\n---\n{APP}"));
    let report: Value = serde_json::from_str(&ran.stdout).unwrap();
    assert_eq!((ran.code, report["findings"].as_array().unwrap().len()), (2, 2));
    assert_eq!(ran.stderr, format!("error: {}\n", report["notChecked"][0].as_str().unwrap()));
    assert!(lint("", "# Source: nothing\n---\n").errors(2).contains("no documents"));
}

#[test]
fn a_snapshot_gives_the_nodes() {
    let confined = "{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: a}], nodeSelector: {pool: functions}}}";
    let files = [
        ("a.yaml", confined.as_bytes()),
        ("cluster", include_bytes!("../../../../examples/snapshot.yaml")),
    ];
    assert_eq!(berth("lint -f a.yaml", &files).code, 0);
    let ran = berth("lint -f a.yaml --snapshot cluster", &files);
    assert_eq!(ran.code, 1);
    assert_snapshot!(ran.screen());
}

#[test]
fn text_from_a_file_stays_text() {
    let hostile = "x\u{1b}[2J\u{9b}2J\u{202e}\n::stop-commands::x";
    let mut pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": hostile, "labels": {hostile: 1}}, "spec": {"containers": [{}]}});
    pod["spec"][hostile] = json!([]);
    for args in [
        "lint -o text",
        "lint -o json",
        "lint -o github",
        "lint -o sarif",
        "render",
        "render -o json",
    ] {
        let screen =
            berth(&format!("{args} -f a.json"), &[("a.json", pod.to_string().as_bytes())]).screen();
        assert!(screen.contains("stop-commands"), "{args}: {screen}");
        assert!(
            !screen.contains(['\u{1b}', '\u{9b}', '\u{202e}']) && !screen.contains("\n::stop"),
            "{args}: {screen:?}"
        );
    }
}
