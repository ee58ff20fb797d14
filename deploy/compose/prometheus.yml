global:
  scrape_interval: 15s

rule_files: [alerts.yaml]

scrape_configs:
  - job_name: phasetree
    # Or each engine's up would land under this job.
    honor_labels: true
    static_configs:
      - targets: ["collector:8889", "collector:8888"]
