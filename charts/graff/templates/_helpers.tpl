{{- define "graff.name" -}}
{{- ternary .Release.Name (printf "%s-graff" .Release.Name) (contains "graff" .Release.Name) | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{/* For objects outside the release's namespace, where two releases must not meet. */}}
{{- define "graff.clusterName" -}}
{{- printf "%s.%s" (include "graff.name" .) .Release.Namespace -}}
{{- end -}}

{{- define "graff.selector" -}}
app.kubernetes.io/name: graff
app.kubernetes.io/instance: {{ .Release.Name }}
{{- end -}}

{{- define "graff.labels" -}}
{{ include "graff.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{/* Takes a list: the root, and the user's labels, which win. */}}
{{- define "graff.labelsWith" -}}
{{- merge (dict) (last .) (include "graff.labels" (first .) | fromYaml) | toYaml -}}
{{- end -}}

{{/* Selects the pods that the operator runs for resources. A user's workload is not among them. */}}
{{- define "graff.ownPods" -}}
{matchExpressions: [{key: app.kubernetes.io/name, operator: In, values: [graff-switch, graff-sync, graff-origin, graff-edge, graff-comments]}]}
{{- end -}}

{{- define "graff.image" -}}
{{- required "image.repository is required: build the Dockerfile and push it to your registry" .Values.image.repository -}}
:{{ .Values.image.tag | toString | default .Chart.AppVersion }}
{{- end -}}

{{- define "graff.subjects" -}}
subjects:
  - {kind: ServiceAccount, name: {{ include "graff.name" . }}, namespace: {{ .Release.Namespace | quote }}}
{{- end -}}
