// Package fightscmd is "tenure fights". It turns flags into a watch of a cluster, and prints what that finds.
package fightscmd

import (
	"errors"
	"log/slog"
	"runtime/debug"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/klog/v2"

	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/command"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/kubeconfig"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/fights"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/output"
)

type flags struct {
	config                  fights.Config
	cluster                 kubeconfig.Flags
	format                  output.Format
	allNamespaces, exitCode bool
}

// New returns the command "tenure fights".
func New() *cobra.Command {
	f := flags{format: output.Table}
	cmd := &cobra.Command{
		Use:   "fights",
		Short: "Find the controllers that fight in a Kubernetes cluster",
		Long: `Find the fields that controllers keep taking from each other, and name the writers.

It needs no Tenure server, and only lists and watches. It prints each fight as it finds it,
and a summary when the time is up or on Ctrl-C. It never shows a Secret's values.`,
		Example: `  # Watch the usual kinds and all custom resources, for two minutes
  tenure fights

  # Watch two kinds in one namespace, until Ctrl-C
  tenure fights --resources deployments.apps,configmaps -n prod --for 0

  # Fail a pipeline if there is a fight
  tenure fights --for 5m --exit-code -o json`,
		Args: command.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return f.run(cmd) },
	}
	set := cmd.Flags()
	set.StringSliceVar(&f.config.Resources, "resources", nil, "the resources to watch, as kubectl names them (default: the usual kinds, and custom resources)")
	set.DurationVar(&f.config.For, "for", 2*time.Minute, "how long to watch, once all is listed; 0 watches until Ctrl-C")
	set.StringVarP(&f.config.Namespace, "namespace", "n", "", "watch only this namespace (default: all)")
	set.BoolVarP(&f.allNamespaces, "all-namespaces", "A", false, "watch all namespaces, even with --namespace")
	set.StringVarP(&f.config.Selector, "selector", "l", "", "watch only the objects with these labels, as in app=web")
	set.VarP(&f.format, "output", "o", "how to print: table, json")
	set.BoolVar(&f.exitCode, "exit-code", false, "exit 3 if there is a fight")
	f.cluster.Add(cmd)
	return cmd
}

func (f *flags) validate() error {
	if f.format != output.Table && f.format != output.JSON {
		return command.Usagef("--output is %s; use table or json", f.format)
	}
	if _, err := labels.Parse(f.config.Selector); err != nil {
		return command.Usagef("--selector: %w", err)
	}
	if problems := validation.IsDNS1123Label(f.config.Namespace); f.config.Namespace != "" && len(problems) > 0 {
		return command.Usagef("--namespace %q is no namespace's name: %s", f.config.Namespace, problems[0])
	}
	return command.RequireNotNegative("for", f.config.For)
}

func (f *flags) run(cmd *cobra.Command) (err error) {
	if err := f.validate(); err != nil {
		return err
	}
	if f.config.Kube, err = f.cluster.Load("tenure-fights"); err != nil {
		return err
	}
	if f.allNamespaces {
		f.config.Namespace = ""
	}
	klog.SetSlogLogger(slog.New(slog.DiscardHandler)) // The watch reports its own failures.
	debug.SetGCPercent(50)                            // Most of the heap stays, and has few pointers.
	ctx, stop := command.UntilInterrupted(cmd.Context())
	defer stop()

	p := newPrinter(cmd, f.format, f.config.For)
	f.config.Observer = p
	report, err := fights.Watch(ctx, f.config)
	p.erase()
	if errors.Is(err, fights.ErrNoSuchResource) {
		return command.Usagef("--resources: %w", err)
	}
	if err == nil || len(report.Fights) > 0 {
		err = errors.Join(err, p.finish(report))
	}
	if err != nil {
		return err
	}
	if f.exitCode && len(report.Fights) > 0 {
		return command.ExitError(command.ExitRefused)
	}
	return nil
}
