# Alert rules for kvseal; docs/console.md says how to load them. KvsealDown expects the job "kvseal".
groups:
  - name: kvseal-service
    rules:
      - alert: KvsealDown
        expr: up{job="kvseal"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped"
          description: Check that kvseal runs, and that the scraper's key has not expired.
      - alert: KvsealNotServing
        expr: kvseal_healthy == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} serves no model"
          description: "`kvseal status` gives the cause."
      - alert: KvsealLogUnwritable
        expr: kvseal_log_writable == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot write its audit log, and refuses every request"
          description: Make room on the disk that holds the state folder, or repair it.
      - alert: KvsealKeysUnavailable
        expr: kvseal_keys_ok == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot use its key tree"
          description: Caching and erasure need it. `kvseal status` gives the cause.
      - alert: KvsealLeaseLost
        expr: kvseal_fleet_leased == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has lost its lease on the fleet"
          description: It serves uncached for a while, then refuses. Check its way to PostgreSQL.
      - alert: KvsealReplicaDown
        expr: kvseal_replicas{state="down"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A replica of {{ $labels.model }} is down"
          description: "`kvseal status` names it and gives the cause."
      - alert: KvsealRequestsFailing
        expr: >-
          sum without (result) (rate(kvseal_requests_total{result="failed"}[5m]))
          / sum without (result) (rate(kvseal_requests_total[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over 5% of the requests to {{ $labels.model }} fail"
          description: "`kvseal status` has the latest cause of each kind of failure."
      - alert: KvsealTierUnwell
        expr: kvseal_tier_ok == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.type }} tier is down or degraded"
          description: Requests are served, but recompute more. `kvseal status` gives the cause.

  - name: kvseal-security
    rules:
      - alert: KvsealRouteClosed
        expr: kvseal_routes{state="closed"} > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.route }} of {{ $labels.model }} is closed on a replica"
          description: It leaks, cannot be proven isolated, or is down. `kvseal status` says which.
      - alert: KvsealBlocksDamaged
        expr: increase(kvseal_tier_damaged_total[15m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "Blocks on the {{ $labels.type }} tier failed authentication"
          description: None was served. The medium is failing, or someone else writes to it.
      - alert: KvsealSuspiciousTraffic
        expr: increase(kvseal_watch_alerts_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "A tenant's traffic looks like {{ $labels.kind }}"
          description: "`kvseal alerts` has the tenant, the evidence and any response."
      - alert: KvsealWebhookDropped
        expr: increase(kvseal_webhook_deliveries_total{result="dropped"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: Alerts did not reach the webhook
          description: Check its receiver. `kvseal alerts` still has them.
      - alert: KvsealAlertRaised
        expr: increase(kvseal_alerts_total[15m]) > 0
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.instance }} raised an alert about itself"
          description: "`kvseal alerts` explains it."
