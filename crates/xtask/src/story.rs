//! Berth's first job, step by step: a function that is Pending on a tainted node gets to run.
//!
//! The demo narrates this and the tests run it. Each step checks what it tells.

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::{
    build,
    cluster::Cluster,
    command::{Run, eventually},
};

/// The taint that sets the functions' node aside.
pub const TAINT: &str = "dedicated=functions:NoSchedule";

const PODS: &str = "pods -n openfaas-fn -l faas_function=transcode";

/// Plays the story on a cluster that has Berth. `say` is given each step's heading and outcome.
pub fn tainted_node(cluster: &Cluster, mut say: impl FnMut(&str, &str)) -> Result<()> {
    let nodes = cluster.list("nodes")?;
    let node = text(&nodes.last().context("the cluster has no node")?["metadata"]["name"]);
    let apply =
        |file: &str| cluster.kubectl_command("apply -f").arg(build::root().join(file)).text();
    let state = if cluster.has_kubelets() { "Running" } else { "scheduled" };
    let has_arrived = |pod: &Value| {
        pod["spec"]["nodeName"] == node
            && (!cluster.has_kubelets() || pod["status"]["phase"] == "Running")
    };

    cluster.kubectl(&format!("label node {node} pool=functions --overwrite"))?;
    cluster.kubectl(&format!("taint node {node} {TAINT} --overwrite"))?;
    say(
        &format!("Set {node} aside for functions"),
        &format!("It is labelled pool=functions and tainted {TAINT}."),
    );

    apply("examples/tainted-nodes/function.yaml")?;
    let first = eventually("the scheduler's verdict", || {
        let pod = cluster.list(PODS)?.pop().context("there is no pod")?;
        ensure!(pod["status"]["conditions"][0]["reason"] == "Unschedulable", "{}", pod["status"]);
        Ok(pod)
    })?;
    let name = text(&first["metadata"]["name"]);
    ensure!(
        text(&first["status"]["conditions"][0]["message"]).contains("untolerated taint"),
        "{first}"
    );
    say(
        "Deploy a function that is confined to that node",
        &format!("{name} is Pending: it does not tolerate the taint."),
    );

    apply("examples/tainted-nodes/profile.yaml")?;
    let repaired = eventually("the Pending pod to start", || {
        let pod = cluster.get(&format!("pod -n openfaas-fn {name}"))?;
        ensure!(has_arrived(&pod), "{}", pod["status"]);
        Ok(pod)
    })?;
    ensure!(repaired["metadata"]["uid"] == first["metadata"]["uid"], "the pod was replaced");
    cluster.kubectl("wait --for condition=Ready placementprofile/functions")?;
    say(
        "kubectl apply -f examples/tainted-nodes/profile.yaml",
        &format!("{name} is {state} on {node}.\nIt is the same pod: nothing was redeployed."),
    );

    cluster.kubectl("scale deployment/transcode -n openfaas-fn --replicas 2")?;
    let second = eventually("the new pod to start", || {
        cluster
            .list(PODS)?
            .into_iter()
            .find(|pod| pod["metadata"]["name"] != name && has_arrived(pod))
            .context("it has not")
    })?;
    let grace = &second["spec"]["terminationGracePeriodSeconds"];
    ensure!(*grace == 610, "the new pod's grace period is {grace}");
    let outcome = format!(
        "{} is {state} on {node}.\nFrom write_timeout=600 it has {grace} seconds to finish its calls.",
        text(&second["metadata"]["name"])
    );
    say("Scale the function up", &outcome);

    eventually("the profile's status", || {
        let pods = &cluster.get("placementprofile functions")?["status"]["pods"];
        ensure!(pods["current"] == 1 && pods["stale"] == 1, "{pods}");
        Ok(())
    })?;
    let table = cluster.kubectl("get placementprofiles")?;
    say(
        "kubectl get placementprofiles",
        &format!(
            "{table}\nThe first pod is stale until it restarts: a grace period cannot be changed."
        ),
    );
    Ok(())
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
