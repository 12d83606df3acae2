# Prometheus rules for servers that are scraped as the job named tenure, and bridges as tenure-bridge.
# The chart's PrometheusRule is this file, with the release's job and namespace in each selector.
groups:
  - name: tenure
    rules:
      - alert: TenureUnavailable
        # A server that is down reports nothing, so a comparison with 0 would stay silent.
        expr: absent(tenure_ready{job="tenure"} == 1)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No Tenure server is ready, or none can be scraped.
          description: Holders stop when their leases end. Check the servers' logs and etcd.

      - alert: TenureReplicaNotReady
        expr: tenure_ready{job="tenure"} == 0 or up{job="tenure"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The Tenure server {{ $labels.instance }} is not ready.
          description: It is down, or out of touch with etcd. Check its log.

      - alert: TenureStoreFilling
        expr: max by (job, namespace) (tenure_store_used_bytes{job="tenure"} / (tenure_store_quota_bytes{job="tenure"} > 0)) > 0.7
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Tenure's etcd has used over 70% of its quota.
          description: New objects are refused from 80%. Raise the quota, or shorten --history-retention.

      - alert: TenureStoreFull
        expr: sum by (job, namespace) (increase(tenure_refusals_total{job="tenure",reason="STORE_FULL"}[5m])) > 0
        labels: {severity: critical}
        annotations:
          summary: Tenure refuses writes for lack of space.
          description: Raise etcd's quota. On a cluster, also defragment it and disarm its alarm.

      - alert: TenureCommitsFailing
        expr: sum by (job, namespace) (rate(tenure_commits_total{job="tenure",result="failed"}[2m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Tenure's writes to etcd keep failing.
          description: Check etcd's quorum, disk and alarms.

      - alert: TenureHeartbeatsSlow
        expr: histogram_quantile(0.99, rate(tenure_call_duration_seconds_bucket{job="tenure",method="MemberService/Heartbeat"}[5m])) > 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Heartbeats take over a second on {{ $labels.instance }}.
          description: Short leases are at risk. Check etcd's latency and the server's CPU, or lower --max-in-flight.

      - alert: TenureCallersLimited
        expr: sum by (job, namespace, reason) (rate(tenure_refusals_total{job="tenure",reason=~"RATE_LIMITED|QUOTA_EXCEEDED"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Tenure keeps refusing callers with {{ $labels.reason }}.
          description: Slow the callers down, or raise the limit that their errors name.

      - alert: TenureDrainsTimingOut
        expr: sum by (job, namespace) (increase(tenure_drains_timed_out_total{job="tenure"}[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: A holder lost a claim because it did not let go in time.
          description: A controller ignores its context, or needs a longer drainTimeout.

      - alert: TenureAgentDown
        expr: max by (job, namespace, agent) (tenure_stranded_claims{job="tenure"}) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: The agent {{ $labels.agent }} owns {{ $value }} objects, and has no live member.
          description: Nobody works on them. Start the agent, or transfer its claims. Silence this for an agent that rests between runs.

      - alert: TenureObjectsUnowned
        expr: max by (job, namespace) (tenure_unowned_objects{job="tenure"}) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} objects exist, and have no owner."
          description: List them with "tenure claim list --unowned", and see why no policy matches with "tenure explain".

      - alert: TenureDrainStuck
        expr: max by (job, namespace) (tenure_oldest_drain_seconds{job="tenure"}) > 600
        labels: {severity: warning}
        annotations:
          summary: A claim has been draining for {{ $value | humanizeDuration }}.
          description: Its successor cannot start. Find its holder with "tenure claim list --state draining", and restart or evict it.

      - alert: TenureConflictsRepeating
        expr: sum by (job, namespace) (increase(tenure_conflicts_total{job="tenure"}[10m])) > 10
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Agents keep asking for objects that others own.
          description: See who with "tenure conflict list", and give each object to one of them.

  - name: tenure-bridge
    rules:
      - alert: TenureBridgeDown
        # A bridge that is gone reports nothing, so this looks for one that was there, or that has never answered.
        expr: >-
          (count by (job, namespace, cluster) (last_over_time(tenure_bridge_active{job="tenure-bridge"}[1d]))
          unless on (job, namespace, cluster) tenure_bridge_active{job="tenure-bridge"} == 1)
          or (max by (job, namespace) (up{job="tenure-bridge"}) == 0
          unless on (job, namespace) last_over_time(tenure_bridge_active{job="tenure-bridge"}[1d]))
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The bridge of {{ or $labels.cluster $labels.namespace }} has stopped reporting.
          description: New objects get no owner. Check that its pods run, and that they can reach and log in to the server.

      - alert: TenureBridgeFailing
        expr: max by (job, namespace, cluster, part) (tenure_bridge_serving{job="tenure-bridge"}) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The bridge of the cluster {{ $labels.cluster }} cannot serve {{ $labels.part }}.
          description: Its log and its /readyz say why.
