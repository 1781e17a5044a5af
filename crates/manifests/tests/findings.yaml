# A file without a kind is part of a Deployment's pod spec, unless it is under `raw`.

- case: tolerations on the Deployment's own spec, and a container's field on the pod
  files:
    - apiVersion: apps/v1
      kind: Deployment
      metadata: {name: web}
      spec: {tolerations: [], template: {spec: {lifecycle: {}, nodeAffinity: {}, replicas: 2}}}
  finds:
    - [error misplaced-field, move it under spec.template.spec]
    - [error misplaced-field, move it under spec.template.spec.containers]
    - [error misplaced-field, move it under spec.template.spec.affinity]
    - [error misplaced-field, "replicas does not belong in PodSpec; move it under spec"]

- case: an operator that is not a string is one mistake
  files:
    - affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: a, operator: [In], values: [b]}]}]}}}
  finds: [[error wrong-type, "a single value, not a list"]]

- case: a field may be newer than Berth
  version: "1.40"
  files: [{nodeSelectors: {}}]
  finds: [[warning misspelt-field, write nodeSelector]]

- case: patches and placeholders are no mistakes
  files:
    - raw: {apiVersion: apps/v1, kind: Deployment, metadata: {name: a}, spec: {replicas: "${N}", template: {$patch: replace, spec: {tolerations: [{key: a}]}}}}
    - {nodeSelector: {a: null}, tolerations: [{key: "${KEY}", operator: "${OPERATOR}", tolerationSeconds: 5, effect: NoExecute}]}
  notChecked: a patch

- case: a custom resource's tolerations are a guess, and an OpenFaaS Profile's are not
  files:
    - {apiVersion: example.com/v1, kind: Database, spec: {pods: [{tolerations: [{key: a, operation: Exists}]}]}}
    - {apiVersion: openfaas.com/v1, kind: Profile, spec: {tolerations: [{key: a, operation: Exists}]}}
    - raw: {manager: {tolerations: [{key: a, effect: NOEXECUTE}]}}
    - {apiVersion: resource.k8s.io/v1, kind: ResourceClaim, spec: {tolerations: [{key: a, effect: None}]}}
  finds: [[warning misspelt-field, operator], [error misspelt-field, operator], [warning unknown-value, write NoExecute]]

- case: what a controller made is not reported again
  files:
    - apiVersion: v1
      kind: Pod
      metadata: {name: a, ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: a}]}
      spec: {containers: [{name: a}], tolerations: [{operator: Exists}]}

- case: a DaemonSet may tolerate anything, anywhere
  files:
    - {apiVersion: apps/v1, kind: DaemonSet, metadata: {name: a}, spec: {template: {spec: {containers: [{name: a}], tolerations: [{operator: Exists}, {key: gpu}]}}}}

- case: permissions and devices need nothing to attract
  files:
    - tolerations: [{key: CriticalAddonsOnly, operator: Exists}, {key: kubernetes.azure.com/scalesetpriority, value: spot}, {key: node-role.kubernetes.io/control-plane}]
    - {tolerations: [{key: nvidia.com/gpu, operator: Exists}], containers: [{name: a, resources: {limits: {nvidia.com/gpu: 1}}}]}

- case: choosing Linux attracts to nothing
  files: [{tolerations: [{key: dedicated, value: db}], nodeSelector: {kubernetes.io/os: linux}}]
  finds: [[warning toleration-alone, dedicated]]

- case: a misspelt key of Kubernetes' own
  files: [{nodeSelector: {a: b}, tolerations: [{key: node-role.kubernetes.io/control_plane}, {key: node-role.kubernetes.io/controlplane}, {key: node-role.kubernetes.io/infra}]}]
  finds: [[warning toleration-near-miss, write node-role.kubernetes.io/control-plane]]

- case: a toleration without the taint's value misses, and one for another pool does not
  files:
    - &pool {apiVersion: berth.dev/v1alpha1, kind: PlacementPool, metadata: {name: gpu}, spec: {selector: {matchLabels: {pool: gpu}}, labels: {tier: fast}, taints: [{key: dedicated, value: training, effect: NoSchedule}]}}
    - {nodeSelector: {a: b}, tolerations: [{key: dedicated, value: databases}]}
    - {nodeSelector: {a: b}, tolerations: [{key: dedicated}]}
    - {nodeSelector: {a: b}, tolerations: [{key: dedicated, value: training, effect: NoExecute}]}
  finds: [[warning toleration-near-miss, no value], [warning toleration-near-miss, the effect NoExecute]]

