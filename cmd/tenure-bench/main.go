// Tenure-bench measures Tenure against the usual ways to take a claim, at scale, and under failures.
// It starts all that it needs on loopback, and stops it again.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/tenure-cp/tenure/api"
	"github.com/tenure-cp/tenure/cmd/tenure-bench/internal/controllers"
	"github.com/tenure-cp/tenure/cmd/tenure-bench/internal/fleet"
	"github.com/tenure-cp/tenure/cmd/tenure-bench/internal/memory"
	"github.com/tenure-cp/tenure/cmd/tenure-bench/internal/peers"
	"github.com/tenure-cp/tenure/cmd/tenure-bench/internal/queue"
	"github.com/tenure-cp/tenure/cmd/tenure-bench/internal/rig"
	"github.com/tenure-cp/tenure/cmd/tenure-bench/internal/scale"
	"github.com/tenure-cp/tenure/cmd/tenure-bench/internal/shares"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := newRoot().ExecuteContext(ctx)
	if err != nil && ctx.Err() != nil {
		err = errors.New("interrupted")
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "tenure-bench:", err)
		os.Exit(1)
	}
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use: "tenure-bench", Short: "Measure the tenure on the PATH",
		Long:         "Measure the tenure on the PATH.\n\npeers and controllers also need kube-apiserver. If the PATH has none, they install one in your cache folder.",
		SilenceUsage: true, SilenceErrors: true,
	}
	root.AddCommand(newPeers(), newScale(), newMemory(), newFleet(), newShares(), newControllers(), newQueue(), &cobra.Command{
		Use: controllers.Command + " SETUP", Hidden: true, Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return controllers.Serve(cmd.Context(), args[0], os.Stdin, os.Stdout)
		},
	}, &cobra.Command{
		Use: rig.EtcdCommand + " DIR", Hidden: true, Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error { return rig.ServeEtcd(cmd.Context(), args[0]) },
	}, &cobra.Command{
		Use: fleet.EtcdMemberCommand + " CONFIG", Hidden: true, Args: cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error { return fleet.ServeEtcdMember(args[0]) },
	})
	return root
}

func newPeers() *cobra.Command {
	var cfg peers.Config
	var chart string
	const short = "Compare Tenure with Kubernetes Leases, etcd locks and bare etcd"
	cmd := newBenchmark("peers", short, func(ctx context.Context, progress io.Writer) (*peers.Report, error) {
		cfg.Progress = progress
		report, err := peers.Run(ctx, cfg)
		if err != nil || chart == "" {
			return report, err
		}
		return report, os.WriteFile(chart, report.Chart(), 0o644)
	})
	cmd.Flags().IntVar(&cfg.Runs, "runs", 5, "how many separate runs to make; the median of each ratio counts")
	cmd.Flags().IntVar(&cfg.Rounds, "rounds", 1, "how often to measure each contender in a run; the median counts")
	cmd.Flags().DurationVar(&cfg.Duration, "duration", 4*time.Second, "how long each measurement of a rate lasts")
	cmd.Flags().StringVar(&chart, "chart", "", "draw the rates into this SVG file")
	return cmd
}

// newBenchmark returns a command that runs a benchmark and shows its report, even one that comes with an error.
func newBenchmark[Report interface {
	comparable
	fmt.Stringer
}](name, short string, run func(ctx context.Context, progress io.Writer) (Report, error)) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use: name, Short: short, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := rig.FindTenure(); err != nil {
				return err
			}
			report, err := run(cmd.Context(), cmd.ErrOrStderr())
			if report == *new(Report) {
				return err
			}
			return errors.Join(err, show(cmd.OutOrStdout(), report, asJSON))
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func newScale() *cobra.Command {
	var cfg scale.Config
	cmd := newBenchmark("scale", "Measure Tenure with many claims, members and watchers", func(ctx context.Context, progress io.Writer) (*scale.Report, error) {
		cfg.Progress = progress
		return scale.Run(ctx, cfg)
	})
	cmd.Flags().IntVar(&cfg.Claims, "claims", 1_000_000, "how many claims to hold; it also measures at a tenth of that")
	cmd.Flags().IntVar(&cfg.Members, "members", 10_000, "how many members hold them, ten to an agent")
	cmd.Flags().DurationVar(&cfg.Hold, "hold", 5*time.Minute, "how long the members must keep their leases at least")
	return cmd
}

