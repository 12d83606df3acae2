package rules

import (
	"crypto/sha256"
	"encoding/base64"

	"google.golang.org/protobuf/proto"

	"github.com/tenure-cp/tenure/api"
	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/store/storeinfo"
)

// ConfigID names a config by its content. A nil config has the empty name.
func ConfigID(config []byte) string {
	if config == nil {
		return ""
	}
	sum := sha256.Sum256(config)
	return base64.RawURLEncoding.EncodeToString(sum[:16])
}

// Pending reports whether a claim waits for the config of its policy, which may be nil.
func Pending(s storeinfo.Summary, p *storev1.Policy) bool {
	return p != nil && (s.OwnConfig || s.ConfigID != p.GetConfigId())
}

// configDue reports whether the owning policy's config is to be applied without being asked for.
// If earned is set, it names the config that was waiting when a user last changed the object.
func (r Record) configDue(p *storev1.Policy, earned *string) bool {
	return p.GetActivation() == tenurev1.Policy_IMMEDIATE ||
		p.GetActivation() == tenurev1.Policy_LAZY_AFTER_FIRST && !r.Configured ||
		earned != nil && *earned == p.GetConfigId() ||
		r.Config != nil && ConfigID(r.Config) == p.GetConfigId() // a direct claim left the same one
}

func (r Record) applyConfig(p *storev1.Policy) (changed bool) {
	changed = Pending(r.Summary(), p)
	r.Config, r.ConfigId = nil, p.GetConfigId()
	r.Configured = r.Configured || r.ConfigId != ""
	return changed
}

// Activate applies a policy's config to a settled record that waits for it.
func Activate(r Record, name api.PolicyName) (changed bool) {
	p := r.Policies.Get(name)
	// An object that is on its way to another agent must not disturb its holder.
	return p != nil && api.PolicyNameFromProto(r.Policy) == name && p.GetAgent() == r.Agent && r.applyConfig(p)
}

// rolloutSteps is how many request IDs a policy remembers.
const rolloutSteps = 32

// Step returns a copy of a policy's rollouts that has a step with this request ID, and that step.
// It refuses to go on with a step that began with another config.
func Step(stored *storev1.Rollouts, p *storev1.Policy, requestID string) (*storev1.Rollouts, *storev1.Rollouts_Step, error) {
	rollouts := &storev1.Rollouts{}
	proto.Merge(rollouts, stored)
	for _, step := range rollouts.Steps {
		if step.GetRequestId() != requestID {
			continue
		}
		if step.ConfigId != p.GetConfigId() {
			return nil, nil, api.Errorf(api.ReasonEtagMismatch,
				"the config of policy %q has changed since request %q activated %d objects; look at the new one, and activate it with a new requestId",
				NameOf(p), requestID, step.Activated)
		}
		return rollouts, step, nil
	}
	step := &storev1.Rollouts_Step{RequestId: requestID, ConfigId: p.GetConfigId()}
	rollouts.Steps = append(rollouts.Steps[max(0, len(rollouts.Steps)-rolloutSteps+1):], step)
	return rollouts, step, nil
}
