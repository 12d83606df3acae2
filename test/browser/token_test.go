//go:build browser

package browser

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/tenure-cp/tenure/server"
	"github.com/tenure-cp/tenure/test/kubetest"
)

const (
	readerToken = "reader-0123456789abcdef"
	authConfig  = `
tokens: [{name: reader, file: token}]
bindings: [{role: reader, tokens: [reader]}]
`
)

func write(t *testing.T, path, text string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

// startGuarded returns the address of a server that takes readerToken, and the file that says so.
func startGuarded(t *testing.T) (addr, tokenFile string) {
	t.Helper()
	dir := t.TempDir()
	tokenFile, authFile := filepath.Join(dir, "token"), filepath.Join(dir, "auth.yaml")
	write(t, tokenFile, readerToken)
	write(t, authFile, authConfig)
	return startServer(t, server.Config{AuthConfigFile: authFile}), tokenFile
}

// startServer returns the HTTP address of a server that ends with the test.
func startServer(t *testing.T, cfg server.Config) string {
	t.Helper()
	cfg.GRPCListen, cfg.HTTPListen = "127.0.0.1:0", "127.0.0.1:0"
	if cfg.EtcdEndpoints == nil {
		cfg.DataDir = t.TempDir()
	}
	s, err := server.New(cfg)
	if err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithCancel(context.Background())
	result := make(chan error, 1)
	go func() { result <- s.Run(ctx) }()
	t.Cleanup(func() {
		stop()
		if err := <-result; err != nil {
			t.Error(err)
		}
	})
	starting, cancel := context.WithTimeout(ctx, waitLimit)
	defer cancel()
	if err := s.WaitReady(starting); err != nil {
		t.Fatal(err)
	}
	return s.HTTPAddr()
}

func TestThePageAsksForAToken(t *testing.T) {
	t.Parallel()
	addr, tokenFile := startGuarded(t)
	p := open(t, addr, "#/agents")
	p.callsMayFail = true
	const asks, shows, refused = "This server needs a token", "There are no agents here.", "The server refused these credentials."

	p.see(asks)
	p.inspect("token")
	p.press("wrong-0123456789abcdef" + kb.Enter)
	p.see(refused, asks)
	p.inspect("token-refused")
	p.press(readerToken + kb.Enter)
	p.see(shows)
	p.do(chromedp.Reload())
	p.see(shows)
	p.until(`[location.hash, localStorage.length, document.cookie, document.querySelector("#token").value]`, "#/agents,0,,")

	p.tabTo("Forget token")
	p.press(kb.Enter)
	p.see(asks)
	p.until("sessionStorage.length", "0")

	p.press(readerToken + kb.Enter)
	p.see(shows)
	write(t, tokenFile, "rotated-0123456789abcdef")
	p.see(refused, asks)
	if strings.Contains(p.text(), shows) {
		t.Error("the page still shows what a revoked token had read")
	}
	if n := p.requests("0123456789abcdef"); n > 0 {
		t.Errorf("%d addresses held a token", n)
	}
}

func TestAServiceAccountSignsIn(t *testing.T) {
	t.Parallel()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	cluster, err := kubetest.Start(t.Context(), kubetest.Config{})
	check(err)
	t.Cleanup(cluster.Stop)
	dir, accounts := t.TempDir(), kubernetes.NewForConfigOrDie(cluster.RESTConfig()).CoreV1().ServiceAccounts("default")
	check(cluster.WriteKubeconfig(filepath.Join(dir, "kubeconfig"), ""))
	write(t, filepath.Join(dir, "auth.yaml"), "kubernetes: {kubeconfig: kubeconfig}\nbindings: [{role: reader, serviceAccounts: [default/on-call]}]")
	p := open(t, startServer(t, server.Config{AuthConfigFile: filepath.Join(dir, "auth.yaml")}), "#/agents")
	p.callsMayFail = true
	for _, c := range []struct{ account, shows string }{{"stranger", "lacks the role reader"}, {"on-call", "There are no agents here."}} {
		_, err := accounts.Create(t.Context(), &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: c.account}}, metav1.CreateOptions{})
		check(err)
		request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{Audiences: []string{"tenure"}}}
		request, err = accounts.CreateToken(t.Context(), c.account, request, metav1.CreateOptions{})
		check(err)
		p.see("This server needs a token")
		p.eval(`document.querySelector("#token").value = ` + quote(request.Status.Token))
		p.press(kb.Enter)
		p.see(c.shows)
	}
}
