//! `eviction.strategy: Surge` against the real API server and controllers. With no kubelet, a pod is
//! Ready exactly when the test says so.

use serde_json::{Value, json};
use xtask::{
    cluster::{Signal, text},
    command::{Run, eventually},
    install::Operator,
};

use crate::{
    fixes::workload,
    plans::scaled,
    world::{
        Printed, World, assert_contains, await_rest, is_ready, items, name, overlay, profile, yaml,
    },
};

const SURGE: &str = "eviction: {strategy: Surge}";

pub(crate) fn is_spare(pod: &Value) -> bool {
    pod["metadata"]["labels"]["berth.dev/replaces"].is_string()
}

fn is_active(pod: &Value) -> bool {
    pod["metadata"]["deletionTimestamp"].is_null()
}

impl World {
    /// Waits until the webhook's cache has the pod as Ready, which a dry run shows.
    pub(crate) fn await_surge_webhook(&self, pod: &Value) {
        let would_hold = || {
            let answer = self.ask_to_evict(pod, &json!({"dryRun": ["All"]}));
            anyhow::ensure!(
                answer.stderr.contains("would hold this eviction"),
                "{}",
                answer.stderr
            );
            Ok(())
        };
        eventually("the webhook", would_hold).unwrap();
    }

    /// Asks once for a pod to be evicted.
    pub(crate) fn ask_to_evict(&self, pod: &Value, options: &Value) -> Printed {
        let (namespace, name) = (text(&pod["metadata"]["namespace"]), name(pod));
        let eviction = json!({"apiVersion": "policy/v1beta1", "kind": "Eviction", "metadata": {"name": name}, "deleteOptions": options});
        let create =
            format!("create -f - --raw /api/v1/namespaces/{namespace}/pods/{name}/eviction");
        self.kubectl_command(&create).attempt(&eviction.to_string()).unwrap().into()
    }
}

/// One workload, in a namespace of its own.
struct App<'a> {
    world: &'a World,
    namespace: &'static str,
}

impl<'a> App<'a> {
    /// Gives it with its pods, which are all Ready and counted by its profile.
    fn new(namespace: &'static str, kind: &str, replicas: u32, spec: &str) -> (Self, Vec<Value>) {
        Self::on(World::shared(namespace), namespace, kind, replicas, spec)
    }

    fn on(
        world: &'a World,
        namespace: &'static str,
        kind: &str,
        replicas: u32,
        spec: &str,
    ) -> (Self, Vec<Value>) {
        let app = Self { world, namespace };
        app.world.put_profile(&profile(namespace, namespace, spec));
        app.world.put(&scaled(workload(kind, namespace, "web", ""), replicas));
        for count in 1..=replicas as usize {
            let pods = app.until(|pods| pods.len() >= count);
            app.make_ready(pods.iter().find(|it| !is_ready(it)).unwrap());
            app.until(|pods| pods.iter().filter(|it| is_ready(it)).count() == count);
        }
        let pods = app.until(|_| true);
        app.world.await_surge_webhook(&pods[0]);
        (app, pods)
    }

    /// Waits until its pods that have not been deleted pass a test, and gives them.
    #[track_caller]
    fn until(&self, holds: impl Fn(&[Value]) -> bool) -> Vec<Value> {
        let active = |list: &Value| -> Vec<_> {
            items(&list["items"]).iter().filter(|it| is_active(it)).cloned().collect()
        };
        active(
            &self.world.until(&format!("pods -n {}", self.namespace), |list| holds(&active(list))),
        )
    }

    #[track_caller]
    fn spare(&self) -> Value {
        self.until(|pods| pods.iter().any(is_spare)).into_iter().find(is_spare).unwrap()
    }

    fn set_ready(&self, pod: &Value, status: &str) {
        let at = format!("pod -n {} {}", self.namespace, name(pod));
        self.world.until(&at, |it| it["spec"]["nodeName"].is_string());
        let ready = json!({"type": "Ready", "status": status, "lastTransitionTime": "2020-01-01T00:00:00Z"});
        let patch = json!({"status": {"phase": "Running", "conditions": [ready]}});
        let mut kubectl =
            self.world.kubectl_command(&format!("patch {at} --subresource status -p"));
        kubectl.arg(patch.to_string()).text().unwrap();
    }

    fn make_ready(&self, pod: &Value) {
        self.set_ready(pod, "True");
    }

    /// Asks until the eviction is held for this.
    #[track_caller]
    fn await_hold(&self, pod: &Value, awaited: &str) {
        let is_held = || {
            let answer = self.world.ask_to_evict(pod, &Value::Null);
            assert_contains(answer.refusal(), "(TooManyRequests)");
            anyhow::ensure!(answer.stderr.contains(awaited), "{}", answer.stderr);
            Ok(())
        };
        eventually(awaited, is_held).unwrap();
    }

