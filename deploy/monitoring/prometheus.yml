# The Prometheus of docker-compose.yml.
global:
  scrape_interval: 10s
  evaluation_interval: 10s
rule_files: [rules.yml]
scrape_configs:
  - job_name: motserve
    dns_sd_configs:
      - {names: [replicas], type: A, port: 9464, refresh_interval: 10s}
  - job_name: motserve-watcher # It has no target while no watcher runs.
    authorization: {credentials_file: /run/secrets/page-token}
    dns_sd_configs:
      - {names: [watcher], type: A, port: 9465, refresh_interval: 10s}
