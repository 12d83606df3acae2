package supervise

import (
	"os"
	"os/signal"
	"slices"
	"syscall"
)

// forwarded are the signals that ask a process to end or to act. Those that the system raises for
// a process's own doing, such as SIGPIPE and SIGXCPU, are not meant for the command.
var forwarded = []os.Signal{
	syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGABRT, syscall.SIGALRM, syscall.SIGTERM, syscall.SIGUSR1, syscall.SIGUSR2,
}

// informational are the signals that do not end a process which has no handler for them.
var informational = []os.Signal{syscall.SIGWINCH, syscall.SIGCONT}

// IsInformational reports whether sig only tells of a change, such as in the terminal's size, and so is no reason to stop.
func IsInformational(sig os.Signal) bool { return slices.Contains(informational, sig) }

// CatchSignals keeps signals from ending or suspending this process, until stop
// is called. It delivers those that are meant for a command, and drops Ctrl-Z.
func CatchSignals() (caught <-chan os.Signal, stop func()) {
	forCommand, dropped := make(chan os.Signal, 16), make(chan os.Signal, 1)
	for _, sig := range slices.Concat(forwarded, systemForwarded(), informational) {
		// Catching SIGHUP under nohup would keep the command from inheriting that it is ignored.
		if sig != syscall.SIGHUP || !signal.Ignored(sig) {
			signal.Notify(forCommand, sig)
		}
	}
	// SIGTTIN comes when a neighbour in a pipeline reads the terminal that the command has.
	signal.Notify(dropped, syscall.SIGTSTP, syscall.SIGTTIN)
	return forCommand, func() {
		signal.Stop(forCommand)
		signal.Stop(dropped)
	}
}

// SignalCode returns the exit code that shells give to a process which sig ended.
func SignalCode(sig os.Signal) int {
	number, _ := sig.(syscall.Signal)
	return 128 + int(number)
}
