//! A rollout whose new pod needs what its old pods hold.

use std::sync::Arc;

use berth_core::model::{kind::Kind, pod::TEMPLATE_HASH_LABEL};
use serde_json::{Value, json};

use super::{Explainer, Explanation, Topic, fix::Fix};
use crate::{
    filters::{ClusterState, PreFilterState},
    replacement::daemon_node,
    snapshot::{PodInfo, Rollout, Snapshot},
};

/// How many old pods are each tried as the one that the controller would stop.
const MOST_TRIED: usize = 20;

/// The cause, as a clause.
pub(super) const IN_ITS_OWN_WAY: &str =
    "its rollout is in its own way, as the old pods stay until a new one is Ready";

/// The pods of a workload's other revisions that stay until `pod` is Ready.
pub(super) fn old_pods<'s>(pod: &PodInfo, state: &ClusterState<'s>) -> Vec<&'s Arc<PodInfo>> {
    let own_node = daemon_node(pod, state).map(|it| it.node.name());
    let is_old = |other: &&Arc<PodInfo>| match other.node.as_deref() {
        None => false,
        node if pod.is_daemon() => node == own_node && !pod.is_same_as(other),
        _ if pod.is_planned() => {
            other.labels().get(TEMPLATE_HASH_LABEL) != pod.labels().get(TEMPLATE_HASH_LABEL)
                && pod.is_owned_by(Kind::Deployment)
        }
        _ => other.owner != pod.owner && pod.is_owned_by(Kind::ReplicaSet),
    };
    state.snapshot.siblings(pod).iter().filter(|it| it.is_active()).filter(is_old).collect()
}

/// Adds the change of strategy that ends such a rollout. Says whether there is one.
///
/// `one_is_enough` is whether a new pod can start once any one old pod has stopped.
pub(super) fn advise(
    explanation: &mut Explanation,
    pod: &PodInfo,
    one_is_enough: bool,
    snapshot: &Snapshot,
) -> bool {
    if let Some(owner) = snapshot.custom_owner(pod) {
        explanation.note(Topic::Advice, format!("Make room for both revisions, or let {owner} stop an old pod first, as a rolling or canary strategy with maxUnavailable: 1 does."));
        return true;
    }
    let Some(workload) = snapshot.top_workload(pod) else { return false };
    let (says, strategy, side_effect): (_, Value, _) =
        match (workload.id.kind, workload.rollout, one_is_enough) {
            (Kind::DaemonSet, Rollout::Surging, _) => (
                "set the rollout's maxSurge to 0 and its maxUnavailable to 1",
                json!({"updateStrategy": {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}}),
                "Each node is without the pod while it is replaced.",
            ),
            (Kind::Deployment, Rollout::Surging, true) => (
                "set the rollout's maxUnavailable to 1",
                json!({"strategy": {"rollingUpdate": {"maxUnavailable": 1}}}),
                if workload.replicas == 1 {
                    "Each rollout has an outage, as there is one replica."
                } else {
                    "Each rollout runs with one replica fewer."
                },
            ),
            (Kind::Deployment, Rollout::Surging | Rollout::Rolling, false) => (
                "use the Recreate strategy",
                json!({"strategy": {"type": "Recreate", "rollingUpdate": null}}),
                "Each rollout has an outage, as all the old pods stop first.",
            ),
            _ => return false,
        };
    let fix = Fix::patching(says, &workload.id, json!({"spec": strategy}));
    explanation
        .fixes
        .push(fix.with_side_effect(side_effect).with_outcome("The rollout then goes on."));
    true
}

impl Explainer<'_> {
    /// The cause, if a Pending pod would fit but for its workload's old pods.
    pub(super) fn blocked_rollout(
        &mut self,
        explanation: &mut Explanation,
        pod: &PodInfo,
    ) -> Option<&'static str> {
        let old = old_pods(pod, &self.state);
        let mut fits_without = |pods: &[&Arc<PodInfo>]| {
            self.state.without(pods, |state| PreFilterState::new(pod, state).choose().is_ok())
        };
        if pod.is_planned() || old.is_empty() || !fits_without(&old) {
            return None;
        }
        let one_is_enough = old.iter().take(MOST_TRIED).all(|it| fits_without(&[it]));
        advise(explanation, pod, one_is_enough, self.snapshot).then_some(IN_ITS_OWN_WAY)
    }
}
