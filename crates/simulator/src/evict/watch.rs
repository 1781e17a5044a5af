//! Checking a step while the steps are being taken: whether it may begin, and how it went.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use berth_api::profile;
use berth_core::{
    eviction::{Limits, NoSurge},
    model::kind::Kind,
};
use k8s_openapi::jiff::Timestamp;

use super::{
    Action, Command, EvictionStep, Obstacle, Settings, Stage, fallback,
    obstacle::{most_severe, placed},
    safety_checks::{SafetyChecks, has_controller},
};
use crate::{
    apiserver::ApiServer,
    audit::{Auditor, Finding},
    filters::ClusterState,
    replacement::simulate_replacement,
    snapshot::{NotChecked, Origin, PodInfo, Snapshot},
};

/// What a step that has begun is waiting for.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each message documents its variant")]
pub enum WaitingFor {
    #[error("{0} to stop")]
    Stop(String),
    #[error("the replacement of {0} to be Ready")]
    Replacement(String),
    #[error("the rollout of {workload}; berth explain says what holds it up")]
    Rollout { workload: String, old_pods: usize },
}

/// How a step failed to do what it was for. The next would fail in the same way.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each message documents its variant")]
pub enum StepFailure {
    #[error(
        "{pod} came back to {node} as {name}, created by {creator}. Stop that, or take it off the \
         node, and run this again"
    )]
    CameBack { pod: String, node: String, name: String, creator: String },
    #[error("the new {0} is no better than the old: {1}. Run berth doctor, and then this again")]
    NotFixed(String, String),
}

/// The pods that a step's workload had when the step began.
pub struct Baseline {
    uids: BTreeSet<String>,
    active: usize,
    was_ready: bool,
}

impl Baseline {
    fn of(pod: &PodInfo, cluster: &Snapshot) -> Self {
        let siblings = cluster.siblings(pod);
        Self {
            uids: siblings.iter().map(|it| it.uid.clone()).collect(),
            active: siblings.iter().filter(|it| it.is_active()).count(),
            was_ready: pod.is_ready(),
        }
    }
}

/// Checks steps against fresh readings of their namespace. Policies are as first read.
pub struct Watcher<'a> {
    settings: &'a Settings,
    api_server: ApiServer<'a>,
    first: &'a Snapshot,
    /// The first reading's nodes and pods, with whatever has been learned since.
    model: ClusterState<'a>,
}

impl<'a> Watcher<'a> {
    /// For the steps that were worked out from this snapshot, with these settings.
    pub fn new(snapshot: &'a Snapshot, settings: &'a Settings) -> Self {
        let api_server = ApiServer::current(snapshot);
        Self { settings, api_server, first: snapshot, model: ClusterState::new(snapshot) }
    }

    /// The kinds in its namespace that a fresh reading must have, to check a step.
    pub fn kinds(&self, step: &EvictionStep) -> BTreeSet<Kind> {
        let owners = step.pod.owner.clone().into_iter().chain(self.first.top_owner(&step.pod));
        let workloads = owners.filter_map(|it| it.workload_kind());
        let policy = step.pod.scheduler_policy().map(|_| Kind::SchedulerPolicy);
        workloads.chain([Kind::Pod, Kind::PodDisruptionBudget]).chain(policy).collect()
    }

    /// Whether the step's new pods need an answer from Berth's webhook.
    pub fn needs_webhook(&self, step: &EvictionStep) -> bool {
        let pod = &step.pod;
        let is_denied = || {
            let node = self.model.node_of(pod);
            node.is_some_and(|it| self.api_server.access_denial(pod, &it.node).is_some())
        };
        let has_profiles = || {
            let profiles = self.api_server.profiles(pod);
            step.stage == Stage::Workloads
                && profiles.iter().any(|it| *it.settings() != profile::Settings::default())
        };
        has_controller(pod, self.first)
            && !self.api_server.is_uninstalled()
            && (has_profiles() || is_denied())
    }

    /// The node that would take the step's new pod, if it needs one, by all that has been learned.
    pub fn destination(&mut self, step: &EvictionStep) -> Result<Option<String>, Obstacle> {
        if step.stage != Stage::Workloads || !has_controller(&step.pod, self.first) {
            return Ok(None);
        }
        let held = Some(&step.pod).filter(|pod| self.model.holds(pod));
        let (_, node) = self.model.without(held.as_slice(), |model| {
            placed(simulate_replacement(&step.pod, model, &self.api_server))
        })?;
        Ok(Some(self.model.nodes()[node].node.name().to_owned()))
    }

