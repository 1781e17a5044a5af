//! `render`, and the errors in files that it shares with other commands.

use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::run::{Ran, berth};

const PROFILE: &str = "\
apiVersion: berth.dev/v1alpha1
kind: PlacementProfile
metadata: {name: spot}
spec:
  namespaceSelector: {}
  podSelector: {matchLabels: {app: web}}
  nodeSelector: {pool: spot}
";

const DEPLOYMENT: &str = "\
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
      - name: web
        futureField: {mode: 0644}
";

fn render(args: &str, manifests: &str) -> Ran {
    let args = format!("render -f profile.yaml -f app.yaml {args}");
    berth(args.trim(), &[("profile.yaml", PROFILE.as_bytes()), ("app.yaml", manifests.as_bytes())])
}

#[test]
fn render_changes_templates_and_passes_the_rest_through() {
    let other = "# Not Berth's business.\napiVersion: example.com/v1\nkind: Deployment\nspec:   {template: 7}\n";
    assert_snapshot!(render("", &format!("{other}---\n# empty\n---\n{DEPLOYMENT}")).output());
}

#[test]
fn a_diff_shows_only_the_change() {
    assert_snapshot!(render("--diff", DEPLOYMENT).output());
}

#[test]
fn rendering_twice_changes_nothing() {
    let once = render("--omit-profiles", DEPLOYMENT).output();
    assert_eq!(render("--omit-profiles", &once).output(), once);
    assert_eq!(render("--diff", &once).output(), "");
}

#[test]
fn every_built_in_workload_is_rendered_and_a_daemon_set_in_full() {
    let template = json!({"metadata": {"labels": {"app": "web"}}, "spec": {}});
    for (version, kind, path) in [
        ("v1", "Pod", ""),
        ("v1", "PodTemplate", "/template"),
        ("v1", "ReplicationController", "/spec/template"),
        ("apps/v1", "ReplicaSet", "/spec/template"),
        ("apps/v1", "StatefulSet", "/spec/template"),
        ("apps/v1", "DaemonSet", "/spec/template"),
        ("batch/v1", "Job", "/spec/template"),
        ("batch/v1", "CronJob", "/spec/jobTemplate/spec/template"),
    ] {
        let keys = path.rsplit('/').filter(|key| !key.is_empty());
        let item = keys.fold(template.clone(), |inner, key| json!({key: inner}));
        let list = json!({"apiVersion": version, "kind": format!("{kind}List"), "items": [item]});
        let rendered = render("-o json --omit-profiles", &list.to_string()).items()[0].take();
        assert_eq!(rendered["kind"], kind);
        assert_eq!(
            rendered.pointer(&format!("{path}/spec/nodeSelector/pool")),
            Some(&json!("spot"))
        );
    }
}

#[test]
fn json_objects_in_a_row_and_null_labels_read_as_kubectl_reads_them() {
    let pod = |name| {
        format!(
            "{:#}\n",
            json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": {"app": "web", "version": null}}, "spec": {}})
        )
    };
    let items = render("-o json --omit-profiles", &(pod("a") + &pod("b"))).items();
    assert_eq!(
        [&items[0], &items[1]].map(|it| &it["spec"]["nodeSelector"]["pool"]),
        ["spot", "spot"]
    );
    assert!(
        render("", &(pod("a") + "{}")).errors(2).contains("app.yaml:13: not a Kubernetes object")
    );
}

#[test]
fn a_custom_workload_is_rendered_like_a_deployment() {
    let as_rollout = |text: &str| {
        text.replace("apps/v1", "argoproj.io/v1alpha1").replace("Deployment", "Rollout")
    };
    let rendered = render("--omit-profiles", DEPLOYMENT).stdout;
    assert_ne!(rendered, DEPLOYMENT);
    assert_eq!(render("--omit-profiles", &as_rollout(DEPLOYMENT)).stdout, as_rollout(&rendered));

    let by_reference = "apiVersion: argoproj.io/v1alpha1\nkind: Rollout\nmetadata: {name: web}\nspec: {workloadRef: {name: web}}\n";
    let ran = render("--omit-profiles", by_reference);
    assert_eq!(ran.stdout, by_reference);
    assert!(ran.stderr.starts_with("not checked: app.yaml:1: Rollout web: "), "{}", ran.stderr);
}

