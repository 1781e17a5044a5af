//! What `explain`, `audit` and `snapshot` say of a real cluster, and what they need of it.

use std::fs;

use serde_json::{Value, json};

use crate::{
    fixes::workload,
    nodes::pool,
    world::{World, assert_contains, items, overlay, pod, profile, yaml},
};

/// Each finding or effect as `Type name`, with a workload's name for its pods.
pub(crate) fn outline(list: &Value) -> Vec<String> {
    let line = |it: &Value| format!("{} {}", it["type"], it["workload"]).replace('"', "");
    items(list).iter().map(line).collect()
}

impl World {
    /// Waits until a namespace has this many pods on nodes that are not on their way out.
    #[track_caller]
    pub(crate) fn await_bound(&self, namespace: &str, count: usize) -> Vec<Value> {
        let bound = |all: &Value| -> Vec<Value> {
            let is_bound = |pod: &&Value| {
                pod["spec"]["nodeName"].is_string()
                    && pod["metadata"]["deletionTimestamp"].is_null()
            };
            items(&all["items"]).iter().filter(is_bound).cloned().collect()
        };
        bound(&self.until(&format!("pods -n {namespace}"), |all| bound(all).len() == count))
    }

    fn summary(&self, args: &str) -> String {
        self.report(&format!("explain {args}"))["results"][0]["summary"]
            .as_str()
            .unwrap()
            .to_owned()
    }
}

#[test]
fn a_workload_with_no_pods_shows_why_they_were_refused() {
    let world = World::shared("refused");
    world.run("create quota none -n refused --hard pods=0");
    world.until("quota -n refused none", |it| it["status"]["hard"].is_object());
    // One reports in a condition, and the other only in events.
    for kind in ["Deployment", "StatefulSet"] {
        world.put(&workload(kind, "refused", "web", ""));
    }
    world.until("deployment -n refused web", |it| {
        it["status"].to_string().contains("ReplicaFailure")
    });
    world.until("events -n refused --field-selector involvedObject.kind=StatefulSet", |it| {
        !items(&it["items"]).is_empty()
    });
    for kind in ["deploy", "sts"] {
        assert_contains(&world.summary(&format!("{kind}/web -n refused")), "exceeded quota: none");
    }
    let named = overlay(
        workload("Deployment", "refused", "named", ""),
        &yaml("{spec: {template: {metadata: {annotations: {berth.dev/profile: absent}}}}}"),
    );
    world.put(&named);
    assert_contains(&world.summary("deploy/named -n refused"), "PlacementProfile \"absent\"");
}

#[test]
fn a_pod_with_node_name_fits_no_other_node_and_is_put_on_its_own() {
    let world = World::shared("named-node");
    let pinned = pod("named-node", "pinned", "spec: {nodeName: open-2}");
    let file = world.folder().join("pinned.json");
    fs::write(&file, pinned.to_string()).unwrap();
    let result = world.report(&format!("explain -f {}", file.display()))["results"][0].take();
    assert_eq!(result["feasibleNodes"], json!(["open-2"]));
    assert_eq!(
        result["nodes"][0]["reasons"],
        json!([{"plugin": "NodeName", "message": "nodeName pins the pod to open-2"}])
    );

    assert_eq!(
        world.create("--field-manager storage-controller", &pinned).object()["spec"]["nodeName"],
        "open-2"
    );
    assert_eq!(
        world.summary("pod/pinned -n named-node"),
        "pinned is assigned to open-2, because storage-controller set its nodeName."
    );
}

