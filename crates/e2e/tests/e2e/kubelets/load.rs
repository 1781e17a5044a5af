//! Scaling on load, with real kubelets and real calls.

use std::{
    fs,
    sync::atomic::{AtomicBool, Ordering},
    thread::{self, sleep},
    time::Duration,
};

use anyhow::{Context, ensure};
use serde_json::{Value, json};
use xtask::{
    build,
    calls::{Answer, Call, Function},
    command::eventually,
    story,
};

use crate::{
    fixes::workload,
    kubelets::Installed,
    world::{World, assert_contains, items, name, profile, yaml},
};

const COST: &str = "controller.kubernetes.io/pod-deletion-cost";

/// What a function has without a profile's `termination`.
const GRACE_SECONDS: u64 = 3;

/// The example's function under another name, and with another profile.
fn deploy<'a>(world: &'a World, name: &'a str, profile: &str, replicas: usize) -> Function<'a> {
    deploy_edited(world, name, profile, replicas, |_| ())
}

/// Has the function's container misbehave in one of the ways that the fixture knows.
pub(super) fn add_fault(container: &mut Value, fault: &str) {
    container["env"].as_array_mut().unwrap().push(json!({"name": "fault", "value": fault}));
}

pub(super) fn deploy_edited<'a>(
    world: &'a World,
    name: &'a str,
    profile: &str,
    replicas: usize,
    edit_container: impl FnOnce(&mut Value),
) -> Function<'a> {
    let example =
        fs::read_to_string(build::root().join("examples/long-calls/function.yaml")).unwrap();
    let mut deployment = yaml(&example.replace("render", name));
    deployment["spec"]["replicas"] = replicas.into();
    let template = &mut deployment["spec"]["template"];
    template["spec"]["terminationGracePeriodSeconds"] = GRACE_SECONDS.into();
    template["metadata"]["annotations"]["com.openfaas.profile"] = profile.into();
    edit_container(&mut template["spec"]["containers"][0]);
    world.put(&deployment);
    let function = Function { cluster: world, name };
    function.wait_for_pods(replicas, replicas).unwrap();
    function
}

#[track_caller]
pub(super) fn await_event(function: Function, reason: &str) -> String {
    function.events(reason, 1).unwrap().pop().unwrap()
}

#[track_caller]
pub(super) fn start_call(function: Function, pod: &Value) -> Call {
    function.call_pod(pod).unwrap().unwrap()
}

impl World {
    /// A profile that functions name, with the preset's termination unless `extra` says otherwise.
    pub(super) fn offer(&self, name: &str, extra: &str) {
        let mut profile = profile("openfaas-fn", name, &format!("podSelector: null, {extra}"));
        profile["spec"]
            .as_object_mut()
            .unwrap()
            .entry("termination")
            .or_insert(json!({"preset": "OpenFaaS"}));
        self.put_profile(&profile);
    }

    #[track_caller]
    fn await_cost(&self, pod: &Value, cost: &Value) {
        self.until(&format!("pod -n openfaas-fn {}", name(pod)), |it| {
            it["metadata"]["annotations"][COST] == *cost
        });
    }

    #[track_caller]
    pub(super) fn await_load(&self, profile: &str, holds: impl Fn(&Value) -> bool) -> Value {
        self.until(&format!("placementprofile {profile}"), |it| holds(&it["status"]["load"]))["status"]["load"].take()
    }
}

/// Gives each of three pods a call, and scales to one. The calls end once `leaving` of the other two
/// pods are left, and those have outlived the grace period of a function with no profile.
fn scale_down_under_three_calls(
    function: Function,
    leaving: usize,
    before: impl FnOnce(),
) -> Vec<Answer> {
    let pods = function.wait_for_pods(3, 3).unwrap();
    let calls: Vec<_> = pods.iter().map(|pod| start_call(function, pod)).collect();
    before();
    let scale = format!("scale deployment -n openfaas-fn {} --replicas 1", function.name);
    function.cluster.kubectl(&scale).unwrap();
    function.wait_for_pods(1, 1 + leaving).unwrap();
    sleep(Duration::from_secs(GRACE_SECONDS + 5));
    let mut answers: Vec<_> = calls.into_iter().map(Call::finish).collect();
    answers.sort();
    answers
}

