package rules_test

import (
	"testing"

	"google.golang.org/protobuf/proto"

	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/internal/rules"
)

func TestWhichAgentsARecordGains(t *testing.T) {
	parties := func(owner, successor string) rules.Parties { return rules.Parties{Owner: owner, Successor: successor} }
	for name, c := range map[string]struct{ before, after, want rules.Parties }{
		"an owner":           {parties("", ""), parties("a", ""), parties("a", "")},
		"a successor":        {parties("a", ""), parties("a", "b"), parties("", "b")},
		"another successor":  {parties("a", "b"), parties("a", "c"), parties("", "c")},
		"the end of a drain": {parties("a", "b"), parties("b", ""), parties("", "")},
		"a drain within one": {parties("a", ""), parties("a", "a"), parties("", "")},
		"a release":          {parties("a", ""), parties("", ""), parties("", "")},
	} {
		if got := c.after.NewSince(c.before); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

// A field that is added to members fails this test until someone has decided whether rosters depend on it.
func TestWhichFieldsOfAMemberChangeItsRoster(t *testing.T) {
	changes := map[*storev1.Member]bool{
		{Activity: tenurev1.Member_PAUSED}:          true,
		{Report: &tenurev1.Report{Unhealthy: true}}: true,
		{Evicted: true}:  true,
		{Priority: 1}:    true,
		{External: true}: true,

		{Report: &tenurev1.Report{Role: "leader"}}:  false,
		{LeaseId: 1, LeaseTerm: 1, LeaseEndTime: 1}: false,
		// These change only together with the activity.
		{ActiveToken: 1, PauseTimeout: 1, PauseCause: "x"}: false,
		// These are set only when the member registers.
		{Uid: "x", Agent: "x", Name: "x", TtlSeconds: 1, RequestId: "x", RegisterTime: 1, Seniority: 1, KnowsAspects: true}: false,
	}
	covered := &storev1.Member{}
	for member, want := range changes {
		proto.Merge(covered, member)
		if got := rules.ChangesRoster(&storev1.Member{}, member); got != want {
			t.Errorf("%v: got %t", member, got)
		}
	}
	fields := covered.ProtoReflect().Descriptor().Fields()
	for i := range fields.Len() {
		if !covered.ProtoReflect().Has(fields.Get(i)) {
			t.Errorf("no case sets %s", fields.Get(i).Name())
		}
	}
	if !rules.ChangesRoster(nil, &storev1.Member{}) {
		t.Error("a new member does not change the roster")
	}
}
