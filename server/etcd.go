package server

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"

	"github.com/tenure-cp/tenure/store/embedded"
)

const (
	etcdDialTimeout = 5 * time.Second
	// gRPC's own backoff grows to two minutes, which would outlast every member's TTL.
	etcdMaxRedialDelay = time.Second
)

// openedEtcd is an etcd that has answered.
type openedEtcd struct {
	client  *clientv3.Client
	close   func()          // the client, and an embedded etcd
	stopped <-chan struct{} // closed once an embedded etcd has stopped
}

func openEtcd(ctx context.Context, cfg Config) (openedEtcd, error) {
	if !cfg.embedsEtcd() {
		client, closeClient, err := dialEtcd(ctx, cfg)
		return openedEtcd{client: client, close: closeClient}, err
	}
	etcd, err := embedded.Start(ctx, embedded.Config{
		Dir: cfg.DataDir, QuotaBytes: cfg.DataQuotaBytes, Logger: cfg.Logger, Cluster: (*embedded.Cluster)(&cfg.Cluster), Prefix: cfg.EtcdPrefix,
	})
	if err != nil {
		return openedEtcd{}, err
	}
	return openedEtcd{client: etcd.Client(), close: etcd.Close, stopped: etcd.Stopped()}, nil
}

// run returns once ctx has ended, or an embedded etcd has stopped by itself.
func (e openedEtcd) run(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return nil
	case <-e.stopped:
		return embedded.ErrReplaced
	}
}

func dialEtcd(ctx context.Context, cfg Config) (*clientv3.Client, func(), error) {
	endpoints := strings.Join(cfg.EtcdEndpoints, ",")
	redial := backoff.DefaultConfig
	redial.BaseDelay = etcdMaxRedialDelay / 10
	redial.MaxDelay = etcdMaxRedialDelay
	config := clientv3.Config{
		Endpoints:            cfg.EtcdEndpoints,
		DialTimeout:          etcdDialTimeout,  // bounds the login
		DialKeepAliveTime:    10 * time.Second, // the least that gRPC allows
		DialKeepAliveTimeout: 3 * time.Second,
		MaxCallRecvMsgSize:   math.MaxInt32, // one page or revision can be very large
		Logger:               zap.NewNop(),  // it logs each failed call, and returns the same error
		DialOptions: []grpc.DialOption{
			grpc.WithStaticStreamWindowSize(connWindowBytes), grpc.WithStaticConnWindowSize(4 * connWindowBytes),
			grpc.WithConnectParams(grpc.ConnectParams{Backoff: redial, MinConnectTimeout: etcdDialTimeout}),
		},
	}
	if err := cfg.EtcdAccess.apply(&config); err != nil {
		return nil, nil, err
	}
	unreachable := func(err error) error {
		return fmt.Errorf("cannot reach etcd at %s within %s: %w; check that it is running and has a leader, or correct --etcd-endpoints, the certificates or the login",
			endpoints, etcdDialTimeout, err)
	}

	chooser := newEndpointChooser(config, cfg)
	var choosing sync.WaitGroup
	chooseCtx, cancelChoosing := context.WithCancel(context.WithoutCancel(ctx))
	choosing.Go(func() { chooser.check(chooseCtx) })
	stopChoosing := func() {
		cancelChoosing()
		choosing.Wait()
	}
	usable, err := chooser.awaitFirstReports(ctx)
	if err != nil {
		stopChoosing()
		if errors.Is(err, errUnsafeEtcd) {
			return nil, nil, err
		}
		return nil, nil, unreachable(err)
	}
	config.Endpoints = usable
	client, err := clientv3.New(config)
	if err != nil {
		stopChoosing()
		return nil, nil, unreachable(err)
	}
	choosing.Go(func() { chooser.updateClient(chooseCtx, client) })
	closeClient := func() {
		stopChoosing()
		_ = client.Close() // nothing is left to flush
	}

	// The client connects in the background and retries for ever, so only a call shows that etcd has a quorum.
	ctx, cancel := context.WithTimeout(ctx, etcdDialTimeout)
	defer cancel()
	if _, err := client.Get(ctx, cfg.probeKey(), clientv3.WithCountOnly()); err != nil {
		closeClient()
		return nil, nil, unreachable(err)
	}
	return client, closeClient, nil
}

// probeKey is one that any etcd user who can serve the store may read.
func (c Config) probeKey() string { return strings.TrimRight(c.EtcdPrefix, "/") + "/" }
