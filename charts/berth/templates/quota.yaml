{{- if hasPrefix "system-" (.Values.priorityClassName | default "") }}
# Some providers allow the system priority classes only in namespaces with a quota for them.
apiVersion: v1
kind: ResourceQuota
metadata:
  {{- include "berth.metadata" . | nindent 2 }}
spec:
  hard: {pods: "1000000"}
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [{{ .Values.priorityClassName | quote }}]}
{{- end }}
