// Package freeport chooses an address for a server that a test must name before it starts it.
//
// A port that was had by listening on port 0 is no good for that. Once it is closed, the kernel may give it to
// any other listener or connection. So these ports come from below the range that the kernel hands out.
package freeport

import (
	"fmt"
	"math/rand/v2"
	"net"
	"sync/atomic"
)

const (
	firstPort, ports = 20000, 12000
	mostTries        = 100
)

// Each process starts somewhere else, and goes through all the ports before it repeats one.
var (
	start = rand.Int64N(ports)
	taken atomic.Int64
)

// Addr returns a loopback address on which nothing listens.
func Addr() (addr string, err error) {
	for range mostTries {
		addr = fmt.Sprint("127.0.0.1:", firstPort+(start+taken.Add(1))%ports)
		var listener net.Listener
		if listener, err = net.Listen("tcp", addr); err == nil {
			return addr, listener.Close()
		}
	}
	return "", fmt.Errorf("found no free port in %d tries: %w", mostTries, err)
}
