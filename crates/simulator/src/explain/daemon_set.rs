//! A DaemonSet: the nodes that it does not cover, and the template patch that would cover them.

use std::collections::BTreeSet;

use berth_core::model::{
    taint::Taint,
    text::{self, count},
};

use super::{
    Explainer, Explanation, Topic, Verdict,
    fix::{self, Fix, FixTarget},
    taints::advise_longhorn,
};
use crate::{
    apiserver::Refused,
    audit::DesiredPlacement,
    filters::{
        NodeInfo, PreFilterState, Reason, note_unmodelled, permanent_reasons,
        taint_and_affinity_reasons,
    },
    longhorn,
    replacement::daemon_template,
    shell,
    snapshot::{PodInfo, Workload},
};

impl<'s> Explainer<'s> {
    pub(super) fn daemon_set(&mut self, workload: &'s Workload) -> Explanation {
        let (id, template) = (&workload.id, &workload.template);
        let pods = self.snapshot.pods_of(id);
        let lead = format!("{} has {}.", id.name, count(pods.len(), "pod"));
        let stuck = if workload.is_proposed {
            None
        } else {
            self.stuck_pod(workload, &pods).filter(|it| it.has_problem)
        };
        if let Some(mut without_nodes) = self.without_nodes(id, &lead, false) {
            self.show_refusal(&mut without_nodes, workload, pods.len());
            return stuck.unwrap_or(without_nodes);
        }
        self.api_server.note_unknowns(template, &mut self.not_checked);
        note_unmodelled(template, &self.state, &mut self.not_checked);
        let verdict = match self.coverage(workload, template) {
            Ok(verdict) => verdict,
            Err(why) => return Explanation::refused(id, &why),
        };

        let changes_nodes =
            |it: &DesiredPlacement| self.state.nodes().iter().any(|node| it.changes(node));
        if let Some(desired) =
            DesiredPlacement::of(workload, &self.api_server).filter(changes_nodes)
        {
            return self.against_profiles(workload, &desired, verdict);
        }

        // Nodes that its selectors leave out are not missed, and nor are those that are down.
        let effective_pod = daemon_template(template);
        let is_temporary = |it: &Reason| matches!(it, Reason::Taint(taint) if taint.is_lifecycle());
        let wanted = self.state.nodes().iter().filter(|it| template.spec.nodes.matches(&it.node));
        let wanted: Vec<_> = wanted
            .filter(|it| !taint_and_affinity_reasons(&effective_pod, it).iter().any(is_temporary))
            .collect();
        let missed: Vec<_> =
            wanted.iter().filter(|it| !verdict.nodes[it.index].reasons.is_empty()).collect();
        let taints = missed.iter().flat_map(|it| &it.node.blocking_taints);
        let taints: BTreeSet<Taint> =
            taints.filter(|it| !it.is_tolerated_by(effective_pod.tolerations())).cloned().collect();

        let covered = verdict.feasible_nodes.len();
        let lead =
            format!("{} can run on {covered} of {}", id.name, count(verdict.nodes.len(), "node"));
        let summary = match (missed.len(), covered) {
            (0, 0) => format!("{lead}: {}.", verdict.nearest_miss()),
            (0, _) if covered == verdict.nodes.len() => format!("{lead}."),
            (0, _) => format!("{lead}. The others are not selected, or are down."),
            _ => format!(
                "{lead}, but not on {}.",
                text::list(missed.iter().map(|it| it.node.name()), 3)
            ),
        };
        let mut explanation =
            Explanation::new(id, summary, covered == 0 || !missed.is_empty(), verdict);
        let is_stranded =
            |node: &&NodeInfo| !taint_and_affinity_reasons(&effective_pod, node).is_empty();
        let nodes = pods.iter().filter_map(|pod| self.state.node_of(pod));
        let stranded: Vec<_> = nodes.filter(is_stranded).map(|it| it.node.name()).collect();
        if !stranded.is_empty() {
            let nodes = text::list(stranded, 3);
            let message = format!("Its pod on {nodes} keeps running, but would not be recreated.");
            explanation.note(Topic::Warning, message);
        }
        advise_longhorn(&mut explanation, template, taints.iter());

        let mut draft = template.spec.written.clone();
        let tolerations = draft.placement.tolerations.get_or_insert_default();
        tolerations.extend(taints.iter().map(fix::toleration));
        if !taints.is_empty()
            && let Ok(after) = self.coverage(workload, &template.with_spec(draft.clone()))
            && after.feasible_nodes.len() > covered
        {
            let target = FixTarget::without_pod(workload, template.clone(), self.snapshot);
            let says = format!("tolerate {}", text::list(&taints, 3));
            let fix = Fix::new(&says, Vec::new(), after.feasible_nodes.len());
            explanation.fixes.push(target.with_patch(fix, Some(&draft), false));
        }
        if covered > pods.len() {
            self.show_refusal(&mut explanation, workload, pods.len());
        }
        if let Some(mut stuck) = stuck {
            explanation.summary = format!("{} {}", stuck.summary, explanation.summary);
            explanation.has_problem = true;
            explanation.notes.append(&mut stuck.notes);
            stuck.fixes.retain(|it| !explanation.fixes.contains(it));
            explanation.fixes.splice(0..0, stuck.fixes);
            explanation.preemption = stuck.preemption;
        }
        explanation
    }

