//! A pod that has a node: why it is there, and how it will leave.

use std::sync::Arc;

use berth_api::Duration;
use berth_core::{
    admission::merge::{HookLength, hook_length},
    eviction::request::{holding_profile, is_held_for},
    model::{
        kind::{Kind, ObjectId},
        pod::LifecycleHandler,
        text::list,
    },
    policy::{idle::IdleWait, profile::Profile},
};
use k8s_openapi::api::core::v1::Toleration;

use super::{
    Explainer, Explanation, Topic, Verdict, reported, taints::advise_longhorn, verdict::requiring,
};
use crate::{
    audit::{Auditor, DesiredPlacement, FindingType},
    filters::note_unmodelled,
    replacement::{Replacement, simulate_replacement},
    snapshot::{Origin, Phase, PodInfo, Protection, SnapshotNode},
    surge,
};

/// How long cluster-autoscaler waits for a pod, unless told otherwise.
const AUTOSCALER_TIMEOUT_SECONDS: i64 = 600;

impl<'s> Explainer<'s> {
    pub(super) fn bound_pod(
        &mut self,
        id: &ObjectId,
        pod: &'s Arc<PodInfo>,
        name: &str,
    ) -> Explanation {
        let api_server = &self.api_server;
        let mut unbound = pod.unbound();
        if pod.is_daemon() {
            unbound.node.clone_from(&pod.node);
        }
        let (mut verdict, next) = self.state.without(&[pod], |state| {
            (Verdict::of(&unbound, state, api_server), simulate_replacement(pod, state, api_server))
        });
        // The pod has a node, so why others would not do is left to the JSON output.
        verdict.causes.clear();
        note_unmodelled(pod, &self.state, &mut self.not_checked);
        let is = match pod.phase {
            Phase::Terminating => "is terminating on",
            Phase::Pending => "is assigned to",
            _ => "runs on",
        };
        let lead = format!("{} {is} {name}", id.name);
        let Some(node) = self.state.node(name) else {
            let is_gone = self.snapshot.knows(Kind::Node);
            let why = if is_gone { "which does not exist" } else { "which could not be read" };
            let mut explanation = Explanation::new(id, format!("{lead}, {why}."), is_gone, verdict);
            reported::add_to(&mut explanation, pod, self.snapshot);
            return explanation;
        };

        let mut auditor = Auditor::new(self.snapshot, api_server);
        auditor.note_namespace_gaps(&mut self.not_checked);
        let owner = pod.owner.as_ref().and_then(|it| it.workload_kind());
        self.not_checked.require(self.snapshot, owner.as_slice(), Some(&pod.namespace));
        let wrong = auditor.misplacement(pod, node, &mut self.not_checked);
        let summary = match wrong.as_ref().map(|it| (it.kind, &it.message)) {
            Some((FindingType::Misplaced, why)) => {
                format!("{lead}, but does not belong there: {why}.")
            }
            Some((_, why)) => format!("{lead}: {why}."),
            None if pod.is_mirror() => format!("{lead}, as a static pod of its kubelet."),
            None if pod.is_pinned() => {
                format!("{lead}, because {} set its nodeName.", pod.creator())
            }
            None if pod.is_daemon() => format!("{lead}, as its DaemonSet's pod for that node."),
            None => format!("{lead}, which meets its requirements."),
        };
        let mut explanation = Explanation::new(id, summary, wrong.is_some(), verdict);
        if pod.phase == Phase::Running {
            reported::add_to(&mut explanation, pod, self.snapshot);
        }
        for line in self.why_here(pod, &node.node) {
            explanation.note(Topic::Placement, line);
        }
        if !pod.is_mirror() {
            how_it_leaves(&mut explanation, pod);
            self.note_traffic(&mut explanation, pod);
            let (topic, line) = replacement_note(pod, next);
            explanation.note(topic, line);
        }
        if pod.is_active() && !pod.is_mirror() {
            for finding in auditor.findings(pod, None, &mut self.not_checked) {
                let message = format!("The pod is stale: {}.", finding.message);
                explanation.note(Topic::Warning, message);
            }
        }
        advise_longhorn(&mut explanation, pod, node.node.blocking_taints.iter());
        if let Some(daemon_set) = self.snapshot.owner_of(pod)
            && wrong.is_some_and(|it| it.patch.is_some())
            && let Some(desired) = DesiredPlacement::of(daemon_set, api_server)
        {
            self.advise_patch(&mut explanation, daemon_set, &desired);
        }
        explanation
    }

