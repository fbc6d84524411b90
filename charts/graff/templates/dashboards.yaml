{{- /*
Makes Grafana's JSON from each file in files/dashboards. A file has rows, and the panels of a row share its width.
A panel has a title, queries by their legend, and perhaps a description, a unit, and one of the types below.
CHOSEN in a query stands for the namespaces and names that the reader has chosen.
*/ -}}
{{- define "graff.panelTypes" -}}
plot:
  type: timeseries
  fieldConfig: {defaults: {min: 0, custom: {fillOpacity: 10, showPoints: never}}}
  options: {tooltip: {mode: multi, sort: desc}}
total:
  type: stat
  fieldConfig: {defaults: {decimals: 0}}
  options: {colorMode: none, graphMode: none, textMode: value_and_name, reduceOptions: {calcs: [lastNotNull]}}
table:
  type: table
  fieldConfig: {defaults: {noValue: None}}
  transformations: [{id: organize, options: {excludeByName: {Time: true, Value: true}}}]
{{- end }}

{{- define "graff.dashboardFrame" -}}
schemaVersion: 39
tags: [graff]
refresh: 1m
graphTooltip: 1
templating:
  list:
    - {name: datasource, label: Source, type: datasource, query: prometheus}
    - <<: &choice
        type: query
        datasource: {type: prometheus, uid: "${datasource}"}
        refresh: 2
        sort: 1
        multi: true
        includeAll: true
        allValue: .*
        current: {text: All, value: $__all}
      name: namespace
      query: label_values(graff_resource_condition, namespace)
    - <<: *choice
      name: name
      query: label_values(graff_resource_condition{namespace=~"$namespace"}, name)
{{- end }}

{{- define "graff.panel" }}
  {{- $type := .type | default "plot" }}
  {{- $source := dict "type" "prometheus" "uid" "${datasource}" }}
  {{- $targets := list }}
  {{- range $legend, $query := .queries }}
    {{- $target := dict "refId" (print "Q" (len $targets)) "datasource" $source "legendFormat" $legend }}
    {{- $_ := set $target "expr" (replace "CHOSEN" `namespace=~"$namespace", name=~"$name"` $query) }}
    {{- $_ = set $target "format" (ternary "table" "time_series" (eq $type "table")) }}
    {{- $targets = append $targets (merge $target (dict "range" (eq $type "plot") "instant" (ne $type "plot"))) }}
  {{- end }}
  {{- $panel := get (include "graff.panelTypes" . | fromYaml) $type }}
  {{- $_ := set $panel.fieldConfig "overrides" list }}
  {{- $_ = set $panel.fieldConfig.defaults "unit" (.unit | default "short") }}
  {{- merge $panel (pick . "title" "description") (dict "datasource" $source "targets" $targets) | toJson }}
{{- end }}

{{- define "graff.dashboard" }}
  {{- $panels := list }}
  {{- range $row, $_ := .rows }}
    {{- $top := mul $row 9 }}
    {{- $place := dict "x" 0 "y" $top "w" 24 "h" 1 }}
    {{- $panels = append $panels (dict "type" "row" "title" .title "collapsed" false "panels" list "gridPos" $place) }}
    {{- $width := div 24 (len .panels) }}
    {{- range $column, $_ := .panels }}
      {{- $place = dict "x" (mul $column $width) "y" (add1 $top) "w" $width "h" 8 }}
      {{- $panels = append $panels (set (include "graff.panel" . | fromJson) "gridPos" $place) }}
    {{- end }}
  {{- end }}
  {{- range $index, $panel := $panels }}{{ $_ := set $panel "id" (add1 $index) }}{{ end }}
  {{- $own := dict "uid" (.title | lower | replace " " "-") "title" .title "time" (dict "from" .from "to" "now") "panels" $panels }}
  {{- merge $own (include "graff.dashboardFrame" . | fromYaml) | toJson }}
{{- end }}

{{- if .Values.dashboards.enabled }}
{{- range $path, $_ := .Files.Glob "files/dashboards/*.yaml" }}
{{- $name := base $path | trimSuffix ".yaml" }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "graff.name" $ }}-dashboard-{{ $name }}
  namespace: {{ $.Values.dashboards.namespace | default $.Release.Namespace | quote }}
  labels: {{- include "graff.labelsWith" (list $ $.Values.dashboards.labels) | nindent 4 }}
  annotations: {{ toJson $.Values.dashboards.annotations }}
data:
  graff-{{ $name }}.json: {{ include "graff.dashboard" ($.Files.Get $path | fromYaml) | quote }}
{{- end }}
{{- end }}
