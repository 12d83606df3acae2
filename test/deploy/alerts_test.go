package deploy

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/tenure-cp/tenure/test/kubetest"
)

func promtool(t *testing.T, args ...string) (string, error) {
	path, err := kubetest.Program(t.Context(), "promtool")
	must(t, err)
	return output(command(path, args...))
}

func TestAlertsFireWhenTheyShould(t *testing.T) {
	t.Parallel()
	must(t, errOf(promtool(t, "check", "rules", chart+"/alerts.yaml")))
	must(t, errOf(promtool(t, "test", "rules", "testdata/alerts_test.yaml")))
}

func monitoringSpec[Spec any](r release, resource, name string) Spec {
	body, err := admin.RESTClient().Get().AbsPath("/apis/monitoring.coreos.com/v1/namespaces", r.namespace, resource, name).DoRaw(r.t.Context())
	must(r.t, err)
	var object struct{ Spec Spec }
	must(r.t, json.Unmarshal(body, &object))
	return object.Spec
}

type serviceMonitor struct {
	Endpoints []struct {
		Port, Path, Scheme string
		Authorization      struct{ Credentials corev1.SecretKeySelector }
		TLSConfig          struct {
			ServerName string
			CA         struct{ Secret corev1.SecretKeySelector }
		}
	}
}

func TestServiceMonitorGetsEverySeriesThatTheRulesName(t *testing.T) {
	t.Parallel()
	const values = "{monitoring: {serviceMonitor: true, prometheusRule: true}, bridge: {enabled: true, resources: [limitranges]}}"
	r := newRelease(t)
	r.install(values)
	server := r.start("tenure", t.TempDir(), nil)
	must(t, errOf(r.upgrade(values))) // The running server keeps the token that it started with.

	e := monitoringSpec[serviceMonitor](r, "servicemonitors", "tenure").Endpoints[0]
	token := r.secret(e.Authorization.Credentials.Name, e.Authorization.Credentials.Key)
	config := trusting(r.secret(e.TLSConfig.CA.Secret.Name, e.TLSConfig.CA.Secret.Key), e.TLSConfig.ServerName)
	scrape := func() (string, error) { return get(e.Scheme+"://"+server.addrs[e.Port]+e.Path, token, config) }

	rules := string(monitoringSpec[json.RawMessage](r, "prometheusrules", "tenure"))
	must(t, errOf(promtool(t, "check", "rules", tempFile(t, rules))))
	rules = strings.ReplaceAll(rules, `\"`, `"`)
	selectors := regexp.MustCompile(`(tenure_\w+)\{job="tenure",namespace="`+r.namespace+`"(?:,(\w+)=~?"([^"]+)")?\}`).FindAllStringSubmatch(rules, -1)
	ofBridge := regexp.MustCompile(`(tenure_\w+)\{namespace="`+r.namespace+`",job="tenure-bridge"\}`).FindAllStringSubmatch(rules, -1)
	if len(selectors) == 0 || len(ofBridge) == 0 || len(selectors)+len(ofBridge) != strings.Count(rules, "tenure_") {
		t.Fatalf("not every selector is bound to the release: %s", rules)
	}

	// A method has no series until it is called.
	bridge := r.start("tenure-bridge", t.TempDir(), server)
	must(t, errOf(server.operator()("claim run Job/stranded --agent gone --sticky -- true")))
	b := monitoringSpec[serviceMonitor](r, "servicemonitors", "tenure-bridge").Endpoints[0]
	for _, selector := range ofBridge {
		eventually(t, func() error {
			return saying("\n" + selector[1] + "{")(get("http://"+bridge.addrs[b.Port]+b.Path, "", nil))
		})
	}
	for _, selector := range selectors {
		for value := range strings.SplitSeq(selector[3], "|") {
			pattern := `(?m)^` + selector[1] + `[ {]`
			if value != "" {
				pattern = fmt.Sprintf(`(?m)^%s\{.*\b%s=%q`, selector[1], selector[2], value)
			}
			eventually(t, func() error {
				metrics, err := scrape()
				if err == nil && !regexp.MustCompile(pattern).MatchString(metrics) {
					return fmt.Errorf("no series matches %s", pattern)
				}
				return err
			})
		}
	}
}