#[test]
fn audit_finds_each_kind_of_trouble_alike_in_the_cluster_and_in_its_snapshots() {
    let world = World::new("audit");
    world.join("a", "pool: gpu", "");
    world.join("b", "", "");
    let _operator = world.operator("");
    let only = |app: &str, extra: &str| {
        profile("default", app, &format!("podSelector: {{matchLabels: {{app: {app}}}}}, {extra}"))
    };
    let on_b = "spec: {nodeSelector: {kubernetes.io/hostname: b}}";
    for app in ["current", "edited", "shrunk", "orphaned"] {
        world.put_profile(&only(
            app,
            "tolerations: [{key: one, operator: Exists}, {key: two, operator: Exists}]",
        ));
        world.put(&workload("Deployment", "default", app, on_b));
    }
    world.put(&workload("Deployment", "default", "early", on_b));
    world.put(&workload("Deployment", "default", "stranded", "spec: {nodeSelector: {pool: gpu}}"));
    world.put(&workload("DaemonSet", "default", "agent", ""));
    world.await_bound("default", 8);
    assert_eq!(world.berth("audit").code, Some(0));

    world.put_profile(&only("early", "termination: {longestRequest: 10m}"));
    world.put_profile(&only("edited", "tolerations: [{key: three, operator: Exists}]"));
    world.put_profile(&only("shrunk", "tolerations: [{key: one, operator: Exists}]"));
    world.run("delete placementprofile orphaned");
    world.settle(&pool("gpu", ""), "InSync");
    world.put(&pod("default", "stowaway", "spec: {nodeName: a}"));
    // With pods in one namespace alone, kubectl's dump would look as if it was made without -A.
    world.put(&pod("kube-system", "elsewhere", "spec: {nodeName: b}"));

    let live = world.report("audit");
    let expected = [
        "Misplaced daemonset/agent",
        "ProfileMissing deployment/early",
        "ProfileStale deployment/edited",
        "ProfileStale deployment/orphaned",
        "ProfileStale deployment/shrunk",
        "Misplaced deployment/stranded",
        "Pinned pod/stowaway",
    ];
    assert_eq!(outline(&live["findings"]), expected);
    assert_eq!(
        (&live["pools"][0]["name"], &live["pools"][0]["nodes"], &live["notChecked"]),
        (&json!("gpu"), &json!(["a"]), &json!([]))
    );

    let file = world.folder().join("snapshot");
    let kinds = "berth,nodes,namespaces,pods,deployments,replicasets,daemonsets";
    for text in [
        world.berth("snapshot").stdout,
        world.run(&format!("get {kinds} -A -o yaml --show-managed-fields")),
    ] {
        fs::write(&file, text).unwrap();
        assert_eq!(world.report(&format!("audit --snapshot {}", file.display())), live);
    }
}

#[test]
fn a_snapshot_holds_nothing_private() {
    let world = World::shared("private");
    world.put_profile(&profile(
        "private",
        "private",
        "termination: {longestRequestEnv: CALL_TIMEOUT}",
    ));
    world.run("create secret generic hunter2 -n private --from-literal hunter2=hunter2");
    world.run("create configmap hunter2 -n private --from-literal hunter2=hunter2");
    world.run("annotate namespace private note=hunter2");
    let template = "spec: {
        volumes: [{name: keys, secret: {secretName: hunter2}}], imagePullSecrets: [{name: hunter2}],
        initContainers: [{name: init, image: hunter2, env: [{name: PIN, value: '27182818'}]}],
        containers: [{name: app, image: hunter2, command: [hunter2], args: [hunter2], envFrom: [{secretRef: {name: hunter2}}],
          lifecycle: {preStop: {exec: {command: [sh, -c, 'notify hunter2; sleep 7']}}, postStart: {exec: {command: [hunter2]}}},
          livenessProbe: {httpGet: {port: 80, httpHeaders: [{name: Token, value: hunter2}]}},
          env: [{name: PASSWORD, value: hunter2}, {name: CALL_TIMEOUT, value: 77s}, {name: write_timeout, valueFrom: {secretKeyRef: {name: hunter2, key: hunter2}}}]}]}";
    // Applying a manifest also stores all of it in an annotation.
    let annotated = yaml("{spec: {template: {metadata: {annotations: {note: hunter2}}}}}");
    let manifest = overlay(workload("Deployment", "private", "web", template), &annotated);
    world.apply(&manifest.to_string()).unwrap();
    let name = world.await_bound("private", 1)[0]["metadata"]["name"].as_str().unwrap().to_owned();

    let snapshot = world.berth("snapshot").stdout;
    for private in ["hunter2", "27182818", "PASSWORD", "last-applied"] {
        assert!(
            !snapshot.contains(private),
            "{private} is in {:?}",
            snapshot.lines().find(|it| it.contains(private))
        );
    }
    assert_contains(&snapshot, r#"{"name":"CALL_TIMEOUT","value":"77s"}"#);
    let file = world.folder().join("private.json");
    fs::write(&file, snapshot).unwrap();
    let notes = |source: &str| {
        world.report(&format!("explain pod/{name} -n private {source}"))["results"][0]["notes"]
            .take()
    };
    assert_contains(&notes("").to_string(), "It has 89s to stop");
    assert_eq!(notes(&format!("--snapshot {}", file.display())), notes(""));
}

