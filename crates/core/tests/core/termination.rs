//! Grace periods, by example.

use berth_core::admission::merge::Context;
use serde_json::{Value, json};

use crate::{Applied, apply, merged, profiles, yaml};

const PRESET: &str = "termination: {preset: OpenFaaS, waitForIdle: false}";
const WITH_FALLBACK: &str =
    "termination: {preset: OpenFaaS, longestRequest: 15m, waitForIdle: false}";
const TIMEOUT: &str = "{name: write_timeout, value: '600'}";

impl Applied {
    #[track_caller]
    fn grace(self, seconds: i64) -> Self {
        assert_eq!(self.pod["spec"]["terminationGracePeriodSeconds"], seconds);
        self
    }

    /// Checks the `healthcheck_interval` that the first container ends with.
    #[track_caller]
    fn interval(self, expected: Option<&str>) -> Self {
        let mut env = self.pod["spec"]["containers"][0]["env"].as_array().into_iter().flatten();
        let found = env.rfind(|it| it["name"] == "healthcheck_interval");
        assert_eq!(found.and_then(|it| it["value"].as_str()), expected);
        self
    }
}

fn function(members: &str, profile: &str) -> Applied {
    merged(&format!("containers: [{{name: fn, {members}}}]"), &[profile])
}

#[test]
fn the_watchdog_gets_its_interval_its_timeout_and_a_margin() {
    function(&format!("env: [{TIMEOUT}]"), PRESET).grace(610).interval(Some("5s")).warns(&[]);
    function("env: [{name: write_timeout, value: 1m0.5s}]", PRESET).grace(71);
    function(&format!("env: [{TIMEOUT}, {{name: healthcheck_interval, value: '20'}}]"), PRESET)
        .grace(625)
        .interval(Some("20"));
    function(&format!("env: [{{name: write_timeout, value: '1'}}, {TIMEOUT}]"), PRESET).grace(610);
}

#[test]
fn a_timeout_that_is_not_in_the_pod_is_the_fallback_or_the_watchdogs_default() {
    function("", PRESET).grace(40).interval(Some("5s")).warns(&[]);
    function("", WITH_FALLBACK).grace(910).warns(&[]);
    function("env: [{name: write_timeout, value: 10 m}]", PRESET)
        .grace(40)
        .warns(&["is not a duration"]);
}

#[test]
fn an_unreadable_interval_is_the_timeout_as_it_is_to_the_watchdog() {
    function(&format!("env: [{TIMEOUT}, {{name: healthcheck_interval, value: soon}}]"), PRESET)
        .grace(1205)
        .warns(&["healthcheck_interval of container fn is not a duration"]);
    function("env: [{name: healthcheck_interval, value: '0'}]", PRESET).warns(&["never exits"]);
}

#[test]
fn where_a_variable_may_be_hidden_berth_sets_none_and_warns() {
    let from_secret = "env: [{name: write_timeout, valueFrom: {secretKeyRef: {name: s, key: k}}}]";
    function(from_secret, WITH_FALLBACK)
        .grace(905)
        .interval(None)
        .warns(&["write_timeout of container fn may come from"]);
    function("env: [{name: write_timeout, value: $(OTHER)}]", WITH_FALLBACK)
        .grace(905)
        .interval(None);

    let env_from = format!("env: [{TIMEOUT}], envFrom: [{{configMapRef: {{name: c}}}}]");
    function(&env_from, WITH_FALLBACK)
        .grace(905)
        .interval(None)
        .warns(&["healthcheck_interval of container fn may come from"]);
    function(&env_from, PRESET).grace(1205).interval(None);
    function(&env_from, "termination: {preset: OpenFaaS, longestRequest: 1m}").grace(605);
}

#[test]
fn only_the_functions_container_is_taken_for_a_watchdog() {
    let raw = json!({
        "metadata": {"labels": {"faas_function": "fn"}},
        "spec": yaml("containers: [{name: proxy, envFrom: [{}]}, {name: fn}]"),
    });
    let applied = apply(&raw, &profiles([yaml(PRESET)]), Context::default()).unwrap();
    assert_eq!(
        applied.pod["spec"]["containers"][1]["env"],
        yaml("[{name: healthcheck_interval, value: 5s}]")
    );
    applied.interval(None).warns(&[]);
}

#[test]
fn a_named_variable_gives_the_longest_request() {
    let named = "termination: {longestRequestEnv: TIMEOUT, longestRequest: 2m}";
    merged("containers: [{env: [{name: TIMEOUT, value: 1m}]}, {name: sidecar}]", &[named])
        .grace(65)
        .warns(&[]);
    function("", named).grace(125).warns(&[]);
    function("", "termination: {longestRequestEnv: TIMEOUT}").warns(&["no container sets TIMEOUT"]);
}

