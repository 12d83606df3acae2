//go:build browser

package browser

import (
	"flag"
	"os"
	"path/filepath"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
)

var shots = flag.String("shots", "", "a directory to write a screenshot of each view to")

var views = []struct {
	name, fragment string
	shows          []string
}{
	{"overview", "#/", []string{
		"2,261 claims, 4 agents and 2 policies.", "2 agents are unhealthy.",
		"Held 2,016", "Reserved 244", "Draining 1 ", "Unowned 12", "Pending 3", "Conflicts 2", "No member is alive", "prod/checkout",
	}},
	{"agents", "#/agents", []string{"autoscaler Single active Healthy 2 of 2 ready 3", "Unhealthy Frozen", "729 held, 96 reserved, 1 draining"}},
	{"agent", "#/agent?name=sync-eu", []string{
		"Only 2 of 3 expected members are ready", "Ready Lease alive Active Leader 620 620 48%", "Not ready Reported unhealthy", "AllMembersReady False", "Drain timeout 2m 30s",
	}},
	{"agent-standby", "#/agent?name=autoscaler", []string{"Paused by member autoscaler-0"}},
	{"agent-frozen", "#/agent?name=backup", []string{"Frozen. All members are paused, and resume in 5d. Reason: storage migration"}},
	{"agent-missing", "#/agent?name=nobody", []string{"There is no such agent."}},
	{"claims", "#/claims", []string{"prod/sync-eu-0-007 Secret Held sync-eu sync-eu-0 Acquired"}},
	{"claim", checkout, []string{
		"autoscaler owns this object, and its member autoscaler-0 holds it.", "Policy web-tier gives it to autoscaler.", "Owner's health Healthy",
		"Acquired autoscaler member autoscaler-0", "autoscaler sync-us Claim held 14", "fallback sync-us Lost", `"targetCPU": "70%"`, "team payments",
		`Pending config of policy web-tier { "targetCPU": "60%" } It is applied when a user next changes the object.`, "tenure policy activate web-tier",
		"Oldest first Policy matched autoscaler", "autoscaler-0 Latest",
	}},
	{"claim-draining", "#/claim?kind=Service&namespace=prod&name=edge-001", []string{"has been asked to let go.",
		"127.0.0.1 asked to transfer it, and the drain began", "When sync-us-0 lets go, or at the latest in ", ", it goes to sync-eu.",
		"Asked to let go sync-us member sync-us-0 at the request of 127.0.0.1 Latest",
	}},
	{"claim-reserved", "#/claim?kind=Volume&namespace=prod&name=data-000", []string{"none of its members holds it. Its last holder died or deregistered."}},
	{"claim-unowned", "#/claim?kind=Ingress&namespace=prod&name=legacy-000", []string{"Nobody owns this object. It exists, but no policy matches it."}},
	{"claim-unknown", "#/claim?kind=Pod&name=nothing", []string{"Tenure knows no such object. Nobody has claimed or reported it."}},
	{"claims-by-group", "#/claims?kind=Deployment.apps&nameContains=checkout", []string{"prod/checkout"}},
	{"claims-by-path", "#/claims?nameContains=prod%2Fcheckout", []string{"Showing all kinds in namespace prod", "prod/checkout"}},
	{"claims-as-printed", "#/claims?nameContains=Deployment.apps%2Fcheckout", []string{"Showing the kind Deployment.apps, with checkout in the name.", "prod/checkout"}},
	{"claims-as-in-a-message", "#/claims?nameContains=Deployment.apps%2Fprod%2Fcart", []string{"Deployment.apps in namespace prod", "prod/cart"}},
	{"claim-by-group", "#/claim?kind=Deployment.apps&namespace=prod&name=cart", []string{"Deployment.apps prod/cart", "autoscaler owns this object"}},
	{"claim-as-printed", "#/claim?namespace=prod&name=Deployment.apps%2Fsearch", []string{"Deployment.apps prod/search", "autoscaler owns this object"}},
	{"claim-nameless", "#/claim?name=search", []string{"This address names no object."}},
	{"policies", "#/policies", []string{"web-tier autoscaler Deployment.apps 10 Lazy after first 3 3"}},
	{"conflicts", "#/conflicts?agent=sync-us", []string{"prod/sync-eu-0-007 Secret sync-eu sync-us Claim held 3"}},
	{"missing", "#/constructor", []string{"This address names no view."}},
}

func (p *tab) prefer(scheme string) {
	p.t.Helper()
	features := []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}
	if _, err := chromedp.Call(p.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: features}); err != nil {
		p.t.Fatal(err)
	}
}

// contrast is the least contrast ratio, as WCAG defines it, between any text and what is behind it.
const contrast = `(() => {
	const pen = new OffscreenCanvas(1, 1).getContext("2d", {willReadFrequently: true});
	const light = (colour) => {
		pen.fillStyle = colour;
		pen.fillRect(0, 0, 1, 1);
		const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map((v) => ((v / 255 + 0.055) / 1.055) ** 2.4);
		return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
	};
	const behind = (e) => ((c) => c === "rgba(0, 0, 0, 0)" ? behind(e.parentElement) : c)(getComputedStyle(e).backgroundColor);
	return Math.min(...[...document.querySelectorAll("body *")].filter((e) => e.firstChild instanceof Text)
		.map((e) => light(getComputedStyle(e).color) / light(behind(e))).map((ratio) => Math.max(ratio, 1 / ratio)));
})()`

// inspect checks the page in both colour schemes, and on a narrow screen.
func (p *tab) inspect(name string) {
	p.t.Helper()
	for _, scheme := range []string{"dark", "light"} {
		p.prefer(scheme)
		p.until(`getComputedStyle(document.body).backgroundColor.match(/\d+/)[0] < 128 ? "dark" : "light"`, scheme)
		p.until(contrast+" >= 4.5", "true")
		p.shoot(name + "-" + scheme)
	}
	p.do(chromedp.EmulateViewport(360, 740))
	p.until(`[document.documentElement, ...document.querySelectorAll(".scroll")].some((e) => e.scrollWidth > e.clientWidth)`, "false")
	p.shoot(name + "-narrow")
	p.do(chromedp.EmulateViewport(1280, 800))
}

func (p *tab) shoot(name string) {
	p.t.Helper()
	if *shots == "" {
		return
	}
	p.until("document.getAnimations().length", "0")
	if err := os.WriteFile(filepath.Join(*shots, name+".png"), run(p, chromedp.FullScreenshot(100)), 0o644); err != nil {
		p.t.Fatal(err)
	}
}

func TestEveryViewShowsItsFactsLegibly(t *testing.T) {
	t.Parallel()
	p := newFleet(t).open("")
	for _, view := range views {
		p.visit(view.fragment)
		p.see(view.shows...)
		p.inspect(view.name)
	}
}

func TestAnEmptyStoreSaysSo(t *testing.T) {
	t.Parallel()
	p := newWorld(t).open("")
	p.see("0 claims, 0 agents and 0 policies.", "What to do next", "tenure claim run", "No agent has registered yet.")
	p.inspect("empty")
	for tab, text := range map[string]string{"Agents": "There are no agents here.", "Claims": "No claims match.", "Policies": "There are no policies here.", "Conflicts": "There are no conflicts here."} {
		p.click(tab)
		p.see(text)
	}
}
