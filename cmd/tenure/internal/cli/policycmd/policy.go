// Package policycmd is "tenure policy", which shows, activates and deletes policies.
package policycmd

import (
	"context"
	"iter"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/agentcmd"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/command"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/manifest"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/output"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

const policySyntax = "[NAMESPACE/]NAME"

// New returns the command "tenure policy".
func New() *cobra.Command {
	cmd := command.Group("policy", "Manage the rules that give objects to agents", newList(), newGet(), newActivate(), newDelete())
	cmd.Aliases = []string{"policies"}
	return cmd
}

var policyView = output.View[*tenurev1.Policy]{
	Kind:     manifest.KindPolicy,
	Noun:     "policy",
	Plural:   "policies",
	Header:   []string{"NAMESPACE", "NAME", "AGENT", "PRIORITY", "PREEMPTION", "ACTIVATION", "OWNED", "PENDING", "AGE"},
	Optional: []string{"SET"},
	Name:     func(p *tenurev1.Policy) string { return Format(p) },
	Row: func(p *tenurev1.Policy, now time.Time) []string {
		return []string{
			p.GetNamespace(), p.GetName(), p.GetAgent(), strconv.Itoa(int(p.GetPriority())), command.EnumName(p.GetPreemption()), command.EnumName(p.GetActivation()),
			strconv.FormatInt(p.GetStatus().GetOwned(), 10), strconv.FormatInt(p.GetStatus().GetPending(), 10), output.Age(p.GetCreateTime(), now), p.GetSet(),
		}
	},
}

// Service returns the stub, for the calls that the client does not offer in full.
func Service(client *agentclient.Client) tenurev1.PolicyServiceClient {
	return tenurev1.NewPolicyServiceClient(client.Conn())
}

// A policy's namespace and name may both hold a slash, which must not be taken for the one between them.
var unescapeSlash = strings.NewReplacer("%25", "%", "%2F", "/", "%2f", "/")

type namedPolicy interface {
	GetNamespace() string
	GetName() string
}

// Format writes a policy as the argument that [Parse] reads.
func Format(p namedPolicy) string { return NameOf(p).String() }

// NameOf returns a policy's name.
func NameOf(p namedPolicy) agentclient.PolicyName {
	return agentclient.PolicyName{Namespace: p.GetNamespace(), Name: p.GetName()}
}

// Parse reads [NAMESPACE/]NAME.
func Parse(argument string) agentclient.PolicyName {
	if namespace, name, ok := strings.Cut(argument, "/"); ok {
		return agentclient.PolicyName{Namespace: unescapeSlash.Replace(namespace), Name: unescapeSlash.Replace(name)}
	}
	return agentclient.PolicyName{Name: unescapeSlash.Replace(argument)}
}

// runOnPolicy makes cmd take a policy's name, and call act with it.
func runOnPolicy(cmd *cobra.Command, act func(conn *command.Connection, client *agentclient.Client, policy agentclient.PolicyName) error) {
	namespace := cmd.Flags().StringP("namespace", "n", "", "the policy's namespace, unless its name gives one")
	conn := command.AddConnectionFlags(cmd)
	conn.CompleteArgument(Names)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) != 1 {
			return command.Usagef("name one policy, as %s; 'tenure policy list' shows them", policySyntax)
		}
		policy := Parse(args[0])
		if policy.Namespace == "" {
			policy.Namespace = *namespace
		} else if cmd.Flag("namespace").Changed && policy.Namespace != *namespace {
			return command.Usagef("%q is not in --namespace %q; give the namespace once", args[0], *namespace)
		}
		return conn.Use(func(client *agentclient.Client) error { return act(conn, client, policy) })
	}
}

func newList() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List or watch policies",
		Example: `  # How many objects does each policy own, and how many wait for its config?
  tenure policy list

  # Follow the rollouts of one agent's configs
  tenure policy list --agent sync-eu -w`,
		Args: command.NoArgs,
	}
	var filter agentclient.PolicyFilter
	cmd.Flags().StringVarP(&filter.Namespace, "namespace", "n", "", "only policies in this namespace")
	cmd.Flags().StringVar(&filter.Agent, "agent", "", "only policies for this agent")
	cmd.Flags().StringVar(&filter.Set, "set", "", "only policies in this set")
	watch := command.AddWatchFlag(cmd)
	format := command.AddOutputFlag(cmd)
	conn := command.AddConnectionFlags(cmd)
	conn.CompleteFlag("agent", agentcmd.Names)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return conn.Use(func(client *agentclient.Client) error {
			list := func(ctx context.Context) iter.Seq2[*tenurev1.Policy, error] { return client.ListPolicies(ctx, filter) }
			if *watch {
				return command.PrintWatch(cmd, *format, policyView, command.PolledEvents(conn, policyView.Name, list))
			}
			return command.PrintList(cmd, *format, policyView, list(cmd.Context()))
		})
	}
	return cmd
}

func newGet() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "get " + policySyntax,
		Short: "Show a policy",
		Example: `  # Print a policy, to edit it and apply it again
  tenure policy get web -n prod -o yaml

  # Follow how many of its objects wait for its config
  tenure policy get prod/web -w`,
	}
	watch := command.AddWatchFlag(cmd)
	format := command.AddOutputFlag(cmd)
	runOnPolicy(cmd, func(conn *command.Connection, client *agentclient.Client, policy agentclient.PolicyName) error {
		return command.PrintOrFollow(conn, *watch, *format, policyView, func(ctx context.Context) (*tenurev1.Policy, error) {
			return client.GetPolicy(ctx, policy)
		})
	})
	return cmd
}

// Names completes the name of a policy.
func Names(ctx context.Context, client *agentclient.Client, _ string) iter.Seq[string] {
	return command.NamesOf(client.ListPolicies(ctx, agentclient.PolicyFilter{}), policyView.Name)
}