func newMemory() *cobra.Command {
	var cfg memory.Config
	const short = "Measure a server's memory for many claims, made as controllers make them"
	cmd := newBenchmark("memory", short, func(ctx context.Context, progress io.Writer) (*memory.Report, error) {
		cfg.Progress = progress
		return memory.Run(ctx, cfg)
	})
	cmd.Flags().IntVar(&cfg.Claims, "claims", 1_000_000, "how many claims to make")
	cmd.Flags().BoolVar(&cfg.Embedded, "embedded", false, "use the embedded store, whose memory then counts too")
	return cmd
}

func newFleet() *cobra.Command {
	var cfg fleet.Config
	const short = "Put a fleet of library members through the failures of etcd, replicas and members"
	cmd := newBenchmark("fleet", short, func(ctx context.Context, progress io.Writer) (*fleet.Report, error) {
		cfg.Progress = progress
		return fleet.Run(ctx, cfg)
	})
	cmd.Flags().IntVar(&cfg.Members, "members", 10_000, "how many members to run")
	cmd.Flags().IntVar(&cfg.MembersPerConnection, "members-per-connection", 10, "how many members share one client, and so one connection")
	cmd.Flags().BoolVar(&cfg.Embedded, "embedded", false, "run etcd inside the replicas, with --node and --peers")
	cmd.Flags().StringSliceVar(&cfg.Rows, "rows", fleet.RowNames(), "which rows of the table to run")
	cmd.Flags().IntVar(&cfg.Runs, "runs", 0, "how often to run each row (default 10 for etcd's leader, 3 for kill-replica, and otherwise 1)")
	cmd.Flags().DurationVar(&cfg.TTL, "ttl", api.DefaultTTL, "the members' TTL; a freeze lasts for two, and the loss of the quorum for four")
	cmd.Flags().StringVar(&cfg.LogDir, "logs", "", "keep the logs of etcd, the replicas and the members in this folder")
	return cmd
}

func newShares() *cobra.Command {
	var cfg shares.Config
	const short = "Measure how evenly and how calmly a SHARDED agent's claims are shared"
	cmd := newBenchmark("shares", short, func(ctx context.Context, progress io.Writer) (*shares.Report, error) {
		cfg.Progress = progress
		return shares.Run(ctx, cfg)
	})
	cmd.Flags().IntVar(&cfg.Claims, "claims", 100_000, "how many claims to share out")
	cmd.Flags().IntVar(&cfg.Members, "members", 1000, "how many members there are when the cost of a join is measured")
	return cmd
}

func newControllers() *cobra.Command {
	var cfg controllers.Config
	const short = "Compare a controller that runs alone with three replicas that each cache their share"
	cmd := newBenchmark("controllers", short, func(ctx context.Context, progress io.Writer) (*controllers.Report, error) {
		cfg.Progress = progress
		return controllers.Run(ctx, cfg)
	})
	cmd.Flags().IntVar(&cfg.Objects, "objects", 10_000, "how many objects to reconcile, of about 5 KB and with a child each")
	return cmd
}

func newQueue() *cobra.Command {
	var cfg queue.Config
	const short = "Compare the handovers of one object that many wait for with those of etcd's Mutex"
	cmd := newBenchmark("queue", short, func(ctx context.Context, progress io.Writer) (*queue.Report, error) {
		cfg.Progress = progress
		return queue.Run(ctx, cfg)
	})
	cmd.Flags().IntSliceVar(&cfg.Waiters, "waiters", []int{10, 100, 1000, 5000}, "the numbers of waiters to measure")
	cmd.Flags().IntVar(&cfg.Rounds, "rounds", 3, "how often to measure each; the median counts")
	cmd.Flags().DurationVar(&cfg.Duration, "duration", 4*time.Second, "how long each measurement lasts")
	return cmd
}

func show(out io.Writer, report fmt.Stringer, asJSON bool) error {
	if !asJSON {
		_, err := io.WriteString(out, report.String())
		return err
	}
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	return encoder.Encode(report)
}
