package external

import (
	"context"
	"log/slog"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// CallTimeout bounds one call, so that a server that hangs does not delay the heartbeats to another.
const CallTimeout = 5 * time.Second

// Problems collects what went wrong in one round of [Poll].
type Problems struct{ messages map[string]bool }

// Add notes an error, unless it is nil.
func (p *Problems) Add(err error) {
	if err != nil {
		p.messages[err.Error()] = true
	}
}

// Poll runs round at once and then at each interval, until ctx ends. It logs a problem when
// it appears, however many rounds it lasts.
func Poll(ctx context.Context, interval time.Duration, log *slog.Logger, round func(context.Context, *Problems)) {
	var before map[string]bool
	wait.NonSlidingUntilWithContext(ctx, func(ctx context.Context) {
		problems := Problems{messages: map[string]bool{}}
		round(ctx, &problems)
		if ctx.Err() != nil {
			return
		}
		for message := range problems.messages {
			if !before[message] {
				log.WarnContext(ctx, "external members may be out of date; retrying", "error", message)
			}
		}
		if len(before) > 0 && len(problems.messages) == 0 {
			log.InfoContext(ctx, "external members are up to date again")
		}
		before = problems.messages
	}, interval)
}
