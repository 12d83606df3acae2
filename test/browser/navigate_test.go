//go:build browser

package browser

import (
	"fmt"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

const (
	title    = "document.title"
	focused  = "document.activeElement.textContent"
	firstRow = `document.querySelector("tbody a")?.textContent`
	search   = `document.querySelector("[name=nameContains]").value`
)

func TestLinksLeadOnAndBack(t *testing.T) {
	t.Parallel()
	p := newFleet(t).open("")
	p.click("prod/checkout")
	p.see("autoscaler owns this object")
	p.click("sync-us")
	p.see("Agent sync-us", "Members")
	p.click("Reserved")
	p.until(firstRow, "prod/mesh-000")
	p.do(chromedp.Reload())
	p.until(firstRow, "prod/mesh-000")
	p.until(`[...new FormData(document.querySelector(".filters")).values()].filter(Boolean)`, "RESERVED,sync-us")

	p.eval("scrollTo(0, 900)")
	p.click("prod/mesh-020")
	p.until(title, "mesh-020 · Tenure")
	p.eval("history.back()")
	p.until("scrollY", "900")
	for _, want := range []string{"sync-us", "checkout", "Overview"} {
		p.eval("history.back()")
		p.until(title, want+" · Tenure")
	}

	p.click("Unowned")
	p.rows(12)
	p.visit("#/")
	p.click("Pending")
	p.rows(3)
	p.click("web-tier")
	p.see("Policy web-tier ×")
	p.rows(3)
	p.click("Policy web-tier")
	p.rows(50)

	p.visit("#/agent?name=sync-eu")
	p.click("254")
	p.until(firstRow, "prod/sync-eu-2-000")
}

func TestSearchAndPaging(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.acquire(w.join("sync", "pod"), series("ConfigMap", "web", 120)...)
	w.report(nil, object("Secret", "stray"))
	for i := range 52 {
		w.join(fmt.Sprintf("agent-%02d", i), "pod")
	}
	p := w.open("#/claims")
	for _, step := range []struct {
		link, first string
		rows        int
	}{{"Next", "050", 50}, {"Next", "100", 20}, {"Previous", "050", 50}, {"First", "000", 50}, {"Next", "050", 50}} {
		p.click(step.link)
		p.until(firstRow, "prod/web-"+step.first)
		p.rows(step.rows)
	}

	// A search starts again from the first page.
	p.press("/WEB-01")
	p.rows(10)
	p.until("location.hash", "#/claims?nameContains=WEB-01")
	p.do(chromedp.Reload())
	p.rows(10)
	p.until(search, "WEB-01")

	p.visit("#/claims?nameContains=stray")
	p.see("With no owner", "prod/stray Secret Unowned")
	p.click("look among those")
	p.until("location.hash", "#/claims?nameContains=stray&state=FREE")
	p.see("prod/stray Secret Unowned")

	p.click("Agents")
	p.until(firstRow, "agent-00")
	p.click("Next")
	p.until(firstRow, "agent-50")
	p.rows(3)
}

// tabTo presses Tab until the focus is on text, and checks that each stop shows it.
func (p *tab) tabTo(text string) {
	p.t.Helper()
	for range 40 {
		p.press(kb.Tab)
		p.until("getComputedStyle(document.activeElement).outlineStyle", "solid")
		if p.eval(focused) == text {
			return
		}
	}
	p.t.Fatalf("Tab does not reach %q", text)
}

func TestTheKeyboardIsEnough(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.acquire(w.join("sync", "pod"), series("ConfigMap", "web", 60)...)
	p := w.open("")
	p.see("60 claims")
	p.tabTo("Claims")
	p.press(kb.Enter)
	p.rows(50)
	p.press("n")
	p.rows(10)
	p.press("p")
	p.rows(50)

	p.press("/042" + kb.Enter)
	p.rows(1)
	p.press(kb.Tab + kb.ArrowDown)
	p.until("location.hash", "#/claims?nameContains=042&state=HELD")
	p.tabTo("prod/web-042")
	p.press(kb.Enter)
	p.see("sync owns this object")
	p.press(kb.Tab)
	p.until(focused, "sync")

	p.do(chromedp.Reload())
	p.see("sync owns this object")
	p.tabTo("Skip to content")
	p.press(kb.Enter + kb.Tab)
	p.until(focused, "sync")
}

func TestASharedPageSaysWhereItIsAndLeadsBack(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.acquire(w.join("sync", "pod"), series("ConfigMap", "web", 1200)...)
	p := w.open("#/claims?page=3")
	p.see("Page 3")
	p.until(firstRow, "prod/web-100")
	p.click("Previous")
	p.see("Page 2")
	p.until(firstRow, "prod/web-050")
	p.visit("#/claims?page=24")
	p.see("Page 24", "prod/web-999")
	p.visit("#/claims?page=25")
	p.see("Page 25", "The list ends before this page.", "Previous")
}

func TestTypingIsOneStepBackAndNeverAnError(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.acquire(w.join("sync-eu", "pod"), series("ConfigMap", "web", 3)...)
	p := w.open("")
	for _, view := range []string{"Claims", "Policies", "Conflicts"} {
		p.click(view)
		p.until(title, view+" · Tenure")
		p.eval(`document.querySelector("[name=agent]").focus()`)
		p.press("sync")
		p.see("Did you mean the agent sync-eu?")
		p.press("-")
		p.until(`location.hash.endsWith("agent=sync-") && !document.querySelector("[aria-busy]")`, "true")
		p.see("Live", "Did you mean the agent sync-eu?")
		p.eval("history.back()")
		p.until(`[document.title, location.hash.includes("?"), document.querySelector("[name=agent]")?.value]`, view+" · Tenure,false,")
	}
}

func TestConflictsComeMostFrequentFirstAcrossPages(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	objects, rival := series("ConfigMap", "web", 60), w.join("rival", "pod")
	w.acquire(w.join("sync", "pod"), objects...)
	for i, object := range objects {
		w.collide(rival, object, 1+i/29)
	}
	p := w.open("#/conflicts")
	p.until(firstRow, "prod/web-058")
	p.rows(50)
	p.until(`document.querySelectorAll("tbody tr")[1].textContent.startsWith("prod/web-059") && document.querySelectorAll("tbody tr")[1].cells[4].textContent`, "3")
	p.click("Next")
	p.until(firstRow, "prod/web-019")
	p.rows(10)
}
