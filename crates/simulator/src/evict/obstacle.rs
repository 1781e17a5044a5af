//! The reasons not to move a pod, or not yet.

use berth_core::eviction::{Blocker, NoSurge};
use k8s_openapi::jiff::Timestamp;

use crate::{replacement::Replacement, snapshot::PodInfo};

/// Why a pod is not moved. Each message follows the pod's name.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each message documents its variant")]
pub enum Obstacle {
    #[error("it has no owner, so nothing would create it again; --force deletes it all the same")]
    NoOwner,
    #[error(
        "its owner {0} does not exist, so nothing would create it again; --force deletes it all the same"
    )]
    OwnerGone(String),
    #[error(
        "its owner {0} is not in the snapshot, so nothing says what would replace it; write a whole one with berth snapshot"
    )]
    OwnerNotRead(String),
    #[error("it would lose its work; --interrupt moves it all the same")]
    RunsToCompletion,
    #[error(
        "an annotation asks that it not be disrupted{}; --interrupt moves it all the same",
        .0.map(|end| format!(" until {end}")).unwrap_or_default()
    )]
    Protected(Option<Timestamp>),
    #[error(
        "the data in its {kind} volume {name} would be lost; --delete-emptydir-data allows that"
    )]
    DataLost { kind: &'static str, name: String },
    #[error(
        "the data in its hostPath volume {0} would be left behind; --delete-emptydir-data allows that"
    )]
    DataLeftBehind(String),
    #[error(
        "{0} would have no Ready pod for a time; add a replica, or allow that with --allow-outage"
    )]
    Outage(String),
    #[error("PodDisruptionBudget {name} {why}")]
    BudgetBlocks { name: String, why: Blocker },
    #[error(
        "Longhorn keeps replicas of your volumes on its node; take the steps for Longhorn, and then add --longhorn-replicas-moved"
    )]
    HoldsReplicas,
    #[error(
        "PodDisruptionBudget {0} guards Longhorn's replicas on its node; leave that as it is, and take the steps for Longhorn"
    )]
    GuardsReplicas(String),
    #[error("{0}")]
    SeveralBudgets(String),

    #[error("whether its replacement would fit is not known: {0}")]
    Unknown(String),
    #[error("its replacement would fit no node: {0}")]
    NoRoom(String),
    #[error("node {0}, which was to take its replacement, has gone; run this again")]
    NodeGone(String),
    #[error("its replacement could not run on its node: {0}")]
    CannotRunOnNode(String),
    #[error("its replacement would be refused: {0}")]
    Refused(String),
    #[error("it would come straight back, as the template of {0} sets nodeName; remove that")]
    PinnedByTemplate(String),
    #[error("it would come straight back, since {0} stays on the node and creates it")]
    CreatorStays(String),
    #[error(
        "it would not come back, and {0} stays on the node and may need it; move that first, or let \
         the DaemonSet tolerate the node"
    )]
    Needed(String),
    #[error("{0}; patch the DaemonSet instead")]
    NeedsPatch(String),
    #[error(
        "it is already on a node that its profiles want, and lacks only the fields that say so; it gets those when it is next replaced"
    )]
    AlreadyInPlace,
    #[error("Berth's webhook is not registered, so a new pod would be no different")]
    WebhookNotRegistered,
    #[error(
        "Berth's webhook does not answer, so a new pod would miss its profiles; run berth doctor"
    )]
    WebhookDown,
    #[error("a restart would also move {0}, which is not on a node that --node names")]
    OutsideNodes(String),
    #[error("a restart would take {0} pods down at once, which is more than --max-unavailable")]
    RollsTooFast(usize),
    #[error("a restart would also move {0}, and {1}")]
    Sibling(String, Box<Self>),
    #[error("{0}, and without one {1}")]
    CannotSurge(NoSurge, Box<Self>),
    #[error("the scheduler put its replacement on {0}, outside the pool that was to take it")]
    ReplacementFellBack(String),
    #[error("the API server refused: {0}")]
    WriteRefused(String),

    #[error("{0} has requests in flight that its grace period would cut")]
    Busy(String),
    #[error("{workload} has {ready} of {wanted} pods Ready")]
    Unhealthy { workload: String, ready: usize, wanted: usize },
    #[error("{0} is in the middle of a rollout")]
    RollingOut(String),
    #[error("PodDisruptionBudget {name} allows too few disruptions now: it {why}")]
    BudgetExhausted { name: String, why: Blocker },
    #[error("PodDisruptionBudget {name} {why}")]
    BudgetLiftedLater { name: String, why: Blocker },
    #[error("{0} is still stopping, and may need it")]
    NeighbourStopping(String),
    #[error("the API server holds the eviction back: {0}")]
    EvictionDelayed(String),
}

impl Obstacle {
    /// Whether it may go away by itself, and so is worth waiting for.
    pub fn is_temporary(&self) -> bool {
        matches!(
            self,
            Self::Busy(_)
                | Self::Unhealthy { .. }
                | Self::RollingOut(_)
                | Self::BudgetExhausted { .. }
                | Self::BudgetLiftedLater { .. }
                | Self::NeighbourStopping(_)
                | Self::EvictionDelayed(_)
        )
    }

    /// Whether it is a harm that a flag allows.
    pub(crate) fn has_flag(&self) -> bool {
        matches!(
            self,
            Self::NoOwner
                | Self::OwnerGone(_)
                | Self::RunsToCompletion
                | Self::Protected(_)
                | Self::DataLost { .. }
                | Self::DataLeftBehind(_)
                | Self::Outage(_)
                | Self::Busy(_)
        )
    }
}

/// A replacement with the index of its node, or why it gets none.
pub(super) fn placed(replacement: Replacement) -> Result<(Box<PodInfo>, usize), Obstacle> {
    match replacement {
        Replacement::Placed(new, node) => Ok((new, node)),
        Replacement::CannotRunOnNode(why) => Err(Obstacle::CannotRunOnNode(why)),
        Replacement::Unschedulable(_, why) => Err(Obstacle::NoRoom(why)),
        Replacement::Refused(why) => Err(Obstacle::Refused(why.to_string())),
    }
}

/// Fails with the first obstacle that waiting would not remove, or else the first of all.
pub(super) fn most_severe(obstacles: impl IntoIterator<Item = Obstacle>) -> Result<(), Obstacle> {
    obstacles.into_iter().min_by_key(Obstacle::is_temporary).map_or(Ok(()), Err)
}
