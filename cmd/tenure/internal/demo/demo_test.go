package demo_test

import (
	"bufio"
	"context"
	"io"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/tenure-cp/tenure/cmd/tenure/internal/demo"
)

// playUntil interrupts the demo at a line, after calling then with all that it has said.
func playUntil(t *testing.T, line string, then func(said string)) {
	t.Helper()
	temp := t.TempDir()
	t.Setenv("TMPDIR", temp)
	ctx, interrupt := context.WithTimeout(t.Context(), 2*time.Minute)
	defer interrupt()
	in, out := io.Pipe()
	go func() {
		out.CloseWithError(demo.Run(ctx, demo.Config{GRPCListen: "127.0.0.1:0", HTTPListen: "127.0.0.1:0", Out: out}))
	}()
	var said strings.Builder
	lines := bufio.NewScanner(in)
	for lines.Scan() {
		said.WriteString(lines.Text() + "\n")
		if strings.Contains(lines.Text(), line) {
			then(said.String())
			interrupt()
		}
	}
	if lines.Err() != nil || !strings.Contains(said.String(), line) {
		t.Errorf("the demo returned %v after saying:\n%s", lines.Err(), &said)
	}
	if left, _ := os.ReadDir(temp); len(left) > 0 {
		t.Errorf("the demo left %v behind", left)
	}
}

func TestTheStoryIsToldAndTheDashboardStaysUp(t *testing.T) {
	playUntil(t, "Ctrl-C", func(said string) {
		story := regexp.MustCompile(`(?s)Dashboard: (\S+).*is refused: member eu-1 of sync-eu.*stops work.*is granted.*is stale.*is valid` +
			`.*is DRAINING.*holds it with token.*pod-b holds \d+, pod-c.*pod-a holds \d+, pod-c`).FindStringSubmatch(said)
		if story == nil {
			t.Fatalf("the story is not whole:\n%s", said)
		}
		page, err := http.Get(story[1])
		if err != nil {
			t.Fatal(err)
		}
		defer page.Body.Close()
		if kind := page.Header.Get("Content-Type"); page.StatusCode != http.StatusOK || !strings.HasPrefix(kind, "text/html") {
			t.Errorf("the dashboard answers %s with %s", page.Status, kind)
		}
	})
}

func TestAnInterruptEndsItCleanly(t *testing.T) {
	playUntil(t, "waits for the object", func(string) {})
}

func TestItEndsWhenNobodyListens(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	in, out := io.Pipe()
	in.Close()
	if err := demo.Run(ctx, demo.Config{GRPCListen: "127.0.0.1:0", HTTPListen: "127.0.0.1:0", Out: out}); err != nil || ctx.Err() != nil {
		t.Errorf("the demo returned %v, and its context has %v", err, ctx.Err())
	}
}
