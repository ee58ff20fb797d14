apiVersion: 1
providers:
  - name: phasetree
    type: file
    options: {path: /etc/grafana/dashboards}
