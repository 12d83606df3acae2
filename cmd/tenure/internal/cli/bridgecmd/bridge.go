// Package bridgecmd is "tenure bridge". It turns flags and a kubeconfig into a running bridge.
package bridgecmd

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"os"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/klog/v2"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/api"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/bridge"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/bridge/kopf"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/bridge/leases"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/command"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/kubeconfig"
)

type bridgeFlags struct {
	config                      bridge.Config
	resources, peerings, leases []string
	ignoreFields                []string
	leaseTTL                    time.Duration
	cluster                     kubeconfig.Flags
	listen                      string
	logs                        command.LogFlags
}

// New returns the command "tenure bridge".
func New() *cobra.Command {
	var f bridgeFlags
	cmd := &cobra.Command{
		Use:   "bridge",
		Short: "Join a Kubernetes cluster to Tenure",
		Long: `Join a Kubernetes cluster to Tenure, until SIGINT or SIGTERM.

It reports the objects of --resources, so that policies can match them, and shows their
owners in a label and in Events. Of several replicas, one works at a time.`,
		Example: `  # Report the Deployments and Services of kubectl's current cluster
  tenure bridge --cluster prod --resources deployments.apps,services

  # Also apply its Policy and ClusterPolicy resources
  tenure bridge --cluster prod --resources deployments.apps --sync-policies

  # Show a Kopf operator's peers as members of the agent "operator"
  tenure bridge --kopf-peering operator:default`,
		Args: command.NoArgs,
	}
	conn := command.AddConnectionFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if err := f.complete(cmd); err != nil {
			return err
		}
		klog.SetSlogLogger(f.config.Logger) // client-go has no other way to be given one
		conn.Logger = f.config.Logger
		return conn.Use(func(client *agentclient.Client) error {
			f.config.Tenure = client
			return f.run(cmd.Context())
		})
	}
	flags := cmd.Flags()
	flags.StringVar(&f.config.Cluster, "cluster", api.DefaultCluster, "the cluster's name in Tenure")
	flags.StringSliceVar(&f.resources, "resources", nil, "the resources to report, each as PLURAL[.VERSION][.GROUP]")
	flags.StringSliceVar(&f.config.IgnoreKeys, "ignore-key", nil, "an annotation whose changes are no user's; a final * matches any rest")
	flags.StringSliceVar(&f.ignoreFields, "ignore-field", nil, "a field whose changes are no user's, as [RESOURCE:]PATH; repeatable")
	flags.BoolVar(&f.config.SyncPolicies, "sync-policies", false, "keep Tenure's policies in step with the cluster's Policy and ClusterPolicy resources")
	flags.StringSliceVar(&f.peerings, "kopf-peering", nil, "join a Kopf peering object to an agent, as AGENT:[NAMESPACE/]NAME; repeatable")
	flags.StringArrayVar(&f.leases, "leases", nil, "show Leases as an agent's members, as AGENT[@NAMESPACE]:SELECTOR; repeatable")
	flags.DurationVar(&f.leaseTTL, "lease-ttl", time.Minute, "how long a member of --leases lives after a renewal")
	flags.StringVar(&f.config.Agent, "agent", "", "the agent that the replicas share (default: bridge-CLUSTER)")
	flags.DurationVar(&f.config.TTL, "ttl", api.DefaultTTL, "how long after a replica's crash the next takes over")
	flags.StringVar(&f.listen, "http-listen", "127.0.0.1:7422", "the address for /healthz, /readyz and /metrics")
	f.cluster.Add(cmd)
	f.logs.Add(cmd)
	return cmd
}

// complete fills in the config, all but its client of Tenure.
func (f *bridgeFlags) complete(cmd *cobra.Command) (err error) {
	if len(f.resources)+len(f.peerings)+len(f.leases) == 0 && !f.config.SyncPolicies {
		return command.Usagef("there is nothing to bridge; give --resources, --kopf-peering or --leases, or else --sync-policies")
	}
	for _, text := range f.resources {
		resource, err := bridge.ParseResource(text)
		if err != nil {
			return command.Usagef("--resources: %w", err)
		}
		f.config.Resources = append(f.config.Resources, resource)
	}
	for _, text := range f.ignoreFields {
		field, err := bridge.ParseIgnoredField(text, f.config.Resources)
		if err != nil {
			return command.Usagef("--ignore-field: %w", err)
		}
		f.config.IgnoreFields = append(f.config.IgnoreFields, field)
	}
	if err := f.addTasks(); err != nil {
		return err
	}
	if err := command.RequirePositive("ttl", f.config.TTL); err != nil {
		return err
	}
	if f.config.Logger, err = f.logs.Logger(cmd.ErrOrStderr()); err != nil {
		return err
	}
	host, _ := os.Hostname() // A member's name does without it.
	f.config.Name = command.MemberName(host)
	f.config.Kube, err = f.cluster.Load("tenure-bridge")
	return err
}

func (f *bridgeFlags) addTasks() error {
	if f.leaseTTL < api.MinTTL || f.leaseTTL > api.MaxTTL {
		return command.Usagef("--lease-ttl is %s; give a duration from %s to %s", f.leaseTTL, api.MinTTL, api.MaxTTL)
	}
	c := &f.config
	add := func(name string, run func(context.Context, *slog.Logger) error) {
		c.Tasks = append(c.Tasks, bridge.Task{Name: name, Run: func(ctx context.Context) error { return run(ctx, c.Logger) }})
	}
	for _, text := range f.peerings {
		target, err := kopf.Parse(text)
		if err != nil {
			return command.Usagef("--kopf-peering: %w", err)
		}
		add("kopf-peering/"+text, func(ctx context.Context, log *slog.Logger) error {
			return kopf.Run(ctx, kopf.Config{Target: target, Cluster: c.Cluster, Kube: c.Kube, Tenure: c.Tenure, Logger: log})
		})
	}
	for _, text := range f.leases {
		target, err := leases.Parse(text)
		if err != nil {
			return command.Usagef("--leases: %w", err)
		}
		add("leases/"+text, func(ctx context.Context, log *slog.Logger) error {
			return leases.Run(ctx, leases.Config{Target: target, Cluster: c.Cluster, TTL: f.leaseTTL, Kube: c.Kube, Tenure: c.Tenure, Logger: log})
		})
	}
	return nil
}

func (f *bridgeFlags) run(ctx context.Context) error {
	b, err := bridge.New(f.config)
	if err != nil {
		return command.Usagef("--%w", err) // the message starts with the flag's name
	}
	ctx, stop := command.UntilInterrupted(ctx)
	defer stop()
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", f.listen)
	if err != nil {
		return fmt.Errorf("%w; choose another --http-listen", err)
	}
	return b.Run(ctx, listener)
}
