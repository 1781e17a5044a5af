apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "berth.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    {{- if .Values.hostNetwork }}
    # A new replica may need the ports of the one that it replaces.
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
    {{- else }}
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
    {{- end }}
  selector:
    matchLabels:
      {{- include "berth.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "berth.labels" . | nindent 8 }}
        {{- with .Values.podLabels }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: berth
      hostNetwork: {{ .Values.hostNetwork }}
      # Berth talks only to the API server, and must start while cluster DNS is down.
      dnsPolicy: Default
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ . | quote }}
      {{- end }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: operator
          image: {{ include "berth.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - operator
            - --namespace={{ .Release.Namespace }}
            - --webhook-port={{ include "berth.webhookPort" . }}
            - --webhook-timeout={{ .Values.webhook.timeoutSeconds }}
            - --metrics-port={{ .Values.metrics.port }}
            - --log-level={{ .Values.log.level }}
            - --log-format={{ .Values.log.format }}
            - --image={{ include "berth.image" . }}
            {{- with .Values.scheduler.image }}
            - --scheduler-image={{ . }}
            {{- end }}
            - {{ printf "--scheduler-pod=%s" (include "berth.schedulerPod" .) | quote }}
            {{- with .Values.excludedNamespaces }}
            - --excluded-namespaces={{ join "," . }}
            {{- end }}
            {{- if .Values.certificate.existingSecret }}
            - --certificate-secret={{ .Values.certificate.existingSecret }}
            {{- else }}
            - --certificate-lifetime={{ .Values.certificate.lifetime }}
            {{- end }}
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
          ports:
            - {name: webhook, containerPort: {{ include "berth.webhookPort" . }}}
            - {name: metrics, containerPort: {{ .Values.metrics.port }}}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
          terminationMessagePolicy: FallbackToLogsOnError
      tolerations:
        - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
        - {key: node-role.kubernetes.io/master, operator: Exists, effect: NoSchedule}
        {{- with .Values.tolerations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      nodeSelector:
        {{- toYaml (merge (deepCopy (.Values.nodeSelector | default dict)) (dict "kubernetes.io/os" "linux")) | nindent 8 }}
      # Preferences only, so that Berth installs on a single node.
      affinity:
        {{- with .Values.affinity }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            {{- range $key := list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
            - weight: {{ ternary 100 50 (eq $key "kubernetes.io/hostname") }}
              podAffinityTerm:
                topologyKey: {{ $key }}
                matchLabelKeys: [pod-template-hash]
                labelSelector:
                  matchLabels:
                    {{- include "berth.selector" $ | nindent 20 }}
            {{- end }}
        {{- end }}
