# The leader fills this in. It is declared here so that it leaves with the release.
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  {{- include "berth.metadata" . | nindent 2 }}
