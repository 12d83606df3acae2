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

	"github.com/tenure-cp/tenure/server"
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
	s, err := server.New(server.Config{GRPCListen: "127.0.0.1:0", HTTPListen: "127.0.0.1:0", DataDir: t.TempDir(), AuthConfigFile: authFile})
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
	return s.HTTPAddr(), tokenFile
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
