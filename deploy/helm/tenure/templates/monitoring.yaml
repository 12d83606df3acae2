{{- $name := include "tenure.name" . }}
{{- $metadata := include "tenure.metadata" (list . "" "server") | fromYaml }}
{{- $_ := mergeOverwrite $metadata.labels (.Values.monitoring.labels | default dict) }}

{{- if and (include "tenure.hasServer" .) .Values.monitoring.serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- toYaml $metadata | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "tenure.selector" (list . "server") | nindent 6 }}
  endpoints:
    - port: http
      path: /metrics
      {{- if .Values.tls.enabled }}
      scheme: https
      tlsConfig:
        serverName: {{ include "tenure.host" . | quote }}
        ca:
          secret: {name: {{ include "tenure.tlsSecret" . | quote }}, key: ca.crt}
      {{- end }}
      {{- if .Values.auth.enabled }}
      authorization:
        credentials: {name: {{ print $name "-metrics" | quote }}, key: token}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "tenure.metadata" (list . "-metrics" "server") | nindent 2 }}
data:
  token: {{ lookup "v1" "Secret" .Release.Namespace (print $name "-metrics") | dig "data" "token" (randAlphaNum 48 | b64enc) | quote }}
      {{- end }}
{{- end }}

{{- if and .Values.bridge.enabled .Values.monitoring.serviceMonitor }}
{{- $bridge := include "tenure.metadata" (list . "-bridge" "bridge") }}
---
apiVersion: v1
kind: Service
metadata:
  {{- $bridge | nindent 2 }}
spec:
  clusterIP: None
  selector:
    {{- include "tenure.selector" (list . "bridge") | nindent 4 }}
  ports:
    - {name: http, port: 7422, targetPort: http}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- mergeOverwrite (fromYaml $bridge) (dict "labels" (.Values.monitoring.labels | default dict)) | toYaml | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "tenure.selector" (list . "bridge") | nindent 6 }}
  endpoints:
    - {port: http, path: /metrics}
{{- end }}

{{- if .Values.monitoring.prometheusRule }}
{{- $rules := .Files.Get "alerts.yaml" }}
{{- $rules = replace `job="tenure-bridge"` (printf "namespace=%q,job=%q" .Release.Namespace (print $name "-bridge")) $rules }}
{{- $rules = replace `{job="tenure"` (printf "{job=%q,namespace=%q" $name .Release.Namespace) $rules }}
{{- $wanted := dict "tenure" (include "tenure.hasServer" .) "tenure-bridge" .Values.bridge.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- toYaml $metadata | nindent 2 }}
spec:
  groups:
    {{- range (fromYaml $rules).groups }}
    {{- if get $wanted .name }}
    {{- list . | toYaml | nindent 4 }}
    {{- end }}
    {{- end }}
{{- end }}
