# For `promtool test rules`. Samples are a minute apart. A check lists every alert of its name that fires.
rule_files: [rules.yaml]
tests:
  - name: no replica leads, and then none is left
    interval: 1m
    input_series:
      - {series: 'graff_operator_leader{namespace="graff", pod="a"}', values: 1x10 0x20 stale}
      - {series: 'graff_operator_leader{namespace="graff", pod="b"}', values: 0x31 stale}
    alert_rule_test:
      - {alertname: GraffNoLeader, eval_time: 10m}
      - alertname: GraffNoLeader
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: graff}
            exp_annotations: {summary: "No Graff operator leads, so nothing is rolled out or back."}
      - alertname: GraffNoLeader
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "No Graff operator leads, so nothing is rolled out or back."}
  - name: reconciles fail; stale ones do not count
    interval: 1m
    input_series:
      - {series: 'graff_operator_reconciles_total{namespace="graff", kind="GraffSwitch", outcome="done"}', values: 0+30x30}
      - {series: 'graff_operator_reconciles_total{namespace="graff", kind="GraffSwitch", outcome="failed"}', values: 0+10x30}
      - {series: 'graff_operator_reconciles_total{namespace="graff", kind="BundleServer", outcome="stale"}', values: 0+30x30}
      - {series: 'graff_operator_reconciles_total{namespace="graff", kind="BundleServer", outcome="failed"}', values: 0+1x30}
    alert_rule_test:
      - {alertname: GraffReconcilesFailing, eval_time: 10m}
      - alertname: GraffReconcilesFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: graff, kind: GraffSwitch}
            exp_annotations: {summary: "25% of the reconciles of GraffSwitch fail."}
  - name: a pod is down, beside one of another project
    interval: 1m
    input_series:
      - {series: 'up{job="graff-edge", namespace="shop", pod="a"}', values: 0x20}
      - {series: 'up{job="graff-edge", namespace="shop", pod="b"}', values: 1x20}
      - {series: 'up{job="other", namespace="shop", pod="c"}', values: 0x20}
    alert_rule_test:
      - {alertname: GraffPodDown, eval_time: 5m}
      - alertname: GraffPodDown
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, job: graff-edge, namespace: shop, pod: a}
            exp_annotations: {summary: "Pod shop/a can't be scraped."}
  - name: a resource is stalled across a change of leader, and then recovers
    interval: 1m
    input_series:
      - {series: 'graff_resource_condition{kind="GraffSwitch", namespace="shop", name="a", condition="Stalled", reason="InvalidSpec", pod="a"}', values: 1x3 stale}
      - {series: 'graff_resource_condition{kind="GraffSwitch", namespace="shop", name="a", condition="Stalled", reason="InvalidSpec", pod="b"}', values: _x5 1x5 stale}
      - {series: 'graff_resource_condition{kind="GraffSwitch", namespace="shop", name="quiet", condition="Ready", reason="Serving"}', values: 1x20}
    alert_rule_test:
      - alertname: GraffStalled
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, kind: GraffSwitch, namespace: shop, name: a, reason: InvalidSpec}
            exp_annotations: {summary: "GraffSwitch shop/a is stalled: InvalidSpec."}
      - {alertname: GraffStalled, eval_time: 14m}
  - name: a resource waits for changing reasons; a rollout, a copy and a suspension may last
    interval: 1m
    input_series:
      - {series: 'graff_resource_condition{kind="GraffSwitch", namespace="shop", name="a", condition="Reconciling", reason="ServiceNotFound"}', values: 1x19 stale}
      - {series: 'graff_resource_condition{kind="GraffSwitch", namespace="shop", name="a", condition="Reconciling", reason="ConfigPending"}', values: _x20 1x20}
      - {series: 'graff_resource_rollout_phase{kind="GraffSwitch", namespace="shop", name="a", rollout="proxy", phase="Stable"}', values: 1x40}
      - {series: 'graff_resource_condition{kind="BundleRelease", namespace="shop", name="a", condition="Reconciling", reason="GatheringEvidence"}', values: 1x40}
      - {series: 'graff_resource_rollout_phase{kind="BundleRelease", namespace="shop", name="a", rollout="bundle", phase="Progressing"}', values: 1x40}
      - {series: 'graff_resource_condition{kind="GraffSwitch", namespace="shop", name="quiet", condition="Reconciling", reason="Syncing"}', values: 1x40}
      - {series: 'graff_resource_sync_phase{kind="GraffSwitch", namespace="shop", name="quiet", phase="Copying"}', values: 1x40}
      - {series: 'graff_resource_condition{kind="BundleRelease", namespace="shop", name="quiet", condition="Reconciling", reason="Suspended"}', values: 1x40}
    alert_rule_test:
      - {alertname: GraffNotReady, eval_time: 25m}
      - alertname: GraffNotReady
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, kind: GraffSwitch, namespace: shop, name: a}
            exp_annotations: {summary: "GraffSwitch shop/a has not been ready for 30 minutes."}
  - name: a rollout is paused
    interval: 1m
    input_series:
      - {series: 'graff_resource_rollout_phase{kind="BundleRelease", namespace="shop", name="a", rollout="bundle", phase="Paused"}', values: 1x250}
      - {series: 'graff_resource_rollout_phase{kind="BundleRelease", namespace="shop", name="quiet", rollout="bundle", phase="Progressing"}', values: 1x250}
    alert_rule_test:
      - {alertname: GraffRolloutPaused, eval_time: 3h}
      - alertname: GraffRolloutPaused
        eval_time: 245m
        exp_alerts:
          - exp_labels: {severity: info, kind: BundleRelease, namespace: shop, name: a, rollout: bundle}
            exp_annotations: {summary: "The bundle rollout of BundleRelease shop/a has been paused for 4 hours."}
  - name: one side of a switch fails
    interval: 1m
    input_series:
      - {series: 'graff_switch_requests_total{namespace="shop", name="a", side="candidate", code="2xx"}', values: 0+90x15}
      - {series: 'graff_switch_requests_total{namespace="shop", name="a", side="candidate", code="5xx"}', values: 0+10x15}
      - {series: 'graff_switch_requests_total{namespace="shop", name="a", side="legacy", code="4xx"}', values: 0+99x15}
      - {series: 'graff_switch_requests_total{namespace="shop", name="a", side="legacy", code="5xx"}', values: 0+1x15}
    alert_rule_test:
      - {alertname: GraffSwitchErrors, eval_time: 4m}
      - alertname: GraffSwitchErrors
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: shop, name: a, side: candidate}
            exp_annotations: {summary: "10% of the candidate answers of shop/a are errors."}
  - name: a sync is behind; one that copies has no lag
    interval: 1m
    input_series:
      - {series: 'graff_sync_lag_seconds{namespace="shop", name="a"}', values: 1x10 90x20}
      - {series: 'graff_sync_lag_seconds{namespace="shop", name="quiet"}', values: 2x15 NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN}
    alert_rule_test:
      - {alertname: GraffSyncBehind, eval_time: 15m}
      - alertname: GraffSyncBehind
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, name: a}
            exp_annotations: {summary: "The sync of shop/a is 1m 30s behind."}
  - name: a verification repairs rows
    interval: 1m
    input_series:
      - {series: 'graff_sync_repairs_total{namespace="shop", name="a"}', values: 0x10 3x70}
      - {series: 'graff_sync_repairs_total{namespace="shop", name="quiet"}', values: 5x80}
    alert_rule_test:
      - alertname: GraffSyncRepairs
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, name: a}
            exp_annotations: {summary: "Verification found wrong rows in the target of shop/a."}
      - {alertname: GraffSyncRepairs, eval_time: 75m}
  - name: a release fails on devices until it is rolled back; few failures, or a small share, are no alert
    interval: 1m
    input_series:
      - {series: 'graff_resource_devices{namespace="shop", name="a", state="offered"}', values: 900x30}
      - {series: 'graff_resource_devices{namespace="shop", name="a", state="running"}', values: 80x30}
      - {series: 'graff_resource_devices{namespace="shop", name="a", state="failed"}', values: 20x30}
      - {series: 'graff_resource_offered_percent{namespace="shop", name="a"}', values: 100x20 0x10}
      - {series: 'graff_resource_devices{namespace="shop", name="few", state="running"}', values: 9x30}
      - {series: 'graff_resource_devices{namespace="shop", name="few", state="failed"}', values: 9x30}
      - {series: 'graff_resource_offered_percent{namespace="shop", name="few"}', values: 100x30}
      - {series: 'graff_resource_devices{namespace="shop", name="large", state="running"}', values: 9000x30}
      - {series: 'graff_resource_devices{namespace="shop", name="large", state="failed"}', values: 90x30}
      - {series: 'graff_resource_offered_percent{namespace="shop", name="large"}', values: 100x30}
    alert_rule_test:
      - alertname: GraffDevicesFailing
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: shop, name: a}
            exp_annotations: {summary: "shop/a fails on 20% of its devices, and is still offered."}
      - {alertname: GraffDevicesFailing, eval_time: 25m}
  - name: edges fail, and one has lost its origin; clients' mistakes do not count
    interval: 1m
    input_series:
      - {series: 'graff_edge_refusals_total{namespace="shop", name="a", status="503"}', values: 0+120x20}
      - {series: 'graff_edge_refusals_total{namespace="shop", name="quiet", status="404"}', values: 0+120x20}
      - {series: 'graff_edge_origin_up{namespace="shop", name="a", pod="a"}', values: 0x20}
      - {series: 'graff_edge_origin_up{namespace="shop", name="a", pod="b"}', values: 1x20}
      - {series: 'graff_edge_origin_up{namespace="shop", name="quiet"}', values: 1x20}
    alert_rule_test:
      - {alertname: GraffEdgeErrors, eval_time: 5m}
      - alertname: GraffEdgeErrors
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: shop, name: a}
            exp_annotations: {summary: "The edges of shop/a fail 2 requests a second."}
      - {alertname: GraffOriginUnreachable, eval_time: 5m}
      - alertname: GraffOriginUnreachable
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, name: a}
            exp_annotations: {summary: "An edge of shop/a can't reach its origin."}
  - name: a site has lost its store, and many good reads do not hide its failed writes
    interval: 1m
    input_series:
      - {series: 'graff_comments_requests_total{namespace="shop", name="a", kind="read", status="200"}', values: 0+9000x15}
      - {series: 'graff_comments_requests_total{namespace="shop", name="a", kind="read", status="503"}', values: 0+10x15}
      - {series: 'graff_comments_requests_total{namespace="shop", name="a", kind="write", status="429"}', values: 0+10x15}
      - {series: 'graff_comments_requests_total{namespace="shop", name="a", kind="write", status="503"}', values: 0+10x15}
      - {series: 'graff_comments_dependency_up{namespace="shop", name="a", dependency="store"}', values: 0x15}
      - {series: 'graff_comments_dependency_up{namespace="shop", name="a", dependency="redis"}', values: 1x15}
    alert_rule_test:
      - {alertname: GraffCommentsErrors, eval_time: 4m}
      - alertname: GraffCommentsErrors
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: shop, name: a, kind: write}
            exp_annotations: {summary: "50% of the writes of shop/a fail."}
      - {alertname: GraffCommentsDependencyDown, eval_time: 4m}
      - alertname: GraffCommentsDependencyDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, name: a, dependency: store}
            exp_annotations: {summary: "shop/a can't reach its store."}
  - name: messages pile up, and dead ones are retried
    interval: 1m
    input_series:
      - {series: 'graff_comments_backlog{namespace="shop", name="a", service="notifier", lane="unsent"}', values: 5000x30}
      - {series: 'graff_comments_backlog{namespace="shop", name="a", service="notifier", lane="waiting"}', values: 900x30}
      - {series: 'graff_comments_backlog{namespace="shop", name="a", service="notifier", lane="dead"}', values: 2000x20 0x10}
    alert_rule_test:
      - {alertname: GraffCommentsBacklog, eval_time: 10m}
      - alertname: GraffCommentsBacklog
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, name: a, service: notifier, lane: unsent}
            exp_annotations: {summary: "5000 messages of notifier are unsent in shop/a."}
      - alertname: GraffCommentsDeadLetters
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, name: a, service: notifier}
            exp_annotations: {summary: "notifier gave up on 2000 messages in shop/a."}
      - {alertname: GraffCommentsDeadLetters, eval_time: 25m}
