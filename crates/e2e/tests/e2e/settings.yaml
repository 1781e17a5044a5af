# Scheduler settings on both sides of each of its limits. The real binary says which are valid.

settings:
  - {parallelism: 1}
  - {parallelism: 0}
  - {percentageOfNodesToScore: 100}
  - {percentageOfNodesToScore: 101}
  - {podInitialBackoffSeconds: 0}
  - {podInitialBackoffSeconds: 10}
  - {podInitialBackoffSeconds: 11}
  - {clientConnection: {burst: -1}}
  - {leaderElection: {leaseDuration: 11s}}
  - {leaderElection: {leaseDuration: 10s}}
  - {leaderElection: {leaseDuration: 1s, leaderElect: false}}
  - {leaderElection: {leaseDuration: soon}}
  - {leaderElection: {retryPeriod: -1s}}
  - {leaderElection: {resourceLock: configmaps}}
  - {leaderElection: {resourceLock: configmaps, leaderElect: false}}
  - {profiles: [{schedulerName: ""}]}
  - {profiles: [{schedulerName: a}, {schedulerName: b}]}
  - {profiles: [{schedulerName: a}, {schedulerName: a}]}
  - {profiles: [{schedulerName: a}, {}]}
  - {profiles: [{percentageOfNodesToScore: -1}]}
  - {profiles: [{plugins: {queueSort: {enabled: [{name: PrioritySort}]}}}]}
  - {profiles: [{plugins: {queueSort: {enabled: [{name: PrioritySort}, {name: PrioritySort}]}}}]}
  - {profiles: [{schedulerName: a}, {schedulerName: b, plugins: {queueSort: {enabled: [{name: PrioritySort}]}}}]}
  - {profiles: [{plugins: {bind: {disabled: [{name: "*"}]}}}]}
  - {profiles: [{plugins: {multiPoint: {enabled: [{name: EBSLimits}]}}}]}
  - {profiles: [{pluginConfig: [{name: NodeAffinity, args: {}}, {name: NodeAffinity, args: {}}]}]}
  - {profiles: [{pluginConfig: [{name: NodeAffinity}]}]}
  - {extenders: [{urlPrefix: "http://127.0.0.1:1", prioritizeVerb: rank}]}
  - {extenders: [{urlPrefix: "http://127.0.0.1:1", prioritizeVerb: rank, weight: 1}]}
  - {extenders: [{urlPrefix: "http://127.0.0.1:1", bindVerb: a}, {urlPrefix: "http://127.0.0.1:2", bindVerb: b}]}
  - {extenders: [{urlPrefix: "http://127.0.0.1:1", managedResources: [{name: example.com/fpga}]}]}
  - {extenders: [{urlPrefix: "http://127.0.0.1:1", managedResources: [{name: memory}]}]}
  - {extenders: [{urlPrefix: "http://127.0.0.1:1", managedResources: [{name: kubernetes.io/fpga}]}]}
  - {extenders: [{urlPrefix: "http://127.0.0.1:1", managedResources: [{name: example.com/a}, {name: example.com/a}]}]}
  - {extenders: [{urlPrefix: "http://127.0.0.1:1", httpTimeout: 5}]}

