//go:build !linux

package supervise

import (
	"os"
	"syscall"
)

func executable() (string, error) { return os.Executable() }

func commandAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

func systemForwarded() []os.Signal { return nil }

// Orphans go to the system's first process here, so the process group is all that the guard can follow.

func adoptOrphans() error { return nil }

func descendantsOutside(int) []int { return nil }
