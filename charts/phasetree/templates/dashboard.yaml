{{- if .Values.dashboard.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "phasetree.name" . }}-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- merge (include "phasetree.labels" . | fromYaml) .Values.dashboard.labels | toYaml | nindent 4 }}
  annotations: {{ toJson .Values.dashboard.annotations }}
data:
  phasetree.json: {{ .Files.Get "files/phasetree.json" | quote }}
{{- end }}
