//! Which pods are on which nodes, indexed for the filters. A plan moves pods about in it.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    rc::Rc,
    sync::Arc,
};

use super::{
    plugins::volume_binding,
    topology::{DomainQuery, Domains, Topology},
};
use crate::snapshot::{Phase, PodInfo, PodTerm, Resources, Snapshot, SnapshotNode};

/// A node with its pods.
pub(crate) struct NodeInfo {
    pub(crate) index: usize,
    pub(crate) node: Arc<SnapshotNode>,
    pub(crate) pods: Vec<Arc<PodInfo>>,
    pub(crate) requested: Resources,
}

/// Pods in one namespace that are alike, so that a selector need be tried on only one.
pub(super) struct Group {
    pub(super) sample: Arc<PodInfo>,
    /// Each with the index of its node.
    pub(super) members: Vec<(usize, Arc<PodInfo>)>,
}

#[derive(Default)]
struct Groups {
    /// By the address of what the members share.
    index: HashMap<usize, usize>,
    all: Vec<Group>,
}

impl Groups {
    fn insert(&mut self, key: usize, node: usize, pod: &Arc<PodInfo>) {
        let index = *self.index.entry(key).or_insert(self.all.len());
        if index == self.all.len() {
            self.all.push(Group { sample: pod.clone(), members: Vec::new() });
        }
        self.all[index].members.push((node, pod.clone()));
    }

    fn remove(&mut self, key: usize, pod: &Arc<PodInfo>) {
        if let Some(&index) = self.index.get(&key) {
            self.all[index].members.retain(|(_, it)| !Arc::ptr_eq(it, pod));
        }
    }
}

#[derive(Default)]
struct NamespacePods {
    by_labels: Groups,
    /// Those with required anti-affinity, by spec.
    with_anti_affinity: Groups,
}

pub(crate) struct Checkpoint<'s> {
    placed: usize,
    promised: HashMap<&'s str, String>,
}

pub(crate) struct ClusterState<'s> {
    pub(crate) snapshot: &'s Snapshot,
    nodes: Vec<NodeInfo>,
    by_name: HashMap<&'s str, usize>,
    namespaces: BTreeMap<Arc<str>, NamespacePods>,
    /// The namespaces that have pods with anti-affinity to those of others.
    with_cross_namespace_terms: BTreeSet<Arc<str>>,
    topology: Topology,
    /// The volumes that placed pods have been promised, with the claim that each is for.
    pub(super) promised: HashMap<&'s str, String>,
    placed: Vec<Arc<PodInfo>>,
    pub(super) lowest_priority: i32,
    pub(super) has_nominations: bool,
}

impl<'s> ClusterState<'s> {
    pub(crate) fn new(snapshot: &'s Snapshot) -> Self {
        let info = |(index, node): (usize, &Arc<SnapshotNode>)| NodeInfo {
            index,
            node: node.clone(),
            pods: Vec::new(),
            requested: Resources::default(),
        };
        let mut state = Self {
            snapshot,
            nodes: snapshot.nodes.values().enumerate().map(info).collect(),
            by_name: snapshot.nodes.keys().map(String::as_str).zip(0..).collect(),
            namespaces: BTreeMap::new(),
            with_cross_namespace_terms: BTreeSet::new(),
            topology: Topology::default(),
            promised: HashMap::new(),
            placed: Vec::new(),
            lowest_priority: i32::MAX,
            has_nominations: false,
        };
        for pod in &snapshot.pods {
            state.has_nominations |= pod.is_nominated && pod.is_waiting();
            state.add(pod);
        }
        state
    }

    /// Every node, in order of name.
    pub(crate) fn nodes(&self) -> &[NodeInfo] {
        &self.nodes
    }

    pub(crate) fn node(&self, name: &str) -> Option<&NodeInfo> {
        self.nodes.get(*self.by_name.get(name)?)
    }

    pub(crate) fn node_of(&self, pod: &PodInfo) -> Option<&NodeInfo> {
        self.node(pod.node.as_ref()?)
    }

    /// Where a search for nodes starts. It moves on, so that pods reach every node, but by so little
    /// that most of the nodes that it sees are still in the processor's cache.
    pub(super) fn next_to_try(&self) -> usize {
        (self.placed.len() * 4).checked_rem(self.nodes.len()).unwrap_or(0)
    }

    /// Puts a pod on its node. One that has none, or has finished, holds nothing.
    pub(crate) fn add(&mut self, pod: &Arc<PodInfo>) {
        let Some(index) = self.node_of(pod).map(|it| it.index) else { return };
        if pod.phase == Phase::Finished {
            return;
        }
        let node = &mut self.nodes[index];
        node.pods.push(pod.clone());
        node.requested.add(pod.holds());
        self.lowest_priority = self.lowest_priority.min(pod.priority());
        let namespace_pods = self.namespaces.entry(pod.namespace.clone()).or_default();
        namespace_pods.by_labels.insert(Arc::as_ptr(&pod.metadata).addr(), index, pod);
        if !pod.spec.anti_affinity.is_empty() {
            namespace_pods.with_anti_affinity.insert(Arc::as_ptr(&pod.spec).addr(), index, pod);
        }
        if !pod.spec.anti_affinity.iter().all(PodTerm::is_within_own_namespace) {
            self.with_cross_namespace_terms.insert(pod.namespace.clone());
        }
    }

