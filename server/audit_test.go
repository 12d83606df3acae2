package server

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"
)

// audited returns the audit log's lines, each without its time and host.
func (w guarded) audited() (lines []string) {
	for text := range strings.Lines(string(must(os.ReadFile(w.cfg.AuditLogFile))(w.t))) {
		var line struct {
			Time                                   time.Time
			Event, Identity, Host, Method, Outcome string
			Target                                 json.RawMessage
		}
		if err := json.Unmarshal([]byte(text), &line); err != nil || line.Time.IsZero() || line.Host != "127.0.0.1" || strings.Contains(text, "the-secret") {
			w.t.Errorf("the line %s is malformed or has a secret: %v", text, err)
		}
		lines = append(lines, fmt.Sprintf("%s [%s] %s %s %s", line.Event, line.Identity, line.Method, line.Target, line.Outcome))
	}
	return lines
}

func TestTheAuditLogSaysWhoDidWhat(t *testing.T) {
	t.Parallel()
	w := newGuarded(t)
	operator, agent, editor := w.as("operator"), w.as("agent"), w.as("editor")
	a, web := agent.join("a"), objectIn("prod")
	b := fmt.Sprintf(`"memberUid":%q`, operator.field("Register", `{"agent":"b","name":"pod","ttl":"600s"}`, "uid"))
	const config = `"config":{"password":"the-secret-config"}`
	must(agent.call("Heartbeat", "{"+a+"}"))(t)
	must(agent.call("Acquire", "{"+a+","+web+","+config+"}"))(t)
	must(operator.call("Acquire", "{"+b+","+objectIn("dev")+"}"))(t)
	must(operator.call("ListClaims", ""))(t)

	must(w.as("rival").call("BatchAcquire", "{"+b+`,"items":[{`+web+`,"preempt":true,"priority":1,`+config+"}]}"))(t)
	_, _ = operator.call("Revoke", "{"+web+`,"etag":"stale"}`)
	operator.fetch(http.MethodPost, "/v1/agents/a:freeze", `{"duration":"1s"}`)
	for _, namespace := range []string{"prod", "dev"} {
		_, _ = editor.call("ApplyPolicies", `{"policies":[{"namespace":"`+namespace+`","name":"p","agent":"a","selectors":[{"kind":"Job"}],`+config+"}]}")
	}
	_, _ = agent.call("DeleteAgent", `{"name":"x\u202e\n`+strings.Repeat("x", 1<<20)+`"}`)
	_, _ = w.as("nobody").call("DeletePolicy", `{"name":"p"}`)
	w.as("nobody").fetch(http.MethodGet, "/metrics", "")
	_, _ = editor.call("DeletePolicy", `{"name":"`+strings.Repeat("x", 1<<20)+`"}`)
	want := []string{
		`preemption [token:rival] BatchAcquire {"object":"ConfigMap/prod/web","fromAgent":"a","toAgent":"b","toMember":"pod"} CLAIM_DRAINING`,
		`action [token:operator] Revoke {"object":"ConfigMap/prod/web"} ETAG_MISMATCH`,
		`action [token:operator] FreezeAgent {"agent":"a"} OK`,
		`action [token:editor] ApplyPolicies {"policies":"prod/p"} OK`,
		`denial [token:editor] ApplyPolicies {"policies":"dev/p"} PERMISSION_DENIED`,
		`denial [token:agent] DeleteAgent {"agent":"x` + "\ufffd\ufffd" + strings.Repeat("x", 251) + `…"} PERMISSION_DENIED`,
		`denial [] DeletePolicy {"policy":"p"} UNAUTHENTICATED`,
		`denial [] /metrics {} UNAUTHENTICATED`,
		`action [token:editor] DeletePolicy {"policy":"` + strings.Repeat("x", 256) + `…"} LIMIT_EXCEEDED`,
	}
	for name, route := range routes() {
		w.sending().fetch(route[0], route[1], "")
		want = append(want, "denial [] "+name+" {} UNAUTHENTICATED")
	}
	if got := w.audited(); !slices.Equal(got, want) {
		t.Errorf("got\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}
