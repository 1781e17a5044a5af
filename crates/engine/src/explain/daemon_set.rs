//! A DaemonSet: the nodes that it does not cover, and the template patch that would cover them.

use std::collections::BTreeSet;

use super::{
    Explainer, Explanation, Topic, Verdict, advise_longhorn,
    fix::{self, Patient},
};
use crate::{
    node::Mark,
    replacement::daemon_template,
    scheduler::{Reason, Trial, note_unmodelled, unwanted},
    snapshot::{Pod, Workload},
    words::{self, count},
};

impl<'s> Explainer<'s> {
    pub(super) fn daemon_set(&mut self, workload: &'s Workload) -> Explanation {
        let (id, template) = (&workload.id, &workload.template);
        let pods = self.snapshot.pods_of(id);
        if let Some(blind) =
            self.blind(id, &format!("{} has {}", id.name, count(pods.len(), "pod")), false)
        {
            return blind;
        }
        self.admitter.note_unknowns(template, &mut self.not_checked);
        note_unmodelled(template, &self.state, &mut self.not_checked);
        let verdict = match self.coverage(workload, template) {
            Ok(verdict) => verdict,
            Err(why) => {
                return Explanation::new(
                    id,
                    format!("New pods of {} are refused: {why}.", id.name),
                    true,
                    Verdict::default(),
                );
            }
        };

        // Nodes that its selectors leave out are not missed, and nor are those that are down.
        let judged = daemon_template(template);
        let is_passing = |it: &Reason| matches!(it, Reason::Taint(taint) if taint.is_lifecycle());
        let wanted = self.state.nodes().iter().filter(|it| template.spec.nodes.matches(&it.node));
        let wanted: Vec<_> =
            wanted.filter(|it| !unwanted(&judged, it).iter().any(is_passing)).collect();
        let missed: Vec<_> =
            wanted.iter().filter(|it| !verdict.nodes[it.index].reasons.is_empty()).collect();
        let taints = missed.iter().flat_map(|it| &it.node.barriers);
        let taints: BTreeSet<Mark> =
            taints.filter(|it| !it.is_tolerated_by(judged.tolerations())).cloned().collect();

        let covered = verdict.feasible_nodes.len();
        let lead =
            format!("{} covers {covered} of {}", id.name, count(verdict.nodes.len(), "node"));
        let summary = match (missed.len(), covered) {
            (0, 0) => format!("{lead}: {}.", verdict.nearest_miss()),
            (0, _) if covered == verdict.nodes.len() => format!("{lead}."),
            (0, _) => format!("{lead}, which is all that it selects and that are up."),
            _ => format!(
                "{lead}, and misses {}.",
                words::list(missed.iter().map(|it| it.node.name()), 3)
            ),
        };
        let mut explanation =
            Explanation::new(id, summary, covered == 0 || !missed.is_empty(), verdict);
        let is_stranded = |pod: &&&std::sync::Arc<Pod>| {
            self.state.node_of(pod).is_some_and(|it| !unwanted(&judged, it).is_empty())
        };
        let stranded: Vec<_> =
            pods.iter().filter(is_stranded).filter_map(|pod| pod.node.as_deref()).collect();
        if !stranded.is_empty() {
            let message = format!(
                "Its pod on {} runs on, but would not be created again.",
                words::list(stranded, 3)
            );
            explanation.note(Topic::Warning, message);
        }
        advise_longhorn(&mut explanation, template, taints.iter());

        let mut draft = template.spec.written.clone();
        draft
            .placement
            .tolerations
            .get_or_insert_default()
            .extend(taints.iter().map(fix::toleration));
        if !taints.is_empty()
            && let Ok(after) = self.coverage(workload, &template.with_spec(draft.clone()))
            && after.feasible_nodes.len() > covered
        {
            let patient = Patient::unborn(workload, template.clone());
            let says = format!("tolerate {}", words::list(&taints, 3));
            explanation.fixes.push(patient.template_fix(&says, &draft, after.feasible_nodes.len()));
        }
        if covered > pods.len() {
            self.show_refusal(&mut explanation, workload, 0);
        }
        explanation
    }

    /// A node is covered if the controller wants a pod there, and that pod would fit.
    fn coverage(
        &mut self,
        workload: &Workload,
        template: &Pod,
    ) -> Result<Verdict, crate::creation::Refused> {
        let admitter = &self.admitter;
        let (judged, (pod, _)) = (daemon_template(template), admitter.create(template, None)?);
        Ok(self.state.without(&self.snapshot.pods_of(&workload.id), |state| {
            let trial = Trial::new(&pod, state);
            Verdict::by(&judged, state, admitter, |node| {
                let mut reasons = trial.reasons(node);
                for reason in unwanted(&judged, node) {
                    if !reasons.iter().any(|it| it.cause() == reason.cause()) {
                        reasons.push(reason);
                    }
                }
                reasons
            })
        }))
    }
}
