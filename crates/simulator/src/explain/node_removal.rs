//! Why a node cannot be removed, by the published rules of cluster-autoscaler and of Karpenter.

use std::{cmp::Reverse, sync::Arc};

use berth_core::model::{
    kind::{Kind, ObjectId},
    text::{count, list},
};

use super::{Explainer, Explanation, Topic, Verdict, fix::Fix, new_node, reported};
use crate::{
    filters::{NodeInfo, note_unmodelled},
    replacement::{Replacement, simulate_replacement},
    shell::word,
    snapshot::{DisruptionTracker, NodePool, PodInfo, Protection, Resource, SnapshotNode},
};

const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";

/// By default cluster-autoscaler pays no heed to pods of a lower priority.
const EXPENDABLE_BELOW: i32 = -10;

/// By default it leaves a node of whose cpu or memory this percentage is requested.
const UTILIZATION_THRESHOLD: i64 = 50;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Autoscaler {
    Cluster,
    Karpenter,
}

/// One thing that keeps a node, with what would let it go.
struct Blocker {
    /// A pod, or the node itself.
    who: String,
    why: String,
    fix: Fix,
}

fn fix(says: &str, command: Option<String>, side_effect: Option<&str>) -> Fix {
    let fix = Fix::new(says, command.into_iter().collect(), 0).with_outcome("");
    Fix { side_effects: side_effect.map(str::to_owned).into_iter().collect(), ..fix }
}

fn annotate(pod: &PodInfo, annotation: &str) -> String {
    format!(
        "kubectl annotate pod {} -n {} --overwrite {}",
        word(&pod.name),
        word(&pod.namespace),
        word(annotation)
    )
}

