# Sample alert rules. They expect the scrape job to be named "epochline". docs/monitoring.md lists the metrics.
groups:
  - name: epochline
    rules:
      - alert: EpochlineDown
        expr: up{job="epochline"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer. Read its log, and start it again."

      - alert: EpochlineNotReady
        expr: epochline_ready == 0 unless on (job, instance) epochline_phase{phase="arbiter"} == 1
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} takes no clients. /readyz says what it waits for."

      - alert: EpochlineNodeMissing
        expr: count without (state) (epochline_cluster_node_info{state=~"unreachable|catching up"})
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} misses node {{ $labels.node }}. Start it again, and stop no other until it is back."

      - alert: EpochlineEpochsStalled
        expr: changes(epochline_open_gci[2m]) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} closes no epochs, so nothing is replicated. Check its disk."

      - alert: EpochlineReplicaStopped
        expr: epochline_replica_running == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The {{ $labels.thread }} of {{ $labels.instance }} has stopped. `epochline status` gives the cause and the next step."

      - alert: EpochlineLinkDown
        expr: epochline_replica_link_up == 0 and on (job, instance) epochline_replica_running{thread="receiver"} == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} hears nothing from its source. Check the source and the network."

      - alert: EpochlineReplicaLags
        expr: epochline_replica_lag_seconds > 30
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is over 30 s behind its source. See `epochline status --watch`."

      - alert: EpochlineDiskFull
        expr: epochline_disk_full == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} refuses writes. Free space, as with PURGE BINARY LOGS."

      - alert: EpochlineMemoryNearlyFull
        expr: epochline_data_bytes / epochline_data_limit_bytes > 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has used {{ $value | humanizePercentage }} of --data-memory. Raise it, or delete rows."

      - alert: EpochlineBuffersFilling
        expr: >
          epochline_buffered_bytes / epochline_buffered_limit_bytes > 0.8
          or epochline_buffered_epochs / epochline_buffered_epochs_limit > 0.8
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "The binlog of {{ $labels.instance }} does not keep up, and commits will wait. Check its disk."

      - alert: EpochlineConflicts
        expr: >
          increase(epochline_conflicts_recorded_total[10m]) > 0
          or sum without (function) (increase(epochline_conflicts_total[10m])) > 0
        labels: {severity: info}
        annotations:
          summary: "Writes have lost conflicts on {{ $labels.instance }}. See epochline.conflicts and the exceptions tables."
