//! Taints that are not the user's to tolerate or to remove.

use berth_core::model::taint::Taint;

use super::{Explanation, Topic};
use crate::{
    filters::ClusterState,
    longhorn,
    shell::word,
    snapshot::{PodInfo, Snapshot},
};

/// Who has put a taint on a node that is about to go.
pub(super) fn node_remover(taint: &Taint) -> Option<&'static str> {
    Some(match taint.key.as_str() {
        "karpenter.sh/disrupted" | "karpenter.sh/disruption" => "Karpenter",
        "ToBeDeletedByClusterAutoscaler" => "cluster-autoscaler",
        "cloud.google.com/impending-node-termination" => "GKE",
        key if key.starts_with("aws-node-termination-handler/") => {
            "The AWS Node Termination Handler"
        }
        _ => return None,
    })
}

/// Who takes a taint off, and when, as a sentence without its full stop.
pub(super) fn remover(taint: &Taint, snapshot: &Snapshot) -> Option<String> {
    let key = taint.key.as_str();
    let (who, when) = match key {
        _ if taint.is_cordon() => return None,
        _ if let Some(who) = node_remover(taint) => {
            return Some(format!("{who} is removing that node"));
        }
        "karpenter.sh/unregistered" => ("Karpenter", "it has registered the node"),
        "node.cilium.io/agent-not-ready" => {
            ("Cilium's operator", "the Cilium agent is ready on the node")
        }
        "cni.istio.io/not-ready" => {
            ("Istio's untaint controller", "istio-cni is ready on the node")
        }
        "node.cloudprovider.kubernetes.io/uninitialized" => {
            ("The cloud-controller-manager", "it has initialised the node")
        }
        "node.cloudprovider.kubernetes.io/shutdown" => {
            ("The cloud-controller-manager", "the machine runs again")
        }
        "node.cluster.x-k8s.io/uninitialized" => {
            ("Cluster API", "it has given the node its labels")
        }
        "node.kubernetes.io/out-of-service" => return None,
        _ if key.starts_with("readiness.k8s.io/") => (
            "The Node Readiness Controller",
            "the node meets the conditions of its NodeReadinessRule",
        ),
        _ if key.starts_with("node.kubernetes.io/") => {
            ("Kubernetes' node lifecycle controller", "the node's condition has cleared")
        }
        _ if let Some(agent) = key.strip_suffix("/agent-not-ready") => {
            return Some(format!("The node agent of {agent} removes that taint once it is ready"));
        }
        _ if ["startup", "ignore", "status"].iter().any(|it| {
            key.starts_with(&format!("{it}-taint.cluster-autoscaler.kubernetes.io/"))
        }) =>
        {
            ("An agent on the node", "it has set the node up")
        }
        _ => {
            let pool = snapshot
                .node_pools
                .values()
                .find(|pool| pool.startup_taints.iter().any(|it| it.key == key))?;
            return Some(format!(
                "That is a startup taint of NodePool {}, which an agent on the node removes once it is ready",
                pool.name
            ));
        }
    };
    Some(format!("{who} removes that taint once {when}"))
}

/// Advises on the closest node's taints. Gives what to add to the cause.
pub(super) fn advise(
    explanation: &mut Explanation,
    pod: &PodInfo,
    state: &ClusterState,
) -> Option<String> {
    let node = &state.nodes().get(explanation.verdict.causes.first()?.nearest)?.node;
    advise_longhorn(explanation, pod, node.blocking_taints.iter());
    let mut untolerated =
        node.blocking_taints.iter().filter(|it| !it.is_tolerated_by(pod.tolerations()));
    let (taint, remover) = untolerated.find_map(|it| Some((it, remover(it, state.snapshot)?)))?;
    let advice = format!(
        "Do not tolerate or remove {}. If it stays, kubectl describe node {} shows what the node lacks.",
        taint.key,
        word(node.name())
    );
    if node_remover(taint).is_none() {
        explanation.note(Topic::Advice, advice);
    }
    if explanation.verdict.causes.first().is_some_and(|it| it.reasons.len() == 1) {
        return Some(format!(". {remover}"));
    }
    explanation.note(Topic::Remark, format!("{} has the taint {taint}. {remover}.", node.name()));
    None
}

/// Longhorn writes its pods' tolerations from a setting, so that is what must change.
pub(super) fn advise_longhorn<'a>(
    explanation: &mut Explanation,
    pod: &PodInfo,
    taints: impl Iterator<Item = &'a Taint>,
) {
    let missing: Vec<_> =
        taints.filter(|it| !it.is_lifecycle() && !it.is_tolerated_by(pod.tolerations())).collect();
    if longhorn::owns(pod) && !missing.is_empty() {
        let message = format!(
            "Longhorn manages its own pods' tolerations. To allow them on tainted nodes, change its taint-toleration setting to {}",
            longhorn::setting(pod, missing)
        );
        explanation.note(Topic::Remark, message);
    }
}
