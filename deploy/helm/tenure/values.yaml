image:
  # Required: where you pushed the image of deploy/Dockerfile.
  repository: ""
  # The chart's appVersion, if empty. TAG@sha256:DIGEST pins the image.
  tag: ""
  pullPolicy: IfNotPresent
  # Names of Secrets.
  pullSecrets: []

# The Service's name, and the start of every other. If empty, the release's name, with "-tenure" unless it has that word.
fullnameOverride: ""

# For every pod. Set the three ids to null where the platform assigns them.
podSecurityContext:
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532

server:
  # If false, the release is a bridge alone, for the server of bridge.remote.
  enabled: true
  # One with the embedded etcd, and two with etcd.endpoints, unless you give a number.
  # With the embedded etcd, 3 or 5 make a cluster. One can become a cluster, but a cluster keeps its size.
  # replicas: 3
  # For such a cluster, a Secret with tls.crt, tls.key and ca.crt, good for servers and clients at each
  # SERVICE-peer-N.NAMESPACE.svc. Its CA must sign nothing else. If empty, the chart makes one.
  peerSecret: ""
  # Each embedded etcd's volume. Its quota is 8 GiB, and defragmenting makes a second copy.
  storage:
    size: 20Gi
    # The cluster's default, if empty.
    className: ""
  service:
    type: ClusterIP
    # None or ClientIP. ClientIP spares writes if members heartbeat over REST, but ties a client to a pod whose machine has died.
    sessionAffinity: None
    annotations: {}
  # How long a start may take. A million claims take about 10 s.
  startupSeconds: 300
  # More flags of "tenure serve", such as --caller-rate=500 or --audit-log=-.
  extraArgs: []
  # As in a container, for GOMEMLIMIT or OTEL_* variables.
  env: []
  # There is no limit, since memory grows with the claims: 0.75 GiB for each million.
  resources:
    requests:
      cpu: 250m
      memory: 512Mi
  podAnnotations: {}
  podLabels: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""

# An etcd cluster to use in place of the embedded one.
etcd:
  # Every member, as HOST:PORT.
  endpoints: []
  prefix: /tenure
  # A Secret with ca.crt. It is required, unless plaintext is true.
  caSecret: ""
  plaintext: false
  # A Secret with tls.crt and tls.key.
  clientCertSecret: ""
  username: ""
  # A Secret with the key "password".
  passwordSecret: ""

tls:
  enabled: true
  # A Secret with tls.crt, tls.key and ca.crt, good for SERVICE.NAMESPACE.svc. If empty, the chart makes one.
  secretName: ""
  # More DNS names and IP addresses for the chart's own certificate.
  extraNames: []
  # A Secret whose ca.crt signs clients' certificates.
  clientCASecret: ""

auth:
  # If false, whoever reaches the Service is an operator.
  enabled: true
  # Static tokens, each as {name: alice, secret: alice-token}. The Secret has the key "token".
  tokens: []
  # As in the file of --auth-config, such as {role: agent, serviceAccounts: [prod/sync], agents: [sync]}.
  # The chart adds those of its operator account, the bridge and the ServiceMonitor.
  bindings: []

bridge:
  enabled: false
  replicas: 2
  # This cluster's name in Tenure.
  cluster: default
  # bridge-CLUSTER, if empty.
  agent: ""
  # Each as PLURAL[.VERSION][.GROUP], such as deployments.apps. The bridge may list, watch and patch these.
  resources: []
  # Annotations to leave out of fingerprints.
  ignoreKeys: []
  # Fields to leave out of them, each as [RESOURCE:]PATH, such as deployments.apps:spec.replicas.
  ignoreFields: []
  # Keeps Tenure's policies in step with this cluster's Policy and ClusterPolicy resources.
  syncPolicies: false
  # The server, if server.enabled is false. Its own auth.bindings must let this bridge in.
  remote:
    # Its gRPC addresses, each as HOST:PORT.
    endpoints: []
    # A Secret with the ca.crt that signs its certificate. If empty, the public authorities are trusted.
    caSecret: ""
    # For a server that has neither TLS nor authentication.
    plaintext: false
    # A Secret with the key "token", or else one with tls.crt and tls.key.
    tokenSecret: ""
    clientCertSecret: ""
  # Each as {agent: sync, name: default}, with a namespace too for a KopfPeering.
  kopfPeerings: []
  # Each as {agent: etcd-main, namespace: prod, selector: app.kubernetes.io/part-of=etcd-main}.
  # With no namespace, the Leases of all namespaces are members of the one agent.
  leases: []
  # More flags of "tenure bridge", such as --lease-ttl=2m.
  extraArgs: []
  env: []
  # The container's requests and limits.
  containerResources:
    requests:
      cpu: 50m
      memory: 128Mi
  podAnnotations: {}
  podLabels: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""

# Both objects need the Prometheus Operator's CRDs.
monitoring:
  serviceMonitor: false
  # The rules in alerts.yaml.
  prometheusRule: false
  # The labels by which your Prometheus selects them.
  labels: {}
