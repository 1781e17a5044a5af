//! Cutting objects down to what Berth reads, so that a snapshot can be shared.
//!
//! Fields are kept by name, never dropped by name, so one that Kubernetes adds later cannot leak.

use std::collections::BTreeSet;

use berth_api::names;
use berth_core::{
    admission::{
        merge::{HookLength, WATCHDOG_VARIABLES, command_length},
        pinned,
    },
    model::{kind::Kind, pod::MIRROR_ANNOTATION},
};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{event::SHAREABLE_REASONS, storage};

/// A member to keep, and the members to keep of it or of its items. With none, it is kept whole.
struct Keep(&'static str, &'static [Keep]);

macro_rules! keep {
    (@within) => { &[] };
    (@within = $shared:ident) => { $shared };
    (@within { $($inner:tt)* }) => { keep!($($inner)*) };
    ($($name:ident $({ $($inner:tt)* })? $(= $shared:ident)?),* $(,)?) => {
        &[$(Keep(stringify!($name), keep!(@within $({ $($inner)* })? $(= $shared)?))),*]
    };
}

/// Keeps that a member is there, and nothing of it.
const PRESENCE: &[Keep] = &[Keep("", &[])];

const METADATA: &[Keep] = keep! {
    name, namespace, uid, generation, labels, annotations, creationTimestamp, deletionTimestamp, finalizers,
    ownerReferences { apiVersion, kind, name, uid, controller },
};

const CONTAINER: &[Keep] = keep! {
    name, resources, restartPolicy, restartPolicyRules { action }, envFrom = PRESENCE,
    env { name, value, valueFrom = PRESENCE },
    ports { name, containerPort, hostPort, hostIP, protocol },
    lifecycle { preStop { sleep, exec, httpGet = PRESENCE, tcpSocket = PRESENCE } },
};

const CLAIM_SPEC: &[Keep] = keep! {
    accessModes, resources, selector, storageClassName, volumeMode, volumeName,
    volumeAttributesClassName,
};

const CLAIM: &[Keep] = keep! { metadata = METADATA, spec = CLAIM_SPEC, status { phase } };

const POD_SPEC: &[Keep] = keep! {
    nodeName, nodeSelector, affinity, tolerations, topologySpreadConstraints, schedulerName,
    schedulingGates, priorityClassName, priority, preemptionPolicy, runtimeClassName, overhead,
    resources, resourceClaims { name, resourceClaimName, resourceClaimTemplateName },
    activeDeadlineSeconds, hostUsers, schedulingGroup, workloadRef, os, hostNetwork, hostIPC, securityContext, dnsPolicy,
    dnsConfig, restartPolicy, terminationGracePeriodSeconds, containers = CONTAINER, initContainers = CONTAINER,
    volumes {
        name, emptyDir { medium }, hostPath { type }, persistentVolumeClaim, ephemeral { volumeClaimTemplate = CLAIM },
        gcePersistentDisk { pdName, readOnly }, awsElasticBlockStore { volumeID },
        iscsi { iqn, readOnly }, rbd { monitors, pool, image, readOnly }, azureDisk = PRESENCE,
        cinder = PRESENCE, vsphereVolume = PRESENCE, portworxVolume = PRESENCE,
    },
};

const TEMPLATE: &[Keep] = keep! { metadata { labels, annotations }, spec = POD_SPEC };

/// A waiting container's message would name its image.
const HELD: &[Keep] = keep! {
    name, resources { requests }, allocatedResources, state { waiting { reason }, terminated { reason } },
};

/// Without the drivers' opaque parameters.
const DEVICE_CLAIM: &[Keep] = keep! { devices { requests, constraints } };

