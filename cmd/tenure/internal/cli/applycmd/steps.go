package applycmd

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/api"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/policycmd"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/manifest"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

type placedPolicy = manifest.Placed[*tenurev1.Policy]

// policyStep is the policies of one call, which take effect together.
type policyStep struct {
	policies []placedPolicy
	preview  *tenurev1.ApplyPoliciesResponse // the server's answer to a dry run
}

func (s policyStep) request(validateOnly bool) *tenurev1.ApplyPoliciesRequest {
	request := &tenurev1.ApplyPoliciesRequest{ValidateOnly: validateOnly}
	for _, policy := range s.policies {
		request.Policies = append(request.Policies, policy.Resource)
	}
	return request
}

// planPolicies checks every policy with the server, and divides them into steps. If they do not fit
// one call, those that are stored already are left out, so that a small edit of a large set is still one step.
func planPolicies(ctx context.Context, client *agentclient.Client, policies []placedPolicy) (steps []policyStep, unchanged []placedPolicy, err error) {
	steps, err = checkInSteps(ctx, client, policies, api.MaxAtomicItems)
	if err != nil || len(steps) <= 1 {
		return steps, nil, err
	}
	var changed []placedPolicy
	for _, step := range steps {
		for i, result := range step.preview.GetPolicies() {
			// A dry run gives a changed policy its next generation, which no object has seen.
			if result.GetStatus().GetObservedGeneration() == result.GetGeneration() {
				unchanged = append(unchanged, step.policies[i])
			} else {
				changed = append(changed, step.policies[i])
			}
		}
	}
	// A policy keeps an object that it has got, so one that would lose it to another must not come first.
	slices.SortFunc(changed, func(a, b placedPolicy) int { return bestFirst(a.Resource, b.Resource) })
	steps, err = checkInSteps(ctx, client, changed, api.MaxAtomicItems)
	return steps, unchanged, err
}

// checkInSteps dry-runs policies, size at a time. Only the server knows how much room they
// take in the store, so a step that it finds too large is halved.
func checkInSteps(ctx context.Context, client *agentclient.Client, policies []placedPolicy, size int) (steps []policyStep, err error) {
	for chunk := range slices.Chunk(policies, size) {
		step := policyStep{policies: chunk}
		request := step.request(true)
		if len(chunk) == 1 || proto.Size(request) <= api.MaxRequestBytes {
			step.preview, err = policycmd.Service(client).ApplyPolicies(ctx, request)
			if err == nil {
				steps = append(steps, step)
				continue
			}
			if len(chunk) == 1 || api.ReasonOf(err) != api.ReasonLimitExceeded {
				return nil, blamePolicy(err, chunk)
			}
		}
		halves, err := checkInSteps(ctx, client, chunk, (len(chunk)+1)/2)
		if err != nil {
			return nil, err
		}
		steps = append(steps, halves...)
	}
	return steps, nil
}

// bestFirst orders policies as the server does for an object that has no owner.
func bestFirst(a, b *tenurev1.Policy) int {
	return cmp.Or(
		cmp.Compare(b.GetNamespace(), a.GetNamespace()), // puts the cluster-wide ones last; two namespaces share no object
		cmp.Compare(b.GetPriority(), a.GetPriority()),
		cmp.Compare(specificity(b), specificity(a)),
		cmp.Compare(a.GetName(), b.GetName()),
	)
}

// specificity ranks a policy by its broadest selector, which is the one that could take the most from others.
func specificity(policy *tenurev1.Policy) int {
	rank := byName
	for _, selector := range policy.GetSelectors() {
		rank = min(rank, selectorSpecificity(selector))
	}
	return rank
}

const byKind, byLabels, byName = 0, 1, 2

func selectorSpecificity(selector *tenurev1.Selector) int {
	switch {
	case selector.GetName() != "":
		return byName
	case proto.Size(selector.GetLabelSelector()) > 0:
		return byLabels
	default:
		return byKind
	}
}

// outOfOrder finds a policy that comes a step too late for one of its kinds. No order avoids
// that for all policies that have both broad and narrow selectors. It returns "" if there is none.
func outOfOrder(steps []policyStep) (warning string) {
	type rivals struct {
		namespace, group, kind string
		priority               int32
	}
	type broadest struct {
		policy      string
		specificity int
	}
	earlier := map[rivals]broadest{}
	for _, step := range steps {
		before := maps.Clone(earlier)
		for _, placed := range step.policies {
			p := placed.Resource
			for _, selector := range p.GetSelectors() {
				key := rivals{p.GetNamespace(), strings.ToLower(selector.GetGroup()), strings.ToLower(selector.GetKind()), p.GetPriority()}
				rank := selectorSpecificity(selector)
				if first, found := before[key]; found && first.specificity < rank {
					return fmt.Sprintf("policy %q comes in an earlier step than %q, and may keep objects of the kind %q that the second matches better; "+
						"give the second a higher priority, or apply it first", first.policy, p.GetName(), selector.GetKind())
				}
				if first, found := earlier[key]; !found || rank < first.specificity {
					earlier[key] = broadest{p.GetName(), rank}
				}
			}
		}
	}
	return ""
}

// addChanges adds one step's answer to those before it, and keeps no more objects than one answer may show.
func addChanges(total, step *tenurev1.ApplyPoliciesResponse) {
	const maxShown = 100
	total.Changes = append(total.Changes, step.GetChanges()...)
	total.Changes = total.Changes[:min(len(total.Changes), maxShown)]
	total.ChangeCount += step.GetChangeCount()
	total.Settled = total.Settled && step.GetSettled()
}
