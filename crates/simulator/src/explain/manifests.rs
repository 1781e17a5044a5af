//! What only a manifest needs: whether all its replicas fit, and beside those of the others.

use std::{collections::HashMap, sync::Arc};

use berth_core::model::kind::{Kind, ObjectId};

use super::{
    Explainer, Explanation, Topic,
    headroom::{self, Limit, fill},
};
use crate::{
    apiserver::ApiServer,
    filters::ClusterState,
    snapshot::{PodInfo, QuotaLedger, Rollout, Snapshot, Workload},
};

/// How many of a manifest's replicas are tried.
const MAX_REPLICAS: usize = 5000;

impl<'s> Explainer<'s> {
    /// Applying a manifest replaces the `pods` that its workload has now.
    pub(super) fn manifest(
        &mut self,
        workload: &'s Workload,
        pods: &[&'s Arc<PodInfo>],
    ) -> Explanation {
        let (name, replicas) = (&workload.id.name, workload.replicas);
        let tried = replicas.min(MAX_REPLICAS);
        let more =
            if workload.id.kind == Kind::Pod || replicas > tried { 0 } else { self.most_headroom };
        let api_server = &self.api_server;
        let mut ledger = QuotaLedger::new(self.snapshot, &workload.id.namespace);
        let beside_old = |state: &mut ClusterState| {
            fill(workload, 0..1, state, &mut ledger.clone(), api_server).1
        };
        let stall = if workload.rollout == Rollout::Surging && !pods.is_empty() {
            self.state.without(&[], beside_old)
        } else {
            None
        };
        for pod in pods {
            ledger.release(pod);
            self.state.remove(pod);
        }
        let mut filled = ledger.clone();
        let (placed, limit) = self
            .state
            .without(&[], |state| fill(workload, 0..tried + more, state, &mut filled, api_server));
        let mut explanation = self.new_pod(workload, &[], &ledger);
        for pod in pods {
            self.state.add(pod);
        }
        self.not_checked
            .insert("whether the manifests are valid; kubectl apply --dry-run=server checks that");
        if explanation.has_problem || self.state.nodes().is_empty() {
            return explanation;
        }

        if let Some(limit) = limit.as_ref().filter(|_| placed < tried) {
            explanation.summary = format!(
                "Only {placed} of the {replicas} replicas of {name} would fit. The next one does not: {limit}."
            );
            explanation.has_problem = true;
            if let Limit::Quota(_) = limit
                && let Ok((next, _)) =
                    self.api_server.create(&self.snapshot.new_pod(workload, placed), None)
            {
                self.advise_on_quota(&mut explanation, workload, &next, &filled, replicas - placed);
            }
            return explanation;
        }
        if let Some(why) = stall {
            let message = format!(
                "A rollout would stall, as a new pod must start before an old one stops: {why}. Set maxUnavailable to 1."
            );
            explanation.note(Topic::Warning, message);
        }
        if replicas > tried {
            self.not_checked
                .insert(format!("the replicas of {name} beyond the first {MAX_REPLICAS}"));
        } else if replicas > 1 {
            explanation.note(Topic::Remark, format!("All {replicas} replicas fit together."));
        }
        if more > 0 {
            headroom::add_to(&mut explanation, placed - tried, limit.as_ref());
        }
        explanation
    }
}

/// The cluster as the manifests so far would leave it.
pub(super) struct Together<'s> {
    state: ClusterState<'s>,
    ledgers: HashMap<&'s str, QuotaLedger<'s>>,
}

fn proposed<'s>(id: &ObjectId, snapshot: &'s Snapshot) -> Option<&'s Workload> {
    snapshot.workloads.get(id).filter(|it| it.is_proposed && id.kind != Kind::DaemonSet)
}

impl<'s> Together<'s> {
    /// Without the pods that the manifests replace. Gives `None` unless there are several.
    pub(super) fn new<'a>(
        ids: impl Iterator<Item = &'a ObjectId>,
        snapshot: &'s Snapshot,
    ) -> Option<Self> {
        let all: Vec<_> = ids.filter_map(|id| proposed(id, snapshot)).collect();
        if all.len() < 2 {
            return None;
        }
        let mut together = Self { state: ClusterState::new(snapshot), ledgers: HashMap::new() };
        for Workload { id, .. } in all {
            let ledger = together
                .ledgers
                .entry(&id.namespace)
                .or_insert_with(|| QuotaLedger::new(snapshot, &id.namespace));
            for pod in snapshot.pods_of(id) {
                ledger.release(pod);
                together.state.remove(pod);
            }
        }
        Some(together)
    }

    /// Places a manifest that fits alone, and says so if it then does not.
    pub(super) fn add(&mut self, explanation: &mut Explanation, api_server: &ApiServer) {
        let Some(workload) =
            proposed(&explanation.id, self.state.snapshot).filter(|_| !explanation.has_problem)
        else {
            return;
        };
        let Some(ledger) = self.ledgers.get_mut(&*workload.id.namespace) else { return };
        let numbers = 0..workload.replicas.min(MAX_REPLICAS);
        if let (_, Some(why)) = fill(workload, numbers, &mut self.state, ledger, api_server)
            && !self.state.nodes().is_empty()
        {
            explanation.summary = format!(
                "{} would fit alone, but not after the manifests before it: {why}.",
                workload.id.name
            );
            explanation.has_problem = true;
        }
    }
}
