//go:build browser

package browser

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"testing"

	"github.com/chromedp/chromedp"
)

func TestARefreshDisturbsNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	member := w.join("sync", "pod")
	w.acquire(member, series("ConfigMap", "web", 40)...)
	p := w.open("#/claims")
	p.rows(40)

	// The address drops the space, so it stays only if the field is left alone.
	p.press("/web ")
	p.until("location.hash", "#/claims?nameContains=web")
	w.acquire(member, object("ConfigMap", "web-900"))
	p.rows(41)
	p.until("document.activeElement.value", "web ")

	p.eval(`(window.chosen = document.querySelectorAll("tbody a")[40], chosen.focus(), getSelection().selectAllChildren(chosen))`)
	const place = "Math.round(chosen.getBoundingClientRect().top)"
	before := p.eval(place)
	w.acquire(member, object("ConfigMap", "web-901"))
	p.rows(42)
	p.until(place, before)
	w.acquire(member, object("ConfigMap", "a-web"))
	w.leave(member)
	p.see("prod/a-web ConfigMap Reserved", "prod/web-020 ConfigMap Reserved")
	p.until(focused, "prod/web-020")
	p.until("getSelection()", "prod/web-020")
}

func TestFocusFollowsARowThatMoves(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	small := w.join("small", "pod")
	w.acquire(w.join("large", "pod"), series("ConfigMap", "web", 2)...)
	p := w.open("")
	p.until(firstRow, "large")
	p.tabTo("small")
	w.acquire(small, series("Secret", "key", 3)...)
	p.until(firstRow, "small")
	p.until(focused, "small")
}

func TestAnOutageIsShownAndPasses(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.acquire(w.join("sync", "pod"), object("ConfigMap", "web"))
	p := w.open("")
	p.callsMayFail = true
	p.see("Live", "1 claim,")
	w.Stop()
	p.see("Offline", "The server cannot be reached.", "What you see is from", "1 claim,")
	p.shoot("offline")
	w.Restart()
	p.see("Live")
	p.until(`document.querySelector("[role=alert]").textContent`, "")

	p.visit("#/claims?state=LOST")
	p.see("The server refused.", "LOST")
	p.inspect("refused")
}

// proxy serves the dashboard below a path, and returns that address. It passes on the requests that admit allows.
func proxy(t *testing.T, w *world, admit func(*http.Request) bool) string {
	forward := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: w.HTTPAddr()})
	front := httptest.NewServer(http.StripPrefix("/tenure", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if admit(r) {
			forward.ServeHTTP(w, r)
		}
	})))
	t.Cleanup(func() {
		front.CloseClientConnections()
		front.Close()
	})
	return front.URL + "/tenure"
}

func TestASlowSearchGivesWayToTheNext(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.acquire(w.join("sync", "pod"), object("ConfigMap", "web"), object("ConfigMap", "worker"))
	release := make(chan struct{})
	origin := proxy(t, w, func(r *http.Request) bool {
		if r.URL.Query().Get("nameContains") == "w" {
			select {
			case <-release:
			case <-r.Context().Done():
			}
		}
		return r.Context().Err() == nil
	})
	p := attach(startChromium(t), t, origin, "#/claims")
	p.rows(2)
	p.press("/w")
	p.awaitRequests("nameContains=w&", 1)
	p.press("e")
	p.rows(1)
	slow := p.requests("nameContains=w&")
	close(release)
	p.awaitRequests("nameContains=we&", p.requests("nameContains=we&")+3)
	if p.requests("nameContains=w&") > slow {
		t.Error("the earlier search is still being repeated")
	}
	p.rows(1)
}

func (p *tab) awaitRequests(text string, n int) {
	p.t.Helper()
	eventually(p.t, func() bool { return p.requests(text) >= n }, func() string { return "too few requests for " + text })
}

func TestAHiddenTabRests(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	p := w.open("")
	p.see("0 agents")

	ctx, closeOther := chromedp.NewContext(p.ctx, chromedp.WithNewWindow(false))
	t.Cleanup(closeOther)
	other := attach(ctx, t, p.origin, "")
	p.until("document.hidden", "true")
	before := p.requests("/v1/status")
	other.awaitRequests("/v1/status", other.requests("/v1/status")+4)
	if more := p.requests("/v1/status") - before; more > 1 { // one may have been on its way
		t.Errorf("the hidden tab made %d calls", more)
	}

	w.join("sync", "pod")
	closeOther()
	p.see("1 agent ")
}