    fn await_eviction(&self, pod: &Value) {
        let is_evicted = || {
            let answer = self.world.ask_to_evict(pod, &Value::Null);
            anyhow::ensure!(answer.code == Some(0), "{}", answer.stderr);
            Ok(())
        };
        eventually("the eviction", is_evicted).unwrap();
    }

    fn budget(&self, limit: &str, healthy: u32) {
        let namespace = self.namespace;
        self.world.run(&format!("create pdb web -n {namespace} --selector app=web {limit}"));
        self.world.until(&format!("pdb -n {namespace} web"), |it| {
            it["status"]["currentHealthy"] == healthy
        });
    }

    fn status(&self, holds: impl Fn(&Value) -> bool) -> Value {
        let profile = format!("placementprofile {}", self.namespace);
        self.world.until(&profile, |it| holds(&it["status"]["eviction"]))["status"]["eviction"]
            .take()
    }

    fn run(&self, kubectl: &str) {
        self.world.run(&format!("{kubectl} -n {}", self.namespace));
    }
}

#[test]
fn a_pod_that_is_asked_for_once_is_replaced_first_and_its_deployment_is_not_written() {
    let (app, pods) = App::new("surge-once", "Deployment", 1, SURGE);
    assert_eq!(await_rest(2, || app.until(|_| true)), pods, "a dry run started something");
    app.budget("--min-available 1", 1);
    let status = app.status(|it| it["blockingBudgets"].is_array());
    assert_contains(text(&status["blockingBudgets"][0]["message"]), "needs 1 and there are 1");

    assert_contains(app.world.ask_to_evict(&pods[0], &Value::Null).refusal(), "(TooManyRequests)");
    let spare = app.spare();
    let status = app.status(|it| it["held"] == 1);
    assert_contains(
        text(&status["pods"][0]["waitingFor"]),
        &format!("{} to be Ready", name(&spare)),
    );
    app.make_ready(&spare);

    let after = app.until(|pods| {
        pods.len() == 1
            && pods[0]["metadata"]["ownerReferences"][0]["controller"] == true
            && name(&pods[0]) == name(&spare)
    });
    for part in ["labels", "ownerReferences", "generateName"] {
        assert_eq!(after[0]["metadata"][part], pods[0]["metadata"][part]);
    }
    assert_eq!(app.world.get("deployment -n surge-once web").unwrap()["metadata"]["generation"], 1);
    app.world.await_event(name(&pods[0]), "PodReplaced");
    app.world.await_counts("surge-once", 1, 0);
    app.status(|it| it["held"] == 0);
}

#[test]
fn a_budget_that_forbids_disruptions_still_blocks_and_an_uncovered_pod_is_not_held() {
    let spec = format!("podSelector: {{matchLabels: {{app: web}}}}, {SURGE}");
    let (app, pods) = App::new("surge-budget", "Deployment", 1, &spec);
    app.budget("--max-unavailable 0", 1);
    app.await_hold(&pods[0], "as it has maxUnavailable: 0");
    assert_eq!(app.until(|_| true).len(), 1);

    app.world.put(&workload("Deployment", app.namespace, "other", ""));
    let other = app.until(|pods| pods.len() == 2).remove(0);
    app.make_ready(&other);
    assert_eq!(app.world.ask_to_evict(&other, &Value::Null).code, Some(0));

    let hooks = app.world.get("validatingwebhookconfiguration berth").unwrap();
    let on_evictions = |it: &&Value| it["rules"][0]["resources"][0] == "pods/eviction";
    for hook in items(&hooks["webhooks"]).iter().filter(on_evictions) {
        assert_eq!([&hook["failurePolicy"], &hook["sideEffects"]], ["Ignore", "NoneOnDryRun"]);
        assert_contains(&hook["namespaceSelector"].to_string(), "surge-");
    }
}

#[test]
fn a_replacement_that_is_never_ready_is_removed_at_the_timeout_and_the_eviction_then_passes() {
    let (app, pods) = App::new("surge-timeout", "Deployment", 1, SURGE);
    app.await_hold(&pods[0], "to be Ready");
    // The deadline is brought forward, so that the test need not outrun it.
    let now = text(&app.spare()["metadata"]["creationTimestamp"]).to_owned();
    app.run(&format!(
        "annotate pod {} --overwrite berth.dev/eviction-deadline={now}",
        name(&pods[0])
    ));
    assert_contains(&app.world.await_event(name(&pods[0]), "EvictionTimedOut"), "to be Ready");
    assert_eq!(name(&app.until(|pods| pods.len() == 1)[0]), name(&pods[0]));
    let answer = app.world.ask_to_evict(&pods[0], &Value::Null);
    assert_eq!(answer.code, Some(0), "{}", answer.stderr);
    assert_contains(&answer.stderr, "eviction.timeout of profile surge-timeout has passed");
}

