//! What Berth adds to creating a pod.
//!
//! Dry-run pods go through a real API server to one namespace after another. In each, something
//! else makes the same change, or nothing does. Results are ratios within a round, since the
//! machine's speed drifts between rounds.

use std::fs;

use anyhow::{Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::{
    Settings, alternate,
    constant::{self, Constant, WITH_BERTH},
    median, ratio,
};
use crate::{
    build::Binaries,
    cluster::{Cluster, only, resource},
    command::{Run, eventually},
    image,
    install::{self, Operator},
};

const WITH_CONSTANT: &str = "constant";
const WITH_POLICY: &str = "policy";
const WITH_CONSTANT_POLICY: &str = "constant-policy";
const WITH_NOTHING: &str = "plain";
const NOT_SELECTED: &str = "unrelated";
const WITH_SIDECAR: &str = "sidecar";
const WITH_CONSTANT_SIDECAR: &str = "constant-sidecar";

/// Each contender's name, its namespace, and the grace period that its pods must have.
const CONTENDERS: [(&str, &str, u32); 8] = [
    ("No admission", WITH_NOTHING, 30),
    ("Constant patch", WITH_CONSTANT, 610),
    ("Policy, constant patch", WITH_CONSTANT_POLICY, 610),
    ("Policy, merging", WITH_POLICY, 610),
    ("Berth", WITH_BERTH, 610),
    ("Berth, not selected", NOT_SELECTED, 30),
    ("Constant patch, sidecar", WITH_CONSTANT_SIDECAR, 610),
    ("Berth, sidecar", WITH_SIDECAR, 610),
];

pub(super) fn run(binaries: &Binaries, settings: &Settings) -> Result<()> {
    let cluster = Cluster::control_plane("bench", &[])?;
    cluster.kill_api_server()?;
    cluster.start_api_server_with(&[
        "--feature-gates=MutatingAdmissionPolicy=true",
        "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
    ])?;
    CONTENDERS.iter().try_for_each(|it| cluster.add_namespace(it.1))?;
    install::crds(&cluster, &binaries.berth)?;
    // The baselines must not pay for Berth's webhook for annotated pods.
    let excluded =
        [WITH_CONSTANT, WITH_CONSTANT_SIDECAR, WITH_CONSTANT_POLICY, WITH_POLICY, WITH_NOTHING]
            .join(",");
    let args = format!("--excluded-namespaces {excluded} --image {}", image::BERTH);
    let operator = Operator::start(&cluster, &binaries.berth, &args)?;
    constant::apply_profile(&cluster)?;
    apply_sidecar_profile(&cluster)?;
    let constant = Constant::start(binaries, &cluster, &operator, WITH_BERTH)?;
    register(&cluster, &constant, WITH_CONSTANT)?;
    let with_sidecar = Constant::start(binaries, &cluster, &operator, WITH_SIDECAR)?;
    ensure!(with_sidecar.patch.contains("initContainers"), "Berth added no sidecar");
    register(&cluster, &with_sidecar, WITH_CONSTANT_SIDECAR)?;
    add_policy(&cluster, WITH_CONSTANT_POLICY, &constant_mutations(&constant)?)?;
    add_policy(&cluster, WITH_POLICY, &merging_mutations())?;

    let measure = |index: usize| -> Result<f64> {
        let (_, namespace, grace) = CONTENDERS[index];
        let calls = operator.metric("berth_admission_requests_total")?;
        let mut load = cluster.fixture(binaries, "pod-creates");
        load.args(["--namespace", namespace, "--pod", &constant::pod().to_string()]);
        load.args(["--expect", &format!(r#""terminationGracePeriodSeconds":{grace}"#)]);
        let rate = load.args(settings.load()).text()?.parse()?;
        ensure!(
            [WITH_BERTH, WITH_SIDECAR].contains(&namespace)
                || operator.metric("berth_admission_requests_total")? == calls,
            "Berth was called for {namespace}"
        );
        Ok(rate)
    };
    (0..CONTENDERS.len())
        .try_for_each(|index| eventually("a warm-up", || measure(index)).map(drop))?;
    let rates = alternate(settings.rounds, measure)?;

    let [none, constant, constant_policy, policy, berth, _, constant_sidecar, berth_sidecar] =
        &rates;
    println!("\n{:<25}{:>14}   To no admission, with quartiles", "", "Pods a second");
    for ((name, ..), rates) in CONTENDERS.iter().zip(&rates) {
        println!("{name:<25}{:>14.0}   {}", median(rates), ratio(rates, none));
    }
    println!("\nBerth to the constant patch: {}; target 0.95 or more", ratio(berth, constant));
    println!(
        "The same with the sidecar: {}; target 0.95 or more",
        ratio(berth_sidecar, constant_sidecar)
    );
    println!("Berth to the policy that merges: {}; target 1 or more", ratio(berth, policy));
    println!("Berth to the policy with a constant patch: {}", ratio(berth, constant_policy));
    println!("Pods that are not selected caused no call; their target is 0.95 of no admission");
    println!(
        "Berth's peak resident memory: {:.1} MB; target under 30",
        operator.process.peak_megabytes()?
    );
    Ok(())
}

/// The same profile with `waitForIdle`, for another namespace.
fn apply_sidecar_profile(cluster: &Cluster) -> Result<()> {
    let mut spec = cluster.get("placementprofile functions")?["spec"].take();
    spec["namespaceSelector"] = only(WITH_SIDECAR);
    spec["termination"]["waitForIdle"] = true.into();
    cluster.apply_object(&resource("PlacementProfile", WITH_SIDECAR, &spec))?;
    cluster.wait_until_ready(&format!("placementprofile {WITH_SIDECAR}"))
}

/// Registers it as Berth's webhook for selected pods is, but for its own namespace.
fn register(cluster: &Cluster, constant: &Constant, namespace: &str) -> Result<()> {
    let mut configuration = cluster.get("mutatingwebhookconfiguration berth")?;
    let mut hook = configuration["webhooks"][0].take();
    let bundle = BASE64_STANDARD.encode(fs::read(&constant.authority)?);
    hook["clientConfig"] =
        json!({"url": format!("https://{}/mutate", constant.address), "caBundle": bundle});
    hook["namespaceSelector"] = only(namespace);
    configuration["metadata"] = json!({"name": namespace});
    configuration["webhooks"] = json!([hook]);
    cluster.apply(&configuration.to_string()).map(drop)
}

/// The finished patch, which suits this one pod alone, and is the least that a policy could cost.
fn constant_mutations(constant: &Constant) -> Result<Value> {
    let operations: Vec<Value> = serde_json::from_str(&constant.patch)?;
    let operations: Vec<_> = operations
        .iter()
        .map(|it| {
            format!("JSONPatch{{op: {}, path: {}, value: {}}}", it["op"], it["path"], it["value"])
        })
        .collect();
    let expression = format!("[{}]", operations.join(", "));
    Ok(json!([{"patchType": "JSONPatch", "jsonPatch": {"expression": expression}}]))
}

/// The same change for any function, without `berth.dev/applied`. An apply cannot add to
/// `tolerations` or `nodeSelector`, which are atomic.
fn merging_mutations() -> Value {
    let place = "(object.spec.tolerations.exists(it, has(it.key) && it.key == 'dedicated') ? [] : [
        JSONPatch{op: 'add', path: '/spec/tolerations/-', value:
            Object.spec.tolerations{key: 'dedicated', value: 'functions', effect: 'NoSchedule'}}])
        + (has(object.spec.nodeSelector) ? [] : [JSONPatch{op: 'add', path: '/spec/nodeSelector', value: {}}])
        + [JSONPatch{op: 'add', path: '/spec/nodeSelector/pool', value: 'functions'}]";
    let apply = "Object{spec: Object.spec{
        terminationGracePeriodSeconds: 10 + int(
            object.spec.containers[0].env.filter(it, it.name == 'write_timeout')[0].value),
        containers: [Object.spec.containers{name: object.spec.containers[0].name, env: [
            Object.spec.containers.env{name: 'healthcheck_interval', value: '5s'}]}]}}";
    json!([
        {"patchType": "JSONPatch", "jsonPatch": {"expression": place}},
        {"patchType": "ApplyConfiguration", "applyConfiguration": {"expression": apply}},
    ])
}

fn add_policy(cluster: &Cluster, namespace: &str, mutations: &Value) -> Result<()> {
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]});
    let policy = json!({
        "matchConstraints": {"namespaceSelector": only(namespace), "resourceRules": [rule]},
        "reinvocationPolicy": "Never",
        "mutations": mutations,
    });
    for (kind, spec) in [
        ("MutatingAdmissionPolicy", policy),
        ("MutatingAdmissionPolicyBinding", json!({"policyName": namespace})),
    ] {
        cluster.apply(&json!({"apiVersion": "admissionregistration.k8s.io/v1beta1", "kind": kind, "metadata": {"name": namespace}, "spec": spec}).to_string())?;
    }
    Ok(())
}
