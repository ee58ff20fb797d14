{{/* What the schema cannot say, or cannot say with a remedy. All faults are reported at once. */}}
{{- define "phasetree.checks" -}}
{{- $faults := list -}}
{{- range include "phasetree.faults" . | splitList "\n" }}
{{- with trim . }}{{ $faults = append $faults . }}{{ end }}
{{- end }}
{{- with $faults }}{{ fail (printf "\n- %s" (join "\n- " .)) }}{{ end }}
{{- end }}

{{/* One fault a line. */}}
{{- define "phasetree.faults" }}
{{- $v := .Values }}
{{- if not $v.image }}
image is not set, and none is published: build one with `make image`, push it, and set image to its name
{{- end }}
{{- if not (trim $v.engines.selector) }}
engines.selector is not set: give the label selector of the engines' pods, such as app=vllm
{{- end }}
{{- if and $v.engines.allNamespaces $v.engines.namespaces }}
engines.allNamespaces and engines.namespaces are both set: keep one
{{- end }}
{{- if and (or $v.otlp.tokenSecret $v.otlp.clientCASecret) (not $v.otlp.tlsSecret) }}
otlp.tokenSecret and otlp.clientCASecret need TLS: set otlp.tlsSecret
{{- end }}

{{- include "phasetree.destinationFaults" (list "traces" $v.traces "http://jaeger.tracing:4317") }}
{{- if eq $v.metrics.mode "scrape" }}
{{- range $key := list "endpoint" "headers" "caSecret" "clientCertSecret" "tokenSecret" "basicAuthSecret" "sigv4" }}
{{- if get $v.metrics $key }}
metrics.{{ $key }} has no effect while metrics.mode is scrape: set metrics.mode to remoteWrite or otlp
{{- end }}
{{- end }}
{{- else }}
{{- $example := eq $v.metrics.mode "otlp" | ternary "http://gateway.monitoring:4318" "http://prometheus.monitoring:9090/api/v1/write" }}
{{- include "phasetree.destinationFaults" (list "metrics" $v.metrics $example) }}
{{- if $v.serviceMonitor.enabled }}
serviceMonitor.enabled has nothing to scrape while metrics are pushed: turn it off, or set metrics.mode to scrape
{{- end }}
{{- if and (eq $v.metrics.mode "remoteWrite") (eq $v.metrics.protocol "grpc") }}
metrics.protocol is grpc, but remote write is HTTP: set metrics.protocol to http
{{- end }}
{{- end }}

{{- include "phasetree.kafkaFaults" . }}
{{- if and $v.dynamo.backend (not $v.dynamo.enabled) }}
dynamo.backend has no effect: set dynamo.enabled to true
{{- end }}

{{- if lt (include "phasetree.memoryMiB" . | int) 256 }}
resources.limits.memory is too small for the collector: give it 256Mi or more
{{- end }}
{{- with dig "requests" "memory" "" $v.resources | toString | regexFind `^[0-9.]+[MGT]i?$` }}
{{- if gt (include "phasetree.mib" (list "resources.requests.memory" .) | int) (include "phasetree.memoryMiB" $ | int) }}
resources.requests.memory is above the limit: lower it, or leave it out to request the limit
{{- end }}
{{- end }}
{{- if and (not $v.serviceAccount.create) (not $v.serviceAccount.name) }}
serviceAccount.create is false: set serviceAccount.name to the account that exists
{{- end }}
{{- if and (or $v.ingress.host $v.httpRoute.parentRefs) $v.otlp.clientCASecret }}
otlp.clientCASecret cannot see a sender's certificate behind an Ingress or HTTPRoute: use otlp.tokenSecret, or service.type LoadBalancer
{{- end }}
{{- if lt (include "phasetree.mib" (list "queue.size" $v.queue.size) | int) 512 }}
queue.size is too small to hold a burst: give it 512Mi or more
{{- end }}
{{- if and $v.queue.storageClass (not $v.queue.persistent) }}
queue.storageClass has no effect: set queue.persistent to true
{{- end }}
{{- if ne (values $v.ports | toStrings | uniq | len) (len $v.ports) }}
two of ports are the same: give each its own number
{{- end }}
{{- range $v.extraEnv }}
{{- if eq .name "GOMEMLIMIT" }}
extraEnv sets GOMEMLIMIT, which must agree with the memory limiter: set resources.limits.memory instead
{{- end }}
{{- end }}
{{- range $id, $_ := $v.extraConfig.processors }}
{{- if regexMatch "^(batch|tail_sampling)(/|$)" $id }}
extraConfig has the {{ $id }} processor, which loses acknowledged spans and is not in this collector: the queue already batches, and sampling belongs in a collector after this one
{{- end }}
{{- end }}
{{- end }}

{{/* (list KEY VALUES EXAMPLE) */}}
{{- define "phasetree.destinationFaults" }}
{{- $key := index . 0 }}
{{- $to := index . 1 }}
{{- if not (regexMatch `^https?://[^/\s]+(/\S*)?$` $to.endpoint) }}
{{ $key }}.endpoint is {{ $to.endpoint | quote }}: give a URL with http:// for plain text or https:// for TLS, such as {{ index . 2 }}
{{- else }}
{{- if and (hasPrefix "http://" $to.endpoint) (or $to.tokenSecret $to.basicAuthSecret $to.caSecret $to.clientCertSecret) }}
{{ $key }}.endpoint is plain text, but a token, password or certificate is set: use an https:// endpoint
{{- end }}
{{- if gt (list $to.tokenSecret $to.basicAuthSecret $to.sigv4 | compact | len) 1 }}
{{ $key }} has several of tokenSecret, basicAuthSecret and sigv4: keep one
{{- end }}
{{- if and $to.sigv4 (eq $to.protocol "grpc") }}
{{ $key }}.sigv4 signs only HTTP: set {{ $key }}.protocol to http
{{- end }}
{{- if eq $to.protocol "grpc" }}
{{- if regexMatch `^https?://[^/]+(:4318/?$|/.)` $to.endpoint }}
{{ $key }}.endpoint has a path or OTLP/HTTP's port, but the protocol is grpc: set {{ $key }}.protocol to http, or give the gRPC address
{{- else if not (regexMatch `:[0-9]+/?$` $to.endpoint) }}
{{ $key }}.endpoint has no port, which gRPC needs: add one, such as :4317 or :443
{{- end }}
{{- else if regexMatch `:4317(/|$)` $to.endpoint }}
{{ $key }}.endpoint has OTLP/gRPC's port, but the protocol is http: set {{ $key }}.protocol to grpc, or use port 4318
{{- end }}
{{- end }}
{{- end }}
