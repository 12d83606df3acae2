package agentclient

import (
	"context"
	"iter"

	"github.com/tenure-cp/tenure/agentclient/internal/holds"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// The types of [HoldEvent].
const (
	// Gained says that the member holds an object.
	Gained EventType = "GAINED"
	// Reconfigured says that the applied config of a held object has changed. The token stays.
	Reconfigured EventType = "RECONFIGURED"
	// Lost says that a hold that was told as gained has ended.
	Lost EventType = "LOST"
)

// HoldEvent is one step of [Member.WatchHolds].
type HoldEvent struct {
	Type   EventType
	Object Object
	Token  int64
	Reason tenurev1.Claim_Reason // how the hold began: ACQUIRED, ASSIGNED, TRANSFERRED and so on
	Cause  error                 // why it was lost, as its context says
}

// WatchHolds yields [Gained] for all that the member holds, then each gain and loss, whether
// the member asked for it or the server handed it over, and each change of config.
// It goes on across lost leases, and
// ends with an error when ctx ends or the member stops.
//
// An event is news, and no licence to work: use [Member.Do], which asks no server for an object
// that is held. A slow reader delays nothing, and misses only holds that both began and ended meanwhile.
func (m *Member) WatchHolds(ctx context.Context) iter.Seq2[HoldEvent, error] {
	return func(yield func(HoldEvent, error) bool) {
		for {
			r, err := m.registration(ctx)
			if err != nil {
				yield(HoldEvent{}, err)
				return
			}
			if !yieldHolds(ctx, r.tracker, yield) {
				return
			}
		}
	}
}

// yieldHolds yields events until ctx or the registration ends, and reports whether the reader wants more.
func yieldHolds(ctx context.Context, t *tracker, yield func(HoldEvent, error) bool) bool {
	reader := newHoldReader()
	t.mu.Lock()
	t.applyLocked(&holds.AllHoldsNeeded{})
	t.readers[reader] = struct{}{}
	for key := range t.machine.Keys() {
		reader.changed[key] = struct{}{}
	}
	t.mu.Unlock()
	defer func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		delete(t.readers, reader)
	}()
	for {
		events, more := nextHoldEvents(ctx, t, reader)
		for _, event := range events {
			if !yield(event, nil) {
				return false
			}
		}
		if !more {
			return true
		}
	}
}

// nextHoldEvents waits for changes. The last that it returns for a registration are the loss of all its holds.
func nextHoldEvents(ctx context.Context, t *tracker, reader *holdReader) (events []HoldEvent, more bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for len(reader.changed) == 0 {
		if t.awaitUnlocked(ctx, reader.wake.next()) != nil {
			break
		}
	}
	if err := t.err(); err != nil {
		return reader.loseAll(err), false
	}
	return reader.catchUp(t.machine), ctx.Err() == nil
}

// holdReader is what one caller of WatchHolds has been told. It keeps the objects that have changed
// and not the changes, so a slow reader costs no more than the holds do. The tracker's lock guards it.
type holdReader struct {
	told    map[holds.Key]toldHold
	changed map[holds.Key]struct{} // where told may differ from what is held
	wake    signal
}

// toldHold is a hold, and how often its config had changed when the reader last heard of it.
type toldHold struct {
	hold          *holds.Hold
	configChanges uint32
}

func newHoldReader() *holdReader {
	return &holdReader{told: map[holds.Key]toldHold{}, changed: map[holds.Key]struct{}{}}
}

// noteChange follows the start or end of a hold, or a change of its config. held is the object's live hold, if any.
func (r *holdReader) noteChange(key holds.Key, held *holds.Hold) {
	if held == nil && r.told[key].hold == nil {
		delete(r.changed, key)
		return
	}
	r.changed[key] = struct{}{}
	r.wake.fire()
}

// catchUp returns the events that bring the reader up to date.
func (r *holdReader) catchUp(machine *holds.Machine) []HoldEvent {
	var events []HoldEvent
	for key := range r.changed {
		held := machine.Hold(key)
		told := r.told[key]
		if told.hold != nil && told.hold != held {
			delete(r.told, key)
			events = append(events, holdEvent(Lost, told.hold))
		}
		if held == nil {
			continue
		}
		if told.hold != held {
			events = append(events, holdEvent(Gained, held))
		} else if told.configChanges != held.ConfigChanges() {
			events = append(events, holdEvent(Reconfigured, held))
		}
		r.told[key] = toldHold{held, held.ConfigChanges()}
	}
	r.changed = map[holds.Key]struct{}{} // A cleared map would stay as slow to walk as at its largest.
	return events
}

// loseAll returns the loss of every hold that the reader knows of. Those that had not ended before get this cause.
func (r *holdReader) loseAll(cause error) []HoldEvent {
	var events []HoldEvent
	for _, told := range r.told {
		event := holdEvent(Lost, told.hold)
		if event.Cause == nil {
			event.Cause = cause
		}
		events = append(events, event)
	}
	return events
}

func holdEvent(kind EventType, hold *holds.Hold) HoldEvent {
	return HoldEvent{Type: kind, Object: hold.Object(), Token: hold.Token(), Reason: hold.Reason(), Cause: claimOf(hold).cause}
}
