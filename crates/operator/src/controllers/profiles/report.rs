//! Writing a profile's status, and announcing what changed in it.

use berth_api::{API_VERSION, profile::PlacementProfileStatus};
use berth_cluster::{Attempt, StoredProfile};
use berth_engine::status::ready;
use k8s_openapi::api::core::v1::ObjectReference;
use kube::Api;
use tracing::warn;

use crate::{
    events::{self, Notice, Severity},
    metrics::Write,
    policy::ProfileEntry,
    run::Shared,
    write,
};

/// Stores a status that differs from the entry's. Says whether to try again without a prompt.
pub(super) async fn store(
    shared: &Shared,
    name: &str,
    entry: &ProfileEntry,
    status: &PlacementProfileStatus,
) -> bool {
    let api = Api::<StoredProfile>::all(shared.client.clone());
    let patch = async {
        api.patch_status(
            name,
            &write::patch_params(),
            &write::set_member(&entry.version, "status", status)?,
        )
        .await
    };
    let written = shared.metrics.wrote(Write::Status, patch.await);
    match written.to(format_args!("write the status of PlacementProfile {name}")) {
        Ok(_) => {}
        Err(error) if error.is_conflict() || error.is_not_found() => return false,
        Err(error) => {
            warn!("{error}; retrying");
            return true;
        }
    }
    let regarding = ObjectReference {
        api_version: Some(API_VERSION.to_owned()),
        kind: Some("PlacementProfile".to_owned()),
        name: Some(name.to_owned()),
        uid: entry.uid.clone(),
        ..ObjectReference::default()
    };
    for notice in news(&entry.status, status) {
        events::publish(shared, &regarding, notice).await;
    }
    false
}

/// What is in the new status and was not in the old. Counts that merely move are not news.
fn news(old: &PlacementProfileStatus, new: &PlacementProfileStatus) -> Vec<Notice> {
    let mut notices = Vec::new();
    let edited = old.observed_generation != new.observed_generation;
    if let Some(now) = ready(new)
        && (edited || ready(old).is_none_or(|before| before.reason != now.reason))
    {
        let severity = if now.status == "True" { Severity::Normal } else { Severity::Warning };
        notices.push(Notice::new(severity, &now.reason, &now.message));
    }

    let stale = |status: &PlacementProfileStatus| status.pods.unwrap_or_default().stale;
    if stale(new) > 0 && (edited || stale(old) == 0) {
        let note = format!(
            "{} pod(s) lack part of this profile. Restart their workloads to apply it.",
            stale(new)
        );
        notices.push(Notice::new(Severity::Normal, "StalePods", note));
    }
    for warning in &new.warnings {
        if !old.warnings.iter().any(|known| known.message == warning.message) {
            let note = format!("Pod {}: {}", warning.example, warning.message);
            notices.push(Notice::new(Severity::Warning, "PodWarning", note));
        }
    }
    for set in new.daemon_sets.iter().filter(|set| !old.daemon_sets.contains(set)) {
        let note = format!(
            "DaemonSet {}/{} picks nodes by its template. Apply the patch in status.daemonSets.",
            set.namespace, set.name
        );
        notices.push(Notice::new(Severity::Warning, "DaemonSetNeedsPatch", note));
    }
    notices
}