    /// Takes in a fresh reading of a node and of the pods on it.
    pub fn learn_node(&mut self, name: &str, cluster: &Snapshot) -> Result<(), Obstacle> {
        let (Some(known), Some(node)) = (self.model.node(name), cluster.nodes.get(name)) else {
            return Err(Obstacle::NodeGone(name.to_owned()));
        };
        self.model.replace_node(known.index, node.clone());
        self.learn_pods(cluster, |pod| pod.node.as_deref() == Some(name));
        Ok(())
    }

    /// Takes in that a node has been cordoned.
    pub fn learn_cordon(&mut self, name: &str) {
        if let Some(index) = self.model.node(name).map(|it| it.index) {
            self.model.cordon(index);
        }
    }

    /// How much of a workload may be down.
    pub fn limits(&self) -> Limits {
        self.settings.limits()
    }

    /// Takes in a fresh reading of the pods in a namespace.
    pub fn learn_namespace(&mut self, name: &str, cluster: &Snapshot) {
        self.learn_pods(cluster, |pod| *pod.namespace == *name);
    }

    fn learn_pods(&mut self, cluster: &Snapshot, was_read: impl Fn(&PodInfo) -> bool) {
        let known = self.model.nodes().iter().flat_map(|node| &node.pods);
        let mut gone: HashMap<_, _> =
            known.filter(|pod| was_read(pod)).map(|pod| (identity(pod), pod.clone())).collect();
        for pod in cluster.pods().filter(|pod| was_read(pod)) {
            if gone.remove(&identity(pod)).is_none() {
                self.model.add(pod);
            }
        }
        for pod in gone.values() {
            self.model.remove(pod);
        }
    }

    /// The longer of the pod's grace period and the one that its profiles would give it.
    pub fn grace_period(&self, step: &EvictionStep) -> Duration {
        let new = self.api_server.create(&step.pod, None).map(|(new, _)| new.grace_period());
        step.pod.grace_period().max(new.unwrap_or_default())
    }

    /// Lets a step begin, or gives `None` if its pods have gone meanwhile. After the first stage,
    /// `cluster` must have the pods on the step's node too. `refused` is why a step that was to start
    /// a replacement first cannot.
    pub fn begin(
        &self,
        step: &EvictionStep,
        refused: Option<&NoSurge>,
        cluster: &Snapshot,
        now: Timestamp,
    ) -> Result<Option<Baseline>, Obstacle> {
        let Some(pod) = self.remaining(step, cluster).find(|pod| pod.is_active()) else {
            return Ok(None);
        };
        let checks =
            SafetyChecks { settings: self.settings, api_server: &self.api_server, cluster, now };
        if let Action::Restart { workload } = &step.action {
            let Some(workload) = cluster.workloads.get(workload) else { return Ok(None) };
            checks.restart(workload, pod)?;
        } else {
            let is_neighbour =
                |it: &&Arc<PodInfo>| it.node == pod.node && self.settings.command == Command::Evict;
            let neighbours: Vec<_> = cluster.pods().filter(is_neighbour).cloned().collect();
            let surge = step.surges() && refused.is_none();
            most_severe(checks.obstacles(pod, step.stage, surge, &neighbours)).map_err(
                |obstacle| match refused {
                    Some(why) if !obstacle.is_temporary() => {
                        Obstacle::CannotSurge(why.clone(), Box::new(obstacle))
                    }
                    _ => obstacle,
                },
            )?;
        }
        Ok(Some(Baseline::of(pod, cluster)))
    }

    /// Checks the node that a step's replacement has been given.
    pub fn check_destination(&self, step: &EvictionStep, node: &str) -> Result<(), Obstacle> {
        let Some(known) = self.model.node(node).filter(|_| !step.pools.is_empty()) else {
            return Ok(());
        };
        if step.pools.iter().any(|pool| fallback::is_in(known, pool, self.api_server.policies())) {
            return Ok(());
        }
        Err(Obstacle::ReplacementFellBack(node.to_owned()))
    }

    /// For a step whose pods something else has moved. Their replacements are held to the same test.
    pub fn first_baseline(&self, step: &EvictionStep) -> Baseline {
        Baseline::of(&step.pod, self.first)
    }

