//! A function that is Pending on a tainted node gets to run.

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::{apply, arrived, has_arrived, text};
use crate::{cluster::Cluster, command::eventually};

/// The taint that sets the functions' node aside.
pub const TAINT: &str = "dedicated=functions:NoSchedule";

const PODS: &str = "pods -n openfaas-fn -l faas_function=transcode";

/// Plays the story on a cluster that has Berth, using its last node.
pub fn tainted_node(cluster: &Cluster, mut say: impl FnMut(&str, &str)) -> Result<()> {
    let nodes = cluster.list("nodes")?;
    let node = text(&nodes.last().context("the cluster has no node")?["metadata"]["name"]);
    let state = arrived(cluster);
    let has_arrived = |pod: &Value| has_arrived(cluster, pod, node);

    cluster.kubectl(&format!("label node {node} pool=functions --overwrite"))?;
    cluster.kubectl(&format!("taint node {node} {TAINT} --overwrite"))?;
    say(
        &format!("Set {node} aside for functions"),
        &format!("It is labelled pool=functions and tainted {TAINT}."),
    );

    apply(cluster, "examples/tainted-nodes/function.yaml")?;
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

    apply(cluster, "examples/tainted-nodes/profile.yaml")?;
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