impl Explainer<'_> {
    pub(super) fn node_removal(&mut self, id: &ObjectId, index: usize) -> Explanation {
        let snapshot = self.snapshot;
        snapshot.note_gaps(
            "PodDisruptionBudgets",
            &[Kind::PodDisruptionBudget],
            &mut self.not_checked,
        );
        snapshot.note_replacement_gaps(&mut self.not_checked);
        snapshot.note_local_volume_gap(&mut self.not_checked);
        let node = &self.state.nodes()[index];
        let (autoscaler, name, unknown) = match node.node.label(NodePool::LABEL) {
            Some(_) => (
                Autoscaler::Karpenter,
                "Karpenter",
                "its NodePool's consolidation policy and disruption budgets, and whether a cheaper node could replace this one",
            ),
            None => (
                Autoscaler::Cluster,
                "cluster-autoscaler",
                "whether it runs, its flags, and the minimum size of the node's group",
            ),
        };
        self.not_checked.insert(format!("{name}: {unknown}"));

        let mut explanation = Explanation::new(id, String::new(), false, Verdict::default());
        let moves = |it: &&Arc<PodInfo>| {
            it.is_active()
                && !it.is_daemon()
                && !it.is_mirror()
                && (autoscaler == Autoscaler::Karpenter || it.priority() >= EXPENDABLE_BELOW)
        };
        let pods: Vec<_> = node.pods.iter().filter(moves).cloned().collect();
        let mut blockers = Vec::from_iter(own_annotation(&node.node, autoscaler));
        for pod in node.pods.iter().filter(|it| it.is_active()) {
            let protected = self.protected(pod);
            let by_rules = pods
                .iter()
                .any(|it| Arc::ptr_eq(it, pod))
                .then(|| self.by_cluster_autoscaler(pod))
                .flatten();
            let (own, other) = if autoscaler == Autoscaler::Karpenter {
                (protected, None)
            } else {
                (by_rules, protected)
            };
            blockers.extend(own);
            if let Some(Blocker { who, why, .. }) = other {
                explanation.note(Topic::Remark, format!("Karpenter does not manage this node, and so it is not kept by {who}, which {why}."));
            }
        }
        blockers.extend(self.budgets(&pods, autoscaler));
        let too_full = utilization(node).filter(|_| autoscaler == Autoscaler::Cluster);
        blockers.extend(self.without_room(index, pods.clone()));

        let mut keepers: Vec<_> = blockers.iter().map(|it| it.who.clone()).collect();
        keepers.sort();
        keepers.dedup();
        explanation.has_problem = !keepers.is_empty();
        explanation.summary = match (keepers.is_empty(), pods.len()) {
            (true, 0) => {
                format!("{} could be removed: it has no pod that would have to move.", id.name)
            }
            (true, pods) => format!(
                "No pod keeps {} from being removed, by the rules of {name}: there is room elsewhere for its {}.",
                id.name,
                count(pods, "pod")
            ),
            _ => format!(
                "{} cannot be removed, by the rules of {name}: it is kept by {}.",
                id.name,
                list(keepers, 3)
            ),
        };
        self.add_autoscalers_view(&mut explanation, too_full);
        for Blocker { who, why, fix } in blockers {
            let mut sentence = format!("{who} {why}.");
            if let Some(first) = sentence.get_mut(..1) {
                first.make_ascii_uppercase();
            }
            explanation.note(Topic::Removal, sentence);
            explanation.fixes.push(fix);
        }
        explanation
    }

    /// Adds what its events say, and that the node is too full for it. These lead if no pod keeps the node.
    fn add_autoscalers_view(&self, explanation: &mut Explanation, too_full: Option<String>) {
        const REFUSALS: [&str; 3] = ["DisruptionBlocked", "Unconsolidatable", "ScaleDownFailed"];
        let id = explanation.id.clone();
        let mut events = self.snapshot.events(Kind::Node, "", &id.name, "");
        events.retain(|it| it.is_from_autoscaler());
        let refusal = events.iter().find(|it| REFUSALS.contains(&&*it.reason));
        match (explanation.has_problem, refusal, too_full) {
            (false, Some(event), _) => {
                explanation.summary = format!(
                    "{} is not being removed. {} No pod keeps it, as far as Berth can see.",
                    id.name,
                    reported::describe(event, "")
                );
                explanation.has_problem = true;
            }
            (false, _, Some(message)) => {
                explanation.summary = format!("{} But {message}", explanation.summary);
            }
            (true, _, Some(message)) => explanation.note(Topic::Warning, message),
            (.., None) => {}
        }
        for line in events.iter().map(|it| reported::describe(it, "")) {
            if !explanation.summary.contains(&line) {
                explanation.note(Topic::Reported, line);
            }
        }
    }

    /// Karpenter's annotation, which counts on a DaemonSet's pod too.
    fn protected(&self, pod: &PodInfo) -> Option<Blocker> {
        let until = match pod.marks.as_ref()?.do_not_disrupt {
            Protection::Always => String::new(),
            Protection::Until(end) if end > self.now => format!(" until {end}"),
            _ => return None,
        };
        let side_effect = "Its work may be cut short. If the annotation is in its template, its next pod has it again.";
        let fix = fix(
            &format!("remove that annotation from {pod}"),
            Some(annotate(pod, &format!("{DO_NOT_DISRUPT}-"))),
            Some(side_effect),
        );
        Some(Blocker {
            who: pod.to_string(),
            why: format!("has the annotation {DO_NOT_DISRUPT}{until}"),
            fix,
        })
    }

    fn by_cluster_autoscaler(&self, pod: &PodInfo) -> Option<Blocker> {
        let marks = pod.marks.as_deref().cloned().unwrap_or_default();
        let mut annotation = format!("{SAFE_TO_EVICT}=true");
        let (why, side_effect) = match (marks.safe_to_evict, &pod.owner) {
            (Some(true), _) => return None,
            (Some(false), _) => (format!("has the annotation {SAFE_TO_EVICT}=false"), "Its work may be cut short."),
            (_, None) => ("has no controller".to_owned(), "Nothing creates it again once it is evicted."),
            (_, Some(owner)) if owner.workload_kind().is_none() => (format!("belongs to {owner}, which is not a built-in controller"), "It returns only if that creates it again."),
            _ if !marks.local_storage.is_empty() => {
                annotation = format!("{SAFE_TO_EVICT}-local-volumes={}", marks.local_storage.join(","));
                (format!("has local storage in volume {}", list(&marks.local_storage, 3)), "The data there is lost when it is evicted.")
            }
            _ if &*pod.namespace == "kube-system" && self.snapshot.budgets_of(pod).is_empty() => {
                ("is in kube-system and has no PodDisruptionBudget, which keeps the node for an hour or, in older versions, for good".to_owned(), "It may be evicted at any time.")
            }
            _ => return None,
        };
        let in_template = if pod.owner.is_some() {
            " For its next pod, put the annotation in its template."
        } else {
            ""
        };
        let fix = fix(
            &format!("mark {pod} as safe to evict"),
            Some(annotate(pod, &annotation)),
            Some(&format!("{side_effect}{in_template}")),
        );
        Some(Blocker { who: pod.to_string(), why, fix })
    }

    /// Karpenter asks only that a budget allow one disruption, as it evicts the pods in turn.
    fn budgets(&self, pods: &[Arc<PodInfo>], autoscaler: Autoscaler) -> Vec<Blocker> {
        let tracker = DisruptionTracker::new(self.snapshot);
        let blocker = |pod: &Arc<PodInfo>| {
            if let Some(why) = tracker.overlap(pod) {
                let fix =
                    fix(&format!("leave one PodDisruptionBudget that selects {pod}"), None, None);
                return Some(Blocker {
                    who: pod.to_string(),
                    why: format!("cannot be evicted: {why}"),
                    fix,
                });
            }
            let budgets = if autoscaler == Autoscaler::Karpenter {
                tracker.budgets(pod)
            } else {
                self.snapshot.budgets_of(pod)
            };
            let budget = budgets.into_iter().find(|it| it.allowed < 1)?;
            let advice = budget.blocker(self.snapshot.health(pod).wanted, pod.is_ready());
            let fix = fix(
                &format!("see to PodDisruptionBudget {}, which {advice}", budget.name),
                None,
                None,
            );
            Some(Blocker {
                who: pod.to_string(),
                why: format!(
                    "is under PodDisruptionBudget {}, which allows no disruption now",
                    budget.name
                ),
                fix,
            })
        };
        pods.iter().filter_map(blocker).collect()
    }

    /// Places the node's pods elsewhere, the largest first.
    fn without_room(&mut self, index: usize, mut pods: Vec<Arc<PodInfo>>) -> Vec<Blocker> {
        pods.sort_by_key(|it| {
            Reverse([Resource::Cpu, Resource::Memory].map(|resource| it.holds().get(&resource)))
        });
        let node = &self.state.nodes()[index];
        let (gone, residents) = (Arc::new(SnapshotNode::gone(node.node.name())), node.pods.clone());
        let before = self.state.replace_node(index, gone);
        let (api_server, notes) = (&self.api_server, &mut self.not_checked);
        let blockers = self.state.without(&residents.iter().collect::<Vec<_>>(), |state| {
            let mut blockers = Vec::new();
            for pod in &pods {
                note_unmodelled(pod, state, notes);
                let (why, says) = match simulate_replacement(pod, state, api_server) {
                    Replacement::Placed(new, node) if node != index => {
                        state.place(*new, node);
                        continue;
                    }
                    Replacement::Placed(..) | Replacement::CannotRunOnNode(_) => (
                        format!("is pinned to the node by {}", pod.creator()),
                        format!("remove nodeName from {pod}, where it is created"),
                    ),
                    Replacement::Unschedulable(new, why) => {
                        let add = new_node::describe(&new, state).map(|node| {
                            format!("make room for {pod} on another node, or add {node}")
                        });
                        (
                            format!("fits no other node: {why}"),
                            add.unwrap_or(format!("remove what ties {pod} to this node")),
                        )
                    }
                    Replacement::Refused(why) => (
                        format!("could not be replaced: {why}"),
                        format!("correct the template of {pod}"),
                    ),
                };
                blockers.push(Blocker { who: pod.to_string(), why, fix: fix(&says, None, None) });
            }
            blockers
        });
        self.state.replace_node(index, before);
        blockers
    }
}