#[test]
#[cfg_attr(not(feature = "local-kubelets"), ignore = "needs local kubelets")]
fn three_long_calls_get_replicas_and_are_kept_with_a_profile_and_lost_without() {
    let world = Installed::local("load-story");
    let (world, lost) = (&world, [Answer::Done, Answer::Lost, Answer::Lost]);
    world.add_namespace("openfaas-fn").unwrap();
    // These rely on a server that drains by itself.
    world.offer(
        "marked",
        "termination: {preset: OpenFaaS, waitForIdle: false}, load: {preset: OpenFaaS}",
    );
    world.offer("hurried", "termination: null, load: {preset: OpenFaaS}");
    let are_seen_busy = |profile| move || drop(world.await_load(profile, |it| it["inFlight"] == 3));

    thread::scope(|scope| {
        scope.spawn(|| story::long_calls(world, |_, _| ()).unwrap());
        scope.spawn(|| {
            let function = deploy(world, "stock", "", 3);
            assert_eq!(scale_down_under_three_calls(function, 0, || ()), lost);
        });
        scope.spawn(|| {
            let function = deploy(world, "kept", "marked", 3);
            let answers = scale_down_under_three_calls(function, 2, are_seen_busy("marked"));
            assert_eq!(answers, [Answer::Done; 3]);
            function.wait_for_pods(1, 1).unwrap();
        });
        scope.spawn(|| {
            let function = deploy(world, "cut", "hurried", 3);
            assert_eq!(scale_down_under_three_calls(function, 0, are_seen_busy("hurried")), lost);
            world.await_load("hurried", |it| it["interruptedPods"] == 2);
        });
    });
    // The pods that drained were busy at their last reading too, and must not be counted.
    let interrupted = world
        .until("events -n openfaas-fn --field-selector reason=CallsInterrupted", |all| {
            items(&all["items"]).len() >= 2
        });
    assert_eq!(items(&interrupted["items"]).len(), 2, "{interrupted:#}");
    for event in items(&interrupted["items"]) {
        let message = event["message"].as_str().unwrap();
        assert_contains(message, "Pod openfaas-fn/cut-");
        assert_contains(
            message,
            "1 request in flight: it was killed when its grace period of 3s ran out",
        );
    }
    world.assert_nothing_was_forbidden();
}

#[test]
#[cfg_attr(
    not(all(feature = "local-kubelets", feature = "full")),
    ignore = "needs local kubelets and --full"
)]
fn no_call_is_lost_through_20_scale_downs_a_rollout_and_the_leaders_death() {
    let world = Installed::local("load-churn");
    world.add_namespace("openfaas-fn").unwrap();
    world.offer("restless", "load: {preset: OpenFaaS, autoscale: {scaleDownAfter: 2s}}");
    let functions = ["one", "two", "three"].map(|name| deploy(&world, name, "restless", 1));
    let is_over = AtomicBool::new(false);
    let events = |reason: &str| {
        world.list(&format!("events -n openfaas-fn --field-selector reason={reason}"))
    };
    let caller = |function: Function, seconds, pause| {
        let mut answers = Vec::new();
        while !is_over.load(Ordering::Relaxed) {
            answers.push(function.call().unwrap().finish_after(seconds));
            sleep(Duration::from_secs(pause));
        }
        answers
    };
    let falls = |count: usize| {
        world.wait_for("events -n openfaas-fn --field-selector reason=ScaledDown", |list| {
            let falls = items(&list["items"]).len();
            ensure!(falls >= count, "there have been {falls}");
            Ok(())
        })
    };
    let (answers, outcome) = thread::scope(|scope| {
        // Each function has one caller that never pauses, and one that comes and goes.
        let habits =
            functions.into_iter().flat_map(|function| [(function, 8, 0), (function, 2, 8)]);
        let callers: Vec<_> = habits
            .map(|(it, seconds, pause)| scope.spawn(move || caller(it, seconds, pause)))
            .collect();
        let disturb = || {
            falls(5)?;
            world.kubectl("rollout restart deployment -n openfaas-fn")?;
            falls(10)?;
            let lease = world.get("lease -n berth-system berth")?;
            let (leader, _) = lease["spec"]["holderIdentity"]
                .as_str()
                .and_then(|it| it.split_once('_'))
                .context("no one leads")?;
            world.kill_container("berth-system", leader)?;
            falls(15)?;
            falls(20)
        };
        let outcome = disturb();
        is_over.store(true, Ordering::Relaxed);
        (callers.into_iter().flat_map(|it| it.join().unwrap()).collect::<Vec<_>>(), outcome)
    });
    outcome.unwrap();
    assert!(answers.len() > 30 && answers.iter().all(|it| *it == Answer::Done), "{answers:?}");
    assert_eq!(json!(events("CallsInterrupted").unwrap()), json!([]));
    assert_eq!(items(&world.get("replicasets -n openfaas-fn").unwrap()["items"]).len(), 6);
}

