//! Changing a new pod.
//!
//! The caches decide, unless their answer might only mean that they are a moment behind. Then the
//! API server is asked, so that a profile applied together with its pod is never missed by name.

use std::sync::Arc;

use berth_api::{cluster::PinnedAction, profile::FailurePolicy};
use berth_core::{
    admission::{
        Admission, admit, merge::Context, outcome::WarningReason, pinned, select::named_profiles,
    },
    model::{
        namespace::Namespace, placement_mode::PlacementMode, pod::Pod, selector::Labels,
        spec::is_object_name,
    },
    policy::catalog::Catalog,
};
use tracing::{debug, info};

use super::{
    Failure, live,
    review::{Decision, MAX_WARNINGS, Request, Verdict},
};
use crate::context::Shared;

/// For more names than this, one list is cheaper than reading each.
const MAX_READS: usize = 8;

pub(super) async fn review(
    shared: &Shared,
    catalog: &Arc<Catalog>,
    request: &Request<'_>,
    hook: FailurePolicy,
) -> Result<Verdict, Failure> {
    let (pod, name) = (&*request.pod()?, request.namespace()?);
    if request.dry_run == Some(true) && pod.annotations().is_some_and(|it| it.probe.is_some()) {
        return Ok(Decision::answer_probe(&shared.config.replica).into());
    }
    let default_priority_classes = &shared.policy.default_priority_classes();
    let support = shared.sidecar_support(name);
    let context = Context {
        placement_mode: request.placement_mode(pod),
        default_priority_classes,
        sidecar: support.as_ref().map_err(|why| *why),
    };
    let call = Call { shared, request, pod, namespace: name, context };

    let labels = shared.policy.namespaces.get(name);
    let cached = labels.as_deref().map(|labels| (labels, call.admit(catalog, labels)));
    let applied = || cached.iter().flat_map(|(_, it)| &it.profiles);
    // The API server matched a hook that only a Fail profile creates, so it knows of one.
    let missed = hook == FailurePolicy::Fail
        && !applied().any(|it| it.failure_policy() == FailurePolicy::Fail);
    let fallback = if missed { None } else { cached.as_ref() };
    if let Some((labels, admission)) = fallback.filter(|(_, it)| !may_rest_on_stale_cache(it)) {
        return call.conclude(catalog, labels, admission).await;
    }

    let blocked = cached.iter().filter_map(|(_, it)| it.outcome.as_ref().err()?.profile());
    let requested = named_profiles(pod).map(|(name, _)| name);
    let names = requested.chain(applied().map(|it| it.name())).chain(blocked);
    let names: Vec<_> = names.filter(|name| is_object_name(name)).take(MAX_READS + 1).collect();
    let names = (!missed && names.len() <= MAX_READS).then_some(&names[..]);
    let fresh = live::ask(shared, async {
        tokio::try_join!(live::catalog(shared, catalog, names), live::labels(shared, name))
    });
    match (fresh.await, fallback) {
        (Ok((catalog, labels)), _) => {
            call.conclude(&catalog, &labels, &call.admit(&catalog, &labels)).await
        }
        (Err(_), Some((labels, admission))) => call.conclude(catalog, labels, admission).await,
        (Err(failure), None) => Err(failure),
    }
}

/// Whether a newer profile, pool or namespace could turn a bad outcome into a good one.
fn may_rest_on_stale_cache(admission: &Admission) -> bool {
    admission.outcome.is_err()
        || !admission.pool_exclusions.is_empty()
        || admission.warnings.iter().any(|it| matches!(it.reason, WarningReason::Skipped(_)))
}

struct Call<'a> {
    shared: &'a Shared,
    request: &'a Request<'a>,
    pod: &'a Pod,
    namespace: &'a str,
    context: Context<'a>,
}

impl Call<'_> {
    fn admit<'c>(&self, catalog: &'c Catalog, labels: &Labels) -> Admission<'c> {
        let namespace = Namespace { name: self.namespace, labels: Some(labels) };
        admit(catalog, self.pod, namespace, self.context)
    }

    async fn conclude(
        &self,
        catalog: &Catalog,
        labels: &Labels,
        admission: &Admission<'_>,
    ) -> Result<Verdict, Failure> {
        let namespace = Namespace { name: self.namespace, labels: Some(labels) };
        let action = catalog.policies().cluster.as_ref().and_then(|it| it.pinned_action(namespace));
        if let Ok(admitted) = &admission.outcome
            && (self.context.placement_mode, action) == (PlacementMode::Pinned, Some(PinnedAction::UseScheduler))
            // The guard fails open, and must not cost the pod its profiles.
            && let Ok(Some(node)) = live::ask(self.shared, live::node(self.shared, admitted.node())).await
            && let Some(bypass) = pinned::bypass(admitted, &node, self.request.user())
        {
            let context = Context { placement_mode: PlacementMode::Scheduled, ..self.context };
            let unpinned = pinned::unpinned(self.pod);
            let mut verdict = self.verdict(&admit(catalog, &unpinned, namespace, context))?;
            let warning = format!("berth: the pod waits for the scheduler, since {bypass}");
            verdict.warnings.insert(0, warning);
            return Ok(verdict);
        }
        self.verdict(admission)
    }

    fn verdict(&self, admission: &Admission) -> Result<Verdict, Failure> {
        let Self { request, namespace, .. } = self;
        let decision = match &admission.outcome {
            Ok(admitted) if admitted == self.pod => Decision::Allow,
            Ok(admitted) => {
                let profiles = admitted.annotations().and_then(|it| it.applied.as_deref());
                debug!(namespace, pod = request.pod_name(), profiles, "patched a pod");
                Decision::Patch(self.pod.json_patch_to(admitted)?)
            }
            Err(refusal) => {
                info!(namespace, pod = request.pod_name(), reason = %refusal, "refused a pod");
                Decision::Refuse(refusal.to_string())
            }
        };
        let scheduler_problem = admission.profiles.iter().find_map(|profile| {
            let why = self.shared.policy.scheduler_problem(profile)?;
            let is_used = admission.outcome.as_ref().is_ok_and(|pod| why.applies_to(pod));
            is_used.then(|| format!("profile {}: {why}", profile.name()))
        });
        let remarks = scheduler_problem.into_iter().chain(admission.remarks());
        let warnings = remarks.take(MAX_WARNINGS).map(|warning| format!("berth: {warning}"));
        Ok(Verdict { decision, warnings: warnings.collect() })
    }
}
