//! Choosing how to move one pod, by what would take its place.

use std::{collections::BTreeSet, sync::Arc};

use berth_core::{
    eviction::NoSurge,
    model::kind::{Kind, ObjectId},
    policy::profile::Profile,
};

use super::{
    Action, Command, Obstacle, Stage, fallback,
    obstacle::{most_severe, placed},
    safety_checks::{SafetyChecks, has_controller},
};
use crate::{
    audit::Finding,
    filters::{ClusterState, NodeInfo, PreFilterState, Reason},
    replacement::{Replacement, changed_fields, schedule, simulate_replacement},
    snapshot::{PodInfo, Rollout, Workload},
    surge,
};

/// A way to move a pod, with what it would have to wait for now.
pub(super) struct Choice {
    pub(super) action: Action,
    pub(super) wait: Option<Obstacle>,
}

/// How one pod would move by itself.
pub(crate) struct Route {
    /// Why it has to stop before its replacement starts, if it has to.
    pub(crate) no_surge: Option<NoSurge>,
    /// Whether `obstacles` are those of a move whose replacement starts first.
    pub(crate) would_surge: bool,
    pub(crate) obstacles: Vec<Obstacle>,
}

/// A replacement with the index of its node, unless none is wanted.
type Placed = Option<(Box<PodInfo>, usize)>;

/// Makes each choice in a model of the cluster, so that replacements compete for room.
pub(crate) struct Chooser<'a> {
    pub(crate) checks: SafetyChecks<'a>,
    pub(crate) state: ClusterState<'a>,
    /// The workloads whose pods are to be moved one by one, if at all.
    unrestartable: BTreeSet<ObjectId>,
}

impl<'a> Chooser<'a> {
    pub(crate) fn new(
        checks: SafetyChecks<'a>,
        state: ClusterState<'a>,
        unrestartable: BTreeSet<ObjectId>,
    ) -> Self {
        Self { checks, state, unrestartable }
    }

    /// `pools` are those that its replacement has to get into, if it is to leave a fallback.
    pub(super) fn choose(
        &mut self,
        finding: &Finding,
        pools: &[String],
    ) -> Result<Choice, Obstacle> {
        let pod = &finding.pod;
        let stage = Stage::of(finding);
        let is_about_its_node = finding.kind.is_about_its_node();
        self.check_can_simulate(pod)?;
        if finding.patch.is_some() {
            return Err(Obstacle::NeedsPatch(finding.message.clone()));
        }
        if (!is_about_its_node || !pools.is_empty()) && self.checks.api_server.is_uninstalled() {
            return Err(Obstacle::WebhookNotRegistered);
        }
        if stage == Stage::Workloads && pools.is_empty() && self.is_in_place(pod) {
            return Err(Obstacle::AlreadyInPlace);
        }
        waiting_for(most_severe(self.checks.losses(pod, stage)))?;
        // A move can pick the moment when a pod is idle, and a rollout cannot.
        let prefers_move = is_about_its_node || self.checks.could_interrupt_requests(pod);
        let moves_alone = !pools.is_empty()
            || prefers_move && surge::check_workload(pod, self.state.snapshot).is_ok();
        if !moves_alone && let Some(restart) = self.restart(finding) {
            return Ok(restart);
        }
        let Route { no_surge, obstacles, .. } = self.route_to(pod, stage, is_about_its_node, pools);
        let wait = waiting_for(most_severe(obstacles))?;
        Ok(Choice { action: Action::Evict { surge: no_surge.is_none() }, wait })
    }

    /// How a pod would leave its node.
    pub(crate) fn route(&mut self, pod: &Arc<PodInfo>, stage: Stage) -> Route {
        self.route_to(pod, stage, true, &[])
    }

