package fights

import (
	"cmp"
	"slices"
	"time"
)

const (
	// minUndone is how often one writer must undo another. Once or twice is a rollback, or a handover.
	minUndone = 3
	// minReversalsOfObject is three deletions and three creations. Fewer is an object that was replaced on purpose.
	minReversalsOfObject = 5
	// Under one name, a field must go back and forth between two values minSwings times in a row, and minQuick
	// of those must come within quick of the change before. An autoscaler is slower, or passes through more values.
	minSwings, minQuick, quick = 6, 3, time.Second

	maxValues, maxValueRunes = 4, 100
	rememberedWrites         = 8
)

// change is one write's effect on one field.
type change struct {
	field  // only its id and its value are set if it was removed
	writer writer
	write  uint32        // counts the object's writes
	at     time.Duration // since the watch began
}

// trail is the past of a field that has changed. There can be many, so it is small until the field is in dispute.
type trail struct {
	id                 hash
	recent             [4]hash // distinct values, the newest first
	reversals, undone  uint32  // the second counts those that undid another writer
	swings, quickSwing uint8
	inStatus, isNumber bool
	lastWriter         writer
	changedAt          time.Duration
	dispute            *dispute
}

// dispute has what a report needs of a field that is a fight, or close to it.
type dispute struct {
	kind            Kind // empty until it is a fight
	path            string
	isOrder         bool
	writers, values []string
	writes          []uint32 // the latest that changed it
	reported        bool
}

func (t *trail) add(c change) {
	if c.value != absent {
		t.inStatus, t.isNumber = c.inStatus(), c.isNumber
	}
	age := slices.Index(t.recent[:], c.value)
	undoes := age > 0 && t.isOtherWriter(c)
	if age > 0 {
		t.reversals++
	}
	if undoes {
		t.undone++
	}
	t.countSwing(c, age == 1 && !undoes)
	if t.dispute == nil && (t.undone >= minUndone-1 || t.swings >= minSwings-1) {
		t.dispute = &dispute{}
	}
	if d := t.dispute; d != nil {
		d.add(c)
		if undoes || t.swings >= minSwings-1 {
			d.addWriters(t.lastWriter, c.writer)
		}
	}

	if age < 0 {
		age = len(t.recent) - 1
	}
	copy(t.recent[1:age+1], t.recent[:age])
	t.recent[0], t.lastWriter, t.changedAt = c.value, c.writer, c.at
}

// isOtherWriter reports whether a change counts as by another writer than the one before.
func (t *trail) isOtherWriter(c change) bool {
	if c.writer.known() == t.lastWriter.known() {
		return c.writer.name() != t.lastWriter.name()
	}
	// One is not known. These are the cases in which a writer commonly undoes its own work and leaves no trace.
	scaledToZero := cmp.Or(c.writer, t.lastWriter).scales()
	countAtZero := t.inStatus && t.isNumber
	listOfTheMoment := t.inStatus && c.value == absent
	return !scaledToZero && !countAtZero && !listOfTheMoment
}

// countSwing leaves out what one writer commonly does by itself: it scales, its counts swing
// during a rollout, and its status passes through a phase at each reconcile.
func (t *trail) countSwing(c change, swings bool) {
	isQuick := c.at-t.changedAt < quick
	scales := c.writer.scales() || !c.writer.known() && c.path == "spec.replicas" // Scaling leaves no name while nobody owns the field.
	if !swings || scales || t.inStatus && (t.isNumber || !isQuick) {
		t.forgetSwings()
		return
	}
	t.swings = min(t.swings+1, minSwings)
	if isQuick {
		t.quickSwing = min(t.quickSwing+1, minQuick)
	}
}

func (t *trail) forgetSwings() { t.swings, t.quickSwing = 0, 0 }

func (t *trail) flaps() bool { return t.swings >= minSwings && t.quickSwing >= minQuick }

func (d *dispute) add(c change) {
	text := Absent
	if c.value != absent {
		d.path, d.isOrder, text = c.path, c.isOrder, shorten(c.text)
	}
	if len(d.values) < maxValues && !slices.Contains(d.values, text) {
		d.values = append(d.values, text)
	}
	d.writes = append(d.writes[max(0, len(d.writes)+1-rememberedWrites):], c.write)
}

func (d *dispute) addWriters(writers ...writer) {
	for _, w := range writers {
		if !slices.Contains(d.writers, w.name()) {
			d.writers = append(d.writers, w.name())
		}
	}
}

// flipsWith reports whether most of the latest writes that changed one field changed the other too.
func (d *dispute) flipsWith(other *dispute) bool {
	shared := 0
	for _, write := range d.writes {
		if slices.Contains(other.writes, write) {
			shared++
		}
	}
	return 2*shared > min(len(d.writes), len(other.writes))
}

func shorten(text string) string {
	runes := 0
	for i := range text {
		if runes++; runes > maxValueRunes {
			return text[:i] + "..."
		}
	}
	return text
}
