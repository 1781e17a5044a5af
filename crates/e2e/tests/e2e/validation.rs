//! Invalid profiles: refused by the API server and by `render` alike, with the field's name.

use std::process::Command;

use serde_json::json;
use xtask::command::Run;

use crate::scheduling::daemon_set;
use crate::world::{Printed, World, assert_contains, berth, pod, profile, stamp};

const NODES: &str =
    "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms:";
const SPREAD: &str =
    "topologySpreadConstraints: [{topologyKey: zone, whenUnsatisfiable: ScheduleAnyway";

fn render(profile: &serde_json::Value) -> Printed {
    Command::new(berth()).args(["render", "-f", "-"]).attempt(&profile.to_string()).unwrap().into()
}

#[test]
fn an_invalid_profile_is_refused_with_the_name_of_the_field() {
    let world = World::shared("invalid");
    for (spec, field) in [
        ("tolerations: [{key: a}, {key: b, effect: noschedule}]", "spec.tolerations[1].effect"),
        ("tolerations: [{key: a, operator: Exists, value: b}]", "spec.tolerations[0].value"),
        ("tolerations: [{key: a, operation: Exists}]", "spec.tolerations[0].operation"),
        ("tolerations: [{key: a, operator: exists}]", "spec.tolerations[0].operator"),
        ("tolerations: [{value: b}]", "spec.tolerations[0].operator"),
        ("tolerations: [{key: a=b}]", "spec.tolerations[0].key"),
        (
            "tolerations: [{key: a, effect: NoSchedule, tolerationSeconds: 5}]",
            "spec.tolerations[0].tolerationSeconds",
        ),
        ("termination: {waitForIdle: 'yes'}", "spec.termination.waitForIdle"),
        (
            "load: {preset: OpenFaaS, autoscale: {targetUtilization: 0}}",
            "spec.load.autoscale.targetUtilization",
        ),
        (
            "load: {preset: OpenFaaS, autoscale: {targetUtilization: 101}}",
            "spec.load.autoscale.targetUtilization",
        ),
        ("eviction: {strategy: surge}", "spec.eviction.strategy"),
        ("eviction: {timeout: 0}", "spec.eviction.timeout"),
        ("eviction: {timeout: 200h}", "spec.eviction.timeout"),
        ("load: {port: 80}", "spec.load.inFlight"),
        ("load: {inFlight: calls}", "spec.load.port"),
        ("load: {preset: OpenFaaS, port: 70000}", "spec.load.port"),
        ("load: {preset: OpenFaaS, path: metrics}", "spec.load.path"),
        ("load: {preset: OpenFaaS, rejected: 'calls{code=429}'}", "spec.load.rejected"),
        ("load: {preset: OpenFaaS, inFlight: 'sum(calls)'}", "spec.load.inFlight"),
        ("load: {port: 80, inFlight: calls, autoscale: {}}", "spec.load.autoscale.targetInFlight"),
        (
            "load: {preset: OpenFaaS, autoscale: {minReplicas: 0}}",
            "spec.load.autoscale.minReplicas",
        ),
        (
            "load: {preset: OpenFaaS, autoscale: {minReplicas: 6}}",
            "spec.load.autoscale.maxReplicas",
        ),
        ("tolerance: []", "spec.tolerance"),
        ("resources: {limits: {cpu: 0.5}}", "spec.resources.limits.cpu"),
        ("termination: {longestRequest: 10d}", "spec.termination.longestRequest"),
        ("termination: {longestRequest: -1}", "spec.termination.longestRequest"),
        ("termination: {maxGracePeriod: 169h}", "spec.termination.maxGracePeriod"),
        ("termination: {preStopDelay: 99999999999h}", "spec.termination.preStopDelay"),
        ("termination: {preset: openfaas}", "spec.termination.preset"),
        (
            "termination: {preset: OpenFaaS, longestRequestEnv: T}",
            "spec.termination.longestRequestEnv",
        ),
        ("failurePolicy: Fail, namespaceSelector: {matchLabels: null}", "spec.failurePolicy"),
        ("precedence: profile", "spec.precedence"),
        ("namespaceSelector: null", "namespaceSelector"),
        (
            "podSelector: {matchExpressions: [{key: a, operator: In}]}",
            "spec.podSelector.matchExpressions[0].values",
        ),
        (
            "podSelector: {matchExpressions: [{key: a, operator: Gt, values: ['1']}]}",
            "spec.podSelector.matchExpressions[0].operator",
        ),
        ("nodeSelector: {'a b': c}", "spec.nodeSelector"),
        ("nodeSelector: {gpu: true}", "spec.nodeSelector.gpu"),
        (&format!("{NODES} [{{}}]}}}}}}"), "nodeSelectorTerms[0]"),
        (&format!("{NODES} []}}}}}}"), "nodeSelectorTerms"),
        (
            &format!("{NODES} [{{matchFields: [{{key: name, operator: In, values: [a]}}]}}]}}}}}}"),
            "matchFields[0].key",
        ),
        (&format!("{SPREAD}, maxSkew: 0}}]"), "spec.topologySpreadConstraints[0].maxSkew"),
        (
            &format!("{SPREAD}, maxSkew: 1, minDomains: 2}}]"),
            "spec.topologySpreadConstraints[0].minDomains",
        ),
        ("schedulerName: Bin_Pack", "spec.schedulerName"),
        ("dnsPolicy: None", "spec.dnsPolicy"),
        ("podSecurityContext: {runAsUser: -1}", "spec.podSecurityContext.runAsUser"),
        (
            "podSecurityContext: {seccompProfile: {type: Localhost}}",
            "seccompProfile.localhostProfile",
        ),
        ("resources: {limits: {memory: 1gb}}", "spec.resources.limits.memory"),
        ("resources: {limits: {memroy: 1Gi}}", "spec.resources.limits"),
        ("resources: {requests: {cpu: 2}, limits: {cpu: 1500m}}", "spec.resources.requests"),
        ("termination: {preStopDelay: 3601}", "spec.termination.preStopDelay"),
        ("dnsConfig: {nameservers: [dns.test]}", "spec.dnsConfig.nameservers[0]"),
        (
            &format!(
                "{SPREAD}, maxSkew: 1}}, {{topologyKey: zone, whenUnsatisfiable: ScheduleAnyway, maxSkew: 2}}]"
            ),
            "spec.topologySpreadConstraints",
        ),
    ] {
        let profile = profile("invalid", "invalid", spec);
        assert_contains(world.dry_run(&profile).refusal(), field);
        assert_contains(render(&profile).refusal(), field);
    }
}

