//! The output of `explain`, `plan` and `audit`, from snapshots.

use std::{fmt::Write, fs, process::Command};

use insta::assert_snapshot;
use serde_json::{Value, json};

const CLUSTER: &str = include_str!("../../../../examples/snapshot.yaml");

const VERSION_1: &str = include_str!("../snapshot-version-1.yaml");

const MANIFEST: &str = "\
apiVersion: apps/v1
kind: Deployment
metadata: {name: batch}
spec:
  replicas: 4
  template:
    spec:
      containers: [{name: batch, resources: {limits: {cpu: 1}}}]
";

/// Runs `berth` on a snapshot, beside `app.yaml`. Gives all that it prints, and its exit status.
fn run(args: &str, snapshot: &[u8], manifest: &str, environment: &[(&str, &str)]) -> (String, i32) {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("cluster"), snapshot).unwrap();
    fs::write(folder.path().join("app.yaml"), manifest).unwrap();
    let mut berth = Command::new(env!("CARGO_BIN_EXE_berth"));
    berth.args(args.split(' ')).args(["--snapshot", "cluster"]).current_dir(&folder);
    let output = berth.env_clear().envs(environment.iter().copied()).output().unwrap();
    (
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
        output.status.code().unwrap(),
    )
}

/// What a person sees. It must fit 80 columns, and colour must add nothing but colour.
fn screen(args: &str, snapshot: &str, manifest: &str) -> String {
    let (plain, code) = run(args, snapshot.as_bytes(), manifest, &[]);
    let (coloured, _) = run(args, snapshot.as_bytes(), manifest, &[("CLICOLOR_FORCE", "1")]);
    assert_ne!(coloured, plain);
    assert_eq!(anstream::adapter::strip_str(&coloured).to_string(), plain);
    // A value or a command that is to be copied stays whole.
    let could_wrap = |line: &&str| line.trim().contains(' ') && !line.starts_with("  kubectl ");
    assert_eq!(plain.lines().filter(could_wrap).find(|line| line.chars().count() > 80), None);
    format!("$ berth {args}\n{plain}[exit status {code}]\n")
}

fn show(args: &str) -> String {
    screen(args, CLUSTER, MANIFEST)
}

fn report(args: &str, snapshot: &[u8]) -> Value {
    let (printed, _) = run(&format!("{args} -o json"), snapshot, MANIFEST, &[]);
    serde_json::from_str(&printed).unwrap_or_else(|_| panic!("{printed}"))
}

fn objects() -> Vec<Value> {
    let documents = berth_manifests::Documents::parse("cluster", CLUSTER).manifests().unwrap();
    documents[0].value()["items"].as_array().unwrap().clone()
}

fn list(items: &[Value]) -> String {
    // As kubectl writes it, with the kind after the items.
    format!("{:#}", json!({"apiVersion": "v1", "items": items, "kind": "List"}))
}

#[test]
fn a_pending_function() {
    assert_snapshot!(show("explain pod/resize-x7k2p -n openfaas-fn"));
}

#[test]
fn pods_that_have_a_node() {
    let pods = ["transcode-9fq4d", "instance-manager-1", "longhorn-manager-m2v8c", "done"];
    assert_snapshot!(pods.map(|name| show(&format!("explain pod {name} -A"))).join("\n"));
}

#[test]
fn a_daemon_set() {
    assert_snapshot!(show("explain ds/longhorn-manager -n longhorn-system"));
}

#[test]
fn manifests_that_are_yet_to_be_applied() {
    let typo = MANIFEST
        .replace("      containers", "      nodeSelector: {pool: function}\n      containers");
    let both = [
        MANIFEST.replace('4', "2"),
        MANIFEST.replace('4', "2").replace("{name: batch}", "{name: second}"),
    ]
    .join("---\n");
    assert_snapshot!(
        [MANIFEST, &typo, &both]
            .map(|it| screen("explain -f app.yaml -n shop", CLUSTER, it))
            .join("\n")
    );
}

