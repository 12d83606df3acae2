//go:build browser

package browser

import (
	"net/http"
	"strings"
	"testing"

	"github.com/tenure-cp/tenure/server"
	"github.com/tenure-cp/tenure/server/servertest"
	"github.com/tenure-cp/tenure/store/embedded"
)

func TestAnOutageOfEtcdIsShownAndPasses(t *testing.T) {
	t.Parallel()
	etcd, err := embedded.Start(t.Context(), embedded.Config{Dir: t.TempDir(), Listen: "127.0.0.1:0", UnsafeNoSync: true})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(etcd.Close)
	link := servertest.NewProxy(t, etcd.Endpoint())
	p := open(t, startServer(t, server.Config{EtcdEndpoints: []string{link.Addr()}}), "")
	p.callsMayFail = true
	p.see("Live", "0 claims")
	link.Drop()
	p.see("Unavailable", "The server cannot answer.", "What you see is from", "Trying again.", "0 claims")
	p.inspect("unavailable")
	link.Heal()
	link.Cut()
	p.see("Live")
}

func TestARateLimitSlowsThePageDown(t *testing.T) {
	t.Parallel()
	p := open(t, startServer(t, server.Config{Limits: server.Limits{CallerRate: 0.25, CallerBurst: 1}}), "")
	p.callsMayFail = true
	p.see("Slowed", "The server is limiting this page's calls.", "What you see is from", "0 claims")
	p.see("Live")
}

func TestARefusedHostNameIsNamed(t *testing.T) {
	t.Parallel()
	origin := proxy(t, newWorld(t), func(r *http.Request) bool {
		r.Host = "tenure.example.org"
		return true
	})
	p := attach(startChromium(t), t, origin, "")
	p.callsMayFail = true
	p.see("The server does not answer to this host name.", `"tenure.example.org"`, "--allowed-hosts")
	if strings.Contains(p.text(), "needs a token") {
		t.Error("the page asks for a token")
	}
}
