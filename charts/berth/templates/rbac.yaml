apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "berth.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "berth.clusterMetadata" . | nindent 2 }}
rules:
  # Admission. `get` covers the moment before a new object reaches the cache.
  - apiGroups: [berth.dev]
    resources: [placementprofiles]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [limitranges, resourcequotas]
    verbs: [list, watch]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [list, watch]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [berth]
    verbs: [list, watch, patch]
  # Nodes. `patch` on pools sets their finalizer.
  - apiGroups: [berth.dev]
    resources: [placementpools]
    verbs: [list, watch, patch]
  - apiGroups: [berth.dev]
    resources: [clusterplacements, schedulerpolicies]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch, patch]
  # Status. `patch` on pods adds tolerations to Pending ones, and marks busy ones.
  - apiGroups: [berth.dev]
    resources:
      [placementprofiles/status, placementpools/status, clusterplacements/status, schedulerpolicies/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, patch]
  # Replacing a Pending pod that missed a profile, or one that is stuck on the sidecar.
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  # Noticing that a policy refuses pods for the sidecar's image.
  - apiGroups: [""]
    resources: [events]
    verbs: [list, watch]
  # Pod templates. Except for DaemonSets, they are read only after a profile has been edited, or a
  # sidecar has failed.
  - apiGroups: [apps]
    resources: [daemonsets, replicasets, statefulsets]
    verbs: [list, watch]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [replicationcontrollers]
    verbs: [list, watch]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [list, watch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
  # Starting a replacement first. None of this is used until a profile has `eviction.strategy: Surge`.
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, delete]
  - apiGroups: [apps]
    resources: [deployments, replicasets, statefulsets]
    verbs: [get]
  - apiGroups: [""]
    resources: [persistentvolumeclaims, replicationcontrollers]
    verbs: [get]
  - apiGroups: [""]
    resources: [services]
    verbs: [list]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  # Scaling. None of this is used until a profile has `load.autoscale`.
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [deployments/scale]
    verbs: [patch]
  - apiGroups: [autoscaling]
    resources: [horizontalpodautoscalers]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "berth.clusterMetadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: berth}
subjects:
  - {kind: ServiceAccount, name: berth, namespace: {{ .Release.Namespace | quote }}}
---
# Berth creates by server-side apply, which is why `create` can be limited to one name.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "berth.metadata" . | nindent 2 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [berth]
    verbs: [get, create, patch, update]
  - apiGroups: [""]
    resources: [secrets]
    {{- with .Values.certificate.existingSecret }}
    resourceNames: [{{ . | quote }}]
    verbs: [list, watch]
    {{- else }}
    resourceNames: [berth-webhook-tls]
    verbs: [list, watch, create, patch, update]
    {{- end }}
  # Schedulers, and the tolerations of Berth's own pods, which no pool may lock out.
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [list, watch, create, patch]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "berth.metadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: berth}
subjects:
  - {kind: ServiceAccount, name: berth, namespace: {{ .Release.Namespace | quote }}}
