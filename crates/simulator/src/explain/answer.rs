//! What `explain` says about one object.

use berth_core::model::kind::ObjectId;
use serde::Serialize;

use super::{Fix, Verdict};
use crate::shell::word;

/// The answer for one pod, workload or node.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    /// What it is about.
    #[serde(flatten)]
    pub id: ObjectId,
    /// The answer, in a sentence or two.
    pub summary: String,
    /// Whether something is wrong.
    pub has_problem: bool,
    /// Where the pod can go, and why not elsewhere.
    #[serde(flatten)]
    pub verdict: Verdict,
    /// What else there is to know.
    pub notes: Vec<Note>,
    /// Changes that remove the cause. The smallest is first.
    pub fixes: Vec<Fix>,
    /// The pods that the scheduler would delete to make room, or has deleted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub preemption: Option<Preemption>,
    /// For a workload, how many more replicas fit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub headroom: Option<Headroom>,
    /// The earlier pod that was judged in place of this one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub same_as: Option<String>,
    /// The other pods of its workload that this is the answer for.
    #[serde(skip)]
    pub alike: Vec<String>,
}

/// The pods that make way for another.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Preemption {
    /// Their node.
    pub node: String,
    /// Each as `namespace/name`.
    pub victims: Vec<String>,
}

/// How many more replicas a workload could have.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Headroom {
    /// That number, or the most that were tried.
    pub replicas: usize,
    /// What runs out first. `None` if all that were tried fit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limited_by: Option<String>,
}

/// Something to know about a pod.
#[derive(Debug, PartialEq, Eq, Serialize)]
pub struct Note {
    /// What it is about.
    pub topic: Topic,
    /// The note.
    pub message: String,
}

/// What a [`Note`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Topic {
    /// The words of the scheduler, a kubelet, an autoscaler or another controller.
    Reported,
    /// What keeps a node from being removed.
    Removal,
    /// Why a pod is on its node.
    Placement,
    /// How it will terminate.
    Termination,
    /// Something that may do harm.
    Warning,
    /// Anything else.
    Remark,
    /// What to do, where no command does it.
    Advice,
}

impl Explanation {
    pub(super) fn new(id: &ObjectId, summary: String, has_problem: bool, verdict: Verdict) -> Self {
        Self {
            id: id.clone(),
            summary,
            has_problem,
            verdict,
            notes: Vec::new(),
            fixes: Vec::new(),
            preemption: None,
            headroom: None,
            same_as: None,
            alike: Vec::new(),
        }
    }

    /// For an object that has nothing to schedule, which is no problem.
    pub(super) fn inactive(id: &ObjectId, state: &str) -> Self {
        Self::new(id, format!("{} {state}.", id.name), false, Verdict::default())
    }

    pub(super) fn refused(id: &ObjectId, why: impl std::fmt::Display) -> Self {
        Self::new(
            id,
            format!("New pods of {} are refused: {why}.", id.name),
            true,
            Verdict::default(),
        )
    }

    pub(super) fn note(&mut self, topic: Topic, message: impl Into<String>) {
        let note = Note { topic, message: message.into() };
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    pub(super) fn has_advice(&self) -> bool {
        !self.fixes.is_empty() || self.notes.iter().any(|it| it.topic == Topic::Advice)
    }

    /// Makes this the answer for one of the pods that are [`Self::alike`].
    pub fn pass_to(&mut self, pod: String) {
        let old = std::mem::replace(&mut self.id.name, pod);
        if let Some(rest) = self.summary.strip_prefix(&old) {
            self.summary = format!("{}{rest}", self.id.name);
        }
        let [from, to] = [&old, &self.id.name].map(|name| format!(" pod {} -n ", word(name)));
        for command in self.fixes.iter_mut().flat_map(|it| &mut it.commands) {
            *command = command.replace(&from, &to);
        }
        self.same_as.get_or_insert(old);
    }
}
