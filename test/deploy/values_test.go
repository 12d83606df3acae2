package deploy

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestBadValuesAreRefused(t *testing.T) {
	t.Parallel()
	const etcd = "etcd: {endpoints: ['etcd:2379'], "
	const alone = "server: {enabled: false}\nbridge: {enabled: true, syncPolicies: true, remote: {endpoints: ['a:1']"
	for values, want := range map[string]string{
		"image: {repository: ''}":                                         "image.repository is empty",
		"image: {repository: 'host:5000/tenure:v1'}":                      "move it to image.tag",
		"brigde: {enabled: true}":                                         "brigde",
		"tls: {enable: false}":                                            "enable",
		"auth: {enabled: 'no'}":                                           "boolean",
		"auth: {enabled: null}":                                           "enabled",
		"server: {replicas: 2}":                                           "give 1, 3 or 5",
		"server: {peerSecret: own}":                                       "for three or more replicas",
		"server: {replicas: 3, peerSecret: a}\ntls: {clientCASecret: a}":  "a CA of their own",
		"server: {extraArgs: [--peers=a]}":                                "--peers, which the chart sets",
		"server: {extraArgs: [--insecure]}":                               "--insecure, which the chart sets",
		"etcd: {caSecret: ca}":                                            "set etcd.endpoints",
		etcd + "}":                                                        "or set etcd.plaintext=true",
		etcd + "plaintext: true, caSecret: ca}":                           "etcd.plaintext contradicts",
		etcd + "plaintext: true, username: me}":                           "set both or neither",
		"tls: {enabled: false, secretName: own}":                          "tls.enabled is false",
		"tls: {secretName: own, extraNames: [a]}":                         "the chart's own certificate",
		"auth: {enabled: false, tokens: [{name: a, secret: a}]}":          "auth.enabled is false",
		"auth: {tokens: [{name: service-monitor, secret: a}]}":            "is taken",
		"auth: {bindings: [{role: reader}]}":                              "auth.bindings[0] names nobody",
		"auth: {bindings: [{role: reader, tokens: [a]}]}":                 "not in auth.tokens",
		"auth: {bindings: [{role: reader, commonNames: [a]}]}":            "set tls.clientCASecret",
		"auth: {bindings: [{role: agent, serviceAccounts: [a/b]}]}":       "needs agents",
		"auth: {bindings: [{role: reader, agents: [a]}]}":                 "agents does not apply",
		"bridge: {enabled: true}":                                         "nothing to do",
		"bridge: {enabled: true, resources: ['*']}":                       "resources",
		"bridge: {enabled: true, resources: [pods], cluster: '*'}":        "cluster",
		"bridge: {enabled: true, resources: [pods], cluster: EU West}":    "set bridge.agent",
		"server: {enabled: false}":                                        "set bridge.enabled=true and bridge.remote.endpoints",
		"bridge: {remote: {endpoints: ['a:1']}}":                          "this release has its own",
		alone + "}}":                                                      "a name of its own",
		alone + "}, cluster: us}\nauth: {tokens: [{name: a, secret: a}]}": "give them to the server's release",
		alone + ", plaintext: true, tokenSecret: a}, cluster: us}":        "plaintext contradicts",
		alone + ", clientCertSecret: a, tokenSecret: a}, cluster: us}":    "a token and a certificate",
		"auth: {bindings: [{role: editor, serviceAccounts: [a/b]}]}":      "needs namespaces",
	} {
		_, err := runHelm(append([]string{"template", "--kube-version=1.30.0", chart}, valuesFlags(t, values)...)...)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an error with %q", values, err, want)
		}
	}
}

func TestValuesStayText(t *testing.T) {
	t.Parallel()
	const text = "a: \"b\" #c {{ .d }} $(E)\n---\n- f"
	r := newRelease(t)
	r.install(fmt.Sprintf(`
image: {tag: "1.10", pullSecrets: ["123"]}
fullnameOverride: "no"
podSecurityContext: {runAsUser: null, runAsGroup: null, fsGroup: null}
etcd: {prefix: %[2]q}
server:
  storage: {className: "true"}
  service: {annotations: {note: %[1]q}}
  podAnnotations: {note: %[1]q}
  podLabels: {tier: "1", app.kubernetes.io/name: other}
  nodeSelector: {ssd: "true"}
  tolerations: [{operator: Exists}]
  env: [{name: NOTE, value: %[1]q}]
bridge: {enabled: true, agent: "0", cluster: %[1]q, resources: ["null"], leases: [{agent: "on", selector: %[1]q}]}
monitoring: {serviceMonitor: true, prometheusRule: true, labels: {release: "1"}}`, text, "/"+text))

	server, bridge := r.createPod("no"), r.createPod("no-bridge")
	container := server.Spec.Containers[0]
	got := []string{container.Image, server.Annotations["note"], container.Env[0].Value, server.Labels["tier"], server.Spec.NodeSelector["ssd"]}
	if want := []string{"tenure:1.10", text, text, "1", "true"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if id := server.Spec.SecurityContext.RunAsUser; id != nil {
		t.Errorf("the user is %d, want it left to the platform", *id)
	}
	args, escaped := slices.Concat(container.Args, bridge.Spec.Containers[0].Args), strings.ReplaceAll(text, "$", "$$")
	for _, flag := range []string{"--etcd-prefix=/", "--cluster=", "--leases=on:"} {
		if !slices.Contains(args, flag+escaped) {
			t.Errorf("%q is missing from %q", flag+escaped, args)
		}
	}
}
