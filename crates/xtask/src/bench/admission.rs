//! What Berth adds to creating a pod.
//!
//! Dry-run pods go through a real API server to one namespace after another. One has no webhook,
//! one has a webhook that returns a constant patch, and in one Berth makes that same change.
//! Results are ratios within a round, since the machine's speed drifts between rounds.

use std::{fs, path::Path, process::Command};

use anyhow::{Context, Result};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::{Settings, quartiles};
use crate::{
    build,
    cluster::{Authority, Cluster, free_port},
    command::{Run, eventually},
    install::{self, Operator},
};

const WITH_BERTH: &str = "openfaas-fn";
const WITH_CONSTANT: &str = "constant";
const WITH_NOTHING: &str = "plain";
const NOT_SELECTED: &str = "unrelated";

struct Contender {
    name: &'static str,
    namespace: &'static str,
    /// What its pods must contain.
    expect: String,
    rates: Vec<f64>,
}

pub(super) fn run(settings: &Settings) -> Result<()> {
    let (berth, fixtures) = (build::release("berth")?, build::release("berth-fixtures")?);
    let cluster = Cluster::control_plane("bench", &[])?;
    for namespace in [WITH_BERTH, WITH_CONSTANT, WITH_NOTHING, NOT_SELECTED] {
        cluster.add_namespace(namespace)?;
    }
    install::crds(&cluster, &berth)?;
    // The yardsticks must not pay for Berth's hook on annotations.
    let operator = Operator::start(
        &cluster,
        &berth,
        &format!("--excluded-namespaces {WITH_CONSTANT},{WITH_NOTHING}"),
    )?;
    cluster
        .kubectl_command("apply -f")
        .arg(build::root().join("examples/tainted-nodes/profile.yaml"))
        .text()?;
    cluster.kubectl("wait --for condition=Ready placementprofile/functions")?;
    start_constant_webhook(&cluster, &fixtures, &operator)?;

    let contender = |name, namespace, grace| Contender {
        name,
        namespace,
        expect: format!(r#""terminationGracePeriodSeconds":{grace}"#),
        rates: Vec::new(),
    };
    let mut contenders = [
        contender("No webhook", WITH_NOTHING, 30),
        contender("Constant patch", WITH_CONSTANT, 610),
        contender("Berth", WITH_BERTH, 610),
        contender("Berth, not selected", NOT_SELECTED, 30),
    ];
    for contender in &contenders {
        eventually("a warm-up", || measure(&cluster, &fixtures, contender, settings))?;
    }
    let count = contenders.len();
    for round in 0..usize::from(settings.rounds) {
        eprintln!("Round {} of {}", round + 1, settings.rounds);
        for turn in 0..count {
            let contender = &mut contenders[(round + turn) % count];
            contender.rates.push(measure(&cluster, &fixtures, contender, settings)?);
        }
    }
    report(&contenders, &operator)
}

fn pod() -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": "transcode",
            "labels": {"faas_function": "transcode"},
            "annotations": {"prometheus.io.scrape": "false"},
        },
        "spec": {"containers": [{
            "name": "transcode",
            "image": crate::image::FUNCTION,
            "ports": [{"name": "http", "containerPort": 8080}],
            "env": [{"name": "write_timeout", "value": "600"}],
        }]},
    })
}

/// Starts a webhook that always answers with the patch that Berth gives the pod.
fn start_constant_webhook(cluster: &Cluster, fixtures: &Path, operator: &Operator) -> Result<()> {
    let mut defaulted = pod();
    let built_in = |key| json!({"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300});
    defaulted["spec"]["tolerations"] = json!([
        built_in("node.kubernetes.io/not-ready"),
        built_in("node.kubernetes.io/unreachable")
    ]);
    defaulted["spec"]["terminationGracePeriodSeconds"] = 30.into();
    let answer: Value = serde_json::from_str(
        &operator.post("/mutate", &Operator::review(WITH_BERTH, &defaulted).to_string())?.1,
    )?;
    let patch = BASE64_STANDARD
        .decode(answer["response"]["patch"].as_str().context("Berth gave no patch")?)?;

    let authority = Authority::new(cluster.folder(), "constant-ca")?;
    let issued = authority.server("constant", &["127.0.0.1"])?;
    let address = format!("127.0.0.1:{}", free_port()?);
    let mut server = Command::new(fixtures);
    server.args(["constant-webhook", "--listen", &address, "--patch", &String::from_utf8(patch)?]);
    cluster.spawn(
        "constant",
        server.arg("--certificate").arg(issued.certificate).arg("--key").arg(issued.key),
    )?;
    eventually("the constant webhook", || Ok(std::net::TcpStream::connect(&address)?))?;

    // It is registered as Berth's hook for selected pods is, but for its own namespace.
    let mut configuration = cluster.get("mutatingwebhookconfiguration berth")?;
    let mut hook = configuration["webhooks"][0].take();
    let bundle = BASE64_STANDARD.encode(fs::read(&authority.certificate)?);
    hook["clientConfig"] = json!({"url": format!("https://{address}/"), "caBundle": bundle});
    hook["namespaceSelector"] =
        json!({"matchLabels": {"kubernetes.io/metadata.name": WITH_CONSTANT}});
    configuration["metadata"] = json!({"name": "constant"});
    configuration["webhooks"] = json!([hook]);
    cluster.apply(&configuration.to_string()).map(drop)
}

fn measure(
    cluster: &Cluster,
    fixtures: &Path,
    contender: &Contender,
    settings: &Settings,
) -> Result<f64> {
    let mut load = Command::new(fixtures);
    load.args([
        "pod-creates",
        "--namespace",
        contender.namespace,
        "--pod",
        &pod().to_string(),
        "--expect",
        &contender.expect,
    ]);
    load.args([
        "--connections",
        &settings.connections.to_string(),
        "--milliseconds",
        &settings.milliseconds.to_string(),
    ]);
    Ok(load.arg("--kubeconfig").arg(cluster.kubeconfig()).text()?.parse()?)
}

fn report(contenders: &[Contender; 4], operator: &Operator) -> Result<()> {
    let [none, constant, berth, _] = contenders;
    let ratios =
        |a: &Contender, b: &Contender| a.rates.iter().zip(&b.rates).map(|(a, b)| a / b).collect();
    println!("\n{:<20}{:>16}{:>18}", "", "Pods a second", "To no webhook");
    for each in contenders {
        println!(
            "{:<20}{:>16.0}{:>18.2}",
            each.name,
            quartiles(each.rates.clone())[1],
            quartiles(ratios(each, none))[1]
        );
    }
    let [low, median, high] = quartiles(ratios(berth, constant));
    println!(
        "\nBerth to the constant patch: {median:.2} (quartiles {low:.2} and {high:.2}; target 0.90 or more)"
    );

    println!(
        "Berth's peak resident memory: {:.1} MB (target under 30)",
        operator.process.peak_megabytes()?
    );
    Ok(())
}
