package bridge

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenure-cp/tenure/agentclient/kube"
)

const (
	// immediateWrites is how often in a row the same label is written with no pause.
	immediateWrites   = 4
	firstResetPause   = time.Second
	longestResetPause = 5 * time.Minute
	// stableTime is how long a label must last beyond its pause for the next write to count as a first one.
	stableTime = time.Minute
	// maxSuspects bounds the managers that a warning names.
	maxSuspects = 3
	// holdersManager is the name of a holder's stamp in managed fields.
	holdersManager = "tenure"
)

// labelWrites counts the writes of one agent label to one object. It grows only if someone keeps undoing them.
type labelWrites struct {
	agent  string
	writes int
	due    time.Time // of the next write
}

// at returns the count that a write of agent would continue, which is an empty one for a new owner.
func (l labelWrites) at(agent string, now time.Time) labelWrites {
	if l.agent != agent || now.After(l.due.Add(stableTime)) {
		return labelWrites{agent: agent}
	}
	return l
}

// written counts a write.
func (l labelWrites) written(now time.Time) labelWrites {
	l.writes++
	l.due = now
	if l.writes >= immediateWrites {
		doublings := min(l.writes-immediateWrites, 16) // more would overflow in the end
		l.due = now.Add(min(firstResetPause<<doublings, longestResetPause))
	}
	return l
}

// repair writes an object's marks, or queues it for later if someone keeps resetting them.
func (s *resourceSync) repair(ctx context.Context, name types.NamespacedName, e entry, want marks) error {
	count := e.labelWrites.at(want.agent, time.Now())
	if pause := time.Until(count.due); pause > 0 {
		s.queue.AddAfter(name, pause)
		return nil
	}
	var resetter string
	if count.writes == immediateWrites {
		resetter = s.findResetter(ctx, name) // before the patch, which takes the label from its manager
	}
	if err := s.patch(ctx, name, e, want); err != nil {
		return err
	}
	s.update(name, e.uid, func(e *entry) { e.labelWrites = count.written(time.Now()) })
	if resetter != "" {
		s.announceResets(ctx, name, e.uid, resetter)
	}
	return nil
}

func (s *resourceSync) announceResets(ctx context.Context, name types.NamespacedName, uid types.UID, resetter string) {
	const advice = "the bridge repairs it less and less often; have that controller leave the labels under tenure.internal/ alone"
	s.config.Logger.WarnContext(ctx, "the agent label keeps being reset, and "+advice, "object", s.object(name).String(), "by", resetter)
	s.writeEvent(ctx, name, uid, "", corev1.Event{
		Type: corev1.EventTypeWarning, Reason: "LabelReset", Count: 1, LastTimestamp: metav1.Now(),
		Message: fmt.Sprintf("The label %s keeps being reset (%s), and %s", kube.AgentLabel, resetter, advice),
	})
}

// findResetter lists the one object, since the bridge has no permission to get it.
func (s *resourceSync) findResetter(ctx context.Context, name types.NamespacedName) string {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	selector := fields.OneTermEqualSelector(metav1.ObjectNameField, name.Name)
	list, err := s.client.Namespace(name.Namespace).List(ctx, metav1.ListOptions{FieldSelector: selector.String()})
	if err != nil || len(list.Items) == 0 {
		return resetterIn(nil)
	}
	return resetterIn(list.Items[0].GetManagedFields())
}

// resetterIn says who reset the agent label. Only a manager that wrote a value is known for
// sure. A removal leaves no entry, so it puts the object's other managers under suspicion, the latest first.
func resetterIn(entries []metav1.ManagedFieldsEntry) string {
	entries = slices.Clone(entries)
	slices.SortStableFunc(entries, func(a, b metav1.ManagedFieldsEntry) int { return timeOf(b).Compare(timeOf(a)) })
	var suspects []string
	for _, e := range entries {
		manager := strconv.Quote(e.Manager)
		switch {
		case managesAgentLabel(e):
			return "field manager " + manager
		case e.Manager == component, e.Manager == holdersManager, e.Subresource != "":
		case len(suspects) < maxSuspects && !slices.Contains(suspects, manager):
			suspects = append(suspects, manager)
		}
	}
	if len(suspects) == 0 {
		return "an unknown client, which the API server's audit log would name"
	}
	return "probably field manager " + strings.Join(suspects, " or ")
}

func timeOf(e metav1.ManagedFieldsEntry) time.Time {
	if e.Time == nil {
		return time.Time{}
	}
	return e.Time.Time
}

func managesAgentLabel(e metav1.ManagedFieldsEntry) bool {
	var managed struct {
		Metadata struct {
			Labels map[string]struct{} `json:"f:labels"`
		} `json:"f:metadata"`
	}
	fields, err := json.Marshal(e.FieldsV1)
	if err != nil || json.Unmarshal(fields, &managed) != nil {
		return false
	}
	_, ok := managed.Metadata.Labels["f:"+kube.AgentLabel]
	return ok
}