fn kept_of(kind: Kind) -> &'static [Keep] {
    match kind {
        Kind::PlacementProfile | Kind::PlacementPool | Kind::ClusterPlacement => {
            keep! { spec, status { owned } }
        }
        // A configuration can hold an extender's private key.
        Kind::SchedulerPolicy => keep! {
            spec { preset, config = PRESENCE, configMapRef }, status { conditions { type, status } },
        },
        Kind::Node => keep! {
            spec { taints, unschedulable }, status { allocatable, declaredFeatures, conditions { type, status } },
        },
        Kind::Pod => keep! {
            spec = POD_SPEC,
            status {
                phase, reason, startTime, nominatedNodeName, conditions { type, status, reason, message },
                resourceClaimStatuses, extendedResourceClaimStatus { resourceClaimName },
                resources { requests }, allocatedResources,
                containerStatuses = HELD, initContainerStatuses = HELD,
            },
        },
        Kind::Deployment
        | Kind::ReplicaSet
        | Kind::StatefulSet
        | Kind::DaemonSet
        | Kind::Job
        | Kind::CronJob
        | Kind::ReplicationController => keep! {
            spec {
                replicas, parallelism, completions, suspend, paused, strategy, updateStrategy,
                ordinals, volumeClaimTemplates = CLAIM, template = TEMPLATE,
                jobTemplate { spec { parallelism, completions, template = TEMPLATE } },
            },
            status {
                conditions { type, status, reason, message }, observedGeneration, replicas,
                updatedReplicas, desiredNumberScheduled, currentNumberScheduled, updatedNumberScheduled,
                succeeded, currentRevision, updateRevision,
            },
        },
        Kind::Namespace | Kind::Custom => &[],
        Kind::LimitRange => keep! { spec },
        Kind::RuntimeClass => keep! { handler, overhead, scheduling },
        Kind::PriorityClass => keep! { value, globalDefault, preemptionPolicy },
        Kind::MutatingWebhookConfiguration => keep! { webhooks { name, rules, namespaceSelector } },
        Kind::PodDisruptionBudget => keep! {
            spec,
            status {
                disruptionsAllowed, currentHealthy, desiredHealthy, expectedPods,
                conditions { type, status, reason, message, lastTransitionTime },
            },
        },
        Kind::ResourceQuota => {
            keep! { spec { hard, scopes, scopeSelector }, status { hard, used } }
        }
        Kind::Service => keep! { spec { type, selector } },
        Kind::Event => keep! {
            type, reason, message, lastTimestamp, eventTime, series { lastObservedTime },
            source { component }, reportingComponent, involvedObject { kind, namespace, name, uid },
        },
        Kind::PersistentVolumeClaim => keep! { spec = CLAIM_SPEC, status { phase } },
        Kind::PersistentVolume => keep! {
            spec {
                accessModes, capacity, claimRef { namespace, name, uid }, nodeAffinity,
                storageClassName, volumeMode, volumeAttributesClassName,
                csi { driver, volumeHandle }, awsElasticBlockStore = PRESENCE,
                gcePersistentDisk = PRESENCE, azureDisk = PRESENCE, cinder = PRESENCE,
                vsphereVolume = PRESENCE, portworxVolume = PRESENCE,
            },
            status { phase },
        },
        Kind::StorageClass => keep! { provisioner, volumeBindingMode, allowedTopologies },
        Kind::CSINode => keep! { spec { drivers { name, allocatable } } },
        Kind::CSIDriver => keep! { spec { storageCapacity, preventPodSchedulingIfMissing } },
        Kind::CSIStorageCapacity => {
            keep! { storageClassName, nodeTopology, capacity, maximumVolumeSize }
        }
        Kind::VolumeAttachment => {
            keep! { spec { attacher, nodeName, source { persistentVolumeName } } }
        }
        Kind::DeviceClass => keep! { spec { selectors, extendedResourceName } },
        Kind::DeviceTaintRule => keep! { spec { deviceSelector, taint } },
        Kind::ResourceSlice => keep! {
            spec { driver, pool, nodeName, nodeSelector, allNodes, devices, sharedCounters },
        },
        Kind::ResourceClaim => keep! {
            spec = DEVICE_CLAIM,
            status { allocation { nodeSelector, devices { results { driver, pool, device, adminAccess } } } },
        },
        Kind::ResourceClaimTemplate => keep! { spec { spec = DEVICE_CLAIM } },
        Kind::NodePool => keep! {
            spec { limits, template { metadata { labels }, spec { requirements, taints, startupTaints } } },
            status { resources, conditions { type, status, reason } },
        },
    }
}

const ANNOTATIONS: &[&str] = &[
    names::PROFILE_ANNOTATION,
    names::OPENFAAS_PROFILE_ANNOTATION,
    names::APPLIED_ANNOTATION,
    names::RECORD_ANNOTATION,
    names::BUSY_ANNOTATION,
    MIRROR_ANNOTATION,
    "cluster-autoscaler.kubernetes.io/safe-to-evict",
    "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes",
    "cluster-autoscaler.kubernetes.io/scale-down-disabled",
    "karpenter.sh/do-not-disrupt",
    storage::BIND_COMPLETED,
    storage::SELECTED_NODE,
    storage::BETA_CLASS,
    storage::DEFAULT_CLASS[0],
    storage::DEFAULT_CLASS[1],
];

/// Redacts a cluster's objects. It must be given the profiles first.
#[derive(Default)]
pub struct Redactor {
    /// The variables that profiles read.
    variables: BTreeSet<String>,
}

impl Redactor {
    /// Whether a snapshot keeps an object at all.
    pub fn keeps(kind: Kind, object: &Value) -> bool {
        kind != Kind::Event || SHAREABLE_REASONS.iter().any(|it| object["reason"] == *it)
    }

    /// What a snapshot keeps of an object.
    pub fn redact(&mut self, kind: Kind, object: &Value) -> Value {
        let named = object.pointer("/spec/termination/longestRequestEnv").and_then(Value::as_str);
        if kind == Kind::PlacementProfile {
            self.variables.extend(named.map(str::to_owned));
        }

        let mut kept = Map::new();
        kept.insert("apiVersion".to_owned(), kind.api_version().into());
        kept.insert("kind".to_owned(), kind.name().into());
        let mut metadata = self.members(&object["metadata"], METADATA);
        if kind == Kind::Pod
            && let Some(managers) = object["metadata"]["managedFields"].as_array()
        {
            let managers = managers.iter().filter_map(node_name_manager).collect();
            metadata.insert("managedFields".to_owned(), managers);
        }
        kept.insert("metadata".to_owned(), metadata.into());
        kept.extend(self.members(object, kept_of(kind)));
        kept.into()
    }

