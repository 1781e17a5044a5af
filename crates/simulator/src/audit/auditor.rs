//! Finding what is wrong with one pod.

use std::{collections::HashMap, sync::Arc};

use berth_core::{
    admission::{drift::detect_drift, pinned},
    model::{
        kind::{Kind, ObjectId},
        text,
    },
};

use super::{DaemonSetPatch, DesiredPlacement, Finding, FindingType, Subject};
use crate::{
    apiserver::ApiServer,
    filters::{ClusterState, NodeInfo, Reason, describe, permanent_reasons},
    replacement::{changed_fields, daemon_template},
    snapshot::{NotChecked, Origin, Owner, PodInfo, Snapshot, TemplateKey, Workload},
};

/// A [`Finding`] without its pod.
#[derive(Clone)]
pub(crate) struct PodProblem {
    pub(crate) kind: FindingType,
    pub(crate) message: String,
    profile: Option<String>,
    pub(crate) patch: Option<DaemonSetPatch>,
}

impl PodProblem {
    fn new(kind: FindingType, message: String) -> Self {
        Self { kind, message, profile: None, patch: None }
    }

    fn of_profile(kind: FindingType, message: String, profile: &str) -> Self {
        Self { profile: Some(profile.to_owned()), ..Self::new(kind, message) }
    }
}

/// Checks pods against one snapshot, and remembers what like pods have in common.
pub(crate) struct Auditor<'a> {
    snapshot: &'a Snapshot,
    api_server: &'a ApiServer<'a>,
    desired_placements: HashMap<&'a ObjectId, Option<DesiredPlacement>>,
    outdated: HashMap<(TemplateKey, Option<Arc<Owner>>), Vec<PodProblem>>,
}

impl<'a> Auditor<'a> {
    pub(crate) fn new(snapshot: &'a Snapshot, api_server: &'a ApiServer<'a>) -> Self {
        Self { snapshot, api_server, desired_placements: HashMap::new(), outdated: HashMap::new() }
    }

    /// The findings in one namespace or in all, in order of pod. A pod's most severe comes first.
    pub(crate) fn all(
        &mut self,
        state: &ClusterState,
        namespace: Option<&str>,
        notes: &mut NotChecked,
    ) -> Vec<Finding> {
        let snapshot = self.snapshot;
        snapshot.note_basic_gaps(notes);
        snapshot.note_replacement_gaps(notes);
        notes.require(snapshot, &[Kind::Pod], namespace);
        self.note_namespace_gaps(notes);
        let pods = namespace.map_or(&snapshot.pods[..], |name| snapshot.pods_in(name));
        let mut findings = Vec::new();
        for pod in pods.iter().filter(|pod| pod.is_active() && !pod.is_mirror() && !pod.is_spare())
        {
            findings.extend(self.findings(pod, state.node_of(pod), notes));
        }
        findings.sort_by(|a, b| (&a.subject, a.kind).cmp(&(&b.subject, b.kind)));
        findings
    }

    /// Without its namespace's labels, a pod seems to have no profile and to be on no closed pool.
    pub(crate) fn note_namespace_gaps(&self, notes: &mut NotChecked) {
        let mut note = |subject| self.snapshot.note_gaps(subject, &[Kind::Namespace], notes);
        if !self.snapshot.policies.profiles.is_empty() {
            note("profiles that select namespaces by label");
        }
        if self.api_server.has_closed_pool() {
            note("pools that admit namespaces by label");
        }
    }

    pub(crate) fn findings(
        &mut self,
        pod: &Arc<PodInfo>,
        node: Option<&NodeInfo>,
        notes: &mut NotChecked,
    ) -> Vec<Finding> {
        let (snapshot, api_server) = (self.snapshot, self.api_server);
        let placement = node.and_then(|node| self.misplacement(pod, node, notes));
        // The patch replaces the pod, and so brings all of its profiles.
        let needs_patch = placement.as_ref().is_some_and(|it| it.patch.is_some());
        let key = (pod.template_key(), pod.owner.clone());
        let outdated =
            self.outdated.entry(key).or_insert_with(|| outdated(pod, api_server, snapshot));
        let outdated = if needs_patch { &[] } else { outdated.as_slice() };
        let finding = |PodProblem { kind, message, profile, patch }| Finding {
            kind,
            subject: Subject::of(pod, snapshot),
            message,
            profile,
            patch,
            pod: pod.clone(),
        };
        placement.into_iter().chain(outdated.iter().cloned()).map(finding).collect()
    }

