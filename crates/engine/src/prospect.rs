//! What would become of a manifest's pods, as far as that can be told from part of a cluster.
//!
//! [`explain`](crate::explain) needs every node and pod. This makes do with whatever is known, down
//! to nothing at all, and reports only what more knowledge would not overturn.

use std::collections::{BTreeMap, BTreeSet};

use berth_api::cluster::Schedulable;
use k8s_openapi::api::core::v1::Toleration;

use crate::{
    creation::Admitter,
    finding::{Refusal, Unusable},
    node::Mark,
    pod::PodSpec,
    pool::Rules,
    selector::{Labels, Requirement, Selector, Test},
    snapshot::{Kind, LoadError, Node, Pod, Rollout, Snapshot, Workload, storage::ClaimState},
    words::list,
};

/// The label that sets each node apart.
pub const HOSTNAME_LABEL: &str = "kubernetes.io/hostname";

/// What is known of the cluster that some manifests are for.
pub struct Prospects<'s> {
    snapshot: &'s Snapshot,
    admitter: Admitter<'s>,
    /// The taints of its nodes and its pools.
    pub taints: BTreeSet<Mark>,
}

/// One pod's or workload's prospect.
pub struct Prospect<'s> {
    snapshot: &'s Snapshot,
    workload: Workload,
    /// As it would be created, or else as it is written.
    pod: Pod,
    /// What admission would do.
    pub entry: Entry,
}

/// What admission would do with a pod.
#[derive(Debug, PartialEq, Eq)]
pub enum Entry {
    /// Let it in, with any profiles applied.
    Admitted,
    /// Refuse it, for this reason.
    Refused(String),
    /// It depends on this, which is not known.
    Unknown(&'static str),
}

/// What keeps a pod off every node that it selects.
pub struct Barrier {
    /// The taints that it would have to tolerate to reach the nearest of them.
    pub taints: Vec<Mark>,
    /// The pool that has them, or `None` if they were seen on nodes.
    pub pool: Option<String>,
}

/// Why a new pod cannot run beside an old one of the same workload.
pub struct Rivalry {
    /// The port that both need, or `None` if it is their anti-affinity.
    pub port: Option<i32>,
    /// The label whose every value has room for one of them.
    pub topology_key: String,
    /// How many values that is.
    pub room: Room,
}

/// How many places there are for a workload's pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Room {
    /// Each pod is tied to one, whatever the cluster has.
    One,
    /// The cluster has this many now.
    Seen(usize),
    /// No node is known.
    Unknown,
}

/// How a pod's nodes fall into the domains of one label.
pub struct Domains {
    /// How many have a node that it can use.
    pub open: usize,
    /// Each of the others, with a taint that closes it.
    pub closed: BTreeMap<String, Mark>,
}

impl<'s> Prospects<'s> {
    /// Prepares to judge manifests against a snapshot, which may be empty.
    pub fn new(snapshot: &'s Snapshot) -> Self {
        let pools = snapshot.policies.pools.values().filter_map(|it| it.usable());
        let on_nodes = snapshot.nodes().flat_map(crate::node::Node::taints);
        let taints = pools.flat_map(Rules::taints).cloned().chain(on_nodes).collect();
        Self { snapshot, admitter: Admitter::new(snapshot, snapshot.policies.clone()), taints }
    }

    /// Reads the manifest of a pod or a workload, which names its namespace.
    pub fn of(&self, kind: Kind, json: &[u8]) -> Result<Prospect<'s>, LoadError> {
        let workload =
            Workload::proposed(kind, json).map_err(|it| LoadError::new(Some(kind), &it))?;
        let template = &workload.template;
        let (pod, entry) = match (self.unknown(template), self.admitter.create(template, None)) {
            (Some(what), _) => (template.clone(), Entry::Unknown(what)),
            (None, Ok((pod, _))) => (pod, Entry::Admitted),
            (None, Err(refused)) => (template.clone(), Entry::Refused(refused.to_string())),
        };
        Ok(Prospect { snapshot: self.snapshot, workload, pod, entry })
    }

    fn unknown(&self, pod: &Pod) -> Option<&'static str> {
        let (namespace, lacks) =
            (self.snapshot.namespace(&pod.namespace), |kind| !self.snapshot.knows(kind));
        let selection = self.admitter.catalog.select(&pod.projection(), namespace, pod.binding());
        let refusals = || selection.refusal.iter().chain(&selection.blocked);
        let lacks_profile =
            |it: &Refusal| matches!(it, Refusal::Profile { why: Unusable::Missing, .. });
        let lacks_pool = |it: &Refusal| matches!(it, Refusal::Pool { why: Unusable::Missing, .. });
        if !selection.undecided.is_empty() {
            Some("their namespace's labels")
        } else if lacks(Kind::PlacementProfile) && refusals().any(lacks_profile) {
            Some("a profile that they name")
        } else if lacks(Kind::PlacementPool) && refusals().any(lacks_pool) {
            Some("a pool that their profile names")
        } else {
            None
        }
    }
}

