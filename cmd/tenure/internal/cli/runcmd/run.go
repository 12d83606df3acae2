// Package runcmd is "tenure claim run". It registers a member, acquires one object, runs the
// user's command and releases. Package supervise sees to it that the command ends before the hold does.
package runcmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/api"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/command"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/objectarg"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/supervise"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// TokenVariable carries the fencing token to the command, so no flag may be called --token.
const TokenVariable = "TENURE_TOKEN"

// SlotVariable carries the number of the slot that the command runs under, and is empty if it has the object itself.
// It is not the variable of --slot, which would change the object of every command inside the run.
const SlotVariable = "TENURE_HELD_SLOT"

// claimRun is one run of a command under a claim.
type claimRun struct {
	conn              *command.Connection
	agent, source     string
	wait, ttl         time.Duration
	grace, reserveFor time.Duration
	priority, slots   int32
	sticky, preempt   bool

	object  api.Object
	command []string

	registering registerWatcher
}

// checkAgent refuses a run that could never be granted the object. It must come before the member
// registers, because a new member of a SHARDED agent takes a share of the objects from its workers.
// It also fails soon if no server answers, whereas a member would wait for one.
func (r *claimRun) checkAgent(ctx context.Context, client *agentclient.Client) error {
	agent, err := client.GetAgent(ctx, r.agent)
	if err != nil && !errors.Is(err, agentclient.ErrNotFound) {
		return err
	}
	if agent.GetMode() == tenurev1.Agent_SHARDED {
		return command.Usagef("agent %q is SHARDED, so this run would take a share of its objects from its workers; use another --agent", r.agent)
	}
	return r.checkNesting(ctx, client, agent)
}

func (r *claimRun) run(cmd *cobra.Command, client *agentclient.Client) error {
	signals, stopCatching := supervise.CatchSignals()
	defer stopCatching()
	waiting, interrupted := untilSignal(cmd.Context(), signals)
	defer func() { _ = interrupted() }()
	wait := &runWait{cmd: cmd, conn: r.conn, until: time.Now().Add(r.wait)}

	if err := wait.retry(waiting, func() error { return r.checkAgent(waiting, client) }); err != nil {
		return cmp.Or(interrupted(), err)
	}
	lookalikes, _ := objectarg.FindLookalikes(waiting, client, r.object) // A run does not fail for want of a hint.
	objectarg.NoteSimilar(cmd, lookalikes)
	host, _ := os.Hostname() // the name is unique without it
	member, err := client.NewMember(agentclient.MemberConfig{Agent: r.agent, Name: command.MemberName(host), TTL: r.ttl})
	if err != nil {
		return err
	}

	// No signal ends the member: the claim must last until the command has ended.
	ctx, deregister := context.WithCancel(cmd.Context())
	var running sync.WaitGroup
	running.Go(func() { _ = member.Start(ctx) }) // Acquire returns the same error
	defer running.Wait()
	defer deregister()
	if err := wait.awaitRegistered(waiting, member, &r.registering); err != nil {
		return cmp.Or(interrupted(), err)
	}

	var code int
	stopTelling := wait.tellPlace(waiting, client, member, r.object)
	defer stopTelling()
	claim, err := r.whileHolding(waiting, member, wait, func(claim *agentclient.Claim) (err error) {
		stopTelling()
		if err := r.renewReservation(waiting, client, claim); err != nil {
			return err
		}
		if err := interrupted(); err != nil {
			return err
		}
		code, err = r.supervise(member, claim, signals)
		return err
	})
	if err := cmp.Or(interrupted(), err); err != nil {
		return err
	}

	// The command has done its work, so its exit code stands whatever becomes of the release.
	releasing, cancel := context.WithTimeout(ctx, r.conn.Timeout())
	defer cancel()
	if err := claim.Release(releasing); err != nil {
		command.Note(cmd, "cannot release %s (%v); the hold ends by itself within %s", r.object, err, r.ttl)
	}
	return command.ExitError(code)
}

