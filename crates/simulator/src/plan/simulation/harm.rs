//! What an evicted pod's workload loses: its last Ready pod, data, or calls.

use super::Simulation;
use crate::{
    plan::{EffectType, eviction_cause::EvictionCause},
    snapshot::{LocalVolume, PodInfo, WorkloadKey},
    surge,
};

impl Simulation<'_, '_> {
    /// The workload that a pod serves for. A node's own pods and those that run to an end have none.
    pub(super) fn served_workload(&self, pod: &PodInfo) -> Option<WorkloadKey> {
        let serves = pod.is_ready() && !pod.runs_to_completion() && !pod.is_daemon();
        let owner =
            self.snapshot.top_owner(pod).filter(|_| serves && !pod.is_pinned_by_longhorn())?;
        Some((pod.namespace.clone(), owner))
    }

    /// Changes the count of the Ready pods in a pod's workload, and gives the new one.
    pub(super) fn count_ready(&mut self, pod: &PodInfo, change: isize) -> Option<usize> {
        let at_first = || self.snapshot.siblings(pod).iter().filter(|it| it.is_ready()).count();
        let key = self.served_workload(pod)?;
        let ready = self.ready.entry(key).or_insert_with(at_first);
        *ready = ready.saturating_add_signed(change);
        Some(*ready)
    }

    pub(super) fn record_outage(&mut self, pod: &PodInfo, cause: &EvictionCause) {
        let ready = self.snapshot.siblings(pod).iter().filter(|it| it.is_ready()).count();
        let can_surge = surge::check_workload(pod, self.snapshot).is_ok();
        let (what, fix) = if ready > 1 {
            (
                "loses all of its Ready pods at once",
                "add a PodDisruptionBudget, or spread them over nodes",
            )
        } else {
            ("loses its only Ready pod", "add a replica")
        };
        let other_fix = match cause {
            _ if !can_surge && ready <= 1 => "",
            EvictionCause::Drain if self.holding_profile(pod).is_some() => {
                ", or make room for a second pod"
            }
            EvictionCause::Drain => {
                ", or use berth drain or a profile with eviction.strategy: Surge"
            }
            _ => ", or move its pods first with berth drain",
        };
        let message =
            format!("its workload {what}, and is down until a new one is Ready; {fix}{other_fix}");
        self.record(EffectType::Outage, pod, message, None);
    }

    pub(super) fn record_losses(&mut self, pod: &PodInfo) {
        let lost = self.snapshot.local_data(pod).and_then(|(kind, name)| match kind {
            LocalVolume::EmptyDir => {
                Some(format!("the data in its emptyDir volume {name} is deleted"))
            }
            LocalVolume::Ephemeral => {
                Some(format!("the data in its ephemeral volume {name} is deleted"))
            }
            LocalVolume::HostPath if pod.is_daemon() || pod.is_pinned() => None,
            LocalVolume::HostPath => {
                Some(format!("the data in its hostPath volume {name} is left behind"))
            }
        });
        if let Some(lost) = lost {
            let message = format!("{lost}; keep what matters in a PersistentVolume");
            self.record(EffectType::DataLost, pod, message, None);
        }
        if pod.is_busy && !self.old.has_time_for_calls(pod) {
            let message = format!(
                "it has requests in flight, and only {}s to finish them; give its profile termination.waitForIdle",
                pod.grace_seconds()
            );
            self.record(EffectType::CallsInterrupted, pod, message, None);
        }
    }
}
