package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc/connectivity"
)

const (
	etcdCheckInterval = 250 * time.Millisecond
	etcdCheckTimeout  = 750 * time.Millisecond
	// slowEndpointWait is how long the start waits for the other endpoints once one is usable.
	slowEndpointWait = time.Second
)

// endpointChooser chooses the endpoints that the etcd client uses: those that are safe, and among them
// those that answer. By itself the client goes on sending a share of its calls to an etcd member that
// is frozen or has lost the others.
//
// Each endpoint has a goroutine and a connection of its own. That checks once that the endpoint is safe
// to use, then reads from it every etcdCheckInterval, and sends each result to one goroutine that
// chooses. When the connection ends the check begins again, since another program may be there by then.
type endpointChooser struct {
	config   clientv3.Config // with every endpoint
	probeKey string
	log      *slog.Logger
	reports  chan endpointReport
	latest   []endpointReport // by endpoint; only awaitFirstReports and then updateClient use it
}

// endpointReport is what is known of one endpoint.
type endpointReport struct {
	index  int
	safe   bool
	silent bool  // it is safe, but serves no linearizable read
	err    error // why it is not known to be safe; nil until it has been tried
}

func newEndpointChooser(config clientv3.Config, cfg Config) *endpointChooser {
	return &endpointChooser{
		config: config, probeKey: cfg.probeKey(), log: cfg.Logger,
		reports: make(chan endpointReport), latest: make([]endpointReport, len(config.Endpoints)),
	}
}

// check reports on every endpoint until ctx ends.
func (c *endpointChooser) check(ctx context.Context) {
	var wg sync.WaitGroup
	for index := range c.config.Endpoints {
		wg.Go(func() {
			for ctx.Err() == nil {
				began := time.Now()
				err := c.checkConnection(ctx, index)
				c.report(ctx, endpointReport{index: index, err: err})
				pause(ctx, etcdMaxRedialDelay-time.Since(began))
			}
		})
	}
	wg.Wait()
}

// checkConnection checks that an endpoint is safe, and reports whether it answers for as long as that connection lasts.
func (c *endpointChooser) checkConnection(ctx context.Context, index int) error {
	// A client of its own can log in while the shared one has no endpoint.
	config := c.config
	config.Context = ctx
	config.Endpoints = []string{c.config.Endpoints[index]}
	client, err := clientv3.New(config)
	if err != nil {
		return err
	}
	defer client.Close()
	conn := client.ActiveConnection()

	checking, cancel := context.WithTimeout(ctx, etcdDialTimeout)
	defer cancel()
	warning, err := checkEtcdIsSafe(checking, conn, c.probeKey)
	if err != nil {
		return err
	}
	if warning != "" {
		c.log.Warn(warning, "endpoint", config.Endpoints[0])
	}
	c.report(ctx, endpointReport{index: index, safe: true})

	connected, disconnect := context.WithCancel(ctx)
	go func() {
		defer disconnect()
		conn.WaitForStateChange(connected, connectivity.Ready)
	}()
	for pause(connected, etcdCheckInterval) {
		// A linearizable read needs a quorum behind the member.
		reading, cancel := context.WithTimeout(connected, etcdCheckTimeout)
		_, err := etcdserverpb.NewKVClient(conn).Range(reading, &etcdserverpb.RangeRequest{Key: []byte(c.probeKey), CountOnly: true})
		cancel()
		c.report(ctx, endpointReport{index: index, safe: true, silent: err != nil})
	}
	return errors.New("the connection has ended")
}

func (c *endpointChooser) report(ctx context.Context, r endpointReport) {
	select {
	case c.reports <- r:
	case <-ctx.Done():
	}
}

// awaitFirstReports returns the endpoints to begin with. It fails if any is unsafe, or if none can be reached.
func (c *endpointChooser) awaitFirstReports(ctx context.Context) ([]string, error) {
	var enough <-chan time.Time
	for slices.ContainsFunc(c.latest, func(r endpointReport) bool { return !r.safe && r.err == nil }) {
		select {
		case r := <-c.reports:
			c.latest[r.index] = r
			if errors.Is(r.err, errUnsafeEtcd) {
				return nil, fmt.Errorf("etcd at %s answers, but %w", c.config.Endpoints[r.index], r.err)
			}
			if r.safe && enough == nil {
				enough = time.After(slowEndpointWait)
			}
		case <-enough:
			if usable := c.choose(nil); len(usable) > 0 {
				return usable, nil
			}
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	usable := c.choose(nil)
	if len(usable) == 0 {
		return nil, c.latest[0].err
	}
	return usable, nil
}

// updateClient keeps a client on the chosen endpoints until ctx ends.
func (c *endpointChooser) updateClient(ctx context.Context, client *clientv3.Client) {
	for {
		select {
		case <-ctx.Done():
			return
		case r := <-c.reports:
			if errors.Is(r.err, errUnsafeEtcd) && !errors.Is(c.latest[r.index].err, errUnsafeEtcd) {
				c.log.Error("leaving out an etcd endpoint", "endpoint", c.config.Endpoints[r.index], "error", r.err)
			}
			c.latest[r.index] = r
		}
		using := client.Endpoints()
		chosen := c.choose(using)
		if slices.Equal(chosen, using) || ctx.Err() != nil {
			continue
		}
		level := slog.LevelWarn
		if len(chosen) == len(c.latest) {
			level = slog.LevelInfo
		}
		c.log.Log(ctx, level, "using the etcd members that answer", "endpoints", chosen, "of", len(c.latest))
		client.SetEndpoints(chosen...)
	}
}

// choose returns the safe endpoints that answer. If none does there is an election or no
// quorum, and nothing to choose between, so it keeps those in use or else takes any that is safe.
func (c *endpointChooser) choose(using []string) []string {
	var answering, kept, safe []string
	for index, r := range c.latest {
		if !r.safe {
			continue
		}
		endpoint := c.config.Endpoints[index]
		safe = append(safe, endpoint)
		if !r.silent {
			answering = append(answering, endpoint)
		}
		if slices.Contains(using, endpoint) {
			kept = append(kept, endpoint)
		}
	}
	switch {
	case len(answering) > 0:
		return answering
	case len(kept) > 0:
		return kept
	default:
		return safe
	}
}

// pause waits for d, and reports false if ctx ended first.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
