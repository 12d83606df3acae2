package engine

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/internal/engine/decide"
	"github.com/tenure-cp/tenure/store"
	"github.com/tenure-cp/tenure/store/embedded"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// fault stands between one heartbeat and etcd. It may call send to let a request through.
type fault func(request proto.Message, send func() error) error

type faultKey struct{}

var errLost = status.Error(codes.Unavailable, "lost on the way")

// mover is a member whose lease is from an earlier term.
type mover struct {
	t         *testing.T
	engine    *Engine
	etcd      *clientv3.Client
	old       *storev1.Member
	log       strings.Builder
	elections atomic.Uint64 // added to the term that reads report
}

func (m *mover) intercept(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
	send := func() error {
		err := invoke(context.WithoutCancel(ctx), method, request, reply, conn, opts...)
		if read, ok := reply.(*etcdserverpb.RangeResponse); ok && err == nil {
			read.Header.RaftTerm += m.elections.Load()
		}
		return err
	}
	message, _ := request.(proto.Message)
	if f, _ := ctx.Value(faultKey{}).(fault); f != nil {
		return f(message, send)
	}
	return send()
}

func newMover(t *testing.T) *mover {
	t.Parallel()
	ctx := t.Context()
	etcd, err := embedded.Start(ctx, embedded.Config{Dir: t.TempDir(), Listen: "127.0.0.1:0", UnsafeNoSync: true})
	must(t, err)
	t.Cleanup(etcd.Close)
	m := &mover{t: t, old: &storev1.Member{Agent: "a", TtlSeconds: 3600}}
	m.etcd, err = clientv3.New(clientv3.Config{
		Endpoints: []string{etcd.Endpoint()}, Logger: zap.NewNop(), DialOptions: []grpc.DialOption{grpc.WithChainUnaryInterceptor(m.intercept)},
	})
	must(t, err)
	t.Cleanup(func() { m.etcd.Close() })
	s, err := store.Open(ctx, store.Config{Client: m.etcd})
	must(t, err)
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() { _ = s.Run(ctx) }) // It fails only if a newer release takes the store over.
	must(t, s.WaitReady(ctx))
	m.engine = New(Config{Store: s, Logger: slog.New(slog.NewTextHandler(&m.log, nil))})

	_, err = m.engine.Register(ctx, m.old, tenurev1.Agent_ALL_ACTIVE)
	must(t, err)
	must(t, m.engine.decider.One(ctx, func(tx *decide.Tx, _ time.Time) error {
		member := proto.CloneOf(m.old)
		member.LeaseTerm--
		tx.PutMember(member)
		return nil
	}).Err)
	return m
}

func (m *mover) beat(f fault) error {
	_, err := m.engine.Heartbeat(context.WithValue(m.t.Context(), faultKey{}, f), m.old.Uid, nil, 0)
	return err
}

func (m *mover) lease() int64 {
	snapshot, err := m.engine.store.Sync(m.t.Context())
	must(m.t, err)
	member, _ := snapshot.Member(m.old.Uid)
	return member.GetLeaseId()
}

func (m *mover) takeEveryTurn() {
	for range maxLeaseMoves {
		m.engine.leaseMoves <- struct{}{}
	}
}

func TestAMemberKeepsItsOldLeaseWhileTooManyAreMoving(t *testing.T) {
	m := newMover(t)
	m.takeEveryTurn()
	must(t, m.beat(nil))
	must(t, m.beat(nil))
	if m.lease() != m.old.LeaseId {
		t.Fatal("the member moved out of turn")
	}
	if warnings := strings.Count(m.log.String(), errBusy.Error()); warnings != 1 {
		t.Errorf("got %d warnings, want one for the term:\n%s", warnings, &m.log)
	}

	<-m.engine.leaseMoves
	must(t, m.beat(nil))
	if m.lease() == m.old.LeaseId {
		t.Error("the member kept its old lease, though it could move")
	}
	if len(m.engine.leaseMoves) == maxLeaseMoves {
		t.Error("the move did not give its turn back")
	}
}

func TestAMemberMovesAgainIfTheLeaderChangesDuringItsMove(t *testing.T) {
	m := newMover(t)
	must(t, m.beat(func(request proto.Message, send func() error) error {
		if _, grants := request.(*etcdserverpb.LeaseGrantRequest); grants {
			defer m.elections.Store(1)
		}
		return send()
	}))
	lease := m.lease()
	if want := nextLease(m.old, m.old.LeaseTerm+1); lease != want {
		t.Errorf("the heartbeat was answered on lease %d, want %d, which the new leader granted", lease, want)
	}
}

func TestAMoveThatCommitsLateDoesNotShortenALease(t *testing.T) {
	m := newMover(t)
	var commit func() error
	err := m.beat(func(request proto.Message, send func() error) error {
		if _, writes := request.(*etcdserverpb.TxnRequest); writes {
			commit = send
			return errLost
		}
		return send()
	})
	if err == nil {
		t.Fatal("a heartbeat was acknowledged though its move had failed")
	}

	m.takeEveryTurn()
	var renewed []int64
	must(t, m.beat(func(request proto.Message, send func() error) error {
		if renewal, ok := request.(*etcdserverpb.LeaseKeepAliveRequest); ok {
			renewed = append(renewed, renewal.ID)
		}
		return send()
	}))
	must(t, commit())
	if lease := m.lease(); lease == m.old.LeaseId || !slices.Contains(renewed, lease) {
		t.Errorf("the member went from lease %d to %d, and its last heartbeat renewed %d", m.old.LeaseId, lease, renewed)
	}
}

func TestAMoveEndsThoughNoWriteIsAnsweredInTime(t *testing.T) {
	m := newMover(t)
	loseReplies := func(request proto.Message, send func() error) error {
		err := send()
		switch request.(type) {
		case *etcdserverpb.LeaseGrantRequest, *etcdserverpb.TxnRequest:
			if err == nil {
				return errLost
			}
		}
		return err
	}
	if m.beat(loseReplies) == nil {
		t.Error("a heartbeat was acknowledged before its move was")
	}
	must(t, m.beat(loseReplies))
	all, err := m.etcd.Leases(t.Context())
	must(t, err)
	if m.lease() == m.old.LeaseId || len(all.Leases) != 2 {
		t.Errorf("the member went from lease %d to %d, and etcd has %d", m.old.LeaseId, m.lease(), all.Leases)
	}
}
