apiVersion: 1
providers:
  - {name: fumehood, type: file, options: {path: /etc/grafana/provisioning/dashboards}}
