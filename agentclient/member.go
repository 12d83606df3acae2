package agentclient

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// MemberConfig describes a [Member].
type MemberConfig struct {
	// Agent is the durable name that owns the member's claims: a lower-case DNS label. Required.
	Agent string
	// Name is unique among the agent's live members, such as a pod's name. If it is
	// empty, the server makes one up.
	Name string
	// TTL is how long the member's claims outlast its last heartbeat: from 2 s to 1 h,
	// rounded up to whole seconds. The default is 15 s.
	TTL time.Duration
	// Report is what the member says of itself, until [Member.SetReport].
	Report *tenurev1.Report
	// Mode says which of the agent's members work. If it differs from an existing agent's, Start
	// returns [ErrModeMismatch]. The default accepts the agent's, and is ALL_ACTIVE for a new one.
	Mode tenurev1.Agent_Mode
	// Priority ranks the members of a SINGLE_ACTIVE agent, where the highest works.
	Priority int32
	// External makes the member stand for a process that does not speak to Tenure. It never holds a claim.
	External bool
}

// Member is one running process of an agent. Its calls wait while it is not registered.
type Member struct {
	client  *Client
	log     *slog.Logger
	config  MemberConfig
	report  atomic.Pointer[tenurev1.Report]
	started atomic.Bool

	mu      sync.Mutex
	current *registration
	stopped error
	changed chan struct{} // closed and replaced when current or stopped changes
}

// NewMember checks config and returns a member, which does nothing until [Member.Start].
func (c *Client) NewMember(config MemberConfig) (*Member, error) {
	if err := api.ValidateAgentName("agent", config.Agent); err != nil {
		return nil, err
	}
	if err := api.ValidateText("name", config.Name, api.MaxNameBytes); err != nil {
		return nil, err
	}
	switch {
	case config.TTL == 0:
		config.TTL = api.DefaultTTL
	case config.TTL < api.MinTTL:
		return nil, api.Invalid("ttl", "is %s; give at least %s", config.TTL, api.MinTTL)
	case config.TTL > api.MaxTTL:
		return nil, api.OverLimit("ttl", "is %s; give at most %s", config.TTL, api.MaxTTL)
	}
	m := &Member{client: c, log: c.log.get().With("agent", config.Agent), config: config, changed: make(chan struct{})}
	if err := m.SetReport(config.Report); err != nil {
		return nil, err
	}
	return m, nil
}

// Start registers the member and keeps its lease alive until ctx ends.
//
// If no heartbeat is answered in time, every claim's context ends. If a later one is answered, the
// member resumes: it keeps its uid, and the holds that no Acquire has returned go on with their tokens,
// as new claims. If the lease has ended, it registers again, with a new uid and no claims. Either way it
// first waits until the claims that were acquired have been released or the TTL has run out.
//
// When ctx ends, it ends every claim's context, waits for running [Member.Do] and
// [Member.WhileActive] calls, deregisters and returns nil. It waits out unreachable servers and
// a name that is in use, and returns an error only if trying again cannot help. Call it once.
func (m *Member) Start(ctx context.Context) error {
	if m.started.Swap(true) {
		return errors.New("the member has been started before; create another with NewMember")
	}
	for ctx.Err() == nil {
		r, err := m.register(ctx)
		if err != nil && ctx.Err() == nil {
			m.publish(nil, fmt.Errorf("%w: %w", ErrStopped, err))
			return fmt.Errorf("register with agent %q: %w", m.config.Agent, err)
		}
		if err == nil {
			m.serve(ctx, r)
		}
	}
	m.publish(nil, ErrStopped)
	return nil
}

// serve runs one uid, through any number of missed deadlines, and then gives it up.
func (m *Member) serve(ctx context.Context, r *registration) {
	for {
		next := r.run(ctx, func() { m.publish(r, nil) })
		if next == nil {
			break
		}
		r = next
	}
	if r.lease.awaitMargin(ctx) && r.awaitReleases(ctx) {
		m.deregister(ctx, r.uid)
	}
}

// WaitRegistered returns the member's uid as soon as it has a live lease.
func (m *Member) WaitRegistered(ctx context.Context) (uid string, err error) {
	r, err := m.registration(ctx)
	if err != nil {
		return "", err
	}
	return r.uid, nil
}

// Registered reports whether the member has a live lease now.
func (m *Member) Registered() bool {
	m.mu.Lock()
	current := m.current
	m.mu.Unlock()
	return current != nil && current.tracker.err() == nil
}

// SetReport replaces what the member says of itself. It leaves with the next heartbeat.
func (m *Member) SetReport(report *tenurev1.Report) error {
	if report == nil {
		report = &tenurev1.Report{}
	}
	if _, err := proto.Marshal(report); err != nil {
		return api.Invalid("report", "cannot be sent (%v); write it in UTF-8", err)
	}
	m.report.Store(proto.CloneOf(report))
	return nil
}

// publish wakes the calls that wait for a registration.
func (m *Member) publish(current *registration, stopped error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.current = current
	m.stopped = stopped
	close(m.changed)
	m.changed = make(chan struct{})
}

// registration waits for a registration that may take claims.
func (m *Member) registration(ctx context.Context) (*registration, error) {
	return m.awaitRegistration(ctx, nil)
}

var errStuck = api.Errorf(api.ReasonLeaseEnded,
	"the member's lease has ended, and it cannot go on until its Do and WhileActive calls return; within those, use the context that they pass")

// awaitRegistration fails with ifStuck, unless that is nil, while old work delays the next registration.
func (m *Member) awaitRegistration(ctx context.Context, ifStuck error) (*registration, error) {
	for ctx.Err() == nil {
		m.mu.Lock()
		current, stopped, changed := m.current, m.stopped, m.changed
		m.mu.Unlock()
		if stopped != nil {
			return nil, stopped
		}
		var overdue <-chan time.Time
		if current != nil {
			err := current.tracker.err()
			switch {
			case err == nil:
				return current, nil
			case errors.Is(err, ErrStopped):
				return nil, err
			case ifStuck != nil && current.stuck():
				overdue = time.After(time.Second) // so that a caller who tries again does not spin
			}
		}
		select {
		case <-overdue:
			return nil, ifStuck
		case <-changed:
		case <-ctx.Done():
		}
	}
	return nil, ctx.Err()
}
