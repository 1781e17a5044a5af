//! Why a workload is not scaled.

/// Why Berth leaves a workload's replicas alone.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each message documents its variant")]
pub enum StandDown {
    #[error("it has no replicas, so it has no load to read; scale it up, and Berth takes over")]
    ZeroReplicas,
    #[error("HorizontalPodAutoscaler {0} scales it; remove that, or the profile's autoscale")]
    Autoscaler(String),
    #[error(
        "something keeps resetting its replicas; take them out of what manages it, or keep within that \
         tool's range. Berth tries again 10 minutes after the last reset"
    )]
    Contested,
    #[error("its template sets no max_inflight above 0; set that, or the profile's targetInFlight")]
    NoTarget,
    #[error("the API server refused to scale it, which is tried again in 30s: {0}")]
    Refused(String),
    #[error("Berth is paused, by the ClusterPlacement")]
    Paused,
    #[error(
        "its rollout is paused halfway, so a scale-down could take busy pods; resume or undo the \
         rollout. Berth still scales it up"
    )]
    RolloutPaused,
    #[error(
        "only Deployments are scaled; run it as one, or scale it with a HorizontalPodAutoscaler"
    )]
    NotADeployment,
}

impl StandDown {
    /// The reason in one word, for status and metrics.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::ZeroReplicas => "ZeroReplicas",
            Self::Autoscaler(_) => "HorizontalPodAutoscaler",
            Self::Contested => "Contested",
            Self::NoTarget => "NoTarget",
            Self::Refused(_) => "Refused",
            Self::Paused => "Paused",
            Self::RolloutPaused => "RolloutPaused",
            Self::NotADeployment => "NotADeployment",
        }
    }
}
