//! Fixes for a pod or a claim that a ResourceQuota refuses.

use berth_core::model::{
    kind::{Kind, ObjectId},
    text::list,
};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use serde_json::{Map, json};

use super::{
    Explainer, Explanation,
    fix::{Fix, FixTarget},
    rollout,
};
use crate::snapshot::{OverQuota, PodInfo, QuotaLedger, Workload};

/// Raises a quota so that it has room for this many more objects.
pub(super) fn raise(why: &OverQuota, namespace: &str, objects: usize) -> Option<Fix> {
    let OverQuota::Exceeded { quota, short } = why else { return None };
    let hard: Map<_, _> =
        short.iter().map(|it| (it.name.clone(), it.limit_for(objects).into())).collect();
    let limits =
        list(short.iter().map(|it| format!("{} to {}", it.name, it.limit_for(objects))), 4);
    let id = ObjectId::new(Kind::ResourceQuota, namespace, quota);
    let fix = Fix::patching(
        &format!("raise {limits} in ResourceQuota {quota}"),
        &id,
        json!({"spec": {"hard": hard}}),
    );
    Some(
        Fix { patch: None, ..fix }
            .with_side_effect("Every workload in the namespace may use the extra room.")
            .with_outcome("The quota then allows it."),
    )
}

impl Explainer<'_> {
    /// Adds the fixes for the next `missing` pods of a workload, of which a quota refuses the first.
    pub(super) fn advise_on_quota(
        &self,
        explanation: &mut Explanation,
        workload: &Workload,
        pod: &PodInfo,
        ledger: &QuotaLedger,
        missing: usize,
    ) {
        let Err(why) = ledger.clone().admit(pod) else { return };
        if let OverQuota::Unset { missing, .. } = &why {
            return explanation.fixes.extend(self.set_resources(workload, missing, ledger));
        }
        let old =
            if workload.is_rolling_out { rollout::old_pods(pod, &self.state) } else { Vec::new() };
        let fits_without = |old: &PodInfo| {
            let mut ledger = ledger.clone();
            ledger.release(old);
            ledger.admit(pod).is_ok()
        };
        if !old.is_empty() && old.iter().all(|it| fits_without(it)) {
            rollout::advise(explanation, pod, true, self.snapshot);
        }
        // What is not short for the first pod may be for the last.
        let all = ledger.shortages(pod, missing.max(1));
        let fixes = all.iter().filter_map(|it| raise(it, &pod.namespace, missing.max(1)));
        explanation.fixes.extend(fixes.reduce(Fix::and));
    }

    fn set_resources(
        &self,
        workload: &Workload,
        missing: &[(String, String)],
        ledger: &QuotaLedger,
    ) -> Option<Fix> {
        let target =
            FixTarget::without_pod(workload, self.snapshot.new_pod(workload, 0), self.snapshot);
        let mut draft = target.template.spec.written.clone();
        for (container, name) in missing {
            let (_, resources) =
                draft.all_resources_mut().find(|(own, _)| own.as_ref() == Some(container))?;
            let resources = resources.get_or_insert_default();
            let resource = name.rsplit('.').next().unwrap_or(name);
            let example = Quantity(if resource == "cpu" { "100m" } else { "128Mi" }.to_owned());
            let amount = resources
                .requests
                .as_ref()
                .and_then(|it| it.get(resource))
                .cloned()
                .unwrap_or(example);
            let list = if name.starts_with("limits.") {
                &mut resources.limits
            } else {
                &mut resources.requests
            };
            list.get_or_insert_default().insert(resource.to_owned(), amount);
        }
        ledger.clone().admit(&target.edited_pod(&draft, &self.api_server, &self.state)?).ok()?;
        let fix = Fix::new("set the requests and limits that the quota counts", Vec::new(), 0)
            .with_side_effect("These amounts are only a start. A container is throttled at its cpu limit, and killed at its memory limit.")
            .with_outcome("The quota then allows it.");
        Some(target.with_patch(fix, Some(&draft), false))
    }
}
