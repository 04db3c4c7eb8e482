# promtool test rules tools/prometheus/alerts.test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - name: a process that is gone or never gets ready, but not an arbiter
    interval: 1m
    input_series:
      - {series: 'up{job="epochline", instance="gone"}', values: 1 0x20}
      - {series: 'epochline_ready{job="epochline", instance="slow"}', values: 0x20}
      - {series: 'epochline_ready{job="epochline", instance="arbiter"}', values: 0x20}
      - {series: 'epochline_phase{job="epochline", instance="arbiter", phase="arbiter"}', values: 1x20}
    promql_expr_test:
      - expr: &firing count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 1m
        exp_samples: []
      - expr: *firing
        eval_time: 11m
        exp_samples:
          - {labels: '{alertname="EpochlineDown", instance="gone"}', value: 1}
          - {labels: '{alertname="EpochlineNotReady", instance="slow"}', value: 1}

  - name: a silent link, a source never reached and a stopped receiver, but not an idle link
    interval: 1m
    input_series:
      - {series: 'epochline_replica_link_up{job="epochline", instance="silent"}', values: 1 0x10}
      - {series: 'epochline_replica_running{job="epochline", instance="silent", thread="receiver"}', values: 1x10}
      - {series: 'epochline_replica_lag_seconds{job="epochline", instance="silent"}', values: 0.2+60x10}
      - {series: 'epochline_replica_lag_seconds{job="epochline", instance="unreached"}', values: Inf Inf Inf Inf Inf}
      - {series: 'epochline_replica_link_up{job="epochline", instance="stopped"}', values: 0x10}
      - {series: 'epochline_replica_running{job="epochline", instance="stopped", thread="receiver"}', values: 0x10}
      - {series: 'epochline_replica_link_up{job="epochline", instance="idle"}', values: 1x10}
      - {series: 'epochline_replica_running{job="epochline", instance="idle", thread="receiver"}', values: 1x10}
      - {series: 'epochline_replica_lag_seconds{job="epochline", instance="idle"}', values: 0.5+0x10}
    promql_expr_test:
      - expr: *firing
        eval_time: 4m
        exp_samples:
          - {labels: '{alertname="EpochlineLinkDown", instance="silent"}', value: 1}
          - {labels: '{alertname="EpochlineReplicaLags", instance="silent"}', value: 1}
          - {labels: '{alertname="EpochlineReplicaLags", instance="unreached"}', value: 1}
          - {labels: '{alertname="EpochlineReplicaStopped", instance="stopped"}', value: 1}

  - name: running out of disk, memory and buffers
    interval: 1m
    input_series:
      - {series: 'epochline_disk_full{job="epochline", instance="a"}', values: 0 1x10}
      - {series: 'epochline_data_bytes{job="epochline", instance="a"}', values: 95x10}
      - {series: 'epochline_data_limit_bytes{job="epochline", instance="a"}', values: 100x10}
      - {series: 'epochline_data_bytes{job="epochline", instance="b"}', values: 50x10}
      - {series: 'epochline_data_limit_bytes{job="epochline", instance="b"}', values: 100x10}
      - {series: 'epochline_buffered_epochs{job="epochline", instance="a"}', values: 90x10}
      - {series: 'epochline_buffered_epochs_limit{job="epochline", instance="a"}', values: 100x10}
      - {series: 'epochline_open_gci{job="epochline", instance="a"}', values: 7x10}
      - {series: 'epochline_open_gci{job="epochline", instance="b"}', values: 7+30x10}
    promql_expr_test:
      - expr: *firing
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="EpochlineDiskFull", instance="a"}', value: 1}
          - {labels: '{alertname="EpochlineMemoryNearlyFull", instance="a"}', value: 1}
          - {labels: '{alertname="EpochlineBuffersFilling", instance="a"}', value: 1}
          - {labels: '{alertname="EpochlineEpochsStalled", instance="a"}', value: 1}

  - name: new conflicts, but not old ones
    interval: 1m
    input_series:
      - {series: 'epochline_conflicts_recorded_total{job="epochline", instance="a"}', values: 0 0 3x5}
      - {series: 'epochline_conflicts_total{job="epochline", instance="b", function="max"}', values: 0 0 3x5}
      - {series: 'epochline_conflicts_recorded_total{job="epochline", instance="c"}', values: 9x7}
    promql_expr_test:
      - expr: *firing
        eval_time: 4m
        exp_samples:
          - {labels: '{alertname="EpochlineConflicts", instance="a"}', value: 1}
          - {labels: '{alertname="EpochlineConflicts", instance="b"}', value: 1}

  - name: a node that stays away
    interval: 1m
    input_series:
      - {series: 'epochline_cluster_node_info{job="epochline", instance="a", node="2", state="unreachable"}', values: 1x10}
      - {series: 'epochline_cluster_node_info{job="epochline", instance="b", node="2", state="member"}', values: 1x10}
    promql_expr_test:
      - expr: *firing
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="EpochlineNodeMissing", instance="a"}', value: 1}
