//! What Berth knows of the autoscalers and the cloud providers that add nodes.

use berth_core::model::{
    selector::{Requirement, Selector},
    taint::Taint,
};

use crate::snapshot::{NodePool, NodeRule, PodInfo, Resource, Resources, Snapshot};

/// The labels that name a node's pool.
const POOL_LABELS: [&str; 14] = [
    NodePool::LABEL,
    "eks.amazonaws.com/nodegroup",
    "alpha.eksctl.io/nodegroup-name",
    "cloud.google.com/gke-nodepool",
    "cloud.google.com/compute-class",
    "kubernetes.azure.com/agentpool",
    "agentpool",
    "doks.digitalocean.com/node-pool",
    "kops.k8s.io/instancegroup",
    "k8s.scaleway.com/pool-name",
    "lke.linode.com/pool-id",
    "ibm-cloud.kubernetes.io/worker-pool-name",
    "worker.gardener.cloud/pool",
    "hcloud/node-group",
];

/// The domains of the labels that a provider, or a tool that inspects the machine, sets.
const PROVIDER_DOMAINS: [&str; 18] = [
    "amazonaws.com",
    "k8s.aws",
    "aws.com",
    "eksctl.io",
    "google.com",
    "gke.io",
    "azure.com",
    "karpenter.sh",
    "digitalocean.com",
    "scaleway.com",
    "linode.com",
    "oraclecloud.com",
    "gardener.cloud",
    "hetzner.cloud",
    "openshift.io",
    "nvidia.com",
    "k8s.io",
    "x-k8s.io",
];

/// The labels that Karpenter can give a node though its pool does not mention them.
const WELL_KNOWN_LABELS: [&str; 4] = [
    "kubernetes.io/arch",
    "kubernetes.io/os",
    "node.kubernetes.io/instance-type",
    "node.kubernetes.io/windows-build",
];

pub(crate) fn is_pool_label(key: &str) -> bool {
    POOL_LABELS.contains(&key)
}

/// Whether a label says what a node is or where it comes from, and so is not for a user to add.
pub(crate) fn is_provided(key: &str, snapshot: &Snapshot) -> bool {
    let domain = key.split_once('/').map_or("", |it| it.0);
    let is_within = |it: &&str| {
        domain.strip_suffix(it).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
    };
    is_pool_label(key)
        || PROVIDER_DOMAINS.iter().any(is_within)
        || snapshot.node_pools.values().any(|it| it.defines(key))
}

/// Whether a cluster's nodes come from pools, some of which may be empty now.
pub(crate) fn may_add_nodes(snapshot: &Snapshot) -> bool {
    !snapshot.node_pools.is_empty()
        || snapshot
            .nodes()
            .any(|node| POOL_LABELS.iter().any(|key| node.labels().contains_key(*key)))
}

/// What keeps a NodePool from adding a node for a pod.
pub(crate) enum Mismatch<'a> {
    Taint(&'a Taint),
    /// The pod needs this.
    Requirement(&'a Requirement),
    /// Its nodes have as much of this as they may.
    Limit(&'a str),
    /// With this reason.
    NotReady(&'a str),
    /// Anti-affinity or spread rules out each value of this label that its nodes can have.
    NoDomain(&'a str),
}

/// All that keeps a NodePool from adding a node for a pod, as far as that can be told without
/// knowing its provider's instance types.
pub(crate) fn mismatches<'a>(
    pool: &'a NodePool,
    pod: &'a PodInfo,
    snapshot: &'a Snapshot,
) -> Vec<Mismatch<'a>> {
    let conflicts = |wanted: &&Requirement| {
        let key = wanted.key.as_str();
        if pool.defines(key) {
            let both: Selector = pool
                .labels
                .requirements()
                .filter(|it| it.key == key)
                .chain([*wanted])
                .cloned()
                .collect();
            return !both.is_satisfiable();
        }
        let is_known = WELL_KNOWN_LABELS.contains(&key)
            || key.starts_with("karpenter.")
            || key.starts_with("topology.");
        !is_known && !wanted.predicate.passes(None)
    };
    let unmet_of = |rule: &'a NodeRule| {
        let terms = rule
            .terms
            .iter()
            .flatten()
            .map(|term| term.iter().filter(conflicts).collect::<Vec<_>>());
        rule.labels.iter().filter(conflicts).chain(terms.min_by_key(Vec::len).into_iter().flatten())
    };
    let volumes = snapshot.storage.claims_of(pod).filter_map(|it| snapshot.storage.volume_of(it));
    let unmet =
        std::iter::once(&pod.spec.nodes).chain(volumes.map(|it| &it.nodes)).flat_map(unmet_of);
    let taints = pool.taints.iter().filter(|it| !it.is_tolerated_by(pod.tolerations()));
    let limits = Resources::of(Some(&pool.limits));
    let reached = pool.limits.keys().filter(|name| {
        let resource = Resource::named(name);
        pool.resources.get(&resource).saturating_add(pod.spec.requests.get(&resource).max(1))
            > limits.get(&resource)
            && (pod.spec.requests.get(&resource) > 0 || !name.contains('/'))
    });
    unmet
        .map(Mismatch::Requirement)
        .chain(taints.map(Mismatch::Taint))
        .chain(reached.map(|it| Mismatch::Limit(it)))
        .chain(pool.not_ready.as_deref().map(Mismatch::NotReady))
        .collect()
}
