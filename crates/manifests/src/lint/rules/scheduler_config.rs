use berth_api::scheduler::NoteType;
use berth_kube_scheduler::config::{check_file, translate};

use super::{Reporter, Rule, Severity, Subject};
use crate::embedded;

pub(super) const RULE: Rule = Rule {
    id: "scheduler-config",
    severity: Severity::Error,
    catches: "A KubeSchedulerConfiguration or a legacy Policy, bare or in a ConfigMap, that the \
        kube-scheduler of `--kubernetes-version` would refuse or fail on. An entry that a \
        SchedulerPolicy among the files names is checked as Berth would read it, so it may be \
        in an old form.",
    why: "a scheduler with a bad configuration does not start, or starts and places no pod",
    given: "",
    bad: "
apiVersion: kubescheduler.config.k8s.io/v1beta2
kind: KubeSchedulerConfiguration
",
    good: "
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
",
    check,
};

fn check(subject: &Subject, report: &mut Reporter) {
    let (object, context) = (subject.object, subject.context);
    let policy_of = |key: &str| {
        context.scheduler_entries.get(&[object.name(), key].map(str::to_owned)).map(String::as_str)
    };
    let (all, unreadable) =
        embedded::scheduler_configurations(object, |key| policy_of(key).is_some());
    for entry in unreadable {
        report.add(&entry.path(), &entry, "correct the entry");
    }
    for content in &all {
        let outcome = match content.key().and_then(policy_of) {
            Some(policy) => {
                translate(content.value(), policy, context.options.release).map(|it| it.notes)
            }
            None => check_file(content.value(), context.options.release),
        };
        match outcome {
            Ok(notes) => notes
                .iter()
                .filter(|it| it.fate == NoteType::Unchecked)
                .for_each(|it| report.not_checked(&it.message)),
            Err(problems) => {
                for problem in &problems.0 {
                    let (message, fix) = super::advice(problem);
                    report.add_within(true, content, &problem.path, message, fix);
                }
            }
        }
    }
}