impl Prospect<'_> {
    /// The pod's spec, with what admission adds.
    pub fn spec(&self) -> &PodSpec {
        self.pod.placement()
    }

    /// The pod's labels.
    pub fn labels(&self) -> &Labels {
        self.pod.labels()
    }

    /// How many pods the workload wants.
    pub fn replicas(&self) -> usize {
        self.workload.replicas
    }

    /// The tolerations that count. A DaemonSet goes by its template alone.
    pub fn tolerations(&self) -> &[Toleration] {
        if self.pod.is_daemon() { &self.workload.template } else { &self.pod }.tolerations()
    }

    /// Whether it asks for particular nodes, and not only for the usual system or processor.
    pub fn selects_nodes(&self) -> bool {
        let is_usual = |it: &Requirement| {
            [("/os", "linux"), ("/arch", "amd64")]
                .iter()
                .any(|(key, usual)| it.key.ends_with(key) && it.test.passes(Some(usual)))
        };
        self.pod.spec.nodes.requirements().any(|it| !it.test.passes(None) && !is_usual(it))
    }

    /// Whether it requests a resource that only some nodes have, such as a GPU.
    pub fn needs_device(&self) -> bool {
        let containers =
            self.spec().containers.iter().flatten().filter_map(|it| it.resources.as_ref());
        let mut names = containers.flat_map(|it| it.requests.iter().chain(&it.limits).flatten());
        names.any(|(name, _)| name.contains('/'))
    }

    /// Whether a taint would keep the pod away, whatever else the cluster does.
    fn is_barred_by(&self, taint: &Mark) -> bool {
        let schedulable = self.snapshot.policies.cluster.as_ref().and_then(|it| it.schedulable);
        let is_lifted = taint.is_control_plane() && schedulable == Some(Schedulable::Always);
        // The API server may add a toleration for each device that a pod requests.
        let is_granted = self.pod.spec.written.containers_ask_for(&taint.key);
        !(taint.is_lifecycle()
            || is_lifted
            || is_granted
            || taint.is_tolerated_by(self.tolerations()))
    }

    fn barring<'a>(&self, taints: impl IntoIterator<Item = &'a Mark>) -> Vec<Mark> {
        taints.into_iter().filter(|it| self.is_barred_by(it)).cloned().collect()
    }

    fn selected_nodes(&self) -> impl Iterator<Item = &Node> {
        self.snapshot.nodes.values().map(|it| &**it).filter(|it| self.pod.spec.nodes.matches(it))
    }

    /// What keeps it off all the nodes that it selects, if anything does.
    pub fn barrier(&self) -> Option<Barrier> {
        // A RuntimeClass can bring tolerations.
        let class = self.spec().runtime_class_name.as_ref();
        let is_known = class.is_none_or(|it| self.snapshot.runtime_classes.contains_key(it));
        if self.entry != Entry::Admitted
            || !is_known
            || self.pod.is_pinned()
            || !self.selects_nodes()
        {
            return None;
        }
        self.pool_barrier().or_else(|| {
            let taints =
                self.selected_nodes().map(|it| self.barring(&it.barriers)).min_by_key(Vec::len)?;
            (!taints.is_empty()).then_some(Barrier { taints, pool: None })
        })
    }

    fn pool_barrier(&self) -> Option<Barrier> {
        let pools =
            self.snapshot.policies.pools.values().filter_map(|it| Some((&it.name, it.usable()?)));
        let keys = self
            .spec()
            .node_selector
            .iter()
            .flatten()
            .map(|(key, _)| key.as_str())
            .collect::<BTreeSet<_>>();
        let barrier = |nodes: Selector| {
            let barred = |(name, pool): (&String, &Rules)| {
                let taints = self.barring(pool.barriers());
                (!taints.is_empty()).then(|| Barrier { taints, pool: Some(name.clone()) })
            };
            // Several pools may give the same label, and then one that is open will do.
            let gives = |pool: &Rules| {
                pool.labels()
                    .into_iter()
                    .any(|it| nodes.implies(&Selector::from_labels(&[it].into())))
            };
            let by_label = || {
                pools
                    .clone()
                    .filter(|(_, it)| gives(it))
                    .map(barred)
                    .collect::<Option<Vec<_>>>()?
                    .pop()
            };
            let by_selector =
                pools.clone().filter(|(_, it)| nodes.implies(&it.selector)).find_map(barred);
            by_selector.or_else(|| by_label().filter(|_| self.snapshot.nodes.is_empty()))
        };
        self.spec()
            .eligible_nodes(&keys)
            .map(barrier)
            .collect::<Option<Vec<_>>>()?
            .into_iter()
            .next()
    }

    /// Its claims that have no volume yet, each with whether its class waits for a scheduled pod.
    pub fn unbound_claims(&self) -> impl Iterator<Item = (&str, Option<bool>)> {
        let storage = &self.snapshot.storage;
        self.pod.volumes.iter().filter_map(move |volume| {
            let Some(claim) = storage.claim(&self.pod, volume) else {
                return volume.claim_name().map(|name| (name, None));
            };
            let is_settled = claim.state == ClaimState::Bound
                || claim.volume.is_some()
                || claim.selected_node.is_some()
                || claim.class.as_deref() == Some("");
            (!is_settled)
                .then(|| (claim.name.as_str(), storage.class_of(claim).map(|it| it.waits_for_pod)))
        })
    }

    /// How the nodes that it selects fall into domains, if any node is known.
    pub fn domains(&self, key: &str) -> Option<Domains> {
        self.selected_nodes().next()?;
        let (mut open, mut closed) = (BTreeSet::new(), BTreeMap::new());
        for node in self.selected_nodes() {
            let Some(value) = node.label(key) else { continue };
            match node.barriers.iter().find(|it| self.is_barred_by(it)) {
                Some(taint) => closed.extend([(value.to_owned(), taint.clone())]),
                None => open.extend([value]),
            }
        }
        closed.retain(|value, _| !open.contains(value.as_str()));
        Some(Domains { open: open.len(), closed })
    }

    /// Why its rollout needs room for one more pod, if it does.
    pub fn rivalry(&self) -> Option<Rivalry> {
        if self.workload.rollout != Rollout::Surging || self.replicas() == 0 {
            return None;
        }
        // The next version differs at least in the label that its controller adds.
        let successor = self.snapshot.new_pod(&self.workload, 0);
        let written = self
            .spec()
            .affinity
            .as_ref()
            .and_then(|it| it.pod_anti_affinity.as_ref()?.required.as_ref());
        let repels = written.into_iter().flatten().zip(&self.pod.spec.anti_affinity).find(
            |(written, term)| {
                let is_per_version =
                    written.match_label_keys.iter().flatten().any(|it| it.ends_with("-hash"));
                !is_per_version && term.selects(&self.pod.namespace, &successor, self.snapshot)
            },
        );
        let (port, key) = match (repels, self.pod.spec.ports.first()) {
            (Some((_, term)), _) => (None, term.topology_key.as_str()),
            (None, Some(port)) => (Some(port.number), HOSTNAME_LABEL),
            (None, None) => return None,
        };
        let listed =
            self.pod.spec.nodes.labels.iter().find(|it| it.key == key || it.key == HOSTNAME_LABEL);
        let is_on_one = self.pod.is_pinned()
            || self.pod.is_daemon()
            || listed.is_some_and(|it| matches!(it.test, Test::In(_)));
        let seen = self
            .domains(key)
            .filter(|it| it.open > 0)
            .map_or(Room::Unknown, |it| Room::Seen(it.open));
        let room = if is_on_one { Room::One } else { seen };
        Some(Rivalry { port, topology_key: key.to_owned(), room })
    }
}

impl std::fmt::Display for Barrier {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let taints = list(&self.taints, 3);
        match &self.pool {
            Some(pool) => {
                write!(f, "it selects the nodes of pool {pool}, but does not tolerate {taints}")
            }
            None => {
                write!(f, "every node that it selects is tainted, and the nearest has {taints}")
            }
        }
    }
}
