package demo

import (
	"context"
	"fmt"
	"io"
	"time"
)

// narrator tells the story. Only one goroutine may use it.
type narrator struct {
	out   io.Writer
	pace  time.Duration
	began time.Time
	quit  func() // ends the demo
}

func (n *narrator) print(format string, args ...any) {
	if _, err := fmt.Fprintf(n.out, format, args...); err != nil {
		n.quit() // nobody is listening
	}
}

// heading starts a part of the story, once there has been time to read the last.
func (n *narrator) heading(ctx context.Context, title string) {
	n.pause(ctx)
	n.print("\n%s\n", title)
	n.pause(ctx)
}

func (n *narrator) tell(who, format string, args ...any) {
	n.print("  %5.1fs  %-8s  %s\n", time.Since(n.began).Seconds(), who, fmt.Sprintf(format, args...))
}

func (n *narrator) pause(ctx context.Context) {
	select {
	case <-ctx.Done():
	case <-time.After(n.pace):
	}
}
