use super::{Reporter, Rule, Severity, Subject};

pub(super) const RULE: Rule = Rule {
    id: "exists-with-value",
    severity: Severity::Error,
    catches: "A toleration with the operator `Exists` and a value.",
    why: "Exists matches any value, so the API server refuses a toleration that also names one",
    given: "",
    bad: "
nodeSelector: {pool: gpu}
tolerations:
- {key: dedicated, operator: Exists, value: training}
",
    good: "
nodeSelector: {pool: gpu}
tolerations:
- {key: dedicated, operator: Equal, value: training}
",
    check,
};

fn check(subject: &Subject, report: &mut Reporter) {
    for part in subject.survey.each("Toleration") {
        let value = &part.value["value"];
        if part.value["operator"] == "Exists" && !value.is_null() && value != "" {
            let fix = "remove the value to tolerate any, or write operator: Equal";
            report.add_if_sure(
                part.is_sure,
                &part.at.key("value"),
                "a toleration has both Exists and a value",
                fix,
            );
        }
    }
}
