//! What a change would do, worked out before it is made.
//!
//! The change is applied to a copy of the cluster, Berth's controllers are run on its nodes, and
//! then each pod that it displaces is placed again, one after another.

mod change;
mod eviction_cause;
mod nodes;
mod simulation;

use std::sync::Arc;

use berth_core::{model::kind::Kind, policy::catalog::Policies};
use serde::Serialize;

use crate::{
    apiserver::ApiServer,
    audit::Subject,
    filters::ClusterState,
    snapshot::{NotChecked, Snapshot},
};

pub use change::{Change, InvalidChange, NodeEdit, Nodes};
pub(crate) use nodes::SimulatedNodeController;

/// What would happen to a pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum EffectType {
    /// Its workload would have no Ready pod for a time.
    Outage,
    /// The data in one of its volumes would be deleted, or left on the node.
    DataLost,
    /// It is known to be busy, and nothing protects its calls.
    CallsInterrupted,
    /// It would be deleted.
    Evicted,
    /// Its replacement would fit nowhere, or not on its node if it is tied to one.
    CannotReturn,
    /// A disruption budget would be broken for it, or would hold a drain up for good.
    BudgetViolated,
    /// Its replacement would not be admitted.
    WouldBeRefused,
    /// It would run on until its kubelet restarts, and then be failed.
    FailsOnRestart,
    /// Its replacement would go to another node.
    WouldMove,
    /// Its replacement would have another spec.
    WouldChange,
    /// It is Pending, and would be placed.
    NowFits,
}

impl EffectType {
    fn is_harmful(self) -> bool {
        !matches!(self, Self::WouldMove | Self::WouldChange | Self::NowFits)
    }
}

/// One effect on one pod.
#[derive(Debug, Serialize)]
pub struct Effect {
    /// What would happen.
    #[serde(rename = "type")]
    pub kind: EffectType,
    /// The pod.
    #[serde(flatten)]
    pub subject: Subject,
    /// Whether it is a reason not to make the change.
    pub harmful: bool,
    /// Why, and when.
    pub message: String,
    /// A node that has room for it. The scheduler may prefer another.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub to: Option<String>,
}

/// What would change on a node.
#[derive(Debug, Serialize)]
pub struct NodeChange {
    /// The node.
    pub name: String,
    /// Such as `+taint a=b:NoSchedule`, `-label c=d`, `drained` or `deleted`.
    pub changes: Vec<String>,
}

/// The outcome of [`plan`].
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Plan {
    /// The nodes that would change.
    pub nodes: Vec<NodeChange>,
    /// The harmful ones first, and then in order of workload.
    pub effects: Vec<Effect>,
    /// What would not go as asked, and harm to workloads that have no pod to name.
    pub warnings: Vec<String>,
    /// What could not be taken into account.
    pub not_checked: NotChecked,
}

/// Works out what a change would do.
pub fn plan(snapshot: &Snapshot, change: &Change) -> Result<Plan, InvalidChange> {
    let mut plan = Plan::default();
    snapshot.note_basic_gaps(&mut plan.not_checked);
    let policies = change.policies(snapshot)?;
    note_gaps(snapshot, change, &policies, &mut plan.not_checked);
    let mut state = ClusterState::new(snapshot);
    let changed = nodes::change_nodes(change, &policies, &state, &mut plan)?;
    for it in &changed {
        state.replace_node(it.index, Arc::clone(&it.after));
    }
    let api_servers = [ApiServer::current(snapshot), ApiServer::new(snapshot, policies)];
    simulation::run(state, &api_servers, &changed, &mut plan);
    plan.effects
        .sort_by(|a, b| (!a.harmful, a.kind, &a.subject).cmp(&(!b.harmful, b.kind, &b.subject)));
    Ok(plan)
}

/// Notes the gaps that could hide an effect altogether.
fn note_gaps(snapshot: &Snapshot, change: &Change, policies: &Policies, notes: &mut NotChecked) {
    snapshot.note_replacement_gaps(notes);
    notes.require(snapshot, &[Kind::Pod, Kind::ClusterPlacement], None);
    if change.drain {
        snapshot.note_drain_gap(notes);
    }
    if *policies != Policies::default() {
        snapshot.note_gaps("which namespaces Berth's resources select", &[Kind::Namespace], notes);
    }
    if snapshot.needs_in(None).storage {
        snapshot.note_gaps("volumes", Kind::STORAGE, notes);
    }
    let variables = |all: &Policies| -> Vec<String> {
        let profiles = all.profiles.values().flatten();
        profiles
            .filter_map(|it| it.settings().termination.as_ref()?.longest_request_env.clone())
            .collect()
    };
    let kept = variables(&snapshot.policies);
    for name in
        variables(&change.apply).iter().filter(|it| snapshot.layout.is_some() && !kept.contains(it))
    {
        notes.insert(format!(
            "the variable {name}, which the snapshot left out; plan against the cluster"
        ));
    }
}
