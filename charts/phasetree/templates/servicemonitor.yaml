{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "phasetree.metadata" . | nindent 2 }}
    {{- with .Values.serviceMonitor.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "phasetree.selector" . | nindent 6 }}
      app.kubernetes.io/component: pods
  endpoints:
    - port: metrics
      interval: {{ .Values.metrics.intervalSeconds }}s
      # Or each engine's up would land under the gateway's job.
      honorLabels: true
    - port: telemetry
      interval: {{ .Values.metrics.intervalSeconds }}s
{{- end }}
