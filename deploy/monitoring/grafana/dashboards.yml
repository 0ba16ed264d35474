apiVersion: 1
providers:
  - name: motserve
    type: file
    options: {path: /etc/grafana/dashboards}
