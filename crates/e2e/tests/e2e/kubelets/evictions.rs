//! The harm that `berth evict` must not do, on nodes that run containers.

use std::collections::BTreeSet;

use anyhow::ensure;
use serde_json::{Value, json};
use xtask::{
    calls::{Answer, Function},
    cluster::{Process, Signal},
    command::{Run, eventually},
    image,
    tools::{Program, locate},
};

use crate::{
    fixes::workload,
    kubelets::{Installed, moves::deployment},
    nodes::pool,
    plans::scaled,
    world::{World, assert_contains, berth, is_ready, items, overlay, profile, prose, stamp, yaml},
};

/// A pod that stops at once, and takes a few seconds to be Ready.
fn slow_to_start() -> String {
    let probe =
        "readinessProbe: {tcpSocket: {port: 8080}, initialDelaySeconds: 3, periodSeconds: 1}";
    format!("containers: [{{name: app, image: '{}', {probe}}}]", image::FUNCTION)
}

fn slow(kind: &str, name: &str) -> Value {
    workload(
        kind,
        "shop",
        name,
        &format!("spec: {{terminationGracePeriodSeconds: 1, {}}}", slow_to_start()),
    )
}

fn for_app(app: &str, spec: &str) -> Value {
    profile("shop", app, &format!("podSelector: {{matchLabels: {{app: {app}}}}}, {spec}"))
}

fn uids(pods: &[Value]) -> BTreeSet<String> {
    pods.iter().map(|pod| pod["metadata"]["uid"].to_string()).collect()
}

const LONGER: &str = "termination: {longestRequest: 1s}";

impl World {
    fn uids(&self, app: &str) -> BTreeSet<String> {
        uids(&self.list(&format!("pods -n shop -l app={app}")).unwrap())
    }

    /// The fewest Ready pods that a workload had at any moment of `moving`.
    pub(super) fn fewest_ready(&self, kind: &str, name: &str, moving: impl FnOnce()) -> u32 {
        let count = if kind == "daemonset" { "numberReady" } else { "readyReplicas" };
        let watch = format!(
            "get {kind} -n shop {name} --watch --no-headers -o custom-columns=:.status.{count}"
        );
        let mut watch =
            self.spawn(&format!("watch-{name}"), &mut self.kubectl_command(&watch)).unwrap();
        watch.wait_for_log("\n", 1).unwrap();
        moving();
        watch.kill().unwrap();
        watch.log().split_whitespace().map(|it| it.parse().unwrap_or(0)).min().unwrap()
    }

    /// Runs `berth evict --yes`, and gives what it printed.
    #[track_caller]
    fn evict(&self, args: &str, code: i32) -> String {
        let printed = self.berth(&format!("evict -n shop --yes {args}"));
        assert_eq!(printed.code, Some(code), "{}{}", printed.stdout, printed.stderr);
        prose(&printed.stdout)
    }

    /// Has the API server refuse the requests that match a rule, if an expression holds.
    fn deny(&self, name: &str, rule: &str, expression: &str) {
        let head =
            format!("apiVersion: admissionregistration.k8s.io/v1, metadata: {{name: {name}}}");
        self.put(&yaml(&format!(
            "{{{head}, kind: ValidatingAdmissionPolicy, spec: {{validations: [{{expression: '!({expression})'}}],
               matchConstraints: {{resourceRules: [{{apiVersions: [v1], {rule}}}]}}}}}}"
        )));
        self.put(&yaml(&format!(
            "{{{head}, kind: ValidatingAdmissionPolicyBinding, spec: {{policyName: {name}, validationActions: [Deny]}}}}"
        )));
    }

    /// Starts `berth evict --yes`, and does not wait.
    fn start_evict(&self, args: &str) -> Process {
        let mut evict = self.command(berth());
        evict.args(format!("evict -n shop --yes {args}").split_whitespace());
        self.spawn("evict", &mut evict).unwrap()
    }
}

fn shop(name: &str) -> Installed {
    let world = Installed::local(name);
    world.add_namespace("shop").unwrap();
    world
}

