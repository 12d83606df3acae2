package servercmd

import (
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/command"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/output"
	"github.com/tenure-cp/tenure/server"
)

// NewRestore returns the command "tenure restore".
func NewRestore() *cobra.Command {
	var (
		config   server.Config
		hold     time.Duration
		newEpoch bool
	)
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Fill an empty store from a backup",
		Long: `Fill an empty store from a backup, and begin a new epoch.

Every member ends, tokens rise above all that were issued before, and nothing is
granted for --hold, so that the old members have stopped by then. Stop the servers
of the old store first. A damaged file, or a store that is not empty, changes nothing.

After restoring etcd itself from a snapshot, run only that last step with --new-epoch.`,
		Example: `  # Fill a new data directory
  tenure restore tenure.backup --data-dir ./restored

  # Move to an etcd cluster
  tenure restore tenure.backup --etcd-endpoints etcd-0:2379,etcd-1:2379,etcd-2:2379

  # After "etcdutl snapshot restore"
  tenure restore --new-epoch --etcd-endpoints etcd-0:2379`,
		Args: func(cmd *cobra.Command, args []string) error {
			if command.Given(cmd, "new-epoch") && len(args) == 0 {
				return nil
			}
			return fileArgument(cmd, args)
		},
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if newEpoch != (len(args) == 0) {
				return command.Usagef("give either a backup FILE or --new-epoch")
			}
			if err := chooseStore(cmd.Flags(), &config); err != nil {
				return err
			}
			if err := command.RequireNotNegative("hold", hold); err != nil {
				return err
			}
			bar := output.NewProgress(cmd.ErrOrStderr(), "Restoring")
			options := server.RestoreOptions{Progress: bar.Set}
			if command.Given(cmd, "hold") {
				options.Hold = new(hold)
			}
			ctx, stop := command.UntilInterrupted(cmd.Context())
			defer stop()
			if newEpoch {
				hold, err = server.NewEpoch(ctx, config, options)
			} else {
				var file *os.File
				if file, err = os.Open(args[0]); err != nil {
					return err
				}
				defer file.Close()
				if hold, err = server.Restore(ctx, config, file, options); err != nil {
					err = fmt.Errorf("restore %s: %w", args[0], err)
				}
			}
			bar.Erase()
			if err == nil {
				cmd.PrintErrf("a new epoch has begun; nothing is granted for %s\n", hold)
			}
			return err
		},
	}
	addStoreFlags(cmd.Flags(), &config)
	cmd.Flags().DurationVar(&hold, "hold", 0, "how long to grant nothing (default the longest TTL in the backup, and at least 1m)")
	cmd.Flags().BoolVar(&newEpoch, "new-epoch", false, "take no FILE, and begin a new epoch in a store that has its data already")
	return cmd
}
