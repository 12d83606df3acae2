// Package external keeps the members that stand for processes which do not speak to Tenure.
//
// Each such member names its source in its report, and nothing else about it is stored. So a
// bridge that takes over finds its predecessor's members, and renews them under the same uids.
package external

import (
	"context"
	"fmt"
	"maps"
	"math"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

const sourceAttribute = api.LabelPrefix + "source"

// Config describes a [Roster].
type Config struct {
	Tenure *agentclient.Client
	Agent  string
	Mode   tenurev1.Agent_Mode // unspecified accepts the agent's
	TTL    time.Duration
	// Source tells this roster's members from the agent's others. Every replica must give the same.
	Source string
}

// Process is what a member should say of the process that it stands for.
type Process struct {
	Name     string
	Priority int32
	Report   *tenurev1.Report
	// Seen is its latest sign of life. Each later one is worth a heartbeat.
	Seen time.Time
}

// Roster is one source's members of one agent. It is for one goroutine.
type Roster struct {
	cfg     Config
	service tenurev1.MemberServiceClient
	members map[string]*tenurev1.Member // all of the agent's, by name
	relayed map[string]time.Time        // by name, the sign of life that was last passed on
}

// NewRoster returns a roster that knows no members until [Roster.Read].
func NewRoster(cfg Config) *Roster {
	cfg.TTL = (cfg.TTL + time.Second - 1).Truncate(time.Second) // as the server rounds it
	return &Roster{cfg: cfg, service: tenurev1.NewMemberServiceClient(cfg.Tenure.Conn()), relayed: map[string]time.Time{}}
}

// Live reports whether a member, which may be nil, has a lease.
func Live(m *tenurev1.Member) bool { return m.GetActivity() != tenurev1.Member_ACTIVITY_UNSPECIFIED }

// Read returns all of the agent's members by name, dead ones too. The other methods act on what it last found.
func (r *Roster) Read(ctx context.Context) (map[string]*tenurev1.Member, error) {
	ctx, cancel := context.WithTimeout(ctx, CallTimeout)
	defer cancel()
	members := map[string]*tenurev1.Member{}
	for m, err := range r.cfg.Tenure.ListMembers(ctx, agentclient.MemberFilter{Agent: r.cfg.Agent}) {
		if err != nil {
			return nil, fmt.Errorf("list the members: %w", err)
		}
		members[m.GetName()] = m
	}
	r.members = members
	maps.DeleteFunc(r.relayed, func(name string, _ time.Time) bool { return !Live(members[name]) })
	return members, nil
}

// Owns reports whether a member, which may be nil, is from this roster's source.
func (r *Roster) Owns(m *tenurev1.Member) bool {
	return m.GetExternal() && m.GetReport().GetAttributes()[sourceAttribute] == r.cfg.Source
}

// Keep makes a live process's member exist and agree with it.
func (r *Roster) Keep(ctx context.Context, p Process) error {
	ctx, cancel := context.WithTimeout(ctx, CallTimeout)
	defer cancel()
	report := &tenurev1.Report{Attributes: map[string]string{sourceAttribute: r.cfg.Source}}
	proto.Merge(report, p.Report)

	m := r.members[p.Name]
	var err error
	switch {
	case !Live(m):
		_, err = r.register(ctx, p, report)
	case !r.Owns(m):
		return fmt.Errorf("%q gets no member, since the agent has a live one of that name from elsewhere; rename one of the two", p.Name)
	case m.GetEvicted() || m.GetPriority() != p.Priority || m.GetTtl().AsDuration() != r.cfg.TTL:
		// No heartbeat can change these.
		if err := r.Remove(ctx, m); err != nil {
			return err
		}
		_, err = r.register(ctx, p, report)
	case p.Seen.After(r.relayed[p.Name]) || !proto.Equal(report, m.GetReport()):
		_, err = r.service.Heartbeat(ctx, &tenurev1.HeartbeatRequest{MemberUid: m.GetUid(), Report: report})
	}
	if err != nil {
		return fmt.Errorf("keep member %q: %w", p.Name, err)
	}
	r.relayed[p.Name] = p.Seen
	return nil
}

// CreateAgent makes the agent in the roster's mode. Only an operator may apply an agent, so this registers
// a member that outranks nobody, and removes it. If that is cut short, the next Read finds it with no process.
func (r *Roster) CreateAgent(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, CallTimeout)
	defer cancel()
	report := &tenurev1.Report{Unhealthy: true, Attributes: map[string]string{sourceAttribute: r.cfg.Source}}
	m, err := r.register(ctx, Process{Name: api.LabelPrefix + "setup", Priority: math.MinInt32}, report)
	if err != nil {
		return fmt.Errorf("create agent %q: %w", r.cfg.Agent, err)
	}
	return r.Remove(ctx, m)
}

// register needs no request ID: if its reply is lost, the next Read finds the member.
func (r *Roster) register(ctx context.Context, p Process, report *tenurev1.Report) (*tenurev1.Member, error) {
	reply, err := r.service.Register(ctx, &tenurev1.RegisterRequest{
		Agent: r.cfg.Agent, Mode: r.cfg.Mode, Ttl: durationpb.New(r.cfg.TTL), External: true,
		Name: p.Name, Priority: p.Priority, Report: report,
	})
	return reply.GetMember(), err
}

// ConfirmPause says that a member has stopped, if it is this roster's and is PAUSING. That renews its lease too.
func (r *Roster) ConfirmPause(ctx context.Context, m *tenurev1.Member) error {
	if !r.Owns(m) || m.GetActivity() != tenurev1.Member_PAUSING {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, CallTimeout)
	defer cancel()
	_, err := r.service.Heartbeat(ctx, &tenurev1.HeartbeatRequest{MemberUid: m.GetUid(), StoppedToken: m.GetActiveToken()})
	if err != nil && api.ReasonOf(err) != api.ReasonLeaseEnded {
		return fmt.Errorf("confirm the pause of member %q: %w", m.GetName(), err)
	}
	return nil
}

// Remove ends a member and drops its record, if it is this roster's.
func (r *Roster) Remove(ctx context.Context, m *tenurev1.Member) error {
	if !r.Owns(m) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, CallTimeout)
	defer cancel()
	if _, err := r.service.Deregister(ctx, &tenurev1.DeregisterRequest{MemberUid: m.GetUid()}); err != nil {
		return fmt.Errorf("deregister member %q: %w", m.GetName(), err)
	}
	return nil
}
