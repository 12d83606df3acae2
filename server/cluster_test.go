package server

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/store/embedded"
	"github.com/tenure-cp/tenure/test/freeport"
)

// nodeConfigs returns those of three nodes with mutual TLS.
func nodeConfigs(t *testing.T) (nodes []Config) {
	var peers []string
	for _, name := range []string{"a", "b", "c"} {
		peers = append(peers, name+"="+must(freeport.Addr())(t))
	}
	ca := newAuthority(t)
	for _, name := range []string{"a", "b", "c"} {
		cfg, dir := embeddedConfig(t), t.TempDir()
		files := Config{TLSCertFile: filepath.Join(dir, "crt"), TLSKeyFile: filepath.Join(dir, "key"), TLSClientCAFile: filepath.Join(dir, "ca")}
		ca.install(t, files)
		cfg.Cluster = Cluster{Node: name, Peers: peers, CertFile: files.TLSCertFile, KeyFile: files.TLSKeyFile, CACertFile: files.TLSClientCAFile}
		nodes = append(nodes, cfg)
	}
	return nodes
}

// bloat leaves a lone store with so many free bytes in its file.
func bloat(t *testing.T, dir string, bytes int) {
	etcd := must(embedded.Start(t.Context(), embedded.Config{Dir: dir}))(t)
	defer etcd.Close()
	for range bytes >> 20 {
		must(etcd.Client().Put(t.Context(), "filler", string(make([]byte, 1<<20))))(t)
	}
	revision := must(etcd.Client().Delete(t.Context(), "filler"))(t).Header.Revision
	must(etcd.Client().Compact(t.Context(), revision, clientv3.WithCompactPhysical()))(t)
}

// acquireOn tries until it has the claim on a Job, and returns its token.
func acquireOn(t *testing.T, s *Server, uid, job string) (token int64) {
	t.Helper()
	claims := tenurev1.NewClaimServiceClient(dial(t, s.GRPCAddr()))
	eventually(t, job+" is acquired", func() bool {
		reply, err := claims.Acquire(t.Context(), &tenurev1.AcquireRequest{MemberUid: uid, Object: &tenurev1.Object{Kind: "Job", Name: job}})
		token = reply.GetClaim().GetToken()
		return err == nil
	})
	return token
}

func TestALoneServerBecomesThreeThatOutliveIt(t *testing.T) {
	t.Parallel()
	const quota = 4 << 20
	nodes := nodeConfigs(t)
	alone := nodes[1]
	alone.Cluster = Cluster{}
	lone, stop := start(t, alone)
	uid := enrol(t, dial(t, lone.GRPCAddr()), "a")
	first := acquireOn(t, lone, uid, "first")
	stop()
	bloat(t, alone.DataDir, 2*quota) // Each node gets a copy of the file, and must shrink its own.

	var servers []*Server
	var stops []func()
	for _, cfg := range nodes {
		cfg.DataQuotaBytes = quota
		s, stop := launch(t, cfg)
		servers, stops = append(servers, s), append(stops, stop)
	}
	for i, s := range servers {
		must(0, s.WaitReady(t.Context()))(t)
		acquireOn(t, s, uid, nodes[i].Cluster.Node) // A node takes no write while its own file is over the quota.
	}
	stops[1]()
	if again, second := acquireOn(t, servers[0], uid, "first"), acquireOn(t, servers[2], uid, "second"); again != first || second <= first {
		t.Errorf("the claim that had token %d has %d, and the next has %d", first, again, second)
	}

	for want, cfg := range map[string]Config{"cannot be used alone": alone, "cannot be restored in place": nodes[1]} {
		if _, err := NewEpoch(t.Context(), cfg, RestoreOptions{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("NewEpoch = %v, want an error with %q", err, want)
		}
	}
	stops[0]()
	eventually(t, "the last node is not ready", func() bool {
		status, _, _ := askHTTP(t, servers[2], "GET /readyz", "", 0)
		return status == http.StatusServiceUnavailable
	})
}

func TestAWaitingNodeIsAliveAndTurnsCallersAway(t *testing.T) {
	t.Parallel()
	cfg := nodeConfigs(t)[0]
	grpcPort, httpPort := occupy(t), occupy(t)
	s := must(New(cfg))(t)
	ctx, cancel := context.WithCancel(t.Context())
	var waiting sync.WaitGroup
	defer waiting.Wait()
	defer cancel()
	waiting.Go(func() {
		if _, err := s.awaitEtcd(ctx, grpcPort, httpPort); !errors.Is(err, context.Canceled) {
			t.Errorf("with no peers, the wait ended in %v", err)
		}
	})
	get := func(url string, config *tls.Config) (int, error) {
		reply, err := (&http.Client{Transport: &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}}).Get(url)
		if err != nil {
			return 0, err
		}
		return reply.StatusCode, reply.Body.Close()
	}
	for path, want := range map[string]int{"/healthz": http.StatusOK, "/readyz": http.StatusServiceUnavailable} {
		if got := must(get("http://"+httpPort.Addr().String()+path, nil))(t); got != want {
			t.Errorf("%s answers %d, want %d", path, got, want)
		}
	}
	conn := must(net.Dial("tcp", grpcPort.Addr().String()))(t)
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(30 * time.Second))
	must(io.ReadAll(conn))(t)

	state := "https://" + strings.TrimPrefix(cfg.Cluster.Peers[0], "a=") + "/tenure/state"
	showing := func(certificates ...tls.Certificate) bool {
		_, err := get(state, &tls.Config{InsecureSkipVerify: true, Certificates: certificates})
		return err == nil
	}
	own := must(tls.LoadX509KeyPair(cfg.Cluster.CertFile, cfg.Cluster.KeyFile))(t)
	eventually(t, "the peer port answers a node", func() bool { return showing(own) })
	if showing() || showing(newAuthority(t).issue(t, "stranger")) {
		t.Error("the peer port answers a caller that has no certificate of the nodes' authority")
	}
}

func TestPeerCertificatesThatCannotWorkAreRefused(t *testing.T) {
	t.Parallel()
	good, foreign := nodeConfigs(t)[0], nodeConfigs(t)[0].Cluster
	for want, change := range map[string]func(*Cluster){
		"unknown authority":             func(c *Cluster) { c.CACertFile = foreign.CACertFile },
		"give one for 127.0.0.2":        func(c *Cluster) { c.Peers = []string{"a=127.0.0.2:1", c.Peers[1], c.Peers[2]} },
		"not a certificate and its key": func(c *Cluster) { c.KeyFile = foreign.KeyFile },
		"not a file of certificates":    func(c *Cluster) { c.CACertFile = c.KeyFile },
	} {
		cfg := good
		change(&cfg.Cluster)
		if _, err := New(cfg); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("New = %v, want an error with %q", err, want)
		}
	}
}
