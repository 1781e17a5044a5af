apiVersion: v1
items:
- apiVersion: berth.dev/v1alpha1
  kind: ClusterPlacement
  metadata:
    annotations:
      kubectl.kubernetes.io/last-applied-configuration: |
        {"apiVersion":"berth.dev/v1alpha1","kind":"ClusterPlacement","metadata":{"annotations":{},"name":"cluster"},"spec":{"controlPlane":{"schedulable":"Always"}}}
    creationTimestamp: "2027-01-01T00:14:37Z"
    generation: 1
    name: cluster
    resourceVersion: "433"
    uid: 358cdae6-b342-440a-b366-cc343152e832
  spec:
    controlPlane:
      schedulable: Always
    paused: false
  status:
    conditions:
    - lastTransitionTime: "2027-01-01T00:14:37Z"
      message: Every node is as it should be.
      observedGeneration: 1
      reason: InSync
      status: "True"
      type: Ready
    - lastTransitionTime: "2027-01-01T00:14:37Z"
      message: The control plane is not the only place to run, or is not kept closed.
      observedGeneration: 1
      reason: NotClosedOrHasWorkers
      status: "False"
      type: NothingSchedulable
    controlPlane: Open
    nodes:
      inSync: 1
      matched: 1
    observedGeneration: 1
    owned:
    - node-role.kubernetes.io/control-plane:NoSchedule
    - node-role.kubernetes.io/master:NoSchedule
    - node-role.kubernetes.io/worker=
    workers: 1
- apiVersion: berth.dev/v1alpha1
  kind: PlacementPool
  metadata:
    annotations:
      kubectl.kubernetes.io/last-applied-configuration: |
        {"apiVersion":"berth.dev/v1alpha1","kind":"PlacementPool","metadata":{"annotations":{},"name":"gpu"},"spec":{"deletionPolicy":"Revert","selector":{"matchLabels":{"pool":"gpu"}},"taints":[{"effect":"NoSchedule","key":"dedicated","value":"gpu"}]}}
    creationTimestamp: "2027-01-01T00:14:37Z"
    finalizers:
    - berth.dev/revert
    generation: 1
    name: gpu
    resourceVersion: "443"
    uid: de0dda85-1f1d-459e-adbc-e6174b500c19
  spec:
    allowNoExecuteEviction: false
    deletionPolicy: Revert
    mode: Manage
    selector:
      matchLabels:
        pool: gpu
    taints:
    - effect: NoSchedule
      key: dedicated
      value: gpu
  status:
    conditions:
    - lastTransitionTime: "2027-01-01T00:14:38Z"
      message: Every node is as it should be.
      observedGeneration: 1
      reason: InSync
      status: "True"
      type: Ready
    - lastTransitionTime: "2027-01-01T00:14:37Z"
      message: Nothing else sets these taints or labels differently.
      observedGeneration: 1
      reason: NoConflict
      status: "False"
      type: Conflict
    nodes:
      inSync: 1
      matched: 1
    observedGeneration: 1
    owned:
    - dedicated=gpu:NoSchedule
- apiVersion: berth.dev/v1alpha1
  kind: PlacementProfile
  metadata:
    annotations:
      kubectl.kubernetes.io/last-applied-configuration: |
        {"apiVersion":"berth.dev/v1alpha1","kind":"PlacementProfile","metadata":{"annotations":{},"name":"functions"},"spec":{"namespaceSelector":{"matchLabels":{"kubernetes.io/metadata.name":"openfaas-fn"}},"nodeSelector":{"pool":"functions"},"podSelector":{"matchExpressions":[{"key":"faas_function","operator":"Exists"}]},"termination":{"preset":"OpenFaaS"},"tolerations":[{"effect":"NoSchedule","key":"dedicated","value":"functions"}]}}
    creationTimestamp: "2027-01-01T00:14:37Z"
    generation: 1
    name: functions
    resourceVersion: "502"
    uid: 615acd9a-fbfa-4e40-b52e-d34b1fead28a
  spec:
    failurePolicy: Ignore
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: openfaas-fn
    nodeSelector:
      pool: functions
    podSelector:
      matchExpressions:
      - key: faas_function
        operator: Exists
    precedence: Pod
    termination:
      maxGracePeriod: 1h
      preset: OpenFaaS
    tolerations:
    - effect: NoSchedule
      key: dedicated
      value: functions
  status:
    conditions:
    - lastTransitionTime: "2027-01-01T00:14:38Z"
      message: New pods get this profile.
      observedGeneration: 1
      reason: Registered
      status: "True"
      type: Ready
    hash: 638c149e
    observedGeneration: 1
    pods:
      current: 1
      stale: 0
- apiVersion: berth.dev/v1alpha1
  kind: PlacementProfile
  metadata:
    annotations:
      kubectl.kubernetes.io/last-applied-configuration: |
        {"apiVersion":"berth.dev/v1alpha1","kind":"PlacementProfile","metadata":{"annotations":{},"name":"gpu"},"spec":{"namespaceSelector":{},"pools":["gpu"]}}
    creationTimestamp: "2027-01-01T00:14:37Z"
    generation: 1
    name: gpu
    resourceVersion: "446"
    uid: b3407275-6f2c-4d70-bfcf-5845ab45453d
  spec:
    failurePolicy: Ignore
    namespaceSelector: {}
    pools:
    - gpu
    precedence: Pod
  status:
    conditions:
    - lastTransitionTime: "2027-01-01T00:14:38Z"
      message: New pods get this profile.
      observedGeneration: 1
      reason: Registered
      status: "True"
      type: Ready
    hash: ecad8926
    observedGeneration: 1
    pods:
      current: 0
      stale: 0