    /// What a step still waits for, or `None` once it is done.
    pub fn progress(
        &self,
        step: &EvictionStep,
        baseline: &Baseline,
        cluster: &Snapshot,
    ) -> Result<Option<WaitingFor>, StepFailure> {
        let pod = &*step.pod;
        self.check_not_recreated_on_node(step, cluster)?;
        let active: Vec<_> = cluster.siblings(pod).iter().filter(|it| it.is_active()).collect();
        let mut new = active.clone();
        new.retain(|it| !baseline.uids.contains(&it.uid));
        let health = cluster.health(pod);

        let awaited = if let Action::Restart { workload: id } = &step.action {
            let is_rolling_out = cluster.workloads.get(id).is_some_and(|it| it.is_rolling_out);
            let old_pods = active.len() - new.len();
            (is_rolling_out || old_pods > 0 || health.ready < health.wanted && !active.is_empty())
                .then(|| WaitingFor::Rollout { workload: id.to_string(), old_pods })
        } else if self.remaining(step, cluster).next().is_some() {
            Some(WaitingFor::Stop(pod.to_string()))
        } else if self.is_replaced(step, cluster) {
            // Its workload may have been scaled down meanwhile.
            let wanted = match cluster.top_workload(pod) {
                Some(workload) => workload.replicas.min(baseline.active),
                None => baseline.active,
            };
            let is_back =
                active.len() >= wanted && new.iter().all(|it| it.is_ready() || !baseline.was_ready);
            (!is_back).then(|| WaitingFor::Replacement(pod.to_string()))
        } else {
            None
        };
        if matches!(step.stage, Stage::Workloads | Stage::Pinned) {
            self.check_fixed(step, &new)?;
        }
        Ok(awaited)
    }

    /// Fails if a pod that was to leave its node for good has a successor there.
    pub fn check_not_recreated_on_node(
        &self,
        step: &EvictionStep,
        cluster: &Snapshot,
    ) -> Result<(), StepFailure> {
        let evicted = &*step.pod;
        let owner_kind = |pod: &'_ PodInfo| pod.owner.as_ref().map(|it| it.kind.clone());
        let is_successor = |pod: &PodInfo| match step.stage {
            Stage::Workloads | Stage::Storage => false,
            Stage::DaemonSets => cluster.top_owner(pod) == self.first.top_owner(evicted),
            Stage::Pinned => {
                pod.origin != Origin::Scheduled
                    && (pod.name == evicted.name || owner_kind(pod) == owner_kind(evicted))
            }
        };
        let is_it = |pod: &&Arc<PodInfo>| {
            pod.node == evicted.node
                && pod.is_active()
                && is_successor(pod)
                && self.first.pod(&pod.namespace, &pod.name).is_none_or(|it| it.uid != pod.uid)
        };
        cluster.pods_in(&evicted.namespace).iter().find(is_it).map_or(Ok(()), |new| {
            Err(StepFailure::CameBack {
                pod: evicted.to_string(),
                node: evicted.node.as_deref().unwrap_or_default().to_owned(),
                name: new.name.clone(),
                creator: new.creator(),
            })
        })
    }

    /// Those of the pods that a step is to move which are still there.
    fn remaining<'c>(
        &'c self,
        step: &'c EvictionStep,
        cluster: &'c Snapshot,
    ) -> impl Iterator<Item = &'c Arc<PodInfo>> {
        let pods = match step.action {
            Action::Restart { .. } => self.first.siblings(&step.pod),
            Action::Evict { .. } | Action::Skip => std::slice::from_ref(&step.pod),
        };
        pods.iter()
            .filter_map(|old| cluster.pod(&old.namespace, &old.name).filter(|it| it.uid == old.uid))
    }

    /// Whether another pod is to come. One that was for its node alone may rightly be gone for good.
    fn is_replaced(&self, step: &EvictionStep, cluster: &Snapshot) -> bool {
        let pod = &step.pod;
        let is_for_its_node = match step.stage {
            Stage::Workloads => false,
            Stage::DaemonSets => true,
            Stage::Pinned | Stage::Storage => self.first.owner_of(pod).is_none(),
        };
        !is_for_its_node && !pod.runs_to_completion() && has_controller(pod, cluster)
    }

    fn check_fixed(&self, step: &EvictionStep, new: &[&Arc<PodInfo>]) -> Result<(), StepFailure> {
        let mut auditor = Auditor::new(self.first, &self.api_server);
        for pod in new {
            if let Some(Err(why)) = pod.node.as_ref().map(|node| self.check_destination(step, node))
            {
                return Err(StepFailure::NotFixed(pod.to_string(), why.to_string()));
            }
            let findings =
                auditor.findings(pod, self.model.node_of(pod), &mut NotChecked::default());
            // Without a webhook, no pod is expected to get a profile.
            let is_unexpected =
                |it: &Finding| it.kind.is_about_its_node() || !self.api_server.is_uninstalled();
            if let Some(finding) = findings.into_iter().find(is_unexpected) {
                return Err(StepFailure::NotFixed(pod.to_string(), finding.message));
            }
        }
        Ok(())
    }
}

fn identity(pod: &PodInfo) -> (Arc<str>, String, String) {
    (pod.namespace.clone(), pod.name.clone(), pod.uid.clone())
}
