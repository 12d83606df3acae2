package embedded

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"net/url"

	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"
)

const (
	quotaBytes      = 8 << 30
	defragMegabytes = 100 // a start defragments if that frees this much
)

// member is etcd's server and its log.
type member struct {
	etcd *embed.Etcd
	log  *logCore
}

// startMember does not wait for the server to be ready.
func startMember(cfg *embed.Config, logger *slog.Logger) (*member, error) {
	log := newLogCore(logger)
	cfg.ZapLoggerBuilder = embed.NewZapLoggerBuilder(zap.New(log))
	etcd, err := embed.StartEtcd(cfg)
	if err != nil {
		return nil, err
	}
	return &member{etcd: etcd, log: log}, nil
}

// launch returns once a lone server is ready.
func launch(ctx context.Context, cfg *embed.Config, logger *slog.Logger) (*member, error) {
	m, err := startMember(cfg, logger)
	if err != nil {
		return nil, err
	}
	select {
	case <-m.etcd.Server.ReadyNotify():
		return m, nil
	case <-m.etcd.Server.StopNotify():
		err = errors.New("it stopped before it was ready; its log says why")
	case <-ctx.Done():
		err = ctx.Err()
	}
	m.abort()
	return nil, err
}

func (m *member) stop() {
	m.log.stopping.Store(true)
	m.etcd.Close()
}

// abort stops a server that may not be ready. Closing waits for the client port, which is served
// only once etcd is ready or has stopped.
func (m *member) abort() {
	m.log.stopping.Store(true)
	m.etcd.Server.Stop()
	m.stop()
}

// baseConfig has what is the same alone and in a cluster. A node serves its peer port itself.
func baseConfig(c Config) *embed.Config {
	cfg := embed.NewConfig()
	cfg.Dir = c.Dir
	cfg.ListenPeerUrls, cfg.ListenClientUrls = nil, nil
	cfg.EnableGRPCGateway = false
	cfg.UnsafeNoFsync = c.UnsafeNoSync
	cfg.QuotaBackendBytes = cmp.Or(c.QuotaBytes, quotaBytes)
	cfg.BootstrapDefragThresholdMegabytes = defragMegabytes
	if c.Listen != "" {
		cfg.ListenClientUrls = []url.URL{{Scheme: "http", Host: c.Listen}}
		cfg.AdvertiseClientUrls = cfg.ListenClientUrls
	}
	return cfg
}

func loneConfig(c Config) *embed.Config {
	cfg := baseConfig(c)
	cfg.Name = "tenure"
	cfg.InitialCluster = cfg.InitialClusterFromName(cfg.Name)
	// Each new store gets an ID of its own, so that a cluster which grows from it ignores the nodes of a former one.
	cfg.InitialClusterToken = rand.Text()
	// A lone member cannot lose an election, so the timeout only delays its start.
	cfg.TickMs, cfg.ElectionMs = 20, 100
	return cfg
}
