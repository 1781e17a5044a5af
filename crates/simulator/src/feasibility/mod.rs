//! What would become of a manifest's pods, as far as that can be told from part of a cluster.
//!
//! [`explain`](crate::explain) needs every node and pod. This makes do with whatever is known, down
//! to nothing at all, and reports only what more knowledge would not overturn.

mod nodes;
mod rollout;
mod taints;

use std::collections::BTreeSet;

use berth_core::{
    admission::outcome::{Refusal, Unusable},
    model::{
        field_path::FieldPath,
        kind::Kind,
        pod::PodSpec,
        selector::{Labels, Requirement},
        taint::Taint,
    },
    policy::pool::PoolRules,
};
use k8s_openapi::api::core::v1::Toleration;

use crate::{
    apiserver::ApiServer,
    snapshot::{LoadError, PodInfo, Snapshot, Workload, storage::ClaimState},
};

pub use nodes::NoNode;
pub use rollout::{DomainCount, RolloutCause, RolloutConflict};
pub use taints::{BlockingTaints, Domains};

/// What is known of the cluster that some manifests are for.
pub struct KnownCluster<'s> {
    snapshot: &'s Snapshot,
    api_server: ApiServer<'s>,
    /// The taints of its nodes and its pools.
    pub taints: BTreeSet<Taint>,
}

/// Where one pod, or one workload's pods, could run.
pub struct Feasibility<'s> {
    snapshot: &'s Snapshot,
    workload: Workload,
    /// As it would be created, or else as it is written.
    pod: PodInfo,
    /// What admission would do.
    pub entry: AdmissionOutcome,
}

/// What admission would do with a pod.
#[derive(Debug, PartialEq, Eq)]
pub enum AdmissionOutcome {
    /// Let it in, with any profiles applied.
    Admitted,
    /// Refuse it, for this reason.
    Refused(String),
    /// It depends on this, which is not known.
    Unknown(&'static str),
}

impl<'s> KnownCluster<'s> {
    /// Prepares to check manifests against a snapshot, which may be empty.
    pub fn new(snapshot: &'s Snapshot) -> Self {
        let pools = snapshot.policies.pools.values().filter_map(|it| it.usable());
        let on_nodes = snapshot.nodes().flat_map(berth_core::model::node::Node::taints);
        let taints = pools.flat_map(PoolRules::taints).cloned().chain(on_nodes).collect();
        Self { snapshot, api_server: ApiServer::current(snapshot), taints }
    }

    /// Reads the manifest of a pod or a workload, which names its namespace. One of a custom kind
    /// may have several templates.
    pub fn of(&self, kind: Kind, json: &[u8]) -> Result<Vec<Feasibility<'s>>, LoadError> {
        let all = Workload::proposed(kind, json).map_err(|it| LoadError::new(Some(kind), &it))?;
        self.api_server.forget_templates();
        Ok(all.into_iter().map(|it| self.admit(it)).collect())
    }

    fn admit(&self, workload: Workload) -> Feasibility<'s> {
        let template = &workload.template;
        let (pod, entry) = match (self.unknown(template), self.api_server.create(template, None)) {
            (Some(what), _) => (template.clone(), AdmissionOutcome::Unknown(what)),
            (None, Ok((pod, _))) => (pod, AdmissionOutcome::Admitted),
            (None, Err(refused)) => {
                (template.clone(), AdmissionOutcome::Refused(refused.to_string()))
            }
        };
        Feasibility { snapshot: self.snapshot, workload, pod, entry }
    }

    fn unknown(&self, pod: &PodInfo) -> Option<&'static str> {
        let namespace = self.snapshot.namespace(&pod.namespace);
        let lacks = |kind| !self.snapshot.knows(kind);
        let selection =
            self.api_server.catalog.select(&pod.projection(), namespace, pod.placement_mode());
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

impl Feasibility<'_> {
    /// The pod's spec, with what admission adds.
    pub fn spec(&self) -> &PodSpec {
        self.pod.placement()
    }

    /// Where the manifest has the pod's template.
    pub fn template_path(&self) -> FieldPath {
        self.workload.id.template_path()
    }

    /// Whether admission gives it any profile.
    pub fn has_profiles(&self) -> bool {
        self.pod.applied_profiles().next().is_some()
    }

    /// The pod's labels.
    pub fn labels(&self) -> &Labels {
        self.pod.labels()
    }

    /// How many pods the workload wants.
    pub fn replicas(&self) -> usize {
        self.workload.replicas
    }

    /// A Service of type LoadBalancer that would go on sending requests to the pod after its SIGTERM.
    pub fn undrained_load_balancer(&self) -> Option<&str> {
        self.snapshot.undrained_load_balancer(&self.pod)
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
                .any(|(key, usual)| it.key.ends_with(key) && it.predicate.passes(Some(usual)))
        };
        self.pod.spec.nodes.requirements().any(|it| !it.predicate.passes(None) && !is_usual(it))
    }

    /// Whether it requests a resource that only some nodes have, such as a GPU.
    pub fn needs_device(&self) -> bool {
        let containers =
            self.spec().containers.iter().flatten().filter_map(|it| it.resources.as_ref());
        let mut names = containers.flat_map(|it| it.requests.iter().chain(&it.limits).flatten());
        names.any(|(name, _)| name.contains('/'))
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
}
