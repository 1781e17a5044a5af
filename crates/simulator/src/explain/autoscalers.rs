//! A pod that waits for a node which does not exist yet.

use berth_core::model::{
    kind::Kind,
    selector::{Predicate, Requirement, Selector},
    text::list,
};
use serde_json::{Value, json};

use super::{
    Explanation, Topic,
    fix::{self, Fix, FixTarget},
    new_node, reported,
};
use crate::{
    autoscaler::{self, Mismatch},
    filters::{ClusterState, PreFilterState, Reason},
    shell::word,
    snapshot::{Event, NodePool, NotChecked, PodInfo, Resource, Snapshot},
};

/// What could add a node for a pod.
pub(super) struct Outlook<'a> {
    snapshot: &'a Snapshot,
    pod: &'a PodInfo,
    could_help: bool,
    /// A requirement of the pod that no node meets.
    unmet: Option<&'a Requirement>,
    /// The NodePool that comes nearest, if it is near, with what stands in its way.
    pool: Option<(&'a NodePool, Vec<Mismatch<'a>>)>,
    /// The latest event of an autoscaler.
    event: Option<&'a Event>,
}

fn is_requirement(mismatch: &Mismatch) -> bool {
    matches!(mismatch, Mismatch::Requirement(_))
}

/// A label of which a pool's nodes can have only values that other pods rule out.
fn full_domain<'a>(pool: &'a NodePool, pod: &PodInfo, state: &ClusterState) -> Option<&'a str> {
    let filters = PreFilterState::new(pod, state);
    let is_ruled_out = |key: &str, value: &String| {
        let node = state.nodes().iter().find(|it| it.node.label(key) == Some(value));
        node.into_iter().flat_map(|it| filters.reasons(it)).any(|reason| match reason {
            Reason::AntiAffinity { term, .. } | Reason::ExistingAntiAffinity { term, .. } => {
                term.topology_key == key
            }
            Reason::Skew(skew) => skew.key == key,
            _ => false,
        })
    };
    let full = pool.labels.requirements().find(|it| {
        matches!(&it.predicate, Predicate::In(values) if values.iter().all(|value| is_ruled_out(&it.key, value)))
    });
    full.map(|it| it.key.as_str())
}

impl<'a> Outlook<'a> {
    pub(super) fn of<'s: 'a>(pod: &'a PodInfo, state: &ClusterState<'s>) -> Self {
        let snapshot = state.snapshot;
        let could_help = new_node::could_help(pod, state);
        let nodes = || snapshot.nodes.values();
        let selects_none = !nodes().any(|it| pod.spec.nodes.matches(it));
        let unmet = pod
            .spec
            .nodes
            .requirements()
            .find(|it| selects_none && !nodes().any(|node| node.passes(it)));
        // One that is wrong in a label which it does not have at all was not meant for this pod.
        let is_near = |(pool, all): &(&NodePool, Vec<Mismatch>)| {
            let conflicts: Vec<_> = all
                .iter()
                .filter_map(|it| if let Mismatch::Requirement(it) = it { Some(it) } else { None })
                .collect();
            match conflicts[..] {
                [] => true,
                [only] => pool.defines(&only.key) && only.key != NodePool::LABEL,
                _ => false,
            }
        };
        let pools = snapshot.node_pools.values().filter(|_| could_help).map(|pool| {
            let mut all = autoscaler::mismatches(pool, pod, snapshot);
            all.extend(full_domain(pool, pod, state).map(Mismatch::NoDomain));
            (pool, all)
        });
        // A taint says that a pool is for other pods, and a limit only that it is full.
        let pool = pools.filter(is_near).min_by_key(|(pool, all)| {
            let taints = all.iter().filter(|it| matches!(it, Mismatch::Taint(_))).count();
            let may_lack = pod.extended_resources().any(|(resource, _)| !pool.offers(resource));
            (all.iter().any(is_requirement), may_lack, all.len(), taints)
        });
        let event = reported::events_of(pod, snapshot)
            .into_iter()
            .find(|it| it.is_from_autoscaler() && !pod.is_planned());
        Self { snapshot, pod, could_help, unmet, pool, event }
    }

