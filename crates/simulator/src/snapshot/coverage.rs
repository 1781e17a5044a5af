//! How much of a cluster was read, and what that means for an answer.

use std::collections::BTreeSet;

use berth_core::model::{kind::Kind, listing::Coverage, release::Release};
use serde::Serialize;

use super::Snapshot;

/// What an answer could not take into account.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(transparent)]
pub struct NotChecked {
    notes: BTreeSet<String>,
    #[serde(skip)]
    failures: BTreeSet<String>,
    /// Whether the answer depends on something that was read, and could not be evaluated.
    #[serde(skip)]
    is_undecided: bool,
}

impl NotChecked {
    /// Adds a note.
    pub fn insert(&mut self, note: impl Into<String>) {
        self.notes.insert(note.into());
    }

    /// Adds a note about something that the answer depends on.
    pub(crate) fn insert_undecided(&mut self, note: impl Into<String>) {
        self.is_undecided = true;
        self.insert(note);
    }

    /// The notes, in order.
    pub fn iter(&self) -> impl Iterator<Item = &String> {
        self.notes.iter()
    }

    /// Records that the answer depends on these kinds, in one namespace or in all.
    pub fn require(&mut self, snapshot: &Snapshot, kinds: &[Kind], namespace: Option<&str>) {
        for kind in kinds {
            if let Some(Coverage::Failed { error, except, .. }) = snapshot.coverage.get(kind)
                && (except.is_none() || except.as_deref() != namespace)
            {
                self.failures.insert(error.clone());
            }
        }
    }

    /// Why kinds that the answer depends on could not be read.
    pub fn failures(&self) -> impl Iterator<Item = &String> {
        self.failures.iter()
    }

    /// Whether all that the answer depends on was evaluated, or left out by the user's own file.
    pub fn is_complete(&self) -> bool {
        self.failures.is_empty() && !self.is_undecided
    }
}

impl Extend<String> for NotChecked {
    fn extend<T: IntoIterator<Item = String>>(&mut self, notes: T) {
        self.notes.extend(notes);
    }
}

impl Snapshot {
    /// Whether an object of this kind that is not here does not exist.
    pub fn knows(&self, kind: Kind) -> bool {
        self.coverage.get(&kind) == Some(&Coverage::Whole)
    }

    /// Whether it says nothing of this kind, as kubectl's output does of one that was not asked for.
    pub(crate) fn lacks(&self, kind: Kind) -> bool {
        !self.coverage.contains_key(&kind)
    }

    /// Whether nothing at all is known of nodes or of pods, not even that they could not be read.
    pub fn is_blank(&self) -> bool {
        self.lacks(Kind::Node) && self.lacks(Kind::Pod)
    }

    /// Why a kind was not wholly read, if it was not.
    pub fn gap(&self, kind: Kind) -> Option<String> {
        match self.coverage.get(&kind) {
            Some(Coverage::Whole) => None,
            Some(Coverage::Partial(why) | Coverage::Failed { why, .. }) => Some(why.clone()),
            None => Some(format!("the snapshot has no {}", kind.plural())),
        }
    }

    /// Says that `subject` could not be checked, for each of `kinds` that was not wholly read.
    /// The answer depends on them.
    pub(crate) fn note_gaps(&self, subject: &str, kinds: &[Kind], notes: &mut NotChecked) {
        notes.require(self, kinds, None);
        self.mention_gaps(subject, kinds, notes);
    }

    /// The same, where the answer may stand without them.
    pub(crate) fn mention_gaps(&self, subject: &str, kinds: &[Kind], notes: &mut NotChecked) {
        let absent = kinds.iter().filter(|kind| self.lacks(**kind));
        let absent: Vec<_> = absent.map(|kind| kind.plural()).collect();
        let partial = kinds.iter().filter(|kind| !self.lacks(**kind));
        let mut reasons: Vec<_> = partial.filter_map(|kind| self.gap(*kind)).collect();
        reasons.dedup();
        if !absent.is_empty() {
            reasons.push(format!("the snapshot has no {}", absent.join(", ")));
        }
        if !reasons.is_empty() {
            notes.insert(format!("{subject}: {}", reasons.join("; ")));
        }
    }

    /// A drain evicts the pods of every namespace, so even a file that was meant to leave some out
    /// gives no all-clear.
    pub(crate) fn note_drain_gap(&self, notes: &mut NotChecked) {
        if matches!(self.coverage.get(&Kind::Pod), None | Some(Coverage::Partial(_))) {
            notes.insert_undecided(
                "all that a drain would evict, without the pods of every namespace; write a whole snapshot with berth snapshot",
            );
        }
    }

    /// `berth snapshot` began to keep local volumes and busy marks when it began to keep Services.
    pub(crate) fn note_local_volume_gap(&self, notes: &mut NotChecked) {
        if self.layout == Some(1) && self.lacks(Kind::Service) {
            notes.insert("local data and calls in flight, which an earlier berth snapshot left out; write it again");
        }
    }

    /// Notes what is missing of all that the cluster says about a pod that is not running.
    pub(crate) fn note_report_gaps(&self, notes: &mut NotChecked) {
        if self.layout == Some(1) {
            notes.insert("what the scheduler and the kubelets report, and the cluster's version, which a version 1 snapshot left out; write it again");
        }
        self.mention_gaps("events", &[Kind::Event], notes);
    }

    /// Notes the gaps that weaken any verdict on where a pod fits. Each caller knows whose pods its
    /// answer depends on.
    pub(crate) fn note_basic_gaps(&self, notes: &mut NotChecked) {
        self.note_gaps("nodes", &[Kind::Node], notes);
        self.mention_gaps("other pods", &[Kind::Pod], notes);
        if let Some(release) = self.release.filter(|it| *it > Release::MODELLED) {
            notes.insert(format!(
                "what is new in Kubernetes {release}: this Berth knows the scheduler up to {}; upgrade Berth",
                Release::MODELLED
            ));
        }
    }
}
