// Package policysteps divides any number of changes to policies into calls that the server takes.
//
// Every step is checked with the server before the first is stored. Changes that fit one call take effect together.
package policysteps

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// Edit applies or deletes one policy.
type Edit struct {
	Policy *tenurev1.Policy
	Delete bool
	Origin string // where it was written, for errors
}

// Step is the edits of one call, with the deletions last.
type Step struct {
	Edits   []Edit
	Preview *tenurev1.ApplyPoliciesResponse // the server's answer to a dry run

	request *tenurev1.ApplyPoliciesRequest
}

// MayChange reports whether the i-th edit may change what is stored. It is sure not to if it reports false.
func (s Step) MayChange(i int) bool {
	if s.Edits[i].Delete {
		return true
	}
	// A dry run gives a changed policy its next generation, which no object has seen.
	result := s.Preview.GetPolicies()[i]
	return result.GetStatus().GetObservedGeneration() != result.GetGeneration()
}

// Planner plans and stores edits.
type Planner struct {
	Client     *agentclient.Client
	NoAdoption bool // as in ApplyPoliciesRequest
}

// Plan checks edits with the server, and divides them into steps. If they do not fit one call,
// those that are stored already are left out, so that a small edit of many policies is still one step.
func (p Planner) Plan(ctx context.Context, edits []Edit) (steps []Step, unchanged []Edit, err error) {
	// Deletions come last, so that their objects find the policies that replace them.
	puts := slices.DeleteFunc(slices.Clone(edits), func(e Edit) bool { return e.Delete })
	deletions := slices.DeleteFunc(slices.Clone(edits), func(e Edit) bool { return !e.Delete })
	steps, err = p.check(ctx, slices.Concat(puts, deletions), api.MaxAtomicItems)
	if err != nil || len(steps) <= 1 {
		return steps, nil, err
	}
	var changed []Edit
	for _, step := range steps {
		for i, edit := range step.Edits {
			if !step.MayChange(i) {
				unchanged = append(unchanged, edit)
			} else if !edit.Delete {
				changed = append(changed, edit)
			}
		}
	}
	// A policy keeps an object that it has got, so one that would lose it to another must not come first.
	slices.SortFunc(changed, func(a, b Edit) int { return bestFirst(a.Policy, b.Policy) })
	steps, err = p.check(ctx, slices.Concat(changed, deletions), api.MaxAtomicItems)
	return steps, unchanged, err
}

// check dry-runs edits, size at a time. Only the server knows how much room they
// take in the store, so a step that it finds too large is halved.
func (p Planner) check(ctx context.Context, edits []Edit, size int) (steps []Step, err error) {
	for chunk := range slices.Chunk(edits, size) {
		step := p.newStep(chunk)
		if len(chunk) == 1 || proto.Size(step.request) <= api.MaxRequestBytes {
			step.Preview, err = p.send(ctx, step, true)
			if err == nil {
				steps = append(steps, step)
				continue
			}
			if len(chunk) == 1 || api.ReasonOf(err) != api.ReasonLimitExceeded {
				return nil, err
			}
		}
		halves, err := p.check(ctx, chunk, (len(chunk)+1)/2)
		if err != nil {
			return nil, err
		}
		steps = append(steps, halves...)
	}
	return steps, nil
}

func (p Planner) newStep(edits []Edit) Step {
	request := &tenurev1.ApplyPoliciesRequest{NoAdoption: p.NoAdoption}
	for _, edit := range edits {
		if policy := edit.Policy; edit.Delete {
			request.Deletions = append(request.Deletions, &tenurev1.ApplyPoliciesRequest_Deletion{
				Namespace: policy.GetNamespace(), Name: policy.GetName(), Etag: policy.GetEtag(),
			})
		} else {
			request.Policies = append(request.Policies, policy)
		}
	}
	return Step{Edits: edits, request: request}
}

// Store makes a step take effect.
func (p Planner) Store(ctx context.Context, step Step) (*tenurev1.ApplyPoliciesResponse, error) {
	return p.send(ctx, step, false)
}

func (p Planner) send(ctx context.Context, step Step, validateOnly bool) (*tenurev1.ApplyPoliciesResponse, error) {
	step.request.ValidateOnly = validateOnly
	reply, err := tenurev1.NewPolicyServiceClient(p.Client.Conn()).ApplyPolicies(ctx, step.request)
	if refusal, ok := api.AsError(err); ok {
		return nil, step.blame(refusal)
	}
	return reply, err
}

// blame puts the origin of the edit at fault into a refusal, if that points to one.
func (s Step) blame(refusal *api.Error) error {
	for i, edit := range s.Edits {
		item := fmt.Sprintf("policies[%d]", i)
		if edit.Delete {
			item = fmt.Sprintf("deletions[%d]", i-len(s.request.GetPolicies()))
		}
		if edit.Origin != "" && strings.HasPrefix(refusal.Field, item) {
			return api.Errorf(refusal.Reason, "%s: %s", edit.Origin, strings.TrimPrefix(refusal.Message, item+"."))
		}
	}
	return refusal
}
