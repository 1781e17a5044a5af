//! The smallest changes that make a pod fit. Each is proved by running the filters again.

mod candidates;
mod change;
mod patch;
mod target;

use std::sync::Arc;

use berth_core::model::text;

use self::candidates::{Candidate, Case, Change};
use super::{Verdict, near_miss::NearMisses, verdict::shortfall};
use crate::{
    apiserver::ApiServer,
    filters::{ClusterState, PreFilterState},
    plan::SimulatedNodeController,
    snapshot::{PodInfo, SnapshotNode, WrittenSpec},
};

pub(super) use candidates::toleration;
pub use change::Fix;
pub(super) use target::FixTarget;

const MAX_FIXES: usize = 3;
const MAX_CAUSES: usize = 4;
const MAX_STEPS: usize = 5;

/// The steps taken so far towards one node.
#[derive(Clone)]
struct Attempt {
    index: usize,
    node: Arc<SnapshotNode>,
    /// `None` while the spec is untouched.
    draft: Option<WrittenSpec>,
    unpins: bool,
    says: Vec<String>,
    commands: Vec<String>,
    side_effects: Vec<String>,
}

impl Attempt {
    fn changes_the_pod(&self) -> bool {
        self.draft.is_some() || self.unpins
    }
}

/// Finds fixes for the closest nodes: one that changes the pod, and one that changes the node.
pub(super) fn search(
    target: &FixTarget,
    verdict: &Verdict,
    state: &mut ClusterState,
    api_server: &ApiServer,
) -> Vec<Fix> {
    let Some(pod) = target.admitted_pod(None, api_server, state) else { return Vec::new() };
    let nodes = state.nodes().iter().map(|it| &it.node.object);
    let controller = SimulatedNodeController::new(nodes, api_server.policies(), state.snapshot);
    let mut search =
        Search { target, near: NearMisses::of(&pod, state), controller, state, api_server };
    let mut fixes = Vec::from_iter(target.restart(search.state, api_server));
    let mut max_distance = if fixes.is_empty() { u32::MAX } else { 0 };
    for cause in verdict.causes.iter().take(MAX_CAUSES) {
        // Once a near miss has a fix, a far one would only be noise.
        if cause.distance > max_distance || !target.could_go_to(cause.nearest, search.state) {
            continue;
        }
        let attempts =
            [false, true].map(|prefers_node| search.attempt_on(cause.nearest, prefers_node));
        let mut attempts: Vec<_> = attempts.into_iter().flatten().collect();
        // Changing both the pod and the node is worse than changing either alone.
        let is_mixed = |it: &Attempt| it.changes_the_pod() && !it.commands.is_empty();
        if !attempts.iter().all(is_mixed) {
            attempts.retain(|it| !is_mixed(it));
        }
        attempts.sort_by_key(|it| it.says.len());
        for fix in attempts.iter().flat_map(|attempt| search.prove(attempt)) {
            max_distance = max_distance.min(cause.distance + 2);
            if fixes.len() < MAX_FIXES && !fixes.contains(&fix) {
                fixes.push(fix);
            }
        }
    }
    fixes
}

struct Search<'a, 's> {
    target: &'a FixTarget<'a>,
    near: NearMisses,
    controller: SimulatedNodeController<'a>,
    state: &'a mut ClusterState<'s>,
    api_server: &'a ApiServer<'a>,
}

/// How far an attempt is from fitting: the reasons left, and then the room that is short.
type Gap = (usize, i64);

impl Search<'_, '_> {
    /// Removes one reason after another from a node, each by the first step that helps.
    fn attempt_on(&mut self, index: usize, prefers_the_node: bool) -> Option<Attempt> {
        let node = self.state.nodes().get(index)?.node.clone();
        let mut attempt = Attempt {
            index,
            node,
            draft: None,
            unpins: false,
            says: Vec::new(),
            commands: Vec::new(),
            side_effects: Vec::new(),
        };
        let (mut gap, mut candidates) = self.look(&attempt)?;
        for _ in 0..MAX_STEPS {
            candidates
                .sort_by_key(|it| matches!(it.change, Change::Node { .. }) != prefers_the_node);
            (attempt, (gap, candidates)) = candidates.into_iter().find_map(|step| {
                let next = self.take(&attempt, step);
                let seen = self.look(&next).filter(|(left, _)| *left < gap)?;
                Some((next, seen))
            })?;
            if gap.0 == 0 {
                return Some(attempt);
            }
        }
        None
    }

    fn take(
        &self,
        attempt: &Attempt,
        Candidate { says, side_effect, change }: Candidate,
    ) -> Attempt {
        let mut next = attempt.clone();
        next.says.push(says);
        next.side_effects.extend(side_effect);
        match change {
            Change::Spec(draft) => next.draft = Some(*draft),
            Change::Unpin => next.unpins = true,
            Change::Node { object, command } => {
                // A change that Berth itself would undo is no fix.
                next.node = Arc::new(attempt.node.with(self.controller.settle(&object, &[]).0));
                next.commands.push(command);
            }
        }
        next
    }

    /// Runs the filters on the cluster as an attempt would leave it.
    fn trying<T>(
        &mut self,
        attempt: &Attempt,
        evaluate: impl FnOnce(&PodInfo, &ClusterState, &NearMisses) -> T,
    ) -> Option<T> {
        let before = self.state.replace_node(attempt.index, attempt.node.clone());
        let edited = attempt.changes_the_pod().then(|| {
            let template = &self.target.template;
            let pod =
                attempt.draft.clone().map_or_else(|| template.clone(), |it| template.with_spec(it));
            if attempt.unpins { pod.unpinned() } else { pod }
        });
        let pod = self.target.admitted_pod(edited.as_ref(), self.api_server, self.state);
        let verdict = pod.map(|pod| evaluate(&pod, self.state, &self.near));
        self.state.replace_node(attempt.index, before);
        verdict
    }

    fn look(&mut self, attempt: &Attempt) -> Option<(Gap, Vec<Candidate>)> {
        let draft = attempt.draft.as_ref().unwrap_or(&self.target.template.spec.written);
        self.trying(attempt, |pod, state, near| {
            let node = &state.nodes()[attempt.index];
            let reasons = PreFilterState::new(pod, state).reasons(node);
            let case = Case { draft, pod, node: &node.node, near, snapshot: state.snapshot };
            let candidates = reasons.first().map(|reason| candidates::for_reason(reason, &case));
            ((reasons.len(), shortfall(&reasons)), candidates.unwrap_or_default())
        })
    }

    fn prove(&mut self, attempt: &Attempt) -> Vec<Fix> {
        let target = self.target;
        let Some(fit @ 1..) =
            self.trying(attempt, |pod, state, _| target.count_feasible(pod, state))
        else {
            return Vec::new();
        };
        let says = text::list(&attempt.says, MAX_STEPS);
        let own = Fix {
            side_effects: attempt.side_effects.clone(),
            ..Fix::new(&says, attempt.commands.clone(), fit)
        };
        let own = target.with_patch(own, attempt.draft.as_ref(), attempt.unpins);
        let draft = if attempt.commands.is_empty() { attempt.draft.as_ref() } else { None };
        let by_profile =
            draft.and_then(|it| target.profile_fix(&says, it, self.state, self.api_server));
        by_profile.into_iter().chain([own]).collect()
    }
}
