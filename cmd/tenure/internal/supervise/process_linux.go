package supervise

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// executable names this very program, even if an upgrade has replaced its file.
func executable() (string, error) { return "/proc/self/exe", nil }

// adoptOrphans keeps a descendant in the guard's tree when its parent ends.
func adoptOrphans() error { return unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) }

func commandAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}

// systemForwarded returns SIGPWR and the real-time signals, less the first three, which C libraries keep for themselves.
func systemForwarded() []os.Signal {
	const firstRealTime, lastRealTime = 35, 64
	signals := []os.Signal{syscall.SIGPWR}
	for sig := syscall.Signal(firstRealTime); sig <= lastRealTime; sig++ {
		signals = append(signals, sig)
	}
	return signals
}

// descendantsOutside lists this process's descendants that are not in the process group.
func descendantsOutside(group int) []int {
	type process struct{ pid, group int }
	children := map[int][]process{}
	entries, _ := os.ReadDir("/proc") // what was read before an error still counts
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		if parent, group, err := readStat(pid); err == nil {
			children[parent] = append(children[parent], process{pid, group})
		}
	}

	var outside []int
	for queue := []int{os.Getpid()}; len(queue) > 0; queue = queue[1:] {
		for _, child := range children[queue[0]] {
			queue = append(queue, child.pid)
			if child.group != group {
				outside = append(outside, child.pid)
			}
		}
		delete(children, queue[0]) // the listing is no snapshot, so a reused ID could make a cycle
	}
	return outside
}

func readStat(pid int) (parent, group int, err error) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return 0, 0, err
	}
	// The program's name comes first, in parentheses, and may hold any character.
	var state string
	_, err = fmt.Sscan(string(stat[bytes.LastIndexByte(stat, ')')+1:]), &state, &parent, &group)
	return parent, group, err
}
