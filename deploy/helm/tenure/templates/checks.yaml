{{- /* Values that contradict each other. values.schema.json checks each by itself. */ -}}
{{- $v := .Values -}}
{{- $problems := list -}}
{{- $tokens := list -}}

{{- if not $v.image.repository }}
  {{- $problems = append $problems "image.repository is empty; build deploy/Dockerfile, push the image, and give its name" }}
{{- else if regexMatch "[:@][^/]*$" $v.image.repository }}
  {{- $problems = append $problems "image.repository has a tag or a digest; move it to image.tag" }}
{{- end }}

{{- with $v.etcd }}
  {{- if not .endpoints }}
    {{- if or .caSecret .plaintext .clientCertSecret .username .passwordSecret }}
      {{- $problems = append $problems "etcd has settings for a cluster, and names none; set etcd.endpoints" }}
    {{- end }}
  {{- else if and .plaintext (or .caSecret .clientCertSecret) }}
    {{- $problems = append $problems "etcd.plaintext contradicts etcd.caSecret and etcd.clientCertSecret; keep one or the other" }}
  {{- else if not (or .plaintext .caSecret) }}
    {{- $problems = append $problems "etcd.caSecret is empty; name a Secret with etcd's ca.crt, or set etcd.plaintext=true" }}
  {{- end }}
  {{- if ne (empty .username) (empty .passwordSecret) }}
    {{- $problems = append $problems "etcd.username and etcd.passwordSecret go together; set both or neither" }}
  {{- end }}
{{- end }}

{{- $former := ternary "Deployment" "StatefulSet" (empty $v.etcd.endpoints) }}
{{- if lookup "apps/v1" $former .Release.Namespace (include "tenure.name" .) }}
  {{- $problems = append $problems (printf "this change of etcd.endpoints would leave the claims behind and turn tokens back; back up, delete the %s %s, restore into the new store, and upgrade again" $former (include "tenure.name" .)) }}
{{- end }}

{{- $nodes := include "tenure.nodes" . | int }}
{{- if and $nodes (eq (mod $nodes 2) 0) }}
  {{- $problems = append $problems "server.replicas is even, and the embedded etcd needs a majority; give 1, 3 or 5, or set etcd.endpoints" }}
{{- end }}
{{- with $v.server.peerSecret }}
  {{- if not $nodes }}
    {{- $problems = append $problems "server.peerSecret is for three or more replicas on the embedded etcd; remove it, or set server.replicas" }}
  {{- else if eq . (toString $v.tls.clientCASecret) }}
    {{- $problems = append $problems "server.peerSecret is tls.clientCASecret, so any client could write the whole store; give the nodes a CA of their own" }}
  {{- end }}
{{- end }}
{{- with lookup "apps/v1" "StatefulSet" .Release.Namespace (include "tenure.name" .) | dig "metadata" "annotations" "tenure.internal/nodes" "" }}
  {{- if and (empty $v.etcd.endpoints) (ne (int .) $nodes) }}
    {{- $problems = append $problems (printf "the embedded etcd has %s nodes, and that cannot change; keep server.replicas at %s, or restore a backup into a new release" . .) }}
  {{- end }}
{{- end }}

{{- with $v.tls }}
  {{- if and (not .enabled) (or .secretName .extraNames .clientCASecret) }}
    {{- $problems = append $problems "tls.enabled is false, so the other tls values would do nothing; remove them, or turn it on" }}
  {{- else if and .secretName .extraNames }}
    {{- $problems = append $problems "tls.extraNames is for the chart's own certificate; put the names into that of tls.secretName" }}
  {{- end }}
{{- end }}

