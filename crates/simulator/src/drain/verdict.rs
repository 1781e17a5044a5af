//! What a drain means for each workload.

use std::collections::{BTreeMap, BTreeSet};

use berth_core::eviction::NoSurge;
use serde::Serialize;

use crate::{audit::Subject, evict::Obstacle, snapshot::PodInfo};

/// What moving a pod would come to. The worst is first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Verdict {
    /// Its replacement fits no node.
    NoRoom,
    /// A budget, an annotation or its owner keeps it where it is.
    Blocked,
    /// Its local data, or its work so far, would be lost.
    DataLost,
    /// Its workload would have no Ready pod for a time.
    Downtime,
    /// It has calls in flight that its grace period would cut.
    CallsCut,
    /// No harm.
    Safe,
}

/// One reason for a verdict.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Reason {
    /// Whether it does not stand in the way, since it is safe or a flag allows it.
    pub allowed: bool,
    /// The verdict that it leads to.
    pub verdict: Verdict,
    /// What would happen, and the fix.
    pub message: String,
}

/// One workload's pods on the nodes.
#[derive(Debug, Serialize)]
pub struct WorkloadVerdict {
    /// Its namespace.
    pub namespace: String,
    /// As `kind/name`.
    pub workload: String,
    /// That of the first reason.
    pub verdict: Verdict,
    /// Whether none of its reasons stands in the way.
    pub allowed: bool,
    /// Those that stand in the way first, and then the worst.
    pub reasons: Vec<Reason>,
    /// Its pods that have to leave.
    pub pods: Vec<Subject>,
}

impl Reason {
    pub(super) fn new(obstacle: &Obstacle, allowed: bool, no_surge: Option<&NoSurge>) -> Self {
        let verdict = match obstacle {
            Obstacle::NoRoom(_) | Obstacle::CannotRunOnNode(_) => Verdict::NoRoom,
            Obstacle::DataLost { .. }
            | Obstacle::DataLeftBehind(_)
            | Obstacle::RunsToCompletion => Verdict::DataLost,
            Obstacle::Outage(_) | Obstacle::NoOwner | Obstacle::OwnerGone(_) => Verdict::Downtime,
            Obstacle::Busy(_) => Verdict::CallsCut,
            _ => Verdict::Blocked,
        };
        let message = match (obstacle, no_surge) {
            (Obstacle::Outage(_), Some(why)) => format!("{why}, so {obstacle}"),
            (Obstacle::NoRoom(_), _) => {
                format!("{obstacle}; add a node that takes it, or make room")
            }
            (Obstacle::Busy(_), _) if !allowed => format!(
                "{obstacle}; Berth waits until it is idle, unless you add --interrupt, and a \
                 profile's termination would protect them"
            ),
            (Obstacle::Unhealthy { .. }, _) => {
                format!("{obstacle}; repair the others, or raise --max-unavailable")
            }
            _ => obstacle.to_string(),
        };
        Self { allowed, verdict, message }
    }

    pub(super) fn safe(pod: &PodInfo, no_surge: Option<&NoSurge>) -> Self {
        let message = match no_surge {
            None => "a replacement is Ready before the pod stops".to_owned(),
            Some(_) if !pod.is_ready() => {
                "the pod is not Ready, so it is evicted at once".to_owned()
            }
            Some(why) => {
                format!("its pods are evicted in turn while the others serve, since {why}")
            }
        };
        Self { allowed: true, verdict: Verdict::Safe, message }
    }
}

pub(super) fn by_workload(pods: BTreeMap<Subject, Vec<Reason>>) -> Vec<WorkloadVerdict> {
    let mut workloads: BTreeMap<_, (BTreeSet<_>, Vec<_>)> = BTreeMap::new();
    for (pod, reasons) in pods {
        let entry = workloads.entry((pod.namespace.clone(), pod.workload.clone())).or_default();
        entry.0.extend(reasons);
        entry.1.push(pod);
    }
    let mut all = Vec::new();
    for ((namespace, workload), (reasons, pods)) in workloads {
        let Some(&Reason { allowed, verdict, .. }) = reasons.first() else { continue };
        let matters = |it: &Reason| it.verdict != Verdict::Safe || verdict == Verdict::Safe;
        let reasons = reasons.into_iter().filter(matters).collect();
        all.push(WorkloadVerdict { namespace, workload, verdict, allowed, reasons, pods });
    }
    all.sort_by_key(|it| (it.allowed, it.verdict));
    all
}
