package applycmd

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/api"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/command"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/policycmd"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/manifest"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/policysteps"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// plan is what a command is about to do, as the server has checked it.
type plan struct {
	cmd    *cobra.Command
	client *agentclient.Client

	agents        []agentEdit
	steps         []policysteps.Step
	unchanged     []policysteps.Edit // that are in no step
	deletedAgents []*tenurev1.Agent
}

type agentEdit struct {
	manifest.Placed[*tenurev1.Agent]
	result   *tenurev1.Agent // of a dry run
	openMode bool
}

// planApply plans to store resources. Unless prune is empty, it also plans to delete the rest of the set of that name.
func planApply(cmd *cobra.Command, client *agentclient.Client, resources *manifest.Set, prune string) (*plan, error) {
	p := &plan{cmd: cmd, client: client}
	for _, agent := range resources.Agents {
		if err := p.planAgent(agent, resources.OpenMode[agent.Resource.GetName()]); err != nil {
			return nil, err
		}
	}
	var edits []policysteps.Edit
	for _, policy := range resources.Policies {
		edits = append(edits, policysteps.Edit{Policy: policy.Resource, Origin: policy.Place.String()})
	}
	if prune != "" {
		deletions, err := p.prune(resources, prune)
		if err != nil {
			return nil, err
		}
		edits = append(edits, deletions...)
	}
	return p, p.planPolicies(edits)
}

func (p *plan) planAgent(agent manifest.Placed[*tenurev1.Agent], openMode bool) error {
	result, err := p.applyAgent(agent, true)
	if err != nil {
		return err
	}
	p.agents = append(p.agents, agentEdit{agent, result, openMode})
	p.warnOfSet(fmt.Sprintf("agent %q", result.GetName()), agent.Resource.GetSet(), result.GetSet())
	return nil
}

// prune plans to delete the set's agents that the files lack, and returns the deletions of such policies.
// Each carries the etag that was listed, so one that has left the set since then stays.
func (p *plan) prune(resources *manifest.Set, set string) (deletions []policysteps.Edit, err error) {
	keptPolicies, keptAgents, namedAgents := map[string]bool{}, map[string]bool{}, map[string]bool{}
	for _, policy := range resources.Policies {
		keptPolicies[policycmd.Format(policy.Resource)] = true
		namedAgents[policy.Resource.GetAgent()] = true
	}
	for _, agent := range resources.Agents {
		keptAgents[agent.Resource.GetName()] = true
	}
	for policy, err := range p.client.ListPolicies(p.cmd.Context(), agentclient.PolicyFilter{Set: set}) {
		if err != nil {
			return nil, err
		}
		if policy.GetSet() == set && !keptPolicies[policycmd.Format(policy)] {
			deletions = append(deletions, policysteps.Edit{Policy: policy, Delete: true})
		}
	}
	for agent, err := range p.client.ListAgents(p.cmd.Context()) {
		if err != nil {
			return nil, err
		}
		switch name := agent.GetName(); {
		case agent.GetSet() != set || keptAgents[name]:
		case namedAgents[name]: // A policy needs it, so only its settings go.
			plain := &tenurev1.Agent{Name: name, Etag: agent.GetEtag(), Set: new("")}
			if err := p.planAgent(manifest.Placed[*tenurev1.Agent]{Resource: plain, Place: manifest.Place{File: "--prune"}}, false); err != nil {
				return nil, err
			}
		default:
			p.deletedAgents = append(p.deletedAgents, agent)
		}
	}
	return deletions, nil
}

func (p *plan) planner() policysteps.Planner { return policysteps.Planner{Client: p.client} }

func (p *plan) planPolicies(edits []policysteps.Edit) (err error) {
	if p.steps, p.unchanged, err = p.planner().Plan(p.cmd.Context(), edits); err != nil {
		return explain(err)
	}
	if len(p.steps) > 1 {
		command.Warnf(p.cmd, "the changed policies do not fit one call (%d policies, %d MiB), so they take effect in %d steps, the highest ranking first; "+
			"an object is counted in each step that changes it", api.MaxAtomicItems, api.MaxAtomicBytes>>20, len(p.steps))
	}
	if warning := policysteps.OutOfOrder(p.steps); warning != "" {
		command.Warnf(p.cmd, "%s", warning)
	}
	for _, step := range p.steps {
		for i, result := range step.Preview.GetPolicies() {
			if step.MayChange(i) {
				p.warnOfSet(fmt.Sprintf("policy %q", policycmd.Format(result)), step.Edits[i].Policy.GetSet(), result.GetSet())
			}
		}
	}
	return nil
}

func (p *plan) warnOfSet(what, given, stored string) {
	if given != stored {
		command.Warnf(p.cmd, "%s belongs to the set %q, whose next apply may undo this one", what, stored)
	}
}

func (p *plan) applyAgent(agent manifest.Placed[*tenurev1.Agent], validateOnly bool) (*tenurev1.Agent, error) {
	request := &tenurev1.ApplyAgentRequest{Agent: agent.Resource, ValidateOnly: validateOnly}
	reply, err := tenurev1.NewAgentServiceClient(p.client.Conn()).ApplyAgent(p.cmd.Context(), request)
	if refusal, ok := api.AsError(err); ok {
		err = api.Errorf(refusal.Reason, "%s: %s", agent.Place, strings.TrimPrefix(refusal.Message, "agent."))
	}
	return reply.GetAgent(), explain(err)
}

// explain puts the error of a call into the command line's terms.
func explain(err error) error {
	if api.ReasonOf(err) == api.ReasonEtagMismatch {
		return fmt.Errorf("%w; or overwrite it with --ignore-etags", command.FromStub(err))
	}
	return command.FromStub(err)
}
