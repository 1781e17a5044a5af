# The operator fills these in from the policies. They are declared here so that they leave with the release.
{{- range list "Mutating" "Validating" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: {{ . }}WebhookConfiguration
metadata:
  {{- include "berth.clusterMetadata" $ | nindent 2 }}
  annotations:
    # Otherwise AKS edits the namespace selectors, and the operator edits them back.
    admissions.enforcer/disabled: "true"
{{- end }}