- case: a profile brings the toleration, but not to a DaemonSet
  files:
    - *pool
    - {apiVersion: berth.dev/v1alpha1, kind: PlacementProfile, metadata: {name: all}, spec: {namespaceSelector: {}, podSelector: {}, pools: [gpu]}}
    - {nodeSelector: {pool: gpu}}
    - {apiVersion: apps/v1, kind: DaemonSet, metadata: {name: agent}, spec: {template: {spec: {containers: [{name: a}], nodeSelector: {tier: fast}}}}}
  finds: [[error selector-without-toleration, "agent: it selects the nodes of pool gpu"]]

- case: one way out among the terms is enough
  files:
    - *pool
    - affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: pool, operator: In, values: [gpu, cpu]}]}]}}}

- case: a profile that is not among the files may bring the toleration
  files:
    - *pool
    - &named {apiVersion: v1, kind: Pod, metadata: {name: a, annotations: {berth.dev/profile: gpu}}, spec: {containers: [{name: a}], nodeSelector: {pool: gpu}}}
  notChecked: a profile that they name

- case: with a cluster, a missing profile and a missing pool are known to be so
  nodes: [[{}, []]]
  files: [*named, {apiVersion: berth.dev/v1alpha1, kind: PlacementProfile, metadata: {name: b}, spec: {namespaceSelector: {}, pools: [spot]}}]
  finds: [[error refused-pod, does not exist], [error invalid-resource, no PlacementPool spot]]

- case: nodes' own taints bar a selector, but not those that pass
  nodes: [[{disk: ssd}, [db]], [{disk: hdd}, [node.kubernetes.io/unreachable]]]
  files: [{nodeSelector: {disk: ssd}}, {nodeSelector: {disk: hdd}}, {nodeSelector: {disk: none}}]
  finds: [[error selector-without-toleration, "add the toleration {key: db, effect: NoSchedule}"], [error fits-no-node, no node has disk=none]]

- case: a pod that is larger than every node, or tolerates none
  files:
    - {apiVersion: v1, kind: Node, metadata: {name: a}, status: {allocatable: {cpu: "4", memory: 8Gi, pods: "9"}}}
    - {containers: [{name: a, resources: {requests: {cpu: "5"}}}]}
    - {containers: [{name: a, resources: {limits: {example.com/gpu: "1"}}}]}
    - {containers: [{name: a, resources: {requests: {cpu: "1"}}}]}
  finds: [[warning fits-no-node, "requests 5 cpu, and the largest node that it may use has 4"], [warning fits-no-node, example.com/gpu]]

- case: every node is tainted
  nodes: [[{}, [db]]]
  files: [{}]
  finds: [[error fits-no-node, "every node has a taint that it does not tolerate, such as db:NoSchedule"]]

- case: a pool with no nodes may be grown
  nodes: [[{karpenter.sh/nodepool: default}, []]]
  files:
    - {apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: batch}, spec: {template: {metadata: {labels: {work: batch}}}}}
    - {nodeSelector: {work: batch}}
    - {nodeSelector: {work: other}}
  finds: [[warning fits-no-node, no node has work=other]]

- case: a profile that is named in the wrong place
  files:
    - {raw: {functions: {score: {labels: {com.openfaas.profile: pin}}, fine: {annotations: {com.openfaas.profile: pin}}}}}
    - {apiVersion: openfaas.com/v1, kind: Function, metadata: {name: f}, spec: {labels: {com.openfaas.profile: pin}}}
    - {apiVersion: apps/v1, kind: Deployment, metadata: {name: a, annotations: {berth.dev/profile: gpu}}, spec: {template: {spec: {containers: [{name: a}]}}}}
  finds: [[error profile-as-label, move it to annotations], [error profile-as-label, is a label], [warning profile-as-label, spec.template.metadata.annotations]]

