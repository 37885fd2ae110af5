global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: stream-cls
    dns_sd_configs: # Compose gives the service's name one address for each replica.
      - {names: [worker], type: A, port: 9640}