#[test]
fn pre_stop_is_added_where_there_is_none_and_counted_where_there_is() {
    let delayed = "termination: {longestRequest: 1m, preStopDelay: 5s}";
    let hook =
        |applied: &Applied| applied.pod["spec"]["containers"][0]["lifecycle"]["preStop"].clone();
    assert_eq!(hook(&function("", delayed).grace(70)), yaml("sleep: {seconds: 5}"));

    for (own, grace) in [
        ("{sleep: {seconds: 20}}", 85),
        ("{exec: {command: [/bin/sleep, '15']}}", 80),
        ("{exec: {command: [sh, -c, sleep 25]}}", 90),
        ("{exec: {command: [sh, -c, 'sleep 40 && nginx -s quit; sleep 2']}}", 107),
        ("{httpGet: {port: 80}}", 70),
    ] {
        let applied = function(&format!("lifecycle: {{preStop: {own}}}"), delayed).grace(grace);
        assert_eq!(hook(&applied), yaml(own));
    }
    function("lifecycle: {preStop: {httpGet: {port: 80}}}", "termination: {longestRequest: 1m}")
        .grace(65)
        .warns(&["is unknown"]);
}

#[test]
fn a_grace_period_is_never_lowered_and_a_cap_is_announced() {
    let capped = "termination: {longestRequest: 2h}";
    function("", capped).grace(3600).warns(&["needs 7205s to stop but gets 3600s"]);
    merged("{terminationGracePeriodSeconds: 9000, containers: [{}]}", &[capped])
        .grace(9000)
        .warns(&[]);
    let short = function("", "termination: {longestRequest: 1s}");
    assert_eq!(short.pod["spec"]["terminationGracePeriodSeconds"], Value::Null);
}

#[test]
fn termination_comes_whole_from_the_last_profile() {
    merged(
        "containers: [{}]",
        &[
            "termination: {longestRequest: 10m, preStopDelay: 9}",
            "termination: {longestRequest: 1m}",
        ],
    )
    .gives("{terminationGracePeriodSeconds: 65, containers: [{}]}")
    .warns(&["profile a: termination is not applied"]);
}

#[test]
fn a_sidecars_own_hook_is_given_time_too() {
    let spec = "{containers: [{}], initContainers: [{restartPolicy: Always, lifecycle: {preStop: {sleep: {seconds: 100}}}}]}";
    merged(spec, &["termination: {longestRequest: 1m}"]).grace(105).warns(&[]);

    let looping = "{containers: [{}], initContainers: [{name: proxy, restartPolicy: Always, lifecycle: {preStop: {exec: {command: [sh, -c, 'while busy; do sleep 1; done']}}}}]}";
    merged(looping, &["termination: {longestRequest: 1m}"]).warns(&["proxy"]);
    merged(looping, &["termination: {longestRequest: 1m, preStopDelay: 5m}"]).warns(&[]);
}

#[test]
fn a_hook_counts_for_its_sleeps_only_where_they_are_all_that_it_does() {
    let delayed = "termination: {longestRequest: 40s, preStopDelay: 5m}";
    for (command, seconds) in [
        ("sh, -ec, 'sleep 60'", 60),
        ("/usr/bin/env, bash, -euo, pipefail, -c, 'exec sleep 1m'", 60),
        ("/bin/busybox, sh, -c, --, 'touch /tmp/stop >/dev/null 2>&1 && sleep 0.5'", 1),
        (r#"sh, -c, "sleep 20\nsleep '1m' 10""#, 90),
        ("sh, -c, 'kill -QUIT 1'", 0),
        ("sh, -c, 'while [ -e /tmp/busy ]; do sleep 1; done'", 300),
        ("sh, -c, 'until curl -f localhost; do sleep 1; done'", 300),
        ("sh, -c, 'for i in 1 2 3; do sleep 20; done'", 300),
        ("sh, -c, '/drain.sh; sleep 5'", 300),
        ("sh, -c, 'sleep $DELAY'", 300),
        ("sh, -c, 'sleep $(cat /delay)'", 300),
        ("sh, -c, 'nginx -s quit; sleep 400'", 400),
        ("/drain.sh, -c, 'true'", 300),
        ("bash, /drain.sh", 300),
    ] {
        let hook = format!("lifecycle: {{preStop: {{exec: {{command: [{command}]}}}}}}");
        let found = function(&hook, delayed).pod["spec"]["terminationGracePeriodSeconds"].take();
        assert_eq!(found, seconds + 45, "{command}");
    }
    let looping =
        "lifecycle: {preStop: {exec: {command: [sh, -c, 'while true; do sleep 1; done']}}}";
    function(looping, "termination: {longestRequest: 1m}").warns(&["is unknown"]);
    let quick = "lifecycle: {preStop: {sleep: {seconds: 1}}}";
    merged(&format!("{{containers: [{{{quick}}}], initContainers: [{{{looping}}}]}}"), &[delayed])
        .grace(305);
}

#[test]
fn a_timeout_that_is_hidden_and_has_no_fallback_gets_the_longest_grace_period() {
    let env_from = "envFrom: [{configMapRef: {name: c}}]";
    function(env_from, PRESET).grace(3600);
    function(env_from, "termination: {longestRequestEnv: TIMEOUT, maxGracePeriod: 20m}")
        .grace(1200);
    let beside_a_sidecar =
        format!("containers: [{{env: [{{name: TIMEOUT, value: 1m}}]}}, {{{env_from}}}]");
    merged(&beside_a_sidecar, &["termination: {longestRequestEnv: TIMEOUT}"]).grace(65);
}
