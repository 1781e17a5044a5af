//! Whether any known node could take a manifest's pod, even if it had no other pods.

use berth_core::{model::kind::Kind, policy::pool::PoolRules};

use super::{AdmissionOutcome, Feasibility};
use crate::{
    autoscaler::{self, Mismatch},
    snapshot::{Resource, SnapshotNode},
};

/// Why a pod fits none of the known nodes.
pub struct NoNode {
    /// The cause, as a clause.
    pub why: String,
    /// The field of the pod's spec that it is about.
    pub field: &'static str,
    /// Whether all of a cluster's nodes are known, and nothing suggests that more may be added.
    pub is_certain: bool,
}

impl Feasibility<'_> {
    /// The nodes that it selects and whose lasting taints it tolerates.
    pub(super) fn open_nodes(&self) -> impl Iterator<Item = &SnapshotNode> {
        self.selected_nodes()
            .filter(|node| !node.blocking_taints.iter().any(|it| self.is_barred_by(it)))
    }

    /// How many of its pods an empty node holds, and the resource that limits that. `None` where
    /// the node does not say what it has.
    pub(super) fn capacity_of(&self, node: &SnapshotNode) -> Option<(usize, &Resource)> {
        node.allocatable.iter().next()?;
        let counted = self.pod.spec.requests.iter().filter(|(resource, _)| {
            // A DeviceClass may serve what no device plugin does.
            node.allocatable.get(resource) > 0
                || self.snapshot.devices.class_serving(resource.name()).is_none()
                    && *resource != Resource::Pods
        });
        counted
            .map(|(resource, units)| {
                (usize::try_from(node.allocatable.get(resource) / units).unwrap_or(0), resource)
            })
            .min()
    }

    /// Why no known node could take the pod, unless one could or a NodePool would add one. A
    /// DaemonSet may well be meant for nodes that are not there.
    pub fn no_node(&self) -> Option<NoNode> {
        let (snapshot, pod) = (self.snapshot, &self.pod);
        let class = self.spec().runtime_class_name.as_ref();
        if self.entry != AdmissionOutcome::Admitted
            || class.is_some_and(|it| !snapshot.runtime_classes.contains_key(it))
            || pod.is_daemon()
            || pod.is_pinned()
            || self.blocking_taints().is_some()
            || snapshot.node_pools.values().any(|pool| {
                let mismatches = autoscaler::mismatches(pool, pod, snapshot);
                mismatches.iter().all(|it| matches!(it, Mismatch::NotReady(_)))
            })
        {
            return None;
        }
        let is_certain = snapshot.knows(Kind::Node) && !autoscaler::may_add_nodes(snapshot);
        let (why, field) = self
            .unmatched_selector()
            .or_else(|| self.all_tainted())
            .or_else(|| self.too_large())?;
        Some(NoNode { why, field, is_certain })
    }

    fn unmatched_selector(&self) -> Option<(String, &'static str)> {
        let (rule, nodes) = (&self.pod.spec.nodes, || self.snapshot.nodes.values());
        nodes().next()?;
        // A pool among the files gives its nodes labels that they do not have yet.
        let pools = self.snapshot.policies.pools.values().filter_map(|it| it.usable());
        let coming: Vec<_> = pools.flat_map(PoolRules::labels).map(|(key, _)| key).collect();
        if self.selected_nodes().next().is_some()
            || rule.requirements().any(|it| coming.contains(&it.key))
        {
            return None;
        }
        let unmet = rule.requirements().find(|it| !nodes().any(|node| node.passes(it)));
        let field = if rule.terms.is_none() || unmet.is_some_and(|it| rule.labels.contains(it)) {
            "nodeSelector"
        } else {
            "affinity"
        };
        Some((
            unmet.map_or("no node has all the labels that it needs".to_owned(), |it| {
                format!("no node has {it}")
            }),
            field,
        ))
    }

    fn all_tainted(&self) -> Option<(String, &'static str)> {
        let node = self.selected_nodes().next().filter(|_| self.open_nodes().next().is_none())?;
        let taint = node.blocking_taints.iter().find(|it| self.is_barred_by(it))?;
        // Among files alone, a tainted node is seldom the only one.
        self.snapshot.knows(Kind::Node).then(|| {
            (
                format!("every node has a taint that it does not tolerate, such as {taint}"),
                "tolerations",
            )
        })
    }

    fn too_large(&self) -> Option<(String, &'static str)> {
        let capacities: Option<Vec<_>> = self.open_nodes().map(|it| self.capacity_of(it)).collect();
        let (0, resource) = capacities?.into_iter().max()? else { return None };
        let most = self.open_nodes().map(|it| it.allocatable.get(resource)).max()?;
        let wanted = self.pod.spec.requests.get(resource);
        let [wanted_text, most_text] = resource.quantities([wanted, most]);
        let why = if wanted > most {
            format!(
                "it requests {wanted_text} {resource}, and the largest node that it may use has {most_text}"
            )
        } else {
            "no node that it may use has enough of every resource that it requests".to_owned()
        };
        Some((why, "containers"))
    }
}
