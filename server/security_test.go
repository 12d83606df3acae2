package server

import (
	"fmt"
	"net/http"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	healthpb "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/tenure-cp/tenure/api"
)

const (
	denied  = api.ReasonPermissionDenied
	unknown = api.ReasonUnauthenticated
)

func objectIn(namespace string) string {
	return fmt.Sprintf(`"object":{"kind":"ConfigMap","namespace":%q,"name":"web"}`, namespace)
}

func (v visitor) join(agent string) string {
	return fmt.Sprintf(`"memberUid":%q`, v.field("Register", fmt.Sprintf(`{"agent":%q,"ttl":"600s"}`, agent), "uid"))
}

func TestEachRoleMayCallOnlyItsMethods(t *testing.T) {
	t.Parallel()
	w := newGuarded(t)
	const read = "Get|List|Watch|Check|Explain"
	for holder, allowed := range map[string]string{
		"admin":    "$", // known, and bound to nothing
		"reader":   read,
		"reporter": read + "|Report|Forget",
		"agent":    read + "|Register|Heartbeat|Deregister|Acquire|Release|Batch|UpdateClaim|Cancel|Transfer",
		"editor":   read + "|ApplyPolicies|DeletePolicy|ActivatePolicy",
		"operator": ".",
	} {
		v, may := w.as(holder), regexp.MustCompile("^("+allowed+")")
		for name := range rpcs() {
			v.expect(name, "", map[bool]api.Reason{false: denied}[may.MatchString(name)])
		}
	}
	stranger := w.sending()
	for name := range rpcs() {
		stranger.expect(name, "", unknown)
	}
	if _, err := healthpb.NewHealthClient(stranger.conn).Check(t.Context(), &healthpb.HealthCheckRequest{}); err != nil {
		t.Errorf("gRPC health without credentials: %v", err)
	}
	for path, want := range map[string]api.Reason{"/healthz": "", "/readyz": "", "/openapi.json": unknown} {
		if got := stranger.fetch(http.MethodGet, path, ""); got != want {
			t.Errorf("%s without credentials: got %q, want %q", path, got, want)
		}
	}
}

func TestNobodyPassesForAnother(t *testing.T) {
	t.Parallel()
	w := newGuarded(t)
	const admin = "spiffe://example.org/admin"
	bearer := "Bearer " + secretOf("operator")
	for _, c := range []struct {
		visitor
		want api.Reason
	}{
		{w.withCertificate(w.ca.issue(t, "admin")), ""},
		{w.withCertificate(w.ca.issue(t, "", admin)), ""},
		{w.sending("authorization", strings.ToLower(bearer)), ""},
		{w.as("admin"), denied},
		{w.withCertificate(w.ca.issue(t, "operator")), denied},
		{w.withCertificate(w.ca.issue(t, "token:operator")), denied},
		{w.withCertificate(w.ca.issue(t, admin)), denied},
		{w.withCertificate(w.ca.issue(t, "admin", "spiffe://example.org/other")), denied},
		{w.withCertificate(w.ca.issue(t, "admin", admin, admin+"2")), unknown},
		{w.withCertificate(w.ca.issue(t, "admin"), "authorization", "Bearer wrong"), unknown},
		{w.withCertificate(w.ca.issue(t, "admin"), "authorization", "Bearer "+secretOf("reader")), denied},
		{w.sending("authorization", secretOf("operator")), unknown},
		{w.sending("authorization", bearer, "authorization", bearer), unknown},
		{w.sending("tenure-gateway-certificate-bin", "cn:admin"), unknown},
		{w.withCertificate(w.ca.issue(t, "nobody"), "grpc-metadata-tenure-gateway-certificate-bin", "Y246YWRtaW4="), denied},
		{w.withCertificate(w.ca.issue(t, "nobody"), "grpc-metadata-authorization", bearer), denied},
	} {
		c.expect("Evict", `{"memberUid":"none"}`, c.want)
	}
}

