// Package present turns records into the messages of the API. It reads only the snapshot that it is given.
package present

import (
	"strconv"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/internal/rules"
	"github.com/tenure-cp/tenure/store"
)

// Member presents a member, live or not.
func Member(s *store.Snapshot, m *storev1.Member, live bool, now time.Time) *tenurev1.Member {
	health, reason := rules.Health(s.Agent(m.Agent), m, live, now)
	member := &tenurev1.Member{
		Uid:          m.Uid,
		Agent:        m.Agent,
		Name:         m.Name,
		Ttl:          durationpb.New(rules.TTL(m)),
		External:     m.External,
		Report:       m.Report,
		Health:       health,
		HealthReason: reason,
		RegisterTime: timestamp(m.RegisterTime),
		LeaseEndTime: timestamp(m.LeaseEndTime),
		Priority:     m.Priority,
		ActiveToken:  m.ActiveToken,
		Evicted:      m.Evicted,
	}
	if live {
		cause, endTime := rules.PausedBy(s, m, now)
		member.Activity, member.PausedBy, member.PauseEndTime = m.Activity, cause, timestamp(endTime)
	}
	return member
}

// Heartbeat returns the reply to a live member's heartbeat.
func Heartbeat(s *store.Snapshot, m *storev1.Member, now time.Time) *tenurev1.HeartbeatResponse {
	reply := &tenurev1.HeartbeatResponse{Member: Member(s, m, true, now), NoticeRevision: s.NoticeRevision(m.Uid)}
	if timeout := rules.ShortestTimeout(m, s.ShortestDrain(m.Uid)); timeout != 0 {
		reply.DrainTimeout = durationpb.New(timeout)
	}
	return reply
}

// Agent presents an agent, with the conditions that follow from its members.
func Agent(s *store.Snapshot, a *storev1.Agent, now time.Time) *tenurev1.Agent {
	census := countMembers(s, a.Name, a, now)
	agent := &tenurev1.Agent{
		Name:            a.Name,
		Etag:            AgentEtag(s, a),
		CreateTime:      timestamp(a.CreateTime),
		LiveMembers:     int32(len(s.Roster(a.Name))),
		Mode:            a.Mode,
		ExpectedMembers: a.ExpectedMembers,
		NotReadyAfter:   durationpb.New(rules.NotReadyAfter(a)),
		DrainTimeout:    durationpb.New(rules.DrainTimeout(a)),
		Conditions:      census.Conditions(a),
		Set:             a.Set,
	}
	if a.RebalanceDelay != 0 {
		agent.RebalanceDelay = durationpb.New(rules.RebalanceDelay(a))
	}
	if a.RejoinGrace != 0 {
		agent.RejoinGrace = durationpb.New(rules.RejoinGrace(a))
	}
	if f := rules.FreezeOf(a, now); f != nil {
		agent.Freeze = &tenurev1.Agent_Freeze{EndTime: timestamp(f.EndTime), BelowPriority: f.BelowPriority, Message: f.Message}
	}
	return agent
}

// countMembers counts an agent's members, live or not. The agent may be nil.
func countMembers(s *store.Snapshot, name string, agent *storev1.Agent, now time.Time) (census rules.Census) {
	for _, m := range s.Members(name, "") {
		census.Count(agent, m, s.Live(m.Uid), now)
	}
	return census
}

func timestamp(unixMilli int64) *timestamppb.Timestamp {
	if unixMilli == 0 {
		return nil
	}
	return timestamppb.New(time.UnixMilli(unixMilli))
}

// Etag joins the epoch and some numbers, so that no etag from before a restore matches after it.
func Etag(s *store.Snapshot, parts ...int64) string {
	const base = 36
	b := strconv.AppendUint(make([]byte, 0, 48), s.Epoch(), base)
	for _, part := range parts {
		b = strconv.AppendInt(append(b, '-'), part, base)
	}
	return string(b)
}

// AgentEtag returns the etag of an agent, which may be nil.
func AgentEtag(s *store.Snapshot, a *storev1.Agent) string {
	return Etag(s, a.GetCreateTime(), a.GetGeneration())
}

// Conflict presents a conflict.
func Conflict(key store.Key, c *storev1.Conflict) *tenurev1.Conflict {
	object := key.Object()
	object.Kind = c.Kind
	return &tenurev1.Conflict{
		Object: object.Proto(), Owner: c.Owner, RefusedAgent: c.RefusedAgent, Reason: c.Reason, Count: c.Count, LastTime: timestamp(c.LastTime),
	}
}
