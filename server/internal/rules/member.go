package rules

import (
	"cmp"
	"fmt"
	"time"

	"github.com/cespare/xxhash/v2"
	"google.golang.org/protobuf/proto"

	"github.com/tenure-cp/tenure/api"
	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// deadMemberRetention is how long a member's record outlives its lease.
const deadMemberRetention = 24 * time.Hour

// LiveMember returns the member with this uid, unless its lease has ended or it was evicted.
func LiveMember(v View, uid string) (*storev1.Member, error) {
	m, live := v.Member(uid)
	if !live {
		return nil, api.Errorf(api.ReasonLeaseEnded, "member %q has no live lease, and holds nothing; stop its work and register again", uid)
	}
	if m.GetEvicted() {
		return nil, api.Errorf(api.ReasonLeaseEnded, "member %q has been evicted; stop its work, deregister it, and register again", uid)
	}
	return m, nil
}

// Register decides whether a candidate gets its name, given the live member that
// has it, if any. It returns the member that the caller is from now on.
func Register(candidate, namesake *storev1.Member) (*storev1.Member, error) {
	switch {
	case namesake == nil:
		return candidate, nil
	case candidate.GetRequestId() != "" && candidate.GetRequestId() == namesake.GetRequestId() && !namesake.GetEvicted():
		return namesake, nil
	}
	err := api.Errorf(api.ReasonMemberNameInUse,
		"agent %q already has a live member named %q; choose another name, or try again when its lease has ended",
		namesake.GetAgent(), namesake.GetName())
	err.Agent, err.MemberName = namesake.GetAgent(), namesake.GetName()
	err.RetryAfter = time.Second // Only the namesake's keepers know when its lease will end.
	return nil, err
}

// Heartbeat returns a member's record after a heartbeat, which is m itself unless there is something to store.
func Heartbeat(m *storev1.Member, report *tenurev1.Report, stoppedToken int64) *storev1.Member {
	reports := report != nil && !proto.Equal(report, m.GetReport())
	confirms := m.GetActivity() == tenurev1.Member_PAUSING && stoppedToken == m.GetActiveToken()
	if !reports && !confirms {
		return m
	}
	next := proto.CloneOf(m)
	if reports {
		next.Report = report
	}
	if confirms {
		next.Activity = tenurev1.Member_PAUSED
	}
	return next
}

// Evict returns a member's record after an eviction: m itself if that has been done
// already, or nil for a dead member. A live one keeps its holds until its lease runs
// out, because only then is it sure to have stopped.
func Evict(m *storev1.Member, live bool) *storev1.Member {
	if !live {
		return nil
	}
	if m.GetEvicted() {
		return m
	}
	next := proto.CloneOf(m)
	next.Evicted = true
	return next
}

// RecordDeath returns what to store for a member whose lease has ended: m itself, a copy
// that says when, or nil once it has been dead for long enough to forget.
func RecordDeath(m *storev1.Member, now time.Time) *storev1.Member {
	if m.GetLeaseEndTime() == 0 {
		next := proto.CloneOf(m)
		next.LeaseEndTime = now.UnixMilli()
		return next
	}
	if deadFor(m, now) >= deadMemberRetention {
		return nil
	}
	return m
}

func deadFor(m *storev1.Member, now time.Time) time.Duration {
	if m.GetLeaseEndTime() == 0 {
		return 0
	}
	return now.Sub(time.UnixMilli(m.GetLeaseEndTime()))
}

// TTL returns the length of a member's lease.
func TTL(m *storev1.Member) time.Duration { return time.Duration(m.GetTtlSeconds()) * time.Second }

// DefaultName returns the name of a member that was given none. It is the same
// for every try of one request, so that a retry finds its member.
func DefaultName(m *storev1.Member) string {
	return fmt.Sprintf("member-%016x", xxhash.Sum64String(cmp.Or(m.GetRequestId(), m.GetUid())))
}
