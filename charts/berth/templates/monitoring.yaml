{{- with .Values.metrics }}
{{- if .serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "berth.selectedMetadata" (list $ .serviceMonitor.labels) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "berth.selector" $ | nindent 6 }}
  endpoints:
    - port: metrics
{{- end }}
{{- if .alerts.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "berth.selectedMetadata" (list $ .alerts.labels) | nindent 2 }}
spec:
  {{- $.Files.Get "monitoring/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "berth.selectedMetadata" (list $ .dashboard.labels) | nindent 2 }}
data:
  berth.json: {{ $.Files.Get "monitoring/dashboard.json" | fromJson | toJson | quote }}
{{- end }}
{{- end }}