#[test]
fn missing_permissions_give_a_partial_answer_that_says_what_is_missing() {
    let world = World::shared("limited");
    world.run("create serviceaccount developer -n limited");
    world.run("create role pods -n limited --verb list --resource pods");
    world.run("create rolebinding pods -n limited --role pods --serviceaccount limited:developer");
    world.put(&pod("limited", "stuck", "spec: {nodeSelector: {pool: fn}}"));
    let file = world.kubeconfig_for("limited", "developer");
    let as_developer = |args: &str| format!("{args} -n limited --kubeconfig {}", file.display());
    let allowed = |what: &str| {
        let ask = format!(
            "auth can-i list {what} -n limited --as system:serviceaccount:limited:developer"
        );
        xtask::command::eventually("the permission", || world.kubectl(&ask)).unwrap();
    };

    allowed("pods");
    let incomplete = |command: &str, missing: &str| {
        let printed = world.berth(&as_developer(&format!("{command} -o json")));
        assert_eq!(printed.code, Some(2), "{command}");
        assert_contains(&printed.stderr, &format!("error: cannot list {missing}: {missing}"));
        assert_contains(
            &printed.stderr,
            "is forbidden: User \"system:serviceaccount:limited:developer\"",
        );
        serde_json::from_str::<Value>(&printed.stdout).unwrap()
    };
    world.until("pod -n limited stuck", crate::scheduling::is_unschedulable);
    let summary = incomplete("explain pod/stuck", "nodes")["results"][0]["summary"].to_string();
    assert_contains(&summary, "stuck is Pending. The scheduler says: ");
    assert_contains(&summary, "Berth cannot tell where it fits: you may not list nodes.");
    incomplete("audit", "nodes");
    let refused = world.berth(&as_developer("explain deploy/web"));
    assert_eq!(
        (refused.code, refused.stderr.trim()),
        (Some(2), "error: cannot look for the deployment: you may not list deployments")
    );

    world.run("create clusterrole limited --verb list --resource nodes");
    world.run("create clusterrolebinding limited --clusterrole limited --serviceaccount limited:developer");
    allowed("nodes");
    let report = world.report(&as_developer("explain pod/stuck"));
    assert_contains(
        report["results"][0]["summary"].as_str().unwrap(),
        "the taint pool=fn:NoSchedule is not tolerated",
    );
    assert_contains(
        &report["notChecked"].to_string(),
        "other pods: you may not list pods outside namespace limited",
    );
    for command in ["audit", "plan --drain --node open-1", "snapshot"] {
        assert_contains(
            &incomplete(command, "placementprofiles")["notChecked"].to_string(),
            "you may not list",
        );
    }
}

#[test]
fn explain_reads_only_what_its_question_needs() {
    let world = World::new("frugal");
    world.add_node("a").unwrap();
    world.put(&pod("default", "plain", ""));
    world.put(&pod(
        "default",
        "stateful",
        "spec: {volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]}",
    ));
    let lists = |resource: &str| -> u32 {
        let metrics = world.get_raw("/metrics").unwrap();
        let is_it = |line: &&str| {
            line.starts_with("apiserver_request_total")
                && line.contains("verb=\"LIST\"")
                && line.contains(&format!("resource=\"{resource}\""))
        };
        metrics
            .lines()
            .filter(is_it)
            .filter_map(|line| line.rsplit(' ').next()?.parse::<u32>().ok())
            .sum()
    };
    world.await_bound("default", 1);
    let before = lists("csinodes");
    world.report("explain pod/plain");
    assert_eq!(lists("csinodes"), before);
    assert_contains(&world.summary("pod/stateful"), "PersistentVolumeClaim data does not exist");
    assert_eq!(lists("csinodes"), before + 1);
}
