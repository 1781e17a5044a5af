//! Why a pod is Pending, cannot start, is where it is, or would fit, and why a node cannot go.

mod answer;
mod autoscalers;
mod bound_pod;
mod claims;
mod daemon_set;
mod drivers;
mod find;
mod fix;
mod headroom;
mod manifests;
mod missing_pods;
mod near_miss;
mod new_node;
mod node_removal;
mod pending;
mod priority;
mod quota;
mod reported;
mod rollout;
mod starting;
mod taints;
mod verdict;
mod workload;

use std::{
    cell::OnceCell,
    collections::{HashMap, HashSet},
    sync::Arc,
};

use berth_core::model::kind::{Kind, ObjectId};
use k8s_openapi::jiff::Timestamp;

use self::manifests::Together;
use crate::{
    apiserver::ApiServer,
    filters::ClusterState,
    snapshot::{NotChecked, NotFound, Phase, PodInfo, Snapshot, storage::Volume},
};

pub use answer::{Explanation, Headroom, Note, Preemption, Topic};
pub use find::{find, find_custom, needs_of_starting_pods};
pub use fix::Fix;
pub use verdict::{Cause, FilterFailure, NodeVerdict, Verdict};

/// Answers questions about one snapshot.
pub struct Explainer<'s> {
    snapshot: &'s Snapshot,
    state: ClusterState<'s>,
    api_server: ApiServer<'s>,
    /// How many further replicas of each workload are tried.
    most_headroom: usize,
    /// The time, by which an annotation that protects a pod for a while may have run out.
    pub now: Timestamp,
    /// Whether the snapshot is of that time.
    pub is_live: bool,
    newest_start: OnceCell<i64>,
    /// What the answers so far could not take into account.
    pub not_checked: NotChecked,
}

impl<'s> Explainer<'s> {
    /// Indexes a snapshot.
    pub fn new(snapshot: &'s Snapshot) -> Self {
        let mut not_checked = NotChecked::default();
        snapshot.note_basic_gaps(&mut not_checked);
        Self {
            snapshot,
            state: ClusterState::new(snapshot),
            api_server: ApiServer::current(snapshot),
            most_headroom: 0,
            now: Timestamp::MIN,
            is_live: false,
            newest_start: OnceCell::new(),
            not_checked,
        }
    }

    /// The pods that have a node and have not started, and the workloads that cannot get their pods.
    pub fn stuck(&mut self, namespace: Option<&str>) -> Vec<ObjectId> {
        let snapshot = self.snapshot;
        let pods = namespace.map_or(&snapshot.pods[..], |it| snapshot.pods_in(it));
        self.not_checked.require(snapshot, &[Kind::Pod], namespace);
        for pod in pods.iter().filter(|it| it.phase == Phase::Pending && it.node.is_some()) {
            starting::note_gaps(pod, snapshot, &mut self.not_checked);
        }
        let pods = pods.iter().filter(|pod| starting::Obstacle::of(pod, snapshot).is_some());
        let workloads = snapshot.workloads.values().filter(|it| {
            namespace.is_none_or(|name| name == it.id.namespace)
                && it.id.kind != Kind::Custom
                && it.owner.as_ref().is_none_or(|owner| owner.workload_kind().is_none())
                && self.lacks_pods_for_a_reason(it)
        });
        pods.map(|it| it.id()).chain(workloads.map(|it| it.id.clone())).collect()
    }

    /// Explains objects one at a time, so that only one answer need be held. Each is checked alone,
    /// and each manifest also beside those before it. Pods that are alike share one answer.
    pub fn explain_each<E: From<NotFound>>(
        &mut self,
        ids: &[ObjectId],
        mut take: impl FnMut(Explanation) -> Result<(), E>,
    ) -> Result<(), E> {
        let groups = group_alike(ids, self.snapshot);
        self.most_headroom =
            headroom::most_to_try(groups.iter().filter(|it| it.0.kind != Kind::Pod).count());
        let mut together = Together::new(groups.iter().map(|it| it.0), self.snapshot);
        for (id, alike) in groups {
            let mut explanation = Explanation { alike, ..self.one(id)? };
            if let Some(together) = &mut together {
                together.add(&mut explanation, &self.api_server);
            }
            self.finish(&mut explanation);
            take(explanation)?;
        }
        Ok(())
    }

    /// The same, all at once.
    pub fn explain(&mut self, ids: &[ObjectId]) -> Result<Vec<Explanation>, NotFound> {
        let mut all = Vec::new();
        self.explain_each(ids, |it| {
            all.push(it);
            Ok::<_, NotFound>(())
        })?;
        Ok(all)
    }

