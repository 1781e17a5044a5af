//! What becomes of the nodes, once Berth's controllers have reconciled them.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use berth_api::cluster::ControlPlaneState;
use berth_core::{
    model::{
        kind::Kind,
        node::Node,
        taint::{Taint, TaintOrLabel},
        text,
    },
    nodes::{
        Issue, NodeContext, PodOnNode,
        control_plane::{Workers, desired_state},
        decide, last_operator_node,
    },
    policy::catalog::Policies,
};
use k8s_openapi::api::core::v1::Toleration;

use super::{Change, InvalidChange, NodeChange, Plan};
use crate::{
    filters::{ClusterState, NodeInfo},
    snapshot::{Snapshot, SnapshotNode},
};

/// The node controller, with no cluster.
pub(crate) struct SimulatedNodeController<'a> {
    policies: &'a Policies,
    control_plane_state: Option<ControlPlaneState>,
    /// The node that is kept open to Berth's own pods, and their tolerations.
    last_operator_node: Option<(String, &'a [Toleration])>,
}

impl<'a> SimulatedNodeController<'a> {
    pub(crate) fn new<'n>(
        nodes: impl Iterator<Item = &'n Node> + Clone,
        policies: &'a Policies,
        snapshot: &'a Snapshot,
    ) -> Self {
        let schedulable = policies.cluster.as_ref().and_then(|it| it.schedulable);
        let control_plane_state = schedulable
            .and_then(|it| desired_state(Some(it), Workers::among(nodes.clone(), policies), None));
        let last_operator_node = snapshot.operator().and_then(|operator| {
            let node = last_operator_node(nodes, policies, operator.placement())?;
            Some((node.name.clone(), operator.tolerations()))
        });
        Self { policies, control_plane_state, last_operator_node }
    }

    /// A node as the controller would leave it, and what would stand in its way.
    pub(crate) fn settle(
        &self,
        node: &Node,
        bound_pods: &[PodOnNode],
    ) -> (Node, Vec<(&'a str, Issue)>) {
        if self.policies.is_paused()
            || self.policies.pools.is_empty() && self.control_plane_state.is_none()
        {
            return (node.clone(), Vec::new());
        }
        let operator_tolerations =
            self.last_operator_node.as_ref().filter(|it| it.0 == node.name).map(|it| it.1);
        let context = NodeContext::Existing {
            control_plane_state: self.control_plane_state,
            bound_pods: Some(bound_pods),
            operator_tolerations,
        };
        let decision = decide(node, self.policies, context);
        let reports = decision.reports.into_iter();
        let issues =
            reports.flat_map(|(owner, it)| it.issues.into_iter().map(move |it| (owner, it)));
        (decision.node, issues.collect())
    }
}

/// A node that the change touches.
pub(super) struct Changed {
    pub(super) index: usize,
    pub(super) after: Arc<SnapshotNode>,
    pub(super) is_drained: bool,
    pub(super) is_deleted: bool,
}

pub(super) fn change_nodes(
    change: &Change,
    policies: &Policies,
    state: &ClusterState,
    plan: &mut Plan,
) -> Result<Vec<Changed>, InvalidChange> {
    let snapshot = state.snapshot;
    let chosen = BTreeSet::from_iter(change.nodes.resolve(snapshot)?);
    let is_deleted = |name: &str| change.delete.iter().any(|it| it.0 == Kind::Node && it.1 == name);
    let edit = |node: &NodeInfo| {
        let mut object = node.node.object.clone();
        if chosen.contains(&*object.name) {
            change.edits.iter().for_each(|edit| edit.apply(&mut object));
            if change.drain && !object.is_cordoned() {
                object.set_cordon(true);
            }
        }
        object
    };
    let edited: Vec<_> = state.nodes().iter().map(edit).collect();
    let remaining = edited.iter().filter(|it| !is_deleted(&it.name));
    let controller = SimulatedNodeController::new(remaining, policies, snapshot);
    let current = SimulatedNodeController::new(snapshot.nodes(), &snapshot.policies, snapshot);
    // What the operator has yet to do anyway is no effect of this change.
    let affects_all = controller.control_plane_state != current.control_plane_state
        || change.apply.cluster.is_some()
        || !change.apply.pools.is_empty()
        || policies.pools != snapshot.policies.pools;
    if affects_all && policies.is_paused() {
        plan.warnings
            .push("Berth is paused, so it would change no node until that ends.".to_owned());
    }

    let (mut touched, mut warnings) = (Vec::new(), BTreeMap::<String, Vec<&str>>::new());
    for (info, edited) in state.nodes().iter().zip(edited) {
        let (before, name) = (&info.node, info.node.name());
        let (is_chosen, is_deleted) = (chosen.contains(name), is_deleted(name));
        let (after, mut changes) = if is_deleted {
            (SnapshotNode::gone(name), vec!["deleted".to_owned()])
        } else if is_chosen || affects_all {
            let (settled, issues) = settle(&controller, &edited, info, snapshot);
            let undone = before.object.difference(&edited).into_iter().filter(|it| settled.has(it));
            let undone = undone.map(|entry| format!("Berth would put {entry} back"));
            for warning in issues.into_iter().chain(undone) {
                warnings.entry(warning).or_default().push(name);
            }
            let changes = differences(&before.object, &settled);
            (before.with(settled), changes)
        } else {
            continue;
        };
        let is_drained = is_chosen && change.drain;
        changes.extend(is_drained.then(|| "drained".to_owned()));
        if !changes.is_empty() {
            plan.nodes.push(NodeChange { name: name.to_owned(), changes });
            let after = Arc::new(after);
            touched.push(Changed { index: info.index, after, is_drained, is_deleted });
        }
    }
    for (warning, nodes) in warnings {
        plan.warnings.push(format!("On {}: {warning}.", text::list(nodes, 3)));
    }
    Ok(touched)
}

fn settle(
    controller: &SimulatedNodeController,
    node: &Node,
    info: &NodeInfo,
    snapshot: &Snapshot,
) -> (Node, Vec<String>) {
    let needs_pods = controller.policies.pools.values().any(|it| it.needs_pods_on_node());
    let pods = info.pods.iter().filter(|pod| needs_pods && pod.is_active() && !pod.is_mirror());
    let pods: Vec<_> = pods.map(|pod| (format!("{}/{}", pod.namespace, pod.name), pod)).collect();
    let bound_pods = pods.iter().map(|(name, pod)| PodOnNode {
        pod: name,
        tolerations: pod.tolerations(),
        template: snapshot.daemon_set_of(pod).map(|it| it.template.tolerations()),
    });
    let (settled, issues) = controller.settle(node, &bound_pods.collect::<Vec<_>>());
    let say = |(owner, issue): (&str, Issue)| match &issue {
        Issue::WouldEvict { pods, .. } => format!("{owner}: {issue} ({})", text::list(pods, 3)),
        _ => format!("{owner}: {issue}"),
    };
    (settled, issues.into_iter().map(say).collect())
}

fn differences(before: &Node, after: &Node) -> Vec<String> {
    let say = |sign, entry: TaintOrLabel| {
        format!("{sign}{} {entry}", if entry.as_taint().is_some() { "taint" } else { "label" })
    };
    let removed = before.difference(after).into_iter().map(|it| ('-', it));
    let all = removed.chain(after.difference(before).into_iter().map(|it| ('+', it)));
    let is_cordoning = after.is_cordoned() != before.is_cordoned();
    all.filter(|(_, entry)| !(is_cordoning && entry.as_taint().is_some_and(Taint::is_cordon)))
        .map(|(sign, entry)| say(sign, entry))
        .collect()
}