    fn members(&self, object: &Value, keep: &[Keep]) -> Map<String, Value> {
        let member = |Keep(name, within): &Keep| {
            let mut value = self.part(object.get(name)?, within);
            match (*name, &mut value) {
                ("annotations", Value::Object(all)) => {
                    all.retain(|key, _| ANNOTATIONS.contains(&key.as_str()));
                }
                ("env", Value::Array(all)) => {
                    all.retain(|it| self.reads(it["name"].as_str().unwrap_or_default()));
                }
                ("volumes", Value::Array(all)) => {
                    all.retain(|it| it.as_object().is_some_and(|it| it.len() > 1));
                }
                ("conditions", Value::Array(all)) => {
                    let is_quoted = |it: &Value| {
                        it["type"] == "ReplicaFailure"
                            || it["type"] == "PodScheduled"
                            || it["reason"] == "SyncFailed"
                    };
                    let others = all.iter_mut().filter(|it| !is_quoted(it));
                    for condition in others.filter_map(Value::as_object_mut) {
                        condition.remove("message");
                    }
                }
                ("securityContext", context) => {
                    context.pointer_mut("/windowsOptions/gmsaCredentialSpec").map(Value::take);
                }
                ("exec", hook) => {
                    let command = Vec::<String>::deserialize(&hook["command"]).unwrap_or_default();
                    *hook = hook_of_length(command_length(&command));
                }
                ("message", Value::String(message)) => *message = without_addresses(message),
                ("spec", spec) => {
                    if let Some(Value::String(path)) = spec.pointer_mut("/load/path") {
                        path.truncate(without_query(path).len());
                    }
                }
                _ => {}
            }
            Some(((*name).to_owned(), value))
        };
        let mut kept: Map<_, _> = keep.iter().filter_map(member).collect();
        // Of all arguments and hooks' requests, only those that Berth wrote are kept.
        if object["name"] == names::SIDECAR_CONTAINER
            && let Some(args) = object["args"].as_array()
        {
            let args = args.iter().filter_map(Value::as_str).filter(|it| is_wait_argument(it));
            let args =
                args.map(|it| if it.starts_with("--gauge-path=") { without_query(it) } else { it });
            kept.insert("args".to_owned(), args.collect());
        }
        if object["httpGet"]["path"] == names::SIDECAR_PATH {
            let request = json!({"path": names::SIDECAR_PATH, "port": names::SIDECAR_PORT});
            kept.insert("httpGet".to_owned(), request);
        }
        kept
    }

    fn part(&self, value: &Value, keep: &[Keep]) -> Value {
        match value {
            Value::Array(items) if !keep.is_empty() => {
                items.iter().map(|it| self.part(it, keep)).collect()
            }
            Value::Object(_) if !keep.is_empty() => self.members(value, keep).into(),
            _ => value.clone(),
        }
    }

    fn reads(&self, variable: &str) -> bool {
        WATCHDOG_VARIABLES.contains(&variable) || self.variables.contains(variable)
    }
}

fn is_wait_argument(argument: &str) -> bool {
    ["--delay=", "--timeout=", "--port=", "--gauge"].iter().any(|it| argument.starts_with(it))
}

/// A query string can hold a token.
fn without_query(path: &str) -> &str {
    path.split(['?', '#']).next().unwrap_or(path)
}

/// An `exec` action that shows as much of its length as another, and nothing else.
fn hook_of_length(HookLength { at_least, is_exact }: HookLength) -> Value {
    match (at_least.ceil_secs(), is_exact) {
        (seconds, true) => json!({"command": ["sleep", seconds.to_string()]}),
        (0, false) => json!({}),
        (seconds, false) => json!({"command": ["sh", "-c", format!("sleep {seconds}; redacted")]}),
    }
}

/// A message without what it says of where webhooks and servers are. URLs can hold credentials.
fn without_addresses(message: &str) -> String {
    const FAILED_CALL: &str = "failed to call webhook";
    // The lines after the first are a failed mount's command and its output.
    let message = message.lines().next().unwrap_or_default();
    // What follows is the URL, and then a dial or TLS error that repeats its host.
    let end = message.find(FAILED_CALL).map_or(message.len(), |start| start + FAILED_CALL.len());
    let words =
        message[..end].split(' ').map(|word| if word.contains("://") { "(URL)" } else { word });
    words.collect::<Vec<_>>().join(" ")
}

/// The entry of the manager that set `nodeName`, with nothing else.
fn node_name_manager(entry: &Value) -> Option<Value> {
    pinned::is_set_by(&entry["fieldsV1"])
        .then(|| json!({"manager": entry["manager"], "fieldsV1": {"f:spec": {"f:nodeName": {}}}}))
}
