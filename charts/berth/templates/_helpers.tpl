{{/* A cluster has one Berth, so its objects have fixed names, which `berth doctor` relies on. */}}

{{- define "berth.selector" -}}
app.kubernetes.io/name: berth
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "berth.labels" -}}
{{ include "berth.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "berth.metadata" -}}
name: berth
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "berth.labels" . | nindent 2 }}
{{- end }}

{{- define "berth.clusterMetadata" -}}
name: berth
labels:
  {{- include "berth.labels" . | nindent 2 }}
{{- end }}

{{/* Takes the chart's context, and the labels by which something else finds the object. */}}
{{- define "berth.selectedMetadata" -}}
{{- $own := include "berth.metadata" (first .) | fromYaml }}
{{- merge $own (dict "labels" (last . | default dict)) | toYaml }}
{{- end }}

{{- define "berth.webhookPort" -}}
{{- $port := int (.Values.webhook.port | default (ternary 9443 10250 .Values.hostNetwork)) }}
{{- if and .Values.hostNetwork (eq $port 10250) }}
{{- fail "webhook.port cannot be 10250 with hostNetwork, since the kubelet listens there; unset it or choose another" }}
{{- end }}
{{- $port }}
{{- end }}

{{- define "berth.image" -}}
{{ printf "%s:%s" .Values.image.repository .Values.image.tag }}
{{- end }}

{{/* Schedulers' pods run where Berth's do. */}}
{{- define "berth.schedulerPod" -}}
{{- $shared := pick .Values "imagePullSecrets" "nodeSelector" "priorityClassName" "tolerations" }}
{{- merge (dict "imagePullPolicy" .Values.image.pullPolicy "resources" .Values.scheduler.resources) $shared | toJson }}
{{- end }}
