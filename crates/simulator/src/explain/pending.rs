//! A pod that has no node, or would get none.

use std::sync::Arc;

use berth_core::model::{
    kind::{Kind, ObjectId},
    text::{count, list},
};

use super::{
    Explainer, Explanation, Topic, Verdict, autoscalers, claims,
    fix::{self, FixTarget},
    new_node, reported, taints,
};
use crate::{filters::note_unmodelled, shell::word, snapshot::PodInfo};

impl<'s> Explainer<'s> {
    /// Explains a pod that exists and has no node. `lead` says so.
    pub(super) fn waiting(
        &mut self,
        id: &ObjectId,
        pod: &'s Arc<PodInfo>,
        lead: &str,
    ) -> Explanation {
        let snapshot = self.snapshot;
        snapshot.note_report_gaps(&mut self.not_checked);
        let message = reported::scheduler_message(pod, snapshot);
        let words =
            message.map(|it| format!("{lead}. The scheduler says: {}", reported::quote(it)));
        let without_nodes =
            self.without_nodes(id, &words.clone().unwrap_or(format!("{lead}.")), true);
        let mut explanation = without_nodes.unwrap_or_else(|| {
            let verdict = Verdict::of(pod, &self.state, &self.api_server);
            note_unmodelled(pod, &self.state, &mut self.not_checked);
            let mut explanation = Explanation::new(id, String::new(), true, verdict);
            if explanation.verdict.feasible_nodes.is_empty() {
                let cause =
                    self.diagnose(&mut explanation, &FixTarget::waiting(pod, snapshot), pod);
                explanation.summary = format!("{lead}: {cause}.");
            } else {
                self.fits_and_waits(&mut explanation, pod, lead, words);
            }
            explanation
        });
        reported::add_to(&mut explanation, pod, snapshot);
        explanation
    }

    /// The filters let the pod through. Where the scheduler has not, its `words` come first.
    fn fits_and_waits(
        &mut self,
        explanation: &mut Explanation,
        pod: &PodInfo,
        lead: &str,
        words: Option<String>,
    ) {
        self.not_checked
            .insert("the scheduler's own settings and extenders, and whether it is running");
        let nodes = count(explanation.verdict.feasible_nodes.len(), "node");
        let gap = self.snapshot.gap(Kind::Pod);
        let group = pod.spec.written.rest.scheduling_group.as_ref();
        explanation.has_problem = words.is_some() || group.is_some();
        explanation.summary = if let Some(words) = words {
            let why = gap.unwrap_or(
                "the cluster may have just changed, or the cause is among what was not checked"
                    .to_owned(),
            );
            explanation.note(
                Topic::Warning,
                format!("Berth finds room on {nodes}, unlike the scheduler: {why}."),
            );
            words
        } else if let Some(group) = group {
            let name = group.pod_group_name.as_deref().unwrap_or_default();
            let advice = format!(
                "Check that the PodGroup {name} exists, and that enough of its pods exist and fit at once."
            );
            explanation.note(Topic::Advice, advice);
            format!(
                "{lead}: it fits {nodes} alone, but waits for its group {name}, whose pods are scheduled together."
            )
        } else {
            let outlook = match (pod.other_scheduler(), pod.nominated_node()) {
                _ if gap.is_some() => {
                    ", unless pods that Berth cannot see have taken the room".to_owned()
                }
                (_, Some(node)) => {
                    format!("; the scheduler has chosen {node}, and is about to bind it")
                }
                (Some(name), _) => format!("; check that its scheduler, {name}, is running"),
                (None, None) => "; it should be scheduled soon".to_owned(),
            };
            format!("{lead}, but fits {nodes}{outlook}.")
        };
    }

    /// Adds the fixes and the advice for a pod that fits nowhere, and gives the cause as a clause.
    pub(super) fn diagnose(
        &mut self,
        explanation: &mut Explanation,
        target: &FixTarget,
        pod: &PodInfo,
    ) -> String {
        let mut cause = explanation.verdict.nearest_miss();
        if let Some(waiting) = self.awaited_pods(explanation, pod) {
            return waiting;
        }
        if let Some(blocked) = self.blocked_rollout(explanation, pod) {
            return format!("{blocked}: {cause}");
        }
        let outlook = autoscalers::Outlook::of(pod, &self.state);
        // While the node that it selects is yet to be added, the selector is no mistake.
        if outlook.awaits_selected_node() {
            explanation.verdict.causes.iter_mut().for_each(|it| it.hints.clear());
        } else {
            explanation.fixes =
                fix::search(target, &explanation.verdict, &mut self.state, &self.api_server);
        }
        if !explanation.fixes.is_empty() && self.api_server.other_webhooks().next().is_some() {
            self.api_server.note_unknowns(pod, &mut self.not_checked);
        }
        cause = outlook.add_to(explanation, target, cause, &mut self.not_checked);
        cause.push_str(&self.preemption(explanation, target, pod).unwrap_or_default());
        cause.push_str(&taints::advise(explanation, pod, &self.state).unwrap_or_default());
        claims::advise(explanation, pod, &self.state);
        advise_on_gates(explanation, pod);
        note_admission(explanation, &target.template, pod);
        self.advise_on_device_driver(explanation, pod);

        if !outlook.has_pool() && explanation.preemption.is_none() {
            new_node::advise(explanation, pod, &self.state);
        }
        if !explanation.has_advice() && explanation.preemption.is_none() && !outlook.has_pool() {
            explanation
                .note(Topic::Remark, "No small change to the pod or to a node makes it fit.");
        }
        cause
    }
}

fn advise_on_gates(explanation: &mut Explanation, pod: &PodInfo) {
    let mut gates = pod.spec.written.rest.scheduling_gates.iter().flatten();
    if gates.any(|it| it.name.starts_with("kueue.x-k8s.io/")) {
        let advice = format!(
            "Kueue removes its gate once the queue admits the pod. To see why it has not, run kubectl describe workloads -n {}",
            word(&pod.namespace)
        );
        explanation.note(Topic::Advice, advice);
    }
}

/// Says what a pod asks for that cannot be found, or changed, in its template.
fn note_admission(explanation: &mut Explanation, template: &PodInfo, pod: &PodInfo) {
    if pod.applied_profiles().next().is_some() || pod.is_daemon() {
        return;
    }
    let selectors =
        pod.spec.nodes.labels.iter().filter(|it| !template.spec.nodes.labels.contains(it));
    let requests =
        pod.spec.requests.iter().filter(|(resource, units)| {
            (1..*units).contains(&template.spec.requests.get(resource))
        });
    let requests =
        requests.map(|(resource, units)| format!("{} {resource}", resource.quantity(*units)));
    let added: Vec<_> = selectors.map(ToString::to_string).chain(requests).collect();
    if !added.is_empty() {
        let message = format!(
            "The pod asks for {}, and its template does not. Either the template has changed since, or admission sets that: a RuntimeClass, a webhook, a policy or a VerticalPodAutoscaler.",
            list(added, 3)
        );
        explanation.note(Topic::Remark, message);
    }
}