    /// Explains a DaemonSet whose template picks other nodes than its profiles do.
    fn against_profiles(
        &mut self,
        workload: &Workload,
        desired: &DesiredPlacement,
        verdict: Verdict,
    ) -> Explanation {
        let nodes = self.state.nodes().iter().filter(|node| desired.changes(node));
        let (missed, unwanted): (Vec<_>, Vec<_>) =
            nodes.partition(|node| permanent_reasons(&desired.intended, node).is_empty());
        let faults = [("excludes", &missed), ("includes", &unwanted)].into_iter();
        let faults = faults.filter(|(_, nodes)| !nodes.is_empty()).map(|(verb, nodes)| {
            format!("{verb} {}", text::list(nodes.iter().map(|it| it.node.name()), 3))
        });
        let summary = format!(
            "{} is not on the nodes that profile {} wants: its template {}.",
            workload.id.name,
            text::list(&desired.profiles, 3),
            faults.collect::<Vec<_>>().join(", and "),
        );
        let mut explanation = Explanation::new(&workload.id, summary, true, verdict);
        let taints = missed.iter().flat_map(|it| &it.node.blocking_taints);
        advise_longhorn(&mut explanation, &workload.template, taints);
        self.advise_patch(&mut explanation, workload, desired);
        explanation
    }

    /// Adds the patch that brings a DaemonSet's template into line with its profiles.
    pub(super) fn advise_patch(
        &mut self,
        explanation: &mut Explanation,
        workload: &Workload,
        desired: &DesiredPlacement,
    ) {
        let Ok(after) = self.coverage(workload, &desired.patched) else { return };
        let profiles = text::list(&desired.profiles, 3);
        let says = format!("give the template the placement of profile {profiles}");
        let mut fix = Fix::new(&says, Vec::new(), after.feasible_nodes.len());
        fix.patch = serde_json::from_str(&desired.patch.patch).ok();
        if workload.is_proposed {
            fix.edit = fix.patch.as_ref().map(shell::yaml);
        } else {
            fix.commands.push(desired.patch.command());
        }
        explanation.fixes.push(fix);
        if longhorn::owns(&workload.template) {
            let message = "Before the patch removes Longhorn from a node, move its volume replicas \
                           off that node. berth evict prints the steps.";
            explanation.note(Topic::Warning, message);
        }
    }

    /// A node is covered if the controller wants a pod there, and that pod would fit.
    fn coverage(&mut self, workload: &Workload, template: &PodInfo) -> Result<Verdict, Refused> {
        let api_server = &self.api_server;
        let effective_pod = daemon_template(template);
        let (pod, _) = api_server.create(template, None)?;
        Ok(self.state.without(&self.snapshot.pods_of(&workload.id), |state| {
            let filters = PreFilterState::new(&pod, state);
            Verdict::by(&effective_pod, state, api_server, |node| {
                let mut reasons = filters.reasons(node);
                for reason in taint_and_affinity_reasons(&effective_pod, node) {
                    if !reasons.iter().any(|it| it.cause() == reason.cause()) {
                        reasons.push(reason);
                    }
                }
                reasons
            })
        }))
    }
}
