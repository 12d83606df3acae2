package failover

import (
	"net"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/tenure-cp/tenure/api"
)

func TestServerWithoutItsStoreLosesCallsSoonerThanStreams(t *testing.T) {
	t.Parallel()
	server := grpc.NewServer(grpc.UnknownServiceHandler(func(any, grpc.ServerStream) error {
		return api.Errorf(api.ReasonStoreUnavailable, "etcd has no leader")
	}))
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	addr := listener.Addr().String()
	conn, err := New([]string{addr, addr}, []grpc.DialOption{grpc.WithTransportCredentials(insecure.NewCredentials())})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	moves := func(try func() error) bool {
		before := conn.Link()
		if err := try(); api.ReasonOf(err) != api.ReasonStoreUnavailable {
			t.Fatalf("got %v, want a refusal", err)
		}
		return conn.Link() != before
	}
	watch := func() error {
		messages, err := conn.NewStream(t.Context(), &grpc.StreamDesc{ServerStreams: true}, "/test/Watch")
		if err != nil {
			return err
		}
		return messages.RecvMsg(&emptypb.Empty{})
	}

	if moves(watch) {
		t.Error("it left at the first refusal of a stream")
	}
	conn.Link().refusedSince.Store(new(time.Now().Add(-streamPatience)))
	if !moves(watch) {
		t.Error("it stayed with a server that goes on refusing streams")
	}
	if !moves(func() error { return call(t.Context(), conn, "Heartbeat") }) {
		t.Error("it stayed with a server that refused a call")
	}
}
