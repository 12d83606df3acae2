//go:build browser

package browser

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

// tab is the dashboard in a browser. Its test fails on anything in the console, and on any request to another origin.
type tab struct {
	record
	t      *testing.T
	ctx    context.Context
	origin string
}

func open(t *testing.T, addr, fragment string) *tab {
	t.Helper()
	return attach(startChromium(t), t, "http://"+addr, fragment)
}

func attach(ctx context.Context, t *testing.T, origin, fragment string) *tab {
	t.Helper()
	p := &tab{t: t, ctx: ctx, origin: origin}
	if err := chromedp.Listen(ctx, p.note); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { p.check(t, origin) })
	p.do(chromedp.EmulateViewport(1280, 800), chromedp.Navigate(origin+"/"+fragment))
	return p
}

func run[T any](p *tab, action chromedp.Action[T]) T {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.ctx, waitLimit)
	defer cancel()
	result, err := chromedp.Run(ctx, action)
	if err != nil {
		p.t.Fatal(err)
	}
	return result
}

func (p *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	run(p, chromedp.Steps(steps...))
}

func quote(text string) string {
	quoted, _ := json.Marshal(text) // a string always can be
	return string(quoted)
}

// eval returns the value of a JavaScript expression as text.
func (p *tab) eval(expression string) string {
	p.t.Helper()
	return run(p, chromedp.Evaluate[string]("String("+expression+")"))
}

func (p *tab) text() string {
	p.t.Helper()
	return strings.Join(strings.Fields(p.eval("document.body.innerText")), " ")
}

// until waits for an expression to have a value.
func (p *tab) until(expression, want string) {
	p.t.Helper()
	eventually(p.t, func() bool { return p.eval(expression) == want }, func() string {
		return fmt.Sprintf("%s is %q, want %q; the page shows: %s", expression, p.eval(expression), want, p.text())
	})
}

// see waits for each text to be shown, with all white space counted as one space.
func (p *tab) see(texts ...string) {
	p.t.Helper()
	for _, text := range texts {
		eventually(p.t, func() bool { return strings.Contains(p.text(), text) }, func() string {
			return fmt.Sprintf("the page lacks %q; it shows: %s", text, p.text())
		})
	}
}

// rows waits for a list to be loaded and to have n rows.
func (p *tab) rows(n int) {
	p.t.Helper()
	p.until(`document.querySelectorAll("#body:not([aria-busy]) tbody tr").length`, fmt.Sprint(n))
}

// click follows the first link whose text starts so, once there is one.
func (p *tab) click(text string) {
	p.t.Helper()
	p.until(`((a) => a ? (a.click(), true) : false)([...document.links].find((a) => a.textContent.startsWith(`+quote(text)+`)))`, "true")
}

func (p *tab) visit(fragment string) {
	p.t.Helper()
	p.eval("location.hash = " + quote(fragment))
}

// press sends each letter within its key's event, as a keyboard does, so that the page can hold the letter back.
func (p *tab) press(keys string) {
	p.t.Helper()
	for _, r := range keys {
		key := string(r)
		if key == kb.Tab || key == kb.Enter || key == kb.ArrowDown {
			p.do(chromedp.KeyEvent(key))
			continue
		}
		for _, event := range []input.DispatchKeyEventParams{{Type: "keyDown", Key: key, Text: key}, {Type: "keyUp", Key: key}} {
			if _, err := chromedp.Call(p.ctx, input.DispatchKeyEvent, event); err != nil {
				p.t.Fatal(err)
			}
		}
	}
}
