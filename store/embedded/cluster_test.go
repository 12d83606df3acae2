package embedded

import (
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.etcd.io/etcd/server/v3/storage/datadir"
)

func TestBadSettingsAreRefused(t *testing.T) {
	const others = ",b=127.0.0.1:2,c=localhost:3"
	for _, c := range []struct {
		peers   string
		cluster Cluster
		want    string
	}{
		{"", Cluster{Node: "a"}, "list its nodes in --peers"},
		{"a=127.0.0.1:1" + others, Cluster{}, "say which of a, b, c"},
		{"127.0.0.1:1" + others, Cluster{Node: "a"}, "NAME=HOST:PORT"},
		{"a=127.0.0.1" + others, Cluster{Node: "a"}, "NAME=HOST:PORT"},
		{"a=127.0.0.1:0" + others, Cluster{Node: "a"}, "NAME=HOST:PORT"},
		{"a=:1" + others, Cluster{Node: "a"}, "NAME=HOST:PORT"},
		{"a=http://localhost:1" + others, Cluster{Node: "a"}, "NAME=HOST:PORT"},
		{" a=127.0.0.1:1" + others, Cluster{Node: "a"}, "NAME=HOST:PORT"},
		{"a=0.0.0.0:1" + others, Cluster{Node: "a"}, "no other node can dial"},
		{"b=127.0.0.1:1" + others, Cluster{Node: "b"}, "twice"},
		{"a=127.0.0.1:2" + others, Cluster{Node: "a"}, "twice"},
		{"a=127.0.0.1:1", Cluster{Node: "a"}, "at least 3, but has 1"},
		{"a=127.0.0.1:1,d=[::1]:4" + others, Cluster{Node: "a"}, "odd number"},
		{"a=127.0.0.1:1" + others, Cluster{Node: "a", Listen: "7430"}, "--peer-listen"},
		{"a=127.0.0.1:1" + others, Cluster{Node: "a", Listen: ":1"}, ":1 is beyond loopback"},
		{"a=192.0.2.1:1" + others, Cluster{Node: "b"}, "192.0.2.1:1 is beyond loopback"},
		{"a=127.0.0.1:1" + others, Cluster{Node: "a", CertFile: "f", KeyFile: "f"}, "give all three"},
	} {
		c.cluster.Peers = strings.FieldsFunc(c.peers, func(r rune) bool { return r == ',' })
		wantError(t, c.cluster.Validate(), c.want)
	}
}

func TestANodesDirectoryOpensOnlyAsThatNode(t *testing.T) {
	a, b, c := newNodes(t)
	startAll(a, b, c)
	a.stop()
	refuses := func(cluster Cluster, want string) {
		t.Helper()
		_, err := Start(t.Context(), Config{Dir: a.cfg.Dir, Cluster: &cluster})
		wantError(t, err, want)
	}
	peers := a.cfg.Cluster.Peers
	refuses(Cluster{}, `belongs to node "a" of a cluster, and cannot be used alone`)
	refuses(*b.cfg.Cluster, `belongs to node "a", not "b"`)
	refuses(Cluster{Node: "a", Peers: []string{"a=127.0.0.1:1", peers[1], peers[2]}}, "empty the directory to move the node")
	refuses(Cluster{Node: "a", Peers: []string{peers[0], peers[1], "d=127.0.0.1:1"}}, "the nodes a, b, c, and those cannot change")

	busy, err := net.Listen("tcp", strings.TrimPrefix(peers[0], "a="))
	must(t, err)
	defer busy.Close()
	refuses(*a.cfg.Cluster, "stop the program that has the port")
	must(t, os.RemoveAll(datadir.ToWALDir(a.cfg.Dir)))
	refuses(*a.cfg.Cluster, "has lost etcd's log")
	must(t, os.Truncate(filepath.Join(datadir.ToMemberDir(a.cfg.Dir), nodeFileName), 5))
	refuses(*a.cfg.Cluster, "if it is damaged")
	refuses(Cluster{}, "if it is damaged")
}

func TestNodesThatDisagreeFormNothing(t *testing.T) {
	peers := []peer{{"a", "a:1"}, {"b", "b:1"}, {"c", "c:1"}}
	empty := nodeState{Node: "a", Peers: peers, Holds: holdsNothing}
	for want, others := range map[string][2]nodeState{
		"has other --peers":  {empty, {Peers: peers[1:], Holds: holdsNothing}},
		"different clusters": {{Holds: holdsMember, ClusterID: 1, Leads: true}, {Holds: holdsMember, ClusterID: 2, Leads: true}},
	} {
		_, err := chooseEntry(empty, []answer{{peer: peers[1], state: others[0]}, {peer: peers[2], state: others[1]}})
		wantError(t, err, want)
		if !errors.As(err, new(waitError)) {
			t.Errorf("%v ends the start, though the fault may be another node's", err)
		}
	}
}
