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
	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/agentcmd"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/command"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/objectarg"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/supervise"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// TokenVariable carries the fencing token to the command, so no flag may be called --token.
const TokenVariable = "TENURE_TOKEN"

// claimRun is one run of a command under a claim.
type claimRun struct {
	conn            *command.Connection
	agent, source   string
	wait, ttl       time.Duration
	grace           time.Duration
	priority        int32
	sticky, preempt bool

	object  api.Object
	command []string

	registering registerWatcher
}

// New returns the command "tenure claim run".
func New() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run " + objectarg.Syntax + " --agent AGENT [flags] -- COMMAND [ARG...]",
		Short: "Run a command while holding a claim",
		Long: `Run a command while holding a claim, with the fencing token in ` + TokenVariable + `.

Signals and the exit code pass through. If someone else owns the object, the
command does not start and the exit code is 3. If the claim drains or is lost, the
command and its children get SIGTERM, and the exit code is 1. They have the drain's
time to finish, or --grace if that is less, and are killed before the claim passes on.`,
		Example: `  # Run a job that must never run twice at once
  tenure claim run Job/backup --agent backup -- ./backup.sh

  # Wait for a turn
  tenure claim run Database/orders -n prod --agent migrate --wait 10m -- ./migrate.sh

  # Stop a routine run, and take its place
  tenure claim run Database/orders -n prod --agent restore --priority 10 --preempt -- ./restore.sh`,
	}
	where := objectarg.AddFlags(cmd)
	run := claimRun{conn: command.AddConnectionFlags(cmd)}
	run.conn.Interceptors = append(run.conn.Interceptors, run.registering.intercept)
	flags := cmd.Flags()
	flags.StringVar(&run.agent, "agent", "", "the agent to claim for (required)")
	flags.DurationVar(&run.wait, "wait", 0, "how long to wait for the object, a server, or the agent's turn to work")
	flags.DurationVar(&run.grace, "grace", 0, "the most time between SIGTERM and SIGKILL when the claim drains (default the drain's time)")
	flags.DurationVar(&run.ttl, "ttl", api.DefaultTTL, "how long the claim outlasts a crash")
	flags.BoolVar(&run.sticky, "sticky", false, "keep the object reserved for the agent afterwards")
	flags.StringVar(&run.source, "source", "", "what the object is made from; makes the claim sticky, and refuses other sources")
	flags.Int32Var(&run.priority, "priority", 0, "the claim's priority; only a higher one can preempt it")
	flags.BoolVar(&run.preempt, "preempt", false, "take the object from a claim of lower priority, once its holder has stopped")
	run.conn.CompleteFlag("agent", agentcmd.Names)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		dash := cmd.ArgsLenAtDash()
		if dash < 0 || dash == len(args) {
			return command.Usagef("give the command after --, as in: tenure claim run Job/backup --agent backup -- ./backup.sh")
		}
		run.command = args[dash:]
		if !command.Given(cmd, "grace") {
			run.grace = api.MaxAgentTimeout // no drain is longer
		}
		if run.object, err = where.Parse(args[:dash]); err != nil {
			return err
		}
		if err := run.validate(); err != nil {
			return err
		}
		return run.conn.Use(func(client *agentclient.Client) error { return run.run(cmd, client) })
	}
	return cmd
}

// validate comes before any call, so that a mistake claims nothing.
func (r *claimRun) validate() error {
	if r.ttl < api.MinTTL || r.ttl > api.MaxTTL {
		return command.Usagef("--ttl is %s; give between %s and %s", r.ttl, api.MinTTL, api.MaxTTL)
	}
	if err := command.RequireNotNegative("wait", r.wait); err != nil {
		return err
	}
	if err := command.RequireNotNegative("grace", r.grace); err != nil {
		return err
	}
	if err := api.ValidateAgentName("--agent", r.agent); err != nil {
		return err
	}
	if err := api.ValidateText("--source", r.source, api.MaxSourceBytes); err != nil {
		return err
	}
	if err := supervise.Check(r.command[0]); err != nil {
		return command.WithExitCode(err.Code, err)
	}
	return nil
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
	claim, err := r.whileHolding(waiting, member, wait, func(claim *agentclient.Claim) (err error) {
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

func (r *claimRun) supervise(member *agentclient.Member, claim *agentclient.Claim, signals <-chan os.Signal) (code int, err error) {
	uid, err := member.WaitRegistered(claim.Context())
	if err == nil {
		code, err = supervise.Run(claim.Context(), supervise.Command{
			Args:     r.command,
			Env:      []string{fmt.Sprintf("%s=%d", TokenVariable, claim.Token()), enclosingRunsWith(uid)},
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
	if r.sticky {
		options = append(options, agentclient.Sticky())
	}
	return options
}