#[test]
#[cfg_attr(not(feature = "local-kubelets"), ignore = "needs local kubelets")]
fn no_data_and_no_last_replica_is_lost_and_a_budget_holds_up_only_its_own_pods() {
    let world = shop("evict-data");
    let recreated =
        overlay(deployment("recreated", 1, ""), &yaml("spec: {strategy: {type: Recreate}}"));
    let workloads = [
        slow("Deployment", "lone"),
        deployment("cache", 1, "volumes: [{name: scratch, emptyDir: {}}]"),
        deployment("local", 1, "volumes: [{name: data, hostPath: {path: /tmp}}]"),
        recreated,
        // Its budget also counts a pod that is never Ready, so it is waited for in vain.
        overlay(deployment("blocked", 2, ""), &yaml("spec: {strategy: {type: Recreate}}")),
    ];
    world.fill("node-1", &workloads, 6);
    world.put(&pod_that_never_starts("blocked"));
    world.budget("blocked", 2, 0);
    world.until("pdb -n shop blocked", |it| it["status"]["expectedPods"] == 3);
    world.run("taint node node-1 reserved:NoSchedule");

    let kept = ["cache", "local", "recreated", "blocked"];
    let before = kept.map(|app| world.uids(app));
    let fewest = world.fewest_ready("deployment", "lone", || {
        let mut waiting = world.start_evict("--timeout 1h");
        waiting.wait_for_log("PodDisruptionBudget blocked allows too few disruptions", 1).unwrap();
        eventually("the move", || {
            let log = prose(&waiting.log());
            ensure!(log.contains("done move pod shop/lone-"), "{log}");
            Ok(())
        })
        .unwrap();
        waiting.kill().unwrap();

        let printed = world.evict("--timeout 1s", 1);
        for part in [
            "emptyDir volume scratch would be lost",
            "hostPath volume data would be left behind",
            "deployment/recreated would have no Ready pod",
            "--timeout passed, and still PodDisruptionBudget blocked allows too few disruptions",
        ] {
            assert_contains(&printed, part);
        }
    });
    assert_eq!((fewest, kept.map(|app| world.uids(app))), (1, before));

    world.run("delete pod/never pdb/blocked -n shop");
    world.evict("--delete-emptydir-data --allow-outage --max-unavailable 4", 0);
    assert_eq!(world.berth("audit -n shop").code, Some(0));
}

fn pod_that_never_starts(app: &str) -> Value {
    let never = workload("Pod", "shop", "never", "spec: {nodeSelector: {absent: label}}");
    overlay(never, &json!({"metadata": {"labels": {"app": app}}}))
}

#[test]
#[cfg_attr(not(feature = "local-kubelets"), ignore = "needs local kubelets")]
fn health_is_judged_before_each_step_even_after_an_interruption() {
    let world = shop("evict-health");
    let on_delete = yaml("spec: {updateStrategy: {type: OnDelete}}");
    world.put(&overlay(slow("DaemonSet", "agent"), &on_delete));
    world.put(&scaled(slow("Deployment", "pair"), 2));
    let pods = world.await_ready(5);
    world.until("daemonset -n shop agent", |it| it["status"]["numberReady"] == 3);
    for app in ["agent", "pair"] {
        world.put_profile(&for_app(app, LONGER));
    }

    // The second run begins while the first one's replacement is not Ready.
    let fewest = world.fewest_ready("daemonset", "agent", || {
        let before = world.uids("agent");
        let mut first = world.start_evict("--profile agent");
        world.until("pods -n shop -l app=agent", |list| uids(items(&list["items"])) != before);
        first.signal(Signal::INT).unwrap();
        first.wait().unwrap();
        world.evict("--profile agent", 0);
        let pods = world.list("pods -n shop -l app=agent").unwrap();
        assert!(
            pods.iter().all(|pod| is_ready(pod) && stamp(pod).starts_with("agent@")),
            "{pods:#?}"
        );
    });
    assert_eq!(fewest, 2);

    let protected = pods.iter().find(|it| it["metadata"]["labels"]["app"] == "pair").unwrap();
    let name = protected["metadata"]["name"].as_str().unwrap();
    world.run(&format!("annotate pod -n shop {name} karpenter.sh/do-not-disrupt=1h"));
    assert_contains(&world.evict("--profile pair", 1), "not be disrupted until");
    world.await_counts("pair", 1, 1);
    assert!(world.uids("pair").contains(&protected["metadata"]["uid"].to_string()));
}

