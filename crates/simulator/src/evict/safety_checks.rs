//! The harm that a move must not do: to data, calls, protected pods, budgets or availability.
//!
//! These checks are made once for the preview, and again before each step on the cluster as it is then.

use std::sync::Arc;

use berth_core::eviction::{Blocker, DisruptionBudget, Health, Unavailable};
use k8s_openapi::jiff::Timestamp;

use super::{Command, Obstacle, Settings, Stage, obstacle::most_severe};
use crate::{
    apiserver::ApiServer,
    longhorn,
    snapshot::{DisruptionTracker, LocalVolume, Phase, PodInfo, Protection, Snapshot, Workload},
};

pub(crate) struct SafetyChecks<'a> {
    pub(crate) settings: &'a Settings,
    pub(crate) api_server: &'a ApiServer<'a>,
    /// The pods, workloads and budgets as they are at `now`.
    pub(crate) cluster: &'a Snapshot,
    pub(crate) now: Timestamp,
}

impl SafetyChecks<'_> {
    /// All that stands in the way of moving a pod, with a replacement first if `surge`. `neighbours`
    /// are the pods on its node.
    pub(crate) fn obstacles(
        &self,
        pod: &PodInfo,
        stage: Stage,
        surge: bool,
        neighbours: &[Arc<PodInfo>],
    ) -> Vec<Obstacle> {
        let health = self.cluster.health(pod);
        let mut all = self.losses(pod, stage);
        match DisruptionTracker::new(self.cluster).overlap(pod) {
            Some(why) => all.push(Obstacle::SeveralBudgets(why)),
            None if surge => all.extend(self.budget_with_surge(pod, health)),
            None => all.extend(self.budget(pod, 1, health)),
        }
        all.extend(dependent_pods(pod, stage, neighbours).err());
        all.extend(self.availability(pod, stage, health).filter(|_| !surge));
        all
    }

    /// What the pod itself would lose, however it goes.
    pub(super) fn losses(&self, pod: &PodInfo, stage: Stage) -> Vec<Obstacle> {
        let Settings { force, interrupt, delete_local_data, longhorn_replicas_moved, .. } =
            *self.settings;
        let mut all = Vec::from_iter(match &pod.owner {
            _ if force => None,
            None => Some(Obstacle::NoOwner),
            Some(_) if has_controller(pod, self.cluster) => None,
            Some(owner) if owner.workload_kind().is_some_and(|it| self.cluster.lacks(it)) => {
                Some(Obstacle::OwnerNotRead(owner.to_string()))
            }
            Some(owner) => Some(Obstacle::OwnerGone(owner.to_string())),
        });
        if pod.node.is_none() {
            return all;
        }
        if stage == Stage::Storage && !longhorn_replicas_moved {
            all.push(Obstacle::HoldsReplicas);
        }
        let is_confirmed_by_user = leaves_longhorn(pod, stage);
        all.extend(match pod.protection() {
            _ if interrupt => None,
            _ if pod.runs_to_completion() && !is_confirmed_by_user => {
                Some(Obstacle::RunsToCompletion)
            }
            Protection::Always => Some(Obstacle::Protected(None)),
            Protection::Until(end) if end > self.now => Some(Obstacle::Protected(Some(end))),
            Protection::Until(_) | Protection::None => None,
        });
        if let Some((kind, name)) = self.cluster.local_data(pod)
            && !(delete_local_data || is_confirmed_by_user)
        {
            let name = name.clone();
            let keeps_its_node = stage == Stage::Workloads && (pod.is_daemon() || pod.is_pinned());
            all.extend(match kind {
                LocalVolume::EmptyDir => Some(Obstacle::DataLost { kind: "emptyDir", name }),
                LocalVolume::Ephemeral => Some(Obstacle::DataLost { kind: "ephemeral", name }),
                LocalVolume::HostPath if keeps_its_node => None,
                LocalVolume::HostPath => Some(Obstacle::DataLeftBehind(name)),
            });
        }
        if pod.is_busy && self.could_interrupt_requests(pod) {
            all.push(Obstacle::Busy(pod.to_string()));
        }
        all
    }

    /// Whether the pod takes calls that Berth follows, and lacks the grace period to finish them.
    pub(super) fn could_interrupt_requests(&self, pod: &PodInfo) -> bool {
        let takes_calls =
            pod.is_busy || self.api_server.profiles(pod).iter().any(|it| it.load().is_some());
        takes_calls && !self.settings.interrupt && !self.api_server.has_time_for_calls(pod)
    }

    /// A rollout asks no budget and spares no pod, so all that it would take along must be free to go.
    pub(super) fn restart(&self, workload: &Workload, subject: &PodInfo) -> Result<(), Obstacle> {
        let health @ Health { ready, wanted } = self.cluster.health(subject);
        let name = self.workload_name(subject);
        let mut all = Vec::new();
        for pod in self.cluster.siblings(subject).iter().filter(|pod| pod.is_active()) {
            if pod.node.as_ref().is_some_and(|node| !self.settings.includes_node(node)) {
                return Err(Obstacle::OutsideNodes(pod.to_string()));
            }
            all.extend(self.losses(pod, Stage::Workloads).into_iter().map(|why| {
                if why.is_temporary() || pod.name == subject.name {
                    why
                } else {
                    Obstacle::Sibling(pod.to_string(), Box::new(why))
                }
            }));
            all.extend(self.budget(pod, workload.max_unavailable.max(1), health));
        }
        if ready > 0 && workload.max_unavailable >= wanted && !self.settings.allow_outage {
            all.push(Obstacle::Outage(name.clone()));
        }
        if workload.max_unavailable > self.settings.max_unavailable {
            all.push(Obstacle::RollsTooFast(workload.max_unavailable));
        }
        // A StatefulSet may take its last Ready pod down too, and any rollout may never end.
        if ready < wanted {
            all.push(Obstacle::Unhealthy { workload: name.clone(), ready, wanted });
        }
        if workload.is_rolling_out {
            all.push(Obstacle::RollingOut(name));
        }
        most_severe(all)
    }

    fn budget(&self, pod: &PodInfo, disruptions: usize, health: Health) -> Option<Obstacle> {
        let budgets = DisruptionTracker::new(self.cluster).budgets(pod).into_iter();
        let short = budgets.filter(|it| usize::try_from(it.allowed).unwrap_or(0) < disruptions);
        most_severe(
            short.map(|it| self.held_by(it, it.blocker(health.wanted, pod.is_ready()), pod)),
        )
        .err()
    }

    fn budget_with_surge(&self, pod: &PodInfo, health: Health) -> Option<Obstacle> {
        let budget = *DisruptionTracker::new(self.cluster).budgets(pod).first()?;
        Some(self.held_by(budget, budget.blocker_with_surge(health.wanted)?, pod))
    }

    fn held_by(&self, budget: &DisruptionBudget, why: Blocker, pod: &PodInfo) -> Obstacle {
        let name = budget.name.clone();
        match (&why, self.settings.command) {
            (Blocker::Spent | Blocker::OthersUnready { .. }, _)
            | (Blocker::ProtectsUnready { .. }, Command::Evict) => {
                Obstacle::BudgetExhausted { name, why }
            }
            (Blocker::LiftedLater { .. }, Command::Drain) => {
                Obstacle::BudgetLiftedLater { name, why }
            }
            _ if pod.is_pinned_by_longhorn() => Obstacle::GuardsReplicas(name),
            _ => Obstacle::BudgetBlocks { name, why },
        }
    }

    /// Pods that are down already count against `--max-unavailable`, whoever took them down.
    fn availability(&self, pod: &PodInfo, stage: Stage, health: Health) -> Option<Obstacle> {
        let serves =
            pod.is_ready() && !pod.runs_to_completion() && has_controller(pod, self.cluster);
        if !serves || leaves_longhorn(pod, stage) {
            return None;
        }
        let Health { ready, wanted } = health;
        Some(match health.can_spare_one(self.settings.limits()).err()? {
            Unavailable::OnlyReplica => Obstacle::Outage(self.workload_name(pod)),
            Unavailable::OthersDown => {
                Obstacle::Unhealthy { workload: self.workload_name(pod), ready, wanted }
            }
        })
    }

    fn workload_name(&self, pod: &PodInfo) -> String {
        self.cluster.top_owner(pod).map(|it| it.to_string()).unwrap_or_default()
    }
}

