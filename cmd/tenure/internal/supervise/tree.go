package supervise

import (
	"errors"
	"syscall"
	"time"
)

// killInterval paces SIGKILLs, which repeat because a process can fork between being listed and being killed.
const killInterval = 10 * time.Millisecond

// processTree is a command and the processes that it started.
type processTree struct {
	leader      int // the command's process ID, which is also its group's
	leaderEnded bool
	code        int  // the command's exit code, once it has ended
	noChildren  bool // the guard has nothing left to wait for
	groupEnded  bool // the group's ID is free for the system to use again

	deadline time.Time        // when to kill; zero until the tree is asked to end
	overdue  <-chan time.Time // fires when kill is due
}

// reap collects the children that have ended. It returns the signal that stopped the command, if one has.
func (t *processTree) reap() (stoppedBy syscall.Signal) {
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, syscall.WNOHANG|syscall.WUNTRACED, nil)
		switch {
		case errors.Is(err, syscall.EINTR):
		case pid <= 0:
			t.noChildren = errors.Is(err, syscall.ECHILD)
			if t.leaderEnded && syscall.Kill(-t.leader, 0) != nil {
				t.groupEnded = true
			}
			return stoppedBy
		case pid != t.leader || t.leaderEnded:
		case status.Stopped():
			stoppedBy = status.StopSignal()
		case status.Signaled():
			t.leaderEnded, t.code = true, SignalCode(status.Signal())
		case status.Exited():
			t.leaderEnded, t.code = true, status.ExitStatus()
		}
	}
}

// gone reports whether the last reap found nobody left.
func (t *processTree) gone() bool { return t.noChildren && t.groupEnded }

// terminating reports whether the tree has been sent SIGTERM.
func (t *processTree) terminating() bool { return !t.deadline.IsZero() }

// endWithin sends SIGTERM, once, and brings the deadline forward to grace from now.
func (t *processTree) endWithin(grace time.Duration) {
	first := !t.terminating()
	deadline := time.Now().Add(grace)
	if first || deadline.Before(t.deadline) {
		t.deadline = deadline
		t.overdue = time.After(grace)
	}
	if first {
		t.signalAll(syscall.SIGTERM, syscall.SIGCONT)
	}
}

func (t *processTree) kill() {
	t.signalAll(syscall.SIGKILL)
	t.overdue = time.After(killInterval)
}

// Errors from Kill are dropped: the process has just ended, or it belongs to
// another user, and then the guard can only go on waiting for it.
func (t *processTree) signalGroup(sig syscall.Signal) {
	if !t.groupEnded {
		_ = syscall.Kill(-t.leader, sig)
	}
}

// signalAll also reaches the descendants that left the group.
func (t *processTree) signalAll(signals ...syscall.Signal) {
	for _, sig := range signals {
		t.signalGroup(sig)
	}
	for _, pid := range descendantsOutside(t.leader) {
		for _, sig := range signals {
			_ = syscall.Kill(pid, sig)
		}
	}
}
