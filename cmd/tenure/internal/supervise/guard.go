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
	// behind. It can be generous, since it is cut short if permission ends.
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
	if g.terms.Deadline.remaining() <= 0 {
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
		fmt.Fprintf(os.Stderr, "tenure: the command was stopped, because tenure was frozen for %s and could not keep its claim\n", g.terms.Silence)
		return 1
	}
	return g.family.code
}

type guard struct {
	link     *net.UnixConn
	terms    terms
	changed  chan os.Signal // a child has ended or stopped
	terminal terminal
	family   family
}

func newGuard(fdArg string) (*guard, error) {
	fd, err := strconv.Atoi(fdArg)
	if err := errors.Join(err, adoptOrphans()); err != nil {
		return nil, err
	}
	link, err := adopt(fd)
	if err != nil {
		return nil, err
	}
	given, err := receive[terms](link)
	if err != nil {
		return nil, err
	}
	g := &guard{link: link, terms: given, changed: make(chan os.Signal, 1), terminal: openTerminal()}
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
	g.family.leader = cmd.Process.Pid
	send(g.link, report{Group: int32(g.family.leader)})
	return nil
}

// watch returns once the command and its children are gone, and reports whether the parent froze.
func (g *guard) watch() (frozen bool) {
	orders, hungUp := make(chan order), make(chan error)
	go func() { hungUp <- g.listen(orders) }()
	poll := time.NewTicker(pollInterval)
	defer poll.Stop()
	deadline := time.NewTimer(g.terms.Deadline.remaining())
	defer deadline.Stop()

	for expired := deadline.C; ; {
		if stoppedBy := g.family.reap(); stoppedBy != 0 {
			g.terminal.noteStop(stoppedBy)
		}
		if g.family.gone() {
			return frozen
		}
		// A shell ends at the first SIGTERM, and the program that it started needs the whole grace.
		if g.family.leaderEnded && !g.family.asked() {
			g.family.endWithin(leftoverGrace)
		}
		g.terminal.resume(&g.family)

		select {
		case <-g.changed:
		case <-poll.C:
		case <-g.family.overdue:
			g.family.kill()
		case o := <-orders:
			deadline.Reset(o.Deadline.remaining())
			g.obey(o)
		case <-expired:
			expired = nil
			g.endSoon()
			send(g.link, report{Group: int32(g.family.leader), Overdue: !g.family.leaderEnded})
		case err := <-hungUp:
			frozen = errors.Is(err, os.ErrDeadlineExceeded)
			g.endSoon()
		}
	}
}

func (g *guard) obey(o order) {
	if sig := syscall.Signal(o.Signal); sig != 0 {
		g.family.signalGroup(sig)
		if !IsNotice(sig) {
			g.family.signalGroup(syscall.SIGCONT) // a stopped process would not act on it
		}
	}
	if o.Stop {
		g.family.endWithin(g.terms.Grace)
	}
}

func (g *guard) endSoon() { g.family.endWithin(min(g.terms.Grace, g.terms.Margin)) }

// listen delivers the parent's orders until it dies or falls silent.
func (g *guard) listen(orders chan<- order) error {
	for {
		if err := g.link.SetReadDeadline(time.Now().Add(g.terms.Silence)); err != nil {
			return err
		}
		o, err := receive[order](g.link)
		if err != nil {
			return err
		}
		orders <- o
	}
}
