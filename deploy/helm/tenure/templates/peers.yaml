{{- if include "tenure.hasServer" . }}
{{- $name := include "tenure.name" . }}
{{- $nodes := include "tenure.nodes" . | int }}
{{- $hosts := list }}

{{- /*
Each node has a Service of its own. A headless one would have to be the StatefulSet's serviceName,
which cannot change when one replica becomes three.
*/}}
{{- range $i := until $nodes }}
{{- $hosts = append $hosts (include "tenure.peerHost" (list $ $i)) }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "tenure.metadata" (list $ (print "-peer-" $i) "peer") | nindent 2 }}
spec:
  {{- /* No node is ready until it has reached the others. */}}
  publishNotReadyAddresses: true
  selector:
    {{- include "tenure.selector" (list $ "server") | nindent 4 }}
    statefulset.kubernetes.io/pod-name: {{ print $name "-" $i | quote }}
  ports:
    - {name: peer, port: 7430, targetPort: peer, appProtocol: tls}
{{- end }}

{{- if and $nodes (not .Values.server.peerSecret) }}
{{- /* Whatever this CA signs can write the whole store. So it signs one certificate, and its key is not kept. */}}
{{- $data := dict }}
{{- with lookup "v1" "Secret" .Release.Namespace (print $name "-peer") }}
  {{- if eq (dig "metadata" "annotations" "tenure.internal/names" "" .) (join "," $hosts) }}
    {{- $data = .data }}
  {{- end }}
{{- end }}
{{- if not $data }}
  {{- $ca := genCA (print $name "-peer-ca") 3650 }}
  {{- $cert := genSignedCert (print $name "-peer") list $hosts 3650 $ca }}
  {{- $data = dict "tls.crt" (b64enc $cert.Cert) "tls.key" (b64enc $cert.Key) "ca.crt" (b64enc $ca.Cert) }}
{{- end }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "tenure.metadata" (list . "-peer" "peer") | nindent 2 }}
  annotations:
    tenure.internal/names: {{ join "," $hosts | quote }}
type: kubernetes.io/tls
data:
  {{- toYaml $data | nindent 2 }}
{{- end }}
{{- end }}
