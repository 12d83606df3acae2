package bridge

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/agentclient/kube"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// component is the bridge's name in managed fields and Events.
const component = "tenure-bridge"

// marks are Tenure's labels on an object.
type marks struct {
	agent, token string
	stamped      bool // it has a token label, if only an empty one
	child        bool // a holder made it for another object
	controlled   bool // the object has a controller, which may have copied them from its parent
}

// corrected returns the marks that an object with this claim should have.
func (m marks) corrected(claim *tenurev1.Claim) marks {
	if m.agent == claim.GetAgent() || claim.GetAgent() == "" && m.stayWhenFree(claim) {
		return m
	}
	m.agent = claim.GetAgent()
	// Only a holder writes a token, but a former owner's must not stand beside the new owner's name.
	// The empty label stays, and tells the next holder that the object is handed on and needs no adoption.
	m.stamped = m.stamped && m.agent != ""
	if claim.Token == nil || m.token != strconv.FormatInt(claim.GetToken(), 10) {
		m.token = ""
	}
	return m
}

// stayWhenFree reports whether the marks belong on an object even though its claim is FREE.
func (m marks) stayWhenFree(claim *tenurev1.Claim) bool {
	var last *tenurev1.Claim_Change // that named this agent
	for _, change := range claim.GetHistory() {
		if change.GetAgent() == m.agent {
			last = change
		}
	}
	switch {
	case !m.stamped, m.child && m.token == "": // no holder's work: the bridge wrote the label, or it was copied
		return m.controlled && last == nil
	case m.child || last == nil:
		return true
	}
	// A plain claim is FREE while its controller restarts, and the stamp is how that finds its objects again.
	return slices.Contains([]tenurev1.Claim_Reason{
		tenurev1.Claim_RELEASED, tenurev1.Claim_LEASE_ENDED, tenurev1.Claim_PAUSED, tenurev1.Claim_DRAIN_TIMED_OUT,
	}, last.GetReason())
}

// watchOwners queues each object whose owner changes, and calls synced once it knows them all.
func (s *resourceSync) watchOwners(ctx context.Context, synced func()) error {
	for event, err := range s.config.Tenure.WatchClaims(ctx, s.filter(tenurev1.Claim_STATE_UNSPECIFIED)) {
		switch {
		case ctx.Err() != nil:
			return nil
		case err != nil:
			return fmt.Errorf("watch Tenure's claims on %s: %w", s.resource, err)
		case event.Type == agentclient.Synced:
			synced()
		case event.Type == agentclient.Removed:
			s.setOwner(nameOf(event.Claim.GetObject()), "")
		default:
			s.setOwner(nameOf(event.Claim.GetObject()), event.Claim.GetAgent())
		}
	}
	return nil
}

func (s *resourceSync) setOwner(name types.NamespacedName, agent string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.owners[name] == agent {
		return
	}
	if agent == "" {
		delete(s.owners, name)
	} else {
		s.owners[name] = agent
	}
	s.queue.Add(name)
}

func (s *resourceSync) keepLabels(ctx context.Context) {
	for {
		name, closed := s.queue.Get()
		if closed || ctx.Err() != nil {
			return
		}
		if s.updateLabel(ctx, name) {
			s.queue.Forget(name)
		} else {
			s.queue.AddRateLimited(name)
		}
		s.queue.Done(name)
	}
}

// updateLabel makes an object's label and Events true, and reports false if it must be tried again.
func (s *resourceSync) updateLabel(ctx context.Context, name types.NamespacedName) bool {
	e, owner, exists := s.lookUp(name)
	if !exists || e.marks.agent == owner && e.announced == owner {
		return true
	}
	// A new holder's stamp may arrive before the watch tells of its grant. This read is newer than the
	// object's version, and a stamp that is newer still fails the patch, so no stamp is ever undone.
	claim, err := s.config.Tenure.GetClaim(ctx, s.object(name))
	if err != nil {
		return refusedForContent(err) // an outage shows in the member's lease
	}
	want := e.marks.corrected(claim)
	done := true
	if want != e.marks {
		err := s.repair(ctx, name, e, want)
		if apierrors.IsConflict(err) || apierrors.IsNotFound(err) || ctx.Err() != nil {
			return false
		}
		if err != nil {
			done = false
			err = kubeError("patch", s.resource.String(), withoutValues(name, err))
		}
		s.health.noteResult(s.resource.String()+"/labels", err)
	}
	if want.agent == claim.GetAgent() && want.agent != e.announced {
		return s.announceOwner(ctx, name, e, claim) && done
	}
	return done
}

func (s *resourceSync) patch(ctx context.Context, name types.NamespacedName, e entry, want marks) error {
	var patch struct {
		Metadata struct {
			UID             types.UID          `json:"uid"`
			ResourceVersion string             `json:"resourceVersion"`
			Labels          map[string]*string `json:"labels"`
		} `json:"metadata"`
	}
	patch.Metadata.UID, patch.Metadata.ResourceVersion = e.uid, e.version
	patch.Metadata.Labels = map[string]*string{kube.AgentLabel: nil, kube.TokenLabel: nil}
	if want.agent != "" {
		patch.Metadata.Labels[kube.AgentLabel] = &want.agent
	}
	if want.stamped {
		patch.Metadata.Labels[kube.TokenLabel] = &want.token
	}
	body, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	_, err = s.client.Namespace(name.Namespace).Patch(ctx, name.Name, types.MergePatchType, body, metav1.PatchOptions{FieldManager: component})
	return err
}

// withoutValues drops the message of a failed validation, which quotes the object.
func withoutValues(name types.NamespacedName, err error) error {
	if apierrors.IsInvalid(err) {
		return errors.New(name.String() + " is refused as invalid; 'kubectl label --dry-run=server' on it shows why")
	}
	return err
}
