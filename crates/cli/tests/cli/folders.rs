//! Folders and streams as other tools leave them.

use serde_json::Value;

use crate::run::berth;

const NODES: &str = r#"{"kind": "NodeList", "apiVersion": "v1", "items": [{"metadata": {"name": "a"}, "status": {"allocatable": {"cpu": "2", "pods": "9"}}}]}"#;

const APP: &str = "apiVersion: v1
kind: Pod
metadata: {name: web}
spec: {containers: [{name: app, image: web}]}
";

/// None is a Kubernetes object.
const OTHERS: [(&str, &[u8]); 8] = [
    ("all/helmfile.yaml", b"releases:\n{{ range .Values.all }}\n- name: kind-{{ . }}\n{{ end }}\n"),
    ("all/latin.yaml", b"greeting: gr\xfc\xdf dich\n"),
    ("all/version.json", br#"{"info": {"major": "1"}, "string": "v1.34.3"}"#),
    ("all/groups.json", br#"[{"name": "apps", "kind": "APIGroup"}]"#),
    ("all/tsconfig.json", b"{\n  // A comment.\n  \"strict\": true,\n}"),
    ("all/pipeline.yaml", b"kind: pipeline\nsteps: []\n"),
    ("all/dashboards.yaml", b"apiVersion: 1\nproviders: []\n"),
    ("all/page.yaml", b"{% if debug %}\nlevel: 3\n{% endif %}\n"),
];

#[test]
fn other_tools_files_in_a_folder_are_passed_over_with_one_note() {
    let with = |name, text: &'static str| {
        [&OTHERS[..], &[("nodes.json", NODES.as_bytes()), (name, text.as_bytes())]].concat()
    };
    for (args, files) in [
        ("audit --snapshot all", with("all/nodes.json", NODES)),
        ("explain -f all --snapshot nodes.json", with("all/app.yaml", APP)),
        ("render -f all", with("all/app.yaml", APP)),
    ] {
        let ran = berth(args, &files);
        assert_eq!(ran.code, 0, "{args}: {}", ran.stderr);
        assert!(
            ran.stderr
                .starts_with("note: passed over what is not a Kubernetes object in 8 files: all/"),
            "{}",
            ran.stderr
        );
    }
    assert_eq!(berth("lint -f all", &with("all/app.yaml", APP)).code, 0);
}

#[test]
fn a_broken_object_in_a_folder_and_a_named_file_are_never_passed_over() {
    for broken in [
        "kind: Pod\nmetadata: {name: web}\n",
        "metadata: {name: web}\nspec: {}\n",
        "apiVersion: v1\nkind: [Pod\n",
    ] {
        let files = [("all/nodes.json", NODES.as_bytes()), ("all/web.yaml", broken.as_bytes())];
        for args in ["audit --snapshot all", "render -f all", "lint -f all"] {
            let ran = berth(args, &files);
            assert!(
                ran.code == 2 && ran.stderr.starts_with("error: all/web.yaml:"),
                "{args}: {broken}"
            );
        }
    }
    for args in ["audit --snapshot all/version.json", "render -f all/version.json"] {
        assert!(berth(args, &OTHERS).errors(2).contains("not a Kubernetes object"), "{args}");
    }
}

#[test]
fn lint_refuses_an_object_that_a_stray_separator_has_cut_in_two() {
    let ran = berth("lint a.yaml", &[("a.yaml", APP.replace("spec:", "---\nspec:").as_bytes())]);
    let expected = "error: a.yaml:5: not a Kubernetes object: it needs apiVersion and kind\n";
    assert_eq!((ran.code, &*ran.stderr), (2, expected));
}

#[test]
fn a_list_that_was_refused_or_cut_short_gives_no_all_clear() {
    let refusal =
        r#"{"kind": "Status", "apiVersion": "v1", "details": {"kind": "pods"}, "code": 403}"#;
    for (pods, cause) in
        [(refusal, "refused a list of pods"), (r#"{"items": [{"apiV"#, "cut short")]
    {
        let files = [
            ("all/nodes.json", NODES.as_bytes()),
            ("all/pods/a.json", br#"{"kind": "PodList", "apiVersion": "v1", "items": []}"#),
            ("all/pods/b.json", pods.as_bytes()),
        ];
        let ran = berth("drain a --snapshot all", &files);
        assert!(ran.code == 2 && ran.stderr.contains(cause), "{}", ran.screen());
    }
}

#[test]
fn a_file_that_is_named_is_not_excused_for_being_in_a_named_folder_too() {
    assert_eq!(berth("lint -f all all/page.yaml", &OTHERS).code, 2);
}

#[test]
fn lint_names_a_no_break_space_that_has_made_a_map_into_text() {
    let pod = APP.replace("spec: {", "spec: {tolerations: [key:\u{a0}gpu], ");
    let printed = berth("lint a.yaml", &[("a.yaml", pod.as_bytes())]).stdout;
    assert!(printed.contains("no-break space after a colon"), "{printed}");
}

#[test]
fn nothing_on_standard_input_is_an_error_even_beside_other_files() {
    for command in ["lint", "render", "plan", "convert"] {
        let ran = berth(&format!("{command} -f a.yaml -f -"), &[("a.yaml", APP.as_bytes())]);
        assert!(ran.code == 2 && ran.stderr.contains("<stdin>: it is empty"), "{command}");
    }
}

#[test]
fn a_hook_may_append_files_that_hold_nothing_to_check() {
    let component = b"apiVersion: kustomize.config.k8s.io/v1alpha1\nkind: Component\npatches: [{path: patch.yaml}]\n";
    let files: [(&str, &[u8]); 3] = [
        ("old.yaml", b"# kind: Pod\n"),
        ("part/kustomization.yaml", component),
        ("part/patch.yaml", APP.as_bytes()),
    ];
    let printed = berth("lint old.yaml part/kustomization.yaml part/patch.yaml", &files).output();
    assert!(printed.contains("passed over 2 files that no kustomize build"), "{printed}");
    assert_eq!(berth("lint -f old.yaml", &files).code, 2);
    #[cfg(unix)]
    assert_eq!(berth("lint /dev/null", &[]).code, 2);
}

#[cfg(unix)]
#[test]
fn links_are_followed_and_each_file_is_read_once() {
    let folder = tempfile::tempdir().unwrap();
    let at = |path: &str| folder.path().join(path);
    for name in ["common", "env"] {
        std::fs::create_dir(at(name)).unwrap();
    }
    std::fs::write(at("common/app.yaml"), APP).unwrap();
    for (link, target) in [
        ("env/one", "../common"),
        ("env/two", "../common"),
        ("env/loop", "."),
        ("env/up", ".."),
        ("env/.#lock.yaml", "absent"),
        ("env/result", "absent"),
    ] {
        std::os::unix::fs::symlink(target, at(link)).unwrap();
    }
    let render = |more: &str| berth(&format!("render -f {}{more}", at("env").display()), &[]);
    assert_eq!(render("").stdout, APP);
    assert_eq!(render(&format!(" -f {}", at("common/app.yaml").display())).stdout, APP);
    std::fs::write(at("common/bad.yaml"), "kind: [").unwrap();
    let whole = berth(&format!("render -f {}", folder.path().display()), &[]).errors(2);
    assert!(whole.contains("common/bad.yaml"), "a file goes by its own path: {whole}");
    std::os::unix::fs::symlink("absent", at("env/gone.yaml")).unwrap();
    assert!(render("").errors(2).contains("gone.yaml: cannot be read"));
}

#[test]
fn a_drain_gets_no_all_clear_from_a_snapshot_that_lacks_pods_or_their_owners() {
    let pod = |namespace: &str| {
        let owner = "{apiVersion: apps/v1, kind: ReplicaSet, name: web, uid: a, controller: true}";
        format!(
            "---\napiVersion: v1\nkind: Pod\nmetadata: {{name: web, namespace: {namespace}, ownerReferences: [{owner}]}}\nspec: {{nodeName: a, containers: [{{name: app}}]}}\n"
        )
    };
    let run = |args: &str, pods: &str| {
        berth(&format!("{args} --snapshot s"), &[("s", format!("{NODES}\n{pods}").as_bytes())])
    };
    for args in ["drain a", "plan --drain --node a"] {
        for pods in ["", &pod("shop")] {
            let ran = run(args, pods);
            assert!(ran.code == 2 && !ran.stdout.contains("can be drained"), "{}", ran.screen());
        }
    }
    let ran = run("drain a -o json", &(pod("shop") + &pod("blog")));
    assert!(ran.code == 1 && ran.stdout.contains("is not in the snapshot"), "{}", ran.screen());
}

#[test]
fn a_drain_on_a_snapshot_does_not_advise_a_flag_that_it_would_refuse() {
    let pods = r#"{"kind": "PodList", "apiVersion": "v1", "items": []}"#;
    let printed =
        berth("drain a --snapshot s", &[("s", format!("{NODES}{pods}").as_bytes())]).output();
    assert!(printed.contains("on the live cluster") && !printed.contains("add --yes"), "{printed}");
}

#[test]
fn lint_gives_no_summary_when_it_could_read_nothing() {
    assert!(berth("lint -f absent", &[]).errors(2).starts_with("error: absent: cannot be read"));
}

#[test]
fn a_cluster_info_dump_is_read_past_its_logs() {
    let pods = |namespace: &str| {
        let pod = format!(
            r#"{{"metadata": {{"name": "web", "namespace": "{namespace}"}}, "spec": {{"containers": [{{"name": "app"}}]}}}}"#
        );
        format!("{{\"kind\": \"PodList\", \"apiVersion\": \"v1\", \"items\": [{pod}]}}\n")
            .into_bytes()
    };
    let log = |content: &[u8]| {
        let marker = |word| {
            format!("==== {word} logs for container app of pod default/web ====\n").into_bytes()
        };
        [marker("START"), content.to_vec(), marker("END")].concat()
    };
    let noise = b"{\"kind\": \"Pod\"} \xff\0\n".repeat(100_000);
    let dump = [
        NODES.into(),
        pods("kube-system"),
        log(&noise),
        log(b"no line end"),
        pods("default"),
        log(b""),
    ]
    .concat();
    let report: Value = serde_json::from_str(
        &berth("explain pods -A -o json --snapshot dump", &[("dump", &dump)]).output(),
    )
    .unwrap();
    assert_eq!(report["results"].as_array().unwrap().len(), 2);
    assert!(report["notChecked"].to_string().contains("like a cluster-info dump without -A"));

    assert!(
        berth("audit --snapshot dump", &[("dump", &dump[..dump.len() / 2])])
            .errors(2)
            .contains("cut short")
    );
    let as_yaml = [APP.into(), log(b"a line\n")].concat();
    assert!(
        berth("audit --snapshot dump", &[("dump", &as_yaml)])
            .errors(2)
            .contains("--output-directory")
    );
}

#[test]
fn a_helm_chart_gets_its_advice_once() {
    let template = b"kind: Pod\nmetadata:\n  name: {{ .Release.Name }}\n---\n{{- if .Values.a }}\nkind: Service\n{{- end }}\n";
    let chart: [(&str, &[u8]); 6] = [
        ("app/Chart.yaml", b"apiVersion: v2\nname: app\n"),
        ("app/values.yaml", b"replicas: 1\n"),
        ("app/templates/a.yaml", template),
        ("app/templates/b.yaml", template),
        ("app/charts/db/Chart.yaml", b"apiVersion: v2\nname: db\n"),
        ("app/charts/db/templates/a.yaml", template),
    ];
    for args in [
        "lint -f app",
        "render -f app",
        "convert -f app/templates",
        "lint app/templates/a.yaml app/templates/b.yaml",
    ] {
        let ran = berth(args, &chart);
        let advice = "error: app: this is a Helm chart; render it first with helm template app, and pipe that to -f -\n";
        assert_eq!((ran.code, &*ran.stderr), (2, advice), "{args}");
    }
    assert_eq!(berth("render -f a.yaml", &[("a.yaml", template)]).errors(2).lines().count(), 1);
}

#[test]
fn a_kustomization_is_never_read_unbuilt() {
    let kustomization =
        "apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\nresources: [web.yaml]\n";
    let files =
        [("app/kustomization.yaml", kustomization.as_bytes()), ("app/web.yaml", APP.as_bytes())];
    for command in ["explain", "plan", "render", "convert", "lint"] {
        for flag in ["-f", "-k"] {
            let ran = crate::run::berth_with(
                &[("PATH", "absent")],
                &format!("{command} {flag} app"),
                &files,
            );
            assert!(
                ran.code == 2 && ran.stderr.contains("neither kustomize nor kubectl is installed"),
                "{command} {flag}: {}",
                ran.stderr
            );
        }
    }
    assert!(
        berth("render -k .", &files)
            .errors(2)
            .contains("-k needs a folder with a kustomization.yaml")
    );
    let joined = format!("{APP}---\n{kustomization}");
    assert!(
        berth("render -f all.yaml", &[("all.yaml", joined.as_bytes())])
            .errors(2)
            .contains("must be built")
    );

    let fluxs =
        "apiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\nmetadata: {name: app}\n";
    assert_eq!(
        berth("render -f app", &[("app/kustomization.yaml", fluxs.as_bytes())]).stdout,
        fluxs
    );
}

#[test]
fn two_definitions_of_an_object_are_never_merged_or_dropped_silently() {
    let run = |command: &str, second: &str| {
        let files = [
            ("nodes.json", NODES.as_bytes()),
            ("all/a.yaml", APP.as_bytes()),
            ("all/b.yaml", second.as_bytes()),
        ];
        berth(&format!("{command} -f all"), &files)
    };
    let (explain, other) =
        ("explain --snapshot nodes.json", APP.replace("image: web", "image: other"));
    assert!(
        run(explain, &other)
            .errors(2)
            .starts_with("error: all/b.yaml:3: Pod web: is defined differently at all/a.yaml:3;")
    );
    let same = run(explain, &APP.replace("{name: web}", "{name: web, namespace: default}"));
    assert!(
        same.code == 0 && same.stderr.contains("is defined the same at all/a.yaml:3"),
        "{}",
        same.stderr
    );
    assert_eq!(
        run(explain, &other.replace("{name: web}", "{name: web, namespace: shop}")).stderr,
        ""
    );

    let rendered = run("render", &other);
    assert!(
        rendered.stderr.contains("is defined differently")
            && rendered.stdout.contains("image: other")
    );
    assert!(run("lint -o json", &other).output().contains("objects that have several (Pod web)"));
}
