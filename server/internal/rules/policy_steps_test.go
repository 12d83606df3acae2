package rules_test

import (
	"strings"

	"github.com/tenure-cp/tenure/api"
	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/internal/rules"
)

// trait is one setting of a policy, or of its only selector.
type trait func(*storev1.Policy)

// policy returns one that selects every ConfigMap, unless a trait narrows it. The name may be "namespace/name".
func policy(name, agent string, traits ...trait) *storev1.Policy {
	p := &storev1.Policy{Name: name, Agent: agent, Selectors: []*tenurev1.Selector{{Kind: "ConfigMap"}}}
	if namespace, name, ok := strings.Cut(name, "/"); ok {
		p.Namespace, p.Name = namespace, name
	}
	for _, t := range traits {
		t(p)
	}
	return p
}

func always(p *storev1.Policy) { p.Preemption = tenurev1.Policy_ALWAYS }

func ranked(priority int32) trait { return func(p *storev1.Policy) { p.Priority = priority } }

// giving sets the config's name, which is all that the rules see of it.
func giving(config string) trait { return func(p *storev1.Policy) { p.ConfigId = config } }

func activated(a tenurev1.Policy_Activation) trait {
	return func(p *storev1.Policy) { p.Activation = a }
}

func selecting(selectors ...*tenurev1.Selector) trait {
	return func(p *storev1.Policy) { p.Selectors = selectors }
}

func named(name string) trait { return func(p *storev1.Policy) { p.Selectors[0].Name = name } }

func labelled(labels map[string]string) trait {
	return func(p *storev1.Policy) { p.Selectors[0].LabelSelector = &tenurev1.LabelSelector{MatchLabels: labels} }
}

func requiring(key, operator string, values ...string) trait {
	return func(p *storev1.Policy) {
		p.Selectors[0].LabelSelector = &tenurev1.LabelSelector{
			MatchExpressions: []*tenurev1.LabelSelector_Requirement{{Key: key, Operator: operator, Values: values}},
		}
	}
}

// change makes one change of policy, and lets it reach the object before any other, as the server does.
func (w *world) change(put []*storev1.Policy, remove []api.PolicyName) {
	revised := make([]*storev1.Policy, len(put))
	for i, p := range put {
		revised[i] = rules.RevisePolicy(w.policies.Get(rules.NameOf(p)), p, 1, w.now)
	}
	w.policies = w.policies.With(revised, remove)
	if r := w.load(); rules.Settle(w, r, w.now) {
		rules.Place(w, r, w.now)
		w.store(r)
	}
}

func apply(policies ...*storev1.Policy) step {
	return event(func(w *world) { w.change(policies, nil) })
}

func remove(name string) step {
	return event(func(w *world) { w.change(nil, []api.PolicyName{rules.NameOf(policy(name, ""))}) })
}

func observe(s rules.Observation) step {
	return decision(func(w *world, r rules.Record) (bool, error) { return rules.Report(w, r, s, w.now), nil })
}

func forget(uid string, version int64) step {
	return decision(func(w *world, r rules.Record) (bool, error) { return rules.Forget(w, r, uid, version, w.now), nil })
}

func activate(name string) step {
	return decision(func(_ *world, r rules.Record) (bool, error) {
		return rules.Activate(r, api.PolicyName{Name: name}), nil
	})
}

// letGo has the holder release, whoever it is.
func letGo(disown bool) step {
	return func(w *world) string { return release(w.stored.HolderUid, w.stored.Token, disown)(w) }
}

var (
	front = map[string]string{"tier": "front"}
	// seen reports the object with the label tier=front, edited changes its content, and relabelled takes the label off.
	seen       = observe(rules.Observation{Labels: front})
	edited     = observe(rules.Observation{Labels: front, Fingerprint: "edited"})
	relabelled = observe(rules.Observation{})
)

// ownership writes a claim's state, owner, policy and applied config, and who is next.
func (w *world) ownership() string {
	r := w.read()
	words := []string{r.State().String(), r.Agent, api.PolicyNameFromProto(r.Policy).String(), w.config()}
	if next := rules.Successor(w, r); next != nil {
		words = append(words, "->", next.GetAgent())
	}
	return strings.Join(strings.Fields(strings.Join(words, " ")), " ")
}

// config writes the applied config, and whether another is pending.
func (w *world) config() string {
	r := w.read()
	config := r.ConfigId + string(r.Config)
	if rules.Pending(r.Summary(), w.policies.Get(api.PolicyNameFromProto(r.Policy))) {
		config += " pending"
	}
	return strings.TrimSpace(config)
}
