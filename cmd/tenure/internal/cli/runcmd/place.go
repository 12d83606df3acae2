package runcmd

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/api"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/command"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/output"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// A run looks at its place soon after it has asked, and then at this interval.
const (
	firstLook    = 200 * time.Millisecond
	lookInterval = time.Second
)

// tellPlace says on a terminal whom the run waits for, and its place in the queue, whenever those change.
// It goes on until stop is called, which may happen more than once.
func (w *runWait) tellPlace(ctx context.Context, client *agentclient.Client, member *agentclient.Member, object api.Object) (stop func()) {
	if !output.IsTerminal(w.cmd.ErrOrStderr()) || time.Until(w.until) <= 0 {
		return func() {}
	}
	ctx, cancel := context.WithCancel(ctx)
	var telling sync.WaitGroup
	telling.Go(func() {
		told := ""
		for pause := firstLook; ; pause = lookInterval {
			select {
			case <-ctx.Done():
				return
			case <-time.After(pause):
			}
			uid, _ := member.WaitRegistered(ctx) // The acquire reports any failure, of this and of the next call.
			claim, place, _ := client.QueuePlace(ctx, object, uid)
			if text := fmt.Sprintf("%s; you are number %d in its queue", describeWait(claim), place); place != 0 && text != told {
				told = text
				command.Note(w.cmd, "waiting for %s, %s", object, text)
			}
		}
	})
	return func() { cancel(); telling.Wait() }
}

func describeWait(claim *tenurev1.Claim) string {
	switch {
	case claim.GetMemberName() != "":
		return fmt.Sprintf("which is held by agent %q (member %q)", claim.GetAgent(), claim.GetMemberName())
	case claim.GetAgent() != "":
		return fmt.Sprintf("which is reserved for agent %q", claim.GetAgent())
	case claim.GetSlotsTaken() > 0:
		return fmt.Sprintf("which has %d of its slots taken", claim.GetSlotsTaken())
	default:
		return "which is passing to the next in its queue"
	}
}
