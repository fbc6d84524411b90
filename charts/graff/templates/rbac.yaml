{{- $name := include "graff.clusterName" . }}
# What the operator may do where it watches.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels: {{- include "graff.labels" . | nindent 4 }}
rules:
  - {apiGroups: [graff.dev], resources: [graffswitches], verbs: [list, watch, patch]}
  - {apiGroups: [graff.dev], resources: [bundlereleases, commentclusters], verbs: [list, watch]}
  - {apiGroups: [graff.dev], resources: [bundleservers], verbs: [list, watch, create, patch]}
  - {apiGroups: [graff.dev], resources: [graffswitches/status, bundlereleases/status, bundleservers/status, commentclusters/status], verbs: [patch]}
  - {apiGroups: [apps], resources: [deployments], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [networking.k8s.io], resources: [ingresses], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [gateway.networking.k8s.io], resources: [httproutes], verbs: [get, create, patch, delete]}
  - {apiGroups: [keda.sh], resources: [scaledobjects], verbs: [get, create, patch, delete]}
  - {apiGroups: [apisix.apache.org], resources: [apisixpluginconfigs, pluginconfigs], verbs: [get, create, patch, delete]}
  - {apiGroups: [""], resources: [services, configmaps], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [get, list, watch, create, patch]}
  - {apiGroups: [""], resources: [secrets], verbs: [get, create, patch, delete]}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create, patch]}
{{- range .Values.namespaces | default (list "") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ if . }}RoleBinding{{ else }}ClusterRoleBinding{{ end }}
metadata:
  name: {{ $name }}
  {{- with . }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "graff.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
{{ include "graff.subjects" $ }}
{{- end }}
---
# Deleting a namespace deletes the RoleBinding in it, and the operator must still release its resources.
# The admission policy keeps this right to the listed namespaces.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}.release
  labels: {{- include "graff.labels" . | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [namespaces], verbs: [get], resourceNames: {{ toJson .Values.namespaces }}}
  - {apiGroups: [graff.dev], resources: [graffswitches], verbs: [patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}.release
  labels: {{- include "graff.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}.release}
{{ include "graff.subjects" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ include "graff.name" . }}-election
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "graff.labels" . | nindent 4 }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, update, patch], resourceNames: [{{ include "graff.name" . }}]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ include "graff.name" . }}-election
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "graff.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ include "graff.name" . }}-election}
{{ include "graff.subjects" . }}
{{- if .Values.aggregateRoles }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}.view
  labels: {{- include "graff.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - {apiGroups: [graff.dev], resources: [graffswitches, graffswitches/scale, bundlereleases, bundleservers, commentclusters], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}.edit
  labels: {{- include "graff.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - {apiGroups: [graff.dev], resources: [graffswitches, graffswitches/scale, bundlereleases, bundleservers, commentclusters], verbs: [create, update, patch, delete, deletecollection]}
{{- end }}
