package rules

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// Explain says why each policy for a settled record's kind, or a similar one, has won or lost it. The winner comes first.
func Explain(r Record) (candidates []*tenurev1.ExplainObjectResponse_Candidate) {
	if r.Object.Aspect != "" || r.Object.Slot != 0 {
		return nil // Policies are about the plain object only.
	}
	e := explainer{Record: r, object: r.Object.Canonical()}
	if !r.isDirect() && r.Drain.GetPreemption() == nil {
		e.winner, _ = r.winner(r.Drain.GetForfeited())
	}
	for stored := range r.Policies.All() {
		p := r.Policies.get(NameOf(stored))
		misses, forKind := e.misses(p)
		if !forKind {
			continue
		}
		c := &tenurev1.ExplainObjectResponse_Candidate{Policy: NameOf(stored).Proto(), Agent: p.Agent, Won: p == e.winner, Reason: e.reason(p, misses)}
		if c.Won {
			candidates = slices.Insert(candidates, 0, c)
		} else {
			candidates = append(candidates, c)
		}
	}
	return candidates
}

type explainer struct {
	Record
	object api.Object
	winner *policy
}

// misses says why each of a policy's selectors for the kind, or for a similar one, fails, or nothing if one matches.
func (e explainer) misses(p *policy) (misses []string, forKind bool) {
	for _, s := range p.selectors {
		if s.scope.Group != e.object.Group || s.scope.Kind != e.object.Kind {
			continue
		}
		why := s.mismatch(e.object, e.Facts.GetLabels())
		if why == "" {
			return nil, true
		}
		if !slices.Contains(misses, why) {
			misses = append(misses, why)
		}
	}
	for _, s := range p.Selectors {
		if why := mismatchOfKind(s, e.object, e.Object); why != "" && !slices.Contains(misses, why) {
			misses = append(misses, why)
		}
	}
	return misses, misses != nil
}

func (e explainer) reason(p *policy, misses []string) string {
	switch {
	case !e.Reported():
		return "nobody reports this object, and policies match only reported ones"
	case misses != nil:
		return "it does not match: " + strings.Join(misses, ", or ")
	case e.Drain.GetPreemption() != nil:
		return fmt.Sprintf("it matches, but agent %q is taking the object over with a direct claim", e.Drain.GetPreemption().GetAgent())
	case e.isDirect():
		return fmt.Sprintf("it matches, but agent %q has a direct claim, which policies leave alone", e.Agent)
	}
	own, won := p.match(e.object, e.Facts.Labels), e.winner.match(e.object, e.Facts.Labels)
	best := e.Policies.best(e.object, e.Facts.Labels, false)
	switch {
	case p == e.winner && best.policy == p:
		return "it is the best match, by " + own.specificity.String()
	case p == e.winner && NameOf(p.Policy) != api.PolicyNameFromProto(e.Policy):
		return fmt.Sprintf("it has preemption ALWAYS and outranks the owner, policy %q", api.PolicyNameFromProto(e.Policy))
	case p == e.winner:
		return "it owns the object and still matches, and no policy with preemption ALWAYS outranks it"
	case compareRank(won, own) < 0:
		return fmt.Sprintf("it matches, but policy %q %s", NameOf(e.winner.Policy), advantage(won, own))
	case p.Preemption == tenurev1.Policy_ALWAYS:
		return fmt.Sprintf("it matches, but policy %q has the object, and preempting needs a narrower scope or a higher priority", NameOf(e.winner.Policy))
	default:
		return fmt.Sprintf("it is the better match, but policy %q has the object, and this one has preemption NEVER", NameOf(e.winner.Policy))
	}
}

// advantage says why one match is better than another.
func advantage(better, worse *selector) string {
	switch a, b := better.policy, worse.policy; {
	case a.Namespace != b.Namespace:
		return "is namespaced, which comes before cluster-wide"
	case a.Priority != b.Priority:
		return fmt.Sprintf("has a higher priority (%d against %d)", a.Priority, b.Priority)
	case better.specificity != worse.specificity:
		return fmt.Sprintf("has a more specific selector (%s against %s)", better.specificity, worse.specificity)
	default:
		return "ties with it and has the smaller name"
	}
}
