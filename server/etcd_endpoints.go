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
	// etcdStragglerWait is how long the start waits for the other endpoints once one is usable.
	etcdStragglerWait = time.Second
)

// etcdMembers chooses the endpoints that the etcd client uses: those that are safe, and among them
// those that answer. By itself the client goes on sending a share of its calls to a member that is
// frozen or has lost the others.
//
// An endpoint is vetted again whenever its connection ends, since another program may be there by then.
type etcdMembers struct {
	config   clientv3.Config // with every endpoint
	probeKey string
	log      *slog.Logger
	reports  chan etcdReport
	latest   []etcdReport // by endpoint; awaitVerdicts and then steer own it
}

// etcdReport is what is known of one endpoint.
type etcdReport struct {
	index  int
	vetted bool
	silent bool  // it is vetted, but serves no linearizable read
	err    error // why it is not vetted; nil until it has been tried
}

func newEtcdMembers(config clientv3.Config, cfg Config) *etcdMembers {
	return &etcdMembers{
		config: config, probeKey: cfg.probeKey(), log: cfg.Logger,
		reports: make(chan etcdReport), latest: make([]etcdReport, len(config.Endpoints)),
	}
}

// check reports on every endpoint until ctx ends.
func (m *etcdMembers) check(ctx context.Context) {
	var wg sync.WaitGroup
	for index := range m.config.Endpoints {
		wg.Go(func() {
			for ctx.Err() == nil {
				began := time.Now()
				err := m.checkConnection(ctx, index)
				m.report(ctx, etcdReport{index: index, err: err})
				pause(ctx, etcdMaxRedialDelay-time.Since(began))
			}
		})
	}
	wg.Wait()
}

// checkConnection vets an endpoint, and reports whether it answers for as long as that connection lasts.
func (m *etcdMembers) checkConnection(ctx context.Context, index int) error {
	// A client of its own can log in while the shared one has no endpoint.
	config := m.config
	config.Context, config.Endpoints = ctx, []string{m.config.Endpoints[index]}
	client, err := clientv3.New(config)
	if err != nil {
		return err
	}
	defer client.Close()
	conn := client.ActiveConnection()

	vetting, cancel := context.WithTimeout(ctx, etcdDialTimeout)
	defer cancel()
	warning, err := vetEtcd(vetting, conn, m.probeKey)
	if err != nil {
		return err
	}
	if warning != "" {
		m.log.Warn(warning, "endpoint", config.Endpoints[0])
	}
	m.report(ctx, etcdReport{index: index, vetted: true})

	connected, disconnect := context.WithCancel(ctx)
	go func() {
		defer disconnect()
		conn.WaitForStateChange(connected, connectivity.Ready)
	}()
	for pause(connected, etcdCheckInterval) {
		// A linearizable read needs a quorum behind the member.
		reading, cancel := context.WithTimeout(connected, etcdCheckTimeout)
		_, err := etcdserverpb.NewKVClient(conn).Range(reading, &etcdserverpb.RangeRequest{Key: []byte(m.probeKey), CountOnly: true})
		cancel()
		m.report(ctx, etcdReport{index: index, vetted: true, silent: err != nil})
	}
	return errors.New("the connection has ended")
}

func (m *etcdMembers) report(ctx context.Context, r etcdReport) {
	select {
	case m.reports <- r:
	case <-ctx.Done():
	}
}

// awaitVerdicts returns the endpoints to begin with. It fails if any is unsafe, or if none can be reached.
func (m *etcdMembers) awaitVerdicts(ctx context.Context) ([]string, error) {
	var enough <-chan time.Time
	for slices.ContainsFunc(m.latest, func(r etcdReport) bool { return !r.vetted && r.err == nil }) {
		select {
		case r := <-m.reports:
			m.latest[r.index] = r
			if errors.Is(r.err, errUnsafeEtcd) {
				return nil, fmt.Errorf("etcd at %s answers, but %w", m.config.Endpoints[r.index], r.err)
			}
			if r.vetted && enough == nil {
				enough = time.After(etcdStragglerWait)
			}
		case <-enough:
			if usable := m.choose(nil); len(usable) > 0 {
				return usable, nil
			}
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	usable := m.choose(nil)
	if len(usable) == 0 {
		return nil, m.latest[0].err
	}
	return usable, nil
}

// steer keeps a client on the chosen endpoints until ctx ends.
func (m *etcdMembers) steer(ctx context.Context, client *clientv3.Client) {
	for {
		select {
		case <-ctx.Done():
			return
		case r := <-m.reports:
			if errors.Is(r.err, errUnsafeEtcd) && !errors.Is(m.latest[r.index].err, errUnsafeEtcd) {
				m.log.Error("leaving out an etcd endpoint", "endpoint", m.config.Endpoints[r.index], "error", r.err)
			}
			m.latest[r.index] = r
		}
		using := client.Endpoints()
		chosen := m.choose(using)
		if slices.Equal(chosen, using) || ctx.Err() != nil {
			continue
		}
		level := slog.LevelWarn
		if len(chosen) == len(m.latest) {
			level = slog.LevelInfo
		}
		m.log.Log(ctx, level, "using the etcd members that answer", "endpoints", chosen, "of", len(m.latest))
		client.SetEndpoints(chosen...)
	}
}

// choose returns the vetted endpoints that answer. If none does there is an election or no
// quorum, and nothing to choose between, so it keeps those in use or else takes any that is vetted.
func (m *etcdMembers) choose(using []string) []string {
	var answering, kept, vetted []string
	for index, r := range m.latest {
		if !r.vetted {
			continue
		}
		endpoint := m.config.Endpoints[index]
		vetted = append(vetted, endpoint)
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
		return vetted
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
