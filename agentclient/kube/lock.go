package kube

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/agentclient/internal/failover"
	"github.com/tenure-cp/tenure/agentclient/internal/retry"
	"github.com/tenure-cp/tenure/api"
)

// lockReadTimeout is needed since a candidate's reads come with no deadline.
const lockReadTimeout = 5 * time.Second

// Lock is a lock for client-go's leader election, and so for a controller-runtime manager. The
// leader is the member that holds the object Leader.tenure.internal/AGENT.
//
// client-go lets a leader go on for RetryPeriod and RenewDeadline after its last good renewal.
// So a renewal counts only if nobody else can be granted the object for a whole LeaseDuration
// after it, even if the leader is cut off, evicted, paused or revoked. As with a Kubernetes
// Lease, keep the sum of those two below LeaseDuration, as the defaults do.
//
// A Lock serves one elector at a time. It acts only when called, and needs no closing.
type Lock struct {
	client   *agentclient.Client
	agent    string
	identity string

	mu         sync.Mutex
	member     *lockMember     // nil while this process has no member
	leadsUntil time.Time       // before this, the elector may believe that it leads
	renewErr   error           // why the last renewal failed, if it did
	renewCtx   context.Context // of that renewal, to see whether it has been cancelled since
	deadline   time.Time       // of the context that the elector runs in, if it has one
}

var _ resourcelock.Interface = (*Lock)(nil)

// NewLock returns a lock that elects one leader among all who name the same agent, which
// must be ALL_ACTIVE or new. identity names this process, such as by its pod. If it is empty,
// one is made from the host's name.
func NewLock(client *agentclient.Client, agent, identity string) *Lock {
	if identity == "" {
		host, _ := os.Hostname() // the random part is enough
		identity = host + "_" + rand.Text()[:8]
	}
	return &Lock{client: client, agent: agent, identity: identity}
}

// Identity returns the name of this process.
func (l *Lock) Identity() string { return l.identity }

// Describe returns the object that the leader holds.
func (l *Lock) Describe() string { return l.object().String() }

// RecordEvent does nothing, since the claim's history records each change of leader.
func (*Lock) RecordEvent(string) {}

func (l *Lock) object() agentclient.Object {
	return agentclient.Object{Group: "tenure.internal", Kind: "Leader", Name: l.agent}
}

// Get says who leads. The record is fresh each time, since only the server knows when a hold ends.
func (l *Lock) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	holder, err := l.holder(ctx)
	if err != nil {
		return nil, nil, err
	}
	now := time.Now()
	record := &resourcelock.LeaderElectionRecord{HolderIdentity: holder, LeaseDurationSeconds: int(api.DefaultTTL.Seconds()), RenewTime: metav1.NewTime(now)}
	raw, err := json.Marshal([]string{holder, now.Format(time.RFC3339Nano)}) // the elector only compares it with the last
	return record, raw, err
}

func (l *Lock) holder(ctx context.Context) (string, error) {
	if time.Now().Before(l.leadsUntil) {
		return l.identity, l.refuseEarlyRelease()
	}
	ctx, cancel := context.WithTimeout(ctx, lockReadTimeout)
	defer cancel()
	claim, err := l.client.GetClaim(ctx, l.object())
	switch {
	case err != nil:
		return "", fmt.Errorf("read %s: %w", l.object(), err)
	case claim.GetAgent() != "" && claim.GetAgent() != l.agent:
		return claim.GetAgent() + "/" + claim.GetMemberName(), nil
	case claim.GetMemberName() == l.identity && !l.member.holds(claim):
		return l.identity + "/" + claim.GetMemberUid(), nil // another member of the same name, such as this pod before a restart
	default:
		return claim.GetMemberName(), nil
	}
}

// refuseEarlyRelease returns the failure of the last renewal while the elector's work may still be running.
// With ReleaseOnCancel, an elector that has failed to renew releases the lock before it stops its work.
// An error at once keeps it both from waiting for a server and from releasing. Newer versions of
// client-go read the lock before they release it, and older ones do not, so both calls must fail.
func (l *Lock) refuseEarlyRelease() error {
	if l.renewErr == nil || !time.Now().Before(l.leadsUntil) || l.electorEnded() {
		return nil
	}
	return l.renewErr
}

// electorEnded reports whether the elector's own context has ended after a failed renewal. Its work has then been
// told to stop, so it may release. The renewal's context also ends at RenewDeadline, which tells the work nothing.
func (l *Lock) electorEnded() bool {
	cancelled := errors.Is(l.renewCtx.Err(), context.Canceled)
	return cancelled || !l.deadline.IsZero() && !time.Now().Before(l.deadline)
}

// noteDeadline learns the elector's deadline from the call that acquires, which unlike a renewal adds none
// of its own. Should a renewal have acquired, the next one outlasts that deadline, and so disproves it.
func (l *Lock) noteDeadline(ctx context.Context, leading bool) {
	deadline, bounded := ctx.Deadline()
	switch {
	case !leading:
		l.deadline = deadline
	case !bounded || deadline.After(l.deadline):
		l.deadline = time.Time{}
	}
}

// Create is the same as [Lock.Update], since the lock always exists.
func (l *Lock) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.Update(ctx, record)
}

// Update takes or renews the lock, or releases it if the record names no holder. A renewal writes nothing to the store.
func (l *Lock) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if record.HolderIdentity == "" {
		if err := l.refuseEarlyRelease(); err != nil {
			return err
		}
		l.leadsUntil = time.Time{}
		return l.deregister(ctx)
	}
	// The elector counts from when a renewal returns, and the server from when it arrives. So
	// the time that one may take is bounded, and added to the TTL.
	duration := time.Duration(record.LeaseDurationSeconds+1) * time.Second // client-go has rounded it down
	allowance := max(time.Second, (duration / 5).Truncate(time.Second))
	bounded, cancel := context.WithTimeout(ctx, allowance)
	defer cancel()
	link := l.client.Conn().(*failover.Conn).Link()
	leading := time.Now().Before(l.leadsUntil)
	l.noteDeadline(ctx, leading)
	if err := l.renew(bounded, duration+allowance, leading); err != nil {
		if status.Code(err) == codes.DeadlineExceeded {
			link.Leave() // a silent server must not take up all of the elector's tries
		}
		l.renewErr = fmt.Errorf("lead as %q: %w", l.identity, err)
		l.renewCtx = ctx
		if !leading && l.electorEnded() {
			// The object may have been granted, and an elector that never led releases nothing.
			leaving, cancel := context.WithTimeout(context.WithoutCancel(ctx), allowance)
			defer cancel()
			return errors.Join(l.renewErr, l.deregister(leaving))
		}
		return l.renewErr
	}
	l.leadsUntil = time.Now().Add(duration)
	l.renewErr = nil
	return nil
}

func (l *Lock) renew(ctx context.Context, ttl time.Duration, leading bool) error {
	if l.member == nil {
		l.member = newLockMember(l.client, l.agent, l.identity, ttl)
	}
	err := l.member.acquireOrRenew(ctx, l.object())
	refusal, answered := api.AsError(err)
	if !answered || retry.Transient(err) {
		return err
	}
	if leading {
		return refusal // leaving would free the object while the elector still works
	}
	return errors.Join(refusal, l.deregister(ctx))
}

// deregister ends the member, and its hold with it. If that fails, its lease runs out.
func (l *Lock) deregister(ctx context.Context) error {
	member := l.member
	if member == nil {
		return nil
	}
	l.member = nil
	return member.deregister(ctx)
}
