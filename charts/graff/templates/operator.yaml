{{- $pullSecrets := list }}
{{- range .Values.image.pullSecrets }}{{ $pullSecrets = append $pullSecrets (dict "name" .) }}{{ end }}
{{- /* `--set` gives a fraction as a string. */}}
{{- $tracing := dict "endpoint" .Values.tracing.endpoint "sampleRatio" (float64 .Values.tracing.sampleRatio) }}
{{- $image := dict "image" (include "graff.image" .) "imagePullPolicy" .Values.image.pullPolicy "imagePullSecrets" $pullSecrets }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "graff.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "graff.labels" . | nindent 4 }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "graff.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "graff.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.operator.replicas }}
  selector:
    matchLabels: {{- include "graff.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "graff.labels" . | nindent 8 }}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9090"}
    spec:
      serviceAccountName: {{ include "graff.name" . }}
      enableServiceLinks: false
      imagePullSecrets: {{ toJson $pullSecrets }}
      nodeSelector: {{ toJson .Values.operator.nodeSelector }}
      tolerations: {{ toJson .Values.operator.tolerations }}
      priorityClassName: {{ quote .Values.operator.priorityClassName }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "graff.selector" . | nindent 14 }}
      containers:
        - name: operator
          image: {{ quote $image.image }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - operator
            - --lease={{ include "graff.name" . }}
            {{- with .Values.namespaces }}
            - --watch={{ join "," . }}
            {{- end }}
          env:
            - {name: GRAFF_LOG, value: "{{ .Values.operator.logLevel }},kube_runtime=warn"}
            - {name: GRAFF_PODS, value: {{ merge $image .Values.pods (dict "tracing" $tracing "caConfigMap" (.Values.caConfigMap | default nil)) | toJson | quote }}}
            - {name: GRAFF_BUNDLES, value: {{ .Values.bundles | toJson | quote }}}
            {{- if .Values.caConfigMap }}
            - {name: SSL_CERT_DIR, value: "/etc/ssl/certs:/etc/graff/ca"}
            {{- end }}
            {{- with .Values.sink.url }}
            - {name: GRAFF_SINK, value: {{ quote . }}}
            {{- end }}
            {{- with .Values.sink.tokenSecret }}
            - {name: GRAFF_SINK_TOKEN, valueFrom: {secretKeyRef: {name: {{ quote . }}, key: token}}}
            {{- end }}
          ports:
            - {name: metrics, containerPort: 9090}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          resources: {{ toJson .Values.operator.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      {{- with .Values.caConfigMap }}
          volumeMounts:
            - {name: ca, mountPath: /etc/graff/ca}
      volumes:
        - {name: ca, configMap: {name: {{ quote . }}, optional: true}}
      {{- end }}