- case: a rollout that waits for its own volume
  files:
    - {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: pod}, spec: {accessModes: [ReadWriteOncePod]}}
    - {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: node}, spec: {accessModes: [ReadWriteOnce]}}
    - {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: many}, spec: {accessModes: [ReadWriteMany]}}
    - {volumes: [{name: a, persistentVolumeClaim: {claimName: pod}}]}
    - {volumes: [{name: a, persistentVolumeClaim: {claimName: node}}]}
    - {volumes: [{name: a, persistentVolumeClaim: {claimName: node}}], nodeSelector: {kubernetes.io/hostname: a}}
    - {volumes: [{name: a, persistentVolumeClaim: {claimName: many}}]}
  finds: [[error rollout-blocked, is ReadWriteOncePod], [warning rollout-blocked, it may get another node]]

- case: a rollout that fills its nodes
  files:
    - {apiVersion: v1, kind: Node, metadata: {name: a}, status: {allocatable: {cpu: "4", pods: "9"}}}
    - {containers: [{name: a, resources: {requests: {cpu: "3"}}}]}
    - {containers: [{name: a, resources: {requests: {cpu: "2"}}}]}
  finds: [[warning rollout-blocked, too little cpu]]

- case: a rollout that fills its quota
  files:
    - {apiVersion: v1, kind: ResourceQuota, metadata: {name: team}, spec: {hard: {requests.cpu: "4"}}}
    - {containers: [{name: a, resources: {requests: {cpu: "3"}}}]}
    - {containers: [{name: a, resources: {requests: {cpu: "2"}}}]}
  finds: [[error rollout-blocked, ResourceQuota team has room for 1 replica]]

- case: each pod template of a custom kind is checked, and its own fields are let be
  nodes: [[{pool: gpu}, [gpu]], [{}, []]]
  files:
    - {apiVersion: serving.knative.dev/v1, kind: Service, metadata: {name: a}, spec: {template: {spec: {containerConcurrency: 1, timeoutSeconds: 60, nodeSelector: {pool: gpu}, containers: [{image: a}]}}}}
    - apiVersion: ray.io/v1
      kind: RayCluster
      metadata: {name: b}
      spec:
        head: {template: {spec: {nodeSelecter: {}, containers: [{name: a, image: a}]}}}
        workers: [{template: {spec: {nodeSelector: {pool: gpu}, containers: [{name: a, image: a}]}}}]
  finds: [[error selector-without-toleration, Service a], [error misspelt-field, write nodeSelector], [error selector-without-toleration, RayCluster b]]

- case: the master role as a selector
  files: [{nodeSelector: {node-role.kubernetes.io/master: ""}, tolerations: [{key: node-role.kubernetes.io/master}, {key: node-role.kubernetes.io/control-plane}]}]
  finds: [[warning master-role, selects nodes by the master role]]

- case: the master role where nodes still have it
  nodes: [[{node-role.kubernetes.io/master: ""}, [node-role.kubernetes.io/master]]]
  files: [{tolerations: [{key: node-role.kubernetes.io/master}]}]

- case: a pinned StatefulSet's claims get the default class
  files:
    - {apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: a, annotations: {storageclass.kubernetes.io/is-default-class: "true"}}, provisioner: a, volumeBindingMode: WaitForFirstConsumer}
    - {apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db}, spec: {volumeClaimTemplates: [{metadata: {name: data}, spec: {}}], template: {spec: {nodeName: a, containers: [{name: a}]}}}}
    - {nodeName: a, volumes: [{name: a, persistentVolumeClaim: {claimName: elsewhere}}]}
  finds: [[warning node-name, pinned], [error node-name-volume, PersistentVolumeClaim data], [warning node-name, pinned]]
  notChecked: first consumer

- case: preStop counts towards the grace period
  files:
    - terminationGracePeriodSeconds: 65
      containers: [{name: a, env: [{name: fprocess, value: a}, {name: write_timeout, value: "60"}], lifecycle: {preStop: {sleep: {seconds: 10}}}}]
    - containers: [{name: a, lifecycle: {preStop: {exec: {command: [sleep, "45"]}}}}]
  finds: [[error grace-too-short, above 70], [error grace-too-short, preStop takes 45s]]

- case: the gateway is no function, and a container with only the variable may not be
  files:
    - containers: [{name: gateway, env: [{name: write_timeout, value: 65s}, {name: upstream_timeout, value: 60s}]}]
    - containers: [{name: a, env: [{name: write_timeout, value: 65s}]}]
  finds: [[warning grace-too-short, a call may take 1m5s]]
  notChecked: no queue worker

