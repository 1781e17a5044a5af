//! For each reason, the steps that might remove it, the least drastic first.

use std::cmp::Reverse;

use berth_api::pool::CONTROL_PLANE_ROLES;
use berth_core::model::{
    node::Node,
    node_terms::Term,
    pod::{Affinity, PodAffinity, Resources},
    quantity::Amount,
    selector::{Predicate, Requirement},
    taint::{Label, Taint, TaintOrLabel},
};
use k8s_openapi::{
    api::core::v1::{Toleration, TopologySpreadConstraint, WeightedPodAffinityTerm},
    apimachinery::pkg::api::resource::Quantity,
};

use crate::{
    autoscaler,
    explain::{near_miss::NearMisses, taints},
    filters::{Reason, Rule, Skew},
    shell::word,
    snapshot::{PodInfo, Resource, Snapshot, SnapshotNode, WrittenSpec},
};

const UNEVEN: &str = "The pods may then be spread less evenly.";

pub(super) struct Candidate {
    /// What it does, as a clause in the imperative.
    pub(super) says: String,
    pub(super) side_effect: Option<String>,
    pub(super) change: Change,
}

impl Candidate {
    fn new(says: impl Into<String>, change: Change) -> Self {
        Self { says: says.into(), side_effect: None, change }
    }

    fn but(self, side_effect: impl Into<String>) -> Self {
        Self { side_effect: Some(side_effect.into()), ..self }
    }
}

pub(super) enum Change {
    Spec(Box<WrittenSpec>),
    Unpin,
    Node { object: Box<Node>, command: String },
}

pub(super) struct Case<'a> {
    /// The spec that the user writes.
    pub(super) draft: &'a WrittenSpec,
    /// The pod that comes of it.
    pub(super) pod: &'a PodInfo,
    pub(super) node: &'a SnapshotNode,
    pub(super) near: &'a NearMisses,
    pub(super) snapshot: &'a Snapshot,
}

/// The narrowest toleration for a taint, as people write it.
pub(in crate::explain) fn toleration(taint: &Taint) -> Toleration {
    Toleration {
        operator: taint.value.is_empty().then(|| "Exists".to_owned()),
        ..taint.toleration()
    }
}

pub(super) fn for_reason(reason: &Reason, case: &Case) -> Vec<Candidate> {
    let candidates = match *reason {
        Reason::Gated(_) => {
            vec![case.edit("remove the scheduling gates, if what they wait for is done", |it| {
                it.rest.scheduling_gates.take().map(drop)
            })]
        }
        Reason::PinnedElsewhere(_) => {
            vec![Some(Candidate::new("remove nodeName", Change::Unpin))]
        }
        Reason::Cordoned => {
            let uncordon = case.on_node("uncordon", "uncordon", "", |it| it.set_cordon(false));
            vec![Some(uncordon.but("Whoever cordoned it may be about to drain it."))]
        }
        // These go when their cause does, and a pod that tolerated one would not run.
        Reason::Taint(taint)
            if taint.is_lifecycle() || taints::remover(taint, case.snapshot).is_some() =>
        {
            Vec::new()
        }
        Reason::Taint(taint) => case.taint(taint),
        Reason::Label { rule, wanted, .. } => case.label(rule, wanted),
        Reason::Port { port, .. } => {
            vec![
                case.edit(&format!("do without host port {}", port.number), |draft| {
                    let apps = draft.rest.containers.iter_mut().flatten().map(|it| &mut it.ports);
                    let all = apps.chain(
                        draft.rest.init_containers.iter_mut().flatten().map(|it| &mut it.ports),
                    );
                    let mut ports = all.flatten().flatten();
                    ports.find(|it| it.on_host == Some(port.number))?.on_host.take().map(drop)
                })
                .map(|it| it.but("The pod can no longer be reached on that port of its node.")),
            ]
        }
        Reason::Insufficient { resource, wanted, used, allocatable } => {
            vec![case.lower(resource, wanted, allocatable - used).map(|it| {
                it.but(format!("On a busy node, the pod is sure of only that much {resource}."))
            })]
        }
        Reason::AffinityUnmet { index, .. } => {
            vec![
                case.soften("affinity", index, |it| &mut it.pod_affinity)
                    .map(|it| it.but("The pod may then run apart from those that it needs.")),
            ]
        }
        Reason::AntiAffinity { index, .. } => {
            vec![
                case.soften("anti-affinity", index, |it| &mut it.pod_anti_affinity)
                    .map(|it| it.but("One failure can then take down pods that were kept apart.")),
            ]
        }
        Reason::NoDomain { index, key } => {
            vec![case.loosen_spread(index, key).map(|it| it.but(UNEVEN))]
        }
        Reason::Skew(skew @ Skew { index, key, .. }) => {
            let honor = format!("leave tainted nodes out of the spread over {key}");
            let raise = format!("raise maxSkew over {key} to {}", skew.value());
            vec![
                case.spread(index, &honor, |it| it.node_taints_policy = Some("Honor".to_owned())),
                case.spread(index, &raise, |it| it.max_skew = skew.value())
                    .map(|it| it.but(UNEVEN)),
            ]
        }
        _ => Vec::new(),
    };
    candidates.into_iter().flatten().collect()
}

