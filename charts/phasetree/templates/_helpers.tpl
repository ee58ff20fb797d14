{{/* At most 52 characters, or the StatefulSet cannot label its pods. */}}
{{- define "phasetree.name" -}}
{{- $chart := .Values.nameOverride | default "phasetree" -}}
{{- if .Values.fullnameOverride -}}
{{ .Values.fullnameOverride }}
{{- else if and (contains $chart .Release.Name) (le (len .Release.Name) 52) -}}
{{ .Release.Name }}
{{- else -}}
{{ .Release.Name | trunc (sub 51 (len $chart) | int) | trimSuffix "-" }}-{{ $chart }}
{{- end -}}
{{- end }}

{{- define "phasetree.account" -}}
{{ .Values.serviceAccount.name | default (include "phasetree.name" .) }}
{{- end }}

{{/* Not empty if a replica with too many senders is to let them move. Kafka shares out the work by itself. */}}
{{- define "phasetree.spreads" -}}
{{ if and .Values.service.spread (gt (int .Values.replicas) 1) (not .Values.kafka.brokers) }}true{{ end }}
{{- end }}

{{- define "phasetree.selector" -}}
app.kubernetes.io/name: {{ .Values.nameOverride | default "phasetree" | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "phasetree.labels" -}}
{{ include "phasetree.selector" . }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ .Chart.Name }}-{{ .Chart.Version | replace "+" "_" }}
{{- with omit .Values.commonLabels "app.kubernetes.io/name" "app.kubernetes.io/instance" "app.kubernetes.io/component" }}
{{ toYaml . }}
{{- end }}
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

{{/*
The topic and the group, as YAML. Two releases that shared either would send each
other's spans. An installed release keeps its own, since records may wait there.
*/}}
{{- define "phasetree.kafkaNames" -}}
{{- $name := include "phasetree.name" . }}
{{- $own := printf "%s.%s" .Release.Namespace $name }}
{{- $installed := lookup "v1" "ConfigMap" .Release.Namespace $name | dig "data" "config.yaml" "" | fromYaml | dig "receivers" "kafka" dict }}
topic: {{ .Values.kafka.topic | default (dig "traces" "topics" (list $own) $installed | first) | quote }}
group: {{ .Values.kafka.group | default $installed.group_id | default $own | quote }}
{{- end }}
