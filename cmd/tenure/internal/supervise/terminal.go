package supervise

import (
	"os"
	"syscall"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// terminal lends the controlling terminal to the command, since only the
// foreground process group may read it. The zero value stands for no terminal.
type terminal struct {
	tty       *os.File
	owner     int // the parent's process group, which the shell takes for the job
	lent      bool
	stoppedBy syscall.Signal // what the command is stopped by, if it is
}

func openTerminal() terminal {
	owner, err := syscall.Getpgid(os.Getppid())
	if err != nil {
		return terminal{}
	}
	tty, err := os.OpenFile("/dev/tty", os.O_RDWR, 0)
	if err != nil {
		return terminal{}
	}
	return terminal{tty: tty, owner: owner}
}

// lendAtStart starts an interactive command in the foreground. In a pipeline a
// neighbour such as a pager may need the terminal, so there the command has to ask.
func (t *terminal) lendAtStart(attributes *syscall.SysProcAttr) {
	if t.foreground() == t.owner && term.IsTerminal(syscall.Stdin) && term.IsTerminal(syscall.Stdout) {
		attributes.Foreground = true
		attributes.Ctty = int(t.tty.Fd())
		t.lent = true
	}
}

func (t *terminal) noteStop(by syscall.Signal) { t.stoppedBy = by }

// resume continues a command that the terminal stopped, as soon as it can go on.
func (t *terminal) resume(tree *processTree) {
	switch t.stoppedBy {
	case syscall.SIGTSTP:
		// A suspended command would keep its claim and the terminal, and do nothing with either.
	case syscall.SIGTTIN, syscall.SIGTTOU:
		if t.foreground() != t.owner || t.setForeground(tree.leader) != nil {
			return // the job is in the background, until the user says fg
		}
		t.lent = true
	default:
		return
	}
	t.stoppedBy = 0
	tree.signalGroup(syscall.SIGCONT)
}

// giveBack returns the terminal, unless a live group such as the shell's has taken it meanwhile.
func (t *terminal) giveBack() {
	if !t.lent {
		return
	}
	if group := t.foreground(); group <= 0 || syscall.Kill(-group, 0) != nil {
		_ = t.setForeground(t.owner) // the owner may have been killed, and the shell then takes over
	}
}

// foreground returns the terminal's foreground process group, or -1.
func (t *terminal) foreground() int {
	if t.tty == nil {
		return -1
	}
	group, err := unix.IoctlGetInt(int(t.tty.Fd()), unix.TIOCGPGRP)
	if err != nil {
		return -1
	}
	return group
}

func (t *terminal) setForeground(group int) error {
	return unix.IoctlSetPointerInt(int(t.tty.Fd()), unix.TIOCSPGRP, group)
}
