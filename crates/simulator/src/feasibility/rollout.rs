//! Whether a rollout's new pods can run beside its old ones.

use berth_core::{
    eviction::is_shareable,
    model::{node::HOSTNAME_LABEL, selector::Predicate},
};

use super::Feasibility;
use crate::snapshot::{OverQuota, QuotaLedger, Rollout};

/// Why a new pod cannot run beside the old ones of the same workload.
pub enum RolloutConflict {
    /// No two of them can be in one domain.
    Apart {
        /// What keeps them apart.
        cause: RolloutCause,
        /// The label whose every value has room for one of them.
        topology_key: String,
        /// How many values that is.
        room: DomainCount,
    },
    /// They mount a PersistentVolumeClaim that only one node, or only one pod, can have.
    Volume {
        /// Its name.
        claim: String,
        /// Whether it is one pod.
        is_for_one_pod: bool,
    },
    /// The nodes have too little of this resource for one more, even with no other pods.
    Resource(String),
    /// This ResourceQuota has room for the replicas, and not for one more.
    Quota(String),
}

/// What keeps a workload's pods apart.
#[derive(Clone, Copy)]
pub enum RolloutCause {
    /// They need this host port.
    Port(i32),
    /// Their own anti-affinity.
    AntiAffinity,
}

/// How many places there are for a workload's pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DomainCount {
    /// Each pod is tied to one, whatever the cluster has.
    One,
    /// The cluster has this many now.
    Seen(usize),
    /// No node is known.
    Unknown,
}

impl Feasibility<'_> {
    /// Why its rollout may find no room for the one more pod that it needs.
    pub fn rollout_conflicts(&self) -> Vec<RolloutConflict> {
        if self.workload.rollout != Rollout::Surging || self.replicas() == 0 {
            return Vec::new();
        }
        [self.kept_apart(), self.exclusive_claim(), self.full_nodes(), self.full_quota()]
            .into_iter()
            .flatten()
            .collect()
    }

    fn exclusive_claim(&self) -> Option<RolloutConflict> {
        let named = self.pod.volumes.iter().filter(|it| it.claim_name().is_some());
        let mut claims = named.filter_map(|it| self.snapshot.storage.claim(&self.pod, it));
        let claim = claims.find(|it| {
            !it.terms.access_modes.is_empty() && !is_shareable(&it.terms.access_modes)
        })?;
        let is_for_one_pod = claim.terms.access_modes.iter().any(|it| it == "ReadWriteOncePod");
        // Pods on one node can share a ReadWriteOnce volume.
        let is_on_one_node = self.is_in_one(HOSTNAME_LABEL) || self.open_nodes().count() == 1;
        (is_for_one_pod || !is_on_one_node)
            .then(|| RolloutConflict::Volume { claim: claim.name.clone(), is_for_one_pod })
    }

    fn full_nodes(&self) -> Option<RolloutConflict> {
        let capacities: Vec<_> =
            self.open_nodes().map(|it| self.capacity_of(it)).collect::<Option<_>>()?;
        let (largest, resource) = *capacities.iter().max()?;
        let is_full = if self.pod.is_daemon() {
            largest == 1
        } else {
            capacities.iter().map(|it| it.0).fold(0, usize::saturating_add) == self.replicas()
        };
        is_full.then(|| RolloutConflict::Resource(resource.to_string()))
    }

    fn full_quota(&self) -> Option<RolloutConflict> {
        const MOST_REPLICAS: usize = 1000;
        if self.pod.is_daemon() || self.replicas() > MOST_REPLICAS {
            return None;
        }
        let mut ledger = QuotaLedger::unused(self.snapshot, &self.pod.namespace);
        (0..self.replicas()).try_for_each(|_| ledger.admit(&self.pod)).ok()?;
        match ledger.admit(&self.pod) {
            Err(OverQuota::Exceeded { quota, .. }) => Some(RolloutConflict::Quota(quota)),
            _ => None,
        }
    }

    /// Whether each pod is tied to one value of a label.
    fn is_in_one(&self, key: &str) -> bool {
        let listed =
            self.pod.spec.nodes.labels.iter().find(|it| it.key == key || it.key == HOSTNAME_LABEL);
        self.pod.is_pinned()
            || self.pod.is_daemon()
            || listed.is_some_and(|it| matches!(it.predicate, Predicate::In(_)))
    }

    fn kept_apart(&self) -> Option<RolloutConflict> {
        // The next version differs at least in the label that its controller adds.
        let successor = self.snapshot.new_pod(&self.workload, 0);
        let affinity = self.spec().affinity.as_ref();
        let written = affinity.and_then(|it| it.pod_anti_affinity.as_ref()?.required.as_ref());
        let mut terms = written.into_iter().flatten().zip(&self.pod.spec.anti_affinity);
        let repels = terms.find(|(written, term)| {
            let is_per_version =
                written.match_label_keys.iter().flatten().any(|it| it.ends_with("-hash"));
            !is_per_version && term.selects(&self.pod.namespace, &successor, self.snapshot)
        });
        let (cause, key) = match (repels, self.pod.spec.ports.first()) {
            (Some((_, term)), _) => (RolloutCause::AntiAffinity, term.topology_key.as_str()),
            (None, Some(port)) => (RolloutCause::Port(port.number), HOSTNAME_LABEL),
            (None, None) => return None,
        };
        let room = match self.domains(key) {
            _ if self.is_in_one(key) => DomainCount::One,
            Some(domains) if domains.open > self.replicas() => return None,
            Some(domains) if domains.open > 0 => DomainCount::Seen(domains.open),
            _ => DomainCount::Unknown,
        };
        Some(RolloutConflict::Apart { cause, topology_key: key.to_owned(), room })
    }
}