#[test]
fn a_rollout_a_scale_down_or_a_deletion_in_the_middle_leaves_no_spare_pod() {
    let (app, pods) = App::new("surge-middle", "Deployment", 1, SURGE);
    let begin = |pod: &Value| {
        app.world.await_surge_webhook(pod);
        app.await_hold(pod, "to be Ready");
        app.spare();
    };
    let settled = |count| app.until(|pods| pods.len() == count && !pods.iter().any(is_spare));
    begin(&pods[0]);
    app.run("rollout restart deployment web");
    let is_new = |pod: &Value| !is_spare(pod) && name(pod) != name(&pods[0]);
    let new = app.until(|pods| pods.iter().any(is_new)).into_iter().find(is_new).unwrap();
    app.make_ready(&new);
    assert_eq!(name(&settled(1)[0]), name(&new));

    begin(&new);
    app.run("scale deployment web --replicas 0");
    settled(0);

    app.run("scale deployment web --replicas 1");
    let last = settled(1).remove(0);
    app.make_ready(&last);
    begin(&last);
    app.run("delete deployment web");
    settled(0);
}

#[test]
fn a_pod_that_is_not_ready_is_not_deleted_in_place_of_the_one_that_moves() {
    let (app, pods) = App::new("surge-sibling", "Deployment", 2, SURGE);
    app.set_ready(&pods[1], "False");
    app.await_hold(&pods[0], "to be Ready");
    let spare = app.spare();
    app.make_ready(&spare);
    let is_settled = |all: &[Value]| {
        all.len() == 2 && all.iter().all(|it| !is_spare(it) && name(it) != name(&pods[0]))
    };
    let mut expected = [name(&pods[1]), name(&spare)];
    expected.sort_unstable();
    assert_eq!(app.until(is_settled).iter().map(name).collect::<Vec<_>>(), expected);
}

#[test]
fn where_two_pods_may_not_run_at_once_they_are_evicted_in_turn() {
    let (app, pods) = App::new("surge-turns", "StatefulSet", 2, SURGE);
    app.world.await_surge_webhook(&pods[1]);
    app.await_eviction(&pods[0]);
    app.await_hold(&pods[1], "the other pods of statefulset/web to be Ready (1 of 2 are)");
    app.run("delete pod web-0 --force --grace-period 0");
    app.make_ready(&app.until(|pods| pods.len() == 2)[0]);
    app.await_eviction(&pods[1]);
    assert_eq!(name(&app.until(|pods| pods.len() == 1)[0]), "web-0");

    // An only replica gains nothing by waiting.
    let recreated = workload("Deployment", app.namespace, "only", "");
    app.world.put(&overlay(recreated, &yaml("spec: {strategy: {type: Recreate}}")));
    let only = app.until(|pods| pods.len() == 2).remove(0);
    app.make_ready(&only);
    app.world.await_surge_webhook(&only);
    app.await_eviction(&only);
    app.world.await_event(name(&only), "EvictionAllowed");
}

#[test]
fn only_a_caller_that_knows_the_webhook_configuration_can_ask_for_an_eviction() {
    let world = World::new("surge-callers");
    let operator = world.operator("");
    world.put_profile(&profile("default", "surge", SURGE));
    let mut review = Operator::review("default", &json!({"metadata": {"name": "web"}}));
    review["request"]["kind"] = json!({"group": "policy", "version": "v1", "kind": "Eviction"});
    let status =
        |key: &str| operator.post(&format!("/evict/{key}"), &review.to_string()).unwrap().0;
    let configuration = world.get("validatingwebhookconfiguration berth").unwrap();
    assert_eq!([status("none"), status(text(&configuration["metadata"]["uid"]))], [404, 200]);
}

#[test]
fn a_spare_pod_outlasts_an_eviction_while_berth_is_down_and_the_next_leader_settles_it() {
    let world = World::new("surge-leftover");
    world.add_node("only").unwrap();
    let mut first = world.operator("");
    let (app, pods) = App::on(&world, "default", "Deployment", 1, SURGE);
    app.await_hold(&pods[0], "to be Ready");
    let spare = app.spare();
    first.process.signal(Signal::TERM).unwrap();
    first.process.wait().unwrap();
    world.run("delete placementprofile default");

    app.make_ready(&spare);
    app.await_eviction(&pods[0]);
    app.run(&format!("delete pod {} --force --grace-period 0", name(&pods[0])));
    let is_serving = |pods: &[Value]| pods.iter().any(|it| name(it) == name(&spare));
    app.until(|pods| pods.len() == 2 && is_serving(pods));

    let _second = world.operator("");
    app.until(|pods| pods.len() == 1 && is_serving(pods) && !is_spare(&pods[0]));
}