    fn note_traffic(&self, explanation: &mut Explanation, pod: &PodInfo) {
        if let Some((profile, timeout)) = holding_profile(&self.api_server.profiles(pod))
            && pod.owner.as_ref().and_then(|it| it.workload_kind()).is_some_and(is_held_for)
        {
            let until = match surge::check_workload(pod, self.snapshot) {
                Ok(()) => "a replacement is Ready".to_owned(),
                Err(why) => format!("its workload's other pods are Ready, since {why}"),
            };
            let (profile, timeout) = (profile.name(), Duration::from_secs(timeout.as_secs()));
            let message =
                format!("Profile {profile} holds an eviction for up to {timeout}, until {until}.");
            explanation.note(Topic::Termination, message);
        }
        if let Some(service) = self.snapshot.undrained_load_balancer(pod) {
            let message = format!(
                "The load balancer of Service {service} goes on sending requests after SIGTERM, so each \
                 rollout and drain drops some. Give the pod a profile with termination.preStopDelay: 25s, \
                 or as long as the balancer takes to drop a target."
            );
            explanation.note(Topic::Warning, message);
        }
    }

    fn why_here(&self, pod: &PodInfo, node: &SnapshotNode) -> Vec<String> {
        let mut profiles = self.api_server.profiles(pod);
        profiles.retain(|profile| pod.applied_profiles().any(|(name, _)| name == profile.name()));
        let mut lines = Vec::new();
        if pod.is_pinned() && !pod.is_mirror() {
            let creator = pod.creator();
            lines.push(format!("nodeName was set by {creator}, so no scheduler chose the node."));
        }
        for wanted in pod.spec.nodes.requirements().filter(|it| node.passes(it)) {
            let source = requiring(wanted, &profiles)
                .map(|it| format!(", by profile {it}"))
                .unwrap_or_default();
            let line = format!("It asks for {wanted}{source}, which the node meets.");
            lines.extend((!lines.contains(&line)).then_some(line));
        }
        if !pod.spec.nodes.matches(node) {
            lines.push("The node's labels have changed since, and its kubelet will fail the pod when it next restarts.".to_owned());
        }
        for taint in &node.blocking_taints {
            lines.push(match (taint.first_match(pod.tolerations()), &pod.origin) {
                (Some(toleration), _) => {
                    let limit = if taint.evicts() { toleration.toleration_seconds } else { None };
                    let limit = limit.map(|it| format!(" for {it}s")).unwrap_or_default();
                    let source = self.source_of(toleration, pod, &profiles);
                    format!("It tolerates {taint}{limit}, {source}.")
                }
                (None, _) if taint.evicts() => {
                    format!("It does not tolerate {taint}, so it is being evicted.")
                }
                (None, Origin::Pinned(_)) => {
                    format!("It does not tolerate {taint}, which only a scheduler enforces.")
                }
                (None, Origin::Scheduled) => format!(
                    "The taint {taint} was added after the pod was placed, and evicts no running pod."
                ),
                (None, Origin::Unknown) => format!(
                    "The taint {taint} was added later, or the pod was created with nodeName."
                ),
            });
        }
        if lines.is_empty() && !pod.is_mirror() {
            lines
                .push("The node has no taint, and the pod asks for no particular node.".to_owned());
        }
        lines
    }

