{{- if .Values.alerts.enabled }}
{{- $file := .Files.Get "files/alerts.yaml" | fromYaml }}
{{- $names := list }}
{{- range $group := $file.groups }}
{{- $kept := list }}
{{- range $rule := $group.rules }}
{{- $names = append $names $rule.alert }}
{{- if hasKey $.Values.alerts.thresholds $rule.alert }}
{{- $threshold := `[0-9.]+ # threshold` }}
{{- if not (regexMatch $threshold $rule.expr) }}
{{- fail (printf "alerts.thresholds names %s, which has no threshold: remove it, or list it under alerts.disabled" $rule.alert) }}
{{- end }}
{{- $_ := set $rule "expr" (regexReplaceAllLiteral $threshold $rule.expr (toString (get $.Values.alerts.thresholds $rule.alert))) }}
{{- end }}
{{- /* An AlertmanagerConfig gets only the alerts of its namespace: the engine's, or else the gateway's. */}}
{{- $where := dict "namespace" (printf "{{ or $labels.k8s_namespace_name %q }}" $.Release.Namespace) }}
{{- with $.Values.cluster }}{{ $_ := set $where "cluster" (printf "{{ or $labels.cluster %q }}" .) }}{{ end }}
{{- $_ := set $rule "labels" (merge (deepCopy $.Values.alerts.ruleLabels) $rule.labels $where) }}
{{- with $.Values.alerts.runbookURL }}{{ $_ := set $rule.annotations "runbook_url" (replace "{alert}" $rule.alert .) }}{{ end }}
{{- if not (has $rule.alert $.Values.alerts.disabled) }}{{ $kept = append $kept $rule }}{{ end }}
{{- end }}
{{- $_ := set $group "rules" $kept }}
{{- end }}
{{- range concat (keys .Values.alerts.thresholds) .Values.alerts.disabled }}
{{- if not (has . $names) }}
{{- fail (printf "alerts names %s, which does not exist: use one of %s" . (join ", " $names)) }}
{{- end }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "phasetree.metadata" . | nindent 2 }}
    {{- with .Values.alerts.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  {{- toYaml $file | nindent 2 }}
{{- end }}
