{{/* The parts of the config that take spans through Kafka. */}}

{{- define "phasetree.kafkaReceiver" -}}
{{- $names := include "phasetree.kafkaNames" . | fromYaml -}}
kafka:
  {{- include "phasetree.kafkaClient" .Values.kafka | nindent 2 }}
  traces:
    topics: [{{ $names.topic | quote }}]
  group_id: {{ $names.group | quote }}
  # A replica that is back within the session keeps its partitions, and so finds its notes.
  group_instance_id: ${env:POD_NAME}
  session_timeout: 2m
  heartbeat_interval: 1s
  initial_offset: earliest
  # A record counts as read once it is in our queue. One that can never be
  # read must not block its partition.
  message_marking: {after: true, on_error: false, on_permanent_error: true}
  error_backoff: {enabled: true, initial_interval: 1s, max_interval: 5s, multiplier: 1.5, max_elapsed_time: 0}
{{- end }}

{{- define "phasetree.kafkaProcessor" -}}
phasetree/kafka:
  redact_only: true
  keep_content: {{ dig "processors" "phasetree" dict .Values.extraConfig | default dict | dig "keep_content" false }}
{{- end }}

{{- define "phasetree.kafkaExporter" -}}
kafka:
  {{- include "phasetree.kafkaClient" .Values.kafka | nindent 2 }}
  traces:
    topic: {{ (include "phasetree.kafkaNames" . | fromYaml).topic | quote }}
  # With no setting that gives them a key, records are keyed by their server.
  # The size of a record is left to the broker, which measures it compressed.
  producer: {required_acks: -1, compression: zstd, max_message_bytes: 50000000}
  {{- /* A batch may be one server's, and so one record, which should stay under Kafka's 1 MB. */}}
  {{- include "phasetree.delivery" (list .Values 900000) | nindent 2 }}
{{- end }}

{{- define "phasetree.kafkaPipeline" -}}
traces/kafka:
  receivers: [inference{{ if .Values.dynamo.enabled }}, dynamo{{ end }}]
  processors: [memory_limiter, phasetree/kafka]
  exporters: [kafka]
{{- end }}

{{/* The kafka values. */}}
{{- define "phasetree.kafkaClient" -}}
brokers: {{ toJson .brokers }}
metadata: {refresh_interval: 10s} # All replicas must soon know of a new partition.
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
