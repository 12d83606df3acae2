package failover

import (
	"context"
	"errors"
	"net"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"
)

// busyLink has a call under way, on a server that refuses every other.
type busyLink struct {
	*Link
	finish chan struct{} // lets the server answer the call
	result chan error
}

func call(ctx context.Context, conn grpc.ClientConnInterface, method string) error {
	return conn.Invoke(ctx, "/test/"+method, &emptypb.Empty{}, &emptypb.Empty{})
}

func startBusyLink(t *testing.T) busyLink {
	t.Parallel()
	b := busyLink{finish: make(chan struct{}), result: make(chan error, 1)}
	arrived := make(chan struct{})
	server := grpc.NewServer(grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
		if method, _ := grpc.MethodFromServerStream(stream); method != "/test/Slow" {
			return status.Error(codes.Unavailable, "not ready")
		}
		close(arrived)
		select {
		case <-b.finish:
		case <-stream.Context().Done():
		}
		return stream.SendMsg(&emptypb.Empty{})
	}))
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	conn, err := New([]string{listener.Addr().String()}, []grpc.DialOption{grpc.WithTransportCredentials(insecure.NewCredentials())})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	b.Link = conn.Link()
	go func() { b.result <- call(t.Context(), conn, "Slow") }()
	<-arrived
	return b
}

// refuseAt has a call refused when the link is of some age, and reports whether that caused a move.
func (b busyLink) refuseAt(ctx context.Context, age time.Duration) bool {
	b.opened = time.Now().Add(-age)
	return status.Code(call(ctx, b.owner, "Refused")) == codes.Unavailable && b.owner.Link() != b.Link
}

func TestRedialLetsCallsFinish(t *testing.T) {
	b := startBusyLink(t)
	if b.refuseAt(t.Context(), -time.Hour) {
		t.Error("it left a connection that it had only just made")
	}
	if !b.refuseAt(t.Context(), time.Hour) {
		t.Fatal("it stayed on a server that is unavailable")
	}
	close(b.finish)
	if err := <-b.result; err != nil {
		t.Errorf("the call that was under way gave %v", err)
	}
	if state := b.conn.GetState(); state != connectivity.Shutdown {
		t.Errorf("after its last call, the old connection is %s", state)
	}
}

func TestCloseEndsTheCallsOnAFormerLink(t *testing.T) {
	b := startBusyLink(t)
	if !b.refuseAt(t.Context(), time.Hour) {
		t.Fatal("it stayed on a server that is unavailable")
	}
	if err := b.owner.Close(); err != nil {
		t.Fatal(err)
	}
	if err := <-b.result; !errors.Is(err, ErrClosed) {
		t.Errorf("got %v, want ErrClosed", err)
	}
}
