{{- $name := include "graff.clusterName" . }}
# Whoever writes a resource gains no rights by it.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "graff.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [graff.dev], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: [graffswitches, bundlereleases, bundleservers, commentclusters]}
  variables:
    - name: writesWorkload
      expression: >-
        has(object.spec.candidate) && has(object.spec.candidate.workload) && (oldObject == null || !has(oldObject.spec.candidate.workload)
        || oldObject.spec.candidate.workload != object.spec.candidate.workload)
    # Any edit can change where a Secret is sent, or what is signed with it.
    - name: secretField
      expression: >-
        oldObject != null && oldObject.spec == object.spec ? ''
        : has(object.spec.probes) && object.spec.probes.exists(probe, has(probe.headersFrom)) ? 'probes.headersFrom'
        : has(object.spec.auth) ? 'auth'
        : has(object.spec.sync) ? 'sync'
        : has(object.spec.artifact) && has(object.spec.artifact.credentials) ? 'artifact.credentials'
        : has(object.spec.expo) && has(object.spec.expo.signingKey) ? 'expo.signingKey'
        : has(object.spec.database) ? 'database' : has(object.spec.storage) ? 'storage'
        : has(object.spec.redis) ? 'redis' : ''
    - name: opensSources
      expression: >-
        has(object.spec.allowLocalSources) && object.spec.allowLocalSources
        && (oldObject == null || oldObject.spec != object.spec)
    - name: exposes
      expression: >-
        has(object.spec.expose)
        && (oldObject == null || !has(oldObject.spec.expose) || oldObject.spec.expose != object.spec.expose)
    - name: mayRunPods
      expression: authorizer.group('apps').resource('deployments').namespace(request.namespace).check('create').allowed()
  validations:
    - expression: "!variables.writesWorkload || variables.mayRunPods"
      message: "spec.candidate.workload: writing it takes the right to create Deployments in this namespace"
      reason: Forbidden
    - expression: >-
        variables.secretField == '' || variables.mayRunPods
        || authorizer.group('').resource('secrets').namespace(request.namespace).check('get').allowed()
      messageExpression: >-
        'spec.' + variables.secretField + ': using it takes the right to get Secrets, or to create Deployments, in this namespace'
      reason: Forbidden
    - expression: "!variables.opensSources || variables.mayRunPods"
      message: "spec.allowLocalSources: setting it takes the right to create Deployments in this namespace"
      reason: Forbidden
    - expression: >-
        !variables.exposes || (has(object.spec.expose.gateway)
        ? authorizer.group('gateway.networking.k8s.io').resource('httproutes')
        : authorizer.group('networking.k8s.io').resource('ingresses')).namespace(request.namespace).check('create').allowed()
      message: "spec.expose: writing it takes the right to create the Ingress or HTTPRoute in this namespace"
      reason: Forbidden
    {{- with .Values.namespaces }}
    - expression: >-
        request.userInfo.username != 'system:serviceaccount:{{ $.Release.Namespace }}:{{ include "graff.name" $ }}'
        || request.namespace in {{ toJson . }}
      message: this operator is confined to the namespaces that it watches
      reason: Forbidden
    {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels: {{- include "graff.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
