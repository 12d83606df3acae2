package rules

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/tenure-cp/tenure/api"
	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// Progress says how far the members of a roster have got.
type Progress interface {
	// ActivitySince returns a time after the member's activity last changed.
	ActivitySince(uid string) time.Time
	// Holding reports whether any stored record still names the member as its holder.
	Holding(uid string) bool
	// OnHold is as in [View].
	OnHold() bool
}

// Arrange returns copies of those of an agent's live members whose activity must
// change next. Any of them can be stored without the others. It must be called again
// until it returns none, since one member's pause makes way for another.
func Arrange(a *storev1.Agent, roster []*storev1.Member, p Progress, now time.Time) (changed []*storev1.Member) {
	single := a.GetMode() == tenurev1.Agent_SINGLE_ACTIVE
	best := Best(a, roster, now)
	occupied := single && slices.ContainsFunc(roster, working)
	change := func(m *storev1.Member, activity tenurev1.Member_Activity) *storev1.Member {
		next := proto.CloneOf(m)
		next.Activity = activity
		changed = append(changed, next)
		return next
	}
	for _, m := range roster {
		// An evicted member would never hear of a pause. Its lease ends first.
		wanted := !p.OnHold() && !frozen(a, m, now) && (!single || m == best || m.GetEvicted())
		switch activity := m.GetActivity(); {
		case activity == tenurev1.Member_ACTIVE && !wanted:
			next := change(m, tenurev1.Member_PAUSING)
			next.PauseTimeout = timeToStop(a, m).Milliseconds()
			next.PauseCause, _ = pauseCause(a, m, best, now)
		case activity == tenurev1.Member_PAUSING && now.Sub(p.ActivitySince(m.GetUid())).Milliseconds() >= m.GetPauseTimeout():
			change(m, tenurev1.Member_PAUSED)
		// Holds that its pause ended must be stored as ended, or they would come back to life.
		case activity == tenurev1.Member_PAUSED && wanted && !m.GetEvicted() && !occupied && !p.Holding(m.GetUid()):
			change(m, tenurev1.Member_ACTIVE).ActiveToken = 0
		}
	}
	return changed
}

// FirstActivity returns the activity with which a member registers. In a
// SINGLE_ACTIVE agent only [Arrange] activates. After a restore every member waits
// paused, which keeps back every kind of grant at once.
func FirstActivity(v View, a *storev1.Agent, m *storev1.Member, now time.Time) tenurev1.Member_Activity {
	if v.OnHold() || a.GetMode() == tenurev1.Agent_SINGLE_ACTIVE || frozen(a, m, now) {
		return tenurev1.Member_PAUSED
	}
	return tenurev1.Member_ACTIVE
}

// Best returns the member that should work in a SINGLE_ACTIVE agent, or nil. The
// order is total, so a tie never stops both.
func Best(a *storev1.Agent, roster []*storev1.Member, now time.Time) (best *storev1.Member) {
	if a.GetMode() != tenurev1.Agent_SINGLE_ACTIVE {
		return nil
	}
	for _, m := range roster {
		if m.GetEvicted() || frozen(a, m, now) {
			continue
		}
		if best == nil || cmp.Or(
			oneIf(!m.GetReport().GetUnhealthy())-oneIf(!best.GetReport().GetUnhealthy()),
			cmp.Compare(m.GetPriority(), best.GetPriority()),
			oneIf(working(m))-oneIf(working(best)),
			cmp.Compare(best.GetSeniority(), m.GetSeniority()),
		) > 0 {
			best = m
		}
	}
	return best
}

func oneIf(yes bool) int {
	if yes {
		return 1
	}
	return 0
}

func working(m *storev1.Member) bool { return m.GetActivity() != tenurev1.Member_PAUSED }

// FreezeOf returns the freeze that is in force on an agent, or nil.
func FreezeOf(a *storev1.Agent, now time.Time) *storev1.Freeze {
	if a.GetFreeze().GetEndTime() <= now.UnixMilli() {
		return nil
	}
	return a.GetFreeze()
}

func frozen(a *storev1.Agent, m *storev1.Member, now time.Time) bool {
	f := FreezeOf(a, now)
	return f != nil && (f.BelowPriority == nil || m.GetPriority() < f.GetBelowPriority())
}

// PausedBy names what keeps a live member from working and, for a freeze, says when it ends.
func PausedBy(v View, m *storev1.Member, now time.Time) (cause string, endTime int64) {
	if m.GetActivity() == tenurev1.Member_ACTIVE {
		return "", 0
	}
	if v.OnHold() {
		return "restore", 0
	}
	a := v.Agent(m.GetAgent())
	var roster []*storev1.Member
	if a.GetMode() == tenurev1.Agent_SINGLE_ACTIVE {
		roster = v.Roster(a.GetName())
	}
	if cause, endTime = pauseCause(a, m, Best(a, roster, now), now); cause != "" {
		return cause, endTime
	}
	if m.GetActivity() == tenurev1.Member_PAUSING {
		return m.GetPauseCause(), 0 // a pause is never called off
	}
	// It is the best, and waits for the last one to stop.
	if i := slices.IndexFunc(roster, working); i >= 0 {
		return "member " + roster[i].GetName(), 0
	}
	return "", 0
}

// pauseCause names the freeze or the better member that stands in a member's way now, if one does.
func pauseCause(a *storev1.Agent, m, best *storev1.Member, now time.Time) (cause string, endTime int64) {
	switch f := a.GetFreeze(); {
	case frozen(a, m, now) && f.GetMessage() != "":
		return "freeze: " + f.GetMessage(), f.GetEndTime()
	case frozen(a, m, now):
		return "freeze", f.GetEndTime()
	case best != nil && best.GetUid() != m.GetUid():
		return "member " + best.GetName(), 0
	default:
		return "", 0
	}
}

func paused(v View, m *storev1.Member, now time.Time) error {
	why := ""
	if cause, _ := PausedBy(v, m, now); cause != "" {
		why = fmt.Sprintf(" (%s)", cause)
	}
	return &api.Error{Reason: api.ReasonMemberPaused, Agent: m.GetAgent(), MemberName: m.GetName(), Message: fmt.Sprintf(
		"member %q of agent %q is %s%s; acquire once it is ACTIVE", m.GetName(), m.GetAgent(), m.GetActivity(), why)}
}
