{{- if and (include "tenure.hasServer" .) .Values.tls.enabled (not .Values.tls.secretName) }}
{{- $name := include "tenure.name" . }}
{{- $host := include "tenure.host" . }}
{{- $days := 3650 }}

{{- /* Loopback is for kubectl port-forward. */}}
{{- $dns := list $name (print $name "." .Release.Namespace) $host (print $host ".cluster.local") "localhost" }}
{{- $ips := list "127.0.0.1" "::1" }}
{{- range .Values.tls.extraNames }}
  {{- if regexMatch "^[0-9.]+$|:" . }}{{ $ips = append $ips . }}{{ else }}{{ $dns = append $dns . }}{{ end }}
{{- end }}
{{- $names := concat $dns $ips | join "," }}

{{- /* Clients trust the CA, so it is made once. The certificate lasts until its names or its CA change. */}}
{{- $ca := dict }}
{{- with lookup "v1" "Secret" .Release.Namespace (print $name "-ca") }}
  {{- $ca = buildCustomCert (get .data "tls.crt") (get .data "tls.key") }}
{{- else }}
  {{- $ca = genCA (print $name "-ca") $days }}
{{- end }}
{{- $data := dict }}
{{- with lookup "v1" "Secret" .Release.Namespace (print $name "-tls") }}
  {{- if and (eq (dig "metadata" "annotations" "tenure.internal/names" "" .) $names) (eq (get .data "ca.crt") (b64enc $ca.Cert)) }}
    {{- $data = .data }}
  {{- end }}
{{- end }}
{{- if not $data }}
  {{- $cert := genSignedCert $name $ips $dns $days $ca }}
  {{- $data = dict "tls.crt" (b64enc $cert.Cert) "tls.key" (b64enc $cert.Key) "ca.crt" (b64enc $ca.Cert) }}
{{- end }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "tenure.metadata" (list . "-ca" "server") | nindent 2 }}
  annotations:
    helm.sh/resource-policy: keep
type: kubernetes.io/tls
data:
  tls.crt: {{ b64enc $ca.Cert }}
  tls.key: {{ b64enc $ca.Key }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "tenure.metadata" (list . "-tls" "server") | nindent 2 }}
  annotations:
    tenure.internal/names: {{ quote $names }}
type: kubernetes.io/tls
data:
  {{- toYaml $data | nindent 2 }}
{{- end }}
