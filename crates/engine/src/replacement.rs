//! What would take a pod's place, and where that would go.

use k8s_openapi::api::core::v1::TopologySpreadConstraint;

use crate::{
    creation::{Admitter, Refused, as_daemon},
    pod::{Affinity, PodSpec},
    scheduler::{NodeInfo, State, Trial, describe, unwanted},
    snapshot::Pod,
};

/// What becomes of a new pod.
#[derive(Clone, Debug)]
pub(crate) enum Fate {
    /// It gets the node with this index.
    Placed(Box<Pod>, usize),
    /// It is tied to its node, and is kept off for this reason.
    Barred(String),
    /// It fits nowhere, and this is the nearest miss.
    Homeless(Box<Pod>, String),
    Refused(Refused),
}

/// The fate of the pod that would be created once `pod` has gone from `state`.
pub(crate) fn fate(pod: &Pod, state: &State, admitter: &Admitter) -> Fate {
    let template = state.snapshot.successor(pod);
    let own = if template.is_daemon() { daemon_node(pod, state) } else { state.node_of(&template) };
    let new = match admitter.create(&template, own.map(|it| &*it.node)) {
        Ok((new, _)) => new,
        Err(refused) => return Fate::Refused(refused),
    };
    if !new.is_daemon() && !new.is_pinned() {
        return schedule(new, state);
    }
    let Some(own) = own else { return Fate::Barred("its node does not exist".to_owned()) };
    let (trial, judged) = (Trial::new(&new, state), daemon_template(&template));
    let reasons = if new.is_daemon() {
        let mut reasons = unwanted(&judged, own);
        if reasons.is_empty() {
            reasons = trial.reasons(own);
        }
        reasons
    } else {
        trial.kubelet_reasons(own)
    };
    if reasons.is_empty() {
        return Fate::Placed(Box::new(new.clone()), own.index);
    }
    Fate::Barred(describe(&reasons))
}

/// The fate of a pod that the scheduler is to place.
pub(crate) fn schedule(pod: Pod, state: &State) -> Fate {
    let trial = Trial::new(&pod, state);
    let chosen = trial.choose().map(|node| node.index).map_err(|nearest| match nearest {
        Some(node) => {
            format!("on the nearest miss, {}, {}", node.node.name(), describe(&trial.reasons(node)))
        }
        None => "there are no nodes".to_owned(),
    });
    drop(trial);
    match chosen {
        Ok(node) => Fate::Placed(Box::new(pod), node),
        Err(why) => Fate::Homeless(Box::new(pod), why),
    }
}

/// The node that a DaemonSet's pod is on, or is waiting for.
pub(crate) fn daemon_node<'a>(pod: &Pod, state: &'a State) -> Option<&'a NodeInfo> {
    state.node_of(pod).or_else(|| state.node(pod.placement().required_terms()?.first()?.node()?))
}

/// A DaemonSet's template as its controller judges it, which is before any admission.
pub(crate) fn daemon_template(template: &Pod) -> Pod {
    let mut draft = template.spec.written.clone();
    as_daemon(&mut draft);
    template.with_spec(draft)
}

/// The fields that a profile can set in which two pods differ.
pub(crate) fn changed_fields(old: &Pod, new: &Pod) -> Vec<&'static str> {
    let (a, b) = (old.placement(), new.placement());
    let text = |own: &'_ Option<String>, default: &str| {
        own.clone().filter(|it| !it.is_empty() && it != default)
    };
    let within =
        |few: &Pod, all: &Pod| few.tolerations().iter().all(|it| all.tolerations().contains(it));
    let hooks = |spec: &'_ PodSpec| {
        spec.containers
            .iter()
            .flatten()
            .filter_map(|it| it.lifecycle.clone()?.pre_stop)
            .collect::<Vec<_>>()
    };
    // The API server adds label keys to these selectors, and the DaemonSet controller adds a node.
    let spread = |spec: &PodSpec| {
        let all = spec.topology_spread_constraints.iter().flatten();
        all.map(|it| TopologySpreadConstraint { label_selector: None, ..it.clone() })
            .collect::<Vec<_>>()
    };
    let affinity = |spec: &PodSpec| {
        let Affinity { node_affinity, pod_affinity, pod_anti_affinity } =
            *spec.affinity.clone().unwrap_or_default();
        let sizes = [pod_affinity, pod_anti_affinity].map(Option::unwrap_or_default).map(|it| {
            (it.required.unwrap_or_default().len(), it.preferred.unwrap_or_default().len())
        });
        let nodes = node_affinity.unwrap_or_default();
        (nodes.required.filter(|_| !old.is_daemon()), nodes.preferred, sizes)
    };
    [
        ("tolerations", !within(old, new) || !within(new, old)),
        ("nodeSelector", old.spec.nodes.labels != new.spec.nodes.labels),
        ("affinity", affinity(a) != affinity(b)),
        ("topologySpreadConstraints", spread(a) != spread(b)),
        ("schedulerName", old.other_scheduler() != new.other_scheduler()),
        ("priorityClassName", text(&a.priority_class_name, "") != text(&b.priority_class_name, "")),
        ("runtimeClassName", text(&a.runtime_class_name, "") != text(&b.runtime_class_name, "")),
        (
            "securityContext",
            a.security_context.clone().unwrap_or_default()
                != b.security_context.clone().unwrap_or_default(),
        ),
        (
            "dns",
            (text(&a.dns_policy, "ClusterFirst"), &a.dns_config)
                != (text(&b.dns_policy, "ClusterFirst"), &b.dns_config),
        ),
        ("resources", old.spec.requests != new.spec.requests),
        ("grace period", old.grace_seconds() != new.grace_seconds()),
        ("preStop", hooks(a) != hooks(b)),
    ]
    .into_iter()
    .filter_map(|(field, differs)| differs.then_some(field))
    .collect()
}
