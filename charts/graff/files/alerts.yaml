# A plain Prometheus rule file. It needs the labels that the chart's PodMonitors give.
groups:
  - name: graff-operator
    rules:
      - alert: GraffNoLeader
        expr: max by (namespace) (graff_operator_leader) == 0 or absent(graff_operator_leader)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No Graff operator leads, so nothing is rolled out or back.
      - alert: GraffReconcilesFailing
        expr: >-
          sum by (namespace, kind) (rate(graff_operator_reconciles_total{outcome="failed"}[5m]))
          / sum by (namespace, kind) (rate(graff_operator_reconciles_total[5m])) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the reconciles of {{ $labels.kind }} fail."
      - alert: GraffPodDown
        expr: up{job=~"graff-(switch|sync|origin|edge|comments)"} == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Pod {{ $labels.namespace }}/{{ $labels.pod }} can't be scraped."

  - name: graff-resources
    rules:
      # The range carries these alerts over a change of leader.
      - alert: GraffStalled
        expr: max by (kind, namespace, name, reason) (max_over_time(graff_resource_condition{condition="Stalled"}[2m]))
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.name }} is stalled: {{ $labels.reason }}."
      # A rollout or a copy may take days.
      - alert: GraffNotReady
        expr: >-
          max by (kind, namespace, name) (max_over_time(graff_resource_condition{condition="Reconciling", reason!="Suspended"}[2m]))
          unless on (kind, namespace, name) max_over_time(graff_resource_rollout_phase{phase=~"Progressing|Paused"}[2m])
          unless on (kind, namespace, name) max_over_time(graff_resource_sync_phase{phase="Copying"}[2m])
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.name }} has not been ready for 30 minutes."
      - alert: GraffRolloutPaused
        expr: max by (kind, namespace, name, rollout) (max_over_time(graff_resource_rollout_phase{phase="Paused"}[2m]))
        for: 4h
        labels: {severity: info}
        annotations:
          summary: "The {{ $labels.rollout }} rollout of {{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.name }} has been paused for 4 hours."

  - name: graff-switches
    rules:
      - alert: GraffSwitchErrors
        expr: >-
          sum by (namespace, name, side) (rate(graff_switch_requests_total{code="5xx"}[5m]))
          / sum by (namespace, name, side) (rate(graff_switch_requests_total[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the {{ $labels.side }} answers of {{ $labels.namespace }}/{{ $labels.name }} are errors."
      - alert: GraffSyncBehind
        expr: max by (namespace, name) (graff_sync_lag_seconds) > 60
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The sync of {{ $labels.namespace }}/{{ $labels.name }} is {{ $value | humanizeDuration }} behind."
      - alert: GraffSyncRepairs
        expr: sum by (namespace, name) (increase(graff_sync_repairs_total[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Verification found wrong rows in the target of {{ $labels.namespace }}/{{ $labels.name }}."

  - name: graff-bundles
    rules:
      - alert: GraffDevicesFailing
        expr: >-
          (max by (namespace, name) (graff_resource_devices{state="failed"}) >= 10)
          / sum by (namespace, name) (max by (namespace, name, state) (graff_resource_devices{state=~"running|failed"})) > 0.05
          and on (namespace, name) graff_resource_offered_percent > 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.name }} fails on {{ $value | humanizePercentage }} of its devices, and is still offered."
      - alert: GraffEdgeErrors
        expr: sum by (namespace, name) (rate(graff_edge_refusals_total{status=~"5.."}[5m])) > 0.1
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "The edges of {{ $labels.namespace }}/{{ $labels.name }} fail {{ $value | humanize }} requests a second."
      - alert: GraffOriginUnreachable
        expr: min by (namespace, name) (graff_edge_origin_up) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "An edge of {{ $labels.namespace }}/{{ $labels.name }} can't reach its origin."

  - name: graff-comments
    rules:
      - alert: GraffCommentsErrors
        expr: >-
          sum by (namespace, name, kind) (rate(graff_comments_requests_total{status=~"5.."}[5m]))
          / sum by (namespace, name, kind) (rate(graff_comments_requests_total[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the {{ $labels.kind }}s of {{ $labels.namespace }}/{{ $labels.name }} fail."
      - alert: GraffCommentsDependencyDown
        expr: min by (namespace, name, dependency) (graff_comments_dependency_up) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.name }} can't reach its {{ $labels.dependency }}."
      - alert: GraffCommentsBacklog
        expr: max by (namespace, name, service, lane) (graff_comments_backlog{lane!="dead"}) > 1000
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} messages of {{ $labels.service }} are {{ $labels.lane }} in {{ $labels.namespace }}/{{ $labels.name }}."
      - alert: GraffCommentsDeadLetters
        expr: max by (namespace, name, service) (graff_comments_backlog{lane="dead"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.service }} gave up on {{ $value }} messages in {{ $labels.namespace }}/{{ $labels.name }}."
