apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "phasetree.metadata" . | nindent 2 }}
{{- /* Releases of one name in two namespaces may watch the same pods. */}}
{{- $name := printf "%s.%s" (include "phasetree.name" .) .Release.Namespace }}
{{- range $namespace := include "phasetree.namespaces" . | fromJsonArray | default (list "") }}
{{- $kind := empty $namespace | ternary "ClusterRole" "Role" }}
{{- $metadata := dict "name" $name "labels" (include "phasetree.labels" $ | fromYaml) }}
{{- with $namespace }}{{ $_ := set $metadata "namespace" . }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ $name }}
subjects:
  - kind: ServiceAccount
    name: {{ include "phasetree.name" $ }}
    namespace: {{ $.Release.Namespace | quote }}
{{- end }}
