//go:build linux

package fault

import (
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
)

// process is a program that can be killed and started again. One goroutine at a time may use it.
type process struct {
	t      *testing.T
	log    string // the file that takes its stderr
	args   []string
	env    []string
	listen func(io.Reader) // reads its stdout, if set

	cmd    *exec.Cmd
	killed atomic.Bool
	done   chan struct{}
}

func (r role) environment() []string {
	encoded, _ := json.Marshal(r) // plain fields always encode
	return []string{roleVariable + "=" + string(encoded)}
}

func (p *process) start() error {
	log, err := os.OpenFile(p.log, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	cmd := exec.CommandContext(p.t.Context(), p.args[0], p.args[1:]...)
	cmd.Env, cmd.Stderr = p.env, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	p.cmd, p.done = cmd, make(chan struct{})
	p.killed.Store(false)
	go func() {
		defer close(p.done)
		if p.listen != nil {
			p.listen(stdout)
		}
		_, _ = io.Copy(io.Discard, stdout)
		if err := cmd.Wait(); !p.killed.Load() && p.t.Context().Err() == nil {
			text, readErr := os.ReadFile(p.log)
			p.t.Errorf("%s ended by itself: %v\n%s", filepath.Base(p.log), errors.Join(err, readErr), text[max(0, len(text)-4000):])
		}
	}()
	return nil
}

func (p *process) kill() { p.stop(syscall.SIGKILL) }

// stop returns once the process has ended, and all that it wrote has been read.
func (p *process) stop(signal syscall.Signal) {
	p.killed.Store(true)
	_ = p.cmd.Process.Signal(signal) // it may have ended already
	<-p.done
}

func (p *process) crash(d time.Duration) error {
	p.kill()
	time.Sleep(d)
	return p.start()
}

func (p *process) freeze(d time.Duration) error {
	if err := p.cmd.Process.Signal(syscall.SIGSTOP); err != nil {
		return err
	}
	time.Sleep(d)
	return p.cmd.Process.Signal(syscall.SIGCONT)
}
