//! Which pods are on which nodes, indexed for the filters. A plan moves pods about in it.

use std::{
    cell::RefCell,
    collections::{BTreeMap, HashMap},
    rc::Rc,
    sync::Arc,
};

use super::filters::volume_binding;
use crate::snapshot::{Node, Phase, Pod, Resources, Snapshot};

/// A node with its pods.
pub(crate) struct NodeInfo {
    pub(crate) index: usize,
    pub(crate) node: Arc<Node>,
    pub(crate) pods: Vec<Arc<Pod>>,
    pub(crate) requested: Resources,
}

/// Pods in one namespace that are alike, so that a selector need be tried on only one.
pub(super) struct Group {
    pub(super) sample: Arc<Pod>,
    /// Each with the index of its node.
    pub(super) members: Vec<(usize, Arc<Pod>)>,
}

#[derive(Default)]
struct Groups {
    /// By the address of what the members share.
    index: HashMap<usize, usize>,
    all: Vec<Group>,
}

impl Groups {
    fn insert(&mut self, key: usize, node: usize, pod: &Arc<Pod>) {
        let index = *self.index.entry(key).or_insert(self.all.len());
        if index == self.all.len() {
            self.all.push(Group { sample: pod.clone(), members: Vec::new() });
        }
        self.all[index].members.push((node, pod.clone()));
    }

    fn remove(&mut self, key: usize, pod: &Arc<Pod>) {
        if let Some(&index) = self.index.get(&key) {
            self.all[index].members.retain(|(_, it)| !Arc::ptr_eq(it, pod));
        }
    }
}

#[derive(Default)]
struct Tenants {
    by_labels: Groups,
    /// Those with required anti-affinity, by spec.
    repelling: Groups,
}

/// The nodes' values for one topology key, numbered.
pub(super) struct Domains {
    pub(super) of_node: Vec<Option<usize>>,
    pub(super) count: usize,
}

pub(crate) struct State<'s> {
    pub(crate) snapshot: &'s Snapshot,
    nodes: Vec<NodeInfo>,
    by_name: HashMap<&'s str, usize>,
    namespaces: BTreeMap<Arc<str>, Tenants>,
    domains: RefCell<HashMap<String, Rc<Domains>>>,
    /// The volumes that placed pods have been promised, with the claim that each is for.
    pub(super) promised: HashMap<&'s str, String>,
    placed: Vec<Arc<Pod>>,
    pub(super) lowest_priority: i32,
    pub(super) has_nominations: bool,
}

impl<'s> State<'s> {
    pub(crate) fn new(snapshot: &'s Snapshot) -> Self {
        let info = |(index, node): (usize, &Arc<Node>)| NodeInfo {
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
            domains: RefCell::default(),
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

    pub(crate) fn node_of(&self, pod: &Pod) -> Option<&NodeInfo> {
        self.node(pod.node.as_ref()?)
    }

    /// Where a search for nodes starts, so that successive pods see different ones.
    pub(super) fn next_to_try(&self) -> usize {
        (self.placed.len() * super::SAMPLE).checked_rem(self.nodes.len()).unwrap_or(0)
    }

    /// Puts a pod on its node. One that has none, or has finished, holds nothing.
    pub(crate) fn add(&mut self, pod: &Arc<Pod>) {
        let Some(index) = self.node_of(pod).map(|it| it.index) else { return };
        if pod.phase == Phase::Finished {
            return;
        }
        let node = &mut self.nodes[index];
        node.pods.push(pod.clone());
        node.requested.add(pod.holds());
        self.lowest_priority = self.lowest_priority.min(pod.priority());
        let tenants = self.namespaces.entry(pod.namespace.clone()).or_default();
        tenants.by_labels.insert(Arc::as_ptr(&pod.metadata).addr(), index, pod);
        if !pod.spec.anti_affinity.is_empty() {
            tenants.repelling.insert(Arc::as_ptr(&pod.spec).addr(), index, pod);
        }
    }

    pub(crate) fn holds(&self, pod: &Arc<Pod>) -> bool {
        self.node_of(pod).is_some_and(|node| node.pods.iter().any(|it| Arc::ptr_eq(it, pod)))
    }

    /// Takes a pod off its node, if it is on one.
    pub(crate) fn remove(&mut self, pod: &Arc<Pod>) {
        let Some(index) = self.node_of(pod).map(|it| it.index) else { return };
        let node = &mut self.nodes[index];
        let Some(position) = node.pods.iter().position(|it| Arc::ptr_eq(it, pod)) else { return };
        node.pods.remove(position);
        node.requested.subtract(pod.holds());
        if let Some(tenants) = self.namespaces.get_mut(&pod.namespace) {
            tenants.by_labels.remove(Arc::as_ptr(&pod.metadata).addr(), pod);
            tenants.repelling.remove(Arc::as_ptr(&pod.spec).addr(), pod);
        }
    }

    /// Binds a pod to a node, with the volumes that it needs there.
    pub(crate) fn place(&mut self, pod: Pod, node: usize) {
        let node = &self.nodes[node].node;
        let volumes = volume_binding::volumes_taken(&pod, node, self);
        let pod = Arc::new(Pod { node: Some(node.name().into()), ..pod });
        self.promised.extend(volumes);
        self.add(&pod);
        self.placed.push(pod);
    }

    /// Judges the cluster without some pods, and forgets whatever `judge` places.
    pub(crate) fn without<T>(
        &mut self,
        pods: &[&Arc<Pod>],
        judge: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let (placed, promised) = (self.placed.len(), self.promised.clone());
        for pod in pods {
            self.remove(pod);
        }
        let verdict = judge(self);
        self.placed.split_off(placed).iter().for_each(|pod| self.remove(pod));
        self.promised = promised;
        for pod in pods {
            self.add(pod);
        }
        verdict
    }

    /// Changes a node's taints or labels, and gives the node as it was.
    pub(crate) fn replace_node(&mut self, index: usize, node: Arc<Node>) -> Arc<Node> {
        let place = &mut self.nodes[index].node;
        if place.marks.labels() != node.marks.labels() {
            self.domains.get_mut().clear();
        }
        std::mem::replace(place, node)
    }

    pub(super) fn domains(&self, key: &str) -> Rc<Domains> {
        let number = || {
            let mut ids = HashMap::new();
            let id = |node| {
                let next = ids.len();
                Some(*ids.entry(Node::label(node, key)?).or_insert(next))
            };
            let of_node = self.nodes.iter().map(|it| &*it.node).map(id).collect();
            Rc::new(Domains { of_node, count: ids.len() })
        };
        self.domains.borrow_mut().entry(key.to_owned()).or_insert_with(number).clone()
    }

    pub(super) fn namespaces(&self) -> impl Iterator<Item = &str> {
        self.namespaces.keys().map(AsRef::as_ref)
    }

    /// The pods on nodes in a namespace, grouped by their labels.
    pub(super) fn groups_in(&self, namespace: &str) -> &[Group] {
        self.namespaces.get(namespace).map_or(&[], |it| &it.by_labels.all)
    }

    /// The pods on nodes that have required anti-affinity, grouped by their spec.
    pub(super) fn repelling(&self) -> impl Iterator<Item = &Group> {
        self.namespaces.values().flat_map(|it| &it.repelling.all)
    }
}