impl Case<'_> {
    /// A change to the spec, unless what it would change came from elsewhere, such as a profile.
    fn edit(
        &self,
        says: &str,
        change: impl FnOnce(&mut WrittenSpec) -> Option<()>,
    ) -> Option<Candidate> {
        let mut draft = self.draft.clone();
        change(&mut draft)?;
        (draft != *self.draft).then(|| Candidate::new(says, Change::Spec(Box::new(draft))))
    }

    fn on_node(
        &self,
        says: &str,
        verb: &str,
        arguments: &str,
        change: impl FnOnce(&mut Node),
    ) -> Candidate {
        let name = self.node.name();
        let mut object = Box::new(self.node.object.clone());
        change(&mut object);
        let command = format!("kubectl {verb} {} {arguments}", word(name)).trim_end().to_owned();
        Candidate::new(format!("{says} {name}"), Change::Node { object, command })
    }

    fn taint(&self, taint: &Taint) -> Vec<Option<Candidate>> {
        let correct = self.edit(&format!("correct the toleration for {taint}"), |draft| {
            let meant = self.near.meant_for(taint)?;
            *draft.placement.tolerations.iter_mut().flatten().find(|it| *it == meant)? =
                toleration(taint);
            Some(())
        });
        let add = self.edit(&format!("tolerate {taint}"), |draft| {
            draft.placement.tolerations.get_or_insert_default().push(toleration(taint));
            Some(())
        });
        let says = format!("remove the taint {} from", taint.key);
        let remove = self.on_node(&says, "taint node", &word(&format!("{taint}-")), |it| {
            it.remove(&taint.clone().into());
        });
        vec![
            correct,
            add,
            Some(remove.but("That node is no longer reserved: any pod may be scheduled on it.")),
        ]
    }

    fn label(&self, rule: Rule, wanted: &Requirement) -> Vec<Option<Candidate>> {
        let replace = |says: String, new: Option<&Requirement>| {
            self.edit(&says, |draft| match rule {
                Rule::Selector => {
                    let labels = draft.placement.node_selector.as_mut()?;
                    labels.remove(&wanted.key)?;
                    labels.extend(new.and_then(|it| Some((it.key.clone(), some_value(it)?))));
                    Some(())
                }
                Rule::Affinity => {
                    let required =
                        &mut draft.placement.affinity.as_mut()?.node_affinity.as_mut()?.required;
                    let terms = required.as_mut()?.node_selector_terms.as_mut()?;
                    let has_it =
                        |term: &&mut Term| term.exact().is_some_and(|it| it.contains(wanted));
                    let failures = |term: &&mut Term| {
                        term.exact().iter().flatten().filter(|it| !self.node.passes(it)).count()
                    };
                    let term = terms.iter_mut().filter(has_it).min_by_key(failures)?;
                    term.replace(wanted, new);
                    // A term that is left empty would match no node, where it should match all.
                    if term.selector().is_none() {
                        *required = None;
                    }
                    Some(())
                }
            })
        };
        if let Some(meant) = self.near.meant_requirement(wanted, self.node) {
            return vec![replace(format!("change {wanted} to {meant}"), Some(meant))];
        }
        // A label that the node has, or that Kubernetes sets, says something true about it.
        let is_free = self.node.value(&wanted.key).is_none()
            && (!wanted.key.contains("kubernetes.io/") || wanted.key.starts_with("node-role."))
            && !CONTROL_PLANE_ROLES.contains(&&*wanted.key)
            && !autoscaler::is_provided(&wanted.key, self.snapshot);
        let value = if is_free { some_value(wanted) } else { None };
        let add = value.map(|value| {
            let label = TaintOrLabel::from(Label { key: wanted.key.clone(), value });
            let says = format!("add the label {label} to");
            self.on_node(&says, "label node", &word(&label.to_string()), |it| it.set(&label))
                .but("Every pod and DaemonSet that selects that label may then run there.")
        });
        let drop = replace(format!("stop requiring {wanted}"), None);
        vec![
            drop.map(|it| {
                it.but("The pod may then run on nodes that lack what the label stands for.")
            }),
            add,
        ]
    }

    /// Lowers the one request that does most to bring the pod down to what is free.
    fn lower(&self, resource: &Resource, wanted: i64, free: i64) -> Option<Candidate> {
        let unit = match resource {
            Resource::Cpu => 1,
            _ if ["memory", "ephemeral-storage"].contains(&resource.name()) => 1 << 20,
            _ => return None,
        };
        let set = |draft: &mut WrittenSpec, at: &Option<String>, units: i64| {
            let (_, resources) = draft.all_resources_mut().find(|(name, _)| *name == at)?;
            let requests = resources.get_or_insert_default().requests.get_or_insert_default();
            requests.insert(resource.name().to_owned(), Quantity(resource.quantity(units)));
            Some(())
        };
        // The pod's requests may be defaults that its template does not show.
        let mut real = self.pod.spec.written.clone();
        let request = |it: &mut Option<Resources>| {
            let amount: Amount =
                it.as_ref()?.requests.as_ref()?.get(resource.name())?.0.parse().ok()?;
            Some(resource.units(amount))
        };
        let all: Vec<_> =
            real.all_resources_mut().map(|(name, it)| (name.clone(), request(it))).collect();
        let lowered = all.into_iter().filter_map(|(at, asked)| {
            let asked = asked?;
            let units = asked.saturating_sub(wanted.saturating_sub(free)) / unit * unit;
            // A request that is cut to a sliver would be a lie, and no fix.
            if units <= 0 || units < asked / 4 {
                return None;
            }
            // A container or a request that a webhook sets is not the user's to change.
            let mut draft = self.draft.clone();
            let (_, written) = draft.all_resources_mut().find(|(name, _)| **name == at)?;
            if request(written).is_some_and(|it| it != asked) {
                return None;
            }
            let mut lowered_spec = real.clone();
            set(&mut lowered_spec, &at, units)?;
            Some((lowered_spec.requests().get(resource).max(free), Reverse(asked), at, units))
        });
        let (_, Reverse(asked), at, units) = lowered.min()?;
        let [from, to] = [asked, units].map(|it| resource.quantity(it));
        self.edit(&format!("lower the {resource} request from {from} to {to}"), |draft| {
            set(draft, &at, units)
        })
    }

    fn soften(
        &self,
        what: &str,
        index: usize,
        part: fn(&mut Affinity) -> &mut Option<PodAffinity>,
    ) -> Option<Candidate> {
        self.edit(&format!("make the pod {what} preferred, and not required"), |draft| {
            let rules = part(draft.placement.affinity.as_mut()?).as_mut()?;
            let required = rules.required.as_mut().filter(|it| index < it.len())?;
            let term =
                WeightedPodAffinityTerm { weight: 100, pod_affinity_term: required.remove(index) };
            rules.required.take_if(|it| it.is_empty());
            rules.preferred.get_or_insert_default().push(term);
            Some(())
        })
    }

    fn spread(
        &self,
        index: usize,
        says: &str,
        change: impl FnOnce(&mut TopologySpreadConstraint),
    ) -> Option<Candidate> {
        self.edit(says, |draft| {
            draft.placement.topology_spread_constraints.as_mut()?.get_mut(index).map(change)
        })
    }

    fn loosen_spread(&self, index: usize, key: &str) -> Option<Candidate> {
        // Two constraints may not have the same key and action.
        let all = self.draft.placement.topology_spread_constraints.iter().flatten();
        (all.filter(|it| it.topology_key == key).count() == 1).then_some(())?;
        self.spread(index, &format!("make the spread over {key} ScheduleAnyway"), |it| {
            (it.when_unsatisfiable, it.min_domains) = ("ScheduleAnyway".to_owned(), None);
        })
    }
}

/// A label value that meets a requirement.
fn some_value(requirement: &Requirement) -> Option<String> {
    match &requirement.predicate {
        Predicate::In(values) => values.first().cloned(),
        Predicate::Exists => Some(String::new()),
        _ => None,
    }
}
