use berth_core::model::{field_path::FieldPath, kind::Kind, node::HOSTNAME_LABEL, text::count};
use berth_simulator::feasibility::{DomainCount, RolloutCause, RolloutConflict};

use super::{Reporter, Rule, Severity, Subject};

pub(super) const RULE: Rule = Rule {
    id: "rollout-blocked",
    severity: Severity::Error,
    catches: "A rollout that adds a pod before it removes one, where host ports, anti-affinity, a \
        volume for one node, the nodes' size or a ResourceQuota leave no room for that pod. With \
        the default strategy, a Deployment of up to three replicas does so. It is an error when \
        it is sure to happen, a warning when that depends on the nodes, and silent when there is room.",
    why: "the new pod waits for an old one to go and the old one waits for the new, so the \
        rollout never ends",
    given: "",
    bad: "
apiVersion: apps/v1
kind: Deployment
metadata: {name: proxy}
spec:
  template:
    spec:
      nodeSelector: {kubernetes.io/hostname: edge-1}
      containers:
      - {name: proxy, ports: [{containerPort: 80, hostPort: 80}]}
",
    good: "
apiVersion: apps/v1
kind: Deployment
metadata: {name: proxy}
spec:
  strategy: {rollingUpdate: {maxSurge: 0, maxUnavailable: 1}}
  template:
    spec:
      nodeSelector: {kubernetes.io/hostname: edge-1}
      containers:
      - {name: proxy, ports: [{containerPort: 80, hostPort: 80}]}
",
    check,
};

fn check(subject: &Subject, report: &mut Reporter) {
    let Some(template) = &subject.template else { return };
    let replicas = template.feasibility.replicas();
    let strategy = if template.kind == Kind::DaemonSet { "updateStrategy" } else { "strategy" };
    let fix =
        format!("set spec.{strategy} to {{rollingUpdate: {{maxSurge: 0, maxUnavailable: 1}}}}");
    let conflicts = template.feasibility.rollout_conflicts().into_iter();
    let findings = conflicts.map(|conflict| match conflict {
        RolloutConflict::Apart { cause, topology_key, room } => {
            let domain = if topology_key == HOSTNAME_LABEL { "node".to_owned() } else { format!("{topology_key} value") };
            let consequence = match room {
                DomainCount::Seen(room) => format!("it has {} for {}", count(room, &domain), count(replicas, "replica")),
                DomainCount::One => format!("both need the same {domain}"),
                DomainCount::Unknown => format!("it needs {}", count(replicas.saturating_add(1), &domain)),
            };
            let (at, cause) = match cause {
                RolloutCause::Port(port) => (port_path(subject, port).unwrap_or_else(|| template.at.clone()), format!("host port {port}")),
                RolloutCause::AntiAffinity => (template.at.key("affinity").key("podAntiAffinity"), "anti-affinity".to_owned()),
            };
            (room == DomainCount::One, at, format!("{cause} keeps a rollout's new pod away from the old, and {consequence}"))
        }
        RolloutConflict::Volume { claim, is_for_one_pod } => {
            let why = if is_for_one_pod { "is ReadWriteOncePod" } else { "is ReadWriteOnce, and it may get another node" };
            (is_for_one_pod, template.at.key("volumes"), format!("a rollout's new pod needs PersistentVolumeClaim {claim} while the old has it, but that {why}"))
        }
        RolloutConflict::Resource(resource) => {
            (false, template.at.key("containers"), format!("the nodes have too little {resource} for a rollout's new pod beside the old"))
        }
        RolloutConflict::Quota(quota) => {
            (true, template.at.key("containers"), format!("ResourceQuota {quota} has room for {}, and not for a rollout's new pod", count(replicas, "replica")))
        }
    });
    // One fix cures them all.
    if let Some((is_certain, at, message)) = findings.min_by_key(|it| !it.0) {
        report.add_if_certain(is_certain, &at, message, fix);
    }
}

fn port_path(subject: &Subject, port: i32) -> Option<FieldPath> {
    ["hostPort", "containerPort"].into_iter().find_map(|key| {
        let typed = subject.schema.each("ContainerPort").find(|it| it.value[key] == port)?;
        Some(typed.at.key(key))
    })
}
