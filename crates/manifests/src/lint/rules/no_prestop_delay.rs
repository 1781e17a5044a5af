use berth_simulator::feasibility::AdmissionOutcome;

use super::{Reporter, Rule, Severity, Subject};

pub(super) const RULE: Rule = Rule {
    id: "no-prestop-delay",
    severity: Severity::Warning,
    catches: "A pod behind a Service of type LoadBalancer that has no preStop hook, once profiles \
        are applied. The Service must be among the files, or in the cluster.",
    why: "the pod gets SIGTERM before the load balancer has dropped it, so each rollout and drain \
        loses requests",
    given: "
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {type: LoadBalancer, selector: {app: web}, ports: [{port: 80}]}
",
    bad: "
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
      - name: web
",
    good: "
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  template:
    metadata: {labels: {app: web}}
    spec:
      terminationGracePeriodSeconds: 60
      containers:
      - name: web
        lifecycle: {preStop: {sleep: {seconds: 25}}}
",
    check,
};

fn check(subject: &Subject, report: &mut Reporter) {
    let Some(template) = &subject.template else { return };
    if template.feasibility.entry == AdmissionOutcome::Admitted
        && let Some(service) = template.feasibility.undrained_load_balancer()
    {
        report.add(
            &template.at.key("containers").index(0),
            format_args!("it gets SIGTERM while the load balancer of Service {service} still sends it requests"),
            "apply a PlacementProfile with termination.preStopDelay: 25s, or add a preStop sleep for as \
             long as the balancer takes to drop a target",
        );
    }
}
