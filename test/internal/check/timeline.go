package check

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

// maxTimeline is how many lines of a timeline are shown.
const maxTimeline = 200

// moment is one line of a timeline.
type moment struct {
	at          Instant
	actor, what string
}

// timeline tells what happened to an object, in order: what etcd stored, what members asked and
// were told, how long they worked, and the faults of that time. With no object, it has every fault.
func (r *Run) timeline(l *ledger, object string) string {
	moments := slices.Concat(l.storedMoments(object), r.Calls.moments(l, object))
	byTime := func(a, b moment) int { return cmp.Compare(a.at, b.at) }
	var faults []moment
	for _, f := range r.Faults {
		during := len(moments) == 0 || f.Began <= slices.MaxFunc(moments, byTime).at && slices.MinFunc(moments, byTime).at <= f.Ended
		if during {
			faults = append(faults, moment{f.Began, "fault", fmt.Sprintf("%s, for %s", f.Name, between(f.Began, f.Ended))})
		}
	}
	moments = append(moments, faults...)
	slices.SortStableFunc(moments, byTime)

	var text strings.Builder
	for _, m := range moments[:min(len(moments), maxTimeline)] {
		fmt.Fprintf(&text, "  %12s  %-16s %s\n", between(moments[0].at, m.at), m.actor, m.what)
	}
	if len(moments) > maxTimeline {
		fmt.Fprintf(&text, "  and %d more\n", len(moments)-maxTimeline)
	}
	return text.String()
}

func between(from, to Instant) time.Duration { return time.Duration(to - from).Round(time.Microsecond) }

func (l *ledger) storedMoments(object string) (moments []moment) {
	stored := func(revision int64, format string, args ...any) {
		_, seen := l.window(revision)
		moments = append(moments, moment{seen, "etcd", fmt.Sprintf("revision %d: ", revision) + fmt.Sprintf(format, args...)})
	}
	for _, h := range cmp.Or(l.objects[object], &account{}).holds {
		member := l.describe(h.member)
		stored(h.began, "token %d goes to %s (%s)", h.token, member, h.beganBy)
		if stopped := l.stopped(h.member, h.began); stopped < h.rewritten {
			stored(stopped, "%s is dead or paused", member)
		}
		if h.rewritten != never {
			stored(h.rewritten, "token %d has ended (%s)", h.token, h.endedBy)
		}
	}
	return moments
}

func (c *Calls) moments(l *ledger, object string) (moments []moment) {
	for _, o := range c.operations {
		if o.Object != object || o.Verb == verbOther {
			continue
		}
		answer := "no answer"
		if !o.maybe() {
			answer = fmt.Sprintf("ok=%t after %s", o.OK, between(o.Call, o.Return))
		}
		moments = append(moments, moment{o.Call, l.describe(o.Member), fmt.Sprintf("%s, token %d: %s", o.Verb, o.Token, answer)})
	}
	for _, s := range c.spans {
		if s.Object == object && object != "" {
			moments = append(moments, moment{s.Live, l.describe(cmp.Or(l.holds[holdID{s.Object, s.Token}], &hold{}).member), fmt.Sprintf("still at work under token %d", s.Token)})
		}
	}
	return moments
}

// describe names a member, with enough of its uid to tell its registrations apart.
func (l *ledger) describe(uid string) string {
	if uid == "" {
		return "a caller"
	}
	return fmt.Sprintf("%s/%.4s", l.names[uid], uid)
}
