//! What to do about one pod, and the reasons to leave it alone.

use std::sync::Arc;

use super::{Action, Stage, stage};
use crate::{
    audit::Finding,
    creation::Admitter,
    longhorn,
    replacement::{Fate, fate, schedule},
    scheduler::State,
    snapshot::{Kind, Ledger, Pod, Rollout, Workload},
};

/// Chooses an action and makes it in `state`, or says why the pod must be left.
pub(super) fn decide(
    finding: &Finding,
    may_interrupt: bool,
    state: &mut State,
    admitter: &Admitter,
) -> Result<Action, String> {
    let (pod, snapshot, turn) = (&finding.pod, state.snapshot, stage(finding));
    check_knowledge(pod, state)?;
    let is_behind = finding.profile.is_some() && turn == Stage::Workloads;
    let is_only_behind = is_behind && !finding.kind.is_about_its_node();
    if is_only_behind && admitter.is_uninstalled() {
        return Err(
            "Berth's webhook is not registered, so a new pod would be no different".to_owned()
        );
    }
    if turn == Stage::Workloads && !may_interrupt && pod.node.is_some() {
        let why = [
            (pod.runs_to_completion(), "it would lose its work"),
            (pod.is_spared, "an annotation asks that it not be disrupted"),
        ];
        if let Some((_, why)) = why.into_iter().find(|(holds, _)| *holds) {
            return Err(format!("{why}; --interrupt moves it all the same"));
        }
    }
    if let Some(workload) = snapshot
        .top_workload(pod)
        .filter(|it| is_behind && matches!(it.rollout, Rollout::Rolling | Rollout::Surging))
        && roll(workload, state, admitter)
    {
        return Ok(Action::Restart { workload: workload.id.clone() });
    }
    if let Some(why) = Ledger::new(snapshot).overlap(pod) {
        return Err(why);
    }
    check_neighbours(pod, turn, state)?;

    state.remove(pod);
    let outcome = match (fate(pod, state, admitter), turn) {
        // Such a pod is for this node alone, and the point is that it does not return.
        (Fate::Barred(_) | Fate::Refused(_), Stage::Agents) => Ok(()),
        (_, Stage::Pinned) if snapshot.owner_of(pod).is_none() => Ok(()),
        (Fate::Placed(new, _), _) if !is_only_behind && new.is_pinned() && new.node == pod.node => {
            Err(format!(
                "it would come straight back, as the template of {} sets nodeName; remove that",
                finding.subject.workload
            ))
        }
        (Fate::Placed(new, node), _) => {
            state.place(*new, node);
            Ok(())
        }
        (Fate::Barred(why), _) => Err(format!("its replacement could not run on its node: {why}")),
        (Fate::Homeless(_, why), _) => Err(format!("its replacement would fit no node: {why}")),
        (Fate::Refused(why), _) => Err(format!("its replacement would be refused: {why}")),
    };
    outcome.inspect_err(|_| state.add(pod))?;
    Ok(Action::Evict)
}

/// Nothing is evicted on a guess.
fn check_knowledge(pod: &Pod, state: &State) -> Result<(), String> {
    let snapshot = state.snapshot;
    let owner = pod.owner.as_ref().ok_or("it has no owner, so nothing would create it again")?;
    let storage = if pod.volumes.is_empty() { &[] } else { Kind::STORAGE };
    let needed = [&[Kind::Node, Kind::Pod], Kind::POLICIES, storage].concat();
    if let Some(gap) =
        needed.into_iter().chain(owner.workload_kind()).find_map(|kind| snapshot.gap(kind))
    {
        return Err(format!("whether its replacement would fit is not known: {gap}"));
    }
    if owner.workload_kind().is_some() && snapshot.owner_of(pod).is_none() {
        return Err(format!("its owner {owner} does not exist, so nothing would create it again"));
    }
    Ok(())
}

/// Looks at the pods that would still be on the node.
fn check_neighbours(pod: &Arc<Pod>, turn: Stage, state: &State) -> Result<(), String> {
    let mut others =
        state.node_of(pod).into_iter().flat_map(|it| &it.pods).filter(|it| !Arc::ptr_eq(it, pod));
    match turn {
        // An agent that leaves for good may be the node's storage driver, or its network.
        Stage::Agents => {
            let is_vital = *pod.namespace == *"kube-system"
                || pod.placement().priority_class_name.as_deref() == Some("system-node-critical");
            let needs_it = |it: &&Arc<Pod>| {
                !it.is_daemon()
                    && !it.is_mirror()
                    && (!it.volumes.is_empty() || is_vital && !it.is_pinned())
            };
            others.find(needs_it).map_or(Ok(()), |user| {
                Err(format!("it would not come back, and {user} stays on the node and may need it; move that first, or let the DaemonSet tolerate the node"))
            })
        }
        Stage::Pinned if longhorn::owns(pod) => {
            others.find(|it| longhorn::is_manager(it)).map_or(Ok(()), |manager| {
                Err(format!(
                    "it would come straight back, since {manager} stays on the node and creates it"
                ))
            })
        }
        Stage::Pinned | Stage::Workloads => Ok(()),
    }
}

/// Replaces all of a workload's pods in `state`, if a rollout could start and could finish.
fn roll(workload: &Workload, state: &mut State, admitter: &Admitter) -> bool {
    let snapshot = state.snapshot;
    let new = || admitter.create(&snapshot.new_pod(workload, 0), None);
    if workload.rollout == Rollout::Surging
        && !workload.template.is_daemon()
        && !new().is_ok_and(|(pod, _)| matches!(schedule(pod, state), Fate::Placed(..)))
    {
        return false;
    }
    let mut pods = snapshot.pods_of(&workload.id);
    pods.retain(|pod| pod.is_waiting() || state.holds(pod));
    let replace_all = |state: &mut State| {
        pods.iter().all(|pod| match fate(pod, state, admitter) {
            Fate::Placed(new, node) => {
                state.place(*new, node);
                true
            }
            _ => false,
        })
    };
    if !state.without(&pods, replace_all) {
        return false;
    }
    for pod in &pods {
        state.remove(pod);
    }
    replace_all(state)
}
