package fleet

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/tenure-cp/tenure/cmd/tenure-bench/internal/rig"
)

// size is the number of replicas, and of etcd members.
const size = 3

// cluster is the processes that the members rely on.
type cluster struct {
	embedded    bool
	dir, logDir string
	onCrash     func(error)

	etcd      []*etcdMember
	replicas  []*replica
	processes []*rig.Process
	closers   []io.Closer
}

// replica is one "tenure serve".
type replica struct {
	*rig.Process
	grpc, http string
}

// start returns once the cluster is whole. Even if it fails, it needs a stop.
func (c *cluster) start(ctx context.Context) (err error) {
	if c.dir, err = os.MkdirTemp("", "tenure-bench"); err != nil {
		return err
	}
	addrs, err := freeAddrs(ctx, 4*size)
	if err != nil {
		return err
	}
	groups := slices.Collect(slices.Chunk(addrs, size))
	grpc, http, peers, clients := groups[0], groups[1], groups[2], groups[3]
	if !c.embedded {
		if err := c.startEtcd(ctx, clients, peers); err != nil {
			return err
		}
	}
	for i := range size {
		store := []string{"--etcd-endpoints", strings.Join(clients, ",")}
		if c.embedded {
			store = c.nodeFlags(i, peers)
		}
		serve := []string{"tenure", "serve", "--grpc-listen", grpc[i], "--http-listen", http[i]}
		process, err := c.launch(ctx, fmt.Sprint("replica-", i), append(serve, store...)...)
		if err != nil {
			return err
		}
		c.replicas = append(c.replicas, &replica{Process: process, grpc: grpc[i], http: http[i]})
		if c.embedded {
			c.etcd = append(c.etcd, embeddedMember(process, peers[i]))
		}
	}
	return c.awaitWhole(ctx)
}

// freeAddrs picks ports on a loopback address of the run's own. On 127.0.0.1, one of
// the members' many connections could take the port of a process that is down.
func freeAddrs(ctx context.Context, n int) (addrs []string, err error) {
	host := fmt.Sprintf("127.%d.%d.1:0", 1+rand.N(250), rand.N(250))
	for range n {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", host)
		if err != nil {
			return nil, fmt.Errorf("%w; this benchmark needs Linux", err)
		}
		defer listener.Close()
		addrs = append(addrs, listener.Addr().String())
	}
	return addrs, nil
}

func (c *cluster) launch(ctx context.Context, name string, args ...string) (*rig.Process, error) {
	log, err := c.createLog(name)
	if err != nil {
		return nil, err
	}
	process := &rig.Process{Args: args, Log: log, OnCrash: func(err error) {
		text, _ := os.ReadFile(log.Name()) // The crash matters more than a log that cannot be read.
		c.onCrash(fmt.Errorf("%s %w; its log ends:\n%s", name, err, text[max(0, len(text)-2000):]))
	}}
	c.processes = append(c.processes, process)
	return process, process.Start(ctx)
}

func (c *cluster) createLog(name string) (*os.File, error) {
	dir := cmp.Or(c.logDir, c.dir)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	log, err := os.Create(filepath.Join(dir, name+".log"))
	if err == nil {
		c.closers = append(c.closers, log)
	}
	return log, err
}

// endpoints returns the replicas' addresses, in turn from the first.
func (c *cluster) endpoints(first int) (addrs []string) {
	for i := range c.replicas {
		addrs = append(addrs, c.replicas[(first+i)%size].grpc)
	}
	return addrs
}

// awaitWhole waits until every etcd member is part of the quorum and every replica is ready.
func (c *cluster) awaitWhole(ctx context.Context) error {
	if _, err := leaderOf(ctx, c.etcd); err != nil {
		return err
	}
	for _, r := range c.replicas {
		if err := retry(ctx, "the replicas are ready", func(ctx context.Context) error {
			_, err := get(ctx, r.http, "/readyz")
			return err
		}); err != nil {
			return err
		}
	}
	return nil
}

func get(ctx context.Context, addr, path string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+addr+path, nil)
	if err != nil {
		return nil, err
	}
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	if err == nil && reply.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s", request.URL, body)
	}
	return body, err
}

func (c *cluster) stop() {
	for _, process := range c.processes {
		process.Stop(syscall.SIGKILL)
	}
	for _, closer := range c.closers {
		closer.Close()
	}
	_ = os.RemoveAll(c.dir) // It is in the temporary folder.
}
