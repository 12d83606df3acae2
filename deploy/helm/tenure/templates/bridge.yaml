{{- if .Values.bridge.enabled }}
{{- $bridge := list . "bridge" }}
{{- $v := .Values }}
{{- $args := list "bridge" "--http-listen=:7422" (print "--cluster=" $v.bridge.cluster) (print "--agent=" (include "tenure.bridgeAgent" .)) }}

{{- /* Each of $files is a flag, a Secret, and its key. */}}
{{- $files := list }}
{{- $ownToken := and (include "tenure.hasServer" .) $v.auth.enabled }}
{{- if include "tenure.hasServer" . }}
  {{- $args = append $args (print "--endpoints=" (include "tenure.host" .) ":7420") }}
  {{- if $v.tls.enabled }}{{ $files = append $files (list "cacert" (include "tenure.tlsSecret" .) "ca.crt") }}{{ end }}
{{- else }}
  {{- $remote := $v.bridge.remote | default dict }}
  {{- $args = append $args (print "--endpoints=" (join "," $remote.endpoints)) }}
  {{- if not $remote.plaintext }}{{ $args = append $args "--tls" }}{{ end }}
  {{- with $remote.caSecret }}{{ $files = append $files (list "cacert" . "ca.crt") }}{{ end }}
  {{- with $remote.tokenSecret }}{{ $files = append $files (list "token-file" . "token") }}{{ end }}
  {{- with $remote.clientCertSecret }}{{ $files = concat $files (list (list "cert" . "tls.crt") (list "key" . "tls.key")) }}{{ end }}
{{- end }}
{{- range $files }}
  {{- $args = append $args (printf "--%s=/etc/tenure/%s" (first .) (last .)) }}
{{- end }}
{{- if $ownToken }}
  {{- $args = append $args "--token-file=/etc/tenure/token" }}
{{- end }}
{{- if $v.bridge.syncPolicies }}
  {{- $args = append $args "--sync-policies" }}
{{- end }}
{{- range $v.bridge.ignoreFields }}
  {{- $args = append $args (print "--ignore-field=" .) }}
{{- end }}
{{- range $v.bridge.resources }}
  {{- $args = append $args (print "--resources=" .) }}
{{- end }}
{{- range $v.bridge.ignoreKeys }}
  {{- $args = append $args (print "--ignore-key=" .) }}
{{- end }}
{{- range $v.bridge.kopfPeerings }}
  {{- $args = append $args (print "--kopf-peering=" .agent ":" (list .namespace .name | compact | join "/")) }}
{{- end }}
{{- range $v.bridge.leases }}
  {{- $args = append $args (print "--leases=" (list .agent .namespace | compact | join "@") ":" .selector) }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "tenure.metadata" (list . "-bridge" "bridge") | nindent 2 }}
spec:
  replicas: {{ int $v.bridge.replicas }}
  selector:
    matchLabels:
      {{- include "tenure.selector" $bridge | nindent 6 }}
  template:
    metadata:
      {{- include "tenure.podMetadata" $bridge | nindent 6 }}
    spec:
      {{- include "tenure.podSpec" $bridge | nindent 6 }}
      containers:
        - {{ include "tenure.container" $bridge | indent 10 | trim }}
          {{- include "tenure.args" (concat $args ($v.bridge.extraArgs | default list)) | nindent 10 }}
          ports:
            - {name: http, containerPort: 7422}
          {{- include "tenure.probes" (list "HTTP" 60) | nindent 10 }}
          resources:
            {{- toYaml $v.bridge.containerResources | nindent 12 }}
          volumeMounts:
            - {name: config, mountPath: /etc/tenure, readOnly: true}
      volumes:
        - name: config
          projected:
            sources:
              {{- range $files }}
              - secret:
                  name: {{ index . 1 | quote }}
                  items:
                    - {key: {{ last . }}, path: {{ last . }}}
              {{- end }}
              {{- if $ownToken }}
              - serviceAccountToken: {audience: tenure, path: token, expirationSeconds: 3600}
              {{- end }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "tenure.metadata" (list . "-bridge" "bridge") | nindent 2 }}
---
{{ include "tenure.budget" $bridge }}
{{- end }}
