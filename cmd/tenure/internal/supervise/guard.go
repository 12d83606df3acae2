package supervise

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"strconv"
	"syscall"
	"time"
)

const (
	guardArg = "__guard"
	// leftoverGrace is the time between SIGTERM and SIGKILL for what a command leaves
	// behind. It can be generous, since the command's deadline cuts it short.
	leftoverGrace = 2 * time.Second
	// pollInterval paces the checks for what no signal announces.
	pollInterval = 50 * time.Millisecond
)

// IsGuard reports whether [Run] started this process.
func IsGuard() bool { return len(os.Args) > 3 && os.Args[1] == guardArg }

// Guard does the guard's work and returns its exit code, which is the command's.
func Guard() int {
	// Linux sends the command its parent-death signal when the thread that started it ends.
	runtime.LockOSThread()
	// The parent passes signals on. One sent to every process must not arrive twice, or end the guard.
	_, stop := CatchSignals()
	defer stop()

	g, err := newGuard(os.Args[2])
	if err != nil {
		fmt.Fprintf(os.Stderr, "tenure: guard the command: %v\n", err)
		return 1
	}
	if g.limits.Deadline.remaining() <= 0 {
		send(g.link, report{Overdue: true})
		return 1
	}
	if err := g.start(os.Args[3:]); err != nil {
		fmt.Fprintf(os.Stderr, "tenure: %v\n", err)
		return err.Code
	}
	frozen := g.watch()
	g.terminal.giveBack()
	if frozen {
		fmt.Fprintf(os.Stderr, "tenure: the command was stopped, because tenure was frozen for %s and could not keep its claim\n", g.limits.Silence)
		return 1
	}
	return g.tree.code
}

// guard is the process between tenure, its parent, and the command.
type guard struct {
	link     *net.UnixConn
	limits   limits
	changed  chan os.Signal // a child has ended or stopped
	terminal terminal
	tree     processTree
}

func newGuard(fdArg string) (*guard, error) {
	fd, err := strconv.Atoi(fdArg)
	if err := errors.Join(err, adoptOrphans()); err != nil {
		return nil, err
	}
	link, err := connFrom(fd)
	if err != nil {
		return nil, err
	}
	given, err := receive[limits](link)
	if err != nil {
		return nil, err
	}
	g := &guard{link: link, limits: given, changed: make(chan os.Signal, 1), terminal: openTerminal()}
	signal.Notify(g.changed, syscall.SIGCHLD)
	return g, nil
}

func (g *guard) start(args []string) *StartError {
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.SysProcAttr = commandAttributes()
	g.terminal.lendAtStart(cmd.SysProcAttr)
	err := cmd.Start()
	// The guard moves the terminal from the background. Any sooner, and the command would inherit this.
	signal.Ignore(syscall.SIGTTOU)
	if err != nil {
		g.terminal.giveBack()
		return startError(args[0], err)
	}
	g.tree.leader = cmd.Process.Pid
	send(g.link, report{Group: int32(g.tree.leader)})
	return nil
}

// watch returns once the command and its children are gone, and reports whether the parent froze.
func (g *guard) watch() (frozen bool) {
	updates, disconnected := make(chan update), make(chan error)
	go func() { disconnected <- g.listen(updates) }()
	poll := time.NewTicker(pollInterval)
	defer poll.Stop()
	deadline := time.NewTimer(g.limits.Deadline.remaining())
	defer deadline.Stop()

	for expired := deadline.C; ; {
		if stoppedBy := g.tree.reap(); stoppedBy != 0 {
			g.terminal.noteStop(stoppedBy)
		}
		if g.tree.gone() {
			return frozen
		}
		// A shell ends at the first SIGTERM, and the program that it started needs the whole grace.
		if g.tree.leaderEnded && !g.tree.terminating() {
			g.tree.endWithin(leftoverGrace)
		}
		g.terminal.resume(&g.tree)

		select {
		case <-g.changed:
		case <-poll.C:
		case <-g.tree.overdue:
			g.tree.kill()
		case u := <-updates:
			deadline.Reset(u.Deadline.remaining())
			g.apply(u)
		case <-expired:
			expired = nil
			g.endWithinMargin()
			send(g.link, report{Group: int32(g.tree.leader), Overdue: !g.tree.leaderEnded})
		case err := <-disconnected:
			frozen = errors.Is(err, os.ErrDeadlineExceeded)
			g.endWithinMargin()
		}
	}
}

func (g *guard) apply(u update) {
	if sig := syscall.Signal(u.Signal); sig != 0 {
		g.tree.signalGroup(sig)
		if !IsInformational(sig) {
			g.tree.signalGroup(syscall.SIGCONT) // a stopped process would not act on it
		}
	}
	if u.Stop {
		g.tree.endWithin(g.limits.Grace)
	}
}

// endWithinMargin ends the command quickly, since the claim may soon pass to another member.
func (g *guard) endWithinMargin() { g.tree.endWithin(min(g.limits.Grace, g.limits.Margin)) }

// listen delivers the parent's updates until it dies or falls silent.
func (g *guard) listen(updates chan<- update) error {
	for {
		if err := g.link.SetReadDeadline(time.Now().Add(g.limits.Silence)); err != nil {
			return err
		}
		u, err := receive[update](g.link)
		if err != nil {
			return err
		}
		updates <- u
	}
}
