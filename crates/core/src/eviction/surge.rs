//! Whether a workload may have one more pod for a time.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

/// How a Deployment takes extra pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Surge {
    /// How many it may have at once.
    pub max_pods: usize,
    /// Its `minReadySeconds`.
    pub min_ready: Duration,
}

/// Why a pod's replacement cannot start before the pod stops.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each message documents its variant")]
pub enum NoSurge {
    #[error("only a Deployment can start a replacement first")]
    NotADeployment,
    #[error("its Recreate strategy forbids a second pod")]
    Recreate,
    #[error("its maxSurge of 0 forbids a second pod")]
    MaxSurgeZero,
    #[error("{0} can be attached to only one node")]
    ExclusiveVolume(String),
    #[error("it is not Ready")]
    NotReady,
    #[error("its template sets nodeName")]
    Pinned,
    #[error("Service {0} selects it by a label that a replacement would not have yet")]
    OutsideService(String),
    #[error("there is no room for a second pod: {0}")]
    NoRoom(String),
    #[error("the API server refused a second pod: {0}")]
    Refused(String),
}

/// How many extra pods a Deployment's strategy allows. Like Kubernetes, this rounds up.
pub fn max_surge(
    strategy: Option<&str>,
    written: Option<&IntOrString>,
    replicas: usize,
) -> Result<usize, NoSurge> {
    let of_replicas = |percent: usize| replicas.max(1).saturating_mul(percent).div_ceil(100);
    let pods = match written {
        _ if strategy == Some("Recreate") => return Err(NoSurge::Recreate),
        Some(IntOrString::Int(pods)) => usize::try_from(*pods).unwrap_or(0),
        Some(IntOrString::String(share)) => {
            of_replicas(share.trim_end_matches('%').parse().unwrap_or(0))
        }
        None => of_replicas(25),
    };
    if pods == 0 { Err(NoSurge::MaxSurgeZero) } else { Ok(pods) }
}

/// Whether pods on two nodes can use a claim with these access modes at once. One that also has
/// `ReadWriteOnce` may be mounted for writing.
pub fn is_shareable<'a>(access_modes: impl IntoIterator<Item = &'a String>) -> bool {
    let modes: Vec<_> = access_modes.into_iter().map(String::as_str).collect();
    modes.contains(&"ReadWriteMany") || modes == ["ReadOnlyMany"]
}
