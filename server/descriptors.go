package server

import (
	"log/slog"
	"net"
	"time"

	"golang.org/x/time/rate"
)

// maxReservedDescriptors covers etcd's logs and snapshots, the files that are read again, and outgoing connections.
const maxReservedDescriptors = 256

// reservingListener keeps connections from taking the last file descriptors, since
// the embedded etcd ends the process when it cannot open a file.
//
// The system always hands out the lowest free descriptor. So closing each connection that gets one
// of the highest keeps those free, whoever holds the others, and no connection needs to be wrapped.
type reservingListener struct {
	net.Listener
	logger   *slog.Logger
	warnings *rate.Sometimes
}

func reserveDescriptors(listener net.Listener, logger *slog.Logger) net.Listener {
	return reservingListener{Listener: listener, logger: logger, warnings: &rate.Sometimes{Interval: time.Minute}}
}

func (l reservingListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		descriptor, limit, known := descriptorOf(conn)
		if !known || descriptor < limit-min(limit/2, maxReservedDescriptors) {
			return conn, nil
		}
		_ = conn.Close() // nothing was written to it
		l.warnings.Do(func() {
			l.logger.Warn("refusing new connections, because few file descriptors are left; raise the limit (ulimit -n), or find the client that opens so many",
				"address", l.Addr().String(), "limit", limit)
		})
	}
}