    fn is_adding(&self) -> bool {
        self.event.is_some_and(|it| ["TriggeredScaleUp", "Nominated"].contains(&&*it.reason))
    }

    /// Whether an autoscaler is adding a node for it, or a NodePool comes near to.
    pub(super) fn has_pool(&self) -> bool {
        self.is_adding() || self.pool.is_some()
    }

    /// Whether the pod selects nodes that do not exist, and that an autoscaler can add.
    pub(super) fn awaits_selected_node(&self) -> bool {
        let is_supplied =
            self.pool.as_ref().is_some_and(|(_, all)| !all.iter().any(is_requirement));
        self.unmet.is_some() && (is_supplied || self.is_adding())
    }

    /// The PlacementPool that the pod asks for, if no node is in it.
    fn empty_placement_pool(&self) -> Option<&str> {
        let unmet = Selector::from_iter([self.unmet?.clone()]);
        let pools = self.snapshot.policies.pools.values();
        let (name, _) =
            pools.filter_map(|it| Some((&it.name, it.usable()?))).find(|(_, pool)| {
                let nodes = pool.selector().and(&Selector::from_labels(&pool.labels()));
                nodes.implies(&unmet)
                    && !self.snapshot.nodes().any(|it| pool.selector().matches(it.labels()))
            })?;
        Some(name)
    }

    /// Adds the fixes and the advice, and gives the cause with what autoscalers make of it.
    pub(super) fn add_to(
        &self,
        explanation: &mut Explanation,
        target: &FixTarget,
        cause: String,
        notes: &mut NotChecked,
    ) -> String {
        if !self.could_help {
            return cause;
        }
        if self.snapshot.nodes().any(|it| it.labels().contains_key(NodePool::LABEL)) {
            self.snapshot.mention_gaps(
                "the nodes that Karpenter could add",
                &[Kind::NodePool],
                notes,
            );
        }
        let has_typo =
            explanation.verdict.causes.iter().any(|it| it.has_typo) && !self.awaits_selected_node();
        let pool_label = self.unmet.filter(|it| autoscaler::is_pool_label(&it.key) && !has_typo);
        let cause = match (self.empty_placement_pool(), pool_label, self.unmet) {
            (Some(name), ..) => format!("it needs a node of PlacementPool {name}, which has none"),
            (_, Some(label), _) => format!("it selects the node pool {label}, which has no nodes"),
            (.., Some(unmet)) if self.awaits_selected_node() => format!("no node has {unmet}"),
            _ => cause,
        };
        if let Some(event) = self.event.filter(|_| self.is_adding()) {
            let who = if event.reason == "Nominated" { "Karpenter" } else { "cluster-autoscaler" };
            explanation.note(
                Topic::Advice,
                format!("Wait for the new node. If none comes, the log of {who} says why."),
            );
            return format!("{cause}. A node is on its way: {who} has asked for one");
        }
        let Some((pool, mismatches)) = &self.pool else {
            if pool_label.is_some() || self.empty_placement_pool().is_some() {
                explanation.note(Topic::Advice, "Scale that pool up. If an autoscaler should do so, check that it manages the pool, and knows the labels and taints of its nodes.");
            }
            if self.event.is_none()
                && autoscaler::may_add_nodes(self.snapshot)
                && self.snapshot.node_pools.is_empty()
            {
                notes.insert("autoscalers: whether one would add a node");
            }
            return cause;
        };
        notes.insert("Karpenter: whether an instance type is large enough, and available");
        if mismatches.is_empty() {
            if let Some(event) = self.event.filter(|it| it.source.contains("karpenter")) {
                return format!(
                    "{cause}, and no node is on its way. {}",
                    reported::describe(event, "").trim_end_matches(".\"").to_owned() + "\""
                );
            }
            explanation.note(Topic::Advice, format!("If no node comes, kubectl describe nodepool {} and Karpenter's events say why.", word(&pool.name)));
            return format!("{cause}. NodePool {} could add a node for it", pool.name);
        }
        explanation.fixes.splice(0..0, self.fix(pool, mismatches, target));
        let obstacles = mismatches.iter().map(|mismatch| match mismatch {
            Mismatch::Taint(taint) => format!("the pod does not tolerate its taint {taint}"),
            Mismatch::Requirement(wanted) => {
                let own = pool.labels.requirements().filter(|it| it.key == wanted.key);
                format!("the pod needs {wanted} where the pool has {}", list(own, 2))
            }
            Mismatch::Limit(resource) => format!("it has reached its limit on {resource}"),
            Mismatch::NotReady(reason) => format!("it is not Ready ({reason})"),
            Mismatch::NoDomain(key) => {
                format!("anti-affinity or spread rules out each {key} that it allows")
            }
        });
        format!(
            "{cause}. NodePool {} would add a node for it, but {}",
            pool.name,
            list(obstacles, 3)
        )
    }

