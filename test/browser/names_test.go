//go:build browser

package browser

import (
	"strconv"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

const (
	markup = `<img src=x onerror=alert(1)><b>`
	hebrew = "שלום"
	arabic = "مرحبا"
)

var hostile = []string{
	markup, `</script>"'&amp;` + "`${x}`", `../a//b\c`, "a#b?c=d&name=e", "100%25 + %zz", "javascript:alert(1)", "__proto__",
	hebrew + " 1", "z" + strings.Repeat("\u0301", 60), strings.Repeat("W", 250),
}

func TestNamesStayText(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	rival := w.join("rival", "pod")
	for _, name := range hostile {
		member := w.register(&tenurev1.RegisterRequest{Agent: "sync", Name: name, Report: &tenurev1.Report{Role: name}})
		thing := &tenurev1.Object{Cluster: name, Kind: "Thing", Namespace: name, Name: name}
		w.must(w.claims.Acquire(t.Context(), &tenurev1.AcquireRequest{MemberUid: member, Object: thing, Source: name, Config: config(name, name)}))
		w.report(map[string]string{name: name}, thing)
		w.collide(rival, thing, 1)
	}
	w.apply(&tenurev1.Policy{Name: markup, Agent: "rival", Selectors: []*tenurev1.Selector{{Kind: "Thing"}}})

	const injected = `document.querySelectorAll("main img, main b, main script").length`
	p := w.open("")
	for _, view := range []struct{ title, fragment string }{{"Conflicts", "#/conflicts"}, {"sync", "#/agent?name=sync"}, {"Claims", "#/claims"}} {
		p.visit(view.fragment)
		p.until(title, view.title+" · Tenure")
		p.see(hostile...)
		p.until(injected, "0")
		p.inspect("hostile-" + strings.ToLower(view.title))
	}
	for _, name := range hostile {
		shown := name + "/" + name
		if strings.Contains(name, "/") {
			shown = strconv.Quote(name) + "/" + name
		}
		p.click(shown)
		p.see("its member "+name+" holds it", "Source "+name, "Labels "+name+" "+name, markup+" rival Lost")
		p.until(`document.querySelector("h1").textContent`, shown)
		p.until(injected, "0")
		p.eval("history.back()")
	}

	p.until(title, "Claims · Tenure")
	p.press("/#b?c=d&")
	p.rows(1)
	p.do(chromedp.Reload())
	p.rows(1)
	p.until(search, "#b?c=d&")
}

func TestObjectsThatDifferLookDifferent(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	member := w.join("sync", "pod")
	for _, thing := range []*tenurev1.Object{
		{Group: "apps", Kind: "Deployment", Namespace: "prod", Name: "web"}, {Kind: "Deployment.apps", Name: "prod/web"},
	} {
		w.must(w.claims.Acquire(t.Context(), &tenurev1.AcquireRequest{MemberUid: member, Object: thing}))
	}
	p := w.open("#/claims")
	p.see("prod/web Deployment.apps", `"prod/web" .Deployment%2Eapps`)

	p.visit("#/claim?kind=deploy&name=web")
	p.see("Did you mean one of these?", "prod/web Deployment.apps sync")
}

func TestNamesCannotReorderTheirNeighbours(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	thing := &tenurev1.Object{Kind: "Thing", Namespace: hebrew, Name: arabic}
	w.must(w.claims.Acquire(t.Context(), &tenurev1.AcquireRequest{MemberUid: w.join("sync", hebrew), Object: thing, Config: config("file", "a\u202egnp.exe")}))
	p := w.open("#/claims")
	p.click(hebrew)
	p.see(`"file": "a\u202egnp.exe"`)
	p.until(`[...document.querySelector("h1").children].map((e) => e.offsetLeft).reduce((namespace, name) => namespace < name)`, "true")
	p.inspect("hostile-claim")

	// The server refuses such a name, but a link can still carry one.
	p.callsMayFail = true
	p.visit("#/claim?kind=Thing&name=a%E2%80%AEb%00")
	p.see(`Thing a\u202eb\u0000`, "The server refused.")
}

func TestThePolicyStopsMarkup(t *testing.T) {
	t.Parallel()
	p := newWorld(t).open("")
	p.mayViolate = true
	p.see("Live")
	p.until(`(() => { try { document.body.innerHTML = "<b>"; } catch (e) { return e.name; } })()`, "TypeError")
	// This also shows that a violation would fail any other test.
	eventually(t, func() bool {
		p.mu.Lock()
		defer p.mu.Unlock()
		return len(p.problems) > 0
	}, func() string { return "the console showed no violation" })
}

func TestNamesThatLookAlikeAreSpelledOut(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	member := w.join("sync", "pod")
	shown := map[string]string{
		"api": "api", "\u0430pi": `\u0430pi`, "ap\u200di": `ap\u200di`, "api\ufe0f": `api\ufe0f`, "api\u3164": `api\u3164`, "\uff41pi": `\uff41pi`,
		"a-b": "a-b", "a\u2010b": `a\u2010b`, "a b": "a b", "a  b": `a \u0020b`, "a\u00a0b": `a\u00a0b`,
		"caf\u00e9": "caf\u00e9", "cafe\u0301": `cafe\u0301`, "\u0441\u043e": `\u0441\u043e`,
		"привет-web": "привет-web", "日本語": "日本語", "می\u200cخواهم": "می\u200cخواهم",
	}
	for name := range shown {
		w.acquire(member, object("Thing", name))
	}
	p := w.open("#/claims")
	for _, text := range shown {
		p.see("prod/" + text + " Thing")
	}
	p.inspect("lookalikes")
}
