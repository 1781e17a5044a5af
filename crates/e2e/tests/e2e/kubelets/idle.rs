//! `waitForIdle` on real kubelets, with a server that drops everything at SIGTERM.

use std::{
    thread::{self, sleep},
    time::Duration,
};

use serde_json::{Value, json};
use xtask::{
    calls::{Answer, Call, Function},
    image,
};

use super::{
    Installed,
    load::{add_fault, await_event, deploy_edited, start_call},
};
use crate::{
    fixes::workload,
    sidecars::{has_sidecar, restricted_context},
    world::{IS_FULL, World, assert_contains, is_ready, items, name, pod, profile, yaml},
};

/// Twice the sidecar's delay, so that only the call can be what holds a pod.
const PAST_THE_DELAY: Duration = Duration::from_secs(6);

const ON_ONE_NODE: &str = "nodeSelector: {kubernetes.io/hostname: node-1}";

/// A function that exits at SIGTERM, under a profile of its own name.
fn deploy<'a>(world: &'a World, name: &'a str, spec: &str, replicas: usize) -> Function<'a> {
    world.offer(name, spec);
    deploy_edited(world, name, name, replicas, |container| {
        add_fault(container, "quit");
        container["securityContext"] = restricted_context();
        if name == "plain" {
            container["resources"] = yaml("limits: {cpu: 500m, memory: 128Mi}");
        }
    })
}

impl World {
    #[track_caller]
    fn await_gone(&self, pod: &Value) {
        let by_name = format!("pods -n openfaas-fn --field-selector metadata.name={}", name(pod));
        self.until(&by_name, |list| items(&list["items"]).is_empty());
    }
}

/// Starts a call on every pod, and has kubectl remove one pod of each function meanwhile.
fn check_calls_through(
    world: &World,
    [gauged, plain, unheld]: [Function; 3],
    kubectl: &str,
    replicas: usize,
) {
    let start = |function: Function| -> Vec<Call> {
        let pods = function.wait_for_pods(replicas, replicas).unwrap();
        pods.iter().map(|pod| start_call(function, pod)).collect()
    };
    let calls = [gauged, plain, unheld].map(start);
    let before = world.list("pods -n openfaas-fn -l group=removed").unwrap();
    thread::scope(|scope| {
        scope.spawn(|| world.run(kubectl));
        // The two that are held are terminating, and the third has gone.
        let now = world.until("pods -n openfaas-fn -l group=removed", |list| {
            let remaining = items(&list["items"])
                .iter()
                .filter(|it| before.iter().any(|old| name(old) == name(it)));
            let (terminating, running): (Vec<_>, Vec<_>) =
                remaining.partition(|it| it["metadata"]["deletionTimestamp"].is_string());
            terminating.len() <= 2
                && running.len() == before.len() - 3
                && terminating.iter().all(|it| has_sidecar(it))
        });
        sleep(PAST_THE_DELAY);
        let lost = calls
            .map(|all| all.into_iter().map(Call::finish).filter(|it| *it == Answer::Lost).count());
        assert_eq!(lost, [0, 0, 1], "kubectl {kubectl}");
        // They have ten minutes, so they go in time only if the sidecar lets them.
        let terminating = items(&now["items"])
            .iter()
            .filter(|it| it["metadata"]["deletionTimestamp"].is_string());
        terminating.for_each(|pod| world.await_gone(pod));
    });
}

#[test]
#[cfg_attr(not(feature = "local-kubelets"), ignore = "needs local kubelets")]
fn no_call_is_lost_however_a_pod_is_removed_unless_wait_for_idle_is_off() {
    let world = Installed::local("idle-removals");
    let world = &world;
    world.add_namespace("openfaas-fn").unwrap();
    world.run("label namespace openfaas-fn pod-security.kubernetes.io/enforce=restricted");
    let functions = [
        ("gauged", "termination: {preset: OpenFaaS}, load: {preset: OpenFaaS}"),
        ("plain", "termination: {waitForIdle: true, longestRequest: 10m}"),
        ("unheld", "termination: {preset: OpenFaaS, waitForIdle: false}"),
    ]
    .map(|(name, spec)| {
        let function = deploy(world, name, &format!("{ON_ONE_NODE}, {spec}"), 0);
        let labels = json!({"labels": {"group": "removed"}});
        let patch =
            json!({"metadata": labels, "spec": {"replicas": 2, "template": {"metadata": labels}}});
        world.patch(&format!("deployment -n openfaas-fn {name}"), &patch).unwrap();
        function
    });

    thread::scope(|scope| {
        scope.spawn(|| a_call_that_outlasts_the_longest_request_is_reported(world));
        scope.spawn(|| a_server_that_dies_holds_nothing_up(world));
        scope.spawn(|| a_job_and_a_pod_that_runs_once_both_complete(world));
        let check = |kubectl, replicas| check_calls_through(world, functions, kubectl, replicas);
        check("scale deployment -n openfaas-fn -l group=removed --replicas 1", 2);
        check("rollout restart deployment -n openfaas-fn -l group=removed", 1);
        check("delete pods -n openfaas-fn -l group=removed", 1);
        check("drain node-1 --pod-selector group=removed", 1);
        world.run("uncordon node-1");
    });
    for function in functions {
        function.wait_for_pods(1, 1).unwrap();
    }
    assert_eq!(functions[1].pods().unwrap()[0]["status"]["qosClass"], "Guaranteed");
    let interrupted =
        world.list("events -n openfaas-fn --field-selector reason=CallsInterrupted").unwrap();
    assert!(!json!(interrupted).to_string().contains("gauged"), "{interrupted:#?}");
    world.assert_nothing_was_forbidden();

    world.run("scale deployment -n berth-system berth --replicas 0");
    world.until("pods -n berth-system", |list| items(&list["items"]).is_empty());
    check_calls_through(world, functions, "delete pods -n openfaas-fn -l group=removed", 1);
}