args:
  DefaultPreemption:
    - {minCandidateNodesPercentage: 0}
    - {minCandidateNodesPercentage: 0, minCandidateNodesAbsolute: 0}
    - {minCandidateNodesPercentage: 101}
    - {minCandidateNodesAbsolute: -1}
  DynamicResources:
    - {filterTimeout: 0s}
    - {filterTimeout: -1s}
    - {filterTimeout: long}
  InterPodAffinity:
    - {hardPodAffinityWeight: 0, kind: InterPodAffinityArgs, apiVersion: kubescheduler.config.k8s.io/v1}
    - {hardPodAffinityWeight: 101}
    - {kind: NodeAffinityArgs}
    - {apiVersion: kubescheduler.config.k8s.io/v1beta3}
    - {hardPodAffinityWeigth: 1}
  NodeAffinity:
    - {addedAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: a, operator: Gt, values: ["1"]}]}]}}}
    - {addedAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: a, operator: Gt, values: [x]}]}]}}}
    - {addedAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: a, operator: Equals, values: [x]}]}]}}}
    - {addedAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: a, operator: In}]}]}}}
    - {addedAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: a, operator: Exists, values: [x]}]}]}}}
    - {addedAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: a b, operator: Exists}]}]}}}
    - {addedAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: a, operator: In, values: [x y]}]}]}}}
    - {addedAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: [a, b]}]}]}}}
    - {addedAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, preference: {matchExpressions: [{key: a, operator: In}]}}]}}
    - {addedAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 0, preference: {matchExpressions: [{key: a, operator: In}]}}]}}
  NodeResourcesBalancedAllocation:
    - {resources: [{name: cpu}, {name: memory, weight: 1}]}
    - {resources: [{name: cpu, weight: 3}]}
    - {resources: [{name: cpu}, {name: cpu}]}
  NodeResourcesFit:
    - {ignoredResources: [example.com/fpga], ignoredResourceGroups: [example.com]}
    - {ignoredResources: [a/b/c]}
    - {ignoredResourceGroups: [example.com/fpga]}
    - {ignoredResourceGroups: ["-"]}
    - {scoringStrategy: {type: MostAllocated, resources: [{name: cpu, weight: 100}]}}
    - {scoringStrategy: {type: MostAllocated, resources: [{name: cpu, weight: 101}]}}
    - {scoringStrategy: {type: Fullest}}
    - {scoringStrategy: {resources: [{name: cpu}]}}
    - {scoringStrategy: {type: RequestedToCapacityRatio}}
    - {scoringStrategy: {type: RequestedToCapacityRatio, requestedToCapacityRatio: {shape: [{utilization: 0, score: 0}, {utilization: 100, score: 10}]}}}
    - {scoringStrategy: {type: RequestedToCapacityRatio, requestedToCapacityRatio: {shape: [{utilization: 50, score: 0}, {utilization: 50, score: 10}]}}}
    - {scoringStrategy: {type: RequestedToCapacityRatio, requestedToCapacityRatio: {shape: [{utilization: 0, score: 11}]}}}
    - {scoringStrategy: {type: MostAllocated, requestedToCapacityRatio: {shape: []}}}
  PodTopologySpread:
    - {defaultingType: List}
    - {defaultingType: None}
    - {defaultConstraints: [{maxSkew: 1, topologyKey: rack, whenUnsatisfiable: ScheduleAnyway}]}
    - {defaultingType: List, defaultConstraints: [{maxSkew: 1, topologyKey: rack, whenUnsatisfiable: ScheduleAnyway}]}
    - {defaultingType: List, defaultConstraints: [{topologyKey: rack, whenUnsatisfiable: ScheduleAnyway}]}
    - {defaultingType: List, defaultConstraints: [{maxSkew: 1, whenUnsatisfiable: ScheduleAnyway}]}
    - {defaultingType: List, defaultConstraints: [{maxSkew: 1, topologyKey: rack}]}
    - {defaultingType: List, defaultConstraints: [{maxSkew: 1, topologyKey: rack, whenUnsatisfiable: DoNotSchedule, labelSelector: {}}]}
    - {defaultingType: List, defaultConstraints: [{maxSkew: 1, topologyKey: rack, whenUnsatisfiable: DoNotSchedule}, {maxSkew: 2, topologyKey: rack, whenUnsatisfiable: DoNotSchedule}]}
  VolumeBinding:
    - {bindTimeoutSeconds: 0}
    - {bindTimeoutSeconds: -1}
    - {shape: [{utilization: 0, score: 0}, {utilization: 100, score: 10}]}
