package server

import (
	"errors"

	"github.com/tenure-cp/tenure/store/embedded"
)

// Cluster makes the embedded etcd one node of several, each inside a replica. With no Peers it runs alone.
type Cluster struct {
	// Node is this replica's name in Peers.
	Node string
	// Peers lists every node, this one too, as NAME=HOST:PORT.
	Peers []string
	// Listen is the address of the peer port. Empty means the node's own in Peers.
	Listen string
	// CertFile, KeyFile and CACertFile put mutual TLS between the nodes. They are needed beyond loopback.
	CertFile, KeyFile, CACertFile string
}

// isNode reports whether the embedded etcd is a member of a cluster.
func (c Config) isNode() bool { return len(c.Cluster.Peers) > 0 }

// isSole reports whether there can be no other replica.
func (c Config) isSole() bool { return c.embedsEtcd() && !c.isNode() }

func (c Config) validateCluster() error {
	switch {
	case c.isNode() && !c.embedsEtcd():
		return errors.New("--peers makes a cluster of the embedded etcd, which --etcd-endpoints replaces; give only one of them")
	case c.isNode() && c.KeepFormat:
		return errors.New("--keep-format is a way back to an older release, and none of those can run a node of --peers; leave it out")
	case c.Cluster.CACertFile != "" && c.Cluster.CACertFile == c.TLSClientCAFile:
		return errors.New("--peer-cacert is the same as --tls-client-ca, so any client could read and write the whole store; give the nodes an authority of their own")
	}
	return embedded.Cluster(c.Cluster).Validate()
}
