{{- /*
Ingress alone: where the API server, the stores and the upstreams are is not known here. Ports go by number, since
not every network plugin takes names.
*/ -}}
{{- $values := .Values.networkPolicies }}
{{- if $values.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "graff.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "graff.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "graff.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - {ports: [{port: 9090}], from: {{ toJson $values.scrapers }}}
{{- range $namespace := $values.namespaces | default .Values.namespaces }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "graff.clusterName" $ }}
  namespace: {{ quote $namespace }}
  labels: {{- include "graff.labels" $ | nindent 4 }}
spec:
  podSelector: {{ include "graff.ownPods" $ }}
  policyTypes: [Ingress]
  ingress:
    - {ports: [{port: 8080}], from: {{ toJson $values.clients }}}
    - {ports: [{port: 9090}], from: {{ toJson $values.scrapers }}}
    - ports: [{port: 9443}]
      from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: {{ quote $.Release.Namespace }}}
          podSelector:
            matchLabels: {{- include "graff.selector" $ | nindent 14 }}
{{- /* Proxies tell each other of writes, edges follow their origin, and a site's canary reads from the stable pods. */}}
{{- range list (dict "from" "switch" "to" "switch" "port" 9443) (dict "from" "edge" "to" "origin" "port" 9443) (dict "from" "comments" "to" "comments" "port" 8080) }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "graff.clusterName" $ }}.{{ .to }}
  namespace: {{ quote $namespace }}
  labels: {{- include "graff.labels" $ | nindent 4 }}
spec:
  podSelector: {matchLabels: {app.kubernetes.io/name: graff-{{ .to }}}}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: {{ .port }}}]
      from: [{podSelector: {matchLabels: {app.kubernetes.io/name: graff-{{ .from }}}}}]
{{- end }}
{{- end }}
{{- end }}
