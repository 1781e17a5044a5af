//! Names that users and other programs rely on.

/// Pod annotation: the profiles to apply, comma-separated. An unusable name refuses the pod.
pub const PROFILE_ANNOTATION: &str = "berth.dev/profile";

/// Pod annotation: as [`PROFILE_ANNOTATION`], but an unusable name only warns.
pub const OPENFAAS_PROFILE_ANNOTATION: &str = "com.openfaas.profile";

/// Pod annotation that Berth writes: `name@hash` for each profile applied.
pub const APPLIED_ANNOTATION: &str = "berth.dev/applied";

/// Annotation on a dry-run pod that asks the webhook to identify itself.
pub const PROBE_ANNOTATION: &str = "berth.dev/probe";

/// The field manager of a dry-run write to a profile's status that asks the same.
pub const PROBE_FIELD_MANAGER: &str = "berth-probe";

/// Names the rules that `berth lint` does not apply to an object, with commas between them.
pub const LINT_ALLOW_ANNOTATION: &str = "berth.dev/lint-allow";

/// Precedes the replica's name in the webhook's answer to a probe.
pub const PROBE_ANSWER: &str = "probe answered by ";

/// The namespace that Berth uses unless it is installed in another.
pub const DEFAULT_NAMESPACE: &str = "berth-system";

/// Node annotation that Berth writes: what each resource added to the node or removed from it.
pub const RECORD_ANNOTATION: &str = "berth.dev/owned";

/// Holds a pool with `deletionPolicy: Revert` until its nodes have been restored.
pub const REVERT_FINALIZER: &str = "berth.dev/revert";

/// The one ClusterPlacement.
pub const CLUSTER_PLACEMENT: &str = "cluster";

/// The mutating and the validating webhook configuration.
pub const WEBHOOK_CONFIGURATION: &str = "berth";

/// The Deployment that runs the operator.
pub const DEPLOYMENT: &str = "berth";

/// The Service in front of the webhook.
pub const SERVICE: &str = "berth";

/// The Lease that the leading replica holds.
pub const LEASE: &str = "berth";

/// The Secret with the certificate that Berth issues for itself.
pub const CERTIFICATE_SECRET: &str = "berth-webhook-tls";

/// Pod annotation by which a ReplicaSet chooses the pods to delete. Berth sets it on busy pods.
pub const DELETION_COST_ANNOTATION: &str = "controller.kubernetes.io/pod-deletion-cost";

/// Pod annotation that Berth writes: the deletion cost that it set, so that it can tell its own.
pub const BUSY_ANNOTATION: &str = "berth.dev/busy";

/// The init container that `waitForIdle` adds.
pub const SIDECAR_CONTAINER: &str = "berth-wait-for-idle";

/// The port on which that answers preStop hooks. It is below those of outgoing connections.
pub const SIDECAR_PORT: u16 = 29481;

/// The path of those hooks.
pub const SIDECAR_PATH: &str = "/berth/wait-for-idle";

/// The cluster's own scheduler, and the SchedulerPolicy for it.
pub const DEFAULT_SCHEDULER: &str = "default-scheduler";

/// Precedes another policy's name in those of its Deployment and its Lease.
pub const SCHEDULER_PREFIX: &str = "berth-scheduler-";

/// Label on that Deployment and its pods: the policy's name.
pub const SCHEDULER_LABEL: &str = "berth.dev/scheduler";

/// The service account of those pods.
pub const SCHEDULER_ACCOUNT: &str = "berth-scheduler";

/// Label on a replacement pod that no ReplicaSet has adopted yet: the UID of the pod that it is for.
pub const REPLACES_LABEL: &str = "berth.dev/replaces";

/// Annotation on such a pod: the ReplicaSet that is to adopt it.
pub const REPLICA_SET_ANNOTATION: &str = "berth.dev/replica-set";

/// Annotation on such a pod: when whoever created it will have given up.
pub const EXPIRES_ANNOTATION: &str = "berth.dev/expires";

/// Annotation on a pod that has been given the lowest deletion cost: the cost that it had, if any.
pub const PREVIOUS_COST_ANNOTATION: &str = "berth.dev/previous-deletion-cost";

/// Pod annotation: when an eviction that Berth holds was last asked for.
pub const EVICTION_REQUESTED_ANNOTATION: &str = "berth.dev/eviction-requested";

/// Pod annotation: when Berth stops holding it.
pub const EVICTION_DEADLINE_ANNOTATION: &str = "berth.dev/eviction-deadline";

/// Pod annotation: what Berth holds it for.
pub const EVICTION_WAITING_ANNOTATION: &str = "berth.dev/eviction-waiting-for";

/// Pod annotation: until when its eviction may go through, as the only one of its workload.
pub const EVICTION_ALLOWED_ANNOTATION: &str = "berth.dev/eviction-allowed-until";

/// Annotation on an Eviction that Berth's webhook is not to hold. Berth's own all have it.
pub const IMMEDIATE_ANNOTATION: &str = "berth.dev/immediate";

/// Node annotation: how far `berth drain --exec` has come on the node.
pub const DRAIN_ANNOTATION: &str = "berth.dev/drain";

/// The key of the PreferNoSchedule taint on the nodes that it has yet to empty.
pub const DRAIN_TAINT: &str = "berth.dev/drain-pending";
