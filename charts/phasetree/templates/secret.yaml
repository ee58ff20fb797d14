{{- with include "phasetree.keys" . | fromYaml }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "phasetree.name" $ }}-keys
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "phasetree.labels" $ | nindent 4 }}
data:
  {{- range $name, $value := . }}
  {{ $name }}: {{ b64enc $value | quote }}
  {{- end }}
{{- end }}
