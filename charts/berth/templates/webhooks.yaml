# The operator fills this in from the profiles. It is declared here so that it leaves with the release.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  {{- include "berth.clusterMetadata" . | nindent 2 }}
  annotations:
    # Otherwise AKS edits the namespace selectors, and the operator edits them back.
    admissions.enforcer/disabled: "true"
