{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: {{ .Values.serviceMonitor.kind }}
metadata:
  {{- include "phasetree.metadata" . | nindent 2 }}
    {{- with .Values.serviceMonitor.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- $pods := eq .Values.serviceMonitor.kind "PodMonitor" }}
spec:
  selector:
    matchLabels:
      {{- include "phasetree.selector" . | nindent 6 }}
      {{- if not $pods }}
      app.kubernetes.io/component: pods
      {{- end }}
  {{ ternary "podMetricsEndpoints" "endpoints" $pods }}:
    {{- range $port := list "metrics" "telemetry" }}
    - port: {{ $port }}
      interval: {{ $.Values.metrics.intervalSeconds }}s
      # Or each engine's up would land under the gateway's job.
      honorLabels: true
      {{- if or (eq $port "metrics") $.Values.cluster $.Values.serviceMonitor.relabelings }}
      relabelings:
      {{- end }}
        {{- if eq $port "metrics" }}
        # The gateway's pod would pass for the engine's.
        - {action: labeldrop, regex: pod|container}
        {{- end }}
        {{- with $.Values.cluster }}
        - {action: replace, targetLabel: cluster, replacement: {{ quote . }}}
        {{- end }}
        {{- with $.Values.serviceMonitor.relabelings }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      metricRelabelings:
        # OpenShift overrules honorLabels, which these undo.
        {{- range list "job" "instance" }}
        - {action: replace, sourceLabels: [exported_{{ . }}], regex: (.+), targetLabel: {{ . }}}
        {{- end }}
        - {action: labeldrop, regex: exported_(job|instance|cluster)}
        {{- with $.Values.serviceMonitor.metricRelabelings }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    {{- end }}
{{- end }}
