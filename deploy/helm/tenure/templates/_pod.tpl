{{/* What the server's and the bridge's pods share. These take the root and a component. */}}

{{- define "tenure.podMetadata" -}}
{{- $own := get (first .).Values (last .) -}}
labels:
  {{- merge (include "tenure.labels" . | fromYaml) ($own.podLabels | default dict) | toYaml | nindent 2 }}
{{- with $own.podAnnotations }}
annotations:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{- define "tenure.podSpec" -}}
{{- $root := first . -}}
{{- $own := get $root.Values (last .) -}}
serviceAccountName: {{ print (include "tenure.name" $root) "-" (last .) | quote }}
{{- /* Every flag can be set by a TENURE_* variable, and a Service's links would make some. */}}
enableServiceLinks: false
{{- $restricted := dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault") "fsGroupChangePolicy" "OnRootMismatch" }}
securityContext:
  {{- mergeOverwrite $restricted ($root.Values.podSecurityContext | default dict) | toYaml | nindent 2 }}
{{- with $root.Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
topologySpreadConstraints:
  {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
  - topologyKey: {{ . }}
    maxSkew: 1
    {{- /* A volume can tie a pod to its machine for good, and two nodes on one machine fail together. */}}
    {{- if and (eq . "kubernetes.io/hostname") (eq (last $) "server") (include "tenure.nodes" $root | int) }}
    whenUnsatisfiable: DoNotSchedule
    nodeTaintsPolicy: Honor
    {{- else }}
    whenUnsatisfiable: ScheduleAnyway
    {{- end }}
    labelSelector:
      matchLabels:
        {{- include "tenure.selector" $ | nindent 8 }}
  {{- end }}
{{- range $key, $value := pick $own "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
{{- if $value }}
{{ dict $key $value | toYaml }}
{{- end }}
{{- end }}
{{- end }}

{{/* Between the root and the component come any variables that the chart sets. */}}
{{- define "tenure.container" -}}
{{- $root := first . -}}
name: {{ last . }}
image: {{ print $root.Values.image.repository ":" ($root.Values.image.tag | default $root.Chart.AppVersion) | quote }}
imagePullPolicy: {{ $root.Values.image.pullPolicy | quote }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
{{- with concat (rest (initial .)) ((get $root.Values (last .)).env | default list) }}
env:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{/* Takes a list. The kubelet expands $(NAME) in an argument, and reads $$ as $. */}}
{{- define "tenure.args" -}}
args:
  {{- range . }}
  - {{ replace "$" "$$" . | toJson }}
  {{- end }}
{{- end }}

{{/* Takes a scheme and the seconds for a start. Liveness ignores etcd, since a restart would not bring it back. */}}
{{- define "tenure.probes" -}}
startupProbe:
  httpGet: {path: /healthz, port: http, scheme: {{ first . }}}
  periodSeconds: 2
  timeoutSeconds: 2
  failureThreshold: {{ div (last .) 2 }}
livenessProbe:
  httpGet: {path: /healthz, port: http, scheme: {{ first . }}}
  periodSeconds: 10
  timeoutSeconds: 5
  failureThreshold: 6
readinessProbe:
  httpGet: {path: /readyz, port: http, scheme: {{ first . }}}
  periodSeconds: 2
  timeoutSeconds: 2
  failureThreshold: 3
{{- end }}

{{/* One pod may always go, ready or not, so a lone replica never blocks a drain. */}}
{{- define "tenure.budget" -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "tenure.metadata" (list (first .) (print "-" (last .)) (last .)) | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "tenure.selector" . | nindent 6 }}
{{- end }}