    /// Moves the pod in the model, unless something would keep it from moving for good.
    fn route_to(
        &mut self,
        pod: &Arc<PodInfo>,
        stage: Stage,
        must_leave: bool,
        pools: &[String],
    ) -> Route {
        // What an earlier run started for it will be used, so that takes no further room.
        if let Some(spare) = self.state.snapshot.spare_for(pod) {
            self.state.remove(spare);
        }
        let surging = self.surging_replacement(pod, stage, pools);
        let no_surge = surging.as_ref().err().cloned();
        self.state.remove(pod);
        let replacement =
            surging.map(Some).or_else(|_| self.replacement(pod, stage, must_leave, pools));

        // In a drain, what depends on the pod has left before it, or stays with the node.
        let node =
            self.state.node_of(pod).filter(|_| self.checks.settings.command == Command::Evict);
        let neighbours = node.map_or(&[][..], |node| &node.pods);
        let mut obstacles = Vec::from_iter(replacement.as_ref().err().cloned());
        // With room, a Deployment would have no downtime, so its lack is the one thing to fix.
        let would_surge = match no_surge {
            Some(NoSurge::NoRoom(_) | NoSurge::Refused(_)) => replacement.is_err(),
            _ => no_surge.is_none(),
        };
        obstacles.extend(self.checks.obstacles(pod, stage, would_surge, neighbours));
        match replacement {
            _ if !obstacles.iter().all(Obstacle::is_temporary) => self.state.add(pod),
            Ok(Some((new, node))) => self.state.place(*new, node),
            Ok(None) | Err(_) => {}
        }
        Route { no_surge, would_surge, obstacles }
    }

    fn surging_replacement(
        &self,
        pod: &PodInfo,
        stage: Stage,
        pools: &[String],
    ) -> Result<(Box<PodInfo>, usize), NoSurge> {
        surge::check_workload(pod, self.state.snapshot)?;
        if !pod.is_ready() || stage != Stage::Workloads {
            return Err(NoSurge::NotReady);
        }
        let (new, node) = surge::simulate(pod, &self.state, self.checks.api_server)?;
        self.keep_to(pools, new, node).map_err(NoSurge::NoRoom)
    }

    /// Puts a replacement on another node if this one is outside `pools`, given that there are any,
    /// or is being drained. A pod may tolerate the cordon.
    fn keep_to(
        &self,
        pools: &[String],
        new: Box<PodInfo>,
        node: usize,
    ) -> Result<(Box<PodInfo>, usize), String> {
        let (nodes, policies) = (self.state.nodes(), self.checks.api_server.policies());
        let is_drain = self.checks.settings.command == Command::Drain;
        let is_wanted = |node: &NodeInfo| {
            (pools.is_empty() || pools.iter().any(|pool| fallback::is_in(node, pool, policies)))
                && !(is_drain && node.node.object.is_cordoned())
        };
        if is_wanted(&nodes[node]) {
            return Ok((new, node));
        }
        let filters = PreFilterState::new(&new, &self.state);
        let found = nodes
            .iter()
            .find(|it| is_wanted(it) && filters.reasons(it).is_empty())
            .map(|it| it.index);
        drop(filters);
        found.map(|node| (new, node)).ok_or_else(|| match pools {
            [] => "it fits only on a cordoned node, and tolerates that".to_owned(),
            _ => format!("pool {} is full", pools.join(" or ")),
        })
    }

    /// Nothing is moved on a guess.
    fn check_can_simulate(&self, pod: &PodInfo) -> Result<(), Obstacle> {
        let storage = if pod.volumes.is_empty() { &[] } else { Kind::STORAGE };
        let needed = [&[Kind::Node, Kind::Pod, Kind::PodDisruptionBudget], Kind::POLICIES, storage];
        let owner = pod.owner.as_ref().and_then(|it| it.workload_kind());
        let gap =
            needed.concat().into_iter().chain(owner).find_map(|it| self.state.snapshot.gap(it));
        gap.map_or(Ok(()), |why| Err(Obstacle::Unknown(why)))
    }

    /// Whether all that a new pod would gain is the fields that lead it to a node like this one's.
    fn is_in_place(&mut self, pod: &Arc<PodInfo>) -> bool {
        let api_server = self.checks.api_server;
        let profiles = api_server.profiles(pod);
        if !profiles.iter().any(|it| it.selects_nodes() || !it.pools().is_empty()) {
            return false;
        }
        let Ok((new, _)) = api_server.create(&self.state.snapshot.successor(pod), None) else {
            return false;
        };
        if !changed_fields(pod, &new).iter().all(|field| field.only_chooses_nodes()) {
            return false;
        }
        self.state.without(&[pod], |state| {
            let Some(node) = state.node_of(pod) else { return false };
            // A pool's NoExecute taint is withheld for as long as a pod here does not tolerate it.
            let is_at_home_in = |name: &String| {
                api_server.policies().usable_pool(name).is_some_and(|pool| {
                    let mut evicting = pool.taints().filter(|it| it.evicts());
                    pool.selector().matches(node.node.object.labels())
                        && evicting.all(|it| it.is_tolerated_by(pod.tolerations()))
                })
            };
            let is_content =
                |it: &&Profile| it.pools().is_empty() || it.pools().iter().any(is_at_home_in);
            profiles.iter().all(is_content)
                && api_server.access_denial(pod, &node.node).is_none()
                && PreFilterState::new(&new, state).reasons(node).iter().all(Reason::is_temporary)
        })
    }