fn own_annotation(node: &SnapshotNode, autoscaler: Autoscaler) -> Option<Blocker> {
    let key = match autoscaler {
        Autoscaler::Cluster if node.details.scale_down_disabled => {
            "cluster-autoscaler.kubernetes.io/scale-down-disabled"
        }
        Autoscaler::Karpenter if node.details.do_not_disrupt => DO_NOT_DISRUPT,
        _ => return None,
    };
    let fix = fix(
        "remove that annotation from the node",
        Some(format!("kubectl annotate node {} {key}-", word(node.name()))),
        None,
    );
    Some(Blocker {
        who: "the node's own annotation".to_owned(),
        why: format!("{key} is true"),
        fix,
    })
}

fn utilization(node: &NodeInfo) -> Option<String> {
    let percent = |resource: Resource| {
        Some((
            node.requested
                .get(&resource)
                .saturating_mul(100)
                .checked_div(node.node.allocatable.get(&resource))?,
            resource,
        ))
    };
    let (percent, resource) =
        [Resource::Cpu, Resource::Memory].into_iter().filter_map(percent).max()?;
    (percent >= UTILIZATION_THRESHOLD).then(|| format!(
        "cluster-autoscaler does not look at this node by default, as {percent}% of its {resource} is requested. It does so below {UTILIZATION_THRESHOLD}%, or its --scale-down-utilization-threshold."
    ))
}
