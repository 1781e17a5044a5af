# For the Deployments of SchedulerPolicies. Nothing runs under this account until there is one.
{{- $labels := include "berth.labels" . }}
{{- $namespace := .Release.Namespace | quote }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: berth-scheduler
  namespace: {{ $namespace }}
  labels: {{- $labels | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-scheduler
  labels: {{- $labels | nindent 4 }}
rules:
  - apiGroups: [berth.dev]
    resources: [schedulerpolicies]
    verbs: [get]
  - apiGroups: [berth.dev]
    resources: [schedulerpolicies/status]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: berth-scheduler
  namespace: {{ $namespace }}
  labels: {{- $labels | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
{{- range list
  (dict "name" "berth-scheduler" "role" "berth-scheduler")
  (dict "name" "berth-scheduler-pods" "role" "system:kube-scheduler")
  (dict "name" "berth-scheduler-volumes" "role" "system:volume-scheduler")
  (dict "name" "berth-scheduler" "role" "berth-scheduler" "namespace" $namespace)
  (dict "name" "berth-scheduler-authentication" "role" "extension-apiserver-authentication-reader" "namespace" "kube-system")
}}
{{- $kind := ternary "Role" "ClusterRole" (hasKey . "namespace") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ .name }}
  {{- with .namespace }}
  namespace: {{ . }}
  {{- end }}
  labels: {{- $labels | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ .role | quote }}}
subjects:
  - {kind: ServiceAccount, name: berth-scheduler, namespace: {{ $namespace }}}
{{- end }}