/// Whether anything would create the pod again. An owner of a kind that Berth does not read is
/// trusted to.
pub(super) fn has_controller(pod: &PodInfo, cluster: &Snapshot) -> bool {
    let owner = pod.owner.as_ref();
    owner.is_some_and(|it| it.workload_kind().is_none() || cluster.owner_of(pod).is_some())
}

/// Whether this takes Longhorn off a node, which waits for the user's word that its data has moved.
pub(super) fn leaves_longhorn(pod: &PodInfo, stage: Stage) -> bool {
    stage != Stage::Workloads && longhorn::serves_storage(pod)
}

/// How the other pods on its node hold back one that is leaving for good.
fn dependent_pods(
    pod: &PodInfo,
    stage: Stage,
    neighbours: &[Arc<PodInfo>],
) -> Result<(), Obstacle> {
    // An agent may be the node's storage driver, or its network.
    let is_vital = *pod.namespace == *"kube-system"
        || pod.placement().priority_class_name.as_deref() == Some("system-node-critical");
    let others =
        neighbours.iter().filter(|it| it.name != pod.name || it.namespace != pod.namespace);
    most_severe(others.filter_map(|other| {
        let needs_agent = !other.is_daemon()
            && !other.is_mirror()
            && (!other.volumes.is_empty() || is_vital && !other.is_pinned());
        let obstacle = match stage {
            Stage::DaemonSets if needs_agent => Obstacle::Needed,
            Stage::Pinned if longhorn::owns(pod) && longhorn::is_manager(other) => {
                Obstacle::CreatorStays
            }
            _ => return None,
        };
        Some(match other.phase {
            Phase::Terminating => Obstacle::NeighbourStopping(other.to_string()),
            _ => obstacle(other.to_string()),
        })
    }))
}
