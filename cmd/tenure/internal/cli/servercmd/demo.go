package servercmd

import (
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/command"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/demo"
)

// NewDemo returns the command "tenure demo".
func NewDemo() *cobra.Command {
	var config demo.Config
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Watch agents claim, collide, die and hand over",
		Long: `Start a throwaway server with a few real agents, and tell what happens to them.

It takes under a minute. The server and its dashboard then stay up until Ctrl-C, which removes all its data.`,
		Example: `  # See what Tenure does
  tenure demo

  # The same with no pauses, and stop at the end
  tenure demo --pace 0 --exit`,
		Args: command.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if config.Pace < 0 {
				return command.Usagef("--pace is %s; give a duration that is not negative", config.Pace)
			}
			ctx, stop := command.UntilInterrupted(cmd.Context())
			defer stop()
			// A closed terminal or pipe must remove the data too, unless nohup says to run on.
			if !signal.Ignored(syscall.SIGHUP) {
				ctx, stop = signal.NotifyContext(ctx, syscall.SIGHUP)
				defer stop()
			}
			signal.Ignore(syscall.SIGPIPE)
			config.Out = cmd.OutOrStdout()
			return demo.Run(ctx, config)
		},
	}
	flags := cmd.Flags()
	flags.DurationVar(&config.Pace, "pace", 2*time.Second, "how long to pause between steps")
	flags.BoolVar(&config.Exit, "exit", false, "stop when the story ends")
	flags.StringVar(&config.GRPCListen, "grpc-listen", "127.0.0.1:0", "the address for gRPC; port 0 picks a free one")
	flags.StringVar(&config.HTTPListen, "http-listen", "127.0.0.1:0", "the address for the dashboard and REST")
	return cmd
}
