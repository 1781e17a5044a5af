//! The steps that move what an audit finds, in order, and with no harm that was not asked for.

pub(crate) mod choice;
mod fallback;
mod obstacle;
pub(crate) mod safety_checks;
mod watch;

use std::{collections::BTreeSet, sync::Arc};

use berth_core::{
    eviction::Limits,
    model::kind::{Kind, ObjectId},
};
use k8s_openapi::jiff::Timestamp;
use serde::Serialize;

use self::{
    choice::{Choice, Chooser},
    safety_checks::{SafetyChecks, leaves_longhorn},
};
use crate::{
    apiserver::ApiServer,
    audit::{Auditor, DaemonSetPatch, Finding, FindingType, Subject},
    filters::{ClusterState, note_unmodelled},
    longhorn,
    snapshot::{NotChecked, NotFound, PodInfo, Snapshot},
};

pub use obstacle::Obstacle;
pub use watch::{Baseline, StepFailure, WaitingFor, Watcher};

/// The command that moves pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Command {
    /// `berth evict`
    Evict,
    /// `berth drain`, which cordons their nodes first.
    Drain,
}

/// Which findings to act on, and what harm may be done. An empty list allows all findings.
#[derive(Debug)]
#[expect(clippy::struct_excessive_bools, reason = "each harm has its own flag")]
pub struct Settings {
    /// The command that they are for.
    pub command: Command,
    /// The pods' namespace.
    pub namespace: Option<String>,
    /// The findings' types.
    pub types: Vec<FindingType>,
    /// The profiles that they are about.
    pub profiles: Vec<String>,
    /// The pods' nodes.
    pub nodes: Vec<String>,
    /// How many steps may be under way, and how many of a workload's pods may be down, at once.
    pub max_unavailable: usize,
    /// Whether to move pods that run to completion, are busy, or ask not to be disrupted.
    pub interrupt: bool,
    /// Whether to move pods whose volumes' data would be lost or left behind.
    pub delete_local_data: bool,
    /// Whether to delete pods that nothing would create again.
    pub force: bool,
    /// Whether a workload may be left with no Ready pod for a time.
    pub allow_outage: bool,
    /// Whether the user has said that Longhorn's replicas are off the nodes.
    pub longhorn_replicas_moved: bool,
}

/// Every finding, one at a time, with no harm.
impl Default for Settings {
    fn default() -> Self {
        Self {
            command: Command::Evict,
            namespace: None,
            types: Vec::new(),
            profiles: Vec::new(),
            nodes: Vec::new(),
            max_unavailable: 1,
            interrupt: false,
            delete_local_data: false,
            force: false,
            allow_outage: false,
            longhorn_replicas_moved: false,
        }
    }
}

impl Settings {
    /// How much of a workload may be down.
    pub fn limits(&self) -> Limits {
        Limits { max_unavailable: self.max_unavailable, allow_outage: self.allow_outage }
    }

    /// The same command with no harm allowed.
    pub(crate) fn without_flags(&self) -> Self {
        Self { command: self.command, max_unavailable: self.max_unavailable, ..Self::default() }
    }

    fn includes(&self, finding: &Finding) -> bool {
        (self.types.is_empty() || self.types.contains(&finding.kind))
            && self.includes_node(&finding.subject.node)
            && (self.profiles.is_empty()
                || finding.profile.as_ref().is_some_and(|it| self.profiles.contains(it)))
    }

    fn includes_node(&self, node: &str) -> bool {
        self.nodes.is_empty() || self.nodes.iter().any(|it| it == node)
    }

    /// Says which name, if any, matches nothing at all.
    pub fn check(&self, snapshot: &Snapshot) -> Result<(), NotFound> {
        snapshot.check_namespace(self.namespace.as_deref())?;
        let applied =
            snapshot.pods.iter().flat_map(|pod| pod.applied_profiles().map(|(name, _)| name));
        let profiles: BTreeSet<_> =
            snapshot.policies.profiles.keys().map(String::as_str).chain(applied).collect();
        let nodes: BTreeSet<_> = snapshot.nodes.keys().map(String::as_str).collect();
        for (kind, names, known) in
            [(Kind::Node, &self.nodes, nodes), (Kind::PlacementProfile, &self.profiles, profiles)]
        {
            if let Some(name) = names.iter().find(|it| !known.contains(it.as_str())) {
                return Err(snapshot.not_found(kind, name, known.iter().copied()));
            }
        }
        Ok(())
    }
}

/// When a step is taken. Every step of a stage ends before the next stage begins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// Ordinary pods go first, while the DaemonSet pods that serve them are still there.
    Workloads,
    /// Misplaced DaemonSet pods, which are often what creates a node's pinned pods.
    DaemonSets,
    /// Pinned pods.
    Pinned,
    /// Longhorn's pinned pods on a drained node, whose volumes the others may have used.
    Storage,
}

impl Stage {
    pub(crate) fn in_drain(pod: &PodInfo) -> Self {
        if longhorn::serves_storage(pod) {
            Self::Storage
        } else if pod.is_pinned() {
            Self::Pinned
        } else {
            Self::Workloads
        }
    }

    fn of(finding: &Finding) -> Self {
        match finding.kind {
            FindingType::Misplaced if finding.pod.is_daemon() => Self::DaemonSets,
            FindingType::Pinned => Self::Pinned,
            _ => Self::Workloads,
        }
    }
}

/// What is done.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "action")]
pub enum Action {
    /// Move the pod by itself.
    Evict {
        /// Whether its replacement is Ready before it stops.
        surge: bool,
    },
    /// Have the pod's workload replace all its pods, a few at a time.
    Restart {
        /// The workload.
        #[serde(skip)]
        workload: ObjectId,
    },
    /// Leave the pod alone.
    Skip,
}

