# Inside Istio, whose proxies ignore the Service's affinity and hide the sender's address.
# Each engine must name its pod, as Helm's notes show.
image: registry.example.com/phasetree:0.1.0-dev
engines:
  selector: app=vllm
traces:
  endpoint: http://jaeger.tracing:4317
service:
  spread: false # the hash below does it
extraManifests:
  - apiVersion: networking.istio.io/v1
    kind: DestinationRule
    metadata:
      name: '{{ include "phasetree.name" . }}'
    spec:
      host: '{{ include "phasetree.name" . }}.{{ .Release.Namespace }}.svc.cluster.local'
      trafficPolicy:
        loadBalancer:
          consistentHash: {useSourceIp: true}
