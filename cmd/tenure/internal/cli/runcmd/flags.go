package runcmd

import (
	"cmp"

	"github.com/spf13/cobra"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/api"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/agentcmd"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/command"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/objectarg"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/supervise"
)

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

  # Reboot at most three nodes at once
  tenure claim run Pool/reboots --agent "$HOST" --slots 3 --wait 1h -- ./reboot.sh

  # Run on one of many hosts, once an hour
  tenure claim run Job/backup --agent "$HOST" --reserve-for 50m -- ./backup.sh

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
	flags.DurationVar(&run.reserveFor, "reserve-for", 0, "keep the object reserved for the agent afterwards, but only for this long")
	flags.Int32Var(&run.slots, "slots", 0, "take one of the object's slots, of which at most this many are taken at once")
	flags.StringVar(&run.source, "source", "", "what the object is made from; makes the claim sticky, and refuses other sources")
	flags.Int32Var(&run.priority, "priority", 0, "the claim's priority; only a higher one can preempt it, or pass it in the queue")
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
		if err := cmp.Or(run.validateSharing(cmd), run.validate()); err != nil {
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

func (r *claimRun) validateSharing(cmd *cobra.Command) error {
	switch {
	case command.Given(cmd, "slots") && (r.slots < 1 || r.slots > api.MaxSlots):
		return command.Usagef("--slots is %d; give from 1 to %d", r.slots, api.MaxSlots)
	case command.Given(cmd, "reserve-for") && (r.reserveFor <= 0 || r.reserveFor > api.MaxReserveFor):
		return command.Usagef("--reserve-for is %s; give more than 0 and at most %s", r.reserveFor, api.MaxReserveFor)
	case r.slots != 0 && (r.preempt || r.source != ""):
		return command.Usagef("--slots cannot be given with --preempt or --source; leave one of them out")
	case r.reserveFor != 0 && r.source != "":
		return command.Usagef("--reserve-for cannot be given with --source, which keeps the claim for good; leave one of them out")
	default:
		return nil
	}
}
