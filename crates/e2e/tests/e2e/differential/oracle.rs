//! The real scheduler as an oracle. Its extender is sent exactly the nodes that passed the filters,
//! and the victims that preemption would take on each node. It answers with none of either, so
//! that no pod is ever placed or deleted.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    process::Command,
    sync::{Arc, Mutex},
    thread,
};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use xtask::{
    cluster::text,
    tools::{Program, locate},
};

use super::devices::lacks_a_claim;
use crate::world::{World, items};

pub(super) const SCHEDULER: &str = "oracle";

/// What the scheduler makes of one pod.
#[derive(Clone, Default)]
pub(super) struct Verdict {
    pub(super) feasible: BTreeSet<String>,
    /// For each node on which preemption would make room, the UIDs of its victims.
    pub(super) victims: BTreeMap<String, BTreeSet<String>>,
    /// Whether one node ended the attempt in an error, so that it says nothing of the others.
    pub(super) is_error: bool,
}

/// By the name of the pod.
pub(super) type Verdicts = BTreeMap<String, Verdict>;

/// Has a scheduler with these feature gates try every pod that names [`SCHEDULER`].
pub(super) fn consult(world: &World, gates: Option<&str>) -> Verdicts {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let configuration = json!({
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "clientConnection": {"kubeconfig": world.kubeconfig(), "qps": 1000, "burst": 1000},
        "leaderElection": {"leaderElect": false},
        "percentageOfNodesToScore": 100,
        "profiles": [{"schedulerName": SCHEDULER, "plugins": {"postFilter": {"disabled": [{"name": "*"}], "enabled": [{"name": "DefaultPreemption"}]}}}],
        "extenders": [{"urlPrefix": format!("http://{}", listener.local_addr().unwrap()), "filterVerb": "filter", "preemptVerb": "preempt", "nodeCacheCapable": true}],
    });
    let file = world.folder().join("oracle.json");
    fs::write(&file, configuration.to_string()).unwrap();

    let seen = Arc::new(Mutex::new(Verdicts::new()));
    let record = seen.clone();
    thread::spawn(move || {
        for connection in listener.incoming().flatten() {
            let record = record.clone();
            thread::spawn(move || serve(&connection, &record));
        }
    });
    let mut scheduler = Command::new(locate(Program::Scheduler).unwrap());
    let mut scheduler = world
        .spawn("oracle", scheduler.args(gates).arg("--secure-port=0").arg("--config").arg(file))
        .unwrap();

    // A pod that passes on no node never reaches the extender, but it too gets this condition.
    let waiting = format!("pods -A --field-selector spec.schedulerName={SCHEDULER}");
    let tried = world.wait_for(&waiting, |list| {
        let pods = items(&list["items"]).to_vec();
        let is_tried = |pod: &Value| {
            lacks_a_claim(pod)
                || items(&pod["status"]["conditions"]).iter().any(|it| it["type"] == "PodScheduled")
        };
        ensure!(
            pods.iter().all(is_tried),
            "{} of {}",
            pods.iter().filter(|it| is_tried(it)).count(),
            pods.len()
        );
        Ok(pods)
    });
    scheduler.kill().unwrap();
    let mut verdicts = seen.lock().unwrap().clone();
    for pod in tried.unwrap() {
        let verdict = verdicts.entry(text(&pod["metadata"]["name"]).to_owned()).or_default();
        verdict.is_error =
            items(&pod["status"]["conditions"]).iter().any(|it| it["reason"] == "SchedulerError");
    }
    verdicts
}

fn serve(mut connection: &TcpStream, record: &Mutex<Verdicts>) -> Result<()> {
    let mut reader = BufReader::new(connection);
    loop {
        let mut length = None;
        for line in reader.by_ref().lines() {
            let line = line?.to_lowercase();
            if line.is_empty() {
                break;
            }
            length =
                line.strip_prefix("content-length: ").and_then(|it| it.parse().ok()).or(length);
        }
        let call: Value = serde_json::from_reader(
            reader.by_ref().take(length.context("the connection closed")?),
        )?;
        let name = call["Pod"]["metadata"]["name"].as_str().context("a call names no pod")?;
        let mut verdicts = record.lock().unwrap();
        let verdict = verdicts.entry(name.to_owned()).or_default();
        match call["NodeNameToMetaVictims"].as_object() {
            None => verdict.feasible = serde_json::from_value(call["NodeNames"].clone())?,
            Some(nodes) => {
                let uids = |it: &Value| {
                    items(&it["Pods"]).iter().map(|pod| text(&pod["UID"]).to_owned()).collect()
                };
                verdict.victims = nodes.iter().map(|(node, it)| (node.clone(), uids(it))).collect();
            }
        }
        drop(verdicts);
        let none = r#"{"NodeNames":[]}"#;
        connection.write_all(
            format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{none}", none.len()).as_bytes(),
        )?;
    }
}
