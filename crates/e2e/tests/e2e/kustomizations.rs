//! Folders that the real kubectl builds.

use std::{fs, process::Command};

use serde_json::Value;
use xtask::{
    command::Run,
    tools::{Program, locate},
};

use crate::world::{Printed, assert_contains, berth, items};

const FILES: [(&str, &str); 14] = [
    (
        "nodes.yaml",
        "apiVersion: v1\nkind: Node\nmetadata: {name: gpu, labels: {pool: gpu}}\nspec: {taints: [{key: gpu, effect: NoSchedule}]}\nstatus: {allocatable: {cpu: 4, pods: 9}}",
    ),
    ("app/base/kustomization.yaml", "resources: [api.yaml]"),
    (
        "app/base/api.yaml",
        "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: api}\nspec: {selector: {matchLabels: {app: api}}, template: {metadata: {labels: {app: api}}, spec: {nodeSelector: {pool: gpu}, containers: [{name: api, image: api}]}}}",
    ),
    (
        "app/stuck/kustomization.yaml",
        "namespace: stuck\nresources: [../base]\npatches: [{path: patches/cpu.yaml}]",
    ),
    (
        "app/stuck/patches/cpu.yaml",
        "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: api}\nspec: {template: {spec: {containers: [{name: api, resources: {requests: {cpu: 1}}}]}}}",
    ),
    (
        "app/fits/kustomization.yaml",
        "namespace: fits\nresources: [../base]\ncomponents: [../tolerant]",
    ),
    (
        "app/tolerant/kustomization.yaml",
        "apiVersion: kustomize.config.k8s.io/v1alpha1\nkind: Component\npatches: [{path: patch.yaml, target: {name: api}}]",
    ),
    (
        "app/tolerant/patch.yaml",
        "- {op: add, path: /spec/template/spec/tolerations, value: [{key: gpu, operator: Exists}]}",
    ),
    ("broken/kustomization.yaml", "resources: [absent.yaml]"),
    ("stages/dev/kustomization.yaml", "resources: [../../app/base, profile.yaml]"),
    (
        "stages/dev/profile.yaml",
        "apiVersion: berth.dev/v1alpha1\nkind: PlacementProfile\nmetadata: {name: gpu}\nspec: {namespaceSelector: {}, podSelector: {}, tolerations: [{key: gpu, operator: Exists}]}",
    ),
    (
        "stages/prod/Kustomization",
        "resources: [../../app/base]\nconfigMapGenerator: [{name: a, literals: [PROXY=], files: [key=data.yaml]}]",
    ),
    ("stages/prod/data.yaml", "level: 3"),
    ("stages/prod/forgotten.yaml", "apiVersion: v1\nkind: Namespace\nmetadata: {name: a}"),
];

fn run(args: &str) -> Printed {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in FILES {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    let mut command = Command::new(berth());
    command
        .env("PATH", locate(Program::Kubectl).unwrap().parent().unwrap())
        .env("KUBECONFIG", "/dev/null");
    command.args(args.split(' ')).args(["--snapshot", "nodes.yaml"]).current_dir(&folder);
    command.attempt("").unwrap().into()
}

#[test]
fn explain_judges_what_a_kustomization_builds_however_it_is_named() {
    let stuck = &["stuck true"][..];
    for (files, expected) in [
        ("-k app/stuck", stuck),
        ("-f app/stuck", stuck),
        ("-f app/stuck/kustomization.yaml", stuck),
        ("-f app/stuck/patches/cpu.yaml app/stuck/kustomization.yaml", stuck),
        ("-f app/stuck/patches/cpu.yaml", stuck),
        ("-f app/stuck/patches", stuck),
        ("-f app/base/api.yaml app/stuck/patches/cpu.yaml", stuck),
        ("-f app/base/api.yaml app/base/kustomization.yaml", &["default true"]),
        ("-k app/fits", &["fits false"]),
        ("-f app", &["fits false", "stuck true"]),
    ] {
        let printed = run(&format!("explain -o json {files}"));
        assert_eq!(printed.stderr, "", "{files}");
        let report: Value = serde_json::from_str(&printed.stdout).unwrap();
        let outline =
            |it: &Value| format!("{} {}", it["namespace"].as_str().unwrap(), it["hasProblem"]);
        assert_eq!(
            items(&report["results"]).iter().map(outline).collect::<Vec<_>>(),
            expected,
            "{files}"
        );
    }
    let refusal = run("explain -k broken");
    assert_contains(refusal.refusal(), "broken/kustomization.yaml: kubectl cannot build it: ");
    assert_contains(refusal.refusal(), "absent.yaml");
}

#[test]
fn lint_finds_an_overlays_own_mistake_and_points_to_a_real_file() {
    let annotations = run("lint -f app -o github").stdout;
    let findings: Vec<_> = annotations.lines().filter(|it| it.starts_with("::")).collect();
    assert_eq!(findings.len(), 1, "{annotations}");
    assert_contains(
        findings[0],
        "file=app/stuck/kustomization.yaml,line=1,title=selector-without-toleration",
    );
    assert_contains(&run("lint -k app/stuck").stdout, "--> <kustomize build app/stuck>:");
}

#[test]
fn one_overlays_profile_hides_no_mistake_in_another() {
    let report: Value = serde_json::from_str(&run("lint -f stages -o json").stdout).unwrap();
    let files: Vec<_> = items(&report["findings"]).iter().map(|it| &it["file"]).collect();
    assert_eq!(files, ["stages/prod/Kustomization"], "{report:#}");
}

#[test]
fn a_file_that_no_build_has_is_named() {
    let note =
        "note: passed over 1 file that no kustomize build includes: stages/prod/forgotten.yaml\n";
    assert_eq!(run("explain -f stages/prod").stderr, note);
    assert_eq!(run("explain -k stages/prod").stderr, "");
}