- apiVersion: berth.dev/v1alpha1
  kind: PlacementProfile
  metadata:
    annotations:
      kubectl.kubernetes.io/last-applied-configuration: |
        {"apiVersion":"berth.dev/v1alpha1","kind":"PlacementProfile","metadata":{"annotations":{},"name":"long-calls"},"spec":{"load":{"autoscale":{"maxReplicas":5,"scaleDownAfter":"15s"},"preset":"OpenFaaS"},"namespaceSelector":{"matchLabels":{"kubernetes.io/metadata.name":"openfaas-fn"}},"termination":{"longestRequest":"10m","preset":"OpenFaaS"}}}
    creationTimestamp: "2027-01-01T00:14:37Z"
    generation: 1
    name: long-calls
    resourceVersion: "522"
    uid: e55e810f-a291-487a-ae1b-7e1cc66e396a
  spec:
    failurePolicy: Ignore
    load:
      autoscale:
        maxReplicas: 5
        minReplicas: 1
        scaleDownAfter: 15s
      preset: OpenFaaS
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: openfaas-fn
    precedence: Pod
    termination:
      longestRequest: 10m
      maxGracePeriod: 1h
      preset: OpenFaaS
  status:
    conditions:
    - lastTransitionTime: "2027-01-01T00:14:38Z"
      message: New pods get this profile.
      observedGeneration: 1
      reason: Registered
      status: "True"
      type: Ready
    hash: 922bb28b
    load:
      busyPods: 0
      inFlight: 0
      interruptedPods: 0
      rejected: 0
      unreadPods: 0
    observedGeneration: 1
    pods:
      current: 0
      stale: 0
- apiVersion: berth.dev/v1alpha1
  kind: PlacementProfile
  metadata:
    annotations:
      kubectl.kubernetes.io/last-applied-configuration: |
        {"apiVersion":"berth.dev/v1alpha1","kind":"PlacementProfile","metadata":{"annotations":{},"name":"packed"},"spec":{"namespaceSelector":{"matchLabels":{"kubernetes.io/metadata.name":"batch"}},"podSelector":{"matchLabels":{"app":"packed"}},"schedulerName":"binpack"}}
    creationTimestamp: "2027-01-01T00:14:37Z"
    generation: 1
    name: packed
    resourceVersion: "573"
    uid: cfa8f82c-b7c1-43d1-9fab-08b56e11f6a3
  spec:
    failurePolicy: Ignore
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: batch
    podSelector:
      matchLabels:
        app: packed
    precedence: Pod
    schedulerName: binpack
  status:
    conditions:
    - lastTransitionTime: "2027-01-01T00:14:42Z"
      message: New pods get this profile.
      observedGeneration: 1
      reason: Registered
      status: "True"
      type: Ready
    hash: 34e0373d
    observedGeneration: 1
    pods:
      current: 0
      stale: 0
- apiVersion: berth.dev/v1alpha1
  kind: PlacementProfile
  metadata:
    creationTimestamp: "2027-01-01T00:14:41Z"
    generation: 1
    name: strict
    resourceVersion: "551"
    uid: 461bedef-565f-4da5-bf0e-c0355060f67b
  spec:
    failurePolicy: Fail
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: strict
    podSelector: {}
    precedence: Pod
    tolerations:
    - key: needed
  status:
    conditions:
    - lastTransitionTime: "2027-01-01T00:14:41Z"
      message: New pods get this profile.
      observedGeneration: 1
      reason: Registered
      status: "True"
      type: Ready
    hash: 495748bb
    observedGeneration: 1
    pods:
      current: 0
      stale: 0
- apiVersion: berth.dev/v1alpha1
  kind: SchedulerPolicy
  metadata:
    annotations:
      kubectl.kubernetes.io/last-applied-configuration: |
        {"apiVersion":"berth.dev/v1alpha1","kind":"SchedulerPolicy","metadata":{"annotations":{},"name":"binpack"},"spec":{"preset":"HighNodeUtilization"}}
    creationTimestamp: "2027-01-01T00:14:37Z"
    generation: 1
    name: binpack
    resourceVersion: "571"
    uid: 8019002e-b50c-4e60-ba05-a1593bd5cbc6
  spec:
    preset: HighNodeUtilization
  status:
    conditions:
    - lastTransitionTime: "2027-01-01T00:14:41Z"
      message: The scheduler is placing pods.
      observedGeneration: 1
      reason: Scheduling
      status: "True"
      type: Ready
    - lastTransitionTime: "2027-01-01T00:14:42Z"
      message: Every instance runs this configuration.
      observedGeneration: 1
      reason: Applied
      status: "True"
      type: Accepted
    instances:
    - activeHash: 70d9c72d
      error: ""
      leader: true
      name: berth-scheduler-binpack-59449995bd-jfrb2
      observedHash: 8f3c627a
      ready: true
      step: Applied
    - activeHash: 70d9c72d
      error: ""
      leader: false
      name: berth-scheduler-binpack-59449995bd-p2tvk
      observedHash: 8f3c627a
      ready: true
      step: Applied
    observedGeneration: 1
kind: List
metadata:
  resourceVersion: ""