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
    calls::{Answer, Function},
    command::eventually,
    story,
};

use crate::{
    kubelets::Installed,
    world::{World, assert_contains, items, name, profile, yaml},
};

const COST: &str = "controller.kubernetes.io/pod-deletion-cost";

/// The example's function under another name, with another profile and further variables.
fn deploy<'a>(
    world: &'a World,
    name: &'a str,
    profile: &str,
    replicas: usize,
    variables: &[(&str, &str)],
) -> Function<'a> {
    let example =
        fs::read_to_string(build::root().join("examples/long-calls/function.yaml")).unwrap();
    let mut deployment = yaml(&example.replace("render", name));
    deployment["spec"]["replicas"] = replicas.into();
    let template = &mut deployment["spec"]["template"];
    template["metadata"]["annotations"]["com.openfaas.profile"] = profile.into();
    let all = template["spec"]["containers"][0]["env"].as_array_mut().unwrap();
    all.extend(variables.iter().map(|(name, value)| json!({"name": name, "value": value})));
    world.put(&deployment);
    let function = Function { cluster: world, name };
    await_endpoints(function, replicas);
    function
}

#[track_caller]
fn await_endpoints(function: Function, count: usize) -> Vec<Value> {
    eventually(function.name, || {
        Some(function.endpoints()?).filter(|it| it.len() == count).context("it has other pods")
    })
    .unwrap()
}

#[track_caller]
fn await_event(function: Function, reason: &str) -> String {
    eventually(reason, || function.events(reason)?.pop().context(function.name.to_owned())).unwrap()
}

