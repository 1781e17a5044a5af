//! The steps that move what an audit finds, safely and in order.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde::Serialize;

use crate::{
    audit::{self, Finding, FindingType, Subject},
    creation::Admitter,
    longhorn,
    replacement::{Fate, fate, schedule},
    scheduler::{State, note_unmodelled},
    snapshot::{Id, Kind, Ledger, NotChecked, Origin, Pod, Snapshot, Workload},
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
            [("node", &self.nodes, nodes), ("profile", &self.profiles, profiles)]
        {
            if let Some(name) = names.iter().find(|it| !known.contains(it.as_str())) {
                return Err(format!(
                    "there is no {kind} {name}{}",
                    crate::words::suggestion(name, known.iter().copied())
                ));
            }
        }
        Ok(())
    }
}

/// When a step is taken. Every step of a stage ends before the next stage begins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// Misplaced DaemonSet pods, since a node's agent is often what creates its pinned pods.
    Agents,
    /// Pinned pods.
    Pinned,
    /// All else.
    Workloads,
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
    let (mut state, admitter) =
        (State::new(snapshot), Admitter::new(snapshot, snapshot.policies.clone()));
    let mut all = Steps::default();
    let mut findings =
        audit::findings(&state, &admitter, filter.namespace.as_deref(), &mut all.not_checked);
    findings.retain(|it| filter.allows(it));
    // A pod's first finding is its gravest, and one step settles them all.
    findings.dedup_by(|later, first| later.subject == first.subject);
    findings.sort_by_key(stage);

    let (ledger, mut restarted, mut storage) =
        (Ledger::new(snapshot), BTreeSet::new(), BTreeMap::new());
    for finding in &findings {
        let pod = &finding.pod;
        if snapshot.top_workload(pod).is_some_and(|it| restarted.contains(&it.id)) {
            continue;
        }
        note_unmodelled(pod, &state, &mut all.not_checked);
        let (action, mut message) = match decide(finding, &mut state, &admitter) {
            Ok(action) => (action, finding.message.clone()),
            Err(why) => (Action::Skip, why),
        };
        match (&action, &pod.node) {
            (Action::Restart { workload }, _) => restarted.extend([workload.clone()]),
            (Action::Evict, Some(node)) if longhorn::owns(pod) => {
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

/// Chooses an action and makes it in `state`, or says why the pod must be left.
fn decide(finding: &Finding, state: &mut State, admitter: &Admitter) -> Result<Action, String> {
    let (pod, snapshot) = (&finding.pod, state.snapshot);
    let owner = pod.owner.as_ref().ok_or("it has no owner, so nothing would create it again")?;
    if owner.workload_kind().is_some() && snapshot.owner_of(pod).is_none() {
        return Err(format!("its owner {owner} was not found, so it may not be created again"));
    }
    let is_about_a_profile = finding.profile.is_some();
    if is_about_a_profile && admitter.is_uninstalled() {
        return Err(
            "Berth's webhook is not registered, so a new pod would be no different".to_owned()
        );
    }
    if is_about_a_profile && pod.is_owned_by(Kind::Job) {
        return Err("a Job's pod would lose its work; the next one gets the profile".to_owned());
    }
    if let Some(workload) = snapshot.top_workload(pod).filter(|it| is_about_a_profile && it.rolls)
        && roll(workload, state, admitter)
    {
        return Ok(Action::Restart { workload: workload.id.clone() });
    }

    state.remove(pod);
    let outcome = match (fate(pod, state, admitter), stage(finding)) {
        // Such a pod is for this node alone, and the point is that it does not return.
        (Fate::Barred(_) | Fate::Refused(_), Stage::Agents) => Ok(()),
        (_, Stage::Pinned) if snapshot.owner_of(pod).is_none() => Ok(()),
        (Fate::Placed(new, _), _)
            if !is_about_a_profile && new.is_pinned() && new.node == pod.node =>
        {
            Err(format!(
                "it would come straight back, as the template of {} sets nodeName; remove that",
                finding.subject.workload
            ))
        }
        (Fate::Placed(new, node), _) => {
            state.place(*new, node);
            Ok(())
        }
        (Fate::Barred(why), _) => Err(format!("its replacement could not run on its node: {why}")),
        (Fate::Homeless(_, why), _) => Err(format!("its replacement would fit no node: {why}")),
        (Fate::Refused(why), _) => Err(format!("its replacement would be refused: {why}")),
    };
    outcome.inspect_err(|_| state.add(pod))?;
    Ok(Action::Evict)
}

/// Replaces all of a workload's pods in `state`, if a rollout could start and could finish.
fn roll(workload: &Workload, state: &mut State, admitter: &Admitter) -> bool {
    let snapshot = state.snapshot;
    // A Deployment may need a new pod before it lets an old one go.
    let new = || admitter.create(&snapshot.new_pod(workload, 0), None);
    if workload.id.kind == Kind::Deployment
        && !new().is_ok_and(|(pod, _)| matches!(schedule(pod, state), Fate::Placed(..)))
    {
        return false;
    }
    let mut pods = snapshot.pods_of(&workload.id);
    pods.retain(|pod| pod.is_waiting() || state.holds(pod));
    let replace_all = |state: &mut State| {
        pods.iter().all(|pod| match fate(pod, state, admitter) {
            Fate::Placed(new, node) => {
                state.place(*new, node);
                true
            }
            _ => false,
        })
    };
    state.without(&pods, replace_all) && {
        for pod in &pods {
            state.remove(pod);
        }
        replace_all(state)
    }
}

/// Whether an evicted pod's owner has as many Ready pods `now` as it had before.
///
/// Only Kubernetes' own workloads are known to replace a pod, and a DaemonSet's may rightly be gone.
pub fn is_replaced(evicted: &Pod, before: &Snapshot, now: &Snapshot) -> bool {
    let ready = |snapshot: &Snapshot| {
        snapshot
            .pods_in(&evicted.namespace)
            .iter()
            .filter(|it| it.owner == evicted.owner && it.is_ready())
            .count()
    };
    let kind = evicted.owner.as_ref().and_then(|it| it.workload_kind());
    matches!(kind, None | Some(Kind::DaemonSet | Kind::Job)) || ready(now) >= ready(before)
}

/// The pod in `now` that has been pinned to a node in place of `evicted`, with its creator.
pub fn came_back<'a>(
    evicted: &Pod,
    before: &Snapshot,
    now: &'a Snapshot,
) -> Option<(&'a Pod, String)> {
    let owner_kind = |pod: &'_ Pod| pod.owner.as_ref().map(|it| it.kind.clone());
    let is_it = |pod: &&Arc<Pod>| {
        pod.node == evicted.node
            && pod.is_active()
            && pod.origin != Origin::Scheduled
            && (pod.name == evicted.name || owner_kind(pod) == owner_kind(evicted))
            && before.pod(&pod.namespace, &pod.name).is_none_or(|it| it.uid != pod.uid)
    };
    now.pods_in(&evicted.namespace).iter().find(is_it).map(|pod| (&**pod, pod.creator()))
}
