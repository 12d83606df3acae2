package warning

import (
	"fmt"
	"testing"
	"time"
)

func TestDecodeReadsOnlyLastingWarnings(t *testing.T) {
	if got, ok := decode(`299 - "kind \"a\\b\" isn't"`); !ok || got != `kind "a\b" isn't` {
		t.Errorf("got %q, %t", got, ok)
	}
	if text, ok := decode(`110 proxy "Response is Stale"`); ok {
		t.Errorf("a cache's warning was read as %q", text)
	}
}

func TestAReceiverDoesNotFlood(t *testing.T) {
	var r receiver
	start := time.Now()
	var shown []string
	for i := range 10_000 {
		if text := r.admit(fmt.Sprint(i/3), start); text != "" {
			shown = append(shown, text)
		}
	}
	if len(shown) != maxPerPeriod+1 || shown[1] != "1" || shown[maxPerPeriod] != silenced {
		t.Errorf("it showed %q", shown)
	}
	if got := r.admit("0", start.Add(period+time.Second)); got != "0" {
		t.Errorf("in the next period it showed %q", got)
	}
}