// renewReservation makes --reserve-for or --sticky count on a claim that the agent owned already, since an acquire leaves that one's terms alone.
func (r *claimRun) renewReservation(ctx context.Context, client *agentclient.Client, claim *agentclient.Claim) error {
	if r.reserveFor == 0 && !r.sticky {
		return nil
	}
	stored, err := client.GetClaim(ctx, claim.Object())
	if err != nil || stored.GetPolicy() != nil || stored.GetReserveFor().AsDuration() == r.reserveFor {
		return err
	}
	return claim.Update(ctx, agentclient.Update{ReserveFor: &r.reserveFor})
}

func slotOf(claim *agentclient.Claim) string {
	if slot := claim.Object().Slot; slot != 0 {
		return fmt.Sprintf("%s=%d", SlotVariable, slot)
	}
	return SlotVariable + "=" // An enclosing run may have set it.
}

func (r *claimRun) supervise(member *agentclient.Member, claim *agentclient.Claim, signals <-chan os.Signal) (code int, err error) {
	uid, err := member.WaitRegistered(claim.Context())
	if err == nil {
		code, err = supervise.Run(claim.Context(), supervise.Command{
			Args:     r.command,
			Env:      []string{fmt.Sprintf("%s=%d", TokenVariable, claim.Token()), slotOf(claim), enclosingRunsWith(uid)},
			Signals:  signals,
			Deadline: claim.SafeUntil,
			Grace:    r.grace,
			// The deadline is at least a tenth of the TTL before the claim can pass on, and SIGKILL must land well within that.
			Margin:  min(r.ttl/40, time.Second),
			Silence: r.ttl / 2,
		})
	}
	cause := context.Cause(claim.Context())
	if cause == nil && errors.Is(err, supervise.ErrOverdue) {
		cause = errors.New("a heartbeat was answered too late; check the servers and the network, or raise --ttl")
	}
	if cause != nil {
		// The cause is only quoted: its reason must not give exit code 3, which says that nothing ran.
		return 0, fmt.Errorf("lost the claim on %s and stopped the command: %s", r.object, cause.Error())
	}
	return code, err
}

// whileHolding acquires the object, and calls work at most once. A drain does not release the object until work has returned.
func (r *claimRun) whileHolding(
	ctx context.Context, member *agentclient.Member, wait *runWait, work func(*agentclient.Claim) error,
) (held *agentclient.Claim, err error) {
	if r.wait > 0 || !r.preempt { // otherwise the holder's drain sets the limit
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, wait.deadline())
		defer cancel()
	}
	granted := func(_ context.Context, claim *agentclient.Claim) error {
		held = claim
		return work(claim)
	}
	for {
		err = member.Do(ctx, r.object, granted, r.acquireOptions(wait.until)...)
		switch {
		case held != nil:
			return held, err
		case errors.Is(err, context.DeadlineExceeded):
			return nil, r.conn.Unreachable("it stopped answering")
		case errors.Is(err, agentclient.ErrLeaseEnded):
			// An outage can end the lease during a long wait. Ask again under the next one.
		case !wait.pauseToRetry(ctx, err):
			return nil, err
		case errors.Is(err, agentclient.ErrMemberPaused):
			wait.awaitActive(ctx, member)
		}
	}
}

func (r *claimRun) acquireOptions(until time.Time) []agentclient.AcquireOption {
	options := []agentclient.AcquireOption{agentclient.Source(r.source), agentclient.Priority(r.priority)}
	if r.wait > 0 { // with no wait at all, a preemption would stand for the whole drain
		options = append(options, agentclient.Wait(max(time.Until(until), time.Nanosecond)))
	}
	if r.preempt {
		options = append(options, agentclient.Preempt())
	}
	if r.slots != 0 {
		options = append(options, agentclient.Slots(r.slots))
	}
	if r.reserveFor != 0 {
		options = append(options, agentclient.ReserveFor(r.reserveFor))
	}
	if r.sticky {
		options = append(options, agentclient.Sticky())
	}
	return options
}
