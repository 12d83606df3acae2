//go:build unix

package server

import (
	"net"
	"syscall"
)

// descriptorOf returns a TCP connection's file descriptor, and how many the process may have.
func descriptorOf(conn net.Conn) (descriptor, limit uint64, known bool) {
	var files syscall.Rlimit
	raw, err := conn.(*net.TCPConn).SyscallConn()
	if err != nil || syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files) != nil {
		return 0, 0, false
	}
	err = raw.Control(func(fd uintptr) { descriptor = uint64(fd) })
	return descriptor, uint64(files.Cur), err == nil //nolint:unconvert // It is signed on FreeBSD.
}
