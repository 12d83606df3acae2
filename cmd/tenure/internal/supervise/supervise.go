// Package supervise runs a command that must not outlive its permission to run.
//
// A process cannot clean up after its own SIGKILL, so the command runs under a
// second copy of this program, the guard:
//
//	tenure ── socket ── guard ── command ── its children
//
// Each has a process group of its own. The guard ends the command and its
// children as soon as the socket closes or falls silent, whatever the cause, or the
// last deadline that it brought has passed. On Linux that means every descendant;
// on macOS, the command's process group.
//
// The parent sends the deadline again every 50 ms, since each heartbeat moves it. The guard
// keeps the time by itself, so the command is stopped even if the parent is frozen.
package supervise

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"time"
)

// Command is a program to run with this process's standard streams.
type Command struct {
	Args []string // the program and its arguments
	Env  []string // added to this process's environment

	// Signals are passed on to the command's process group.
	Signals <-chan os.Signal
	// Deadline returns when the command's permission ends. It is asked again and again.
	Deadline func() time.Time
	// Grace is the most time between SIGTERM and SIGKILL when the command must stop.
	Grace time.Duration
	// Margin is the most time left until SIGKILL once the deadline has passed, or this process has frozen or died.
	Margin time.Duration
	// Silence is how long this process may be frozen before the command must stop.
	Silence time.Duration
}

// ErrOverdue says that the command was stopped, or never started, because its deadline had passed.
var ErrOverdue = errors.New("its time ran out")

// Run runs the command, and asks it to stop if ctx ends. It returns once the command
// and its children are gone, with the exit code that a shell would give.
//
// The program's main function must call [Guard] when [IsGuard] says so.
func Run(ctx context.Context, c Command) (int, error) {
	if err := context.Cause(ctx); err != nil {
		return 0, err
	}
	guard, link, err := startGuard(c)
	if err != nil {
		return 0, fmt.Errorf("start the command's guard: %w", err)
	}
	defer link.Close()

	exited := make(chan error, 1)
	go func() { exited <- guard.Wait() }()
	pings := time.NewTicker(pollInterval)
	defer pings.Stop()

	for done := ctx.Done(); ; {
		var passOn syscall.Signal
		select {
		case <-pings.C:
		case sig := <-c.Signals:
			passOn, _ = sig.(syscall.Signal)
		case <-done:
			done = nil
		case err := <-exited:
			return outcome(guard.ProcessState, err, lastReport(link))
		}
		send(link, update{Deadline: instantOf(c.Deadline()), Stop: ctx.Err() != nil, Signal: uint8(passOn)})
	}
}

func outcome(guard *os.ProcessState, waitErr error, last report) (int, error) {
	if guard == nil || !guard.Exited() {
		if last.Group > 1 {
			_ = syscall.Kill(-int(last.Group), syscall.SIGKILL) // it may be gone already
		}
		return 0, fmt.Errorf("the command was killed because its guard process ended: %w", waitErr)
	}
	if last.Overdue {
		return 0, ErrOverdue
	}
	return guard.ExitCode(), nil
}

func startGuard(c Command) (*exec.Cmd, *net.UnixConn, error) {
	self, err := executable()
	if err != nil {
		return nil, nil, err
	}
	// The guard inherits its end under the number that it has here. ExtraFiles would
	// put it at 3, in place of a descriptor that the user may have meant for the command.
	ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, nil, err
	}
	defer syscall.Close(ends[1])
	link, err := connFrom(ends[0])
	if err != nil {
		return nil, nil, err
	}
	send(link, limits{Deadline: instantOf(c.Deadline()), Grace: c.Grace, Margin: c.Margin, Silence: c.Silence})
	guard := &exec.Cmd{
		Path:  self,
		Args:  append([]string{os.Args[0], guardArg, strconv.Itoa(ends[1])}, c.Args...),
		Env:   append(os.Environ(), c.Env...),
		Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr,
		// A SIGKILL for this process's whole group must miss the guard.
		SysProcAttr: &syscall.SysProcAttr{Setpgid: true},
	}
	if err := guard.Start(); err != nil {
		return nil, nil, errors.Join(err, link.Close())
	}
	return guard, link, nil
}

// connFrom turns a socket's descriptor into a connection that no child inherits.
func connFrom(fd int) (*net.UnixConn, error) {
	file := os.NewFile(uintptr(fd), "guard socket")
	defer file.Close()
	conn, err := net.FileConn(file)
	if err != nil {
		return nil, err
	}
	link, ok := conn.(*net.UnixConn)
	if !ok {
		return nil, errors.Join(fmt.Errorf("descriptor %d is not a Unix socket", fd), conn.Close())
	}
	return link, nil
}
