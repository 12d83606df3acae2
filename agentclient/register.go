package agentclient

import (
	"context"
	"crypto/rand"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/tenure-cp/tenure/agentclient/internal/holds"
	"github.com/tenure-cp/tenure/agentclient/internal/retry"
	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

const (
	// exitGrace is how long a stopping member tries to tell the server. After that its lease runs out.
	exitGrace = 2 * time.Second
	// maxAttempt keeps failover prompt for members with long leases.
	maxAttempt = 5 * time.Second
	// namePause is added to the time that the server names for a name in use.
	namePause = 100 * time.Millisecond
)

// register tries until it has a lease, ctx ends, or the server refuses for good.
func (m *Member) register(ctx context.Context) (*registration, error) {
	// A call that was cut short could leave a lease that blocks the member's name for a whole TTL.
	graceful, cancel := outlive(ctx, exitGrace)
	defer cancel()
	request := &tenurev1.RegisterRequest{
		Agent: m.config.Agent, Name: m.config.Name, Ttl: durationpb.New(m.config.TTL), Report: m.report.Load(), RequestId: rand.Text(),
		Mode: m.config.Mode, Priority: m.config.Priority, External: m.config.External, KnowsAspects: true,
	}
	backoff := retry.Backoff{Max: time.Second}
	waitsForName := false
	for {
		var reply *tenurev1.RegisterResponse
		sent := time.Now()
		err := m.client.attempt(graceful, min(m.config.TTL/2, maxAttempt), func(ctx context.Context, conn grpc.ClientConnInterface) (err error) {
			reply, err = tenurev1.NewMemberServiceClient(conn).Register(ctx, request)
			return err
		})
		if err == nil {
			m.client.format.note(reply.GetFormat())
			conn := newMemberConn(ctx, m.client, m.log, m.config.Agent, reply.GetMember(), sent)
			conn.log.InfoContext(ctx, "registered", "ttl", conn.lease.ttl)
			r := newRegistration(conn, m.config, newReporter(&m.report, request.GetReport()))
			r.tracker.apply(&holds.MemberSeen{Member: reply.GetMember()})
			return r, nil
		}
		refusal, ok := api.AsError(err)
		switch {
		case ok && refusal.Reason == api.ReasonMemberNameInUse:
			if !waitsForName {
				m.log.WarnContext(ctx, "member name is in use; waiting for it", "name", m.config.Name)
			}
			waitsForName = true
			// The server's pause takes the place of a growing one, which would leave the name idle.
			backoff.Reset()
			retry.Sleep(ctx, refusal.RetryAfter+retry.Jitter(namePause))
		case retry.Transient(err):
			m.log.WarnContext(ctx, "cannot register; trying again", "error", err)
		default:
			return nil, translate(ctx, err)
		}
		if !backoff.Wait(ctx) {
			return nil, ctx.Err()
		}
	}
}

// deregister ends a lease at once, so that its objects and its name need not wait for the TTL.
func (m *Member) deregister(ctx context.Context, uid string) {
	ctx, cancel := outlive(ctx, exitGrace)
	defer cancel()
	backoff := retry.Backoff{Max: time.Second}
	for {
		err := m.client.attempt(ctx, min(m.config.TTL/2, maxAttempt), func(ctx context.Context, conn grpc.ClientConnInterface) error {
			_, err := tenurev1.NewMemberServiceClient(conn).Deregister(ctx, &tenurev1.DeregisterRequest{MemberUid: uid})
			return err
		})
		if err == nil {
			return
		}
		if !retry.Transient(err) || !backoff.Wait(ctx) {
			m.log.WarnContext(ctx, "cannot deregister; the lease will run out instead", "uid", uid, "error", err)
			return
		}
	}
}