#[test]
fn plans() {
    let changes = [
        "--taint repair:NoExecute --node worker-1",
        "--drain --node worker-1,fn-1",
        "--label pool- -l pool",
        "--delete pool/functions",
    ];
    assert_snapshot!(changes.map(|change| show(&format!("plan {change}"))).join("\n"));
}

#[test]
fn a_plan_says_that_it_leaves_a_scheduler_policy_out() {
    let resource = |kind, name, spec| {
        format!(
            "apiVersion: berth.dev/v1alpha1\nkind: {kind}\nmetadata: {{name: {name}}}\nspec: {spec}\n"
        )
    };
    let policy = resource("SchedulerPolicy", "binpack", "{preset: HighNodeUtilization}");
    let plan = |files: &str| run("plan -f app.yaml -o json", CLUSTER.as_bytes(), files, &[]);
    let refusal = "error: a SchedulerPolicy cannot be planned; berth lint -f checks it\n";
    assert_eq!(plan(&policy), (refusal.to_owned(), 2));

    let both = [policy, resource("ClusterPlacement", "cluster", "{paused: false}")].join("---\n");
    let report: Value = serde_json::from_str(&plan(&both).0).unwrap();
    let note = json!("how a SchedulerPolicy changes where pods go");
    assert!(report["notChecked"].as_array().unwrap().contains(&note), "{report}");
}

#[test]
fn an_audit() {
    assert_snapshot!(show("audit"));
}

#[test]
fn an_absurd_request_fills_the_bar() {
    let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "a"}, "status": {"allocatable": {"cpu": "1"}}});
    let containers = json!([{"name": "app", "resources": {"requests": {"cpu": "9P"}}}]);
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web"}, "spec": {"nodeName": "a", "containers": containers}});
    let (printed, code) = run("audit", list(&[node, pod]).as_bytes(), "", &[]);
    let bar = format!("{} 900000000000000000%", "█".repeat(30));
    assert!(code == 0 && printed.contains(&bar), "{printed}");
}

#[test]
fn drains() {
    let drains = [
        "worker-1",
        "worker-1 fn-1 --allow-outage",
        "node/worker-2 --exec true",
        "wroker-1",
        "worker-1 --yes",
    ];
    assert_snapshot!(drains.map(|args| show(&format!("drain {args}"))).join("\n"));
}

#[test]
fn a_node() {
    assert_snapshot!(["explain node/fn-1", "explain node worker-2"].map(show).join("\n"));
}

#[test]
fn a_snapshot_of_version_1_gives_the_same_answers_and_says_what_it_lacks() {
    for (args, part) in
        [("explain pod/resize-x7k2p -A", "/results/0/nodes"), ("audit", "/findings")]
    {
        let [old, new] = [VERSION_1, CLUSTER].map(|it| report(args, it.as_bytes()));
        assert_eq!(old.pointer(part).unwrap(), new.pointer(part).unwrap());
    }
    let notes =
        report("explain pod/resize-x7k2p -A", VERSION_1.as_bytes())["notChecked"].to_string();
    assert!(notes.contains("which a version 1 snapshot left out"), "{notes}");
}

#[test]
fn a_cluster_that_is_newer_than_berth_knows_is_said_to_be() {
    let notes = |version| {
        report("explain pods -A", CLUSTER.replace("\"1.34\"", version).as_bytes())["notChecked"]
            .to_string()
    };
    assert_eq!(notes("'1.37'"), "[]");
    assert!(notes("'1.38'").contains("what is new in Kubernetes 1.38"));
}

#[test]
fn a_dump_of_some_namespaces_is_told_from_one_of_all() {
    let notes = |namespaces: &[&str]| {
        let pods = |name: &&str| {
            let pod = json!({"metadata": {"namespace": name, "name": "web"}});
            let items = Vec::from_iter((*name != "kube-public").then_some(pod));
            json!({"apiVersion": "v1", "kind": "PodList", "items": items}).to_string()
        };
        report("explain pods", namespaces.iter().map(pods).collect::<String>().as_bytes())["notChecked"].to_string()
    };
    assert!(
        notes(&["kube-system", "default"]).contains("only the pods in default and kube-system")
    );
    assert!(notes(&["a", "b", "c", "default"]).contains("only the pods in a, b, c and default"));
    assert!(!notes(&["default", "kube-public", "kube-system", "shop"]).contains("other pods"));
}

