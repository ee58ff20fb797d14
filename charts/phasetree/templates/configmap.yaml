{{- include "phasetree.checks" . -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "phasetree.metadata" . | nindent 2 }}
data:
  config.yaml: |
    {{- include "phasetree.config" . | nindent 4 }}
  {{- with .Values.extraConfig }}
  extra.yaml: |
    {{- toYaml . | nindent 4 }}
  {{- end }}
