//! The steps that move what an audit finds, safely and in order.

mod choice;
mod watch;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde::Serialize;
pub use watch::{came_back, is_replaced};

use crate::{
    audit::{self, Finding, FindingType, Subject},
    creation::Admitter,
    longhorn,
    scheduler::{State, note_unmodelled},
    snapshot::{Id, Kind, Ledger, NotChecked, Pod, Snapshot},
};

/// Which findings to act on. An empty list allows all.
#[derive(Debug, Default)]
pub struct Filter {
    /// The pods' namespace.
    pub namespace: Option<String>,
    /// The findings' types.
    pub types: Vec<FindingType>,
    /// The profiles that they are about.
    pub profiles: Vec<String>,
    /// The pods' nodes.
    pub nodes: Vec<String>,
    /// Whether to move pods that run to completion, or that ask not to be disrupted.
    pub may_interrupt: bool,
}

impl Filter {
    fn allows(&self, finding: &Finding) -> bool {
        (self.types.is_empty() || self.types.contains(&finding.kind))
            && (self.nodes.is_empty() || self.nodes.contains(&finding.subject.node))
            && (self.profiles.is_empty()
                || finding.profile.as_ref().is_some_and(|it| self.profiles.contains(it)))
    }

    /// Says which name, if any, matches nothing at all.
    pub fn check(&self, snapshot: &Snapshot) -> Result<(), String> {
        snapshot.check_namespace(self.namespace.as_deref())?;
        let stamped = snapshot.pods.iter().flat_map(|pod| pod.stamp().map(|(name, _)| name));
        let profiles: BTreeSet<_> =
            snapshot.policies.profiles.keys().map(String::as_str).chain(stamped).collect();
        let nodes: BTreeSet<_> = snapshot.nodes.keys().map(String::as_str).collect();
        for (kind, names, known) in
            [(Kind::Node, &self.nodes, nodes), (Kind::PlacementProfile, &self.profiles, profiles)]
        {
            if let Some(name) = names.iter().find(|it| !known.contains(it.as_str())) {
                return Err(snapshot.absence(kind, name, known.iter().copied()));
            }
        }
        Ok(())
    }
}

/// When a step is taken. Every step of a stage ends before the next stage begins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// Ordinary pods go first, while the agents that serve them are still there.
    Workloads,
    /// Misplaced DaemonSet pods, which are often what creates a node's pinned pods.
    Agents,
    /// Pinned pods.
    Pinned,
}

/// What is done.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "action")]
pub enum Action {
    /// Evict the pod, through the Eviction API.
    Evict,
    /// Have the pod's workload replace all its pods, a few at a time.
    Restart {
        /// The workload.
        #[serde(skip)]
        workload: Id,
    },
    /// Leave the pod alone.
    Skip,
}

/// One step.
#[derive(Debug, Serialize)]
pub struct Step {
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
    pub pod: Arc<Pod>,
}

/// The outcome of [`steps`].
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Steps {
    /// In order.
    pub steps: Vec<Step>,
    /// Commands for the user, where Longhorn's pods are to leave a node.
    pub storage_steps: Vec<String>,
    /// What could not be taken into account.
    pub not_checked: NotChecked,
}

/// Decides what to do about each finding. Replacements compete for room, as in a plan.
pub fn steps(snapshot: &Snapshot, filter: &Filter) -> Steps {
    let (mut state, admitter) = (State::new(snapshot), Admitter::current(snapshot));
    let mut all = Steps::default();
    let mut findings =
        audit::findings(&state, &admitter, filter.namespace.as_deref(), &mut all.not_checked);
    findings.retain(|it| filter.allows(it));
    // A pod's first finding is its gravest, and one step settles them all.
    findings.dedup_by(|later, first| {
        let is_same = later.subject == first.subject;
        if is_same && first.profile.is_none() {
            first.profile = later.profile.take();
        }
        is_same
    });
    findings.sort_by_key(stage);

    let (ledger, mut restarted, mut storage) =
        (Ledger::new(snapshot), BTreeSet::new(), BTreeMap::new());
    for finding in &findings {
        let pod = &finding.pod;
        if snapshot.top_workload(pod).is_some_and(|it| restarted.contains(&it.id)) {
            continue;
        }
        note_unmodelled(pod, &state, &mut all.not_checked);
        let (action, mut message) =
            match choice::decide(finding, filter.may_interrupt, &mut state, &admitter) {
                Ok(action) if stage(finding) == Stage::Agents => {
                    (action, format!("{}, so it will not come back", finding.message))
                }
                Ok(action) => (action, finding.message.clone()),
                Err(why) => (Action::Skip, why),
            };
        match (&action, &pod.node) {
            (Action::Restart { workload }, _) => restarted.extend([workload.clone()]),
            (Action::Evict, Some(node)) if longhorn::serves_storage(pod) => {
                storage.extend([(node, &pod.namespace)]);
            }
            _ => {}
        }
        if let (Action::Evict, Some(budget)) = (&action, ledger.exhausted(pod)) {
            message = format!(
                "{message}; budget {} allows no disruption now, so this would wait",
                budget.name
            );
        }
        all.steps.push(Step {
            action,
            subject: finding.subject.clone(),
            message,
            stage: stage(finding),
            pod: pod.clone(),
        });
    }
    all.storage_steps = storage
        .into_iter()
        .flat_map(|(node, namespace)| longhorn::storage_steps(namespace, node))
        .collect();
    all
}

fn stage(finding: &Finding) -> Stage {
    match finding.kind {
        FindingType::Misplaced if finding.pod.is_daemon() => Stage::Agents,
        FindingType::Pinned => Stage::Pinned,
        _ => Stage::Workloads,
    }
}
