package rules_test

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"testing"

	"github.com/tenure-cp/tenure/api"
	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/internal/rules"
	"github.com/tenure-cp/tenure/store/storeinfo"
)

// storedClaims are claims of agent a, among the members of a world.
type storedClaims struct {
	*world
	claims []storeinfo.Summary
}

func (s *storedClaims) ClaimCount(string) int { return len(s.claims) }

func (s *storedClaims) Holders() iter.Seq[string] { return maps.Keys(s.members) }

func (s *storedClaims) HeldBy(uid string) iter.Seq[storeinfo.Summary] {
	return slices.Values(slices.DeleteFunc(slices.Clone(s.claims), func(c storeinfo.Summary) bool { return c.HolderUID != uid }))
}

func TestMemberQuota(t *testing.T) {
	for limit, want := range map[int]api.Reason{0: "", 3: "", 2: api.ReasonQuotaExceeded, 1: api.ReasonQuotaExceeded} {
		if err := (rules.Quotas{Members: limit}).AdmitMember(newWorld(), "a"); api.ReasonOf(err) != want {
			t.Errorf("a third member with a limit of %d: got %v, want %q", limit, err, want)
		}
	}
}

func TestAdmission(t *testing.T) {
	const live, dead = "a1", "a2"
	const over, full = api.ReasonQuotaExceeded, api.ReasonStoreFull
	tight, policy := storeinfo.Space{Used: 80, Quota: 100}, api.PolicyName{Name: "p"}
	for name, c := range map[string]struct {
		stored      storeinfo.Summary // the agent's one claim, of the one that it may have
		record      *storev1.Record   // an acquire by agent a if nil
		formerOwner string
		space       storeinfo.Space
		unknown     bool
		want        api.Reason
	}{
		"at the limit":                     {stored: storeinfo.Summary{HolderUID: live}, want: over},
		"a claim that it has already":      {stored: storeinfo.Summary{HolderUID: live}, formerOwner: "a"},
		"a release":                        {record: &storev1.Record{}, formerOwner: "a"},
		"a transfer":                       {record: &storev1.Record{Agent: "a", Reason: tenurev1.Claim_TRANSFERRED}},
		"a policy's object":                {record: &storev1.Record{Agent: "a", Policy: policy.Proto()}},
		"in the place of a lapsed claim":   {stored: storeinfo.Summary{HolderUID: dead}},
		"a sticky claim does not lapse":    {stored: storeinfo.Summary{HolderUID: dead, Sticky: true}, want: over},
		"nor does a policy's":              {stored: storeinfo.Summary{HolderUID: dead, Policy: policy}, want: over},
		"nor one that the agent gets back": {stored: storeinfo.Summary{HolderUID: dead, Successor: "a"}, want: over},
		"one that passes on does":          {stored: storeinfo.Summary{HolderUID: dead, Sticky: true, Successor: "b"}},
		"a new object in a tight store":    {formerOwner: "a", space: tight, unknown: true, want: full},
		"a known object in a tight store":  {formerOwner: "a", space: tight},
		"a new object just below that":     {formerOwner: "a", space: storeinfo.Space{Used: 79, Quota: 100}, unknown: true},
	} {
		c.stored.Agent = "a"
		claims := &storedClaims{newWorld(), []storeinfo.Summary{c.stored}}
		claims.live = []string{live}
		admission := rules.Admission{Quotas: rules.Quotas{Claims: 1}, Space: c.space}
		record := rules.NewRecord(web, cmp.Or(c.record, &storev1.Record{Agent: "a"}))
		if err := admission.Admit(claims, record, c.formerOwner, !c.unknown); api.ReasonOf(err) != c.want {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
}

func TestAdmissionCountsWhatItsCallHasTakenUntilTheCallDecidesAgain(t *testing.T) {
	admission := rules.Admission{Quotas: rules.Quotas{Claims: 2}}
	first, later := &storedClaims{world: newWorld()}, &storedClaims{world: newWorld()}
	var admitted []bool
	for _, claims := range []*storedClaims{first, first, first, later} {
		admitted = append(admitted, admission.Admit(claims, rules.NewRecord(web, &storev1.Record{Agent: "a"}), "", false) == nil)
	}
	if want := []bool{true, true, false, true}; !slices.Equal(admitted, want) {
		t.Errorf("got %v, want %v", admitted, want)
	}
}
