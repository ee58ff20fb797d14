{{- $secrets := include "phasetree.secrets" . | fromYaml -}}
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
  selector:
    matchLabels:
      {{- include "phasetree.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "phasetree.selector" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        checksum/config: {{ print (include "phasetree.config" .) (toYaml .Values.extraConfig) (include "phasetree.keys" .) | sha256sum }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: {{ include "phasetree.name" . }}
      terminationGracePeriodSeconds: {{ .Values.terminationGracePeriodSeconds }}
      enableServiceLinks: false
      {{- range $key := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $key }}
      {{- dict $key . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "phasetree.selector" . | nindent 14 }}
      securityContext:
        {{- toYaml .Values.podSecurityContext | nindent 8 }}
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
            {{- range $name, $_ := include "phasetree.keys" . | fromYaml }}
            - name: {{ $name }}
              valueFrom:
                secretKeyRef: {name: {{ include "phasetree.name" $ }}-keys, key: {{ $name }}}
            {{- end }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: otlp-grpc, containerPort: {{ .Values.ports.otlpGrpc }}}
            - {name: otlp-http, containerPort: {{ .Values.ports.otlpHttp }}}
            {{- if eq .Values.metrics.mode "scrape" }}
            - {name: metrics, containerPort: {{ .Values.ports.metrics }}}
            {{- end }}
            - {name: telemetry, containerPort: {{ .Values.ports.telemetry }}}
            - {name: health, containerPort: {{ .Values.ports.health }}}
          # Opening a full queue can take minutes.
          startupProbe:
            httpGet: {path: /, port: health}
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet: {path: /, port: health}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /, port: health}
            timeoutSeconds: 5
            failureThreshold: 6
          lifecycle:
            # Keeps listening until every node has stopped sending here.
            preStop:
              sleep: {seconds: 5}
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: config, mountPath: /etc/phasetree, readOnly: true}
            - {name: queue, mountPath: /var/lib/phasetree}
            {{- range $folder, $_ := $secrets }}
            - {name: {{ $folder }}, mountPath: /var/run/phasetree/{{ $folder }}, readOnly: true}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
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
