version: "2"

run:
  build-tags: [browser, image, simulation]

linters:
  default: standard
  enable:
    - bidichk
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errname
    - errorlint
    - gocheckcompilerdirectives
    - gocritic
    - godox
    - intrange
    - misspell
    - modernize
    - nilnesserr
    - nolintlint
    - revive
    - sloglint
    - unconvert
    - usestdlibvars
    - usetesting
    - wastedassign
  settings:
    # Imports point one way: cmd → server → store → api, gen and cmd → agentclient → api, gen.
    # Tests may reach across, so that they run against a real server.
    depguard:
      rules:
        api:
          files: ["${base-path}/api/**", "!$test"]
          deny:
            - { pkg: github.com/tenure-cp/tenure/agentclient, desc: api is shared by both ends and imports neither }
            - { pkg: github.com/tenure-cp/tenure/server, desc: api is shared by both ends and imports neither }
            - { pkg: github.com/tenure-cp/tenure/store, desc: api is shared by both ends and imports neither }
            - { pkg: go.etcd.io, desc: users of the library must not link etcd }
            - { pkg: k8s.io/client-go, desc: users of the library must not link client-go }
        store:
          files: ["${base-path}/store/**", "!$test"]
          deny:
            - { pkg: github.com/tenure-cp/tenure/agentclient, desc: store imports only api and gen }
            - { pkg: github.com/tenure-cp/tenure/server, desc: store imports only api and gen }
        server:
          files: ["${base-path}/server/**", "!$test"]
          deny:
            - { pkg: github.com/tenure-cp/tenure/agentclient, desc: the two ends share only api and gen }
        rules:
          files: ["${base-path}/server/internal/rules/**", "!$test"]
          deny:
            - { pkg: github.com/tenure-cp/tenure/store$, desc: rules decide without I/O; store/storeinfo has the plain types }
            - { pkg: github.com/tenure-cp/tenure/store/embedded, desc: rules decide without I/O }
            - { pkg: go.etcd.io, desc: rules decide without I/O }
        agentclient:
          files: ["${base-path}/agentclient/**", "!$test"]
          deny:
            - { pkg: github.com/tenure-cp/tenure/server, desc: the two ends share only api and gen }
            - { pkg: github.com/tenure-cp/tenure/store, desc: the two ends share only api and gen }
            - { pkg: go.etcd.io, desc: users of the library must not link etcd }
        agentclient-core:
          files: ["${base-path}/agentclient/**", "!${base-path}/agentclient/kube/**", "!$test"]
          deny:
            - { pkg: k8s.io/client-go, desc: Kubernetes support belongs in agentclient/kube }
            - { pkg: sigs.k8s.io/controller-runtime, desc: Kubernetes support belongs in agentclient/kube/ctrl }
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      enable-default-rules: true
      rules:
        # A parameter's name documents a callback or an interface's method even where it goes unused.
        - { name: unused-parameter, disabled: true }
        - name: context-as-argument
          arguments: [{ allowTypesBefore: "*testing.T,*testing.B,testing.TB,*rapid.T" }]
  exclusions:
    paths: [^gen/]
    presets: [std-error-handling]

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/tenure-cp/tenure]
  exclusions:
    paths: [^gen/]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
