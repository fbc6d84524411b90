# templates/dashboards.yaml describes this format.
title: Graff operations
from: now-6h
rows:
  - title: Resources
    panels:
      - title: Not ready
        type: table
        queries:
          "": max by (kind, namespace, name, condition, reason) (graff_resource_condition{condition!="Ready", CHOSEN})
      - title: Rollouts under way or rolled back
        type: table
        queries:
          "": max by (kind, namespace, name, rollout, phase) (graff_resource_rollout_phase{phase!="Stable", CHOSEN})
  - title: Operator
    panels:
      - title: Resources by condition
        queries:
          "{{condition}}": count by (condition) (max by (kind, namespace, name, condition) (graff_resource_condition{CHOSEN}))
      - title: Reconciles
        unit: ops
        queries:
          "{{kind}} {{outcome}}": sum by (kind, outcome) (rate(graff_operator_reconciles_total[$__rate_interval]))
      - title: Time for a reconcile, p99
        unit: s
        queries:
          p99: histogram_quantile(0.99, sum by (le) (rate(graff_operator_reconcile_duration_seconds_bucket[$__rate_interval])))
      - title: Pods that answer
        queries:
          "{{job}}": sum by (job) (up{job=~"graff-(switch|sync|origin|edge|comments)", CHOSEN})
          leaders: sum(graff_operator_leader)
  - title: Switches
    panels:
      - title: Answers
        unit: reqps
        queries:
          "{{namespace}}/{{name}} {{side}}": sum by (namespace, name, side) (rate(graff_switch_requests_total{CHOSEN}[$__rate_interval]))
      - title: Errors
        description: Those that no side answered are among the 5xx.
        unit: reqps
        queries:
          "{{namespace}}/{{name}} {{side}} 5xx": sum by (namespace, name, side) (rate(graff_switch_requests_total{code="5xx", CHOSEN}[$__rate_interval]))
          "{{namespace}}/{{name}} {{side}} unanswered": sum by (namespace, name, side) (rate(graff_switch_unanswered_total{CHOSEN}[$__rate_interval]))
      - title: Time to an answer, p99
        unit: s
        queries:
          "{{namespace}}/{{name}} {{side}}": >-
            histogram_quantile(0.99, sum by (namespace, name, side, le) (rate(graff_switch_request_duration_seconds_bucket{CHOSEN}[$__rate_interval])))
  - title: Comparisons
    panels:
      - title: Mismatches, the ten worst routes
        unit: percentunit
        queries:
          "{{namespace}}/{{name}} {{route}}": >-
            topk(10, sum by (namespace, name, route) (rate(graff_switch_comparisons_total{outcome="different", CHOSEN}[$__rate_interval]))
            / sum by (namespace, name, route) (rate(graff_switch_comparisons_total{CHOSEN}[$__rate_interval])))
      - title: Not compared
        unit: reqps
        queries:
          "{{namespace}}/{{name}} {{reason}}": sum by (namespace, name, reason) (rate(graff_switch_skipped_total{CHOSEN}[$__rate_interval]))
      - title: Copies in flight
        queries:
          "{{namespace}}/{{name}}": sum by (namespace, name) (graff_switch_copies_in_flight{CHOSEN})
  - title: Syncs
    panels:
      - title: Phase
        type: table
        queries:
          "": max by (namespace, name, phase) (graff_resource_sync_phase{CHOSEN})
      - title: Lag
        unit: s
        queries:
          "{{namespace}}/{{name}}": max by (namespace, name) (graff_sync_lag_seconds{CHOSEN})
      - title: Documents
        unit: ops
        queries:
          "{{namespace}}/{{name}} copied": sum by (namespace, name) (rate(graff_sync_copied_total{CHOSEN}[$__rate_interval]))
          "{{namespace}}/{{name}} changed": sum by (namespace, name) (rate(graff_sync_changes_total{CHOSEN}[$__rate_interval]))
          "{{namespace}}/{{name}} repaired": sum by (namespace, name) (rate(graff_sync_repairs_total{CHOSEN}[$__rate_interval]))
      - title: Verified
        unit: bool_yes_no
        queries:
          "{{namespace}}/{{name}}": max by (namespace, name) (graff_sync_verified{CHOSEN})
  - title: Bundle servers
    panels:
      - title: Update checks
        unit: reqps
        queries:
          "{{namespace}}/{{name}} {{protocol}}": sum by (namespace, name, protocol) (rate(graff_edge_checks_total{CHOSEN}[$__rate_interval]))
      - title: Refusals
        unit: reqps
        queries:
          "{{namespace}}/{{name}} {{status}}": sum by (namespace, name, status) (rate(graff_edge_refusals_total{CHOSEN}[$__rate_interval]))
      - title: Blobs
        unit: reqps
        queries:
          "{{namespace}}/{{name}} asked for": sum by (namespace, name) (rate(graff_edge_blobs_total{CHOSEN}[$__rate_interval]))
          "{{namespace}}/{{name}} not in the cache": sum by (namespace, name) (rate(graff_edge_blob_fetches_total{CHOSEN}[$__rate_interval]))
      - title: Every edge reaches its origin
        unit: bool_yes_no
        queries:
          "{{namespace}}/{{name}}": min by (namespace, name) (graff_edge_origin_up{CHOSEN})
  - title: Comment APIs
    panels:
      - title: Requests
        unit: reqps
        queries:
          "{{namespace}}/{{name}} {{kind}} {{status}}": sum by (namespace, name, kind, status) (rate(graff_comments_requests_total{CHOSEN}[$__rate_interval]))
      - title: Time to an answer, p99
        unit: s
        queries:
          "{{namespace}}/{{name}} {{kind}}": >-
            histogram_quantile(0.99, sum by (namespace, name, kind, le) (rate(graff_comments_request_duration_seconds_bucket{CHOSEN}[$__rate_interval])))
      - title: Pages
        unit: reqps
        queries:
          "{{namespace}}/{{name}} from memory": sum by (namespace, name) (rate(graff_comments_cache_hits_total{CHOSEN}[$__rate_interval]))
          "{{namespace}}/{{name}} from the store": sum by (namespace, name) (rate(graff_comments_page_loads_total{CHOSEN}[$__rate_interval]))
  - title: Behind the comment APIs
    panels:
      - title: Every pod reaches it
        unit: bool_yes_no
        queries:
          "{{namespace}}/{{name}} {{dependency}}": min by (namespace, name, dependency) (graff_comments_dependency_up{CHOSEN})
      - title: Messages in the store
        queries:
          "{{namespace}}/{{name}} {{lane}}": sum by (namespace, name, lane) (max by (namespace, name, service, lane) (graff_comments_backlog{CHOSEN}))
      - title: Calls to devices
        unit: reqps
        queries:
          "{{namespace}}/{{name}} {{outcome}}": sum by (namespace, name, outcome) (rate(graff_comments_pushes_total{CHOSEN}[$__rate_interval]))
      - title: Age of the last backup
        unit: s
        queries:
          "{{namespace}}/{{name}}": time() - (max by (namespace, name) (graff_comments_last_backup_timestamp_seconds{CHOSEN}) > 0)
