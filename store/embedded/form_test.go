package embedded

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestACallThatIsDroppedInSilenceIsRepeated(t *testing.T) {
	refusal := errors.New("refused")
	for name, c := range map[string]struct {
		dropped   int           // calls, before one is answered
		takes     time.Duration // to answer
		answer    error
		want      error
		wantCalls int
	}{
		"answered at once":  {wantCalls: 1},
		"dropped twice":     {dropped: 2, wantCalls: 3},
		"slow to answer":    {takes: 5 * time.Second, wantCalls: 4},
		"refused":           {answer: refusal, want: refusal, wantCalls: 1},
		"dropped each time": {dropped: 100, want: context.DeadlineExceeded, wantCalls: 6},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
				defer cancel()
				calls := 0
				err := repeatUntilAnswered(ctx, func(ctx context.Context) error {
					var answered <-chan time.Time
					if calls++; calls > c.dropped {
						answered = time.After(c.takes)
					}
					select {
					case <-answered:
						return c.answer
					case <-ctx.Done():
						return ctx.Err()
					}
				})
				if !errors.Is(err, c.want) || calls != c.wantCalls {
					t.Errorf("got %v after %d calls, want %v after %d", err, calls, c.want, c.wantCalls)
				}
			})
		})
	}
}