    /// The changes to the pod and to the pool that remove every mismatch, if there are such.
    fn fix(&self, pool: &NodePool, mismatches: &[Mismatch], target: &FixTarget) -> Option<Fix> {
        let mut draft = target.template.spec.written.clone();
        let (mut says, mut operations, mut side_effects) =
            (Vec::new(), Vec::<Value>::new(), Vec::new());
        for mismatch in mismatches {
            match mismatch {
                Mismatch::Taint(taint) => {
                    draft
                        .placement
                        .tolerations
                        .get_or_insert_default()
                        .push(fix::toleration(taint));
                    says.push(format!("tolerate {taint}"));
                    side_effects.push("The pod then uses nodes that are kept for other work, which may cost more.".to_owned());
                }
                Mismatch::Requirement(Requirement { key, predicate: Predicate::In(values) }) => {
                    let value = values.first()?;
                    let mut own = pool.requirements.iter().enumerate().filter_map(|(index, it)| {
                        Some((index, it.as_ref().filter(|it| it.key == *key)?))
                    });
                    let (Some((index, Requirement { predicate: Predicate::In(_), .. })), None) =
                        (own.next(), own.next())
                    else {
                        return None;
                    };
                    let path = format!("/spec/template/spec/requirements/{index}/values/-");
                    operations.push(json!({"op": "add", "path": path, "value": value}));
                    says.push(format!("allow {key}={value} in NodePool {}", pool.name));
                    side_effects.push(format!(
                        "Karpenter may then give any pod of the pool a node with {key}={value}."
                    ));
                }
                Mismatch::Requirement(_) | Mismatch::NotReady(_) | Mismatch::NoDomain(_) => {
                    return None;
                }
                Mismatch::Limit(name) => {
                    let resource = Resource::named(name);
                    // A node is larger than its pod, by an amount that only its provider knows.
                    let limit = resource.quantity(
                        pool.resources
                            .get(&resource)
                            .saturating_add(self.pod.spec.requests.get(&resource).max(1))
                            .saturating_mul(2),
                    );
                    operations.push(json!({"op": "add", "path": format!("/spec/limits/{}", name.replace('/', "~1")), "value": limit}));
                    says.push(format!(
                        "raise the limit on {name} of NodePool {} to {limit}",
                        pool.name
                    ));
                    side_effects.push("The pool may then grow, and cost, that much.".to_owned());
                }
            }
        }
        let command = (!operations.is_empty()).then(|| {
            format!(
                "kubectl patch nodepools.karpenter.sh {} --type json -p {}",
                word(&pool.name),
                word(&json!(operations).to_string())
            )
        });
        let fix =
            Fix { side_effects, ..Fix::new(&list(says, 4), command.into_iter().collect(), 0) };
        let fix = fix.with_outcome(format!("NodePool {} can then add a node for it.", pool.name));
        Some(target.with_patch(
            fix,
            Some(&draft).filter(|it| **it != target.template.spec.written),
            false,
        ))
    }
}
