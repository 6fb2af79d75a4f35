global:
  scrape_interval: 2s
rule_files: [alerts.yaml]
scrape_configs:
  - job_name: nodes
    static_configs:
      - {targets: ["node-exporter:9100"], labels: {node: this-machine}}
      - {targets: ["nodes:9101"], labels: {node: idle}}
      - {targets: ["nodes:9102"], labels: {node: light}}
      - {targets: ["nodes:9103"], labels: {node: busy}}
      - {targets: ["nodes:9104"], labels: {node: hot}}
  - job_name: plimsoll
    static_configs:
      - targets: ["collector:7401", "aggregator:7401", "annotator:7401", "scheduler:7401"]
