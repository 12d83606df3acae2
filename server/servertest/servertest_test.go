package servertest_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/tenure-cp/tenure/server/servertest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// rest returns the body of the reply, or the text of the error.
func rest(t *testing.T, addr, method, path, body string) string {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, "http://"+addr+path, strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	request.Close = true
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		return err.Error()
	}
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestReplicasAndRestartsShareTheData(t *testing.T) {
	t.Parallel()
	first := servertest.Start(t)
	replica, addr := first.AddReplica(), first.HTTPAddr()
	rest(t, addr, http.MethodPost, "/v1/members:register", `{"agent":"sync","name":"m"}`)
	hasAgent := func(addr string) bool {
		return strings.Contains(rest(t, addr, http.MethodGet, "/v1/agents", ""), `"name":"sync"`)
	}

	first.Stop()
	if hasAgent(addr) {
		t.Error("a stopped server answers")
	}
	if !hasAgent(replica.HTTPAddr()) {
		t.Error("the replica does not have the agent")
	}
	first.Restart()
	if !hasAgent(addr) {
		t.Error("after a restart, the old address does not have the agent")
	}
	if hasAgent(servertest.Start(t).HTTPAddr()) {
		t.Error("an unrelated server has the agent")
	}
}

func TestAServerThatBelongsToNoTestStopsWithItsReplicas(t *testing.T) {
	t.Parallel()
	first, stop, err := servertest.Open()
	if err != nil {
		t.Fatal(err)
	}
	replica := first.AddReplica()
	rest(t, first.HTTPAddr(), http.MethodPost, "/v1/members:register", `{"agent":"opened","name":"m"}`)
	for _, want := range []bool{true, false} {
		if got := rest(t, replica.HTTPAddr(), http.MethodGet, "/v1/agents", ""); strings.Contains(got, `"name":"opened"`) != want {
			t.Errorf("the replica says %s", got)
		}
		stop()
	}
}
