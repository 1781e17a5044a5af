//! A CSI or DRA driver that does not run on the node where a pod needs it.

use berth_core::model::{kind::Kind, taint::Taint, text::list};
use serde_json::json;

use super::{
    Explainer, Explanation, Topic,
    fix::{self, Fix, FixTarget},
};
use crate::{
    filters::{
        DeviceProblem, NodeInfo, PreFilterState, Reason, describe, drivers_of_class,
        taint_and_affinity_reasons,
    },
    longhorn,
    replacement::daemon_template,
    shell::word,
    snapshot::{PodInfo, Resource, Snapshot, Workload},
};

/// The words of a driver's name that do not tell it from another, even of the same maker.
const COMMON_WORDS: &str = "com io org dev k8s csi dra driver storage example aws amazon azure gke google rook ceph openshift";

/// The DaemonSet that most likely runs a driver or a device plugin on nodes. Nothing in Kubernetes
/// links the two, so this goes by their names.
fn daemon_set_of<'s>(driver: &str, snapshot: &'s Snapshot) -> Option<&'s Workload> {
    let words =
        driver.split(['.', '-', '/']).filter(|word| !COMMON_WORDS.split(' ').any(|it| it == *word));
    let words: Vec<_> = words.collect();
    // An extended resource has a device plugin, and is named after its maker.
    let roles: &[_] =
        if driver.contains('/') { &["device-plugin"] } else { &["csi", "dra", "plugin", "-node"] };
    let likeness = |workload: &'s Workload| {
        let name = &workload.id.name;
        let is_it = name.contains(words.first()?) && roles.iter().any(|it| name.contains(it));
        let shared = words.iter().filter(|it| name.contains(**it)).count();
        is_it.then_some((
            (shared, !name.contains("-win"), !name.contains("device-plugin")),
            workload,
        ))
    };
    let all = snapshot.workloads.values().filter(|it| it.id.kind == Kind::DaemonSet);
    Some(all.filter_map(likeness).max_by_key(|it| it.0)?.1)
}

impl Explainer<'_> {
    /// Adds the fix for a driver that a node lacks. Gives the reason that it does, if that is known.
    pub(super) fn advise_on_driver(
        &self,
        explanation: &mut Explanation,
        driver: &str,
        node: &NodeInfo,
    ) -> Option<String> {
        let name = node.node.name();
        let Some(daemon_set) = daemon_set_of(driver, self.snapshot) else {
            explanation.note(Topic::Advice, format!("Run the node plugin of {driver} on {name}. If a DaemonSet runs it, berth explain on that says why it is not there."));
            return None;
        };
        let (id, template) = (&daemon_set.id, daemon_template(&daemon_set.template));
        let reasons = taint_and_affinity_reasons(&template, node);
        let taints: Option<Vec<&Taint>> = reasons
            .iter()
            .map(|it| match it {
                Reason::Taint(taint) if !taint.is_lifecycle() => Some(*taint),
                _ => None,
            })
            .collect();
        match taints.filter(|it| !it.is_empty()) {
            Some(taints) => {
                explanation.fixes.push(self.tolerate(daemon_set, &taints, driver));
                Some(format!("{id} does not tolerate {}", list(taints, 3)))
            }
            None if reasons.is_empty() => {
                let command = format!(
                    "berth explain daemonset/{} -n {}",
                    word(&id.name),
                    word(&id.namespace)
                );
                explanation.note(Topic::Advice, format!("The driver's pod should run on {name}. To see why it does not, run {command}"));
                None
            }
            None => {
                explanation.note(
                    Topic::Advice,
                    format!(
                        "Let {id} run on {name}, or keep the pod to the nodes that it runs on."
                    ),
                );
                Some(format!("{id} is kept off it: {}", describe(&reasons)))
            }
        }
    }

    fn tolerate(&self, daemon_set: &Workload, taints: &[&Taint], driver: &str) -> Fix {
        const OUTCOME: &str = "The driver then runs on that node.";
        let template = &daemon_set.template;
        if driver.ends_with("longhorn.io") || longhorn::owns(template) {
            let value = longhorn::setting(template, taints.iter().copied());
            let command = format!(
                "kubectl patch settings.longhorn.io taint-toleration -n {} --type merge -p {}",
                word(&template.namespace),
                word(&json!({"value": value}).to_string())
            );
            return Fix::new(&format!("set Longhorn's taint-toleration to {value}"), vec![command], 0)
                .with_side_effect("Longhorn restarts its own pods for this, and may wait until its volumes are detached. longhorn-manager needs the same toleration, in its Helm values.")
                .with_outcome(OUTCOME);
        }
        let mut draft = template.spec.written.clone();
        draft
            .placement
            .tolerations
            .get_or_insert_default()
            .extend(taints.iter().map(|it| fix::toleration(it)));
        let says = format!("let {} tolerate {}", daemon_set.id, list(taints, 3));
        let target = FixTarget::without_pod(daemon_set, template.clone(), self.snapshot);
        target.with_patch(Fix::new(&says, Vec::new(), 0).with_outcome(OUTCOME), Some(&draft), false)
    }

    /// For a pod whose closest node lacks the driver of its devices or of its volumes.
    pub(super) fn advise_on_device_driver(&self, explanation: &mut Explanation, pod: &PodInfo) {
        let Some(node) =
            explanation.verdict.causes.first().and_then(|it| self.state.nodes().get(it.nearest))
        else {
            return;
        };
        for reason in PreFilterState::new(pod, &self.state).reasons(node) {
            let driver = match reason {
                Reason::DriverMissing(driver) => driver,
                Reason::Insufficient { resource, allocatable: 0, .. }
                    if resource.name().contains('/') =>
                {
                    self.advise_on_device_plugin(explanation, resource.name(), node);
                    continue;
                }
                // A driver's class usually has the driver's name.
                Reason::Device { problem: DeviceProblem::NoSlice { class }, .. } => {
                    drivers_of_class(class, &self.state).next().unwrap_or(class)
                }
                _ => continue,
            };
            if let Some(why) = self.advise_on_driver(explanation, driver, node) {
                explanation.note(
                    Topic::Remark,
                    format!("The driver {driver} is missing on {}, as {why}.", node.node.name()),
                );
            }
        }
    }

    /// For a node that offers none of an extended resource, though it may have the hardware.
    fn advise_on_device_plugin(
        &self,
        explanation: &mut Explanation,
        resource: &str,
        node: &NodeInfo,
    ) {
        let (name, wanted) = (node.node.name(), Resource::named(resource));
        let (maker, device) = resource.split_once('/').unwrap_or_default();
        let hints_at_it =
            |text: &String| [device, maker, "accelerator"].iter().any(|it| text.contains(it));
        let labels = node.node.object.labels().iter().flat_map(|(key, value)| [key, value]);
        let taints = node.node.blocking_taints.iter().flat_map(|it| [&it.key, &it.value]);
        if labels.chain(taints).any(hints_at_it) {
            let why =
                self.advise_on_driver(explanation, resource, node).map(|it| format!(", as {it}"));
            let message = format!(
                "{name} seems meant to have {resource}, but no device plugin offers it there{}.",
                why.unwrap_or_default()
            );
            explanation.note(Topic::Remark, message);
        } else if !explanation.has_advice()
            && self.state.nodes().iter().all(|it| it.node.allocatable.get(&wanted) == 0)
        {
            let advice = format!(
                "No node offers {resource}. Run its device plugin on a node that has the hardware, or add such a node."
            );
            explanation.note(Topic::Advice, advice);
        }
    }
}
