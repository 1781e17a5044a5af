use berth_core::model::field_path::FieldPath;

use super::{Reporter, Rule, Severity, Subject};
use crate::openfaas::{self, PROFILE_KEYS, PROFILE_LABEL_ADVICE};

pub(super) const RULE: Rule = Rule {
    id: "profile-as-label",
    severity: Severity::Error,
    catches: "`berth.dev/profile` or `com.openfaas.profile` among the labels of a pod template or \
        a function, or on a workload and not on its pod template.",
    why: "a profile is named in a pod's annotations, so the pod never gets it",
    given: "",
    bad: "
apiVersion: v1
kind: Pod
metadata:
  name: app
  labels: {berth.dev/profile: gpu}
spec:
  containers: [{name: app, image: app}]
",
    good: "
apiVersion: v1
kind: Pod
metadata:
  name: app
  annotations: {berth.dev/profile: gpu}
spec:
  containers: [{name: app, image: app}]
",
    check,
};

fn check(subject: &Subject, report: &mut Reporter) {
    let object = subject.object;
    let Some(template) = &subject.template else {
        for function in openfaas::functions(object, subject.context.options.environment) {
            for (key, label) in function.profile_labels() {
                report.add(
                    &label.at,
                    format_args!("{key} {PROFILE_LABEL_ADVICE}"),
                    "move it to annotations",
                );
            }
        }
        return;
    };
    let pod = template.feasibility.template_path().key("metadata");
    let workload = FieldPath::of(&["metadata"]);
    let is_set = |at: &_| object.get(at).is_string();
    for key in PROFILE_KEYS.into_iter().filter(|key| !is_set(&pod.key("annotations").key(key))) {
        let label = pod.key("labels").key(key);
        let on_workload =
            ["annotations", "labels"].map(|it| workload.key(it).key(key)).into_iter().find(is_set);
        if is_set(&label) {
            // A profile's podSelector may select it by this very label.
            let is_certain = !template.feasibility.has_profiles();
            report.add_if_certain(
                is_certain,
                &label,
                format_args!("{key} {PROFILE_LABEL_ADVICE}"),
                "move it to annotations",
            );
        } else if let Some(at) = on_workload {
            let message = format_args!("{key} is on the workload, and its pods do not inherit it");
            report.add_if_certain(
                false,
                &at,
                message,
                format_args!("move it to {}", pod.key("annotations")),
            );
        }
    }
}
