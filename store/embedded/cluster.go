package embedded

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var (
	nodeName = regexp.MustCompile(`^[A-Za-z0-9][\w.-]{0,62}$`)
	hostName = regexp.MustCompile(`^[\w-]+(\.[\w-]+)*\.?$`)
)

// Cluster makes this etcd one node of several. With no Peers it runs alone.
type Cluster struct {
	// Node is this node's name in Peers.
	Node string
	// Peers lists every node, this one too, as NAME=HOST:PORT.
	Peers []string
	// Listen is the address of the peer port. Empty means the node's own in Peers.
	Listen string
	// CertFile, KeyFile and CACertFile put mutual TLS between the nodes. They are needed beyond loopback.
	CertFile, KeyFile, CACertFile string
}

// peer is one entry of [Cluster.Peers].
type peer struct {
	Name    string `json:"name"`
	Address string `json:"address"`
}

// Validate checks the settings and the files that they name. Its errors name the flags of "tenure serve".
func (c Cluster) Validate() error {
	if len(c.Peers) == 0 {
		if c.Node+c.Listen+c.CertFile+c.KeyFile+c.CACertFile != "" {
			return errors.New("--node and the --peer-* flags are for a cluster; list its nodes in --peers, or leave them out")
		}
		return nil
	}
	_, _, err := c.parse()
	return err
}

// parse returns this node and all the nodes, in the order of their names.
func (c Cluster) parse() (self peer, all []peer, err error) {
	all, err = parsePeers(c.Peers)
	if err != nil {
		return peer{}, nil, err
	}
	self, found := findPeer(all, c.Node)
	if !found {
		return peer{}, nil, fmt.Errorf("--node %q is not in --peers; say which of %s this server is", c.Node, strings.Join(namesOf(all), ", "))
	}
	addresses := []string{}
	for _, p := range all {
		addresses = append(addresses, p.Address)
	}
	if c.Listen != "" {
		if _, ok := hostOf(c.Listen); !ok {
			return peer{}, nil, fmt.Errorf("--peer-listen %q is not an address; write host:port, with a port from 1 to 65535", c.Listen)
		}
		addresses = append(addresses, c.Listen)
	}
	return self, all, c.validateTLS(self, addresses)
}

func parsePeers(entries []string) (all []peer, err error) {
	for _, entry := range entries {
		name, address, _ := strings.Cut(entry, "=")
		host, ok := hostOf(address)
		ip, notIP := netip.ParseAddr(host)
		switch {
		case !nodeName.MatchString(name), !ok, notIP != nil && !hostName.MatchString(host):
			return nil, fmt.Errorf("--peers has %q; write each node as NAME=HOST:PORT, such as a=10.0.0.1:7430", entry)
		case ip.IsUnspecified():
			return nil, fmt.Errorf("--peers has %q, which no other node can dial; give the node's real address there, and %s to --peer-listen", entry, address)
		case slices.ContainsFunc(all, func(p peer) bool { return p.Name == name || p.Address == address }):
			return nil, fmt.Errorf("--peers has the name or the address of %q twice; give each node its own", entry)
		}
		all = append(all, peer{name, address})
	}
	if len(all) < 3 || len(all)%2 == 0 {
		return nil, fmt.Errorf("--peers must list an odd number of nodes, and at least 3, but has %d; list them all, this one too", len(all))
	}
	slices.SortFunc(all, func(a, b peer) int { return strings.Compare(a.Name, b.Name) })
	return all, nil
}

// hostOf returns the host of an address, and whether the address has a port that others can dial.
func hostOf(address string) (host string, ok bool) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return "", false
	}
	number, err := strconv.ParseUint(port, 10, 16)
	return host, err == nil && number != 0
}

func findPeer(peers []peer, name string) (peer, bool) {
	i := slices.IndexFunc(peers, func(p peer) bool { return p.Name == name })
	if i < 0 {
		return peer{}, false
	}
	return peers[i], true
}

func namesOf(peers []peer) (names []string) {
	for _, p := range peers {
		names = append(names, p.Name)
	}
	return names
}
