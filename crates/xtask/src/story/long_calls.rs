//! Three long calls get replicas, and outlive the scale-down.

use anyhow::{Result, ensure};

use crate::{
    calls::{Answer, Call, Function},
    cluster::Cluster,
};

/// Plays the story on a cluster that has Berth and its own kubelets.
pub fn long_calls(cluster: &Cluster, mut say: impl FnMut(&str, &str)) -> Result<()> {
    let function = Function { cluster, name: "render" };
    cluster.add_namespace("openfaas-fn")?;
    cluster.apply_example("long-calls/profile.yaml")?;
    cluster.wait_until_ready("placementprofile long-calls")?;
    cluster.apply_example("long-calls/function.yaml")?;
    function.wait_for_pods(1, 1)?;
    say(
        "kubectl apply -f examples/long-calls",
        "The function render has one pod, which takes one call at a time.",
    );

    let calls = [function.call()?, function.call()?, function.call()?];
    cluster
        .wait_until("placementprofile long-calls", |it| it["status"]["load"]["inFlight"] == 3)?;
    let rises = function.events("ScaledUp", 1)?.join("\n");
    say(
        "Make three long calls",
        &format!("Berth adds replicas as they fill up, and keeps some to spare.\n{rises}"),
    );

    // The last call outlasts the others, and so the scale-down.
    let [first, second, last] = calls;
    let mut answers = Vec::from([first, second].map(Call::finish));
    function.wait_for_pods(2, 2)?;
    answers.push(last.finish());
    ensure!(answers == [Answer::Done; 3], "the calls ended as {answers:?}");
    let falls = function.events("ScaledDown", 1)?.join("\n");
    say(
        "Let two of the calls end, and later the third",
        &format!("All three were answered, and only idle pods were removed.\n{falls}"),
    );
    Ok(())
}
