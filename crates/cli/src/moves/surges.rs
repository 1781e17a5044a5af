//! The steps that start a replacement first, as calls of the mover.

use std::time::Duration;

use berth_client::{
    ApiError,
    moves::{self, Move},
};
use berth_core::eviction::{Intent, MoveState, Write};
use berth_simulator::{
    drain::must_leave,
    evict::EvictionStep,
    snapshot::{PodInfo, Snapshot},
};
use jiff::Timestamp;

use super::Session;
use crate::output::GOOD;

/// How long after `--timeout` a replacement still counts as this command's.
const SLACK: Duration = Duration::from_mins(1);

/// The move of a step's pod. Only a pod of one of Kubernetes' workloads has one.
pub(super) fn move_of(step: &EvictionStep) -> Option<Move> {
    let (namespace, uid) = (step.subject.namespace.clone(), step.pod.uid.clone());
    Some(Move { namespace, uid, controller: step.controller()? })
}

impl Session {
    /// `longest_wait` is how long the step may wait beyond `--timeout`.
    pub(super) async fn advance(
        &self,
        moving: &Move,
        intent: Intent,
        longest_wait: Duration,
    ) -> Result<MoveState, ApiError> {
        let expires = Timestamp::now().checked_add(self.timeout + longest_wait + SLACK);
        let progress = moving.advance(
            &self.client,
            |_| intent,
            Timestamp::now,
            expires.unwrap_or(Timestamp::MAX),
        );
        Ok(progress.await.outcome?.1)
    }

    pub(super) async fn cancel(&self, moving: &Move) -> Result<(), ApiError> {
        self.advance(moving, Intent::Cancel, Duration::ZERO).await.map(drop)
    }
}

/// Settles the replacements that killed commands have left, except those that `steps` will use. One
/// for a pod that is not this command's is left until it expires, since its command may still be running.
pub(crate) async fn remove_leftovers(
    session: &Session,
    snapshot: &Snapshot,
    namespace: Option<&str>,
    steps: &[&EvictionStep],
    draining: &[String],
) -> Result<(), ApiError> {
    if !snapshot.has_spares() {
        return Ok(());
    }
    for spare in moves::spares(&session.client, namespace).await? {
        let pods = || snapshot.pods().filter(|pod| *pod.namespace == *spare.of.namespace);
        let is_draining = |pod: &PodInfo| draining.iter().any(|it| pod.node.as_deref() == Some(it));
        let is_in_the_way = pods().any(|pod| pod.name == spare.name && is_draining(pod));
        let old = pods().find(|pod| pod.uid == spare.of.uid && must_leave(pod));
        let is_wanted = match steps.iter().find(|step| step.pod.uid == spare.of.uid) {
            Some(step) => step.surges(),
            None => Timestamp::now() < spare.expires && old.is_some_and(|pod| !is_draining(pod)),
        };
        if is_wanted && !is_in_the_way {
            continue;
        }
        let progress = spare
            .of
            .advance(&session.client, |_| Intent::Cancel, Timestamp::now, spare.expires)
            .await;
        progress.outcome?;
        let verb = if progress.written.contains(&Write::Adopt) { "keep" } else { "delete" };
        let pod = format!("{}/{}", spare.of.namespace, spare.name);
        session.progress.say(
            GOOD,
            "done",
            format_args!("{verb} pod {pod}, which an earlier move started"),
        );
    }
    Ok(())
}
