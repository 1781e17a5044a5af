//! Which pods are on which nodes, indexed for the filters. A plan moves pods about in it.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    rc::Rc,
    sync::Arc,
};

use berth_core::model::selector::Selector;

use super::{
    device_usage::DeviceUsage,
    groups::{Group, NamespacePods},
    plugins::{dynamic_resources, volume_binding},
    topology::{DomainQuery, Domains, Topology},
};
use crate::snapshot::{Phase, PodInfo, PodTerm, Resources, Snapshot, SnapshotNode};

/// A node with its pods.
pub(crate) struct NodeInfo {
    pub(crate) index: usize,
    pub(crate) node: Arc<SnapshotNode>,
    pub(crate) pods: Vec<Arc<PodInfo>>,
    pub(crate) requested: Resources,
    /// The Pending pods that the scheduler keeps room for here.
    nominated: Vec<Arc<PodInfo>>,
}

impl NodeInfo {
    /// The nominated pods whose room `pod` may not take.
    pub(super) fn nominated_before<'a>(
        &'a self,
        pod: &'a PodInfo,
    ) -> impl Iterator<Item = &'a Arc<PodInfo>> {
        self.nominated.iter().filter(|it| it.priority() >= pod.priority() && !pod.is_same_as(it))
    }

    /// All the pods that `pod` must fit beside.
    pub(crate) fn pods_before<'a>(
        &'a self,
        pod: &'a PodInfo,
    ) -> impl Iterator<Item = &'a Arc<PodInfo>> {
        self.pods.iter().chain(self.nominated_before(pod))
    }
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
    pub(super) devices: DeviceUsage<'s>,
}

impl<'s> ClusterState<'s> {
    pub(crate) fn new(snapshot: &'s Snapshot) -> Self {
        let info = |(index, node): (usize, &Arc<SnapshotNode>)| NodeInfo {
            index,
            node: node.clone(),
            pods: Vec::new(),
            requested: Resources::default(),
            nominated: Vec::new(),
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
            devices: DeviceUsage::new(&snapshot.devices),
        };
        for pod in &snapshot.pods {
            if let Some(node) = state.nominated_node(pod) {
                node.nominated.push(pod.clone());
            }
            state.add(pod);
        }
        state
    }

    fn nominated_node(&mut self, pod: &PodInfo) -> Option<&mut NodeInfo> {
        let name = pod.nominated_node().filter(|_| pod.is_waiting())?;
        self.nodes.get_mut(*self.by_name.get(name)?)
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
        self.namespaces.entry(pod.namespace.clone()).or_default().insert(index, pod);
        self.devices.add(pod);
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
            namespace_pods.remove(pod);
        }
        self.devices.remove(pod);
    }

    /// Binds a pod to a node, with the volumes and the devices that it needs there.
    pub(crate) fn place(&mut self, pod: PodInfo, node: usize) {
        if let Some(nominated_node) = self.nominated_node(&pod) {
            nominated_node.nominated.retain(|it| !pod.is_same_as(it));
        }
        let node = &self.nodes[node];
        let volumes = volume_binding::volumes_taken(&pod, &node.node, self);
        let devices = dynamic_resources::allocation(&pod, node, self);
        let pod = Arc::new(PodInfo { node: Some(node.node.name().into()), ..pod });
        self.promised.extend(volumes);
        self.devices.assume(&pod, devices);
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
        self.placed.split_off(checkpoint.placed).iter().rev().for_each(|pod| self.remove(pod));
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

    /// The groups that a term of a pod in `own` selects.
    pub(super) fn groups_selected(&self, term: &PodTerm, own: &str) -> Vec<&Group> {
        let Some(selector) = &term.pods else { return Vec::new() };
        if term.is_within_own_namespace() {
            return self.groups_in(own, selector);
        }
        let reached =
            self.namespaces.iter().filter(|(name, _)| term.reaches(own, name, self.snapshot));
        reached.flat_map(|(_, pods)| pods.selected_by(selector)).collect()
    }

    /// The pods on nodes in a namespace that a selector matches, grouped by their labels.
    pub(super) fn groups_in(&self, namespace: &str, selector: &Selector) -> Vec<&Group> {
        self.namespaces.get(namespace).into_iter().flat_map(|it| it.selected_by(selector)).collect()
    }

    /// The pods whose required anti-affinity could select a pod, grouped by their spec.
    pub(super) fn opposed_to<'a>(&'a self, pod: &'a PodInfo) -> impl Iterator<Item = &'a Group> {
        let others = self.with_cross_namespace_terms.iter();
        let names = others.filter(|it| **it != pod.namespace).chain([&pod.namespace]);
        names.filter_map(|it| self.namespaces.get(it)).flat_map(|it| it.opposed_to(pod.labels()))
    }

    /// What the filters could not evaluate since this was last asked, and so let pass.
    pub(crate) fn take_undecided(&self) -> BTreeSet<String> {
        self.devices.undecided.take()
    }
}
