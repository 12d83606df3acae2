package agentclient_test

import (
	"context"
	"net"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// storeless stands for replicas that register a member, and then lose etcd. It notes the calls that they get.
type storeless struct {
	mu         sync.Mutex
	heartbeats []time.Time
	watches    int
}

// refuse first waits for etcd, as a replica does.
func (s *storeless) refuse(note func()) error {
	s.mu.Lock()
	note()
	s.mu.Unlock()
	time.Sleep(time.Second / 2)
	return api.Errorf(api.ReasonStoreUnavailable, "etcd has no quorum")
}

func (s *storeless) call(_ context.Context, _ string, _, reply any, conn *grpc.ClientConn, _ grpc.UnaryInvoker, options ...grpc.CallOption) error {
	if conn.Target() == "down" {
		return status.Error(codes.Unavailable, "connection refused")
	}
	for _, option := range options {
		if reached, ok := option.(grpc.PeerCallOption); ok {
			reached.PeerAddr.Addr = &net.TCPAddr{}
		}
	}
	switch reply := reply.(type) {
	case *tenurev1.RegisterResponse:
		reply.Member = &tenurev1.Member{Uid: "uid", Ttl: durationpb.New(api.DefaultTTL), Activity: tenurev1.Member_ACTIVE, ActiveToken: 1}
	case *tenurev1.HeartbeatResponse:
		return s.refuse(func() { s.heartbeats = append(s.heartbeats, time.Now()) })
	}
	return nil
}

func (s *storeless) stream(context.Context, *grpc.StreamDesc, *grpc.ClientConn, string, grpc.Streamer, ...grpc.CallOption) (grpc.ClientStream, error) {
	return nil, s.refuse(func() { s.watches++ })
}

// A whole fleet makes these calls, so they must be few. They must not be so few that a lease runs out once etcd is back.
func TestCallsInAnOutageAreFewAndRegular(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		var servers storeless
		client := connectAll(t, []string{"a", "down", "b"}, grpc.WithUnaryInterceptor(servers.call), grpc.WithStreamInterceptor(servers.stream))
		member := start(t, client, agentclient.MemberConfig{Agent: "a"})
		time.Sleep(time.Minute)
		must(t, member.stop())

		beats := append(slices.Clone(servers.heartbeats), time.Now())
		if len(beats) > 25 || servers.watches > 16 {
			t.Errorf("a minute cost %d heartbeats and %d watches", len(beats), servers.watches)
		}
		for i := 1; i < len(beats); i++ {
			if gap := beats[i].Sub(beats[i-1]); gap > api.DefaultTTL/3+time.Second/2 {
				t.Errorf("no heartbeat reached a server for %s", gap)
			}
		}
	})
}
