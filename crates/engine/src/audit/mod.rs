//! The pods that are not where, or not as, the cluster's settings now want them.

mod pools;

use std::{collections::HashMap, sync::Arc};

pub use pools::{PoolSummary, Tenant, Usage};
use serde::Serialize;

use crate::{
    assessment::assess,
    creation::Admitter,
    pinned,
    replacement::{changed_fields, daemon_template},
    scheduler::{NodeInfo, Reason, State, describe, unwanted},
    snapshot::{Kind, NotChecked, Origin, Pod, Snapshot},
    words,
};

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
}

impl FindingType {
    pub(crate) fn is_about_its_node(self) -> bool {
        matches!(self, Self::Pinned | Self::Misplaced)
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
    #[serde(skip)]
    pub(crate) pod: Arc<Pod>,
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

    pub(crate) fn of(pod: &Pod, snapshot: &Snapshot) -> Self {
        Self {
            namespace: pod.namespace.to_string(),
            workload: snapshot
                .top_owner(pod)
                .map_or(format!("pod/{}", pod.name), |it| it.to_string()),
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
    /// What could not be taken into account.
    pub not_checked: NotChecked,
}

/// Audits the pods of one namespace, or of all.
pub fn audit(snapshot: &Snapshot, namespace: Option<&str>) -> Audit {
    let (state, admitter) = (State::new(snapshot), Admitter::current(snapshot));
    let mut not_checked = NotChecked::new();
    let findings = findings(&state, &admitter, namespace, &mut not_checked);
    Audit { pools: pools::summarise(&state), findings, not_checked }
}

pub(crate) fn findings(
    state: &State,
    admitter: &Admitter,
    namespace: Option<&str>,
    notes: &mut NotChecked,
) -> Vec<Finding> {
    let snapshot = state.snapshot;
    snapshot.note_basic_gaps(notes);
    snapshot.note_replacement_gaps(notes);
    if !snapshot.policies.profiles.is_empty() {
        snapshot.note_gaps("profiles that select namespaces by label", &[Kind::Namespace], notes);
    }
    let pods = namespace.map_or(&snapshot.pods[..], |name| snapshot.pods_in(name));
    let (mut findings, mut seen) = (Vec::new(), HashMap::new());
    for pod in pods.iter().filter(|pod| pod.is_active() && !pod.is_mirror()) {
        let placement =
            state.node_of(pod).and_then(|node| misplacement(pod, node, admitter, snapshot, notes));
        let profiles = seen
            .entry((pod.shape(), pod.owner.clone()))
            .or_insert_with(|| outdated(pod, admitter, snapshot));
        let all = placement.map(|(kind, message)| (kind, message, None)).into_iter();
        let all = all.chain(
            profiles
                .iter()
                .map(|(kind, message, name)| (*kind, message.clone(), Some(name.clone()))),
        );
        findings.extend(all.map(|(kind, message, profile)| Finding {
            kind,
            subject: Subject::of(pod, snapshot),
            message,
            profile,
            pod: pod.clone(),
        }));
    }
    findings.sort_by(|a, b| (&a.subject, a.kind).cmp(&(&b.subject, b.kind)));
    findings
}

/// How a pod is on a node that it should not be on. A cordon or a passing taint is no such reason.
pub(crate) fn misplacement(
    pod: &Pod,
    node: &NodeInfo,
    admitter: &Admitter,
    snapshot: &Snapshot,
    notes: &mut NotChecked,
) -> Option<(FindingType, String)> {
    if pod.is_mirror() {
        return None;
    }
    if pod.is_pinned() && !pod.is_daemon() {
        let taints = pinned::bypassed(&node.node.marks, pod.tolerations());
        if !taints.is_empty() {
            let message = format!(
                "{} pinned it with nodeName, past the taint {}",
                pod.creator(),
                words::list(taints, 3)
            );
            return Some((FindingType::Pinned, message));
        }
    }
    // A DaemonSet's controller goes by the template, whatever its pod has been given.
    let has_marks = !node.node.barriers.is_empty() || !pod.spec.nodes.matches(&node.node);
    let template = snapshot
        .owner_of(pod)
        .filter(|_| has_marks && pod.is_daemon())
        .map(|it| daemon_template(&it.template));
    let mut reasons =
        if has_marks { unwanted(template.as_ref().unwrap_or(pod), node) } else { Vec::new() };
    reasons.retain(|it| {
        !matches!(it, Reason::Cordoned)
            && !matches!(it, Reason::Taint(taint) if taint.is_lifecycle())
    });
    if reasons.is_empty() {
        let intrusion = admitter.intrusion(pod, &node.node)?;
        return Some((
            FindingType::Misplaced,
            format!("its node is in pool {}, which is closed to its namespace", intrusion.pool),
        ));
    }
    if pod.origin == Origin::Unknown && !pod.is_daemon() {
        let gap = "whether pods were created with nodeName: the snapshot has no managedFields; \
                   use berth snapshot, or kubectl get --show-managed-fields";
        notes.insert(gap.to_owned());
    }
    Some((FindingType::Misplaced, describe(&reasons)))
}

/// The profiles that a pod lacks or has an old form of, each with a message and its name.
fn outdated(
    pod: &Pod,
    admitter: &Admitter,
    snapshot: &Snapshot,
) -> Vec<(FindingType, String, String)> {
    let profiles = admitter.profiles(pod);
    if profiles.is_empty() && pod.stamp().next().is_none() || !admitter.covers(&pod.namespace) {
        return Vec::new();
    }
    let assessment = assess(&pod.projection(), &profiles, admitter.context(pod.binding()), false);
    let new = admitter.create(&snapshot.successor(pod), None);
    let changed = new.as_ref().map(|(new, _)| changed_fields(pod, new)).unwrap_or_default();
    let difference = match &new {
        Err(refused) => format!("; a replacement would be refused: {refused}"),
        Ok(_) if changed.is_empty() => String::new(),
        Ok(_) => format!("; a new pod would differ in {}", words::list(&changed, 4)),
    };

    let mut found = Vec::new();
    for (profile, standing) in profiles.iter().zip(&assessment.standings) {
        let name = profile.name();
        let (kind, what) = match pod.stamp().find(|(stamped, _)| *stamped == name) {
            None if standing.stale => (FindingType::ProfileMissing, "it lacks"),
            // What a profile no longer gives shows only in a merge of the template.
            Some((_, hash)) if standing.stale || hash != profile.hash() && !changed.is_empty() => {
                (FindingType::ProfileStale, "it does not match the current")
            }
            _ => continue,
        };
        found.push((kind, format!("{what} profile {name}{difference}"), name.to_owned()));
    }
    let is_sure =
        snapshot.knows(Kind::PlacementProfile) && snapshot.knows(Kind::Namespace) && new.is_ok();
    for (name, _) in pod.stamp().filter(|(name, _)| {
        is_sure && !changed.is_empty() && profiles.iter().all(|it| it.name() != *name)
    }) {
        let message = format!("it carries profile {name}, which no longer applies{difference}");
        found.push((FindingType::ProfileStale, message, name.to_owned()));
    }
    found
}
