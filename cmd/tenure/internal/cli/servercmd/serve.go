// Package servercmd has the commands that link the server or its store: serve, demo, backup and restore.
package servercmd

import (
	"github.com/spf13/cobra"

	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/command"
	"github.com/tenure-cp/tenure/server"
)

// NewServe returns the command "tenure serve".
func NewServe() *cobra.Command {
	var (
		config server.Config
		logs   command.LogFlags
	)
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the server",
		Long: `Run the server, until SIGINT or SIGTERM.

It keeps its data in an embedded etcd under --data-dir. With --node and --peers,
three servers keep a copy each, and any two of them can serve. Or it uses the etcd
cluster at --etcd-endpoints, which any number of servers can share.`,
		Example: `  # Serve on loopback, with the data in ./tenure-data
  tenure serve

  # Serve as one of three replicas, with no etcd to run
  tenure serve --node a --peers a=127.0.0.1:7430,b=127.0.0.1:7431,c=127.0.0.1:7432

  # Serve as one of several replicas on an etcd of your own
  tenure serve --etcd-endpoints etcd-0:2379,etcd-1:2379,etcd-2:2379`,
		Args: command.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if err := chooseStore(cmd.Flags(), &config); err != nil {
				return err
			}
			if err := command.RequirePositive("history-retention", config.HistoryRetention); err != nil {
				return err
			}
			if config.Logger, err = logs.Logger(cmd.ErrOrStderr()); err != nil {
				return err
			}
			if config.OTLPEndpoint == "" {
				config.OTLPEndpoint = standardCollector(config.Logger)
			}
			// New starts nothing, so whatever it refuses is a flag's value.
			srv, err := server.New(config)
			if err != nil {
				return command.UsageError(err)
			}
			ctx, stop := command.UntilInterrupted(cmd.Context())
			defer stop()
			go paceGC(ctx)
			return srv.Run(ctx)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&config.GRPCListen, "grpc-listen", server.DefaultGRPCListen, "the address for gRPC")
	flags.StringVar(&config.HTTPListen, "http-listen", server.DefaultHTTPListen, "the address for REST and health checks")
	addStoreFlags(flags, &config)
	addClusterFlags(flags, &config.Cluster)
	addSecurityFlags(flags, &config)
	flags.DurationVar(&config.HistoryRetention, "history-retention", server.DefaultHistoryRetention, "how long a free claim keeps its history")
	flags.DurationVar(&config.Compaction, "compaction", server.DefaultCompaction, "how much of etcd's history to keep, for watches to resume from")
	flags.BoolVar(&config.NoCompaction, "no-compaction", false, "leave compacting to whoever else uses the etcd cluster")
	flags.BoolVar(&config.KeepFormat, "keep-format", false, "leave the store in format 1, as a way back to an older release")
	flags.IntVar(&config.MaxClaimsPerAgent, "max-claims-per-agent", 0, "how many objects one agent may acquire (default no limit)")
	flags.IntVar(&config.MaxMembersPerAgent, "max-members-per-agent", 0, "how many live members one agent may have (default no limit)")
	addLimitFlags(flags, &config.Limits)
	addTelemetryFlags(flags, &config)
	logs.Add(cmd)
	return cmd
}