#[test]
#[cfg_attr(not(feature = "local-kubelets"), ignore = "needs local kubelets")]
fn a_daemon_set_is_patched_into_its_pool_and_a_database_that_is_there_stays() {
    let world = shop("evict-pool");
    let on_node_3 =
        "spec: {terminationGracePeriodSeconds: 1, nodeSelector: {kubernetes.io/hostname: node-3}}";
    world.put(&workload("StatefulSet", "shop", "db", on_node_3));
    world.put(&workload("DaemonSet", "shop", "disk", "spec: {terminationGracePeriodSeconds: 1}"));
    world.await_ready(4);
    world.run("label node node-3 pool=storage");
    world.settle(&pool("storage", "deletionPolicy: Revert"), "InSync");
    world.put_profile(&profile("shop", "storage", "pools: [storage]"));

    let before = ["db", "disk"].map(|app| world.uids(app));
    assert_contains(
        &world.evict("--allow-outage", 1),
        "db-0: it is already on a node that its profiles want",
    );
    assert_eq!(["db", "disk"].map(|app| world.uids(app)), before);

    let status =
        world.until("placementprofile storage", |it| it["status"]["daemonSets"].is_array());
    for command in ["audit -n shop", "evict -n shop"] {
        assert_eq!(world.report(command)["daemonSets"], status["status"]["daemonSets"]);
    }
    let fix = world.report("explain daemonset/disk -n shop")["results"][0]["fixes"][0].take();
    let kubectl = locate(Program::Kubectl).unwrap();
    let command =
        fix["commands"][0].as_str().unwrap().replacen("kubectl", &kubectl.to_string_lossy(), 1);
    world.command("sh".as_ref()).args(["-c", &command]).text().unwrap();
    assert!(world.await_ready(2).iter().all(|pod| pod["spec"]["nodeName"] == "node-3"));
}

#[test]
#[cfg_attr(not(feature = "local-kubelets"), ignore = "needs local kubelets")]
fn a_busy_pod_is_waited_for() {
    let world = shop("evict-busy");
    world.put(&scaled(slow("Deployment", "render"), 2));
    let pods = world.await_ready(2);
    world.put_profile(&for_app(
        "render",
        "termination: {longestRequest: 20s}, load: {preset: OpenFaaS}",
    ));
    let function = Function { cluster: &world, name: "render" };
    let calls: Vec<_> = pods.iter().map(|pod| function.call_pod(pod).unwrap().unwrap()).collect();
    world.until("placementprofile render", |it| it["status"]["load"]["inFlight"] == 2);
    world.until("pods -n shop", |all| {
        items(&all["items"])
            .iter()
            .all(|it| it["metadata"]["annotations"]["berth.dev/busy"].is_string())
    });

    let mut evict = world.start_evict("");
    evict.wait_for_log("has requests in flight that its grace period would cut", 1).unwrap();
    // Had a pod been stopped meanwhile, its one second of grace would be over.
    assert!(calls.into_iter().all(|call| call.finish_after(3) == Answer::Done));
    assert!(evict.wait().unwrap(), "{}", evict.log());
    assert!(world.uids("render").is_disjoint(&uids(&pods)));
}

#[test]
#[cfg_attr(not(feature = "local-kubelets"), ignore = "needs local kubelets")]
fn a_refused_restart_stops_no_other() {
    let world = shop("evict-refused");
    world.put(&deployment("frozen", 2, ""));
    world.put(&deployment("open", 2, ""));
    world.await_ready(4);
    world.put_profile(&profile("shop", "all", LONGER));
    let rule = "apiGroups: [apps], resources: [deployments], operations: [UPDATE]";
    world.deny("freeze", rule, r#"object.metadata.name == "frozen""#);
    world.await_denial("label deployment -n shop frozen a=b");
    let printed = world.evict("", 2);
    assert_contains(&printed, "skip restart deployment shop/frozen: the API server refused:");
    assert_contains(&printed, "done restart deployment shop/open");
}

#[test]
#[cfg_attr(not(feature = "local-kubelets"), ignore = "needs local kubelets")]
fn with_the_operator_down_no_workload_is_restarted_in_vain() {
    let world = shop("evict-down");
    world.put(&deployment("first", 2, ""));
    world.put(&deployment("second", 2, ""));
    world.await_ready(4);
    world.put_profile(&profile("shop", "all", LONGER));
    world.run("scale deployment berth -n berth-system --replicas 0");
    world.until("pods -n berth-system", |all| items(&all["items"]).is_empty());

    let before = ["first", "second"].map(|app| world.uids(app));
    assert_contains(&world.evict("", 1), "Berth's webhook does not answer");
    assert_eq!(["first", "second"].map(|app| world.uids(app)), before);

    // Where the probe is refused, as for a user who may not create pods, the first new pod shows it.
    world.deny(
        "no-probes",
        "apiGroups: [''], resources: [pods], operations: [CREATE]",
        "request.dryRun",
    );
    world.await_denial("run probe -n shop --image none");
    assert_contains(&world.evict("", 1), "is no better than the old: it lacks profile all");
    assert_eq!(world.uids("second"), before[1]);
}
