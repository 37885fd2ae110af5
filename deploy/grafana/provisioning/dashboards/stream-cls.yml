apiVersion: 1
providers:
  - {name: stream-cls, type: file, options: {path: /etc/grafana/dashboards}}
