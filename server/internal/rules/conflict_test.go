package rules_test

import (
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/tenure-cp/tenure/api"
	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	"github.com/tenure-cp/tenure/server/internal/rules"
)

func TestAddConflict(t *testing.T) {
	now := time.Unix(1e9, 0)
	counted := func(count int64, ago time.Duration) *storev1.Conflict {
		return &storev1.Conflict{Count: count, LastTime: now.Add(-ago).UnixMilli()}
	}
	for name, c := range map[string]struct {
		stored    *storev1.Conflict
		conflicts int
		want      *storev1.Conflict
	}{
		"new":                     {nil, 49_999, counted(2, time.Second)},
		"new, past the limit":     {nil, 50_000, nil},
		"known, past the limit":   {counted(5, time.Minute), 50_000, counted(7, time.Second)},
		"seen later by a replica": {counted(5, 0), 1, counted(7, 0)},
		"expired":                 {counted(5, time.Hour), 1, counted(2, time.Second)},
	} {
		if got := rules.AddConflict(c.stored, counted(2, time.Second), c.conflicts, now); !proto.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestWhichRefusalsAreConflicts(t *testing.T) {
	for _, c := range []struct {
		reason api.Reason
		owner  string
		want   bool
	}{
		{api.ReasonClaimHeld, "b", true},
		{api.ReasonClaimHeld, "a", false},
		{api.ReasonSourceConflict, "a", true},
		{api.ReasonNotAssigned, "a", false},
		{api.ReasonClaimDraining, "b", false},
	} {
		if got := rules.IsConflict(&api.Error{Reason: c.reason, Agent: c.owner}, "a"); got != c.want {
			t.Errorf("%s of agent a by %s: got %t", c.reason, c.owner, got)
		}
	}
}
