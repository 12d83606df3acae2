{{- if and (include "tenure.hasServer" .) .Values.auth.enabled }}
{{- $account := print .Release.Namespace "/" (include "tenure.name" .) }}
{{- $tokens := list }}
{{- range .Values.auth.tokens }}
  {{- $tokens = append $tokens (dict "name" .name "file" (print "tokens/" .name)) }}
{{- end }}

{{- $bindings := list (dict "role" "operator" "serviceAccounts" (list (print $account "-operator"))) }}
{{- if .Values.bridge.enabled }}
  {{- $agents := list (include "tenure.bridgeAgent" .) }}
  {{- range concat (.Values.bridge.kopfPeerings | default list) (.Values.bridge.leases | default list) }}
    {{- $agents = append $agents .agent }}
  {{- end }}
  {{- $bridge := dict "serviceAccounts" (list (print $account "-bridge")) "clusters" (list .Values.bridge.cluster) }}
  {{- $bindings = append $bindings (merge (dict "role" "reporter") $bridge) }}
  {{- $bindings = append $bindings (merge (dict "role" "agent" "agents" (uniq $agents)) $bridge) }}
  {{- if .Values.bridge.syncPolicies }}
    {{- $bindings = append $bindings (merge (dict "role" "editor" "namespaces" (list "*")) $bridge) }}
  {{- end }}
{{- end }}
{{- if .Values.monitoring.serviceMonitor }}
  {{- $tokens = append $tokens (dict "name" "service-monitor" "file" "tokens/service-monitor") }}
  {{- $bindings = append $bindings (dict "role" "reader" "tokens" (list "service-monitor")) }}
{{- end }}

{{- $config := dict "kubernetes" (dict "audiences" (list "tenure")) "bindings" (concat $bindings (.Values.auth.bindings | default list)) }}
{{- with $tokens }}{{ $_ := set $config "tokens" . }}{{ end }}
{{- /* The server reads this again when it changes, so no checksum restarts the pods. */}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "tenure.metadata" (list . "-auth" "server") | nindent 2 }}
data:
  {{- dict "auth.yaml" (toYaml $config) | toYaml | nindent 2 }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "tenure.metadata" (list . "-operator" "operator") | nindent 2 }}
automountServiceAccountToken: false
---
{{- $review := dict "apiGroups" (list "authentication.k8s.io") "resources" (list "tokenreviews") "verbs" (list "create") }}
{{ include "tenure.grant" (dict "root" . "component" "server" "rules" (list $review)) }}
{{- end }}
