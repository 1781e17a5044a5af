//! A workload or a manifest: its Pending pod if it has one, and otherwise a new one.

use std::{collections::BTreeSet, sync::Arc};

use berth_core::model::{
    kind::Kind,
    text::{self, count},
};

use super::{Explainer, Explanation, Topic, Verdict, fix::FixTarget, headroom};
use crate::{
    filters::{PreFilterState, describe, note_unmodelled},
    replacement::{Replacement, simulate_replacement},
    snapshot::{Phase, PodInfo, QuotaLedger, Rollout, Workload},
};

impl<'s> Explainer<'s> {
    pub(super) fn workload(&mut self, workload: &'s Workload) -> Explanation {
        let id = &workload.id;
        let pods = self.snapshot.pods_of(id);
        if workload.is_proposed {
            return self.manifest(workload, &pods);
        }
        if id.kind == Kind::Job && workload.replicas == 0 && pods.is_empty() {
            return Explanation::inactive(id, "has finished or is suspended, and has no pods");
        }
        let ledger = QuotaLedger::new(self.snapshot, &id.namespace);
        let mut explanation = self
            .stuck_pod(workload, &pods)
            .unwrap_or_else(|| self.new_pod(workload, &pods, &ledger));
        self.show_refusal(&mut explanation, workload, pods.len());
        if !explanation.has_problem
            && !self.state.nodes().is_empty()
            && pods.iter().all(|it| !it.is_waiting())
        {
            let (numbers, api_server) =
                (pods.len()..pods.len() + self.most_headroom, &self.api_server);
            let (more, limit) = self.state.without(&[], |state| {
                headroom::fill(workload, numbers, state, &mut { ledger }, api_server)
            });
            headroom::add_to(&mut explanation, more, limit.as_ref());
            if more == 0 && workload.rollout == Rollout::Surging && !pods.is_empty() {
                let message = "Its next rollout will stall, as a new pod must start before an old one stops. Set maxUnavailable to 1.";
                explanation.note(Topic::Warning, message);
            }
        }
        explanation
    }

    /// Explains one of a workload's pods that has no node or cannot start, if there is any.
    pub(super) fn stuck_pod(
        &mut self,
        workload: &'s Workload,
        pods: &[&'s Arc<PodInfo>],
    ) -> Option<Explanation> {
        let id = &workload.id;
        let waiting: Vec<_> = pods.iter().copied().filter(|pod| pod.is_waiting()).collect();
        let fits = |pod: &&&Arc<PodInfo>| PreFilterState::new(pod, &self.state).choose().is_ok();
        let Some(pod) = waiting.iter().take(20).find(|it| !fits(it)).or(waiting.first()) else {
            let mut unready = pods.iter().filter(|it| it.phase != Phase::Ready);
            let mut explain = |pod: &&'s Arc<PodInfo>| {
                self.cannot_start(id, pod, &format!("Pod {} of {}", pod.name, id.name))
            };
            return unready.find_map(|pod| explain(pod).filter(|it| it.has_problem));
        };
        let all = count(pods.len(), "pod");
        let lead = format!("{} has {} of {all} Pending", id.name, waiting.len());
        let mut explanation = self.waiting(id, pod, &lead);
        explanation.note(
            Topic::Remark,
            format!("The nodes and fixes are for pod {}/{} only.", pod.namespace, pod.name),
        );
        Some(explanation)
    }

