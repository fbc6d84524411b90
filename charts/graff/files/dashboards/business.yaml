# templates/dashboards.yaml describes this format.
title: Graff business
from: now-7d
rows:
  - title: Comments
    panels:
      - title: Comments
        type: total
        queries:
          posted: sum(increase(graff_comments_posted_total{CHOSEN}[$__range]))
          held for moderators: sum(increase(graff_comments_held_total{CHOSEN}[$__range]))
      - title: Active users a day
        description: Users who wrote for the first time on a UTC day, over the last 24 hours.
        type: total
        queries:
          users: sum(increase(graff_comments_active_users_total{CHOSEN}[1d]))
      - title: Notifications
        type: total
        queries:
          stored: sum(increase(graff_comments_notifications_total{CHOSEN}[$__range]))
          pushed to a device: sum(increase(graff_comments_pushes_total{outcome="delivered", CHOSEN}[$__range]))
  - title: Comments over time
    panels:
      - title: Comments an hour
        queries:
          "{{namespace}}/{{name}}": 3600 * sum by (namespace, name) (rate(graff_comments_posted_total{CHOSEN}[$__rate_interval]))
      - title: Active users a day
        description: At midnight UTC, this is the number of users who wrote on that day.
        queries:
          "{{namespace}}/{{name}}": sum by (namespace, name) (increase(graff_comments_active_users_total{CHOSEN}[1d]))
      - title: Readers
        queries:
          "{{namespace}}/{{name}} reads a minute": 60 * sum by (namespace, name) (rate(graff_comments_requests_total{kind="read", CHOSEN}[$__rate_interval]))
          "{{namespace}}/{{name}} open streams": sum by (namespace, name) (graff_comments_streams{CHOSEN})
  - title: Adoption of updates
    panels:
      - title: Devices on the latest revision, the twenty largest releases
        queries:
          "{{namespace}}/{{name}}": topk(20, max by (namespace, name) (graff_resource_devices{state="running", CHOSEN}))
      - title: Adoption, the twenty lowest
        description: The devices that run the latest revision, among those that were offered it.
        unit: percentunit
        queries:
          "{{namespace}}/{{name}}": >-
            bottomk(20, max by (namespace, name) (graff_resource_devices{state="running", CHOSEN})
            / (max by (namespace, name) (graff_resource_devices{state="offered", CHOSEN}) > 0))
      - title: Devices on which it failed, the twenty highest
        queries:
          "{{namespace}}/{{name}}": topk(20, max by (namespace, name) (graff_resource_devices{state="failed", CHOSEN}))
  - title: Reach of updates
    panels:
      - title: Offered to, the twenty lowest
        unit: percent
        queries:
          "{{namespace}}/{{name}}": bottomk(20, max by (namespace, name) (graff_resource_offered_percent{CHOSEN}))
      - title: Update checks a minute
        queries:
          "{{protocol}} {{answer}}": 60 * sum by (protocol, answer) (rate(graff_edge_checks_total{CHOSEN}[$__rate_interval]))
  - title: Migrations
    panels:
      - title: Answers that the candidate gave
        unit: percentunit
        queries:
          "{{namespace}}/{{name}}": >-
            sum by (namespace, name) (rate(graff_switch_requests_total{side!="legacy", CHOSEN}[$__rate_interval]))
            / sum by (namespace, name) (rate(graff_switch_requests_total{CHOSEN}[$__rate_interval]))
      - title: Routes by mode
        queries:
          "{{namespace}}/{{name}} {{mode}}": sum by (namespace, name, mode) (max by (namespace, name, mode, verdict) (graff_resource_routes{CHOSEN}))
      - title: Routes by verdict
        queries:
          "{{namespace}}/{{name}} {{verdict}}": sum by (namespace, name, verdict) (max by (namespace, name, mode, verdict) (graff_resource_routes{CHOSEN}))
