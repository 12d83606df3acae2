package test

import (
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/proxy/grpcproxy"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/tenure-cp/tenure/server/servertest"
)

// listenGRPC serves until the test ends, and returns the address.
func listenGRPC(t *testing.T, server *grpc.Server) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(listener) })
	t.Cleanup(serving.Wait)
	t.Cleanup(server.Stop)
	return listener.Addr().String()
}

// relabelledEtcd passes calls on to a real etcd, but gives another version as its own.
type relabelledEtcd struct {
	addr     string
	statuses atomic.Int64
	others   atomic.Int64
}

func relabel(t *testing.T, etcdAddr, version string) *relabelledEtcd {
	r := &relabelledEtcd{}
	conn := dialGRPC(t, &process{grpc: etcdAddr}).conn
	r.addr = listenGRPC(t, grpc.NewServer(grpc.UnknownServiceHandler(func(_ any, caller grpc.ServerStream) error {
		method, _ := grpc.MethodFromServerStream(caller)
		if method == etcdserverpb.Maintenance_Status_FullMethodName {
			r.statuses.Add(1)
			return caller.SendMsg(&etcdserverpb.StatusResponse{Version: version})
		}
		r.others.Add(1)
		etcd, err := conn.NewStream(caller.Context(), &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, method)
		if err != nil {
			return err
		}
		go func() {
			_ = relay(caller.RecvMsg, etcd.SendMsg) // The replies tell how the call ended.
			_ = etcd.CloseSend()
		}()
		if err := relay(etcd.RecvMsg, caller.SendMsg); !errors.Is(err, io.EOF) {
			return err
		}
		return nil
	})))
	return r
}

// relay copies messages of any type, since an Empty keeps the fields that it does not know.
func relay(receive, send func(any) error) error {
	for {
		message := &emptypb.Empty{}
		if err := receive(message); err != nil {
			return err
		}
		if err := send(message); err != nil {
			return err
		}
	}
}

// startGRPCProxy runs the services of "etcd grpc-proxy" in front of an etcd.
func startGRPCProxy(t *testing.T, etcdAddr string) string {
	ctx, cancel := context.WithCancel(context.Background())
	client, err := clientv3.New(clientv3.Config{Context: ctx, Endpoints: []string{etcdAddr}, Logger: zap.NewNop()})
	must(t, err)
	kv, _ := grpcproxy.NewKvProxy(client)
	watch, watchStopped := grpcproxy.NewWatchProxy(ctx, zap.NewNop(), client)
	lease, leaseStopped := grpcproxy.NewLeaseProxy(ctx, client)
	t.Cleanup(func() {
		cancel()
		_ = client.Close() // It reports the cancellation.
		<-watchStopped
		<-leaseStopped
	})
	server := grpc.NewServer()
	etcdserverpb.RegisterKVServer(server, kv)
	etcdserverpb.RegisterWatchServer(server, watch)
	etcdserverpb.RegisterLeaseServer(server, lease)
	etcdserverpb.RegisterMaintenanceServer(server, grpcproxy.NewMaintenanceProxy(client))
	return listenGRPC(t, server)
}

func TestUnsafeEtcdIsRefusedAtTheStart(t *testing.T) {
	t.Parallel()
	etcd := startEtcd(t)
	old, proxy := relabel(t, etcd.Endpoint(), "3.4.16").addr, startGRPCProxy(t, etcd.Endpoint())
	for endpoints, says := range map[string][]string{
		old:   {old, "3.4.16", "3.6 or later", "3.5.18", "3.4.36"},
		proxy: {proxy, "grpc-proxy", "etcd's members"},
		// One that is down does not hide the next.
		freeAddr(t) + "," + old: {old, "3.4.16"},
	} {
		p := launch(t, "--etcd-endpoints", endpoints)
		if p.exitCode() == 0 {
			t.Errorf("on %s it exited with 0", endpoints)
		}
		for _, words := range says {
			if !strings.Contains(p.log.String(), words) {
				t.Errorf("on %s it did not say %q", endpoints, words)
			}
		}
	}
	if revision := revisionOf(t, etcd); revision != 1 {
		t.Errorf("etcd was written to, and is at revision %d", revision)
	}
}

func TestRiskyEtcdIsUsedWithAWarning(t *testing.T) {
	t.Parallel()
	server := serve(t, "--etcd-endpoints", relabel(t, startEtcd(t).Endpoint(), "3.6.4").addr)
	c := dialGRPC(t, server)
	c.acquire(c.register("a"), "web")
	if !strings.Contains(server.log.String(), "upgrade to 3.6.9") {
		t.Error("it gave no warning")
	}
}

func TestEtcdEndpointIsVettedWhenItComesUp(t *testing.T) {
	t.Parallel()
	etcd := startEtcd(t)
	old, current := relabel(t, etcd.Endpoint(), "3.5.7"), relabel(t, etcd.Endpoint(), "3.7.0")
	late := servertest.NewProxy(t, old.addr)
	late.Drop()
	server := serve(t, "--etcd-endpoints", late.Addr()+","+etcd.Endpoint())
	c := dialGRPC(t, server)
	uid := c.register("a")

	late.Heal()
	eventually(t, "it has been judged twice", func() bool {
		c.heartbeat(uid)
		return old.statuses.Load() >= 2 && strings.Contains(server.log.String(), "etcd 3.5.7")
	})
	if calls := old.others.Load(); calls > 0 {
		t.Errorf("the unsafe endpoint got %d calls", calls)
	}

	late.Route(current.addr)
	late.Cut()
	eventually(t, "the upgraded endpoint is asked for its space", func() bool { return current.statuses.Load() >= 2 })
}

func TestServerStopsAnsweringWhileItsEtcdIsUnsafe(t *testing.T) {
	t.Parallel()
	etcd := startEtcd(t)
	link := servertest.NewProxy(t, etcd.Endpoint())
	r := &replica{process: serve(t, "--etcd-endpoints", link.Addr())}
	c := dialGRPC(t, r)
	claim := c.acquire(c.registerFor("a", time.Hour), "web")

	link.Route(relabel(t, etcd.Endpoint(), "3.4.16").addr)
	link.Cut()
	eventually(t, "it says why it is not ready", func() bool { return !r.ready() && strings.Contains(r.log.String(), "etcd 3.4.16") })

	link.Route(etcd.Endpoint())
	link.Cut()
	eventually(t, "it is ready again", r.ready)
	if c.get("web").GetToken() != claim.GetToken() {
		t.Error("the claim did not outlive the outage")
	}
}
