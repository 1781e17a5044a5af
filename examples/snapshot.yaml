# A small cluster with one of each kind of trouble.
apiVersion: v1
kind: List
snapshotVersion: 2
kubernetesVersion: "1.34"
kinds: [PlacementProfile, PlacementPool, ClusterPlacement, Node, Pod, Namespace, Deployment, ReplicaSet, StatefulSet, DaemonSet, Job, CronJob, ReplicationController, LimitRange, RuntimeClass, PriorityClass, MutatingWebhookConfiguration, PodDisruptionBudget, Service, ResourceQuota, Event, PersistentVolumeClaim, PersistentVolume, StorageClass, CSINode, CSIDriver, CSIStorageCapacity, VolumeAttachment, DeviceClass, DeviceTaintRule, ResourceSlice, ResourceClaim, ResourceClaimTemplate, NodePool]
items:
- {apiVersion: v1, kind: Namespace, metadata: {name: shop}}
- {apiVersion: v1, kind: Namespace, metadata: {name: openfaas-fn}}
- {apiVersion: v1, kind: Namespace, metadata: {name: longhorn-system}}
- apiVersion: admissionregistration.k8s.io/v1
  kind: MutatingWebhookConfiguration
  metadata: {name: berth}
  webhooks: [{name: pods.berth.dev, rules: [{operations: [CREATE], resources: [pods]}]}]
- apiVersion: berth.dev/v1alpha1
  kind: PlacementPool
  metadata: {name: functions}
  spec:
    selector: {matchLabels: {pool: functions}}
    taints: [{key: dedicated, value: functions, effect: NoSchedule}]
  status: {owned: ["dedicated=functions:NoSchedule"]}
- apiVersion: berth.dev/v1alpha1
  kind: PlacementProfile
  metadata: {name: long-calls}
  spec:
    namespaceSelector: {}
    podSelector: {matchLabels: {faas_function: transcode}}
    pools: [functions]
    termination: {preset: OpenFaaS, preStopDelay: 5s}
- apiVersion: v1
  kind: Node
  metadata: {name: control, labels: {kubernetes.io/hostname: control}}
  spec: {taints: [{key: node-role.kubernetes.io/control-plane, effect: NoSchedule}]}
  status: &room {allocatable: {cpu: "4", memory: 16Gi, pods: "110"}}
- apiVersion: v1
  kind: Node
  metadata: {name: fn-1, labels: {kubernetes.io/hostname: fn-1, pool: functions}}
  spec: {taints: [{key: dedicated, value: functions, effect: NoSchedule}]}
  status: *room
- {apiVersion: v1, kind: Node, metadata: {name: worker-1, labels: {kubernetes.io/hostname: worker-1}}, status: *room}
- {apiVersion: v1, kind: Node, metadata: {name: worker-2, labels: {kubernetes.io/hostname: worker-2}}, status: *room}

- apiVersion: apps/v1
  kind: ReplicaSet
  metadata: {name: resize, namespace: openfaas-fn}
  spec:
    template:
      metadata: {labels: {faas_function: resize}}
      spec: &resize {nodeSelector: {pool: functions}, containers: [{name: resize}]}
- apiVersion: v1
  kind: Pod
  metadata:
    {name: resize-x7k2p, namespace: openfaas-fn, labels: {faas_function: resize}, managedFields: [],
     ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: resize, controller: true}]}
  spec: *resize

- apiVersion: apps/v1
  kind: ReplicaSet
  metadata: {name: transcode, namespace: openfaas-fn}
  spec:
    template:
      metadata: {labels: {faas_function: transcode}}
      spec: {containers: [{name: transcode, env: [{name: write_timeout, value: "600"}]}]}
- apiVersion: v1
  kind: Pod
  metadata:
    {name: transcode-9fq4d, namespace: openfaas-fn, labels: {faas_function: transcode}, managedFields: [],
     annotations: {berth.dev/applied: long-calls@00000000},
     ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: transcode, controller: true}]}
  spec:
    nodeName: fn-1
    terminationGracePeriodSeconds: 605
    tolerations: [{key: dedicated, operator: Equal, value: functions, effect: NoSchedule}]
    affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: pool, operator: In, values: [functions]}]}]}}}
    containers: [{name: transcode, env: [{name: write_timeout, value: "600"}], lifecycle: {preStop: {sleep: {seconds: 5}}}}]
  status: &ready {phase: Running, conditions: [{type: Ready, status: "True"}]}

- apiVersion: apps/v1
  kind: ReplicaSet
  metadata: {name: web, namespace: shop}
  spec:
    replicas: 3
    template:
      metadata: {labels: {app: web}}
      spec: {containers: &web [{name: web, resources: {requests: {cpu: 1500m, memory: 2Gi}}}]}
- apiVersion: v1
  kind: Pod
  metadata: {name: web-a, namespace: shop, labels: {app: web}, managedFields: [], ownerReferences: &of-web [{apiVersion: apps/v1, kind: ReplicaSet, name: web, controller: true}]}
  spec: {nodeName: worker-1, containers: *web}
  status: *ready
- {apiVersion: v1, kind: Pod, metadata: {name: web-b, namespace: shop, labels: {app: web}, managedFields: [], ownerReferences: *of-web}, spec: {nodeName: worker-1, containers: *web}, status: *ready}
- {apiVersion: v1, kind: Pod, metadata: {name: web-c, namespace: shop, labels: {app: web}, managedFields: [], ownerReferences: *of-web}, spec: {nodeName: worker-2, containers: *web}, status: *ready}
- apiVersion: policy/v1
  kind: PodDisruptionBudget
  metadata: {name: web, namespace: shop}
  spec: {selector: {matchLabels: {app: web}}}
  status: {disruptionsAllowed: 1, currentHealthy: 3, desiredHealthy: 2}
- apiVersion: v1
  kind: Pod
  metadata: {name: done, namespace: shop}
  spec: {nodeName: worker-2, containers: *web}
  status: {phase: Succeeded}

- apiVersion: apps/v1
  kind: DaemonSet
  metadata: {name: longhorn-manager, namespace: longhorn-system}
  spec: {template: {metadata: {labels: {app: longhorn-manager}}, spec: {containers: [{name: manager}]}}}
- apiVersion: v1
  kind: Pod
  metadata:
    {name: longhorn-manager-m2v8c, namespace: longhorn-system, labels: {app: longhorn-manager}, managedFields: [],
     ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: longhorn-manager, controller: true}]}
  spec: {nodeName: fn-1, containers: [{name: manager}]}
  status: *ready
- apiVersion: v1
  kind: Pod
  metadata:
    name: instance-manager-1
    namespace: longhorn-system
    managedFields: [{manager: longhorn-manager, fieldsV1: {"f:spec": {"f:nodeName": {}}}}]
    ownerReferences: [{apiVersion: longhorn.io/v1beta2, kind: InstanceManager, name: instance-manager-1}]
  spec: {nodeName: fn-1, containers: [{name: manager, resources: {requests: {cpu: 480m}}}]}
  status: *ready