    fn one(&mut self, id: &ObjectId) -> Result<Explanation, NotFound> {
        Ok(match (self.snapshot.workloads.get(id), self.snapshot.pod(&id.namespace, &id.name)) {
            _ if id.kind == Kind::Node
                && let Some(node) = self.state.node(&id.name) =>
            {
                self.node_removal(id, node.index)
            }
            (Some(workload), _) if id.kind == Kind::DaemonSet => self.daemon_set(workload),
            (Some(workload), _) => self.workload(workload),
            (None, Some(pod)) if id.kind == Kind::Pod => self.pod(id, pod),
            _ => return Err(NotFound::Object(id.clone())),
        })
    }

    fn pod(&mut self, id: &ObjectId, pod: &'s Arc<PodInfo>) -> Explanation {
        match (&pod.node, pod.phase, pod.report.as_ref().and_then(|it| it.failure.as_ref())) {
            (_, Phase::Finished, Some(failure)) => {
                let summary = format!(
                    "{} has failed. Its status says: {}",
                    id.name,
                    reported::quote(failure)
                );
                Explanation::new(id, summary, true, Verdict::default())
            }
            (_, Phase::Finished, None) => {
                Explanation::inactive(id, "has finished, and uses no resources")
            }
            (None, Phase::Terminating, _) => {
                Explanation::inactive(id, "has been deleted, and will not be scheduled")
            }
            (None, ..) => self.waiting(id, pod, &format!("{} is Pending", id.name)),
            (Some(node), ..) => {
                let cannot_start = self.cannot_start(id, pod, &id.name);
                cannot_start.unwrap_or_else(|| self.bound_pod(id, pod, node))
            }
        }
    }

    /// Records what an answer depends on.
    fn finish(&mut self, explanation: &mut Explanation) {
        let undecided = self.state.take_undecided();
        if explanation.has_problem {
            self.not_checked.extend(undecided);
            if explanation.verdict.may_need_other_pods() {
                self.not_checked.require(self.snapshot, &[Kind::Pod], None);
            }
        } else {
            if !undecided.is_empty() {
                explanation.summary.push_str(
                    " That holds only if its devices can be allocated, which Berth could not tell.",
                );
            }
            for note in undecided {
                self.not_checked.insert_undecided(note);
            }
            let kinds = [Kind::Pod, Kind::PlacementProfile, Kind::PlacementPool];
            self.not_checked.require(self.snapshot, &kinds, None);
        }
        explanation.notes.sort_by_key(|note| note.topic);
    }

    /// The answer when no node could be read, since "fits nowhere" would then be a guess.
    fn without_nodes(&self, id: &ObjectId, lead: &str, has_problem: bool) -> Option<Explanation> {
        if !self.state.nodes().is_empty() {
            return None;
        }
        let why = self.snapshot.gap(Kind::Node)?;
        let summary = format!("{lead} Berth cannot tell where it fits: {why}.");
        Some(Explanation::new(id, summary, has_problem, Verdict::default()))
    }
}

/// Each object once, in order, with the names of the later pods that would get the same answer.
fn group_alike<'a>(ids: &'a [ObjectId], snapshot: &Snapshot) -> Vec<(&'a ObjectId, Vec<String>)> {
    let likeness = |id: &ObjectId| {
        let pod = snapshot
            .pod(&id.namespace, &id.name)
            .filter(|_| id.kind == Kind::Pod && !snapshot.workloads.contains_key(id))?;
        let report = pod.report.as_deref().cloned().unwrap_or_default();
        let failure =
            report.waiting.filter(|it| !it.is_routine()).map(|it| (it.container, it.reason));
        // An ephemeral volume or a claim from a template is one pod's alone.
        let claims: Vec<_> = pod.volumes.iter().map(Volume::claim_name).collect::<Option<_>>()?;
        let is_comparable = if pod.is_waiting() {
            report.claim_names.is_empty()
        } else {
            pod.is_active() && failure.is_some()
        };
        is_comparable.then_some((
            pod.template_key(),
            pod.owner.clone()?,
            claims,
            report.unschedulable.is_some(),
            report.nominated_node,
            failure,
        ))
    };
    let (mut seen, mut firsts) = (HashSet::new(), HashMap::new());
    let mut groups: Vec<(_, Vec<_>)> = Vec::new();
    for id in ids.iter().filter(|id| seen.insert(*id)) {
        let position =
            likeness(id).map_or(groups.len(), |key| *firsts.entry(key).or_insert(groups.len()));
        match groups.get_mut(position) {
            Some((_, alike)) => alike.push(id.name.clone()),
            None => groups.push((id, Vec::new())),
        }
    }
    groups
}