#[test]
#[cfg_attr(not(feature = "local-kubelets"), ignore = "needs local kubelets")]
fn a_call_through_a_service_outlives_a_rollout_while_new_calls_reach_the_new_pod() {
    let world = Installed::local("load-service");
    world.add_namespace("openfaas-fn").unwrap();
    world.offer("patient", "");
    let function = deploy(&world, "render", "patient", 1);
    world.run("expose deployment -n openfaas-fn render --port 8080");
    let service = world.get("service -n openfaas-fn render").unwrap();
    let call = || {
        let start = || Call::start(&world, &service["spec"]["clusterIP"])?.context("it got a 429");
        eventually("kube-proxy", start).unwrap()
    };

    // A pod takes one call at a time, so the second can start only on the new pod.
    let first = call();
    world.run("rollout restart deployment -n openfaas-fn render");
    let second = call();
    world.until("pods -n openfaas-fn", |all| {
        items(&all["items"]).iter().any(|pod| pod["metadata"]["deletionTimestamp"].is_string())
    });
    assert_eq!([first.finish_after(GRACE_SECONDS + 5), second.finish()], [Answer::Done; 2]);
    function.wait_for_pods(1, 1).unwrap();
}

/// Keeps the newest of three pods busy, which a ReplicaSet would otherwise delete first.
fn keeps_the_busy_pod(world: &World, function: Function, profile: &str, scale_down: impl FnOnce()) {
    world.run(&format!("scale deployment -n openfaas-fn {} --replicas 3", function.name));
    let mut pods = function.wait_for_pods(3, 3).unwrap();
    pods.sort_by_key(|pod| pod["status"]["startTime"].to_string());
    let call = start_call(function, &pods[2]);
    // A new pod is marked too while its readings fail, so the marks count only once all are read.
    world.await_load(profile, |load| load["inFlight"] == 1 && load["unreadPods"] == 0);
    world.await_cost(&pods[2], &json!("1000"));
    pods[..2].iter().for_each(|idle| world.await_cost(idle, &Value::Null));
    sleep(Duration::from_secs(1));
    scale_down();
    assert_eq!(name(&function.wait_for_pods(1, 1).unwrap()[0]), name(&pods[2]));
    assert_eq!(call.finish(), Answer::Done);
    world.await_cost(&pods[2], &Value::Null);
}

#[test]
#[cfg_attr(not(feature = "local-kubelets"), ignore = "needs local kubelets")]
fn berth_shares_a_deployment_with_other_scalers_and_with_bad_neighbours() {
    let world = Installed::local("load-others");
    let world = &world;
    world.add_namespace("openfaas-fn").unwrap();
    world.offer("marked", "load: {preset: OpenFaaS}");
    world.offer("scaled", "load: {preset: OpenFaaS, autoscale: {scaleDownAfter: 1h}}");
    world.offer("doubled", "load: {preset: OpenFaaS, autoscale: {minReplicas: 2}}");
    world.offer("faulty", "load: {preset: OpenFaaS, autoscale: {scaleDownAfter: 1h}}");
    thread::scope(|scope| {
        scope.spawn(|| {
            let function = deploy(world, "by-hand", "marked", 1);
            keeps_the_busy_pod(world, function, "marked", || {
                drop(world.run("scale deployment -n openfaas-fn by-hand --replicas 1"));
            });
            a_foreign_cost_stays(world, function);
        });
        scope.spawn(|| {
            let function = deploy(world, "by-hpa", "scaled", 1);
            keeps_the_busy_pod(world, function, "scaled", || {
                drop(world.run("autoscale deployment -n openfaas-fn by-hpa --min 1 --max 1"));
            });
            assert_contains(
                &await_event(function, "StoodDown"),
                "HorizontalPodAutoscaler by-hpa scales it",
            );
            let call = function.call().unwrap();
            assert!(function.call_pod(&function.pods().unwrap()[0]).unwrap().is_none());
            let load = world.await_load("scaled", |it| it["rejected"].as_u64() > Some(0));
            assert_eq!(load["standingDown"][0]["reason"], "HorizontalPodAutoscaler");
            assert_eq!(call.finish(), Answer::Done);
            assert_eq!(function.events("ScaledUp", 0).unwrap(), [""; 0]);
        });
        scope.spawn(|| stands_down_when_reset(world));
        scope.spawn(|| says_what_it_does_not_scale(world));
        scope.spawn(|| faulty_neighbours_harm_no_one(world));
    });
    world.assert_nothing_was_forbidden();
}

