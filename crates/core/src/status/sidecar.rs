//! The namespaces in which the sidecar has failed, and is left out for a time.

use std::time::Duration;

use berth_api::{names::SIDECAR_CONTAINER, profile::SidecarFailure};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

/// The condition that a profile has while its sidecar is left out somewhere.
pub const SIDECAR_READY: &str = "SidecarReady";

/// How long the sidecar is left out before it is tried again.
const RETRY_AFTER: Duration = Duration::from_hours(1);

/// With failures in more namespaces than this, the fault is the image's, and it is left out of all.
const MAX_NAMESPACES: usize = 20;

const MAX_CAUSE: usize = 500;

/// Why the kubelet waits to start a container, where waiting longer will not help.
const STUCK_REASONS: [&str; 9] = [
    "CrashLoopBackOff",
    "CreateContainerConfigError",
    "CreateContainerError",
    "ErrImageNeverPull",
    "ErrImagePull",
    "ImageInspectError",
    "ImagePullBackOff",
    "InvalidImageName",
    "RunContainerError",
];

/// Whether a container that is waiting for this reason has failed to start.
pub fn is_stuck_reason(reason: &str) -> bool {
    STUCK_REASONS.contains(&reason)
}

/// Whether the sidecar may be why a pod was refused, given the message of a `FailedCreate` event.
///
/// A policy's denial may, whatever it says.
pub fn may_explain_refusal(message: &str) -> bool {
    ["denied", "initContainers", SIDECAR_CONTAINER].iter().any(|text| message.contains(text))
}

/// The failure that keeps the sidecar with this image out of a namespace, if there is one.
pub fn failure_in<'a>(
    failures: &'a [SidecarFailure],
    namespace: &str,
    image: &str,
) -> Option<&'a SidecarFailure> {
    let covers = |it: &SidecarFailure| it.namespace.as_deref().is_none_or(|it| it == namespace);
    failures.iter().find(|failure| failure.image == image && covers(failure))
}

/// A failure that has just been seen.
#[derive(Clone, Debug)]
pub struct ObservedFailure {
    /// The profile that adds the sidecar.
    pub profile: String,
    /// The namespace.
    pub namespace: String,
    /// The pod or the workload, as `Kind/name`.
    pub object: String,
    /// What Kubernetes reported.
    pub cause: String,
}

/// A profile's failures, given those that are stored and those that are seen now.
pub fn failures<'a>(
    stored: impl IntoIterator<Item = &'a SidecarFailure>,
    observed: impl IntoIterator<Item = &'a ObservedFailure>,
    image: &str,
    now: &Time,
) -> Vec<SidecarFailure> {
    let is_in_force = |it: &&SidecarFailure| it.image == image && it.retry_at > *now;
    let mut all: Vec<_> = stored.into_iter().filter(is_in_force).cloned().collect();
    for ObservedFailure { namespace, object, cause, .. } in observed {
        if failure_in(&all, namespace, image).is_some() {
            continue;
        }
        let is_everywhere = all.len() >= MAX_NAMESPACES;
        if is_everywhere {
            all.clear();
        }
        all.push(SidecarFailure {
            namespace: (!is_everywhere).then(|| namespace.clone()),
            object: object.clone(),
            image: image.to_owned(),
            cause: cause.chars().take(MAX_CAUSE).collect(),
            retry_at: Time(now.0.checked_add(RETRY_AFTER).unwrap_or(now.0)),
        });
    }
    all
}

/// The message of [`SIDECAR_READY`], unless there are no failures.
pub(super) fn advice(failures: &[SidecarFailure]) -> Option<String> {
    let SidecarFailure { image, object, cause, .. } = failures.first()?;
    let namespaces: Option<Vec<_>> = failures.iter().map(|it| it.namespace.as_ref()).collect();
    let place = namespaces.map_or("any namespace".to_owned(), |names| {
        format!("namespace {}", crate::model::text::list(names, 5))
    });
    Some(format!(
        "New pods in {place} do not get the sidecar for waitForIdle, because of {object}: {cause}. Make \
         sure that {image} can be pulled and may run there, or set the chart's image to one that \
         can. Berth tries again after an hour, or at once with another image."
    ))
}
