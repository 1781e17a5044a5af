//! Each profile's `status.eviction`.

use std::collections::{BTreeMap, BTreeSet};

use berth_api::eviction::{BlockingBudget, EvictionStatus, HeldEviction};
use berth_core::{eviction::Blocker, policy::catalog::Catalog, status::MAX_LISTED};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::tasks::{Cause, Requested, Task};
use crate::{
    cache::{
        leader::{Budgets, Pods},
        split,
    },
    context::Shared,
};

pub(super) fn report(
    catalog: &Catalog,
    shared: &Shared,
    tasks: &[Task],
    pods: Option<&Pods>,
    budgets: Option<&Budgets>,
) -> BTreeMap<String, EvictionStatus> {
    let surging = catalog.profiles().filter(|it| it.surge_timeout().is_some());
    let mut report: BTreeMap<_, EvictionStatus> =
        surging.map(|it| (it.name().to_owned(), EvictionStatus::default())).collect();
    for task in tasks {
        if let Cause::Request(Requested { pod, request, profile: Some(profile), .. }) = &task.cause
            && let Some(awaited) = &request.waiting_for
            && let Some(status) = report.get_mut(profile)
        {
            status.held += 1;
            status.pods.push(HeldEviction {
                pod: pod.key.to_string(),
                waiting_for: awaited.clone(),
                deadline: Time(request.deadline),
            });
        }
    }
    if let (Some(pods), Some(budgets)) = (pods, budgets) {
        for (profile, budget) in blocking_budgets(catalog, shared, pods, budgets) {
            report.entry(profile.to_owned()).or_default().blocking_budgets.push(budget);
        }
    }
    for status in report.values_mut() {
        status.pods.truncate(MAX_LISTED);
        status.blocking_budgets.truncate(MAX_LISTED);
    }
    report
}

/// Each with the name of a profile whose pods it selects.
fn blocking_budgets<'a>(
    catalog: &'a Catalog,
    shared: &Shared,
    pods: &Pods,
    budgets: &Budgets,
) -> BTreeSet<(&'a str, BlockingBudget)> {
    let blocking = budgets.read(|all| {
        let blockers = all.iter().filter_map(|(key, budget)| {
            let why = budget.permanent_blocker(0)?;
            let is_users = !matches!(why, Blocker::LiftedLater { .. });
            is_users.then(|| (split(key).0.to_owned(), budget.clone(), why))
        });
        blockers.collect::<Vec<_>>()
    });
    let mut found = BTreeSet::new();
    for (namespace, budget, why) in blocking.into_iter().flatten() {
        let in_namespace = pods.in_namespace(&namespace).into_iter().flatten().flatten();
        let selected = in_namespace.filter(|pod| budget.selects(pod.shape.labels()));
        let profiles: BTreeSet<_> = selected
            .filter_map(|pod| Some(shared.policy.holder(catalog, &pod)?.0.name()))
            .collect();
        let message =
            format!("cluster-autoscaler and Karpenter never ask to evict its pods, since it {why}");
        let budget = BlockingBudget { namespace, name: budget.name.clone(), message };
        found.extend(profiles.into_iter().map(|profile| (profile, budget.clone())));
    }
    found
}
