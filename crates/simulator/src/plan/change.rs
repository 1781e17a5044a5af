//! A change that a user has in mind.

use std::{collections::BTreeSet, str::FromStr, sync::Arc};

use berth_core::{
    model::{
        control_plane::role_entries,
        kind::Kind,
        node::Node,
        selector::Selector,
        spec::{Problems, check::Field},
        taint::{Label, TaintOrLabel},
    },
    policy::catalog::Policies,
};
use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};

use crate::snapshot::{NotFound, Snapshot, SnapshotNode};

/// Everything that is to be done at once.
#[derive(Debug, Default)]
pub struct Change {
    /// Berth's resources to create or replace.
    pub apply: Policies,
    /// Berth's resources, or nodes, to delete.
    pub delete: Vec<(Kind, String)>,
    /// The nodes that `edits` and `drain` are for.
    pub nodes: Nodes,
    /// Taints and labels to add or remove.
    pub edits: Vec<NodeEdit>,
    /// Whether to cordon the nodes and evict their pods.
    pub drain: bool,
}

/// Nodes, by name or by label.
#[derive(Debug, Default)]
pub struct Nodes {
    /// Their names.
    pub names: Vec<String>,
    /// Their labels.
    pub selector: Option<Selector>,
}

/// A change that cannot be planned.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each message documents its variant")]
pub enum InvalidChange {
    #[error(
        "write key=value:Effect, where the effect is NoSchedule, PreferNoSchedule or NoExecute"
    )]
    TaintSyntax,
    #[error("write key=value, or key- to remove the label")]
    LabelSyntax,
    #[error("{0}")]
    KeyOrValue(Problems),
    #[error(transparent)]
    NotFound(#[from] NotFound),
    #[error(
        "cannot plan the deletion of a {0}; name a node, a profile, a pool or the ClusterPlacement"
    )]
    Undeletable(Kind),
    #[error("no node matches {0}; see kubectl get nodes --show-labels")]
    NoNodeMatches(Selector),
}

/// One argument of `kubectl taint` or `kubectl label`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum NodeEdit {
    /// Sets a taint or a label.
    Put(TaintOrLabel),
    /// Removes a label, or the taint with this key and effect.
    Clear(TaintOrLabel),
    /// Removes every taint with this key.
    ClearTaints(String),
}

impl NodeEdit {
    /// Reads `key=value:Effect`, `key:Effect`, either with `-` after it, or `key-`.
    pub fn taint(text: &str) -> Result<Self, InvalidChange> {
        match Self::parse(text)? {
            Self::Put(TaintOrLabel::Label(_)) => Err(InvalidChange::TaintSyntax),
            Self::Clear(TaintOrLabel::Label(Label { key, .. })) => Ok(Self::ClearTaints(key)),
            edit => Ok(edit),
        }
    }

    /// Reads `key=value` or `key-`.
    pub fn label(text: &str) -> Result<Self, InvalidChange> {
        let is_well_formed = !text.contains(':') && text.contains('=') != text.ends_with('-');
        if is_well_formed { Self::parse(text) } else { Err(InvalidChange::LabelSyntax) }
    }

    fn parse(text: &str) -> Result<Self, InvalidChange> {
        let removed = text.strip_suffix('-');
        let entry = TaintOrLabel::from_str(removed.unwrap_or(text))
            .map_err(|_| InvalidChange::TaintSyntax)?;
        let checked = Field::check_all(|root| {
            root.get("key").label_key(entry.key());
            root.get("value").label_value(entry.value());
        });
        checked.map_err(InvalidChange::KeyOrValue)?;
        Ok(if removed.is_some() { Self::Clear(entry) } else { Self::Put(entry) })
    }

    pub(super) fn apply(&self, node: &mut Node) {
        match self {
            Self::Put(entry) if node.has(entry) => {}
            Self::Put(entry) => node.set(entry),
            Self::Clear(entry) => node.remove(entry),
            Self::ClearTaints(key) => {
                let taints: Vec<_> = node.taints().filter(|it| it.key == *key).collect();
                for taint in taints {
                    node.remove(&taint.into());
                }
            }
        }
    }
}

fn node_named<'a>(name: &str, snapshot: &'a Snapshot) -> Result<&'a SnapshotNode, NotFound> {
    let absent = || snapshot.not_found(Kind::Node, name, snapshot.nodes.keys().map(String::as_str));
    snapshot.nodes.get(name).map(Arc::as_ref).ok_or_else(absent)
}

impl Change {
    /// The policies once the change is made, and the operator has caught up with their status.
    pub(super) fn policies(&self, snapshot: &Snapshot) -> Result<Policies, InvalidChange> {
        let mut policies = snapshot.policies.clone();
        policies.profiles.extend(self.apply.profiles.clone());
        for (name, new) in &self.apply.pools {
            let mut pool = (**new).clone();
            pool.created = Some(Time(Timestamp::MAX));
            if let Some(old) = policies.pools.get(name) {
                (pool.owner, pool.created) = (old.owner.clone(), old.created.clone());
            }
            let managed = new.managed();
            pool.owner.owned.extend(managed.iter().flat_map(|it| it.taints_and_labels.clone()));
            pool.has_finalizer = pool.reverts();
            policies.pools.insert(name.clone(), Arc::new(pool));
        }
        if let Some(new) = &self.apply.cluster {
            let mut cluster = (**new).clone();
            cluster.owner = policies.cluster.as_ref().unwrap_or(new).owner.clone();
            cluster.owner.owned.extend(role_entries());
            policies.cluster = Some(Arc::new(cluster));
        }

        let before = &snapshot.policies;
        for (kind, name) in &self.delete {
            let absent = |known: Vec<&String>| {
                snapshot.not_found(*kind, name, known.into_iter().map(String::as_str))
            };
            match kind {
                Kind::PlacementProfile => {
                    let profile = policies.profiles.remove(name);
                    profile.ok_or_else(|| absent(before.profiles.keys().collect()))?;
                }
                Kind::PlacementPool => {
                    let pool = policies.pools.get_mut(name);
                    let pool = pool.ok_or_else(|| absent(before.pools.keys().collect()))?;
                    Arc::make_mut(pool).is_deleting = true;
                }
                Kind::ClusterPlacement => {
                    let is_it = |_: &mut _| name == berth_api::names::CLUSTER_PLACEMENT;
                    policies.cluster.take_if(is_it).ok_or_else(|| absent(Vec::new()))?;
                }
                Kind::Node => {
                    node_named(name, snapshot)?;
                }
                _ => return Err(InvalidChange::Undeletable(*kind)),
            }
        }
        Ok(policies)
    }
}

impl Nodes {
    /// Their names, each once: those that were given, in that order, and then those that match.
    pub fn resolve<'a>(&self, snapshot: &'a Snapshot) -> Result<Vec<&'a str>, InvalidChange> {
        let mut chosen = Vec::new();
        for name in &self.names {
            chosen.push(node_named(name, snapshot)?.name());
        }
        if let Some(selector) = &self.selector {
            let mut matching =
                snapshot.nodes().filter(|it| selector.matches(it.labels())).peekable();
            matching.peek().ok_or_else(|| InvalidChange::NoNodeMatches(selector.clone()))?;
            chosen.extend(matching.map(|it| it.name.as_str()));
        }
        let mut seen = BTreeSet::new();
        chosen.retain(|name| seen.insert(*name));
        Ok(chosen)
    }
}