#[test]
fn a_scheduler_policy_for_a_newer_kubernetes_is_passed_through() {
    let policy = "apiVersion: berth.dev/v1alpha1
kind: SchedulerPolicy
metadata: {name: newer}
spec:
  config:
    apiVersion: kubescheduler.config.k8s.io/v1
    kind: KubeSchedulerConfiguration
    profiles:
    - plugins: {score: {enabled: [{name: DynamicResources}]}, placementScore: {enabled: [{name: NodeResourcesFit}]}}
";
    assert!(render("", policy).output().ends_with(policy));
}

#[test]
fn files_as_windows_writes_them_read_the_same() {
    let both = format!("{PROFILE}---\n{DEPLOYMENT}");
    let windows = format!("\u{feff}{}", both.replace('\n', "\r\n"));
    let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let rendered =
        |bytes: &[u8]| berth("render -f .", &[("all.yaml", bytes), ("notes.txt", b"{")]).output();
    assert_eq!(rendered(windows.as_bytes()), rendered(both.as_bytes()));
    assert_eq!(rendered(&utf16), rendered(both.as_bytes()));
}

#[test]
fn every_file_error_names_its_file_and_line() {
    let later = |text: &str| format!("{PROFILE}---\n{text}").into_bytes();
    let ran = berth(
        "render -f . -f absent.yaml",
        &[
            ("a-tab.yaml", &later("kind: Pod\nspec:\n\tcontainers: []\n")),
            ("b-duplicate.yaml", &later("kind: Pod\napiVersion: v1\nkind: Pod\n")),
            ("c-template.yaml", &later("kind: Pod\n{{- if .Values.x }}\nspec: {}\n")),
            ("d-unclosed.yaml", &later("kind: Pod\nspec: [a\n")),
            ("e-kindless.yaml", &later("replicas: 2\n")),
            ("f-latin1.yaml", b"kind: Pod\n# caf\xe9\n"),
        ],
    );
    assert_snapshot!(ran.errors(2));
}

#[test]
fn every_mistake_in_a_profile_is_reported_at_once() {
    let profile = "\
apiVersion: berth.dev/v1alpha1
kind: PlacementProfile
metadata: {name: typos}
spec:
  namespaceSelector: {}
  tolerations:
  - key: a
    effect: noschedule
  - key: b
    operation: Exists
  - key: c
    operator: Exists
    value: \"\\e[31mred\"
termination: {}
";
    assert_snapshot!(render("", profile).errors(2));
}

#[test]
fn a_profile_with_a_misspelt_kind_or_group_is_not_passed_over() {
    for (right, wrong) in
        [("PlacementProfile", "placementprofiles"), ("berth.dev/v1alpha1", "Berth.dev/v1")]
    {
        let errors = render("", &PROFILE.replace(right, wrong)).errors(2);
        assert!(errors.contains(&format!("must be {right}, not {wrong:?}")), "{errors}");
    }
}

#[test]
fn a_mistyped_template_matters_only_if_a_profile_applies() {
    let unquoted =
        format!("{DEPLOYMENT}        env:\n        - name: write_timeout\n          value: 600\n");
    assert_snapshot!(render("", &unquoted).errors(2));
    render("", &unquoted.replace("app: web", "app: other")).output();
}

#[test]
fn a_refusal_prints_no_manifests() {
    assert_snapshot!(
        render("", &format!("{DEPLOYMENT}      nodeSelector: {{pool: gpu}}\n")).errors(1)
    );
}

#[test]
fn a_namespaces_labels_are_read_from_the_files_or_reported_as_not_checked() {
    let by_team =
        PROFILE.replace("namespaceSelector: {}", "namespaceSelector: {matchLabels: {team: a}}");
    let run = |extra: &str| {
        berth(
            "render -n shop -o json -f all.yaml",
            &[("all.yaml", format!("{DEPLOYMENT}---\n{by_team}{extra}").as_bytes())],
        )
    };
    let selector = "/items/0/spec/template/spec/nodeSelector";

    let unknown = run("");
    let output: Value = serde_json::from_str(&unknown.stdout).unwrap();
    assert_eq!(output.pointer(selector), None);
    assert_eq!(
        unknown.stderr,
        format!("not checked: {}\n", output["notChecked"][0].as_str().unwrap())
    );

    let known =
        run("---\n{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {team: a}}}\n");
    assert!(serde_json::from_str::<Value>(&known.output()).unwrap().pointer(selector).is_some());
}
