package check

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Guarantee is something that a run can show to be broken.
type Guarantee string

// The guarantees that are checked. The exported ones are those that a mutant must break.
const (
	OneHolder        Guarantee = "G1 one holder"
	LiveHolder       Guarantee = "G1 grants go to live members"
	tokensRise       Guarantee = "G2 tokens rise"
	StopBeforeStart  Guarantee = "G3 stop before start"
	nothingLost      Guarantee = "G4 nothing acknowledged is lost"
	retriesAreSafe   Guarantee = "G5 retries are safe"
	noOrphans        Guarantee = "G6 no silent orphans"
	keysStayTogether Guarantee = "a shard key has one member"
	SlotLimit        Guarantee = "no more slots than a grant allowed"
	SlotOrWhole      Guarantee = "no slot beside the object's own holder"
	NoOvertaking     Guarantee = "no waiter is overtaken"
	FullReservation  Guarantee = "no reservation is cut short"
	linearizable     Guarantee = "calls are linearizable"
	watchesComplete  Guarantee = "watchers miss nothing"
)

// Violation is one case in which a guarantee was broken.
type Violation struct {
	Object   string // empty if it is not about one
	Message  string
	Timeline string // what happened to the object; only a guarantee's first violation has it
}

// Verdict is the violations of each guarantee. It is empty if the run was sound.
type Verdict map[Guarantee][]Violation

func (v Verdict) add(g Guarantee, object, format string, args ...any) {
	v[g] = append(v[g], Violation{Object: object, Message: fmt.Sprintf(format, args...)})
}

// String describes the first violation of each guarantee.
func (v Verdict) String() string {
	var text strings.Builder
	for _, g := range slices.Sorted(maps.Keys(v)) {
		first := v[g][0]
		fmt.Fprintf(&text, "violated %q %d times. The first: %s\n%s", g, len(v[g]), first.Message, first.Timeline)
	}
	return text.String()
}