    /// Checks one more pod of a workload whose `pods` all have nodes.
    pub(super) fn new_pod(
        &mut self,
        workload: &'s Workload,
        pods: &[&'s Arc<PodInfo>],
        ledger: &QuotaLedger,
    ) -> Explanation {
        let (id, name) = (&workload.id, &workload.id.name);
        let template = self.snapshot.new_pod(workload, pods.len());
        self.api_server.note_unknowns(&template, &mut self.not_checked);
        let own = self.state.node_of(&template).map(|it| &*it.node);
        let (pod, warnings) = match self.api_server.create(&template, own) {
            Ok(created) => created,
            Err(why) => return Explanation::refused(id, &why),
        };
        if workload.id.kind == Kind::Custom {
            self.not_checked.insert(format!(
                "what the controller of a {} adds to its pod template",
                id.kind_name()
            ));
        }
        self.snapshot.mention_gaps("quota", &[Kind::ResourceQuota], &mut self.not_checked);
        let missing = workload.replicas.saturating_sub(pods.len());
        if missing > 0
            && let Err(why) = ledger.clone().admit(&pod)
        {
            let mut explanation = Explanation::refused(id, &why);
            self.advise_on_quota(&mut explanation, workload, &pod, ledger, missing);
            return explanation;
        }
        let lead = format!("{name} has {}", count(pods.len(), "pod"));
        if let Some(without_nodes) = self.without_nodes(id, &format!("{lead}."), false) {
            return without_nodes;
        }
        note_unmodelled(&pod, &self.state, &mut self.not_checked);
        let verdict = Verdict::of(&pod, &self.state, &self.api_server);
        let fit = verdict.feasible_nodes.len();
        // A workload that has filled its nodes is in trouble only if it could not replace a pod.
        let api_server = &self.api_server;
        let is_replaceable = fit == 0
            && pods.len() >= workload.replicas
            && pods.first().is_some_and(|&old| {
                let next =
                    self.state.without(&[old], |it| simulate_replacement(old, it, api_server));
                matches!(next, Replacement::Placed(..))
            });
        let mut explanation =
            Explanation::new(id, String::new(), fit == 0 && !is_replaceable, verdict);
        for warning in warnings.iter() {
            explanation.note(Topic::Warning, warning);
        }
        if pod.applied_profiles().next().is_some() {
            let names = text::list(pod.applied_profiles().map(|(name, _)| name), 8);
            explanation.note(Topic::Remark, format!("A new pod gets the profile {names}."));
        }

        let outlook = if is_replaceable {
            let message = "A replacement for one of its pods would fit, once that has gone.";
            explanation.note(Topic::Remark, message);
            format!("would not fit: {}", explanation.verdict.nearest_miss())
        } else if fit == 0 {
            let target = FixTarget::without_pod(workload, template, self.snapshot);
            format!("would not fit: {}", self.diagnose(&mut explanation, &target, &pod))
        } else {
            format!("would fit {fit} of {}", count(explanation.verdict.nodes.len(), "node"))
        };
        let nodes: BTreeSet<_> = pods.iter().filter_map(|pod| pod.node.as_deref()).collect();
        explanation.summary = match pods.len() {
            0 if id.kind == Kind::Pod => format!("{name} {outlook}."),
            0 if workload.is_proposed => format!("A pod of {name} {outlook}."),
            0 => format!("{name} has no pods. A new one {outlook}."),
            _ => format!("{lead}, on {}. One more {outlook}.", text::list(nodes, 3)),
        };
        self.note_pinning(&mut explanation, &pod);
        explanation
    }

    fn note_pinning(&self, explanation: &mut Explanation, pod: &PodInfo) {
        let Some(name) = pod.node.as_deref() else { return };
        let Some(node) = self.state.node(name) else {
            let hint = text::suggestion(name, self.snapshot.nodes.keys().map(String::as_str));
            let message = format!("nodeName names {name}, which does not exist{hint}");
            return explanation.note(Topic::Warning, message);
        };
        let filters = PreFilterState::new(pod, &self.state);
        let reasons = filters.kubelet_reasons(node);
        let message = if reasons.is_empty() {
            if explanation.verdict.feasible_nodes.is_empty() {
                let passed = describe(&filters.reasons(node));
                explanation.summary =
                    format!("nodeName would put {} on {name}, although {passed}.", pod.name);
            }
            "nodeName bypasses the scheduler, and with it taints, cordons and spread.".to_owned()
        } else {
            let why = describe(&reasons);
            format!("nodeName bypasses the scheduler, but the pod would fail on {name}: {why}.")
        };
        explanation.note(Topic::Warning, message);
    }
}