fn a_call_that_outlasts_the_longest_request_is_reported(world: &World) {
    let spec = "termination: {waitForIdle: true, longestRequest: 4s}, load: {preset: OpenFaaS, autoscale: {maxReplicas: 1}}";
    let function = deploy(world, "overdue", spec, 1);
    let call = function.call().unwrap();
    world.await_load("overdue", |load| load["inFlight"] == 1);
    world.run("scale deployment -n openfaas-fn overdue --replicas 0");
    let message = await_event(function, "CallsInterrupted");
    assert_contains(&message, "ended with 1 request in flight");
    assert_contains(&message, "termination");
    assert_eq!(call.finish(), Answer::Lost);
}

fn a_server_that_dies_holds_nothing_up(world: &World) {
    // The second container is held for the sake of the first.
    world.offer("dying", "");
    let mut dying =
        pod("openfaas-fn", "dying", "metadata: {annotations: {berth.dev/profile: dying}}");
    let write_timeout = json!([{"name": "write_timeout", "value": "600"}]);
    dying["spec"]["containers"] = json!([
        {"name": "server", "image": image::FUNCTION, "env": write_timeout, "securityContext": restricted_context(),
         "readinessProbe": {"tcpSocket": {"port": 8080}, "periodSeconds": 1}},
        {"name": "tunnel", "image": image::PAUSE, "securityContext": restricted_context()},
    ]);
    world.put(&dying);
    let dying = world.until("pod -n openfaas-fn dying", is_ready);
    let _call = Call::start(world, &dying["status"]["podIP"]).unwrap().unwrap();
    world.run("delete pod -n openfaas-fn dying --wait=false");
    let log = "/api/v1/namespaces/openfaas-fn/pods/dying/log?container=berth-wait-for-idle";
    let is_holding = || {
        anyhow::ensure!(world.get_raw(log)?.contains("holding SIGTERM"));
        Ok(())
    };
    xtask::command::eventually("the hooks", is_holding).unwrap();
    world.signal_container(&dying, "KILL").unwrap();
    world.await_gone(&dying);
}

fn a_job_and_a_pod_that_runs_once_both_complete(world: &World) {
    world.add_namespace("batch").unwrap();
    world.put_profile(&profile("batch", "batch", "termination: {waitForIdle: true}"));
    let container = json!({
        "name": "app", "image": image::PAUSE, "command": ["/berth-fixtures", "call"],
        "env": [{"name": "Http_Path", "value": "/work/0"}],
    });
    let spec = json!({"restartPolicy": "Never", "containers": [container]});
    let metadata = json!({"namespace": "batch", "name": "once"});
    world.put(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}));
    world.put(&json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": {"template": {"spec": spec}}}));
    assert!(has_sidecar(
        &world.until("pod -n batch once", |it| it["status"]["phase"] == "Succeeded")
    ));
    world.until("job -n batch once", |it| it["status"]["succeeded"] == 1);
}

#[test]
#[cfg_attr(not(feature = "local-kubelets"), ignore = "needs local kubelets")]
fn a_sidecar_that_cannot_be_pulled_or_run_keeps_no_workload_down() {
    let world = Installed::local("idle-broken");
    world.put_profile(&profile("default", "calls", "termination: {waitForIdle: true}"));
    // The second takes no arguments, so it exits at once.
    let images = [("localhost/absent:dev", "Image"), (image::PAUSE, "")];
    for (round, (image, cause)) in images.into_iter().take(if IS_FULL { 2 } else { 1 }).enumerate()
    {
        let mut berth = world.get("deployment -n berth-system berth").unwrap();
        let mut containers = berth["spec"]["template"]["spec"]["containers"].take();
        let args = containers[0]["args"].as_array_mut().unwrap();
        args.retain(|it| !it.as_str().unwrap().starts_with("--image="));
        args.push(format!("--image={image}").into());
        let patch = json!({"spec": {"template": {"spec": {"containers": containers}}}});
        world.patch("deployment -n berth-system berth", &patch).unwrap();
        world.run("rollout status deployment -n berth-system berth --timeout 3m");
        world.until("pods -n berth-system", |list| items(&list["items"]).len() == 2);

        let web = format!("web-{round}");
        world.put(&workload("Deployment", "default", &web, ""));
        world.run(&format!("rollout status deployment {web} --timeout 3m"));
        let replaced = world.until("events --field-selector reason=StuckPodReplaced", |list| {
            list.to_string().contains(&format!("Evicted the pod {web}-"))
        });
        assert_contains(&replaced.to_string(), cause);
        let status = world.get("placementprofile calls").unwrap()["status"].take();
        assert_eq!(status["conditions"][1]["reason"], "SidecarFailed");
        assert_eq!(
            [&status["sidecarFailures"][0]["namespace"], &status["sidecarFailures"][0]["image"]],
            ["default", image]
        );
    }
    world.assert_nothing_was_forbidden();
}