    pub(crate) fn holds(&self, pod: &Arc<PodInfo>) -> bool {
        self.node_of(pod).is_some_and(|node| node.pods.iter().any(|it| Arc::ptr_eq(it, pod)))
    }

    /// Takes a pod off its node, if it is on one.
    pub(crate) fn remove(&mut self, pod: &Arc<PodInfo>) {
        let Some(index) = self.node_of(pod).map(|it| it.index) else { return };
        let node = &mut self.nodes[index];
        let Some(position) = node.pods.iter().position(|it| Arc::ptr_eq(it, pod)) else { return };
        node.pods.remove(position);
        node.requested.subtract(pod.holds());
        if let Some(namespace_pods) = self.namespaces.get_mut(&pod.namespace) {
            namespace_pods.by_labels.remove(Arc::as_ptr(&pod.metadata).addr(), pod);
            namespace_pods.with_anti_affinity.remove(Arc::as_ptr(&pod.spec).addr(), pod);
        }
    }

    /// Binds a pod to a node, with the volumes that it needs there.
    pub(crate) fn place(&mut self, pod: PodInfo, node: usize) {
        let node = &self.nodes[node].node;
        let volumes = volume_binding::volumes_taken(&pod, node, self);
        let pod = Arc::new(PodInfo { node: Some(node.name().into()), ..pod });
        self.promised.extend(volumes);
        self.add(&pod);
        self.placed.push(pod);
    }

    /// Checks the cluster without some pods, and forgets whatever `evaluate` places.
    pub(crate) fn without<T>(
        &mut self,
        pods: &[&Arc<PodInfo>],
        evaluate: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let checkpoint = self.checkpoint();
        for pod in pods {
            self.remove(pod);
        }
        let verdict = evaluate(self);
        self.roll_back(checkpoint);
        for pod in pods {
            self.add(pod);
        }
        verdict
    }

    pub(crate) fn checkpoint(&self) -> Checkpoint<'s> {
        Checkpoint { placed: self.placed.len(), promised: self.promised.clone() }
    }

    /// Forgets the pods that have been placed since.
    pub(crate) fn roll_back(&mut self, checkpoint: Checkpoint<'s>) {
        self.placed.split_off(checkpoint.placed).iter().for_each(|pod| self.remove(pod));
        self.promised = checkpoint.promised;
    }

    /// Cordons a node, and gives it as it was.
    pub(crate) fn cordon(&mut self, index: usize) -> Arc<SnapshotNode> {
        let node = &self.nodes[index].node;
        let mut object = node.object.clone();
        object.set_cordon(true);
        self.replace_node(index, Arc::new(node.with(object)))
    }

    /// Changes a node's taints or labels, and gives the node as it was.
    pub(crate) fn replace_node(
        &mut self,
        index: usize,
        node: Arc<SnapshotNode>,
    ) -> Arc<SnapshotNode> {
        let place = &mut self.nodes[index].node;
        self.topology.update(place, &node);
        std::mem::replace(place, node)
    }

    pub(super) fn domains(&self, query: DomainQuery) -> Rc<Domains> {
        self.topology.domains(query, &self.nodes)
    }

    /// The groups in the namespaces that a term of a pod in `own` looks into.
    pub(super) fn groups_reached(&self, term: &PodTerm, own: &str) -> Vec<&Group> {
        if term.is_within_own_namespace() {
            return self.groups_in(own).iter().collect();
        }
        let reached =
            self.namespaces.iter().filter(|(name, _)| term.reaches(own, name, self.snapshot));
        reached.flat_map(|(_, namespace_pods)| &namespace_pods.by_labels.all).collect()
    }

    /// The pods on nodes in a namespace, grouped by their labels.
    pub(super) fn groups_in(&self, namespace: &str) -> &[Group] {
        self.namespaces.get(namespace).map_or(&[], |it| &it.by_labels.all)
    }

    /// The pods whose required anti-affinity could reach a namespace, grouped by their spec.
    pub(super) fn with_anti_affinity<'a>(
        &'a self,
        namespace: &'a str,
    ) -> impl Iterator<Item = &'a Group> {
        let others = self.with_cross_namespace_terms.iter().map(AsRef::as_ref);
        let names = others.filter(move |it| *it != namespace).chain([namespace]);
        names.filter_map(|it| self.namespaces.get(it)).flat_map(|it| &it.with_anti_affinity.all)
    }
}
