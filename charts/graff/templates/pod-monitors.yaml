{{- if .Values.podMonitors.enabled }}
{{- $labels := include "graff.labelsWith" (list . .Values.podMonitors.labels) }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "graff.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- $labels | nindent 4 }}
spec:
  jobLabel: app.kubernetes.io/name
  namespaceSelector: {matchNames: [{{ quote .Release.Namespace }}]}
  selector:
    matchLabels: {{- include "graff.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
      interval: {{ .Values.podMonitors.interval }}
      # A resource's series keep its own namespace.
      honorLabels: true
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "graff.name" . }}-pods
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- $labels | nindent 4 }}
spec:
  jobLabel: app.kubernetes.io/name
  namespaceSelector: {{ if .Values.namespaces }}{matchNames: {{ toJson .Values.namespaces }}}{{ else }}{any: true}{{ end }}
  selector: {{ include "graff.ownPods" . }}
  podMetricsEndpoints:
    - port: metrics
      interval: {{ .Values.podMonitors.interval }}
      relabelings:
        {{- range list "switch" "bundle_server" "comment_cluster" }}
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_label_graff_dev_{{ . }}], regex: (.+), targetLabel: name}
        {{- end }}
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_label_graff_dev_part], targetLabel: part}
{{- end }}
