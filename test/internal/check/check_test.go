package check

import (
	"cmp"
	"testing"

	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// sampleLedger has member a hold "o" from revision 2, release it at 3, and member b hold it from 4.
// Revision n is made between the instants 10n and 10n+9.
func sampleLedger(secondToken int64) *ledger {
	l := &ledger{Revisions: &Revisions{}, objects: map[string]*account{}, holds: map[holdID]*hold{}}
	for i, r := range []*storev1.Record{
		{Agent: "red", HolderUid: "a", Reason: tenurev1.Claim_ACQUIRED},
		{Reason: tenurev1.Claim_RELEASED},
		{Agent: "blue", HolderUid: "b", Token: secondToken, Reason: tenurev1.Claim_ACQUIRED},
	} {
		n := int64(i + firstRevision)
		l.list, l.samples = append(l.list, revision{seen: Instant(10*n + 9)}), append(l.samples, sample{n - 1, Instant(10 * n)})
		l.enterRecord("o", r, n)
	}
	return l
}

// TestChecksTellGoodFromBad covers the checks that no mutant is aimed at.
func TestChecksTellGoodFromBad(t *testing.T) {
	acquireA := operation{Verb: verbAcquire, Object: "o", Member: "a", Token: 2, OK: true, Call: 20, Return: 29}
	releaseA := operation{Verb: verbRelease, Object: "o", Member: "a", Token: 2, OK: true, Call: 30, Return: 39}
	maybeB := operation{Verb: verbAcquire, Object: "o", Member: "b", Call: 25}
	read := func(member string, token int64) operation {
		return operation{Verb: verbRead, Object: "o", Member: member, Token: token, OK: true, Call: 50, Return: 59}
	}
	all := []change{{"o", 2, false}, {"o", 3, false}, {"o", 4, false}}
	for name, c := range map[string]struct {
		operations  []operation
		secondToken int64
		watched     []change
		unlisted    bool
		want        Guarantee
	}{
		"an unanswered acquire takes effect": {operations: []operation{acquireA, releaseA, maybeB, read("b", 4)}, watched: all},
		"a grant that nobody asked for":      {operations: []operation{acquireA, releaseA, read("b", 4)}, want: linearizable},
		"a stale read":                       {operations: []operation{acquireA, releaseA, maybeB, read("a", 2)}, want: linearizable},
		"a token that falls":                 {secondToken: 1, want: tokensRise},
		"a grant that etcd lacks":            {operations: []operation{read("b", 7)}, want: nothingLost},
		"a release of another token":         {operations: []operation{acquireA}, want: retriesAreSafe},
		"a claim that is not listed":         {unlisted: true, want: noOrphans},
		"a skipped change":                   {watched: []change{all[0], all[2]}, want: watchesComplete},
		"a missing last change":              {watched: all[:2], want: watchesComplete},
	} {
		t.Run(name, func(t *testing.T) {
			l, v := sampleLedger(c.secondToken), Verdict{}
			l.checkHolds(c.operations, v)
			l.checkAcknowledged(c.operations, v)
			l.checkLinearizable(c.operations, v)
			if c.watched != nil {
				l.checkStretch(&stretch{from: 1, through: 4, changes: c.watched}, v)
			}
			if c.unlisted {
				l.checkListing(nil, v)
			}
			if c.want == "" && len(v) > 0 || c.want != "" && len(v[c.want]) == 0 {
				t.Errorf("want %s, got: %v", cmp.Or(c.want, "no violation"), v)
			}
		})
	}
}