{{- if and (not $v.auth.enabled) (or $v.auth.tokens $v.auth.bindings) }}
  {{- $problems = append $problems "auth.enabled is false, so auth.tokens and auth.bindings would restrict nobody; remove them, or turn it on" }}
{{- end }}
{{- range $v.auth.tokens }}
  {{- if or (has .name $tokens) (eq .name "service-monitor") }}
    {{- $problems = append $problems (printf "the name %q in auth.tokens is taken; choose another" .name) }}
  {{- end }}
  {{- $tokens = append $tokens .name }}
{{- end }}
{{- $bounds := dict "agent" (list "agents" "clusters" "namespaces" "preempt") "reporter" (list "clusters") "editor" (list "namespaces" "clusters" "agents") }}
{{- range $i, $b := $v.auth.bindings }}
  {{- $at := printf "auth.bindings[%d]" $i }}
  {{- $own := get $bounds .role | default list }}
  {{- if not (or .tokens .serviceAccounts .spiffeIDs .commonNames) }}
    {{- $problems = append $problems (print $at " names nobody; give it tokens, serviceAccounts, spiffeIDs or commonNames") }}
  {{- end }}
  {{- if and $own (not (hasKey $b (first $own | toString))) }}
    {{- $problems = append $problems (printf "%s needs %s; list them, or \"*\" for all" $at (first $own)) }}
  {{- end }}
  {{- range $bounds.agent }}
    {{- if and (hasKey $b .) (not (has . $own)) }}
      {{- $problems = append $problems (printf "%s.%s does not apply to the role %s; leave it out" $at . $b.role) }}
    {{- end }}
  {{- end }}
  {{- range .tokens }}
    {{- if not (has . $tokens) }}
      {{- $problems = append $problems (print $at " names a token that is not in auth.tokens; add it there") }}
    {{- end }}
  {{- end }}
  {{- if and (or .spiffeIDs .commonNames) (not $v.tls.clientCASecret) }}
    {{- $problems = append $problems (print $at " names a client certificate; set tls.clientCASecret") }}
  {{- end }}
{{- end }}

{{- with $v.bridge }}
  {{- $work := or .resources .syncPolicies .kopfPeerings .leases }}
  {{- if and .enabled (not $work) }}
    {{- $problems = append $problems "the bridge has nothing to do; set bridge.resources, bridge.syncPolicies, bridge.kopfPeerings or bridge.leases" }}
  {{- end }}
  {{- if and .enabled (not (regexMatch "^[-a-z0-9]{0,62}[a-z0-9]$" (include "tenure.bridgeAgent" $))) }}
    {{- $problems = append $problems "bridge.cluster makes no name for an agent; set bridge.agent to a DNS label" }}
  {{- end }}
{{- end }}

{{- $remote := $v.bridge.remote | default dict }}
{{- $login := or $remote.tokenSecret $remote.clientCertSecret }}
{{- if include "tenure.hasServer" . }}
  {{- if or $remote.endpoints $remote.caSecret $remote.plaintext $login }}
    {{- $problems = append $problems "bridge.remote is for a server elsewhere, and this release has its own; set server.enabled=false, or remove it" }}
  {{- end }}
{{- else if not (and $v.bridge.enabled $remote.endpoints) }}
  {{- $problems = append $problems "server.enabled is false, which leaves only the bridge; set bridge.enabled=true and bridge.remote.endpoints" }}
{{- else if or $v.auth.tokens $v.auth.bindings $v.etcd.endpoints $v.server.replicas $v.tls.secretName $v.tls.extraNames $v.tls.clientCASecret }}
  {{- $problems = append $problems "server.enabled is false, so the values for auth, tls, etcd and server would do nothing; give them to the server's release" }}
{{- else if eq $v.bridge.cluster "default" }}
  {{- $problems = append $problems "bridge.cluster is \"default\", and two clusters under one name would forget each other's objects; give this one a name of its own" }}
{{- else if and $remote.plaintext (or $remote.caSecret $login) }}
  {{- $problems = append $problems "bridge.remote.plaintext contradicts its Secrets, which need TLS; keep one or the other" }}
{{- else if and $remote.tokenSecret $remote.clientCertSecret }}
  {{- $problems = append $problems "bridge.remote has a token and a certificate, and the server would look only at the token; keep one" }}
{{- end }}

{{- $managed := "^--(insecure|tls|tls-.*|auth-config|.*-listen|data-dir|node|peers|peer-.*|etcd-.*|endpoints|cacert|token-file|cluster|agent|resources|kopf-peering|leases)(=|$)" }}
{{- range $component := list "server" "bridge" }}
  {{- range (get $v $component).extraArgs }}
    {{- if regexMatch $managed . }}
      {{- $problems = append $problems (printf "%s.extraArgs has %s, which the chart sets; use its value in values.yaml" $component (splitList "=" . | first)) }}
    {{- end }}
  {{- end }}
{{- end }}

{{- if $problems }}
  {{- fail (print "\n- " (join "\n- " $problems)) }}
{{- end }}