fn a_foreign_cost_stays(world: &World, function: Function) {
    let pod = &function.wait_for_pods(1, 1).unwrap()[0];
    world.run(&format!("annotate pod -n openfaas-fn {} {COST}=7 --overwrite", name(pod)));
    world.await_load("marked", |it| it["busyPods"] == 0);
    let _call = start_call(function, pod);
    world.await_load("marked", |it| it["busyPods"] == 1);
    assert_eq!(function.pods().unwrap()[0]["metadata"]["annotations"][COST], "7");
}

/// A StatefulSet is named in status, and a paused Deployment is scaled like any other.
fn says_what_it_does_not_scale(world: &World) {
    world.offer("others", "load: {preset: OpenFaaS, autoscale: {scaleDownAfter: 1s}}");
    let mut ordered = workload("StatefulSet", "openfaas-fn", "ordered", "");
    ordered["spec"]["template"]["metadata"]["annotations"] = json!({"berth.dev/profile": "others"});
    world.put(&ordered);
    let load = world.await_load("others", |it| it["standingDown"][0]["name"] == "ordered");
    let entry = &load["standingDown"][0];
    assert_eq!([&entry["kind"], &entry["reason"]], ["StatefulSet", "NotADeployment"]);

    let function = deploy(world, "paused", "others", 1);
    let edit = json!({"paused": true, "replicas": 2, "template": {"metadata": {"labels": {"next": "version"}}}});
    world.patch("deployment -n openfaas-fn paused", &json!({"spec": edit})).unwrap();
    assert_contains(&await_event(function, "ScaledDown"), "Scaled from 2 to 1 replica");
}

fn stands_down_when_reset(world: &World) {
    let function = deploy(world, "contested", "doubled", 2);
    let gives_way = || {
        world.run("scale deployment -n openfaas-fn contested --replicas 1");
        eventually("Berth to scale up or stand down", || {
            let has_stood_down = !function.events("StoodDown", 0)?.is_empty();
            ensure!(has_stood_down || function.replicas()? == 2, "it has done neither");
            Ok(has_stood_down)
        })
    };
    // The first is not a reset of Berth's count. A leader that loses its Lease begins counting again.
    let resets = (1..=12).find(|_| gives_way().unwrap());
    assert!(resets >= Some(4), "it stood down after {resets:?} resets");
    assert_contains(&await_event(function, "StoodDown"), "something keeps resetting its replicas");
    world.await_load("doubled", |it| it["standingDown"][0]["reason"] == "Contested");
    assert_eq!(function.replicas().unwrap(), 1);

    let quitter = deploy_edited(world, "quitter", "doubled", 2, |container| {
        add_fault(container, "quit");
        // The image has no `sleep`, so SIGTERM comes at once. Berth allows for the hook's minute,
        // which keeps a slow kubelet from passing for a process that drains.
        container["lifecycle"] = json!({"preStop": {"exec": {"command": ["sleep", "60"]}}});
    });
    let pod = &quitter.wait_for_pods(2, 2).unwrap()[0];
    let call = start_call(quitter, pod);
    // A mark would not show that the call has been read, since an unread pod has one too.
    world.await_load("doubled", |it| it["inFlight"] == 1);
    world.run("scale deployment -n openfaas-fn quitter --replicas 0");
    quitter.wait_for_pods(0, 0).unwrap();
    assert_eq!(call.finish(), Answer::Lost);
    assert_contains(
        &await_event(quitter, "CallsInterrupted"),
        "its process exited as soon as it was told to stop; set termination.waitForIdle",
    );
    assert_contains(&await_event(quitter, "StoodDown"), "it has no replicas");
}

fn faulty_neighbours_harm_no_one(world: &World) {
    let faulty = ["hang", "redirect", "junk", "flood"]
        .map(|fault| deploy_edited(world, fault, "faulty", 1, |it| add_fault(it, fault)));
    for function in faulty {
        world.await_cost(&function.wait_for_pods(1, 1).unwrap()[0], &json!("1000"));
    }
    world.await_load("faulty", |load| {
        let reason = load["unreadReason"].as_str().unwrap_or_default();
        load["unreadPods"] == 4 && reason.contains("its metrics are over 1 MiB")
    });

    let healthy = deploy(world, "healthy", "faulty", 1);
    let calls = [(); 2].map(|()| healthy.call().unwrap());
    assert_eq!(calls.map(Call::finish), [Answer::Done; 2]);
    assert_contains(&healthy.events("ScaledUp", 1).unwrap()[0], "Scaled from 1 to 2 replicas");
    world.offer("faulty", "load: {preset: OpenFaaS, autoscale: {scaleDownAfter: 1s}}");
    await_event(healthy, "ScaledDown");
}