    fn source_of(&self, toleration: &Toleration, pod: &PodInfo, profiles: &[&Profile]) -> String {
        let is_same = |other: &Toleration| {
            (&other.key, &other.value, &other.effect)
                == (&toleration.key, &toleration.value, &toleration.effect)
        };
        let is_own =
            self.snapshot.owner_of(pod).map(|it| it.template.tolerations().iter().any(is_same));
        let profile = profiles.iter().find(|it| it.settings().tolerations.iter().any(is_same));
        let key = toleration.key.as_deref().unwrap_or_default();
        let what = if key.is_empty() { "a toleration for every taint" } else { "a toleration" };
        match (profile, is_own) {
            (_, Some(true)) => format!("by {what} in its template"),
            (Some(profile), _) => format!("by {what} from profile {}", profile.name()),
            _ if key.starts_with("node.kubernetes.io/") => {
                format!("by {what} that Kubernetes adds")
            }
            (None, Some(false)) => format!("by {what} that its template does not have"),
            (None, None) => format!("by {what} in its spec"),
        }
    }
}

fn replacement_note(pod: &PodInfo, replacement: Replacement) -> (Topic, String) {
    let fine = |message: &str| (Topic::Termination, message.to_owned());
    let warning = |message| (Topic::Warning, message);
    match replacement {
        _ if pod.owner.is_none() => fine("It has no owner, so nothing would replace it."),
        Replacement::Placed(new, _) if new.is_pinned() => {
            fine("A replacement would be pinned here again.")
        }
        Replacement::Placed(..) => fine("A replacement would fit on a node."),
        Replacement::CannotRunOnNode(why) => {
            warning(format!("A replacement could not run on this node: {why}."))
        }
        Replacement::Unschedulable(_, why) => {
            warning(format!("A replacement would fit no node: {why}."))
        }
        Replacement::Refused(why) => warning(format!("A replacement would be rejected: {why}.")),
    }
}

fn describe_wait(IdleWait { delay, timeout, ports, gauge }: &IdleWait) -> String {
    let until = match (gauge, ports.as_slice()) {
        (Some(gauge), _) => format!("{} is 0", gauge.gauge_name()),
        (None, []) => "no connection to it is open".to_owned(),
        (None, ports) => format!("no connection to port {} is open", list(ports, 4)),
    };
    format!(
        "With waitForIdle, SIGTERM is held for {delay}, and then until {until}, for up to {timeout} more."
    )
}

fn how_it_leaves(explanation: &mut Explanation, pod: &PodInfo) {
    let grace = pod.grace_seconds();
    explanation.note(Topic::Termination, format!("It has {grace}s to stop, and is then killed."));
    let wait = IdleWait::of(pod.placement());
    if let Some(wait) = &wait {
        explanation.note(Topic::Termination, describe_wait(wait));
    }
    let mut has_hook = wait.is_some();
    for container in pod.placement().containers.iter().flatten() {
        let is_described = |hook: &LifecycleHandler| wait.is_some() && hook.waits_for_idle();
        let Some(hook) = container.pre_stop().filter(|it| !is_described(it)) else { continue };
        let name = container.name.as_deref().unwrap_or_default();
        let length = hook_length(hook);
        let takes = match length {
            HookLength { at_least, is_exact: true } => at_least.to_string(),
            HookLength { at_least: Duration::ZERO, .. } => "an unknown part".to_owned(),
            HookLength { at_least, .. } => format!("at least {at_least}"),
        };
        let message = format!("The preStop hook of {name} takes {takes} of that, before SIGTERM.");
        explanation.note(Topic::Termination, message);
        if length.at_least > Duration::ZERO && length.at_least.ceil_secs() >= grace {
            let message = format!("The preStop hook of {name} uses up the whole grace period.");
            explanation.note(Topic::Warning, message);
        }
        has_hook = true;
    }
    if !has_hook {
        explanation.note(Topic::Termination, "It has no preStop hook, so SIGTERM comes at once.");
    }
    if grace > AUTOSCALER_TIMEOUT_SECONDS && pod.protection() != Protection::Always {
        let message = format!(
            "By default cluster-autoscaler waits only {AUTOSCALER_TIMEOUT_SECONDS}s when it removes a node. Raise its \
             --max-graceful-termination-sec, or annotate the pod cluster-autoscaler.kubernetes.io/safe-to-evict=false."
        );
        explanation.note(Topic::Warning, message);
    }
}
