{{- $families := pick .Values.service "ipFamilies" "ipFamilyPolicy" }}
{{- range $key, $value := $families }}{{ if not $value }}{{ $_ := unset $families $key }}{{ end }}{{ end }}
apiVersion: v1
kind: Service
metadata:
  {{- include "phasetree.metadata" . | nindent 2 }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  {{- if ne .Values.service.type "ClusterIP" }}
  # Keeps the sender's address, which tells spans their server.
  externalTrafficPolicy: Local
  {{- end }}
  {{- with $families }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
  selector:
    {{- include "phasetree.selector" . | nindent 4 }}
  # Keeps each sender on one replica, which then sees whole requests.
  sessionAffinity: ClientIP
  sessionAffinityConfig:
    clientIP: {timeoutSeconds: 86400}
  ports:
    - {name: otlp-grpc, port: {{ .Values.ports.otlpGrpc }}, targetPort: otlp-grpc{{ if not .Values.otlp.tlsSecret }}, appProtocol: grpc{{ end }}}
    - {name: otlp-http, port: {{ .Values.ports.otlpHttp }}, targetPort: otlp-http}
---
# Headless, because each replica has its own series and must be scraped itself.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "phasetree.name" . }}-pods
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "phasetree.labels" . | nindent 4 }}
    app.kubernetes.io/component: pods
spec:
  clusterIP: None
  {{- with $families }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
  # A replica that is failing shows as down. PhasetreeReplicaMissing covers one with no address.
  publishNotReadyAddresses: true
  selector:
    {{- include "phasetree.selector" . | nindent 4 }}
  ports:
    {{- if eq .Values.metrics.mode "scrape" }}
    - {name: metrics, port: {{ .Values.ports.metrics }}, targetPort: metrics}
    {{- end }}
    - {name: telemetry, port: {{ .Values.ports.telemetry }}, targetPort: telemetry}
