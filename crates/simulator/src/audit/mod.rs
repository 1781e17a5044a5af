//! The pods that are not where, or not as, the cluster's settings now want them.

mod auditor;
mod daemon_set;
mod pools;

use std::{collections::BTreeSet, sync::Arc};

use serde::Serialize;

use crate::{
    apiserver::ApiServer,
    filters::ClusterState,
    snapshot::{NotChecked, PodInfo, Snapshot},
};

pub(crate) use auditor::Auditor;
pub use daemon_set::DaemonSetPatch;
pub(crate) use daemon_set::DesiredPlacement;
pub use pools::{PoolSummary, Usage, WorkloadPods};

/// What is wrong with a pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum FindingType {
    /// `nodeName` took it past a taint or a cordon.
    Pinned,
    /// It would not be put on its node today.
    Misplaced,
    /// It lacks a profile that applies to it.
    ProfileMissing,
    /// It carries an earlier version of a profile, or one that no longer applies.
    ProfileStale,
    /// It runs outside the pool that its profile prefers. Only `evict` looks for this, when asked to.
    Fallback,
}

impl FindingType {
    pub(crate) fn is_about_its_node(self) -> bool {
        matches!(self, Self::Pinned | Self::Misplaced | Self::Fallback)
    }
}

/// One thing that is wrong with one pod.
#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    /// What is wrong.
    #[serde(rename = "type")]
    pub kind: FindingType,
    /// The pod.
    #[serde(flatten)]
    pub subject: Subject,
    /// The evidence. It does not name the pod, so that a workload's pods share theirs.
    pub message: String,
    /// The profile that it is about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub profile: Option<String>,
    /// The fix, where that is a patch to its DaemonSet and no move of the pod.
    #[serde(skip)]
    pub patch: Option<DaemonSetPatch>,
    #[serde(skip)]
    pub(crate) pod: Arc<PodInfo>,
}

/// A pod, as findings and effects name it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Subject {
    /// Its namespace.
    pub namespace: String,
    /// Its workload as `kind/name`, or else the pod itself.
    pub workload: String,
    /// Its name.
    pub name: String,
    /// Its node, which is empty if it has none.
    pub node: String,
}

impl Subject {
    /// Whether two pods belong to one workload.
    pub fn shares_workload(&self, other: &Self) -> bool {
        self.namespace == other.namespace && self.workload == other.workload
    }

    pub(crate) fn of(pod: &PodInfo, snapshot: &Snapshot) -> Self {
        let owner = snapshot.top_owner(pod);
        Self {
            namespace: pod.namespace.to_string(),
            workload: owner.map_or(format!("pod/{}", pod.name), |it| it.to_string()),
            name: pod.name.clone(),
            node: pod.node.as_deref().unwrap_or_default().to_owned(),
        }
    }
}

/// The outcome of [`audit`].
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Audit {
    /// The pools, and then the other nodes by their taints.
    pub pools: Vec<PoolSummary>,
    /// In order of workload.
    pub findings: Vec<Finding>,
    /// How many pods wait for a node.
    pub pending_pods: usize,
    /// The patches that some of them call for.
    pub daemon_sets: BTreeSet<DaemonSetPatch>,
    /// What could not be taken into account.
    pub not_checked: NotChecked,
}

/// Audits the pods of one namespace, or of all.
pub fn audit(snapshot: &Snapshot, namespace: Option<&str>) -> Audit {
    let state = ClusterState::new(snapshot);
    let api_server = ApiServer::current(snapshot);
    let mut not_checked = NotChecked::default();
    let findings = Auditor::new(snapshot, &api_server).all(&state, namespace, &mut not_checked);
    let daemon_sets = findings.iter().filter_map(|it| it.patch.clone()).collect();
    let pods = namespace.map_or(&snapshot.pods[..], |it| snapshot.pods_in(it));
    let pending_pods = pods.iter().filter(|it| it.is_waiting()).count();
    Audit { pools: pools::summarise(&state), findings, pending_pods, daemon_sets, not_checked }
}
