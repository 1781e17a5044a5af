use super::{Reporter, Rule, Severity, Subject};

pub(super) const RULE: Rule = Rule {
    id: "fits-no-node",
    severity: Severity::Error,
    catches: "A pod that no known node could take even if it were empty, for its labels, its \
        taints or its size. It is only a warning when the nodes come from the files, or from \
        pools that an autoscaler may grow, and silent when a Karpenter NodePool would add a node.",
    why: "the pod stays Pending until such a node is added",
    given: "
apiVersion: v1
kind: Node
metadata: {name: worker-1, labels: {disk: ssd}}
",
    bad: "
nodeSelector: {disk: nvme}
",
    good: "
nodeSelector: {disk: ssd}
",
    check,
};

fn check(subject: &Subject, report: &mut Reporter) {
    let Some(template) = &subject.template else { return };
    let Some(found) = template.feasibility.no_node() else { return };
    let message = format!("its pods fit no known node: {}", found.why);
    let fix =
        "change what it asks for, or add such a node; berth explain -f shows the closest ones";
    report.add_if_certain(found.is_certain, &template.at.key(found.field), message, fix);
}
