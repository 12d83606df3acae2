//go:build linux

package fault

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"slices"
	"testing"
	"time"

	"github.com/tenure-cp/tenure/server/servertest"
	"github.com/tenure-cp/tenure/test/internal/workload"
)

func etcdName(index int) string { return fmt.Sprint("etcd-", index) }

// peerHost is the name by which the others know an etcd member. Only their routers resolve it.
func peerHost(index int) string { return etcdName(index) + ".localhost:2380" }

// startPeerRouter gives one etcd member a proxy to each peer, and returns the setting of its environment that makes it use them.
//
// All members know a peer by the same address, so a proxy in front of that could not cut one pair apart.
// But etcd calls its peers through HTTP_PROXY, which can differ for each.
func startPeerRouter(t *testing.T, peers []string) (toPeers link, setting string) {
	t.Helper()
	routes := map[string]string{}
	for i, peer := range peers {
		proxy := servertest.NewProxy(t, peer)
		toPeers, routes[peerHost(i)] = append(toPeers, proxy), proxy.Addr()
	}
	router := httptest.NewServer(&httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.Out.URL.Host = routes[r.In.Host] },
		Transport: &http.Transport{},
		ErrorLog:  log.New(io.Discard, "", 0), // Every fault breaks some calls.
	})
	t.Cleanup(func() {
		toPeers.each((*servertest.Proxy).Cut)
		router.Close()
	})
	return toPeers, "HTTP_PROXY=" + router.URL
}

// between returns all that connects two members. Servers still reach both.
func between(a, b *etcdNode) link { return link{a.toPeers[b.index], b.toPeers[a.index]} }

// peerOf returns one of a member's two peers.
func (c *cluster) peerOf(n *etcdNode, which int) *etcdNode {
	return c.etcd[(n.index+1+which%2)%len(c.etcd)]
}

// isolateLeader leaves a leader that servers can reach, and that takes a while to learn that it has been replaced.
func (c *cluster) isolateLeader(ctx context.Context, d workload.Draw) error {
	leader, err := c.leader(ctx)
	if err != nil {
		return err
	}
	return slices.Concat(between(leader, c.peerOf(leader, 0)), between(leader, c.peerOf(leader, 1))).partition(2 * d.Length)
}

// cutLeaderFromOnePeer leaves a follower that falls behind, while the third member hears both.
func (c *cluster) cutLeaderFromOnePeer(ctx context.Context, d workload.Draw) error {
	leader, err := c.leader(ctx)
	if err != nil {
		return err
	}
	return between(leader, c.peerOf(leader, d.Victim)).partition(2 * d.Length)
}

// cutAllApart also shows that no traffic between peers goes around the proxies.
func (c *cluster) cutAllApart(ctx context.Context, d workload.Draw) error {
	var all link
	for _, n := range c.etcd {
		all = append(all, n.toPeers...)
	}
	all.each((*servertest.Proxy).Drop)
	defer all.each((*servertest.Proxy).Heal)
	time.Sleep(d.Length)
	probe, cancel := context.WithTimeout(ctx, workload.TTL)
	defer cancel()
	if _, err := c.etcd[d.Victim%len(c.etcd)].revision(probe); err == nil {
		return errors.New("etcd still has a quorum; check that it calls its peers through HTTP_PROXY")
	}
	<-probe.Done()
	return nil
}

func (l link) partition(d time.Duration) error { return l.suffer((*servertest.Proxy).Drop, d) }
