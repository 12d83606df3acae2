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
	// promptWrites is how often in a row the same label is written with no pause.
	promptWrites      = 4
	firstResetPause   = time.Second
	longestResetPause = 5 * time.Minute
	// calmTime is how long a label must last beyond its pause for the next write to count as a first one.
	calmTime = time.Minute
	// maxSuspects bounds the managers that a warning names.
	maxSuspects = 3
	// holdersManager is the name of a holder's stamp in managed fields.
	holdersManager = "tenure"
)

// streak counts the writes of one agent label to one object. It grows only if someone keeps undoing them.
type streak struct {
	agent  string
	writes int
	due    time.Time // of the next write
}

// at returns the streak that a write of agent would continue, which is an empty one for a new owner.
func (s streak) at(agent string, now time.Time) streak {
	if s.agent != agent || now.After(s.due.Add(calmTime)) {
		return streak{agent: agent}
	}
	return s
}

// written counts a write.
func (s streak) written(now time.Time) streak {
	s.writes++
	s.due = now
	if s.writes >= promptWrites {
		doublings := min(s.writes-promptWrites, 16) // more would overflow in the end
		s.due = now.Add(min(firstResetPause<<doublings, longestResetPause))
	}
	return s
}

// repair writes an object's marks, or queues it for later if someone keeps resetting them.
func (p *pass) repair(ctx context.Context, name types.NamespacedName, e entry, want marks) error {
	s := e.streak.at(want.agent, time.Now())
	if pause := time.Until(s.due); pause > 0 {
		p.queue.AddAfter(name, pause)
		return nil
	}
	var culprit string
	if s.writes == promptWrites {
		culprit = p.findCulprit(ctx, name) // before the patch, which takes the label from its manager
	}
	if err := p.patch(ctx, name, e, want); err != nil {
		return err
	}
	p.update(name, e.uid, func(e *entry) { e.streak = s.written(time.Now()) })
	if culprit != "" {
		p.announceResets(ctx, name, e.uid, culprit)
	}
	return nil
}

func (p *pass) announceResets(ctx context.Context, name types.NamespacedName, uid types.UID, culprit string) {
	const advice = "the bridge repairs it less and less often; have that controller leave the labels under tenure.internal/ alone"
	p.config.Logger.WarnContext(ctx, "the agent label keeps being reset, and "+advice, "object", p.object(name).String(), "by", culprit)
	p.record(ctx, name, uid, "", corev1.Event{
		Type: corev1.EventTypeWarning, Reason: "LabelReset", Count: 1, LastTimestamp: metav1.Now(),
		Message: fmt.Sprintf("The label %s keeps being reset (%s), and %s", kube.AgentLabel, culprit, advice),
	})
}

// findCulprit lists the one object, since the bridge has no permission to get it.
func (p *pass) findCulprit(ctx context.Context, name types.NamespacedName) string {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	selector := fields.OneTermEqualSelector(metav1.ObjectNameField, name.Name)
	list, err := p.client.Namespace(name.Namespace).List(ctx, metav1.ListOptions{FieldSelector: selector.String()})
	if err != nil || len(list.Items) == 0 {
		return culpritIn(nil)
	}
	return culpritIn(list.Items[0].GetManagedFields())
}

// culpritIn says who reset the agent label. Only a manager that wrote a value is known for
// sure. A removal leaves no entry, so it puts the object's other managers under suspicion, the latest first.
func culpritIn(entries []metav1.ManagedFieldsEntry) string {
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
