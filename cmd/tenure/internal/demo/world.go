package demo

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"google.golang.org/grpc"

	"github.com/tenure-cp/tenure/agentclient"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// ttl is short, so that a death does not delay the story.
const ttl = 5 * time.Second

// world is all that surrounds the server: an operator, and the members that come and go.
type world struct {
	narrator
	addr      string
	operator  *agentclient.Client
	processes []*process
}

// process is a member on a connection of its own, as if it were a process.
type process struct {
	*agentclient.Member
	cutNetwork func() // cuts its network for good
	stop       func()
}

// startMember returns a member once it has registered.
func (w *world) startMember(ctx context.Context, agent, name string, mode tenurev1.Agent_Mode) (*process, error) {
	network, cutNetwork := context.WithCancel(context.WithoutCancel(ctx))
	client, err := agentclient.New(agentclient.Config{Endpoints: []string{w.addr}, DialOptions: []grpc.DialOption{dialWhile(network)}})
	if err != nil {
		cutNetwork()
		return nil, err
	}
	lifetime, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	p := &process{cutNetwork: cutNetwork, stop: func() {
		cancel()
		if network.Err() == nil {
			running.Wait() // it deregisters, unless it has no way to
		}
		client.Close()
		running.Wait()
		cutNetwork()
	}}
	w.processes = append(w.processes, p)
	if p.Member, err = client.NewMember(agentclient.MemberConfig{Agent: agent, Name: name, TTL: ttl, Mode: mode}); err != nil {
		return nil, err
	}
	running.Go(func() { _ = p.Start(lifetime) }) // WaitRegistered returns its error too.
	_, err = p.WaitRegistered(ctx)
	return p, err
}

func (w *world) stopMembers() {
	var leaving sync.WaitGroup
	for _, p := range w.processes {
		leaving.Go(p.stop)
	}
	leaving.Wait()
}

// dialWhile makes connections that break when network ends.
func dialWhile(network context.Context) grpc.DialOption {
	return grpc.WithContextDialer(func(ctx context.Context, addr string) (net.Conn, error) {
		if network.Err() != nil {
			return nil, errors.New("the network is down")
		}
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
		if err == nil {
			context.AfterFunc(network, func() { conn.Close() })
		}
		return conn, err
	})
}
