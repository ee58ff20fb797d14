{{/* At most 52 characters, or the StatefulSet cannot label its pods. It always holds "phasetree", which an alert looks for in the job. */}}
{{- define "phasetree.name" -}}
{{- if and (contains "phasetree" .Release.Name) (le (len .Release.Name) 52) -}}
{{ .Release.Name }}
{{- else -}}
{{ .Release.Name | trunc 42 | trimSuffix "-" }}-phasetree
{{- end -}}
{{- end }}

{{- define "phasetree.selector" -}}
app.kubernetes.io/name: phasetree
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "phasetree.labels" -}}
{{ include "phasetree.selector" . }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ .Chart.Name }}-{{ .Chart.Version | replace "+" "_" }}
{{- end }}

{{- define "phasetree.metadata" -}}
name: {{ include "phasetree.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "phasetree.labels" . | nindent 2 }}
{{- end }}

{{/* The namespaces to watch, as JSON. None means all. */}}
{{- define "phasetree.namespaces" -}}
{{- if .Values.engines.allNamespaces -}}
[]
{{- else -}}
{{ .Values.engines.namespaces | default (list .Release.Namespace) | toJson }}
{{- end -}}
{{- end }}

{{/* (list KEY QUANTITY) in whole MiB. */}}
{{- define "phasetree.mib" -}}
{{- $text := last . | toString -}}
{{- if not (regexMatch `^[0-9]+(\.[0-9]+)?[MGT]i?$` $text) -}}
{{- fail (printf "%s is %q: give a size such as 512Mi or 2Gi" (first .) $text) -}}
{{- end -}}
{{- $bytes := dict "M" 1e6 "G" 1e9 "T" 1e12 "Mi" 1048576 "Gi" 1073741824 "Ti" 1099511627776 -}}
{{- divf (mulf (regexFind `^[0-9.]+` $text) (get $bytes (regexFind `[MGT]i?$` $text))) 1048576 | int64 -}}
{{- end }}

{{- define "phasetree.memoryMiB" -}}
{{ include "phasetree.mib" (list "resources.limits.memory" (dig "limits" "memory" "" (.Values.resources | default dict))) }}
{{- end }}

{{/* The Secrets to mount, by their folder under /var/run/phasetree. */}}
{{- define "phasetree.secrets" -}}
{{- $folders := dict "tlsSecret" "cert" "clientCertSecret" "cert" "caSecret" "ca" "clientCASecret" "ca" "tokenSecret" "token" -}}
{{- range $section := list "engines" "otlp" "traces" "metrics" "kafka" }}
{{- range $key, $folder := $folders }}
{{- with get (get $.Values $section) $key }}
{{ $section }}-{{ $folder }}: {{ . | quote }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