func TestAnAgentStaysWithinItsBinding(t *testing.T) {
	t.Parallel()
	w := newGuarded(t)
	agent, rival, reporter := w.as("agent"), w.as("rival"), w.as("reporter")
	a, b, prod, dev := agent.join("a"), agent.join("b"), objectIn("prod"), objectIn("dev")
	body := func(parts ...string) string { return "{" + strings.Join(parts, ",") + "}" }

	rival.expect("Register", `{"agent":"a"}`, denied)
	rival.expect("Register", `{"agent":"new","mode":"SHARDED","external":true}`, denied)
	rival.expect("Register", `{"agent":"b","mode":"SHARDED"}`, api.ReasonModeMismatch)
	rival.expect("Heartbeat", `{"memberUid":"gone"}`, api.ReasonLeaseEnded)
	for _, name := range []string{"Heartbeat", "Deregister", "BatchAcquire", "BatchRelease"} {
		rival.expect(name, body(a), denied)
	}
	for _, name := range []string{"Acquire", "Release", "UpdateClaim", "CancelPreemption", "Transfer"} {
		rival.expect(name, body(a, prod), denied)
		agent.expect(name, body(a, dev), denied) // though its binding for b has every namespace
		agent.expect(name, body(a, `"object":{"cluster":"eu","kind":"K","namespace":"prod","name":"n"}`), denied)
		agent.expect(name, body(a, prod), "")
		agent.expect(name, body(a, objectIn("")), "")
	}
	agent.expect("Acquire", body(a, prod, `"preempt":true`), denied)
	agent.expect("Acquire", body(b, dev, `"preempt":true`), "")
	agent.expect("Transfer", body(prod, `"toAgent":"b","etag":"x"`), denied)
	agent.expect("Transfer", body(a, prod, `"toAgent":"b","token":"1","etag":"x"`), denied)
	agent.expect("BatchAcquire", body(a, `"atomic":true,"items":[`+body(prod)+","+body(dev)+"]"), denied)

	outcomes := regexp.MustCompile(`\{"(claim|released)"|"reason":"PERMISSION_DENIED"\}\}`)
	token := `"token":"` + agent.field("Acquire", body(a, prod), "token") + `"`
	for _, c := range []struct {
		name  string
		items []string
		want  []bool
	}{
		{"BatchAcquire", []string{body(dev), body(prod), body(prod, `"preempt":true`)}, []bool{false, true, false}},
		{"BatchAcquire", []string{body(dev)}, []bool{false}},
		{"BatchRelease", []string{body(prod, token), body(dev, token)}, []bool{true, false}},
	} {
		reply := must(agent.call(c.name, body(a, `"items":[`+strings.Join(c.items, ",")+"]")))(t)
		var got []bool
		for _, match := range outcomes.FindAllStringSubmatch(strings.Join(strings.Fields(reply), ""), -1) {
			got = append(got, match[1] != "")
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s %s: allowed %v, want %v, in %s", c.name, c.items, got, c.want, reply)
		}
	}
	for _, name := range []string{"ReportObjects", "ForgetObjects"} {
		reporter.expect(name, `{"objects":[`+body(dev)+`]}`, "")
		reporter.expect(name, `{"objects":[`+body(dev)+`,{"object":{"cluster":"eu"}}]}`, denied)
	}
}

func TestAMemberIsKnownAtOnceOnAnotherReplica(t *testing.T) {
	t.Parallel()
	w := newGuarded(t)
	owner, rival := w.as("agent"), w.replica().as("rival")
	for range 100 {
		if _, err := rival.call("Deregister", "{"+owner.join("a")+"}"); api.ReasonOf(err) != denied {
			t.Fatalf("deregistering another agent's new member: %v", err)
		}
	}
}

func TestOperatorsActionsAreRecordedWithoutSecrets(t *testing.T) {
	t.Parallel()
	w := newGuarded(t)
	agent, admin := w.as("agent"), w.withCertificate(w.ca.issue(t, "admin"))
	member, web := agent.join("a"), objectIn("prod")
	etag := w.as("operator").field("Acquire", "{"+member+","+web+`,"config":{"password":"the-secret-config"}}`, "etag")
	if got := admin.fetch(http.MethodPost, "/v1/claims:revoke", fmt.Sprintf(`{%s,"etag":%q}`, web, etag)); got != "" {
		t.Fatal(got)
	}
	must(agent.call("Deregister", "{"+member+"}"))(t)
	if actor := admin.field("GetClaim", "{"+web+"}", "actor"); actor != "cn:admin" {
		t.Errorf("the history's actor is %q", actor)
	}
	w.as("nobody").expect("ListAgents", "", unknown)

	log := w.log.String()
	for _, want := range []string{
		"caller=cn:admin host=127.0.0.1 method=Revoke result=OK object=ConfigMap/prod/web",
		"caller=token:operator host=127.0.0.1 method=Acquire", "reason=UNAUTHENTICATED",
	} {
		if !strings.Contains(log, want) {
			t.Errorf("the log lacks %q:\n%s", want, log)
		}
	}
	if strings.Contains(log, "the-secret") || strings.Contains(log, "caller=token:agent") {
		t.Errorf("the log has a secret, or an agent's own work:\n%s", log)
	}
}

func TestAWithdrawnTokenEndsItsWatch(t *testing.T) {
	t.Parallel()
	w := newGuarded(t)
	reader := w.as("reader")
	next := reader.open(t.Context(), "WatchClaims", "")
	must(next())(t)

	write(t, filepath.Join(filepath.Dir(w.cfg.AuthConfigFile), "reader"), secretOf("successor"))
	eventually(t, "the new token works", func() bool { return w.as("successor").fetch(http.MethodGet, "/v1/agents", "") == "" })
	reader.expect("ListAgents", "", unknown)
	agent := w.as("agent")
	must(agent.call("Acquire", "{"+agent.join("a")+","+objectIn("prod")+"}"))(t)
	for {
		if reply, err := next(); api.ReasonOf(err) == unknown {
			return
		} else if err != nil || strings.Contains(reply, "web") {
			t.Fatalf("the watch gave %s, %v", reply, err)
		}
	}
}