#[test]
fn like_pods_are_printed_once_and_each_has_a_result() {
    let mut objects = objects();
    let pending =
        objects.iter().find(|it| it["metadata"]["name"] == "resize-x7k2p").unwrap().clone();
    for name in ["resize-y", "resize-z"] {
        objects.push(pending.clone());
        objects.last_mut().unwrap()["metadata"]["name"] = name.into();
    }
    let text = screen("explain pods -A", &list(&objects), "");
    assert_eq!(text.matches("is Pending").count(), 1, "{text}");
    assert!(
        text.contains("The same holds for 2 other pods of its workload: resize-y and resize-z."),
        "{text}"
    );

    let results = report("explain pods -A", list(&objects).as_bytes())["results"].take();
    let mut last = results[2].clone();
    assert_eq!(last.as_object_mut().unwrap().shift_remove("sameAs").unwrap(), "resize-x7k2p");
    assert_eq!(last.to_string(), results[0].to_string().replace("resize-x7k2p", "resize-z"));
    assert_eq!(last["nodes"].as_array().unwrap().len(), 4);
}

#[test]
fn five_thousand_nodes_fit_one_screen() {
    let node = |index: u32| {
        let taints = json!([{"key": format!("team-{}", index % 40), "effect": "NoSchedule"}]);
        let room = json!({"cpu": format!("{}m", 500 + index % 400), "pods": "110"});
        json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": format!("node-{index:04}")},
               "spec": {"taints": (index % 2 == 1).then_some(taints)}, "status": {"allocatable": room}})
    };
    let text =
        screen("explain -f app.yaml", &list(&(0..5000).map(node).collect::<Vec<_>>()), MANIFEST);
    assert!(text.lines().count() <= 50, "{text}");
    assert_snapshot!(text);
}

#[test]
fn json_has_the_keys_of_the_contract() {
    for (args, member, keys) in [
        ("explain pod/resize-x7k2p -A", "results", "kind namespace name feasibleNodes nodes fixes"),
        ("plan --drain --node worker-1", "effects", "type namespace name node harmful message"),
        ("drain worker-1", "workloads", "namespace workload verdict allowed reasons pods"),
        ("drain worker-1", "nodes", "name outlook steps"),
        ("audit", "findings", "type namespace name node message"),
    ] {
        let report = report(args, CLUSTER.as_bytes());
        assert_eq!(
            (&report["apiVersion"], &report["notChecked"]),
            (&json!("berth.dev/v1alpha1"), &json!([]))
        );
        for key in keys.split(' ') {
            assert!(report[member][0].get(key).is_some(), "{args} lacks {key}");
        }
    }
    let reason = json!({"plugin": "TaintToleration", "message": "the taint dedicated=functions:NoSchedule is not tolerated"});
    assert_eq!(
        report("explain pod/resize-x7k2p -A", CLUSTER.as_bytes())["results"][0]["nodes"][1],
        json!({"name": "fn-1", "reasons": [reason]})
    );
}

