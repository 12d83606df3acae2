{{- if .Values.bridge.enabled }}
{{- $rules := list }}

{{- /* PLURAL[.VERSION][.GROUP], read as "tenure bridge" reads it. */}}
{{- range .Values.bridge.resources }}
  {{- $parts := splitList "." . }}
  {{- $group := rest $parts }}
  {{- if and $group (regexMatch "^v[0-9]+((alpha|beta)[0-9]+)?$" (first $group | toString)) }}{{ $group = rest $group }}{{ end }}
  {{- $group = regexReplaceAll "^core$" (join "." $group) "" }}
  {{- $rules = append $rules (dict "apiGroups" (list $group) "resources" (list (first $parts)) "verbs" (list "list" "watch" "patch")) }}
{{- end }}
{{- if .Values.bridge.resources }}
  {{- $rules = append $rules (dict "apiGroups" (list "") "resources" (list "events") "verbs" (list "create" "patch")) }}
{{- end }}
{{- if .Values.bridge.syncPolicies }}
  {{- $group := list "tenure.internal" }}
  {{- $rules = append $rules (dict "apiGroups" $group "resources" (list "policies" "clusterpolicies") "verbs" (list "list" "watch")) }}
  {{- $rules = append $rules (dict "apiGroups" $group "resources" (list "policies/status" "clusterpolicies/status") "verbs" (list "patch")) }}
  {{- $names := list "policies.tenure.internal" "clusterpolicies.tenure.internal" }}
  {{- $rules = append $rules (dict "apiGroups" (list "apiextensions.k8s.io") "resources" (list "customresourcedefinitions") "resourceNames" $names "verbs" (list "get")) }}
{{- end }}

{{- /* By namespace, where "" is the whole cluster. */}}
{{- $grants := dict "" $rules }}
{{- range .Values.bridge.leases }}
  {{- $namespace := .namespace | default "" }}
  {{- $leases := dict "apiGroups" (list "coordination.k8s.io") "resources" (list "leases") "verbs" (list "list") }}
  {{- $pods := dict "apiGroups" (list "") "resources" (list "pods") "verbs" (list "get") }}
  {{- $_ := set $grants $namespace (concat (get $grants $namespace | default list) (list $leases $pods) | uniq) }}
{{- end }}
{{- range .Values.bridge.kopfPeerings }}
  {{- $namespace := .namespace | default "" }}
  {{- $resource := ternary "clusterkopfpeerings" "kopfpeerings" (empty $namespace) }}
  {{- $rule := dict "apiGroups" (list "kopf.dev" "zalando.org") "resources" (list $resource (print $resource "/status")) "resourceNames" (list .name) "verbs" (list "get" "patch") }}
  {{- $_ := set $grants $namespace (append (get $grants $namespace | default list) $rule) }}
{{- end }}

{{- range $namespace, $rules := $grants }}
{{- if $rules }}
---
{{ include "tenure.grant" (dict "root" $ "component" "bridge" "namespace" $namespace "rules" $rules) }}
{{- end }}
{{- end }}
{{- end }}
