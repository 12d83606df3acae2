package rules_test

import (
	"testing"
	"time"

	"github.com/tenure-cp/tenure/api"
	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/internal/rules"
)

func TestRegister(t *testing.T) {
	for _, c := range []struct {
		name, requestID string
		namesake        *storev1.Member
		wantUID         string
		wantErr         api.Reason
	}{
		{"a free name", "r", nil, "new", ""},
		{"a retry", "r", &storev1.Member{Uid: "old", RequestId: "r"}, "old", ""},
		{"a retry after an eviction", "r", &storev1.Member{Uid: "old", RequestId: "r", Evicted: true}, "", api.ReasonMemberNameInUse},
		{"another request", "r", &storev1.Member{Uid: "old", RequestId: "q"}, "", api.ReasonMemberNameInUse},
		{"no request ID on either side", "", &storev1.Member{Uid: "old"}, "", api.ReasonMemberNameInUse},
	} {
		got, err := rules.Register(&storev1.Member{Uid: "new", RequestId: c.requestID}, c.namesake)
		if got.GetUid() != c.wantUID || api.ReasonOf(err) != c.wantErr {
			t.Errorf("%s: got %q and %v, want %q and %q", c.name, got.GetUid(), err, c.wantUID, c.wantErr)
		}
	}
}

func TestHeartbeatStoresOnlyAChangedReport(t *testing.T) {
	m := &storev1.Member{Report: &tenurev1.Report{Role: "Leader"}}
	if rules.Heartbeat(m, nil, 0) != m || rules.Heartbeat(m, &tenurev1.Report{Role: "Leader"}, 0) != m {
		t.Error("a heartbeat with nothing new changed the member")
	}
	if next := rules.Heartbeat(m, &tenurev1.Report{Role: "Member"}, 0); next.GetReport().GetRole() != "Member" || m.GetReport().GetRole() != "Leader" {
		t.Errorf("got %v from %v, want a copy with the new role", next, m)
	}
}

func TestHealthLadder(t *testing.T) {
	ended := time.Unix(1e9, 0)
	recorded := rules.RecordDeath(&storev1.Member{}, ended)
	for _, c := range []struct {
		member *storev1.Member
		live   bool
		after  time.Duration
		want   string
	}{
		{&storev1.Member{}, true, 0, "READY LeaseAlive"},
		{&storev1.Member{Report: &tenurev1.Report{Unhealthy: true}}, true, 0, "NOT_READY ReportedUnhealthy"},
		{&storev1.Member{}, false, time.Hour, "UNKNOWN LeaseExpired"},
		{recorded, false, 5*time.Minute - time.Second, "UNKNOWN LeaseExpired"},
		{recorded, false, 5 * time.Minute, "NOT_READY GracePeriodExceeded"},
	} {
		if health, reason := rules.Health(nil, c.member, c.live, ended.Add(c.after)); health.String()+" "+reason != c.want {
			t.Errorf("%v after %v: got %v %s, want %s", c.member, c.after, health, reason, c.want)
		}
	}
	shortGrace := &storev1.Agent{NotReadyAfter: time.Second.Milliseconds()}
	if health, _ := rules.Health(shortGrace, recorded, false, ended.Add(time.Second)); health != tenurev1.Member_NOT_READY {
		t.Errorf("got %v after the agent's own notReadyAfter", health)
	}
	if rules.RecordDeath(recorded, ended.Add(23*time.Hour)) != recorded || rules.RecordDeath(recorded, ended.Add(24*time.Hour)) != nil {
		t.Error("a dead member's record must stay for 24 hours, and then go")
	}
}

func TestEvict(t *testing.T) {
	m := &storev1.Member{}
	evicted := rules.Evict(m, true)
	if !evicted.GetEvicted() || m.GetEvicted() || rules.Evict(evicted, true) != evicted {
		t.Error("evicting a live member must mark a copy, once")
	}
	if rules.Evict(m, false) != nil {
		t.Error("evicting a dead member must remove its record")
	}
}
