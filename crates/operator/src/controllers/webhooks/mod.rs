//! Keeps the webhook configurations in step with the policies and the CA.

mod desired;
#[cfg(test)]
mod tests;

use std::{sync::Arc, time::Duration};

use berth_client::{
    ApiError,
    webhooks::{Phase, ca_bundle},
};
use berth_core::admission::registration::register;
use k8s_openapi::api::admissionregistration::v1::{MutatingWebhook, MutatingWebhookConfiguration};
use kube::ResourceExt;
use tokio::time::{Instant, sleep};
use tracing::{info, warn};

use super::{
    context::{Context, Registered},
    driver::{Action, Controller},
};
use crate::{
    backoff::Backoff, cache::changed, certificates::trust, clock, context::Shared, metrics::Write,
    policy::Policy, revert_detector::RevertDetector,
};

/// Time for the API servers, and for this replica's own cache, to see a write.
const SETTLE: Duration = Duration::from_millis(250);

/// How often to look whether an old CA can be dropped.
const RECHECK: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error("{} does not exist; run helm upgrade to restore it", .0.describe())]
    Missing(Phase),
    #[error(
        "something keeps reverting {}; have your GitOps tool ignore its webhooks field, and run only \
         one installation of Berth",
        .0.describe()
    )]
    Reverted(Phase),
}

pub(super) struct WebhookController {
    context: Context,
    /// For each phase.
    reverts: [RevertDetector<Vec<MutatingWebhook>>; 2],
    backoff: Backoff,
    overlap: trust::Overlap,
}

impl Controller for WebhookController {
    fn is_needed(_: &Policy) -> bool {
        true
    }

    fn start(context: Context) -> Self {
        Self {
            context,
            reverts: Default::default(),
            backoff: Backoff::up_to(Duration::from_secs(30)),
            overlap: trust::Overlap::default(),
        }
    }

    async fn reconcile(&mut self) -> Action {
        let Context { shared, authority, registered, .. } = &mut self.context;
        let authority = authority.borrow_and_update().clone().unwrap_or_default();
        let (Some(catalog), true) = (shared.policy.catalog(), shared.validating.is_synced()) else {
            return Action::AWAIT_CHANGE;
        };
        let last = registered.borrow().clone().filter(|last| Arc::ptr_eq(&last.catalog, &catalog));
        let registration = match &last {
            Some(last) => last.registration.clone(),
            None => Arc::new(register(&catalog, &shared.config.exclusions())),
        };

        // Each write is conditional on the version that the bundle was worked out from, or it could
        // drop a CA that a starting replica has added since.
        let lives = Phase::BOTH.map(|phase| shared.configuration(phase));
        let published =
            &lives.iter().flatten().map(|live| ca_bundle(live)).collect::<Vec<_>>().concat();
        let overlap = self.overlap.is_on(&authority, published, Instant::now());
        let bundle = trust::bundle(&authority, overlap, published, clock::now());

        // Neither waits for the other to be possible: each may have been deleted alone.
        let mut result = Ok(());
        for ((phase, live), reverts) in Phase::BOTH.into_iter().zip(lives).zip(&mut self.reverts) {
            let wanted =
                desired::webhooks(&registration, phase, &shared.config, &bundle, live.as_deref());
            result = result.and(store(shared, phase, live, wanted, reverts).await);
            if matches!(&result, Err(Error::Api(error)) if error.is_conflict()) {
                return Action::after(SETTLE);
            }
        }

        let error = result.err().map(|error| error.to_string());
        let recheck = if let Some(error) = &error {
            warn!("{error}");
            self.backoff.next_pause()
        } else {
            self.backoff.reset();
            RECHECK
        };
        if last.is_none_or(|last| last.error != error) {
            registered.send_replace(Some(Registered { catalog, registration, error }));
        }
        Action::Requeue { pause: Duration::ZERO, at: Some(Instant::now() + recheck) }
    }

    async fn changed(&mut self) {
        let Context { shared, authority, .. } = &mut self.context;
        tokio::select! {
            () = changed(&mut shared.policy.catalog) => {}
            () = changed(authority) => {}
            () = shared.webhooks.changed() => {}
            () = shared.validating.changed() => {}
        }
    }
}

/// Writes the webhooks when they differ, and slows down when another writer keeps undoing that.
async fn store(
    shared: &Shared,
    phase: Phase,
    live: Option<Arc<MutatingWebhookConfiguration>>,
    webhooks: Vec<MutatingWebhook>,
    reverts: &mut RevertDetector<Vec<MutatingWebhook>>,
) -> Result<(), Error> {
    if live.as_ref().is_none_or(|live| live.webhooks.as_ref() != Some(&webhooks)) {
        // The chart's configuration must leave with its release, so it is never made again.
        if live.is_none() && !shared.config.is_outside_cluster() {
            return Err(Error::Missing(phase));
        }
        if reverts.held_until(&webhooks).is_some() {
            return Err(Error::Reverted(phase));
        }
        let version = live.and_then(|live| live.resource_version());
        let written = phase.write(&shared.client, version.as_deref(), &webhooks).await;
        let configuration = phase.describe();
        shared.metrics.wrote(Write::Webhooks, written, format_args!("write {configuration}"))?;
        info!(webhooks = webhooks.len(), configuration, "registered the webhook");
        reverts.note(webhooks);
        sleep(SETTLE).await;
    }
    reverts.contested_until().map_or(Ok(()), |_| Err(Error::Reverted(phase)))
}