- case: a stack's functions, with variables and a function that silences a rule
  files:
    - raw: {queueWorker: {ackWait: 60s}}
    - raw: &stack
        provider: {name: openfaas}
        functions:
          a: {environment: {write_timeout: "${T:-5m}", exec_timeout: 10 minutes}}
          b: {environment: {write_timeout: 600, exec_timeout: 30}, annotations: {berth.dev/lint-allow: grace-too-short}}
  finds: [[warning grace-too-short, function a], [error ignored-timeout, write 10m], [warning ack-wait, "function a: a call may take 5m"]]

- case: a profile gives a stack's functions their grace period
  files:
    - {apiVersion: berth.dev/v1alpha1, kind: PlacementProfile, metadata: {name: fn}, spec: {namespaceSelector: {}, podSelector: {}, termination: {preset: OpenFaaS}}}
    - raw: *stack
  finds: [[error ignored-timeout, exec_timeout]]

- case: anti-affinity needs a spare node, unless it is by version
  files:
    - &apart {affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: web}}}]}}}
    - affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: zone, labelSelector: {matchLabels: {app: web}}, matchLabelKeys: [pod-template-hash]}]}}
    - affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: zone, labelSelector: {matchLabels: {app: db}}}]}}
  finds: [[warning rollout-blocked, it needs 2 nodes]]

- case: a tainted node is not a spare one
  nodes: [[{}, []], [{}, [db]]]
  files: [*apart]
  finds: [[warning rollout-blocked, it has 1 node for 1 replica]]

- case: an open one is
  nodes: [[{}, []], [{}, []]]
  files: [*apart]

- case: a DaemonSet that surges, and Deployments that take a pod down first
  files:
    - {apiVersion: apps/v1, kind: DaemonSet, metadata: {name: a}, spec: {updateStrategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}, template: &port {spec: {hostNetwork: true, containers: [{name: a, ports: [{containerPort: 53}]}]}}}}
    - {apiVersion: apps/v1, kind: Deployment, metadata: {name: b}, spec: {replicas: 4, template: *port}}
    - {apiVersion: apps/v1, kind: Deployment, metadata: {name: c}, spec: {strategy: {rollingUpdate: {maxSurge: 0}}, template: *port}}
  finds: [[error rollout-blocked, "host port 53 keeps a rollout's new pod away from the old, and both need the same node; set spec.updateStrategy"]]

- case: a spread is reported only for a domain that is wholly closed
  nodes: [[{zone: a, rack: a}, []], [{zone: a, rack: b}, [db]]]
  files:
    - topologySpreadConstraints:
        - {maxSkew: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule}
        - {maxSkew: 1, topologyKey: rack, whenUnsatisfiable: DoNotSchedule}
  finds: [[warning spread-counts-tainted, "rack=b, which db:NoSchedule closes"]]

- case: every kind of Berth's is checked, metadata included
  files:
    - {apiVersion: berth.dev/v1alpha1, kind: PlacementPool, metadata: {name: a, labels: {a: 1}}, spec: {selector: {}}}
    - {apiVersion: berth.dev/v1alpha1, kind: ClusterPlacement, metadata: {name: default}}
    - {apiVersion: berth.dev/v1alpha1, kind: SchedulerPolicy, metadata: {name: a}, spec: {config: {profiles: [{plugins: {bind: {disabled: [{name: "*"}]}}}]}}}
  finds: [[error unquoted-value, number], [error invalid-resource, must not be empty], [error invalid-resource, must be cluster], [error invalid-resource, bind plugin]]

- case: a form of configuration is judged by the version
  version: "1.24"
  files:
    - {apiVersion: kubescheduler.config.k8s.io/v1beta3, kind: KubeSchedulerConfiguration, profiles: [{schedulerName: a}, {schedulerName: b}]}
    - {apiVersion: kubescheduler.config.k8s.io/v1, kind: KubeSchedulerConfiguration}
    - &legacy {apiVersion: v1, kind: ConfigMap, metadata: {name: old}, data: {policy.cfg: '{"kind": "Policy", "predicates": []}'}}
    - {apiVersion: audit.k8s.io/v1, kind: Policy, rules: []}
  finds: [[error scheduler-config, needs Kubernetes 1.25], [error scheduler-config, Policy was removed in Kubernetes 1.23]]

