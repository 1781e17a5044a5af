//! A pod that has a node, and still cannot start.

use std::sync::Arc;

use berth_core::{
    eviction::is_shareable,
    model::{
        kind::{Kind, ObjectId},
        node::HOSTNAME_LABEL,
    },
};

use super::{
    Explainer, Explanation, Topic, Verdict,
    fix::{Fix, FixTarget},
    reported, rollout,
};
use crate::{
    filters::PreFilterState,
    shell::word,
    snapshot::{
        ContainerWait, Event, NotChecked, Phase, PodInfo, Snapshot, SnapshotNode,
        storage::{Claim, Source},
    },
};

pub(super) enum Obstacle<'s> {
    DriverMissing {
        claim: &'s Claim,
        driver: &'s str,
    },
    AttachedElsewhere {
        claim: &'s Claim,
        node: &'s str,
    },
    Container(&'s ContainerWait),
    Event(&'s Event),
    NodeDown,
    /// Nothing has failed so far.
    Starting(&'s ContainerWait),
}

/// A pod that has been starting for this long counts as stuck.
const LONGEST_START_SECONDS: i64 = 600;

/// What a kubelet reports until a pod has its sandbox.
const BEFORE_SANDBOX: [&str; 6] = [
    "FailedAttachVolume",
    "FailedMount",
    "FailedMapVolume",
    "FailedPrepareDynamicResources",
    "FailedCreatePodSandBox",
    "NetworkNotReady",
];

pub(super) fn is_down(node: &SnapshotNode) -> bool {
    node.blocking_taints.iter().any(|it| {
        ["node.kubernetes.io/unreachable", "node.kubernetes.io/not-ready"].contains(&&*it.key)
    })
}

impl<'s> Obstacle<'s> {
    pub(super) fn of(pod: &'s PodInfo, snapshot: &'s Snapshot) -> Option<Self> {
        let node =
            pod.node.as_deref().filter(|_| matches!(pod.phase, Phase::Pending | Phase::Running))?;
        let wait = pod.report.as_ref().and_then(|it| it.waiting.as_ref());
        if let Some(wait) = wait.filter(|it| !it.is_routine()) {
            return Some(Self::Container(wait));
        }
        if pod.phase == Phase::Running {
            return None;
        }
        let has_sandbox = pod.report.as_ref().is_some_and(|it| it.has_sandbox);
        let mut claims = snapshot.storage.claims_of(pod).filter(|_| !has_sandbox);
        let is_current = |it: &&Event| {
            let is_over = it.reason == "FailedBinding"
                || has_sandbox && BEFORE_SANDBOX.contains(&&*it.reason);
            !reported::is_schedulers(it) && !it.is_from_autoscaler() && !is_over
        };
        claims
            .find_map(|claim| Self::of_volume(claim, node, snapshot))
            .or_else(|| {
                reported::events_of(pod, snapshot).into_iter().find(is_current).map(Self::Event)
            })
            .or_else(|| snapshot.nodes.get(node).filter(|it| is_down(it)).map(|_| Self::NodeDown))
            .or(wait.map(Self::Starting))
    }

    fn of_volume(claim: &'s Claim, node: &str, snapshot: &'s Snapshot) -> Option<Self> {
        let storage = &snapshot.storage;
        let volume = storage.volume_of(claim)?;
        if let Source::Csi { driver, .. } = &volume.source
            && storage.drivers.get(node).is_some_and(|all| !all.contains(driver))
        {
            return Some(Self::DriverMissing { claim, driver });
        }
        let is_attached = |name: &str| {
            storage.attachments.get(name).is_some_and(|it| it.contains_key(&volume.name))
        };
        if is_shareable(&volume.terms.access_modes) || is_attached(node) {
            return None;
        }
        let node = storage.attachments.keys().find(|it| is_attached(it))?;
        Some(Self::AttachedElsewhere { claim, node })
    }
}

/// The way to free what a node that is down still holds.
pub(super) fn out_of_service(node: &str) -> Fix {
    let command = format!(
        "kubectl taint node {} node.kubernetes.io/out-of-service=nodeshutdown:NoExecute",
        word(node)
    );
    Fix::new(&format!("declare {node} out of service, once you know that it is powered off"), vec![command], 0)
        .with_side_effect("All its pods are deleted and its volumes detached by force, which corrupts data if the node still runs. Remove the taint when the node is back.")
}

/// Notes what was not read, of all that could show why a pod with a node is still Pending.
pub(super) fn note_gaps(pod: &PodInfo, snapshot: &Snapshot, notes: &mut NotChecked) {
    snapshot.note_report_gaps(notes);
    notes.require(snapshot, &[Kind::Event], Some(&pod.namespace));
    if !pod.volumes.is_empty() {
        snapshot.note_gaps("volumes", Kind::STORAGE, notes);
    }
}

impl<'s> Explainer<'s> {
    /// Explains a pod that its kubelet cannot start, if this is one. `subject` names it.
    pub(super) fn cannot_start(
        &mut self,
        id: &ObjectId,
        pod: &'s Arc<PodInfo>,
        subject: &str,
    ) -> Option<Explanation> {
        let snapshot = self.snapshot;
        if pod.phase == Phase::Pending {
            note_gaps(pod, snapshot, &mut self.not_checked);
        }
        let (obstacle, node) = (Obstacle::of(pod, snapshot)?, pod.node.as_deref()?);
        let api_server = &self.api_server;
        let mut verdict =
            self.state.without(&[pod], |state| Verdict::of(&pod.unbound(), state, api_server));
        verdict.causes.clear();
        let mut explanation = Explanation::new(id, String::new(), true, verdict);
        let lead = format!("{subject} cannot start on {node}");
        explanation.summary = match obstacle {
            Obstacle::DriverMissing { claim, driver } => {
                let why = self
                    .state
                    .node(node)
                    .and_then(|it| self.advise_on_driver(&mut explanation, driver, it));
                let because = why.map(|it| format!(", because {it}")).unwrap_or_default();
                format!(
                    "{lead}: PersistentVolumeClaim {} needs the CSI driver {driver}, which the node's CSINode lacks{because}.",
                    claim.name
                )
            }
            Obstacle::AttachedElsewhere { claim, node } => {
                format!("{lead}: {}.", self.attached_elsewhere(&mut explanation, pod, claim, node))
            }
            Obstacle::Container(ContainerWait { container, reason, message }) => {
                let words = if message.is_empty() {
                    String::new()
                } else {
                    format!(" The kubelet says: {}", reported::quote(message))
                };
                format!("{lead}: container {container} is in {reason}.{words}")
            }
            Obstacle::Event(event) => format!("{lead}. {}", reported::describe(event, "")),
            Obstacle::Starting(ContainerWait { container, reason, .. }) => {
                let seconds = pod.started.map(|it| self.time_of_snapshot().saturating_sub(it));
                let long = seconds.filter(|it| *it >= LONGEST_START_SECONDS);
                explanation.has_problem = long.is_some();
                explanation.note(Topic::Advice, "If that lasts, look for a slow image pull with kubectl describe, and read the logs of its init containers.");
                let length =
                    long.map(|it| format!(" after {} minutes", it / 60)).unwrap_or_default();
                format!(
                    "{subject} has not started on {node}{length}: container {container} is in {reason}, and the kubelet reports no failure."
                )
            }
            Obstacle::NodeDown => format!(
                "{lead}: the node is not Ready. kubectl describe node {} says why.",
                word(node)
            ),
        };
        reported::add_to(&mut explanation, pod, snapshot);
        Some(explanation)
    }

    /// In seconds since the epoch. A file is at least as new as its newest pod.
    fn time_of_snapshot(&self) -> i64 {
        let newest = || self.snapshot.pods().filter_map(|it| it.started).max().unwrap_or_default();
        if self.is_live { self.now.as_second() } else { *self.newest_start.get_or_init(newest) }
    }

    /// Adds the fix for a volume that another node has, and gives the cause.
    fn attached_elsewhere(
        &mut self,
        explanation: &mut Explanation,
        pod: &'s Arc<PodInfo>,
        claim: &Claim,
        other: &str,
    ) -> String {
        let cause = format!(
            "PersistentVolumeClaim {} can be attached to one node, and {other} has it",
            claim.name
        );
        let uses_it = |it: &&Arc<PodInfo>| {
            it.node.as_deref() == Some(other)
                && it.phase != Phase::Finished
                && it.volumes.iter().any(|it| it.claim_name() == Some(&claim.name))
        };
        let holder = self.snapshot.pods_in(&pod.namespace).iter().find(uses_it);
        if self.snapshot.nodes.get(other).is_some_and(|it| is_down(it)) {
            explanation
                .fixes
                .push(out_of_service(other).with_outcome("The volume is then attached here."));
            return format!("{cause}, though that is down");
        }
        let Some(holder) = holder.filter(|it| it.is_active()) else {
            explanation.note(Topic::Advice, format!("Wait for {other} to let go of it. If it does not, kubectl describe volumeattachment says why."));
            return cause;
        };
        let old = rollout::old_pods(pod, &self.state);
        if old.iter().any(|it| Arc::ptr_eq(it, holder))
            && rollout::advise(explanation, pod, old.len() == 1, self.snapshot)
        {
            return format!("{}: {cause} for {holder}", rollout::IN_ITS_OWN_WAY);
        }
        explanation.fixes.extend(self.join(pod, other));
        explanation.note(Topic::Advice, "To run them on different nodes, give each its own claim, or use a ReadWriteMany volume.");
        format!("{cause} for {holder}")
    }

    /// Keeps a pod's workload to one node, where pods can share a volume.
    fn join(&self, pod: &'s PodInfo, node: &str) -> Option<Fix> {
        let (target, node) = (FixTarget::waiting(pod, self.snapshot), self.state.node(node)?);
        let mut draft = target.template.spec.written.clone();
        let hostname = node.node.label(HOSTNAME_LABEL)?.to_owned();
        draft
            .placement
            .node_selector
            .get_or_insert_default()
            .insert(HOSTNAME_LABEL.to_owned(), hostname);
        let moved = target.edited_pod(&draft, &self.api_server, &self.state)?.unbound();
        PreFilterState::new(&moved, &self.state).reasons(node).is_empty().then_some(())?;
        let fix = Fix::new(&format!("run it on {} too", node.node.name()), Vec::new(), 1)
            .with_side_effect("It can then run on no other node.");
        Some(target.with_patch(fix, Some(&draft), false))
    }
}
