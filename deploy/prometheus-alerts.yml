# Alerts for railyardd --metrics HOST:PORT, scraped as the job "railyard".
# Servers that share a store report the same cluster, hence max().
groups:
  - name: railyard
    rules:
      - alert: RailyardServerDown
        expr: up{job="railyard"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "railyardd on {{ $labels.instance }} does not answer. See 'journalctl -u railyardd' there."
      - alert: RailyardStoreDown
        expr: railyard_store_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "railyardd on {{ $labels.instance }} cannot read its store."
      - alert: RailyardCallsFailing
        expr: >
          sum by (instance, method) (rate(railyard_requests_total{code=~"Internal|Unavailable"}[5m]))
          / sum by (instance, method) (rate(railyard_requests_total[5m])) > 0.05
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.method }} fails on {{ $labels.instance }} through the server's own fault, such as a full disk. Its log has the cause."
      - alert: RailyardPlansNotKept
        expr: increase(railyard_plans_unkept_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "railyardd on {{ $labels.instance }} cannot store some plans, as on a full disk. Its log has the cause."
      - alert: RailyardPlansSlow
        expr: >
          histogram_quantile(0.99, sum by (instance, le)
          (rate(railyard_request_duration_seconds_bucket{method="CreatePlan"}[10m]))) > 4
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "One plan in a hundred takes over 4 seconds on {{ $labels.instance }}."
      - alert: RailyardNodesStale
        expr: max(railyard_nodes_stale) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The agents of {{ $value }} nodes are silent, so plans rest on old port states. 'railyard node list' names them."
      - alert: RailyardLinkBad
        # A reboot or a switch's restart is over by then.
        expr: max by (host, port, kind) (railyard_link_problem{kind=~"down|slow"})
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.port }} on {{ $labels.host }} is {{ $labels.kind }}. Drain it: railyard node drain {{ $labels.host }} {{ $labels.port }}"
      - alert: RailyardLinkUnsteady
        # One error or flap shows for an hour, so this takes more than one.
        expr: max by (host, port, kind) (railyard_link_problem{kind=~"errors|flaps"})
        for: 65m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.port }} on {{ $labels.host }} keeps having {{ $labels.kind }}. Drain it: railyard node drain {{ $labels.host }} {{ $labels.port }}"
      - alert: RailyardCardVanished
        expr: max by (host, port) (railyard_link_problem{kind="vanished"})
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.port }} has vanished from {{ $labels.host }}. See lspci and dmesg there; if that was meant, run 'railyard node register' there."
      - alert: RailyardSiteRuleMatchesNothing
        expr: max(railyard_site_rules_unmatched) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "The site file names ports or hosts that do not exist, so an exclusion may not hold. 'railyard node list' names the rule."
      - alert: RailyardSiteRuleMisfits
        expr: max(railyard_nodes_misfit) > 0
        labels: {severity: warning}
        annotations:
          summary: "A site rule does not fit {{ $value }} nodes, so no job can be planned on them. 'railyard node list' names the rule."
      - alert: RailyardReloadRefused
        expr: railyard_last_reload_successful == 0
        labels: {severity: warning}
        annotations:
          summary: "railyardd on {{ $labels.instance }} refused its new site file or certificate, and would not start with it. Its log has the cause."
      - alert: RailyardCertificateExpiring
        expr: railyard_certificate_expiry_timestamp_seconds - time() < 30 * 86400
        labels: {severity: warning}
        annotations:
          summary: "The certificate of {{ $labels.instance }} expires within 30 days, as do the clients' that were made with it."
