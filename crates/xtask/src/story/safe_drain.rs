//! A single replica leaves its node, and loses no request.

use anyhow::{Context, Result, ensure};

use crate::{
    cluster::{Cluster, text},
    traffic,
};

/// Plays the story on a cluster that has Berth and its own kubelets.
pub fn safe_drain(cluster: &Cluster, mut say: impl FnMut(&str, &str)) -> Result<()> {
    cluster.apply_example("safe-drain/profile.yaml")?;
    cluster.wait_until_ready("placementprofile safe-drain")?;
    cluster.apply_example("safe-drain/app.yaml")?;
    cluster.wait_until("deployment storefront", |it| it["status"]["readyReplicas"] == 1)?;
    let node = || {
        let pods = cluster.list("pods -l app=storefront")?;
        anyhow::Ok(
            text(&pods.first().context("storefront has no pod")?["spec"]["nodeName"]).to_owned(),
        )
    };
    let from = node()?;
    say(
        "kubectl apply -f examples/safe-drain",
        &format!("storefront has one replica, on {from}, which takes five seconds to start."),
    );

    let drain = format!("drain {from} --pod-selector app=storefront");
    let ([tally], _) = traffic::during(cluster, ["storefront"], || cluster.kubectl(&drain))?;
    cluster.kubectl(&format!("uncordon {from}"))?;
    let to = node()?;
    ensure!(tally.lost == 0 && to != from, "{tally:?}, and the pod is on {to}");
    say(
        &format!("kubectl {drain}"),
        &format!(
            "Berth held the eviction until a replacement was Ready on {to}.\nAll {} requests in that time were answered.",
            tally.sent
        ),
    );
    Ok(())
}
