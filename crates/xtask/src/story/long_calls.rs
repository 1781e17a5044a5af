//! Three long calls get three replicas, and outlive the scale-down.

use std::thread;

use anyhow::{Result, anyhow, ensure};

use super::apply;
use crate::{
    calls::{Answer, Function},
    cluster::Cluster,
    command::eventually,
};

/// Plays the story with calls of this length, on a cluster that has Berth and its own kubelets.
pub fn long_calls(cluster: &Cluster, seconds: u32, mut say: impl FnMut(&str, &str)) -> Result<()> {
    let function = Function { cluster, name: "render" };
    let ready = |count: usize| {
        eventually("the function's pods", || {
            let (ready, all) = (function.endpoints()?.len(), function.pods()?.len());
            ensure!((ready, all) == (count, count), "{ready} of {all} are Ready");
            Ok(())
        })
    };
    cluster.add_namespace("openfaas-fn")?;
    apply(cluster, "examples/long-calls/profile.yaml")?;
    cluster.kubectl("wait --for condition=Ready placementprofile/long-calls")?;
    apply(cluster, "examples/long-calls/function.yaml")?;
    ready(1)?;
    say(
        "kubectl apply -f examples/long-calls",
        "The function render has one pod, which takes one call at a time.",
    );

    let answers = thread::scope(|scope| {
        let calls = [(); 3].map(|()| scope.spawn(|| function.call(seconds)));
        let rises = eventually("three calls to be under way", || {
            let status = cluster.get("placementprofile long-calls")?["status"]["load"].take();
            ensure!(status["inFlight"] == 3, "{status}");
            function.events("ScaledUp")
        })?;
        say(
            &format!("Make three calls of {seconds} seconds"),
            &format!("One runs, and two get 429 until there is room.\n{}", rises.join("\n")),
        );
        calls
            .into_iter()
            .map(|call| call.join().map_err(|_| anyhow!("a call panicked"))?)
            .collect::<Result<Vec<_>>>()
    })?;
    ensure!(answers == [Answer::Done; 3], "the calls ended as {answers:?}");
    ready(1)?;
    let falls = function.events("ScaledDown")?.join("\n");
    say(
        "Wait for the calls to end",
        &format!("All three were answered, and only idle pods were removed.\n{falls}"),
    );
    Ok(())
}
