//go:build !unix

package server

import "net"

// descriptorOf knows nothing on a system that has no file descriptors to run out of.
func descriptorOf(net.Conn) (descriptor, limit uint64, known bool) { return 0, 0, false }
