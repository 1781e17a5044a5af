use berth_core::{
    eviction::DisruptionBudget,
    model::{field_path::FieldPath, text::count},
};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use serde::Deserialize;

use super::{Reporter, Rule, Severity, Subject};

pub(super) const RULE: Rule = Rule {
    id: "budget-blocks-drain",
    severity: Severity::Warning,
    catches: "A PodDisruptionBudget that allows no disruption even when all of its pods are Ready: \
        `maxUnavailable: 0`, or a `minAvailable` that needs every replica of the workloads among \
        the files.",
    why: "kubectl drain waits for such a budget for ever, a managed upgrade fails or overrides it, \
        and node autoscalers pass over its pods' nodes",
    given: "
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: web}]}
",
    bad: "
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  minAvailable: 2
",
    good: "
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  maxUnavailable: 1
",
    check,
};

fn check(subject: &Subject, report: &mut Reporter) {
    let object = subject.object;
    if !object.is("policy", "PodDisruptionBudget") {
        return;
    }
    let Ok(written) = PodDisruptionBudget::deserialize(object.value) else { return };
    let context = subject.context;
    let namespace = written.metadata.namespace.clone();
    let namespace = namespace.as_deref().unwrap_or(context.options.namespace);
    let spec = written.spec.clone().unwrap_or_default();
    let field = if spec.max_unavailable.is_some() { "maxUnavailable" } else { "minAvailable" };
    let at = FieldPath::of(&["spec", field]);

    let budget = DisruptionBudget::from(written);
    if let (Some(setting), Some(_)) = (budget.prohibition(), spec.selector) {
        let message = format_args!("{setting} allows no disruption, so it blocks every drain");
        return report.add(&at, message, "write maxUnavailable: 1");
    }
    let replicas = context.replicas.selected_by(&budget, namespace);
    let needed = match object.get(&at) {
        _ if field != "minAvailable" || replicas == 0 => return,
        serde_json::Value::String(share) => {
            let percent: u64 = share.trim_end_matches('%').parse().unwrap_or(0);
            replicas.saturating_mul(percent).div_ceil(100)
        }
        number => number.as_u64().unwrap_or(0),
    };
    if needed >= replicas {
        let message = format_args!(
            "it needs {} Ready and its workload has {}, so it blocks every drain",
            count(needed, "pod"),
            count(replicas, "replica")
        );
        let fix = "add a replica, or write maxUnavailable: 1 instead. A profile with \
                   eviction.strategy: Surge keeps a single replica up through a drain";
        report.add(&at, message, fix);
    }
}