#[test]
fn every_way_to_write_a_duration_or_an_unset_field_is_accepted() {
    let world = World::shared("valid");
    let unset = "tolerations: [], nodeSelector: {}, affinity: {}, topologySpreadConstraints: [], schedulerName: '',
        priorityClassName: '', runtimeClassName: '', podSecurityContext: {}, dnsPolicy: '', dnsConfig: {}, resources: {}";
    for duration in ["600", "'600'", "10m", "1m30s", "1.5h", "0", "168h", "250ms"] {
        let profile = profile(
            "valid",
            "valid",
            &format!("{unset}, termination: {{longestRequest: {duration}}}"),
        );
        assert_eq!(world.dry_run(&profile).object()["spec"]["termination"]["maxGracePeriod"], "1h");
        assert_eq!(render(&profile).code, Some(0));
    }
}

#[test]
fn a_profile_that_is_broken_all_the_same_says_so_and_disturbs_no_other() {
    let world = World::shared("broken");
    let beyond_the_schema =
        "resources: {requests: {example.com/gpu: 1}}, dnsConfig: {searches: [a b]}";
    world.put(&profile("broken", "broken", beyond_the_schema));
    world.put_profile(&profile("broken", "broken-neighbour", "schedulerName: other"));

    let message = world.await_reason("broken", "Invalid");
    assert_contains(
        &message,
        r#"spec.resources.requests["example.com/gpu"]: needs an equal limit"#,
    );
    assert_contains(&message, "spec.dnsConfig.searches[0]: must be a domain");
    assert_eq!(world.await_event("broken", "Invalid"), message);
    let admitted = world.dry_run(&pod("broken", "app", "")).object();
    assert!(stamp(&admitted).starts_with("broken-neighbour@") && !stamp(&admitted).contains(','));
    assert_contains(
        world
            .dry_run(&pod("broken", "app", "metadata: {annotations: {berth.dev/profile: broken}}"))
            .refusal(),
        "is invalid",
    );

    // Its owner can ask that pods never run without it, which never holds for a node agent.
    world.put(&profile("broken", "broken", &format!("{beyond_the_schema}, failurePolicy: Fail")));
    assert_contains(&world.await_reason("broken", "Invalid"), "new pods are refused");
    assert_contains(
        world.dry_run(&pod("broken", "app", "")).refusal(),
        "broken has failurePolicy Fail and is invalid",
    );
    world.put(&daemon_set("broken"));
    world.await_counts("broken-neighbour", 2, 0);

    world.put_profile(&profile("broken", "broken", ""));
}

#[test]
fn a_stored_profile_that_cannot_be_read_does_not_stop_the_operator() {
    // As if a different version of Berth had defined the resource.
    let world = World::own("unreadable");
    let open = json!([{"op": "replace", "path": "/spec/versions/0/schema/openAPIV3Schema/properties/spec",
        "value": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}}]);
    world.run(&format!("patch crd placementprofiles.berth.dev --type json -p {open}"));
    let store = |name, spec| {
        xtask::command::eventually("the new schema", || {
            world.apply(&profile("default", name, spec).to_string())
        })
        .unwrap()
    };
    store("mistyped", "tolerations: 7");
    store("newer", "futureField: [spot]");

    world.operator("");
    assert_contains(&world.await_reason("mistyped", "Invalid"), "spec.tolerations: invalid type");
    assert_contains(&world.await_reason("newer", "Invalid"), "spec.futureField: unknown field");
    world.put_profile(&profile("default", "sound", ""));
    assert_contains(stamp(&world.dry_run(&pod("default", "app", "")).object()), "sound@");
}
