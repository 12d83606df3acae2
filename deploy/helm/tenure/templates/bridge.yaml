{{- if .Values.bridge.enabled }}
{{- $bridge := list . "bridge" }}
{{- $v := .Values }}
{{- $args := list "bridge" "--http-listen=:7422" (print "--endpoints=" (include "tenure.host" .) ":7420") }}
{{- $args = concat $args (list (print "--cluster=" $v.bridge.cluster) (print "--agent=" (include "tenure.bridgeAgent" .))) }}
{{- if $v.tls.enabled }}
  {{- $args = append $args "--cacert=/etc/tenure/ca.crt" }}
{{- end }}
{{- if $v.auth.enabled }}
  {{- $args = append $args "--token-file=/etc/tenure/token" }}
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
              {{- if $v.tls.enabled }}
              - secret:
                  name: {{ include "tenure.tlsSecret" . | quote }}
                  items:
                    - {key: ca.crt, path: ca.crt}
              {{- end }}
              {{- if $v.auth.enabled }}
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