    /// What takes the pod's place once it has gone.
    fn replacement(
        &self,
        pod: &PodInfo,
        stage: Stage,
        must_leave: bool,
        pools: &[String],
    ) -> Result<Placed, Obstacle> {
        let snapshot = self.state.snapshot;
        if !has_controller(pod, snapshot) {
            return Ok(None);
        }
        match (simulate_replacement(pod, &self.state, self.checks.api_server), stage) {
            // Such a pod is for this node alone, and the point is that it does not return.
            (Replacement::CannotRunOnNode(_) | Replacement::Refused(_), Stage::DaemonSets) => {
                Ok(None)
            }
            (_, Stage::Pinned | Stage::Storage) if snapshot.owner_of(pod).is_none() => Ok(None),
            (Replacement::Placed(new, _), _)
                if must_leave && new.is_pinned() && new.node == pod.node =>
            {
                let workload = snapshot.top_owner(pod).map(|it| it.to_string());
                Err(Obstacle::PinnedByTemplate(workload.unwrap_or_default()))
            }
            (replacement, _) => {
                let (new, node) = placed(replacement)?;
                self.keep_to(pools, new, node).map(Some).map_err(Obstacle::NoRoom)
            }
        }
    }

    /// A rolling restart, where that is the better way and does no harm.
    fn restart(&mut self, finding: &Finding) -> Option<Choice> {
        let (pod, snapshot) = (&finding.pod, self.state.snapshot);
        let workload = snapshot.top_workload(pod)?;
        let is_only_replica = pod.is_ready() && snapshot.health(pod).wanted <= 1;
        let is_better = match workload.rollout {
            _ if Stage::of(finding) != Stage::Workloads => false,
            Rollout::Never | Rollout::Recreate => false,
            _ if finding.kind.is_about_its_node() && workload.template.is_pinned() => false,
            Rollout::Surging if is_only_replica => true,
            Rollout::Surging | Rollout::Rolling => {
                finding.profile.is_some() && !self.checks.could_interrupt_requests(pod)
            }
        };
        if !is_better || !self.unrestartable.insert(workload.id.clone()) {
            return None;
        }
        let wait = match self.checks.restart(workload, pod) {
            Ok(()) => None,
            Err(wait @ (Obstacle::Busy(_) | Obstacle::RollingOut(_))) => Some(wait),
            Err(_) => return None,
        };
        let action = Action::Restart { workload: workload.id.clone() };
        let would_share_a_disk = workload.id.kind == Kind::Deployment
            && surge::exclusive_volume(&workload.template, snapshot).is_some();
        (!would_share_a_disk && self.roll(workload)).then_some(Choice { action, wait })
    }

    /// Replaces all of a workload's pods in the model, if a rollout could start and could finish.
    fn roll(&mut self, workload: &Workload) -> bool {
        let (state, api_server) = (&mut self.state, self.checks.api_server);
        let snapshot = state.snapshot;
        let new = || api_server.create(&snapshot.new_pod(workload, 0), None);
        if workload.rollout == Rollout::Surging
            && !workload.template.is_daemon()
            && !new().is_ok_and(|(pod, _)| matches!(schedule(pod, state), Replacement::Placed(..)))
        {
            return false;
        }
        let mut pods = snapshot.pods_of(&workload.id);
        pods.retain(|pod| pod.is_waiting() || state.holds(pod));
        let replace_all = |state: &mut ClusterState| {
            pods.iter().all(|pod| match simulate_replacement(pod, state, api_server) {
                Replacement::Placed(new, node) => {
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
}

/// Tells an obstacle that can be waited for from one that cannot.
fn waiting_for(check: Result<(), Obstacle>) -> Result<Option<Obstacle>, Obstacle> {
    match check {
        Ok(()) => Ok(None),
        Err(obstacle) if obstacle.is_temporary() => Ok(Some(obstacle)),
        Err(obstacle) => Err(obstacle),
    }
}