/// One step.
#[derive(Debug, Serialize)]
pub struct EvictionStep {
    /// What is done.
    #[serde(flatten)]
    pub action: Action,
    /// The pod, or for a restart the first of those that call for it.
    #[serde(flatten)]
    pub subject: Subject,
    /// Why.
    pub message: String,
    /// When.
    #[serde(skip)]
    pub stage: Stage,
    /// The pod as it was read.
    #[serde(skip)]
    pub pod: Arc<PodInfo>,
    /// The pools that its replacement has to get into, if it is to leave a fallback.
    #[serde(skip)]
    pub(crate) pools: Vec<String>,
}

impl EvictionStep {
    /// Whether its replacement is to be Ready before its pod stops.
    pub fn surges(&self) -> bool {
        matches!(self.action, Action::Evict { surge: true })
    }

    /// The kind and the name of its pod's controller, if that is one of Kubernetes' workloads.
    pub fn controller(&self) -> Option<(Kind, String)> {
        let owner = self.pod.owner.as_ref()?;
        Some((owner.workload_kind()?, owner.name.clone()))
    }

    /// Whether it must wait for the user's word that Longhorn's replicas are off its node.
    pub fn needs_replicas_moved(&self) -> bool {
        matches!(self.action, Action::Evict { .. }) && leaves_longhorn(&self.pod, self.stage)
    }
}

/// The outcome of [`steps`].
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Steps {
    /// In order.
    pub steps: Vec<EvictionStep>,
    /// Commands for the user, where Longhorn's pods are to leave a node.
    pub storage_steps: Vec<String>,
    /// Patches for the user, where a DaemonSet's template is at odds with its profiles.
    pub daemon_sets: BTreeSet<DaemonSetPatch>,
    /// What could not be taken into account.
    pub not_checked: NotChecked,
}

/// Decides what to do about each finding. Replacements compete for room, as in a plan.
pub fn steps(snapshot: &Snapshot, settings: &Settings, now: Timestamp) -> Steps {
    let model = ClusterState::new(snapshot);
    let api_server = ApiServer::current(snapshot);
    let mut all = Steps::default();
    let namespace = settings.namespace.as_deref();
    let mut findings =
        Auditor::new(snapshot, &api_server).all(&model, namespace, &mut all.not_checked);
    // A restart would replace the very pods that the patch is to decide about.
    let unpatched = findings.iter().filter(|it| it.patch.is_some());
    let unrestartable =
        unpatched.filter_map(|it| Some(snapshot.owner_of(&it.pod)?.id.clone())).collect();

    if settings.types.contains(&FindingType::Fallback) {
        findings.extend(fallback::findings(&model, &api_server, namespace));
        findings.sort_by(|a, b| (&a.subject, a.kind).cmp(&(&b.subject, b.kind)));
    }
    findings.retain(|it| settings.includes(it));
    // A pod's first finding is its most severe, and one step settles them all.
    findings.dedup_by(|later, first| {
        let is_same = later.subject == first.subject;
        if is_same && first.profile.is_none() {
            first.profile = later.profile.take();
        }
        is_same
    });
    findings.sort_by_key(Stage::of);
    if !findings.is_empty() {
        let kinds = [Kind::Pod, Kind::PodDisruptionBudget, Kind::ClusterPlacement];
        all.not_checked.require(snapshot, &kinds, None);
    }

    let checks = SafetyChecks { settings, api_server: &api_server, cluster: snapshot, now };
    let mut chooser = Chooser::new(checks, model, unrestartable);
    let (mut restarted, mut storage_nodes) = (BTreeSet::new(), BTreeSet::new());
    for finding in &findings {
        let (pod, stage) = (&finding.pod, Stage::of(finding));
        if snapshot.top_workload(pod).is_some_and(|it| restarted.contains(&it.id)) {
            continue;
        }
        note_unmodelled(pod, &chooser.state, &mut all.not_checked);
        let fallback = chooser.state.node_of(pod).filter(|_| finding.kind == FindingType::Fallback);
        let pools = fallback.and_then(|node| fallback::better_pools(pod, node, &api_server));
        let pools = pools.map(|(_, pools)| pools.to_vec()).unwrap_or_default();
        let choice = chooser.choose(finding, &pools);
        // A fallback is the right place for as long as the better pools are full.
        if !pools.is_empty() && matches!(choice, Err(Obstacle::NoRoom(_))) {
            continue;
        }
        let is_left_to_the_user =
            matches!(choice, Err(Obstacle::NeedsPatch(_) | Obstacle::GuardsReplicas(_)));
        let (action, message) = match choice {
            Ok(Choice { action, wait }) => {
                let suffix =
                    if stage == Stage::DaemonSets { ", so it will not come back" } else { "" };
                let wait = wait.map(|why| format!("; this waits, since {why}")).unwrap_or_default();
                (action, format!("{}{suffix}{wait}", finding.message))
            }
            Err(obstacle) => (Action::Skip, obstacle.to_string()),
        };
        if let Action::Restart { workload } = &action {
            restarted.insert(workload.clone());
        }
        let is_leaving = matches!(action, Action::Evict { .. }) || is_left_to_the_user;
        if is_leaving && leaves_longhorn(pod, stage) {
            storage_nodes.insert((&finding.subject.node, &finding.subject.namespace));
        }
        all.daemon_sets.extend(finding.patch.clone());
        let subject = finding.subject.clone();
        all.steps.push(EvictionStep { action, subject, message, stage, pod: pod.clone(), pools });
    }
    for (node, namespace) in storage_nodes {
        all.storage_steps.extend(longhorn::steps_before(namespace, node));
        all.storage_steps.push(longhorn::step_after(namespace, node));
    }
    all
}
