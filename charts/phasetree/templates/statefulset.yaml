{{- $secrets := include "phasetree.secrets" . | fromYaml -}}
{{- $security := deepCopy .Values.podSecurityContext -}}
{{- /* OpenShift gives each namespace its own ids, and refuses the image's. */ -}}
{{- if .Capabilities.APIVersions.Has "security.openshift.io/v1" -}}
{{- range list "runAsUser" "runAsGroup" "fsGroup" }}{{ if eq (get $security . | int) 65532 }}{{ $_ := unset $security . }}{{ end }}{{ end -}}
{{- end -}}
# A StatefulSet, because each replica needs its number, for its share of the
# targets, and its own queue.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "phasetree.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  serviceName: {{ include "phasetree.name" . }}-pods
  podManagementPolicy: Parallel
  persistentVolumeClaimRetentionPolicy:
    whenScaled: Retain
    whenDeleted: {{ .Values.queue.keepAfterUninstall | ternary "Retain" "Delete" }}
  selector:
    matchLabels:
      {{- include "phasetree.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "phasetree.selector" . | fromYaml) .Values.podLabels .Values.commonLabels | toYaml | nindent 8 }}
      annotations:
        checksum/config: {{ print (include "phasetree.config" .) (toYaml .Values.extraConfig) (include "phasetree.keys" .) | sha256sum }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: {{ include "phasetree.account" . }}
      terminationGracePeriodSeconds: {{ .Values.terminationGracePeriodSeconds }}
      enableServiceLinks: false
      {{- range $key := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $key }}
      {{- dict $key . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      topologySpreadConstraints:
        {{- range .Values.spreadAcross }}
        - maxSkew: 1
          topologyKey: {{ quote . }}
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "phasetree.selector" $ | nindent 14 }}
        {{- end }}
      securityContext:
        {{- toYaml $security | nindent 8 }}
      containers:
        - name: collector
          image: {{ .Values.image | quote }}
          imagePullPolicy: {{ .Values.imagePullPolicy }}
          args:
            - --config=/etc/phasetree/config.yaml
            {{- if .Values.extraConfig }}
            - --config=/etc/phasetree/extra.yaml
            {{- end }}
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            - name: POD_INDEX
              valueFrom:
                fieldRef: {fieldPath: "metadata.labels['apps.kubernetes.io/pod-index']"}
            - name: GOMEMLIMIT
              value: {{ div (mul (include "phasetree.memoryMiB" .) 70) 100 }}MiB
            {{- $named := list }}
            {{- range .Values.extraEnv }}{{ $named = append $named .name }}{{ end }}
            {{- if not (has "GOGC" $named) }}
            - name: GOGC
              value: "400"
            {{- end }}
            {{- with .Values.kafka.saslSecret }}
            - name: KAFKA_USERNAME
              valueFrom:
                secretKeyRef: {name: {{ quote . }}, key: username}
            - name: KAFKA_PASSWORD
              valueFrom:
                secretKeyRef: {name: {{ quote . }}, key: password}
            {{- end }}
            {{- range $section := list "traces" "metrics" }}
            {{- with $secret := (get $.Values $section).basicAuthSecret }}
            {{- range list "username" "password" }}
            - name: {{ upper $section }}_{{ upper . }}
              valueFrom:
                secretKeyRef: {name: {{ quote $secret }}, key: {{ . }}}
            {{- end }}
            {{- end }}
            {{- end }}
            {{- range $name, $_ := include "phasetree.keys" . | fromYaml }}
            - name: {{ $name }}
              valueFrom:
                secretKeyRef: {name: {{ include "phasetree.name" $ }}-keys, key: {{ $name }}}
            {{- end }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- with .Values.extraEnvFrom }}
          envFrom: {{ toJson . }}
          {{- end }}
          ports:
            - {name: otlp-grpc, containerPort: {{ .Values.ports.otlpGrpc }}}
            - {name: otlp-http, containerPort: {{ .Values.ports.otlpHttp }}}
            {{- if eq .Values.metrics.mode "scrape" }}
            - {name: metrics, containerPort: {{ .Values.ports.metrics }}}
            {{- end }}
            - {name: telemetry, containerPort: {{ .Values.ports.telemetry }}}
            - {name: health, containerPort: {{ .Values.ports.health }}}
            {{- $probes := dict }}
            {{- $health := dict "httpGet" (dict "path" "/" "port" "health") "timeoutSeconds" 5 }}
            {{- /* Opening a full queue can take minutes. */}}
            {{- $_ := set $probes "startup" (merge (dict "periodSeconds" 2 "failureThreshold" 150) (deepCopy $health)) }}
            {{- $_ = set $probes "liveness" (merge (dict "failureThreshold" 6) (deepCopy $health)) }}
            {{- $_ = set $probes "readiness" (merge (dict "periodSeconds" 2 "failureThreshold" 3) (deepCopy $health)) }}
            {{- if include "phasetree.spreads" . }}
            - {name: readiness, containerPort: {{ .Values.ports.readiness }}}
            {{- $_ = set $probes.readiness.httpGet "port" "readiness" }}
            {{- end }}
          {{- range $name, $probe := mergeOverwrite $probes .Values.probes }}
          {{ $name }}Probe: {{ toJson $probe }}
          {{- end }}
          lifecycle:
            # Keeps listening until every node has stopped sending here.
            preStop:
              sleep: {seconds: 5}
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            {{- toYaml .Values.securityContext | nindent 12 }}
          volumeMounts:
            - {name: config, mountPath: /etc/phasetree, readOnly: true}
            - {name: queue, mountPath: /var/lib/phasetree}
            {{- range $folder, $_ := $secrets }}
            - {name: {{ $folder }}, mountPath: /var/run/phasetree/{{ $folder }}, readOnly: true}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      {{- with .Values.extraContainers }}
      {{- toYaml . | nindent 8 }}
      {{- end }}
      volumes:
        - name: config
          configMap: {name: {{ include "phasetree.name" . }}}
        {{- if not .Values.queue.persistent }}
        - name: queue
          emptyDir: {sizeLimit: {{ .Values.queue.size }}}
        {{- end }}
        {{- range $folder, $secret := $secrets }}
        - name: {{ $folder }}
          secret:
            secretName: {{ $secret | quote }}
            {{- /* A CA's Secret may hold its private key too. */}}
            {{- if hasSuffix "-ca" $folder }}
            items: [{key: ca.crt, path: ca.crt}]
            {{- end }}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
  {{- if .Values.queue.persistent }}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        name: queue
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.queue.storageClass }}
        storageClassName: {{ . | quote }}
        {{- end }}
        resources:
          requests: {storage: {{ .Values.queue.size }}}
  {{- end }}
