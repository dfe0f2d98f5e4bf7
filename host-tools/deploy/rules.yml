# A reading may come both from a scrape and from remote write, and a node may move to another
# collector, so each rule aggregates away `job` and `instance`.
groups:
  - name: emberwire-nodes
    rules:
      - alert: EmberwireNodeSilent
        expr: time() - max by (node) (emberwire_node_last_seen_timestamp_seconds) > 300
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.node }} has been silent for {{ $value | humanizeDuration }}"

      - alert: EmberwireDeviceUnhealthy
        expr: min by (node, hw_id, hw_type) (hw_status{hw_state="ok"}) == 0
        labels: { severity: critical }
        annotations:
          summary: "The {{ $labels.hw_type }} of {{ $labels.hw_id }} on {{ $labels.node }} is unhealthy"

      - alert: EmberwireWrongOutput
        expr: min by (node, model) (emberwire_inference_output_ok) == 0
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.model }} on {{ $labels.node }} gives a wrong output"

      - alert: EmberwireDeviceHot
        expr: max by (node, hw_id) (hw_temperature_celsius) > 90
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.hw_id }} on {{ $labels.node }} is at {{ $value }} °C"

      # The alert stands for two minutes after the device's return, so a short loss pages too.
      - alert: EmberwireDeviceLost
        expr: max by (node, hw_id) (emberwire_alert_active{job!="", alert="lost"}) == 1
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.node }} has lost {{ $labels.hw_id }}, at least for a moment"

      # A reading that is absent has no series, so the rules above cannot fire for it.
      - alert: EmberwireNodeBlind
        expr: >
          max by (node, hw_id, alert)
          (emberwire_alert_active{job!="", alert=~"blind|quiet/.*|worker/.*"}) == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.node }} cannot see all its hardware: {{ $labels.alert }} {{ $labels.hw_id }}"

      - alert: EmberwireNodeUnknown
        expr: max by (node) (emberwire_node_state{state="unknown"}) == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.node }} is heard, but does not say whether it is well"

      - alert: EmberwireDiskUnwritable
        expr: max by (node, alert) (emberwire_alert_active{job!="", alert=~"disk_full|read_only"}) == 1
        labels: { severity: critical }
        annotations:
          summary: "A file system of {{ $labels.node }} takes no more data: {{ $labels.alert }}"

      - alert: EmberwireNodeAlert
        expr: >
          max by (node, hw_id, alert)
          (emberwire_alert_active{job!="", alert!~"lost|disk_full|read_only|blind|quiet/.*|worker/.*"}) == 1
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.node }} has raised {{ $labels.alert }}"

      # The rules about tables take the scrape alone, where a row stands until it is withdrawn.
      - alert: EmberwireDiskFilling
        expr: >
          max by (node, mountpoint)
          (system_filesystem_utilization_ratio{job!=""} > 0.85
          or system_filesystem_inode_utilization_ratio{job!=""} > 0.85)
          unless on (node, mountpoint) system_filesystem_read_only{job!=""} == 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.mountpoint }} on {{ $labels.node }} is {{ $value | humanizePercentage }} full"

      - alert: EmberwireEmmcWorn
        expr: max by (node, hw_id) (hw_emmc_wear_ratio{job!=""} >= 0.9 or hw_emmc_end_of_life{job!=""} >= 2)
        labels: { severity: warning }
        annotations:
          summary: "The eMMC {{ $labels.hw_id }} of {{ $labels.node }} is near the end of its life"

      # A series starts at its first fault, so one that has just appeared counts too.
      - alert: EmberwireHardwareFault
        expr: >
          max by (node, hw_id, kind)
          (increase(hw_faults_total{job!="", blame!="application"}[30m]) > 0
          or (hw_faults_total{job!="", blame!="application"}
          unless max_over_time(hw_faults_total{job!=""}[1d] offset 30m)))
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.hw_id }} on {{ $labels.node }} has had a fault that is not an application's: {{ $labels.kind }}"

      - alert: EmberwireOutOfMemory
        expr: max by (node) (increase(system_oom_kills_total[15m])) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.node }} has killed a process for lack of memory"

      - alert: EmberwireMemoryPressure
        expr: max by (node) (system_pressure_ratio{resource="memory"}) > 0.2
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Tasks on {{ $labels.node }} wait for memory {{ $value | humanizePercentage }} of the time"

      - alert: EmberwireUncleanReboot
        expr: max by (node, reason) (system_boot_time_seconds{job!="", reason!~"clean|unknown"}) > time() - 3600
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.node }} has rebooted within the last hour: {{ $labels.reason }}"

      - alert: EmberwireNetworkErrors
        expr: >
          max by (node, interface) (increase(system_network_receive_errors_total{job!=""}[30m])
          + increase(system_network_send_errors_total{job!=""}[30m])) > 100
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.interface }} on {{ $labels.node }} has had over 100 errors in half an hour"

      - alert: EmberwireWorkerFailing
        expr: sum by (node) (increase(emberwire_worker_failures_total[15m])) > 2
        labels: { severity: warning }
        annotations:
          summary: "A driver or a model on {{ $labels.node }} keeps crashing or hanging"

      - alert: EmberwireRecordsLost
        expr: >
          sum by (node) (rate(emberwire_lost_records_total[15m]))
          > 0.05 * sum by (node) (rate(emberwire_records_total[15m]))
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.node }} loses more than 5% of its records"

  - name: emberwire-collectors
    rules:
      - alert: EmberwireCollectorDown
        expr: up{job="emberwire"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "The collector at {{ $labels.instance }} cannot be scraped"

      - alert: EmberwireStoreFailing
        expr: emberwire_store_ok == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "The collector at {{ $labels.instance }} cannot write to its store"

      - alert: EmberwireRemoteWriteStalled
        expr: >
          rate(emberwire_remote_write_retries_total[5m]) > 0
          and rate(emberwire_remote_write_samples_total[5m]) == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The collector at {{ $labels.instance }} cannot write, and keeps the data in its store"

      # A series starts at its first skip, so one that has just appeared counts too.
      - alert: EmberwireRemoteWriteSkipping
        expr: >
          increase(emberwire_remote_write_skipped_records_total[15m]) > 0
          or (emberwire_remote_write_skipped_records_total
          unless emberwire_remote_write_skipped_records_total offset 15m)
        labels: { severity: warning }
        annotations:
          summary: "Remote write skips records of {{ $labels.node }}: {{ $labels.reason }}"
