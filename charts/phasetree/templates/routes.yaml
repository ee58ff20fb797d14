{{- with .Values.ingress.host }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "phasetree.metadata" $ | nindent 2 }}
  annotations: {{ toJson $.Values.ingress.annotations }}
spec:
  {{- with $.Values.ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- if $.Values.ingress.tlsSecret }}
  tls: [{hosts: [{{ quote . }}], secretName: {{ quote $.Values.ingress.tlsSecret }}}]
  {{- end }}
  rules:
    - host: {{ quote . }}
      http:
        paths:
          - path: /v1
            pathType: Prefix
            backend:
              service: {name: {{ include "phasetree.name" $ }}, port: {name: otlp-http}}
{{- end }}
{{- with .Values.httpRoute.parentRefs }}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  {{- include "phasetree.metadata" $ | nindent 2 }}
spec:
  parentRefs: {{ toJson . }}
  hostnames: {{ toJson $.Values.httpRoute.hostnames }}
  rules:
    - matches: [{path: {type: PathPrefix, value: /v1}}]
      backendRefs: [{name: {{ include "phasetree.name" $ }}, port: {{ $.Values.ports.otlpHttp }}}]
{{- end }}
