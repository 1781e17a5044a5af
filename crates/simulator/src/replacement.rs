//! What would take a pod's place, and where that would go.

use berth_core::admission::difference::{self, Field};

use crate::{
    apiserver::{ApiServer, Refused, as_daemon},
    filters::{
        ClusterState, NodeInfo, PreFilterState, Reason, describe, taint_and_affinity_reasons,
    },
    snapshot::PodInfo,
};

/// How many nodes are compared for the one that comes next to a cordoned one.
const SAMPLE: usize = 20;

/// What becomes of a new pod.
#[derive(Clone, Debug)]
pub(crate) enum Replacement {
    /// It gets the node with this index.
    Placed(Box<PodInfo>, usize),
    /// It is tied to its node, and is kept off for this reason.
    CannotRunOnNode(String),
    /// It fits nowhere, and this is the closest node.
    Unschedulable(Box<PodInfo>, String),
    Refused(Refused),
}

/// What becomes of the pod that would be created once `pod` has gone from `state`.
pub(crate) fn simulate_replacement(
    pod: &PodInfo,
    state: &ClusterState,
    api_server: &ApiServer,
) -> Replacement {
    let template = state.snapshot.successor(pod);
    let own = if template.is_daemon() { daemon_node(pod, state) } else { state.node_of(&template) };
    let new = match api_server.create(&template, own.map(|it| &*it.node)) {
        Ok((new, _)) => new,
        Err(refused) => return Replacement::Refused(refused),
    };
    if !new.is_daemon() && !new.is_pinned() {
        return schedule(new, state);
    }
    let Some(own) = own else {
        return Replacement::CannotRunOnNode("its node does not exist".to_owned());
    };
    let filters = PreFilterState::new(&new, state);
    let effective_pod = daemon_template(&template);
    let reasons = if new.is_daemon() {
        let excluded = taint_and_affinity_reasons(&effective_pod, own);
        if excluded.is_empty() { filters.reasons(own) } else { excluded }
    } else {
        filters.kubelet_reasons(own)
    };
    if reasons.is_empty() {
        return Replacement::Placed(Box::new(new.clone()), own.index);
    }
    Replacement::CannotRunOnNode(describe(&reasons))
}

/// What becomes of a pod that the scheduler is to place.
pub(crate) fn schedule(pod: PodInfo, state: &ClusterState) -> Replacement {
    let filters = PreFilterState::new(&pod, state);
    let chosen = filters.choose().map(|node| node.index).map_err(|nearest| match nearest {
        Some(node) => {
            let reasons = filters.reasons(node);
            let closest =
                format!("on the closest node, {}, {}", node.node.name(), describe(&reasons));
            // That a node which is being drained is cordoned tells nobody what to do.
            let is_open = |it: &&NodeInfo| !it.node.object.is_cordoned() && !it.node.is_gone;
            let others = state
                .nodes()
                .iter()
                .filter(is_open)
                .take(SAMPLE)
                .map(|it| (it, filters.reasons(it)));
            let distance = |reasons: &[Reason]| reasons.iter().map(Reason::distance).sum::<u32>();
            let next =
                node.node.object.is_cordoned().then(|| others.min_by_key(|it| distance(&it.1)));
            match next.flatten() {
                Some((next, reasons)) => {
                    format!("{closest}; on {}, {}", next.node.name(), describe(&reasons))
                }
                None => closest,
            }
        }
        None => "there are no nodes".to_owned(),
    });
    drop(filters);
    match chosen {
        Ok(node) => Replacement::Placed(Box::new(pod), node),
        Err(why) => Replacement::Unschedulable(Box::new(pod), why),
    }
}

/// The node that a DaemonSet's pod is on, or is waiting for.
pub(crate) fn daemon_node<'a>(pod: &PodInfo, state: &'a ClusterState) -> Option<&'a NodeInfo> {
    state.node_of(pod).or_else(|| state.node(pod.placement().required_terms()?.first()?.node()?))
}

/// A DaemonSet's template as its controller sees it, which is before any admission.
pub(crate) fn daemon_template(template: &PodInfo) -> PodInfo {
    let mut draft = template.spec.written.clone();
    as_daemon(&mut draft);
    template.with_spec(draft)
}

/// The fields that a profile can set in which two pods differ.
pub(crate) fn changed_fields(old: &PodInfo, new: &PodInfo) -> Vec<Field> {
    let mut changed = difference::between(old.placement(), new.placement(), old.placement_mode());
    // Under the same profiles, the sidecar comes and goes with Berth's version and the moment.
    let has_sidecar = |pod: &PodInfo| pod.placement().sidecar().is_some();
    if has_sidecar(old) != has_sidecar(new) && old.applied_profiles().eq(new.applied_profiles()) {
        changed.retain(|field| *field != Field::PreStop);
    }
    changed
}
