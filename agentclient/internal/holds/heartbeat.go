package holds

import (
	"slices"
	"time"
)

// heartbeats decides which heartbeats renew the lease.
//
// A drain times out whether or not its holder has heard of it, so a member whose heartbeats get through
// and whose watch hangs could work on while another is granted. To prevent that, each reply names the
// revision of the member's newest drain, and counts only once the member has acted on every drain up
// to there. A drain lasts at least a TTL, so one that the watch hides ends the lease first.
type heartbeats struct {
	ttl, term time.Duration

	renewed   time.Time   // when the last one that counted was sent
	uncounted []heartbeat // acknowledged, and waiting for the watch; oldest first
	finishing []*Hold     // drained, with countdowns that a heartbeat may extend
}

type heartbeat struct {
	sent   time.Time
	notice int64 // the revision of the newest drain that the server knew of
	// drainTimeout is the shortest among the member's drains and its pause. It is zero if
	// there were none, or the server is too old to say.
	drainTimeout time.Duration
}

func (b *heartbeats) leaseEnd() time.Time { return b.renewed.Add(b.term) }

// HeartbeatAwaitsWatch reports whether a heartbeat has announced a drain that the member has yet to see.
// The snapshot of a member that resumes will show it, and a whole fleet may be waiting for those, so nothing hurries that.
func (m *Machine) HeartbeatAwaitsWatch() bool {
	return len(m.heartbeats.uncounted) > 0 && !m.Resuming()
}

func (m *Machine) heartbeatAnswered(e *HeartbeatAnswered) {
	m.activity.confirmed = max(m.activity.confirmed, e.StoppedToken)
	// Where their order cannot be told, a record that the watch brought meanwhile is taken to be newer.
	member := e.Reply.GetMember()
	if m.Member() == e.Known || compareRecords(member, m.Member()) > 0 {
		m.seeMember(member)
	}
	m.confirmPauseIfIdle()

	m.heartbeats.uncounted = append(m.heartbeats.uncounted, heartbeat{
		sent: e.Sent, notice: e.Reply.GetNoticeRevision(), drainTimeout: e.Reply.GetDrainTimeout().AsDuration(),
	})
	m.countHeartbeats(e.Now)
	if m.watchStalled(e.Now) {
		m.effects.WatchStalled = true
		m.restartWatch()
	}
}

// countHeartbeats renews the lease by the newest heartbeat whose drains the member has acted on.
// None counts while the member resumes, so a snapshot that never comes ends the lease.
func (m *Machine) countHeartbeats(now time.Time) {
	if m.Resuming() {
		return
	}
	b := &m.heartbeats
	for i, beat := range slices.Backward(b.uncounted) {
		if beat.notice <= m.watch.actedOn {
			b.renewed = beat.sent
			b.uncounted = b.uncounted[i+1:]
			b.extendCountdowns(beat.drainTimeout, now)
			m.effects.RenewFrom = beat.sent
			return
		}
	}
}

// watchStalled reports whether a heartbeat has long waited for a watch that brings nothing.
func (m *Machine) watchStalled(now time.Time) bool {
	if !m.HeartbeatAwaitsWatch() {
		return false
	}
	limit := m.heartbeats.ttl / 8
	return now.Sub(m.heartbeats.uncounted[0].sent) > limit && now.Sub(m.watch.lastHeard) > limit
}
