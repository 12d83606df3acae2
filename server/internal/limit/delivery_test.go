package limit

import (
	"context"
	"errors"
	"iter"
	"net"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/test/bufconn"

	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

func TestLateReadersShareOneBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var all readers
		var cutOff []int
		wait := func(id int, memory int64) *Delivery {
			d := &Delivery{readers: &all, cutOff: func() { cutOff = append(cutOff, id) }}
			d.Wait(0, memory)
			time.Sleep(time.Millisecond)
			return d
		}
		wantCut := func(want ...int) {
			t.Helper()
			time.Sleep(lateAfter)
			all.mu.Lock()
			defer all.mu.Unlock()
			if !slices.Equal(cutOff, want) {
				t.Fatalf("cut off readers %v, want %v", cutOff, want)
			}
		}
		wait(0, maxLateBytes).End()
		first := wait(1, maxLateBytes/2)
		wait(2, maxLateBytes/2)
		wantCut()
		first.End()
		wait(3, maxLateBytes/2)
		wantCut()
		wait(4, maxLateBytes/2)
		wantCut(2)
		wait(5, 2*maxLateBytes)
		wantCut(2, 3, 4)
	})
}

// answerFrom runs a call from addr through the interceptors, and returns its reply if it ran.
func answerFrom(ctx context.Context, l *Limiter, addr net.Addr, request any) (*reply, error) {
	info := &grpc.UnaryServerInfo{FullMethod: acquire}
	answer, err := l.Deliver(peer.NewContext(ctx, &peer.Peer{Addr: addr}), request, info, func(ctx context.Context, request any) (any, error) {
		return l.Unary(ctx, request, info, func(context.Context, any) (any, error) { return new(tenurev1.Claim), nil })
	})
	r, _ := answer.(*reply)
	return r, err
}

func limiterStoring(stored Stored) *Limiter {
	return New(Config{InFlight: 8192, Stored: func(iter.Seq[api.Object]) Stored { return stored }})
}

func TestLargeRepliesTakeTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const size = roomBytes/2 - 1
		l, batch := limiterStoring(Stored{PolicyConfigs: size}), new(tenurev1.BatchAcquireRequest)
		run := func(request any, want error) *reply {
			t.Helper()
			r, err := answerFrom(t.Context(), l, new(net.TCPAddr), request)
			if !errors.Is(err, want) {
				t.Fatalf("%T = %v, want %v", request, err, want)
			}
			return r
		}
		encoded := mem.BufferSlice{mem.SliceBuffer(make([]byte, size))}
		sent := run(batch, nil).track(encoded)
		run(batch, nil).delivery.Wait(size, size)
		run(batch, errNoRoom)
		run(new(tenurev1.BatchReleaseRequest), nil)
		run(&tenurev1.BatchAcquireRequest{NumberConfigs: true}, nil)

		sent.Free()
		run(batch, nil)
		time.Sleep(time.Minute) // which makes the second reader late
		run(batch, nil)

		for range roomBytes / pageBytes {
			run(new(tenurev1.ListClaimsRequest), nil)
		}
		run(new(tenurev1.ListMembersRequest), errNoRoom)
		run(&tenurev1.DeletePolicyRequest{ValidateOnly: true}, errNoRoom)
	})
}

func TestARESTReplyKeepsItsRoomUntilItIsWritten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const size = roomBytes / gatewayCopies
		l, gateway := limiterStoring(Stored{PolicyConfigs: size}), bufconn.Listen(1).Addr()
		rest := l.TrackREST(func() {})
		header, _ := metadata.FromOutgoingContext(rest.Outgoing(t.Context()))
		r, err := answerFrom(metadata.NewIncomingContext(t.Context(), header), l, gateway, new(tenurev1.BatchAcquireRequest))
		if err != nil {
			t.Fatal(err)
		}
		r.track(mem.BufferSlice{mem.SliceBuffer(make([]byte, size))}).Free()
		if l.batches.TryAcquire(size) {
			t.Fatal("the room was given back while the gateway had the reply")
		}
		rest.Close()
		if !l.batches.TryAcquire(roomBytes) {
			t.Error("the room was not given back")
		}
	})
}

func TestABatchWhoseReplyNoClientTakesIsNotRun(t *testing.T) {
	l := limiterStoring(Stored{PolicyConfigs: api.MaxResponseBytes + 1})
	if _, err := answerFrom(t.Context(), l, new(net.TCPAddr), new(tenurev1.BatchAcquireRequest)); api.ReasonOf(err) != api.ReasonLimitExceeded {
		t.Errorf("got %v, want %s", err, api.ReasonLimitExceeded)
	}
}
