//! Random pods and profiles that the API server would accept, from a fixed seed.
//!
//! They draw on very few keys and values, so that they often collide.

use proptest::{
    collection::{btree_map, vec},
    option,
    prelude::*,
    sample::{select, subsequence},
    test_runner::{Config, RngAlgorithm, TestRng, TestRunner},
};
use serde_json::{Map, Value, json};

pub(crate) const KEYS: [&str; 3] = ["pool", "zone", "example.com/size"];
pub(crate) const VALUES: [&str; 3] = ["1", "2", "x"];
pub(crate) const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

type Values = BoxedStrategy<Value>;

/// What each property's cases are multiplied by.
pub(crate) fn rounds() -> u32 {
    std::env::var("BERTH_TEST_ROUNDS").map_or(1, |it| it.parse().unwrap())
}

/// A seeded runner.
pub(crate) fn runner(cases: u32) -> TestRunner {
    let cases = cases * rounds();
    let config = Config { cases, failure_persistence: None, ..Config::default() };
    TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha))
}

/// An object that has each of these members about half the time.
fn some_of<const N: usize>(members: [(&'static str, Values); N]) -> Values {
    let member = |(key, values): (&'static str, Values)| {
        option::of(values.prop_map(move |it| (key.to_owned(), it)))
    };
    Vec::from(members.map(member))
        .prop_map(|all| all.into_iter().flatten().collect::<Map<_, _>>().into())
        .boxed()
}

fn one_of(values: &Value) -> Values {
    select(values.as_array().unwrap().clone()).boxed()
}

fn list(items: Values, at_most: usize) -> Values {
    vec(items, 1..=at_most).prop_map(Value::from).boxed()
}

pub(crate) fn labels(at_most: usize) -> Values {
    btree_map(select(&KEYS[..]), select(&VALUES[..]), 0..=at_most)
        .prop_map(|labels| json!(labels))
        .boxed()
}

fn expression(operators: &'static [&'static str]) -> Values {
    (select(&KEYS[..]), select(operators), subsequence(&VALUES[..], 1..=2), select(&["1", "2"][..]))
        .prop_map(|(key, operator, values, bound)| match operator {
            "In" | "NotIn" => json!({"key": key, "operator": operator, "values": values}),
            "Gt" | "Lt" => json!({"key": key, "operator": operator, "values": [bound]}),
            _ => json!({"key": key, "operator": operator}),
        })
        .boxed()
}

pub(crate) fn label_selector() -> Values {
    let expressions = list(expression(&["In", "NotIn", "Exists", "DoesNotExist"]), 2);
    some_of([("matchLabels", labels(1)), ("matchExpressions", expressions)])
}

fn node_term() -> Values {
    let expressions =
        list(expression(&["In", "In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]), 2);
    let fields = option::weighted(0.15, (select(&["In", "NotIn"][..]), select(&["n1", "n2"][..])));
    (expressions, fields)
        .prop_map(|(expressions, field)| match field {
            None => json!({"matchExpressions": expressions}),
            Some((operator, name)) => json!({
                "matchExpressions": expressions,
                "matchFields": [{"key": "metadata.name", "operator": operator, "values": [name]}],
            }),
        })
        .boxed()
}

fn affinity() -> Values {
    let required =
        list(node_term(), 3).prop_map(|terms| json!({"nodeSelectorTerms": terms})).boxed();
    let preferred =
        node_term().prop_map(|term| json!([{"weight": 10, "preference": term}])).boxed();
    let pod_term = || {
        one_of(&json!([
            {"topologyKey": "zone", "labelSelector": {"matchLabels": {"app": "db"}}},
            {"topologyKey": "pool", "labelSelector": {}, "matchLabelKeys": ["app"]},
        ]))
    };
    let weighted =
        pod_term().prop_map(|term| json!([{"weight": 5, "podAffinityTerm": term}])).boxed();
    some_of([
        ("nodeAffinity", some_of([(REQUIRED, required), (PREFERRED, preferred)])),
        ("podAntiAffinity", some_of([(REQUIRED, list(pod_term(), 2)), (PREFERRED, weighted)])),
    ])
}

fn tolerations() -> Values {
    let not_ready = "node.kubernetes.io/not-ready";
    let all = json!([
        {"key": "dedicated", "value": "fn", "effect": "NoSchedule"},
        {"key": "dedicated", "operator": "Equal", "value": "fn", "effect": "NoSchedule"},
        {"key": "gpu", "operator": "Exists"},
        {"key": "spot", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 10},
        {"key": "spot", "operator": "Exists", "effect": "NoExecute"},
        {"key": not_ready, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 60},
        {"key": not_ready, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300},
        {"key": not_ready, "operator": "Exists", "effect": "NoExecute"},
        {"operator": "Exists"},
    ]);
    list(one_of(&all), 3)
}

fn spread() -> Values {
    one_of(&json!([
        [{"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule"}],
        [{"maxSkew": 2, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule", "labelSelector": {}}],
        [{"maxSkew": 1, "topologyKey": "pool", "whenUnsatisfiable": "ScheduleAnyway"}],
    ]))
}

fn resources() -> Values {
    one_of(&json!([
        {"requests": {"cpu": "100m"}},
        {"requests": {"cpu": "2", "memory": "64Mi"}},
        {"limits": {"cpu": "0.5"}},
        {"limits": {"cpu": "4", "example.com/gpu": "1"}},
        {"requests": {"cpu": "500m"}, "limits": {"cpu": "1", "memory": "32Mi"}},
        {"requests": {"example.com/gpu": "2"}, "limits": {"example.com/gpu": "2"}},
    ]))
}

fn security_context() -> Values {
    some_of([
        ("runAsUser", one_of(&json!([1000, 2000]))),
        ("supplementalGroups", one_of(&json!([[1], [2, 3], []]))),
        (
            "seccompProfile",
            one_of(
                &json!([{"type": "RuntimeDefault"}, {"type": "Localhost", "localhostProfile": "p"}]),
            ),
        ),
    ])
}

/// The members that pods and profiles have in common.
fn placement() -> Values {
    some_of([
        ("tolerations", tolerations()),
        ("nodeSelector", labels(1)),
        ("affinity", affinity()),
        ("topologySpreadConstraints", spread()),
        ("schedulerName", one_of(&json!(["default-scheduler", "binpack", "other"]))),
        ("priorityClassName", one_of(&json!(["low", "high"]))),
        ("runtimeClassName", one_of(&json!(["light", "heavy"]))),
        ("dnsPolicy", one_of(&json!(["ClusterFirst", "Default"]))),
        (
            "dnsConfig",
            one_of(
                &json!([{"searches": ["a.test"]}, {"options": [{"name": "ndots", "value": "2"}]}]),
            ),
        ),
    ])
}

fn union(parts: (Value, Value)) -> Value {
    let (Value::Object(mut all), Value::Object(more)) = parts else { unreachable!() };
    all.extend(more);
    all.into()
}

/// A profile's spec, without its selectors.
pub(crate) fn settings() -> Values {
    let termination = one_of(&json!([
        {"preset": "OpenFaaS"},
        {"preset": "OpenFaaS", "longestRequest": "2m", "preStopDelay": 3},
        {"longestRequestEnv": "write_timeout", "maxGracePeriod": "100s"},
        {"longestRequest": 45, "preStopDelay": "1500ms"},
        {"waitForIdle": true},
    ]));
    let own = some_of([
        ("precedence", one_of(&json!(["Pod", "Profile"]))),
        ("podSecurityContext", security_context()),
        ("resources", resources()),
        ("termination", termination),
    ]);
    (placement(), own).prop_map(union).boxed()
}

fn container() -> Values {
    let variable = one_of(&json!([
        {"name": "write_timeout", "value": "600"},
        {"name": "write_timeout", "value": "10 m"},
        {"name": "write_timeout", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}},
        {"name": "healthcheck_interval", "value": "20s"},
        {"name": "other", "value": "x"},
    ]));
    let lifecycle =
        json!([{"preStop": {"sleep": {"seconds": 2}}}, {"postStart": {"sleep": {"seconds": 1}}}]);
    some_of([
        ("env", list(variable, 2)),
        ("envFrom", one_of(&json!([[], [], [{"configMapRef": {"name": "settings"}}]]))),
        ("resources", resources()),
        ("lifecycle", one_of(&lifecycle)),
    ])
}

/// A pod, without a name.
pub(crate) fn pod() -> Values {
    let own = some_of([
        ("securityContext", security_context()),
        ("terminationGracePeriodSeconds", one_of(&json!([10, 30, 900]))),
    ]);
    ((placement(), own).prop_map(union), vec(container(), 1..=2), option::weighted(0.1, Just("n1")))
        .prop_map(|(mut spec, containers, node)| {
            let named = |(index, it)| union((json!({"name": format!("c{index}"), "image": "app"}), it));
            spec["containers"] = containers.into_iter().enumerate().map(named).collect();
            if let Some(node) = node {
                spec["nodeName"] = node.into();
            }
            json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"labels": {"app": "web"}}, "spec": spec})
        })
        .boxed()
}
