# Each check lists all the alerts that fire at that time.
rule_files: [../../../deploy/helm/tenure/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: the only server vanishes
    interval: 1m
    input_series:
      - {series: 'tenure_ready{job="tenure",instance="a"}', values: 1 1 1 stale}
    promql_expr_test:
      - eval_time: 2m
        expr: &firing count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples: []
      - eval_time: 5m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="TenureUnavailable"}', value: 1}

  - name: the only server loses etcd
    interval: 1m
    input_series:
      - {series: 'tenure_ready{job="tenure",instance="a"}', values: 1 1 1 0x10}
    promql_expr_test:
      - eval_time: 5m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="TenureUnavailable"}', value: 1}

  - name: one of two replicas loses etcd
    interval: 1m
    input_series:
      - {series: 'tenure_ready{job="tenure",instance="a"}', values: 1x30}
      - {series: 'tenure_ready{job="tenure",instance="b"}', values: 0x30}
    promql_expr_test:
      - eval_time: 4m
        expr: *firing
        exp_samples: []
      - eval_time: 6m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="TenureReplicaNotReady"}', value: 1}

  - name: one of two replicas is down
    interval: 1m
    input_series:
      - {series: 'tenure_ready{job="tenure",instance="a"}', values: 1x30}
      - {series: 'up{job="tenure",instance="b"}', values: 0x30}
    promql_expr_test:
      - eval_time: 6m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="TenureReplicaNotReady"}', value: 1}

  - name: the store fills
    interval: 1m
    input_series:
      - {series: 'tenure_ready{job="tenure",instance="a"}', values: 1x30}
      - {series: 'tenure_store_quota_bytes{job="tenure",instance="a"}', values: 100x30}
      - {series: 'tenure_store_used_bytes{job="tenure",instance="a"}', values: 69x11 71x18}
      - {series: 'tenure_refusals_total{job="tenure",instance="a",reason="STORE_FULL"}', values: 0x25 1x4}
    promql_expr_test:
      - eval_time: 11m
        expr: *firing
        exp_samples: []
      - eval_time: 23m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="TenureStoreFilling"}', value: 1}
      - eval_time: 27m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="TenureStoreFilling"}', value: 1}
          - {labels: '{alertname="TenureStoreFull"}', value: 1}

  - name: one commit fails, and later many
    interval: 1m
    input_series:
      - {series: 'tenure_ready{job="tenure",instance="a"}', values: 1x30}
      - {series: 'tenure_commits_total{job="tenure",instance="a",result="failed"}', values: 0 1x9 2+5x19}
    promql_expr_test:
      - eval_time: 7m
        expr: *firing
        exp_samples: []
      - eval_time: 20m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="TenureCommitsFailing"}', value: 1}

  - name: heartbeats slow down
    interval: 1m
    input_series:
      - {series: 'tenure_ready{job="tenure",instance="a"}', values: 1x30}
      - {series: 'tenure_call_duration_seconds_bucket{job="tenure",instance="a",method="MemberService/Heartbeat",le="1"}', values: 0+60x10 600x19}
      - {series: 'tenure_call_duration_seconds_bucket{job="tenure",instance="a",method="MemberService/Heartbeat",le="2.5"}', values: 0+60x30}
      - {series: 'tenure_call_duration_seconds_bucket{job="tenure",instance="a",method="MemberService/Heartbeat",le="+Inf"}', values: 0+60x30}
    promql_expr_test:
      - eval_time: 10m
        expr: *firing
        exp_samples: []
      - eval_time: 20m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="TenureHeartbeatsSlow"}', value: 1}

  - name: callers stay over a limit
    interval: 1m
    input_series:
      - {series: 'tenure_ready{job="tenure",instance="a"}', values: 1x30}
      - {series: 'tenure_refusals_total{job="tenure",instance="a",reason="RATE_LIMITED"}', values: 0+9x30}
      - {series: 'tenure_refusals_total{job="tenure",instance="a",reason="CLAIM_HELD"}', values: 0+9x30}
    promql_expr_test:
      - eval_time: 9m
        expr: *firing
        exp_samples: []
      - eval_time: 15m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="TenureCallersLimited"}', value: 1}

  - name: a drain times out
    interval: 1m
    input_series:
      - {series: 'tenure_ready{job="tenure",instance="a"}', values: 1x30}
      - {series: 'tenure_drains_timed_out_total{job="tenure",instance="a"}', values: 0x4 1x25}
    promql_expr_test:
      - eval_time: 4m
        expr: *firing
        exp_samples: []
      - eval_time: 6m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="TenureDrainsTimingOut"}', value: 1}
      - eval_time: 20m
        expr: *firing
        exp_samples: []

  - name: one agent restarts, and another stays down
    interval: 1m
    input_series:
      - {series: 'tenure_ready{job="tenure",instance="a"}', values: 1x60}
      - {series: 'tenure_stranded_claims{job="tenure",instance="a",agent="a"}', values: 5x3 stale}
      - {series: 'tenure_stranded_claims{job="tenure",instance="a",agent="b"}', values: 5x60}
    promql_expr_test:
      - eval_time: 9m
        expr: *firing
        exp_samples: []
      - eval_time: 11m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="TenureAgentDown"}', value: 1}

  - name: objects stay unowned
    interval: 1m
    input_series:
      - {series: 'tenure_ready{job="tenure",instance="a"}', values: 1x60}
      - {series: 'tenure_unowned_objects{job="tenure",instance="a"}', values: 3x60}
    promql_expr_test:
      - eval_time: 29m
        expr: *firing
        exp_samples: []
      - eval_time: 31m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="TenureObjectsUnowned"}', value: 1}

  - name: a drain goes on and on
    interval: 1m
    input_series:
      - {series: 'tenure_ready{job="tenure",instance="a"}', values: 1x60}
      - {series: 'tenure_oldest_drain_seconds{job="tenure",instance="a"}', values: 0+60x60}
    promql_expr_test:
      - eval_time: 9m
        expr: *firing
        exp_samples: []
      - eval_time: 12m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="TenureDrainStuck"}', value: 1}

  - name: one burst of conflicts passes, and a stream does not
    interval: 1m
    input_series:
      - {series: 'tenure_ready{job="tenure",instance="a"}', values: 1x60}
      - {series: 'tenure_conflicts_total{job="tenure",instance="a"}', values: 0 99x28 99+5x30}
    promql_expr_test:
      - eval_time: 25m
        expr: *firing
        exp_samples: []
      - eval_time: 55m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="TenureConflictsRepeating"}', value: 1}

  - name: the bridge of one cluster vanishes, and that of another fails over
    interval: 1m
    input_series:
      - {series: 'tenure_ready{job="tenure",instance="a"}', values: 1x60}
      - {series: 'tenure_bridge_active{job="tenure-bridge",instance="a",cluster="eu"}', values: 1x10 stale}
      - {series: 'tenure_bridge_active{job="tenure-bridge",instance="b",cluster="us"}', values: 1x10 stale}
      - {series: 'tenure_bridge_active{job="tenure-bridge",instance="c",cluster="us"}', values: 0x11 1x48}
    promql_expr_test:
      - eval_time: 14m
        expr: *firing
        exp_samples: []
      - eval_time: 50m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="TenureBridgeDown"}', value: 1}

  - name: a bridge never answers
    interval: 1m
    input_series:
      - {series: 'tenure_ready{job="tenure",instance="a"}', values: 1x60}
      - {series: 'up{job="tenure-bridge",instance="a"}', values: 0x60}
    promql_expr_test:
      - eval_time: 6m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="TenureBridgeDown"}', value: 1}

  - name: a bridge cannot list a resource
    interval: 1m
    input_series:
      - {series: 'tenure_ready{job="tenure",instance="a"}', values: 1x60}
      - {series: 'tenure_bridge_active{job="tenure-bridge",instance="a",cluster="eu"}', values: 1x60}
      - {series: 'tenure_bridge_serving{job="tenure-bridge",instance="a",cluster="eu",part="pods"}', values: 0x60}
    promql_expr_test:
      - eval_time: 9m
        expr: *firing
        exp_samples: []
      - eval_time: 11m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="TenureBridgeFailing"}', value: 1}