- case: an old form is fine when a SchedulerPolicy reads it
  files:
    - *legacy
    - {apiVersion: berth.dev/v1alpha1, kind: SchedulerPolicy, metadata: {name: a}, spec: {configMapRef: {name: old, key: policy.cfg}}}

- case: an annotation that names no rule
  files: [{apiVersion: v1, kind: Service, metadata: {name: a, annotations: {berth.dev/lint-allow: nodename}}}]
  notChecked: '"nodename", which is no rule'

- case: labels and taints outside workloads
  files:
    - {apiVersion: v1, kind: Namespace, metadata: {name: a, labels: {gpu: yes, team: a b}}}
    - {apiVersion: v1, kind: Node, metadata: {name: a}, spec: {taints: [{key: a, effect: noschedule}]}}
    - {apiVersion: eksctl.io/v1alpha5, kind: ClusterConfig, metadata: {name: a, region: b}}
  finds: [[error unquoted-value, boolean], [error invalid-label, a b], [error unknown-value, NoSchedule]]

- case: another processor or system is a choice of nodes
  files:
    - {apiVersion: berth.dev/v1alpha1, kind: PlacementPool, metadata: {name: arm}, spec: {selector: {matchLabels: {kubernetes.io/arch: arm64}}, taints: [{key: arch, effect: NoSchedule}]}}
    - {nodeSelector: {kubernetes.io/os: windows}, tolerations: [{key: os, value: windows}]}
    - {nodeSelector: {kubernetes.io/arch: arm64}}
  finds: [[error selector-without-toleration, pool arm]]

- case: expressions, and a field that is both misspelt and misplaced
  files:
    - affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: a, operator: Exists, values: [b]}, {key: a, operator: In}]}]}}}
    - containers: [{name: a, nodeselector: {a: b}}]
    - {apiVersion: openfaas.com/v1, kind: Profile, spec: {toleration: [], strategy: {}}}
    - raw: {functions: {a: {image: a, enviroment: {}}}}
  finds:
    - [error exists-with-value, Exists has values]
    - [error exists-with-value, In has no values]
    - [error misplaced-field, "write nodeSelector, under spec.template.spec"]
    - [error misspelt-field, write tolerations]
    - [error misspelt-field, write environment]

- case: a function waits on the least patient worker, unless it names a queue
  files:
    - raw: {queueWorker: {ackWait: 60}}
    - raw: {queueWorker: {ackWait: 1h}}
    - raw: {functions: {a: {environment: {exec_timeout: 10m, read_timeout: "${UNSET}"}}, b: {environment: {write_timeout: 10m}, annotations: {com.openfaas.queue: slow}}}}
  finds: [[warning grace-too-short, function a], [warning grace-too-short, function b], [warning ack-wait, function a]]
  notChecked: needs the variable UNSET

- case: a scheduler's configuration that is hard to recognise
  files:
    - {apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {policy.cfg: '{"kind": '}}
    - {apiVersion: kubescheduler.config.k8s.io/v1, kind: KubeSchedulerConfig}
    - {apiVersion: v1alpha1, kind: PlacementPool, metadata: {name: a}, spec: {selector: {matchLabels: {a: b}}}}
  finds: [[error scheduler-config, cannot be read], [error scheduler-config, must be KubeSchedulerConfiguration], [error invalid-resource, must be berth.dev/v1alpha1]]

- case: an empty nodeName, key or effect is none
  files:
    - nodeName: ""
      tolerations: [{key: "", operator: Exists, effect: ""}]
      topologySpreadConstraints: [{maxSkew: 1, topologyKey: kubernetes.io/hostname, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: web}}}]
  finds: [[warning wildcard-toleration, it tolerates every taint]]

- case: the most replicas that can be written
  files:
    - {apiVersion: apps/v1, kind: Deployment, metadata: {name: a}, spec: {replicas: 18446744073709551615, strategy: {rollingUpdate: {maxUnavailable: 0}}, template: {spec: *apart}}}
  finds: [[error wrong-type, a whole number], [warning rollout-blocked, it needs 18446744073709551615 nodes]]
