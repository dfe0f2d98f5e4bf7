# Prometheus for `emberwire collect --metrics 127.0.0.1:9464`.
# For --remote-write, start Prometheus with --web.enable-remote-write-receiver.

global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - rules.yml

storage:
  tsdb:
    # Lets a backlog fill its gap. Make it as long as the longest outage that spools can bridge.
    out_of_order_time_window: 7d

scrape_configs:
  - job_name: emberwire
    static_configs:
      # One for each collector.
      - targets: ["127.0.0.1:9464"]