    /// How a pod and its node do not belong together. A cordon or a temporary taint is no such reason.
    pub(crate) fn misplacement(
        &mut self,
        pod: &PodInfo,
        node: &NodeInfo,
        notes: &mut NotChecked,
    ) -> Option<PodProblem> {
        if pod.is_mirror() {
            return None;
        }
        let is_open_to = |pod: &PodInfo| {
            node.node.blocking_taints.is_empty() && pod.spec.nodes.matches(&node.node)
        };
        let fault = match self.snapshot.daemon_set_of(pod) {
            Some(daemon_set @ Workload { id, template, .. }) => {
                let desired = self.desired_placements.entry(id);
                match desired.or_insert_with(|| DesiredPlacement::of(daemon_set, self.api_server)) {
                    Some(desired) if desired.changes(node) => Some(lacks_patch(desired, node)),
                    _ if is_open_to(template) => None,
                    // Its controller goes by the template, whatever the pod has been given.
                    _ => misplaced(&permanent_reasons(&daemon_template(template), node)),
                }
            }
            None if is_open_to(pod) && !pod.is_pinned() => None,
            None if pod.is_pinned() && !pod.is_daemon() => self.pinned(pod, node),
            None => misplaced(&permanent_reasons(pod, node)),
        };
        if fault.is_some() && pod.origin == Origin::Unknown && !pod.is_daemon() {
            let gap = "whether pods were created with nodeName: the snapshot has no managedFields; \
                       use berth snapshot, or kubectl get --show-managed-fields";
            notes.insert(gap);
        }
        fault.or_else(|| {
            let pool = self.api_server.access_denial(pod, &node.node)?.pool;
            let message =
                format!("its node is in pool {pool}, whose access excludes its namespace");
            Some(PodProblem::new(FindingType::Misplaced, message))
        })
    }

    /// The fault of a pinned pod. A taint that its profiles tolerate does not count as bypassed.
    fn pinned(&self, pod: &PodInfo, node: &NodeInfo) -> Option<PodProblem> {
        let profiles = self.api_server.profiles(pod);
        let given = profiles.iter().flat_map(|it| &it.settings().tolerations);
        let tolerations: Vec<_> = pod.tolerations().iter().chain(given).cloned().collect();
        let taints = pinned::bypassed(&node.node.object, &tolerations);
        if !taints.is_empty() {
            let taints = text::list(taints, 3);
            let message =
                format!("{} pinned it with nodeName, bypassing the taint {taints}", pod.creator());
            return Some(PodProblem::new(FindingType::Pinned, message));
        }
        let mut reasons = permanent_reasons(pod, node);
        reasons.retain(
            |it| !matches!(it, Reason::Taint(taint) if taint.is_tolerated_by(&tolerations)),
        );
        misplaced(&reasons)
    }
}

fn misplaced(reasons: &[Reason]) -> Option<PodProblem> {
    (!reasons.is_empty()).then(|| PodProblem::new(FindingType::Misplaced, describe(reasons)))
}

/// For a node on which a DaemonSet's template and its profiles disagree.
fn lacks_patch(desired: &DesiredPlacement, node: &NodeInfo) -> PodProblem {
    let profiles = text::list(&desired.profiles, 3);
    let (kind, message) = if permanent_reasons(&desired.intended, node).is_empty() {
        let why = describe(&permanent_reasons(&desired.current, node));
        let message = format!(
            "it is where profile {profiles} wants it, but would not be created there again, since in \
             its DaemonSet's template {why}"
        );
        (FindingType::ProfileMissing, message)
    } else {
        let message = format!(
            "profile {profiles} wants it on other nodes, but its DaemonSet's template does not say so"
        );
        (FindingType::Misplaced, message)
    };
    PodProblem {
        profile: desired.profiles.first().cloned(),
        patch: Some(desired.patch.clone()),
        ..PodProblem::new(kind, message)
    }
}

/// The profiles that a pod lacks or has an old form of.
fn outdated(pod: &PodInfo, api_server: &ApiServer, snapshot: &Snapshot) -> Vec<PodProblem> {
    let profiles = api_server.profiles(pod);
    if profiles.is_empty() && pod.applied_profiles().next().is_none()
        || !api_server.covers(&pod.namespace)
    {
        return Vec::new();
    }
    let context = api_server.context(pod.placement_mode());
    let drift = detect_drift(&pod.projection(), None, &profiles, context, false);
    let new = api_server.create(&snapshot.successor(pod), None);
    let changed = new.as_ref().map(|(new, _)| changed_fields(pod, new)).unwrap_or_default();
    let difference = match &new {
        Err(refused) => format!("; a replacement would be refused: {refused}"),
        Ok(_) if changed.is_empty() => String::new(),
        Ok(_) => format!("; a new pod would differ in {}", text::list(&changed, 4)),
    };

    let mut found = Vec::new();
    for (profile, profile_drift) in profiles.iter().zip(&drift.by_profile) {
        let name = profile.name();
        let (kind, what) = match pod.applied_profiles().find(|(applied, _)| *applied == name) {
            None if profile_drift.stale => (FindingType::ProfileMissing, "it lacks"),
            // What a profile no longer gives shows only in a merge of the template.
            Some((_, hash))
                if profile_drift.stale || hash != profile.hash() && !changed.is_empty() =>
            {
                (FindingType::ProfileStale, "it does not match the current")
            }
            _ => continue,
        };
        let message = format!("{what} profile {name}{difference}");
        found.push(PodProblem::of_profile(kind, message, name));
    }
    let is_sure =
        snapshot.knows(Kind::PlacementProfile) && snapshot.knows(Kind::Namespace) && new.is_ok();
    for (name, _) in pod.applied_profiles().filter(|(name, _)| {
        is_sure && !changed.is_empty() && profiles.iter().all(|it| it.name() != *name)
    }) {
        let message = format!("it carries profile {name}, which no longer applies{difference}");
        found.push(PodProblem::of_profile(FindingType::ProfileStale, message, name));
    }
    found
}
