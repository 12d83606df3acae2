package test

import (
	"fmt"
	"net"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func TestConnectionsLeaveFileDescriptorsForEtcd(t *testing.T) {
	t.Parallel()
	const limit = 200
	server := serve(t, "--data-dir", t.TempDir())
	pid := server.cmd.Process.Pid
	must(t, unix.Prlimit(pid, unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: limit, Max: limit}, nil))
	c := dialGRPC(t, server)
	uid := c.register("a")

	var idle []net.Conn
	for _, addr := range []string{server.grpc, server.http} {
		for range limit {
			conn, err := net.Dial("tcp", addr)
			must(t, err)
			idle = append(idle, conn)
		}
	}
	eventually(t, "connections are refused", func() bool { return strings.Contains(server.log.String(), "few file descriptors are left") })
	open, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid))
	must(t, err)
	if len(open) > limit*3/4 {
		t.Errorf("%d of %d descriptors are in use, want about half", len(open), limit)
	}
	c.acquire(uid, "during")

	for _, conn := range idle {
		must(t, conn.Close())
	}
	dialGRPC(t, server).acquire(uid, "after")
	eventually(t, "HTTP is served", func() bool { return errOf(fetch(t, server, "GET /readyz", "")) == nil })
}
