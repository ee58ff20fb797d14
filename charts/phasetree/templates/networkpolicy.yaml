{{- if .Values.networkPolicy.enabled }}
{{- $namespaces := dict }}
{{- with include "phasetree.namespaces" . | fromJsonArray }}
{{- $names := append . $.Release.Namespace | uniq }}
{{- $namespaces = dict "matchExpressions" (list (dict "key" "kubernetes.io/metadata.name" "operator" "In" "values" $names)) }}
{{- end }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "phasetree.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "phasetree.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: otlp-grpc}, {port: otlp-http}]
      from: {{ prepend .Values.networkPolicy.senders (dict "namespaceSelector" $namespaces) | toJson }}
    - ports: [{port: readiness}]
      from:
        - podSelector:
            matchLabels:
              {{- include "phasetree.selector" . | nindent 14 }}
    {{- /* A rule with no peers would admit everyone. */}}
    {{- with .Values.networkPolicy.scrapers }}
    - ports: [{port: metrics}, {port: telemetry}]
      from: {{ toJson . }}
    {{- end }}
{{- end }}
