package supervise

import (
	"errors"
	"syscall"
	"time"
)

// killInterval paces SIGKILLs, which repeat because a process can fork between being listed and being killed.
const killInterval = 10 * time.Millisecond

// family is a command and the processes that it started.
type family struct {
	leader      int // the command's process ID, which is also its group's
	leaderEnded bool
	code        int  // the command's exit code, once it has ended
	childless   bool // the guard has nothing left to wait for
	groupEnded  bool // the group's ID is free for the system to use again

	deadline time.Time        // when to kill; zero until the family is asked to end
	overdue  <-chan time.Time // fires when kill is due
}

// reap collects the children that have ended. It returns the signal that stopped the command, if one has.
func (f *family) reap() (stoppedBy syscall.Signal) {
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, syscall.WNOHANG|syscall.WUNTRACED, nil)
		switch {
		case errors.Is(err, syscall.EINTR):
		case pid <= 0:
			f.childless = errors.Is(err, syscall.ECHILD)
			if f.leaderEnded && syscall.Kill(-f.leader, 0) != nil {
				f.groupEnded = true
			}
			return stoppedBy
		case pid != f.leader || f.leaderEnded:
		case status.Stopped():
			stoppedBy = status.StopSignal()
		case status.Signaled():
			f.leaderEnded, f.code = true, SignalCode(status.Signal())
		case status.Exited():
			f.leaderEnded, f.code = true, status.ExitStatus()
		}
	}
}

// gone reports whether the last reap found nobody left.
func (f *family) gone() bool { return f.childless && f.groupEnded }

// asked reports whether the family has been sent SIGTERM.
func (f *family) asked() bool { return !f.deadline.IsZero() }

// endWithin sends SIGTERM, once, and brings the deadline forward to grace from now.
func (f *family) endWithin(grace time.Duration) {
	asked := f.asked()
	if deadline := time.Now().Add(grace); !asked || deadline.Before(f.deadline) {
		f.deadline, f.overdue = deadline, time.After(grace)
	}
	if !asked {
		f.signalAll(syscall.SIGTERM, syscall.SIGCONT)
	}
}

func (f *family) kill() {
	f.signalAll(syscall.SIGKILL)
	f.overdue = time.After(killInterval)
}

// Errors from Kill are dropped: the process has just ended, or it belongs to
// another user, and then the guard can only go on waiting for it.
func (f *family) signalGroup(sig syscall.Signal) {
	if !f.groupEnded {
		_ = syscall.Kill(-f.leader, sig)
	}
}

// signalAll also reaches the descendants that left the group.
func (f *family) signalAll(signals ...syscall.Signal) {
	for _, sig := range signals {
		f.signalGroup(sig)
	}
	for _, pid := range descendantsOutside(f.leader) {
		for _, sig := range signals {
			_ = syscall.Kill(pid, sig)
		}
	}
}
