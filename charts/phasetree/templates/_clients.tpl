{{/* Parts of the config that several clients share. SECTION is a top-level key of the values. */}}

{{/* SECTION. Reloaded, so that a renewed certificate needs no restart. */}}
{{- define "phasetree.certificate" -}}
cert_file: /var/run/phasetree/{{ . }}-cert/tls.crt
key_file: /var/run/phasetree/{{ . }}-cert/tls.key
reload_interval: 10m
{{- end }}

{{/* (list SECTION VALUES) */}}
{{- define "phasetree.credentials" -}}
{{- $section := first . }}
{{- $to := last . }}
{{- if or $to.caSecret $to.clientCertSecret }}
tls:
  {{- if $to.caSecret }}
  ca_file: /var/run/phasetree/{{ $section }}-ca/ca.crt
  {{- end }}
  {{- if $to.clientCertSecret }}
  {{- include "phasetree.certificate" $section | nindent 2 }}
  {{- end }}
{{- else if $to.tls }}
tls: {insecure: false}
{{- end }}
{{- if $to.tokenSecret }}
auth: {authenticator: bearertokenauth/{{ $section }}}
{{- end }}
{{- end }}

{{/* (list SECTION VALUES ENDPOINT) */}}
{{- define "phasetree.client" -}}
{{- $to := index . 1 -}}
endpoint: {{ index . 2 | quote }}
{{- if hasPrefix "http://" $to.endpoint }}
tls: {insecure: true}
{{- end }}
{{- with $to.headers }}
headers: {{ toJson . }}
{{- end }}
{{- include "phasetree.credentials" (initial .) }}
{{- end }}

{{/* (list SECTION VALUES). The exporter adds /v1/SECTION itself. */}}
{{- define "phasetree.otlpClient" -}}
{{ include "phasetree.client" (append . ((last .).endpoint | trimSuffix "/" | trimSuffix (print "/v1/" (first .)))) }}
{{- end }}

{{/* The kafka values. */}}
{{- define "phasetree.kafkaClient" -}}
brokers: {{ toJson .brokers }}
{{- include "phasetree.credentials" (list "kafka" .) }}
{{- if .saslSecret }}
auth:
  sasl:
    mechanism: {{ .saslMechanism }}
    username: ${env:KAFKA_USERNAME}
    password: ${env:KAFKA_PASSWORD}
{{- end }}
{{- end }}

{{/*
(list VALUES BATCH_BYTES): retry for ever from a queue on disk. The queues
share 30% of the volume, since small batches take up to three times their size on disk.
*/}}
{{- define "phasetree.delivery" -}}
{{- $v := first . -}}
{{- $queues := add 1 (empty $v.kafka.brokers | ternary 0 1) (eq $v.metrics.mode "otlp" | ternary 1 0) -}}
retry_on_failure: {max_elapsed_time: 0}
sending_queue:
  storage: file_storage
  sizer: bytes
  queue_size: {{ div (mul (include "phasetree.mib" (list "queue.size" $v.queue.size)) 1048576 30) (mul 100 $queues) }}
  batch: {sizer: bytes, flush_timeout: 200ms, min_size: 500000, max_size: {{ last . }}}
{{- end }}
