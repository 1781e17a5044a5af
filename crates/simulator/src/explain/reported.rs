//! The cluster's own words: conditions and events.

use berth_core::model::kind::Kind;

use super::{Explanation, Topic};
use crate::snapshot::{Event, PodInfo, Snapshot, Workload, storage::ClaimState};

/// The most characters of a message that are quoted. Karpenter's can list every instance type.
const LONGEST_QUOTE: usize = 700;

/// A message in quotation marks, as the end of a sentence.
pub(super) fn quote(message: &str) -> String {
    let words = message.split_whitespace().collect::<Vec<_>>().join(" ");
    let shown: String = words.chars().take(LONGEST_QUOTE).collect();
    let end = if shown.len() < words.len() {
        "..."
    } else if shown.ends_with('.') {
        ""
    } else {
        "."
    };
    format!("\"{shown}{end}\"")
}

pub(super) fn events_of<'s>(pod: &PodInfo, snapshot: &'s Snapshot) -> Vec<&'s Event> {
    snapshot.events(Kind::Pod, &pod.namespace, &pod.name, &pod.uid)
}

/// Whether the pod's condition has the same message, or a later one.
pub(super) fn is_schedulers(event: &Event) -> bool {
    event.reason == "FailedScheduling" && !event.is_from_autoscaler()
}

/// Why the scheduler has failed to place a pod, if it has tried.
pub(super) fn scheduler_message<'s>(pod: &'s PodInfo, snapshot: &'s Snapshot) -> Option<&'s str> {
    let condition = pod.report.as_ref().and_then(|it| it.unschedulable.as_deref());
    condition.or_else(|| {
        Some(&events_of(pod, snapshot).into_iter().find(|it| is_schedulers(it))?.message)
    })
}

/// An event as a sentence. `about` names its object, unless that is the one being explained.
pub(super) fn describe(event: &Event, about: &str) -> String {
    let source = if event.source.is_empty() { "An event" } else { &event.source };
    format!("{source} says{about} ({}): {}", event.reason, quote(&event.message))
}

/// Adds what `kubectl describe` shows of a pod and of its unbound claims, unless the summary has it.
pub(super) fn add_to(explanation: &mut Explanation, pod: &PodInfo, snapshot: &Snapshot) {
    let mut say = |message: &str, line: String| {
        if !explanation.summary.contains(quote(message).trim_end_matches(".\"")) {
            explanation.note(Topic::Reported, line);
        }
    };
    if let Some(message) = scheduler_message(pod, snapshot).filter(|_| pod.node.is_none()) {
        say(message, format!("The scheduler says: {}", quote(message)));
    }
    let is_current =
        |it: &&Event| !is_schedulers(it) && (pod.node.is_none() || !it.is_from_autoscaler());
    for event in events_of(pod, snapshot).into_iter().filter(is_current) {
        say(&event.message, describe(event, ""));
    }
    for claim in snapshot.storage.claims_of(pod).filter(|it| it.state == ClaimState::Unbound) {
        for event in
            snapshot.events(Kind::PersistentVolumeClaim, &pod.namespace, &claim.name, &claim.uid)
        {
            say(
                &event.message,
                describe(event, &format!(" of PersistentVolumeClaim {}", claim.name)),
            );
        }
    }
}

/// Why the API server refuses a workload's pods, as its controller or that of a child reports it.
pub(super) fn refusal<'s>(workload: &'s Workload, snapshot: &'s Snapshot) -> Option<&'s str> {
    let report = |it: &'s Workload| {
        if it.replicas == 0 || it.is_proposed {
            return None;
        }
        // A ReplicaSet's condition is cleared when it recovers, but events linger.
        if matches!(it.id.kind, Kind::Deployment | Kind::ReplicaSet | Kind::ReplicationController) {
            return it.failure.as_deref();
        }
        let events = snapshot.events(it.id.kind, &it.id.namespace, &it.id.name, &it.uid);
        let event = events.into_iter().find(|it| it.reason == "FailedCreate")?;
        (snapshot.pods_of(&it.id).len() < it.replicas).then_some(event.message.as_str())
    };
    snapshot
        .children(&workload.id)
        .chain([workload])
        .find_map(report)
        .filter(|_| !workload.is_proposed)
}
