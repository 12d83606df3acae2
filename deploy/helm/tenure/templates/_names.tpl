{{/* 44 characters leave room for a suffix, and for the hash in a StatefulSet's labels. */}}
{{- define "tenure.name" -}}
{{- $name := ternary .Release.Name (print .Release.Name "-tenure") (contains "tenure" .Release.Name) | replace "." "-" -}}
{{- $name = .Values.fullnameOverride | default $name -}}
{{- if not (regexMatch "^[a-z].{0,43}$" $name) -}}
{{- fail (printf "%q cannot name the Service; set fullnameOverride to at most 44 characters that start with a letter" $name) -}}
{{- end -}}
{{- $name -}}
{{- end }}

{{/* For what lies outside the release's namespace, where two releases may share a name. */}}
{{- define "tenure.globalName" -}}
tenure:{{ .Release.Namespace }}:{{ include "tenure.name" . }}
{{- end }}

{{- define "tenure.host" -}}
{{ include "tenure.name" . }}.{{ .Release.Namespace }}.svc
{{- end }}

{{/* How many nodes the embedded etcd's cluster has. It is 0 for a lone server, and with an external etcd. */}}
{{- define "tenure.nodes" -}}
{{- $replicas := int .Values.server.replicas -}}
{{ ternary $replicas 0 (and (empty .Values.etcd.endpoints) (gt $replicas 1)) }}
{{- end }}

{{/* Takes the root and a node's ordinal. */}}
{{- define "tenure.peerHost" -}}
{{ include "tenure.name" (first .) }}-peer-{{ last . }}.{{ (first .).Release.Namespace }}.svc
{{- end }}

{{- define "tenure.tlsSecret" -}}
{{ .Values.tls.secretName | default (print (include "tenure.name" .) "-tls") }}
{{- end }}

{{- define "tenure.bridgeAgent" -}}
{{ .Values.bridge.agent | default (print "bridge-" .Values.bridge.cluster) }}
{{- end }}

{{/* Takes the root and a component. */}}
{{- define "tenure.selector" -}}
app.kubernetes.io/name: tenure
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/* Takes the root and a component. */}}
{{- define "tenure.labels" -}}
{{ include "tenure.selector" . }}
app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ (first .).Release.Service | quote }}
{{- end }}

{{/* Takes the root, the suffix of the object's name, and a component. */}}
{{- define "tenure.metadata" -}}
name: {{ print (include "tenure.name" (first .)) (index . 1) | quote }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "tenure.labels" (list (first .) (last .)) | nindent 2 }}
{{- end }}

{{/* Empty if the release is a bridge alone. Values that were saved without server.enabled have a server. */}}
{{- define "tenure.hasServer" -}}
{{ if dig "enabled" true .Values.server }}true{{ end }}
{{- end }}
