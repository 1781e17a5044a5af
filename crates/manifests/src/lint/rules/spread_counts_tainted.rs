use berth_core::model::{node::HOSTNAME_LABEL, release::Release};

use super::{Reporter, Rule, Severity, Subject};

pub(super) const RULE: Rule = Rule {
    id: "spread-counts-tainted",
    severity: Severity::Warning,
    catches: "A `DoNotSchedule` spread without `nodeTaintsPolicy: Honor`. Where nodes are known, \
        some domain must be wholly closed to the pod. Where they are not, the spread must be \
        over all nodes.",
    why: "a tainted node counts as an empty domain, so pods stay Pending once the others hold \
        maxSkew each",
    given: "",
    bad: "
topologySpreadConstraints:
- maxSkew: 1
  topologyKey: kubernetes.io/hostname
  whenUnsatisfiable: DoNotSchedule
  labelSelector: {matchLabels: {app: web}}
",
    good: "
topologySpreadConstraints:
- maxSkew: 1
  topologyKey: kubernetes.io/hostname
  whenUnsatisfiable: DoNotSchedule
  labelSelector: {matchLabels: {app: web}}
  nodeTaintsPolicy: Honor
",
    check,
};

fn check(subject: &Subject, report: &mut Reporter) {
    let Some(template) = &subject.template else { return };
    // Older releases have no nodeTaintsPolicy.
    if subject.context.options.release < Release(26) {
        return;
    }
    let feasibility = &template.feasibility;
    let tolerates_all = feasibility.tolerations().iter().any(|it| {
        it.key.as_deref().is_none_or(str::is_empty)
            && matches!(it.effect.as_deref(), None | Some("" | "NoSchedule"))
    });
    for typed in subject.schema.each("TopologySpreadConstraint") {
        let key = typed.value["topologyKey"].as_str().unwrap_or_default();
        // Whoever writes Ignore has thought about it.
        if typed.value["whenUnsatisfiable"] != "DoNotSchedule"
            || !typed.value["nodeTaintsPolicy"].is_null()
        {
            continue;
        }
        let message = match feasibility.domains(key).map(|mut it| it.closed.pop_first()) {
            Some(Some((value, taint))) => {
                format!("its spread counts {key}={value}, which {taint} closes to it")
            }
            None if key == HOSTNAME_LABEL && !tolerates_all && !feasibility.selects_nodes() => {
                "its spread counts every node, tainted ones such as the control plane included"
                    .to_owned()
            }
            _ => continue,
        };
        report.add(&typed.at.key("whenUnsatisfiable"), message, "add nodeTaintsPolicy: Honor");
    }
}
