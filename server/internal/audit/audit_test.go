package audit

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestAFloodOfDenialsIsCountedAndStaysSmall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		l := newLog(&out, nil)
		ctx, stop := context.WithCancel(t.Context())
		go l.Run(ctx)
		const seconds, perSecond = 3600, 20
		for range seconds {
			for i := range perSecond {
				l.Denied(ctx, Line{Host: fmt.Sprint("host-", i), Method: "Revoke", Outcome: "UNAUTHENTICATED"})
			}
			time.Sleep(time.Second)
		}
		l.Denied(ctx, Line{Identity: "token:eve", Method: "Evict", Outcome: "PERMISSION_DENIED"})
		l.Denied(ctx, Line{Host: "last"})
		l.Denied(ctx, Line{Host: "last"})
		stop()
		synctest.Wait()

		calls := 0
		for text := range strings.Lines(out.String()) {
			line := struct{ Count int }{1}
			if err := json.Unmarshal([]byte(text), &line); err != nil {
				t.Fatal(err)
			}
			calls += line.Count
		}
		if want := seconds*perSecond + 3; calls != want || out.Len() > 128<<10 {
			t.Errorf("%d bytes account for %d calls, want under 128 KiB for %d", out.Len(), calls, want)
		}
		if !strings.Contains(out.String(), `"identity":"token:eve","host":"","method":"Evict"`) {
			t.Error("strangers crowded out a caller with a name")
		}
	})
}

func TestTheFileCanBeRotatedAndALostLineIsLogged(t *testing.T) {
	var log strings.Builder
	dir := filepath.Join(t.TempDir(), "logs")
	path, logger := filepath.Join(dir, "audit.log"), slog.New(slog.NewTextHandler(&log, nil))
	if _, err := New(path, logger); err == nil || !strings.Contains(err.Error(), "--audit-log cannot be written") {
		t.Errorf("a missing directory gave %v", err)
	}
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	check(os.Mkdir(dir, 0o700))
	l, err := New(path, logger)
	check(err)
	l.Write(t.Context(), Line{Event: Action, Method: "First"})
	check(os.Rename(path, path+".1"))
	l.Write(t.Context(), Line{Event: Action, Method: "Second"})
	text, err := os.ReadFile(path)
	check(err)
	if want := `Z","event":"action","identity":"","host":"","method":"Second","target":{},"outcome":""}` + "\n"; !strings.HasSuffix(string(text), want) || strings.Contains(string(text), "First") {
		t.Errorf("the new file has %s", text)
	}
	check(os.RemoveAll(dir))
	l.Write(t.Context(), Line{Event: Action, Method: "Third"})
	if !strings.Contains(log.String(), "method=Third") {
		t.Errorf("the server's log has %q", &log)
	}
}
