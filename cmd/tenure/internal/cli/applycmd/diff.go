package applycmd

import (
	"errors"
	"io"

	"github.com/rogpeppe/go-internal/diff"
	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/command"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/policycmd"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/manifest"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/output"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// As with kubectl, 1 is a difference, so a failure needs another code.
const (
	exitDifferent  = 1
	exitDiffFailed = 4
)

// NewDiff returns the command "tenure diff".
func NewDiff() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "diff -f FILE|DIR|-",
		Short: "Show what applying files would change",
		Long: `Show which fields an apply with the same flags would change, and which objects would move.

Exit codes: 0 no difference, 1 a difference, 2 bad usage or an invalid file, 4 any other failure.`,
		Example: `  # Does the server match this folder?
  tenure diff -R -f policies/ --set platform --prune`,
	}
	files := addFileFlags(cmd)
	files.addSetFlags()
	var different bool
	files.run(func(client *agentclient.Client, resources *manifest.Set) error {
		p, err := planApply(cmd, client, resources, files.setToPrune())
		if err != nil {
			return err
		}
		if different, err = p.writeDiff(cmd.OutOrStdout()); err != nil || !different {
			return err
		}
		return policycmd.PrintChanges(cmd, output.Table, p.preview(), true)
	})
	run := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		switch err := run(cmd, args); {
		case err != nil && command.ExitCode(err) != command.ExitUsage:
			return command.WithExitCode(exitDiffFailed, err)
		case err == nil && different:
			return command.ExitError(exitDifferent)
		default:
			return err
		}
	}
	return cmd
}

// writeDiff shows how the plan would change each agent and policy, as a unified diff of their settings.
func (p *plan) writeDiff(out io.Writer) (different bool, err error) {
	d := &differ{plan: p, out: out}
	for _, agent := range p.agents {
		d.agent(agent.result.GetName(), agent.result)
	}
	for _, step := range p.steps {
		for i, edit := range step.Edits {
			if edit.Delete {
				d.policy(policycmd.NameOf(edit.Policy), nil)
			} else if step.MayChange(i) {
				d.policy(policycmd.NameOf(edit.Policy), step.Preview.GetPolicies()[i])
			}
		}
	}
	for _, agent := range p.deletedAgents {
		d.agent(agent.GetName(), nil)
	}
	return d.different, d.err
}

// differ compares resources with the stored ones, until the first error. Nil stands for one that does not exist.
type differ struct {
	*plan
	out       io.Writer
	different bool
	err       error
}

func (d *differ) agent(name string, next *tenurev1.Agent) {
	if d.err == nil {
		stored, err := d.client.GetAgent(d.cmd.Context(), name)
		d.write(manifest.KindAgent, name, stored, next, err)
	}
}

func (d *differ) policy(name agentclient.PolicyName, next *tenurev1.Policy) {
	if d.err == nil {
		stored, err := d.client.GetPolicy(d.cmd.Context(), name)
		d.write(manifest.KindPolicy, name.String(), stored, next, err)
	}
}

func (d *differ) write(kind, name string, stored, next proto.Message, getErr error) {
	if getErr != nil && !errors.Is(getErr, agentclient.ErrNotFound) {
		d.err = getErr
		return
	}
	before, beforeErr := settingsText(kind, stored)
	after, afterErr := settingsText(kind, next)
	name = kind + "/" + output.Escape(name)
	text := diff.Diff("stored/"+name, before, "files/"+name, after)
	d.different = d.different || len(text) > 0
	_, writeErr := d.out.Write(text)
	d.err = errors.Join(beforeErr, afterErr, writeErr)
}

func settingsText(kind string, resource proto.Message) ([]byte, error) {
	if !resource.ProtoReflect().IsValid() {
		return nil, nil
	}
	return output.SparseYAML(manifest.Settings(kind, resource), kind)
}
