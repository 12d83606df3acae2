package applycmd

import (
	"github.com/tenure-cp/tenure/api"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/command"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/policycmd"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/output"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/policysteps"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// finish stores the plan, or shows it for a dry run. Either way it lists the objects that change.
func (p *plan) finish(format output.Format, dryRun bool) error {
	if !dryRun {
		return p.store(format)
	}
	fields := p.cmd.OutOrStdout()
	if format != output.Table {
		fields = p.cmd.ErrOrStderr() // A program reads stdout.
	}
	if _, err := p.writeDiff(fields); err != nil {
		return err
	}
	command.Note(p.cmd, "the documents are valid; this is a dry run, so nothing was applied")
	return policycmd.PrintChanges(p.cmd, format, p.preview(), true)
}

// preview sums up what the steps would do to objects.
func (p *plan) preview() *tenurev1.ApplyPoliciesResponse {
	total := &tenurev1.ApplyPoliciesResponse{Settled: true}
	for _, step := range p.steps {
		addChanges(total, step.Preview)
	}
	return total
}

// store puts an agent before the policies, so that their objects find it in the right mode. One whose
// mode is to stay open goes after them, since only a policy can create it so.
func (p *plan) store(format output.Format) error {
	if err := p.storeAgents(false); err != nil {
		return err
	}
	p.noteStored(p.unchanged)
	total := &tenurev1.ApplyPoliciesResponse{Settled: true}
	for i, step := range p.steps {
		reply, err := p.planner().Store(p.cmd.Context(), step)
		if err != nil {
			if i > 0 {
				command.Note(p.cmd, "stopped after %d of %d steps, which stay applied; to finish, %s again, with --ignore-etags if the files have etags",
					i, len(p.steps), p.cmd.Name())
			}
			return explain(err)
		}
		p.noteStored(step.Edits)
		addChanges(total, reply)
	}
	if err := p.storeAgents(true); err != nil {
		return err
	}
	if err := policycmd.PrintChanges(p.cmd, format, total, false); err != nil {
		return err
	}
	return p.deleteAgents()
}

func (p *plan) storeAgents(openMode bool) error {
	for _, agent := range p.agents {
		if agent.openMode != openMode {
			continue
		}
		stored, err := p.applyAgent(agent.Placed, false)
		if err != nil {
			return err
		}
		command.Note(p.cmd, "applied agent %q", stored.GetName())
		if openMode && stored.GetMode() != tenurev1.Agent_MODE_UNSPECIFIED {
			command.Warnf(p.cmd, "%s: agent %q is %s after this apply, since only an agent that a policy created has an open mode; write the mode that it should have",
				agent.Place, stored.GetName(), stored.GetMode())
		}
	}
	return nil
}

// deleteAgents goes on past an agent that is in use, and fails at the end.
func (p *plan) deleteAgents() (inUse error) {
	for _, agent := range p.deletedAgents {
		request := &tenurev1.DeleteAgentRequest{Name: agent.GetName(), Etag: agent.GetEtag()}
		_, err := tenurev1.NewAgentServiceClient(p.client.Conn()).DeleteAgent(p.cmd.Context(), request)
		switch {
		case err == nil:
			command.Note(p.cmd, "deleted agent %q", agent.GetName())
		case api.ReasonOf(err) == api.ReasonAgentInUse:
			command.Note(p.cmd, "not deleted: %v", explain(err))
			inUse = command.ExitError(command.ExitFailure)
		default:
			return explain(err)
		}
	}
	return inUse
}

func (p *plan) noteStored(edits []policysteps.Edit) {
	for _, edit := range edits {
		verb := "applied"
		if edit.Delete {
			verb = "deleted"
		}
		command.Note(p.cmd, "%s policy %q", verb, policycmd.Format(edit.Policy))
	}
}

// addChanges adds one step's answer to those before it, and keeps no more objects than one answer may show.
func addChanges(total, step *tenurev1.ApplyPoliciesResponse) {
	const maxShown = 100
	total.Changes = append(total.Changes, step.GetChanges()...)
	total.Changes = total.Changes[:min(len(total.Changes), maxShown)]
	total.ChangeCount += step.GetChangeCount()
	total.Settled = total.Settled && step.GetSettled()
}
