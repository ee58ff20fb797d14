{{/* The parts of the config that take spans through Kafka. */}}

{{- define "phasetree.kafkaReceiver" -}}
kafka:
  {{- include "phasetree.kafkaClient" .Values.kafka | nindent 2 }}
  traces:
    topics: [{{ (include "phasetree.kafkaNames" . | fromYaml).topic | quote }}]
  group_id: {{ (include "phasetree.kafkaNames" . | fromYaml).group | quote }}
  initial_offset: earliest
  # A record counts as read once it is in our queue. One that can never be
  # read must not block its partition.
  message_marking: {after: true, on_error: false, on_permanent_error: true}
  error_backoff: {enabled: true, initial_interval: 1s, max_interval: 10s, multiplier: 1.5, max_elapsed_time: 0}
{{- end }}

{{- define "phasetree.kafkaProcessor" -}}
{{- $settings := dig "processors" "phasetree" dict .Values.extraConfig | default dict | deepCopy }}
# Before Kafka: takes out users' text, and gives vLLM its phases, since the
# transfer estimate needs all of a server's requests and Kafka spreads them.
phasetree/kafka:
  {{- $later := list }}
  {{- range .Files.Get "files/engines.json" | fromJsonArray }}{{ if .wholeTrace }}{{ $later = append $later .name }}{{ end }}{{ end }}
  {{- concat (sortAlpha $later) ($settings.skip_engines | default list) | uniq | set $settings "skip_engines" | toYaml | nindent 2 }}
{{- end }}

{{- define "phasetree.kafkaExporter" -}}
kafka:
  {{- include "phasetree.kafkaClient" .Values.kafka | nindent 2 }}
  traces:
    topic: {{ (include "phasetree.kafkaNames" . | fromYaml).topic | quote }}
  partition_traces_by_id: true
  # The size of a record is left to the broker, which measures it compressed.
  producer: {required_acks: -1, compression: zstd, max_message_bytes: 50000000}
  {{- /* A batch may be one trace, and so one record, which should stay under Kafka's 1 MB. */}}
  {{- include "phasetree.delivery" (list .Values 900000) | nindent 2 }}
{{- end }}

{{- define "phasetree.kafkaPipeline" -}}
traces/kafka:
  # A Dynamo record meets its span here, since the two have different trace ids.
  receivers: [inference{{ if .Values.dynamo.enabled }}, dynamo{{ end }}]
  processors: [memory_limiter, phasetree/kafka]
  exporters: [kafka]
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

{{- define "phasetree.kafkaFaults" }}
{{- $v := .Values }}
{{- if and (not $v.kafka.brokers) (or $v.kafka.tls $v.kafka.saslSecret) }}
kafka has settings but no brokers: set kafka.brokers
{{- end }}
{{- if and (not $v.kafka.tls) (or $v.kafka.caSecret $v.kafka.clientCertSecret) }}
kafka.caSecret and kafka.clientCertSecret need TLS: set kafka.tls to true
{{- end }}
{{- if and $v.kafka.saslSecret (eq $v.kafka.saslMechanism "PLAIN") (not $v.kafka.tls) }}
kafka.saslMechanism PLAIN would send the password in plain text: set kafka.tls to true, or use SCRAM-SHA-512
{{- end }}
{{- end }}
