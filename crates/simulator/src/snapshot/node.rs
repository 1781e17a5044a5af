//! A node as the scheduler sees it, and the rules that select nodes.

use std::sync::Arc;

use berth_core::model::{
    node::Node,
    node_terms::Term,
    pod::PodSpec,
    selector::{NODE_NAME_KEY, Requirement, Selector},
    taint::Taint,
};
use k8s_openapi::api::core::v1::NodeSelector;

use super::Resources;

#[derive(Clone, Debug)]
pub(crate) struct SnapshotNode {
    /// The part that Berth's own decisions read and write.
    pub(crate) object: Node,
    /// The taints that keep new pods away.
    pub(crate) blocking_taints: Vec<Taint>,
    pub(crate) allocatable: Resources,
    /// Whether a plan has deleted it. It keeps its place, but has no labels and no room.
    pub(crate) is_gone: bool,
    pub(crate) details: Arc<NodeDetails>,
}

/// What no plan changes on a node.
#[derive(Debug, Default)]
pub(crate) struct NodeDetails {
    pub(crate) declared_features: Vec<String>,
    /// Whether an annotation keeps cluster-autoscaler from removing it.
    pub(crate) scale_down_disabled: bool,
    /// The same for Karpenter.
    pub(crate) do_not_disrupt: bool,
}

impl SnapshotNode {
    pub(crate) fn new(object: Node, allocatable: Resources) -> Self {
        Self {
            blocking_taints: object.taints().filter(Taint::blocks_scheduling).collect(),
            object,
            allocatable,
            is_gone: false,
            details: Arc::default(),
        }
    }

    /// The same machine with other taints or labels.
    pub(crate) fn with(&self, object: Node) -> Self {
        Self { details: self.details.clone(), ..Self::new(object, self.allocatable.clone()) }
    }

    /// What is left of a node that has been deleted.
    pub(crate) fn gone(name: &str) -> Self {
        let mut object = Node::default();
        name.clone_into(&mut object.name);
        Self { is_gone: true, ..Self::new(object, Resources::default()) }
    }

    pub(crate) fn name(&self) -> &str {
        &self.object.name
    }

    pub(crate) fn label(&self, key: &str) -> Option<&str> {
        self.object.labels().get(key).map(String::as_str)
    }

    /// What a requirement with this key is tested against.
    pub(crate) fn value(&self, key: &str) -> Option<&str> {
        if key == NODE_NAME_KEY { Some(self.name()) } else { self.label(key) }
    }

    pub(crate) fn passes(&self, requirement: &Requirement) -> bool {
        requirement.predicate.passes(self.value(&requirement.key))
    }
}

/// Labels that a node must all have, and terms of which it must match one.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct NodeRule {
    pub(crate) labels: Vec<Requirement>,
    /// Without the terms that are empty or malformed, which match no node.
    pub(crate) terms: Option<Vec<Vec<Requirement>>>,
}

impl NodeRule {
    pub(super) fn of_pod(spec: &PodSpec) -> Self {
        let labels = spec.node_selector.as_ref().map(Selector::from_labels).unwrap_or_default();
        Self {
            labels: labels.requirements().cloned().collect(),
            terms: spec.required_terms().map(|all| all.iter().filter_map(Term::exact).collect()),
        }
    }

    /// A volume's affinity, which the scheduler tests against a node's labels and not its name.
    pub(super) fn of_volume(terms: impl Iterator<Item = Term>) -> Self {
        let mut terms: Vec<_> = terms.filter_map(|term| term.exact()).collect();
        for term in &mut terms {
            term.retain(|it| it.key != NODE_NAME_KEY);
        }
        Self { labels: Vec::new(), terms: Some(terms) }
    }

    /// The node selector of a ResourceSlice or an allocation.
    pub(super) fn of_selector(selector: &NodeSelector) -> Self {
        let terms = selector.node_selector_terms.iter().filter_map(|it| Term::from(it).exact());
        Self { labels: Vec::new(), terms: Some(terms.collect()) }
    }

    pub(crate) fn matches(&self, node: &SnapshotNode) -> bool {
        let matches = |term: &Vec<Requirement>| term.iter().all(|it| node.passes(it));
        matches(&self.labels) && self.terms.as_ref().is_none_or(|terms| terms.iter().any(matches))
    }

    /// What the node fails, of the term that it comes nearest to matching.
    pub(crate) fn missed<'a>(
        &'a self,
        node: &'a SnapshotNode,
    ) -> impl Iterator<Item = &'a Requirement> {
        let failed = move |term: &'a Vec<Requirement>| term.iter().filter(|it| !node.passes(it));
        let terms = self.terms.iter().flatten();
        terms.min_by_key(|term| failed(term).count()).into_iter().flat_map(failed)
    }

    pub(crate) fn requirements(&self) -> impl Iterator<Item = &Requirement> {
        self.labels.iter().chain(self.terms.iter().flatten().flatten())
    }
}
