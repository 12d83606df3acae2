//go:build simulation

package shares

import (
	"context"
	"flag"
	"net"
	"os"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/test/bufconn"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/cmd/tenure-bench/internal/rig"
	"github.com/tenure-cp/tenure/server"
	"github.com/tenure-cp/tenure/store"
	"github.com/tenure-cp/tenure/test/memetcd"
)

var (
	claims  = flag.Int("claims", 10_000, "how many claims to share out")
	members = flag.Int("members", 120, "how many members there are at the last step")
)

// TestSharesInSimulation runs the benchmark in virtual time, on an etcd in memory. The processor time is that of
// the whole process, with the members and etcd, so it is shown and not judged.
func TestSharesInSimulation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		t.Cleanup(func() { time.Sleep(time.Minute) }) // By then every goroutine has ended.
		report, err := measure(t.Context(), Config{Claims: *claims, Members: *members, Progress: t.Output()}, simulate(t),
			func() (time.Duration, error) { return rig.ProcessorTime(os.Getpid()) })
		if err != nil {
			t.Fatal(err)
		}
		for _, target := range report.Targets {
			if !target.Met && !strings.Contains(target.Name, "processor time") {
				t.Errorf("%s: got %.3f, want at most %g", target.Name, target.Value, target.Bound)
			}
		}
	})
}

func simulate(t *testing.T) *agentclient.Client {
	s, err := server.New(server.Config{EtcdEndpoints: []string{"memory"}, Compaction: 10 * time.Second})
	if err != nil {
		t.Fatal(err)
	}
	port := bufconn.Listen(1 << 20)
	var serving sync.WaitGroup
	t.Cleanup(serving.Wait)
	serving.Go(func() {
		if err := s.Simulate(t.Context(), store.Config{Backend: memetcd.New(memetcd.Config{})}, port, bufconn.Listen(1)); err != nil {
			t.Error(err)
		}
	})
	dial := grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return port.DialContext(ctx) })
	client, err := agentclient.New(agentclient.Config{Endpoints: []string{"passthrough:///memory"}, DialOptions: []grpc.DialOption{dial}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = client.Close() })
	if err := s.WaitReady(t.Context()); err != nil {
		t.Fatal(err)
	}
	return client
}