impl World {
    /// A profile that functions name, with the preset's termination unless `extra` says otherwise.
    fn offer(&self, name: &str, extra: &str) {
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
    fn await_load(&self, profile: &str, holds: impl Fn(&Value) -> bool) -> Value {
        self.until(&format!("placementprofile {profile}"), |it| holds(&it["status"]["load"]))["status"]["load"].take()
    }
}

/// Gives each of three pods a 45-second call, and scales to one.
fn scale_down_under_three_calls(function: Function, before: impl FnOnce()) -> [Answer; 3] {
    let pods = await_endpoints(function, 3);
    let mut answers = thread::scope(|scope| {
        let calls = [0, 1, 2].map(|index| {
            let pod = &pods[index];
            scope.spawn(move || function.call_pod(pod, 45).unwrap())
        });
        for pod in &pods {
            let log = format!("logs -n openfaas-fn {}", name(pod));
            eventually("the call", || {
                function.cluster.kubectl(&log)?.find("call started").context("it has not started")
            })
            .unwrap();
        }
        before();
        function
            .cluster
            .kubectl(&format!("scale deployment -n openfaas-fn {} --replicas 1", function.name))
            .unwrap();
        calls.map(|call| call.join().unwrap())
    });
    answers.sort();
    answers
}

#[test]
fn three_45_second_calls_get_replicas_and_are_kept_with_a_profile_and_lost_without() {
    let Some(world) = Installed::local("load-story") else { return };
    let (world, lost) = (&world, [Answer::Done, Answer::Lost, Answer::Lost]);
    world.add_namespace("openfaas-fn").unwrap();
    world.offer("marked", "load: {preset: OpenFaaS}");
    world.offer("hurried", "termination: null, load: {preset: OpenFaaS}");
    let are_seen_busy = |profile| move || drop(world.await_load(profile, |it| it["busyPods"] == 3));
    thread::scope(|scope| {
        scope.spawn(|| story::long_calls(world, 45, |_, _| ()).unwrap());
        scope.spawn(|| {
            assert_eq!(
                scale_down_under_three_calls(deploy(world, "stock", "", 3, &[]), || ()),
                lost
            );
        });
        scope.spawn(|| {
            let function = deploy(world, "kept", "marked", 3, &[]);
            assert_eq!(
                scale_down_under_three_calls(function, are_seen_busy("marked")),
                [Answer::Done; 3]
            );
            eventually("the pods to go", || {
                (function.pods()?.len() == 1).then_some(()).context("they have not")
            })
            .unwrap();
        });
        scope.spawn(|| {
            let function = deploy(world, "cut", "hurried", 3, &[]);
            assert_eq!(scale_down_under_three_calls(function, are_seen_busy("hurried")), lost);
            world.await_load("hurried", |it| it["interruptedPods"] == 2);
            assert_contains(
                &world.run("get events -n openfaas-fn --field-selector reason=CallsInterrupted"),
                "1 call in flight: it was killed when its grace period of 30s ran out",
            );
        });
    });
    // The pods that drained were busy at their last reading too, and must not be counted.
    let interrupted =
        world.list("events -n openfaas-fn --field-selector reason=CallsInterrupted").unwrap();
    assert!(
        interrupted.len() == 2
            && interrupted
                .iter()
                .all(|it| it["message"].to_string().contains("Pod openfaas-fn/cut-")),
        "{interrupted:?}"
    );
    world.assert_nothing_was_forbidden();
}

#[test]
fn no_call_is_lost_through_20_scale_downs_a_rollout_and_the_leaders_death() {
    let Some(world) = Installed::local("load-churn") else { return };
    world.add_namespace("openfaas-fn").unwrap();
    world.offer("restless", "load: {preset: OpenFaaS, autoscale: {scaleDownAfter: 2s}}");
    let functions = ["one", "two", "three"].map(|name| deploy(&world, name, "restless", 1, &[]));
    let is_over = AtomicBool::new(false);
    let events = |reason: &str| {
        world.list(&format!("events -n openfaas-fn --field-selector reason={reason}"))
    };
    let caller = |function: Function, seconds, pause| {
        let mut answers = Vec::new();
        while !is_over.load(Ordering::Relaxed) {
            answers.push(function.call(seconds).unwrap());
            sleep(Duration::from_secs(pause));
        }
        answers
    };
    let falls = |count: usize| {
        eventually("scale-downs", || {
            sleep(Duration::from_secs(2));
            let falls = events("ScaledDown")?.len();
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

/// Keeps the newest of three pods busy, which a ReplicaSet would otherwise delete first.
fn keeps_the_busy_pod(world: &World, function: Function, scale_down: impl FnOnce()) {
    world.run(&format!("scale deployment -n openfaas-fn {} --replicas 3", function.name));
    let mut pods = await_endpoints(function, 3);
    pods.sort_by_key(|pod| pod["status"]["startTime"].to_string());
    thread::scope(|scope| {
        let call = scope.spawn(|| function.call_pod(&pods[2], 25).unwrap());
        world.await_cost(&pods[2], &json!("1000"));
        // A new pod is marked for a moment if its first reading fails.
        pods[..2].iter().for_each(|idle| world.await_cost(idle, &Value::Null));
        sleep(Duration::from_secs(1));
        scale_down();
        assert_eq!(name(&await_endpoints(function, 1)[0]), name(&pods[2]));
        assert_eq!(call.join().unwrap(), Answer::Done);
    });
    world.await_cost(&pods[2], &Value::Null);
}

#[test]
fn berth_shares_a_deployment_with_other_scalers_and_with_bad_neighbours() {
    let Some(world) = Installed::local("load-others") else { return };
    let world = &world;
    world.add_namespace("openfaas-fn").unwrap();
    world.offer("marked", "load: {preset: OpenFaaS}");
    world.offer("scaled", "load: {preset: OpenFaaS, autoscale: {scaleDownAfter: 1h}}");
    world.offer("doubled", "load: {preset: OpenFaaS, autoscale: {minReplicas: 2}}");
    world.offer("faulty", "load: {preset: OpenFaaS, autoscale: {scaleDownAfter: 1s}}");
    thread::scope(|scope| {
        scope.spawn(|| {
            let function = deploy(world, "by-hand", "marked", 1, &[]);
            keeps_the_busy_pod(world, function, || {
                drop(world.run("scale deployment -n openfaas-fn by-hand --replicas 1"));
            });
            a_foreign_cost_stays(world, function);
        });
        scope.spawn(|| {
            let function = deploy(world, "by-hpa", "scaled", 1, &[]);
            keeps_the_busy_pod(world, function, || {
                drop(world.run("autoscale deployment -n openfaas-fn by-hpa --min 1 --max 1"));
            });
            assert_contains(
                &await_event(function, "StoodDown"),
                "HorizontalPodAutoscaler by-hpa scales it",
            );
            let answers = thread::scope(|scope| {
                [(); 2]
                    .map(|()| scope.spawn(|| function.call(5).unwrap()))
                    .map(|it| it.join().unwrap())
            });
            let load = world.await_load("scaled", |it| it["rejected"].as_u64() > Some(0));
            assert_eq!(
                (answers, &load["standingDown"][0]["reason"]),
                ([Answer::Done; 2], &json!("HorizontalPodAutoscaler"))
            );
            assert_eq!(function.events("ScaledUp").unwrap(), [""; 0]);
        });
        scope.spawn(|| stands_down_when_reset(world));
        scope.spawn(|| faulty_neighbours_harm_no_one(world));
    });
    world.assert_nothing_was_forbidden();
}

fn a_foreign_cost_stays(world: &World, function: Function) {
    let pod = &await_endpoints(function, 1)[0];
    world.run(&format!("annotate pod -n openfaas-fn {} {COST}=7", name(pod)));
    world.await_load("marked", |it| it["busyPods"] == 0);
    thread::scope(|scope| {
        scope.spawn(|| function.call_pod(pod, 15));
        world.await_load("marked", |it| it["busyPods"] == 1);
    });
    assert_eq!(function.pods().unwrap()[0]["metadata"]["annotations"][COST], "7");
}

fn stands_down_when_reset(world: &World) {
    let function = deploy(world, "contested", "doubled", 2, &[]);
    let reset = || world.run("scale deployment -n openfaas-fn contested --replicas 1");
    for rises in 1..=3 {
        reset();
        eventually("Berth to scale it back", || {
            (function.events("ScaledUp")?.len() == rises).then_some(()).context("it has not")
        })
        .unwrap();
    }
    reset();
    assert_contains(&await_event(function, "StoodDown"), "something keeps resetting its replicas");
    world.await_load("doubled", |it| it["standingDown"][0]["reason"] == "Contested");
    assert_eq!(function.replicas().unwrap(), 1);

    let quitter = deploy(world, "quitter", "doubled", 2, &[("fault", "quit")]);
    let pod = &await_endpoints(quitter, 2)[0];
    thread::scope(|scope| {
        let call = scope.spawn(|| quitter.call_pod(pod, 30).unwrap());
        // A mark would not show that the call has been read, since an unread pod has one too.
        world.await_load("doubled", |it| it["busyPods"] == 1);
        world.run("scale deployment -n openfaas-fn quitter --replicas 0");
        assert_eq!(call.join().unwrap(), Answer::Lost);
    });
    assert_contains(
        &await_event(quitter, "CallsInterrupted"),
        "its process exited as soon as it was told to stop",
    );
    assert_contains(&await_event(quitter, "StoodDown"), "it has no replicas");
}

fn faulty_neighbours_harm_no_one(world: &World) {
    let faulty = ["hang", "redirect", "junk", "flood"]
        .map(|fault| deploy(world, fault, "faulty", 1, &[("fault", fault)]));
    for function in faulty {
        world.await_cost(&await_endpoints(function, 1)[0], &json!("1000"));
    }
    let load = world.await_load("faulty", |it| it["unreadPods"] == 4);
    assert_contains(load["unreadReason"].as_str().unwrap(), "its metrics are over 1 MiB");

    let healthy = deploy(world, "healthy", "faulty", 1, &[]);
    let answers = thread::scope(|scope| {
        [(); 2].map(|()| scope.spawn(|| healthy.call(8).unwrap())).map(|it| it.join().unwrap())
    });
    assert_eq!(answers, [Answer::Done; 2]);
    assert_contains(&healthy.events("ScaledUp").unwrap()[0], "Scaled from 1 to 2 replicas");
    await_event(healthy, "ScaledDown");
}
