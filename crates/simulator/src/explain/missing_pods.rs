//! A workload whose controller cannot create the pods that it wants.

use std::sync::Arc;

use berth_core::model::kind::Kind;

use super::{Explainer, Explanation, Topic, reported, starting};
use crate::snapshot::{Phase, PodInfo, QuotaLedger, Rollout, Workload};

impl<'s> Explainer<'s> {
    fn lacks_pods(&self, workload: &Workload) -> bool {
        workload.id.kind != Kind::CronJob
            && self.snapshot.pods_of(&workload.id).len() < workload.replicas
    }

    /// Whether something keeps a workload from getting the pods that it lacks.
    pub(super) fn lacks_pods_for_a_reason(&self, workload: &'s Workload) -> bool {
        let (snapshot, id) = (self.snapshot, &workload.id);
        let is_over_quota = || {
            let next = self
                .api_server
                .create(&snapshot.new_pod(workload, snapshot.pods_of(id).len()), None);
            next.is_ok_and(|(pod, _)| {
                QuotaLedger::new(snapshot, &id.namespace).admit(&pod).is_err()
            })
        };
        reported::refusal(workload, snapshot).is_some()
            || self.stranded_pod(workload).is_some()
            || snapshot.has_quota(&id.namespace) && self.lacks_pods(workload) && is_over_quota()
    }

    /// A deleted pod that its controller waits for, with its node, which is down and so never ends it.
    fn stranded_pod(&self, workload: &'s Workload) -> Option<(&'s Arc<PodInfo>, &'s str)> {
        let snapshot = self.snapshot;
        let waits = workload.id.kind == Kind::StatefulSet
            || workload.rollout == Rollout::Recreate && workload.is_rolling_out;
        if !waits || !self.lacks_pods(workload) {
            return None;
        }
        let deleted = snapshot.siblings(&workload.template).iter().filter(|it| it.is_terminating());
        let mut on_nodes = deleted.filter_map(|pod| Some((pod, pod.node.as_deref()?)));
        on_nodes.find(|(_, node)| snapshot.nodes.get(*node).is_some_and(|it| starting::is_down(it)))
    }

    /// One of its pods that a kubelet has failed, with the kubelet's words.
    fn failed_pod(&self, workload: &Workload) -> Option<(&'s Arc<PodInfo>, &'s str)> {
        let snapshot = self.snapshot;
        let finished = snapshot
            .pods_in(&workload.id.namespace)
            .iter()
            .filter(|it| it.phase == Phase::Finished);
        let mut own = finished
            .filter(|it| snapshot.top_workload(it).is_some_and(|top| top.id == workload.id));
        own.find_map(|pod| Some((pod, pod.report.as_ref()?.failure.as_deref()?)))
    }

    /// Leads with the controller's own report, if pods are missing because they were refused.
    pub(super) fn show_refusal(
        &mut self,
        explanation: &mut Explanation,
        workload: &'s Workload,
        pods: usize,
    ) {
        let snapshot = self.snapshot;
        if workload.is_proposed {
            return;
        }
        if let Some(message) = reported::refusal(workload, snapshot) {
            let refused = Explanation::refused(&workload.id, message.trim_end_matches('.'));
            if !explanation.has_advice()
                && let Ok((pod, _)) =
                    self.api_server.create(&snapshot.new_pod(workload, pods), None)
            {
                let ledger = QuotaLedger::new(snapshot, &workload.id.namespace);
                self.advise_on_quota(
                    explanation,
                    workload,
                    &pod,
                    &ledger,
                    workload.replicas.saturating_sub(pods),
                );
            }
            (explanation.summary, explanation.has_problem) = (refused.summary, true);
        } else if let Some((pod, node)) = self.stranded_pod(workload) {
            explanation.summary = format!(
                "{} cannot replace {pod} until that has terminated, and its node {node} is down.",
                workload.id.name
            );
            explanation.has_problem = true;
            explanation.fixes.insert(
                0,
                starting::out_of_service(node).with_outcome("The pod is then replaced."),
            );
        } else if pods < workload.replicas
            && !explanation.has_problem
            && let Some((pod, why)) = self.failed_pod(workload)
        {
            explanation.summary = format!(
                "{} has {pods} of its {} pods, and {pod} has failed. Its status says: {}",
                workload.id.name,
                workload.replicas,
                reported::quote(why)
            );
            explanation.has_problem = true;
        } else if workload.replicas == 0 {
            let message = "It wants no pods now: it is scaled to zero, suspended or finished.";
            explanation.note(Topic::Remark, message);
        } else if pods == 0 && workload.id.kind != Kind::CronJob {
            snapshot.note_gaps("why pods were refused", &[Kind::Event], &mut self.not_checked);
        }
    }
}