#[test]
fn a_snapshot_reads_the_same_however_it_is_written() {
    let objects = objects();
    let typed = |kind: &str| {
        let bare =
            |it: &Value| it.as_object().unwrap().clone().into_iter().skip(2).collect::<Value>();
        let items: Vec<_> = objects.iter().filter(|it| it["kind"] == kind).map(bare).collect();
        json!({"kind": format!("{kind}List"), "apiVersion": "v1", "items": items}).to_string()
    };
    let others: Vec<_> =
        objects.iter().filter(|it| it["kind"] != "Pod" && it["kind"] != "Node").cloned().collect();
    let reversed =
        |it: &Value| it.as_object().unwrap().clone().into_iter().rev().collect::<Value>();
    let mut padded = objects.clone();
    padded.insert(3, json!({"apiVersion": "v1", "kind": "ConfigMap", "data": {"larger than a read": "é".repeat(1 << 20)}}));
    let utf16 =
        format!("\u{feff}{}", list(&objects)).encode_utf16().flat_map(u16::to_le_bytes).collect();

    let expected = report("audit", CLUSTER.as_bytes())["findings"].take();
    for (form, bytes) in [
        ("a list", list(&objects).into_bytes()),
        ("Windows", format!("\u{feff}{}", list(&objects).replace('\n', "\r\n")).into_bytes()),
        ("PowerShell", utf16),
        ("jq", objects.iter().map(Value::to_string).collect::<Vec<_>>().join("\n").into_bytes()),
        ("the API's own lists", [typed("Pod"), typed("Node"), list(&others)].concat().into_bytes()),
        ("kind last", list(&objects.iter().map(reversed).collect::<Vec<_>>()).into_bytes()),
        ("twice over", list(&objects).repeat(2).into_bytes()),
        ("a large object", list(&padded).into_bytes()),
    ] {
        assert_eq!(report("audit", &bytes)["findings"], expected, "{form}");
    }
}

#[test]
fn a_snapshot_that_lacks_a_kind_says_what_it_could_not_check() {
    let mut objects = objects();
    objects.retain(|it| {
        it["kind"] == "Node" || it["kind"] == "Pod" && it["metadata"]["namespace"] == "shop"
    });
    let stateful = MANIFEST.replace('4', "1")
        + "      volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]\n";
    assert_snapshot!(
        ["explain -f app.yaml", "plan --drain --node worker-2"]
            .map(|args| screen(args, &list(&objects), &stateful))
            .join("\n")
    );
}

#[test]
fn bad_input_says_what_to_do() {
    let whole = list(&objects());
    let mut text = String::new();
    for (args, snapshot) in [
        ("explain pod/resize-x7k2q -n openfaas-fn", CLUSTER),
        ("explain pod/resize -n openfaas-fn", CLUSTER),
        ("explain pod/web-a", CLUSTER),
        ("explain rs/wb -n shop", CLUSTER),
        ("explain deploymnt/web", CLUSTER),
        ("explain web", CLUSTER),
        ("explain pv/data", CLUSTER),
        ("explain node/fn1", CLUSTER),
        ("explain rollout/web -n shop", CLUSTER),
        ("explain sts/db -n shop", &whole),
        ("audit -n shp", CLUSTER),
        ("plan --drain --node worker1", CLUSTER),
        ("plan --drain -l pool=gpu", CLUSTER),
        ("plan --delete profile/long-call", CLUSTER),
        ("plan --drain --node unheard-of", CLUSTER),
        ("plan --delete profile/unheard-of", CLUSTER),
        ("audit -n unheard-of", CLUSTER),
        ("explain pod/unheard-of -n shop", CLUSTER),
        ("plan --taint a=b:noschedule --node fn-1", CLUSTER),
        ("plan --label a=b/c --node fn-1", CLUSTER),
        ("plan -f app.yaml", CLUSTER),
        ("audit", ""),
        ("audit", &CLUSTER.replace("kind: List", "kind: LIST")),
        ("audit", MANIFEST),
        ("audit", &whole[..2000]),
        ("audit", &whole.replace("\"cpu\": \"4\"", "\"cpu\": [4]")),
        ("audit", "{\"items\": [{\"name\": 1}]}"),
        ("audit", &CLUSTER.replace("kinds:", "#")),
        ("audit", &CLUSTER.replace("snapshotVersion: 2", "snapshotVersion: 3")),
        ("audit", &CLUSTER.replace("snapshotVersion: 2", "snapshotVersion: '2'")),
    ] {
        let (printed, code) = run(args, snapshot.as_bytes(), MANIFEST, &[]);
        assert_eq!(code, 2, "{args}: {printed}");
        writeln!(text, "$ berth {args}\n{}", printed.lines().next().unwrap()).unwrap();
    }
    assert_snapshot!(text);
}
