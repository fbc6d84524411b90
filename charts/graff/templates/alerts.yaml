{{- if .Values.alerts.enabled }}
{{- $groups := list }}
{{- $unknown := .Values.alerts.disabled }}
{{- range (.Files.Get "files/alerts.yaml" | fromYaml).groups }}
  {{- $rules := list }}
  {{- range .rules }}
    {{- $unknown = without $unknown .alert }}
    {{- if not (has .alert $.Values.alerts.disabled) }}{{ $rules = append $rules . }}{{ end }}
  {{- end }}
  {{- if $rules }}{{ $groups = append $groups (set . "rules" $rules) }}{{ end }}
{{- end }}
{{- with $unknown }}{{ fail (printf "alerts.disabled: no alert is named %s" (first .)) }}{{ end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "graff.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "graff.labelsWith" (list . .Values.alerts.labels) | nindent 4 }}
spec:
  groups: {{- toYaml $groups | nindent 4 }}
{{- end }}
