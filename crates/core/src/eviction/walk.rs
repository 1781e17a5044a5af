//! How far `berth drain --exec` has come on a node. That is recorded on the node, so that the same
//! command can go on from there, on any machine.

use berth_api::names::{DRAIN_ANNOTATION, DRAIN_TAINT};
use k8s_openapi::api::core::v1::{Node, Taint};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::model::spec::hash;

const VERSION: u32 = 1;

/// Tells the walks over different sets of nodes apart. The command is no part of it, so that one
/// which has failed can be corrected.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct WalkId(String);

impl WalkId {
    /// For the nodes with these names, in any order, and those that this selector matches.
    pub fn new(names: &[String], selector: Option<String>) -> Self {
        let mut names = names.to_vec();
        names.sort();
        names.dedup();
        Self(hash::of(&(names, selector)))
    }
}

/// A node's stages, in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub enum Stage {
    /// Its turn is yet to come. It is tainted PreferNoSchedule, so that pods move only once.
    Waiting,
    /// It is cordoned, and its pods are moving.
    Emptying,
    /// The command has been started.
    Executing,
    /// The command has succeeded.
    Executed,
    /// It is Ready, and no longer cordoned by Berth.
    Done,
}

/// The value of `berth.dev/drain`.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Record {
    version: u32,
    /// The walk that wrote it.
    pub walk: WalkId,
    /// How far that has come.
    pub stage: Stage,
    /// Whether the node's cordon is Berth's.
    pub cordoned: bool,
}

impl Record {
    /// Reads a node's record. One of a later version is passed over, like one that is damaged.
    pub fn of(node: &Node) -> Option<Self> {
        let text = node.metadata.annotations.as_ref()?.get(DRAIN_ANNOTATION)?;
        serde_json::from_str(text).ok().filter(|it: &Self| it.version == VERSION)
    }
}

/// The merge patch that takes a node to a stage of a walk, if it needs one.
pub fn enter(node: &Node, walk: &WalkId, stage: Stage) -> Option<Value> {
    let was_cordoned = is_cordoned(node);
    let owns_cordon = was_cordoned && Record::of(node).is_some_and(|it| it.cordoned);
    let (cordon, owns_cordon) = match stage {
        Stage::Waiting if was_cordoned => return None,
        Stage::Waiting => (false, false),
        Stage::Emptying | Stage::Executing | Stage::Executed => {
            (true, owns_cordon || !was_cordoned)
        }
        Stage::Done => (was_cordoned && !owns_cordon, false),
    };
    let record = Record { version: VERSION, walk: walk.clone(), stage, cordoned: owns_cordon };
    Some(patch(node, Some(&record), cordon))
}

/// The merge patch that removes a node's record and taint, if it has either.
pub fn forget(node: &Node) -> Option<Value> {
    let is_marked = Record::of(node).is_some() || taints(node).any(|it| it.key == DRAIN_TAINT);
    is_marked.then(|| patch(node, None, is_cordoned(node) && !would_uncordon(node)))
}

/// Berth's cordon goes with its record, unless the command has been started: the node may then be
/// unfit for pods.
pub fn would_uncordon(node: &Node) -> bool {
    Record::of(node).is_some_and(|it| it.cordoned && it.stage < Stage::Executing)
}

/// Whether a node's `spec.unschedulable` is set.
pub fn is_cordoned(node: &Node) -> bool {
    node.spec.as_ref().and_then(|it| it.unschedulable) == Some(true)
}

/// Whether a node's `Ready` condition is true.
pub fn is_ready(node: &Node) -> bool {
    let mut conditions = node.status.iter().flat_map(|it| it.conditions.iter().flatten());
    conditions.any(|it| it.type_ == "Ready" && it.status == "True")
}

fn taints(node: &Node) -> impl Iterator<Item = &Taint> {
    node.spec.iter().flat_map(|it| it.taints.iter().flatten())
}

/// Taints are one list, so the patch holds only for the version that was read.
fn patch(node: &Node, record: Option<&Record>, cordon: bool) -> Value {
    let mut taints: Vec<_> = taints(node).filter(|it| it.key != DRAIN_TAINT).cloned().collect();
    if record.is_some_and(|it| it.stage == Stage::Waiting) {
        let effect = "PreferNoSchedule".to_owned();
        taints.push(Taint { key: DRAIN_TAINT.to_owned(), effect, ..Taint::default() });
    }
    let annotations = json!({DRAIN_ANNOTATION: record.map(|it| json!(it).to_string())});
    json!({
        "metadata": {"resourceVersion": node.metadata.resource_version, "annotations": annotations},
        "spec": {"unschedulable": cordon, "taints": taints},
    })
}
