{{- if include "tenure.hasServer" . }}
{{- $name := include "tenure.name" . }}
{{- $server := list . "server" }}
{{- $v := .Values }}
{{- $embedded := empty $v.etcd.endpoints }}
{{- $nodes := include "tenure.nodes" . | int }}
{{- $container := $server }}

{{- /* Each of $files is a Secret, its key, and the path under /etc/tenure. */}}
{{- $files := list }}
{{- $args := list "serve" "--grpc-listen=:7420" "--http-listen=:7421" (print "--etcd-prefix=" $v.etcd.prefix) }}
{{- if $embedded }}
  {{- $args = append $args "--data-dir=/var/lib/tenure/data" }}
{{- else }}
  {{- $args = append $args (print "--etcd-endpoints=" (join "," $v.etcd.endpoints)) }}
{{- end }}
{{- if $nodes }}
  {{- $peers := list }}
  {{- range until $nodes }}
    {{- $peers = append $peers (printf "%s-%d=%s:7430" $name . (include "tenure.peerHost" (list $ .))) }}
  {{- end }}
  {{- $args = concat $args (list (print "--peers=" (join "," $peers)) "--peer-listen=:7430") }}
  {{- range $flag, $key := dict "cert" "tls.crt" "key" "tls.key" "cacert" "ca.crt" }}
    {{- $args = append $args (printf "--peer-%s=/etc/tenure/peer/%s" $flag $key) }}
    {{- $files = append $files (list ($v.server.peerSecret | default (print $name "-peer")) $key (print "peer/" $key)) }}
  {{- end }}
  {{- $container = list . (dict "name" "TENURE_NODE" "valueFrom" (dict "fieldRef" (dict "fieldPath" "metadata.name"))) "server" }}
{{- end }}
{{- with $v.etcd.caSecret }}
  {{- $args = append $args "--etcd-cacert=/etc/tenure/etcd/ca.crt" }}
  {{- $files = append $files (list . "ca.crt" "etcd/ca.crt") }}
{{- end }}
{{- with $v.etcd.clientCertSecret }}
  {{- $args = concat $args (list "--etcd-cert=/etc/tenure/etcd/tls.crt" "--etcd-key=/etc/tenure/etcd/tls.key") }}
  {{- $files = concat $files (list (list . "tls.crt" "etcd/tls.crt") (list . "tls.key" "etcd/tls.key")) }}
{{- end }}
{{- with $v.etcd.passwordSecret }}
  {{- $args = concat $args (list (print "--etcd-username=" $v.etcd.username) "--etcd-password-file=/etc/tenure/etcd/password") }}
  {{- $files = append $files (list . "password" "etcd/password") }}
{{- end }}
{{- if $v.tls.enabled }}
  {{- $secret := include "tenure.tlsSecret" . }}
  {{- $args = concat $args (list "--tls-cert=/etc/tenure/tls.crt" "--tls-key=/etc/tenure/tls.key") }}
  {{- $files = concat $files (list (list $secret "tls.crt" "tls.crt") (list $secret "tls.key" "tls.key")) }}
{{- end }}
{{- with $v.tls.clientCASecret }}
  {{- $args = append $args "--tls-client-ca=/etc/tenure/clients.crt" }}
  {{- $files = append $files (list . "ca.crt" "clients.crt") }}
{{- end }}
{{- if $v.auth.enabled }}
  {{- $args = append $args "--auth-config=/etc/tenure/auth.yaml" }}
  {{- range $v.auth.tokens }}
    {{- $files = append $files (list .secret "token" (print "tokens/" .name)) }}
  {{- end }}
  {{- if $v.monitoring.serviceMonitor }}
    {{- $files = append $files (list (print $name "-metrics") "token" "tokens/service-monitor") }}
  {{- end }}
{{- end }}
{{- if not (and $v.tls.enabled $v.auth.enabled) }}
  {{- $args = append $args "--insecure" }}
{{- end }}
apiVersion: apps/v1
kind: {{ ternary "StatefulSet" "Deployment" $embedded }}
metadata:
  {{- include "tenure.metadata" (list . "" "server") | nindent 2 }}
  {{- if $nodes }}
  annotations:
    tenure.internal/nodes: {{ quote $nodes }}
  {{- end }}
spec:
  {{- if $embedded }}
  replicas: {{ $nodes | default 1 }}
  serviceName: {{ quote $name }}
  {{- /* Under OrderedReady, no node would start before the first is ready, and an upgrade would not replace a pod that never was. */}}
  podManagementPolicy: Parallel
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $v.server.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests:
            storage: {{ quote $v.server.storage.size }}
  {{- else }}
  replicas: {{ $v.server.replicas | default 2 | int }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  {{- end }}
  selector:
    matchLabels:
      {{- include "tenure.selector" $server | nindent 6 }}
  template:
    metadata:
      {{- include "tenure.podMetadata" $server | nindent 6 }}
    spec:
      {{- include "tenure.podSpec" $server | nindent 6 }}
      automountServiceAccountToken: {{ $v.auth.enabled }}
      containers:
        - {{ include "tenure.container" $container | indent 10 | trim }}
          {{- include "tenure.args" (concat $args ($v.server.extraArgs | default list)) | nindent 10 }}
          ports:
            - {name: grpc, containerPort: 7420}
            - {name: http, containerPort: 7421}
            {{- if $nodes }}
            - {name: peer, containerPort: 7430}
            {{- end }}
          {{- include "tenure.probes" (list (ternary "HTTPS" "HTTP" $v.tls.enabled) $v.server.startupSeconds) | nindent 10 }}
          {{- if or $nodes (not $embedded) }}
          {{- /* The Service goes on sending calls for a moment after a pod is told to stop. */}}
          lifecycle:
            preStop:
              sleep: {seconds: 5}
          {{- end }}
          resources:
            {{- toYaml $v.server.resources | nindent 12 }}
          volumeMounts:
            - {name: config, mountPath: /etc/tenure, readOnly: true}
            {{- if $embedded }}
            - {name: data, mountPath: /var/lib/tenure}
            {{- end }}
      volumes:
        - name: config
          projected:
            sources:
              {{- if $v.auth.enabled }}
              - configMap:
                  name: {{ print $name "-auth" | quote }}
              {{- end }}
              {{- range $files }}
              - secret:
                  name: {{ first . | quote }}
                  items:
                    - {key: {{ index . 1 }}, path: {{ last . | quote }}}
              {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "tenure.metadata" (list . "" "server") | nindent 2 }}
  {{- with $v.server.service.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ quote $v.server.service.type }}
  {{- $affinity := $v.server.service.sessionAffinity | default "None" }}
  sessionAffinity: {{ $affinity }}
  {{- if eq $affinity "ClientIP" }}
  sessionAffinityConfig:
    clientIP: {timeoutSeconds: 30}
  {{- end }}
  selector:
    {{- include "tenure.selector" $server | nindent 4 }}
  ports:
    - {name: grpc, port: 7420, targetPort: grpc, appProtocol: {{ ternary "tls" "grpc" $v.tls.enabled }}}
    - {name: http, port: 7421, targetPort: http, appProtocol: {{ ternary "https" "http" $v.tls.enabled }}}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "tenure.metadata" (list . "-server" "server") | nindent 2 }}
---
{{ include "tenure.budget" $server }}
{{- end }}
