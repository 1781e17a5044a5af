//! The taints that close nodes, or whole domains, to a manifest's pods.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use berth_api::cluster::Schedulable;
use berth_core::{
    model::{selector::Selector, taint::Taint, text::list},
    policy::pool::PoolRules,
};

use super::{AdmissionOutcome, Feasibility};
use crate::snapshot::SnapshotNode;

/// What keeps a pod off every node that it selects.
pub struct BlockingTaints {
    /// The taints that it would have to tolerate to reach the nearest of them.
    pub taints: Vec<Taint>,
    /// The pool that has them, or `None` if they were seen on nodes.
    pub pool: Option<String>,
}

/// How a pod's nodes fall into the domains of one label.
pub struct Domains {
    /// How many have a node that it can use.
    pub open: usize,
    /// Each of the others, with a taint that closes it.
    pub closed: BTreeMap<String, Taint>,
}

impl Feasibility<'_> {
    /// Whether a taint would keep the pod away, whatever else the cluster does.
    pub(super) fn is_barred_by(&self, taint: &Taint) -> bool {
        let schedulable = self.snapshot.policies.cluster.as_ref().and_then(|it| it.schedulable);
        let is_lifted = taint.is_control_plane() && schedulable == Some(Schedulable::Always);
        // The API server may add a toleration for each device that a pod requests.
        let is_granted = self.pod.spec.written.containers_ask_for(&taint.key);
        !(taint.is_lifecycle()
            || is_lifted
            || is_granted
            || taint.is_tolerated_by(self.tolerations()))
    }

    fn untolerated<'a>(&self, taints: impl IntoIterator<Item = &'a Taint>) -> Vec<Taint> {
        taints.into_iter().filter(|it| self.is_barred_by(it)).cloned().collect()
    }

    pub(super) fn selected_nodes(&self) -> impl Iterator<Item = &SnapshotNode> {
        self.snapshot.nodes.values().map(|it| &**it).filter(|it| self.pod.spec.nodes.matches(it))
    }

    /// What keeps it off all the nodes that it selects, if anything does.
    pub fn blocking_taints(&self) -> Option<BlockingTaints> {
        // A RuntimeClass can bring tolerations.
        let class = self.spec().runtime_class_name.as_ref();
        let is_known = class.is_none_or(|it| self.snapshot.runtime_classes.contains_key(it));
        if self.entry != AdmissionOutcome::Admitted
            || !is_known
            || self.pod.is_pinned()
            || !self.selects_nodes()
        {
            return None;
        }
        self.pool_barrier().or_else(|| {
            let by_node = self.selected_nodes().map(|it| self.untolerated(&it.blocking_taints));
            let taints = by_node.min_by_key(Vec::len)?;
            (!taints.is_empty()).then_some(BlockingTaints { taints, pool: None })
        })
    }

    fn pool_barrier(&self) -> Option<BlockingTaints> {
        let pools =
            self.snapshot.policies.pools.values().filter_map(|it| Some((&it.name, it.usable()?)));
        let labels = self.spec().node_selector.iter().flatten();
        let keys: BTreeSet<_> = labels.map(|(key, _)| key.as_str()).collect();
        let barred = |(name, pool): (&String, &PoolRules)| {
            let taints = self.untolerated(pool.blocking_taints());
            (!taints.is_empty()).then(|| BlockingTaints { taints, pool: Some(name.clone()) })
        };
        let blocking_taints = |nodes: Selector| {
            let by_selector =
                pools.clone().filter(|(_, it)| nodes.implies(it.selector())).find_map(barred);
            if by_selector.is_some() || !self.snapshot.nodes.is_empty() {
                return by_selector;
            }
            // Several pools may give the same label, and then one that is open will do.
            let is_required = |label| nodes.implies(&Selector::from_labels(&[label].into()));
            let by_label = pools.clone().filter(|(_, it)| it.labels().into_iter().any(is_required));
            by_label.map(barred).collect::<Option<Vec<_>>>()?.pop()
        };
        let barriers: Option<Vec<_>> =
            self.spec().eligible_nodes(&keys).map(blocking_taints).collect();
        barriers?.into_iter().next()
    }

    /// How the nodes that it selects fall into domains, if any node is known.
    pub fn domains(&self, key: &str) -> Option<Domains> {
        self.selected_nodes().next()?;
        let (mut open, mut closed) = (BTreeSet::new(), BTreeMap::new());
        for node in self.selected_nodes() {
            let Some(value) = node.label(key) else { continue };
            match node.blocking_taints.iter().find(|it| self.is_barred_by(it)) {
                Some(taint) => closed.extend([(value.to_owned(), taint.clone())]),
                None => open.extend([value]),
            }
        }
        closed.retain(|value, _| !open.contains(value.as_str()));
        Some(Domains { open: open.len(), closed })
    }
}

impl fmt::Display for BlockingTaints {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let taints = list(&self.taints, 3);
        match &self.pool {
            Some(pool) => {
                write!(f, "it selects the nodes of pool {pool}, but does not tolerate {taints}")
            }
            None => {
                write!(f, "every node that it selects is tainted, and the closest has {taints}")
            }
        }
    }
}
