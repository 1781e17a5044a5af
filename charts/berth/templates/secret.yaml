{{- if not .Values.certificate.existingSecret }}
# The operator fills this in. It is declared here so that the key leaves with the release.
apiVersion: v1
kind: Secret
metadata:
  name: berth-webhook-tls
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "berth.labels" . | nindent 4 }}
{{- end }}
