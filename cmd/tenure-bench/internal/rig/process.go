package rig

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"
)

// Process is a program that can be killed, frozen and started again. One goroutine at a time may use it.
type Process struct {
	Args []string
	Log  io.Writer
	// OnCrash is told if the program ends without being asked to.
	OnCrash func(error)

	cmd    *exec.Cmd
	asked  atomic.Bool
	exited chan struct{}
	spent  time.Duration // processor time of the runs that have ended
}

// Start runs the program until it is stopped or ctx ends. Its standard input stays open for as long as this process lives.
func (p *Process) Start(ctx context.Context) error {
	cmd := exec.CommandContext(ctx, p.Args[0], p.Args[1:]...)
	cmd.Stdout, cmd.Stderr = p.Log, p.Log
	if _, err := cmd.StdinPipe(); err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	p.cmd, p.exited = cmd, make(chan struct{})
	p.asked.Store(false)
	go func() {
		defer close(p.exited)
		_ = cmd.Wait() // ProcessState has the outcome.
		if !p.asked.Load() && ctx.Err() == nil {
			p.OnCrash(fmt.Errorf("ended by itself (%s)", cmd.ProcessState))
		}
	}()
	return nil
}

// Stop sends a signal that ends the program, and waits until it has ended. It does nothing to a stopped one.
func (p *Process) Stop(signal syscall.Signal) {
	if p.cmd == nil {
		return
	}
	p.asked.Store(true)
	_ = p.cmd.Process.Signal(signal) // It fails only if the process has ended.
	<-p.exited
	p.spent += p.cmd.ProcessState.UserTime() + p.cmd.ProcessState.SystemTime()
	p.cmd = nil
}

// Signal sends a signal to the running program.
func (p *Process) Signal(signal syscall.Signal) error { return p.cmd.Process.Signal(signal) }

// ProcessorTime returns how much all runs of the program have used. It needs Linux.
func (p *Process) ProcessorTime() (time.Duration, error) {
	if p.cmd == nil {
		return p.spent, nil
	}
	running, err := ProcessorTime(p.cmd.Process.Pid)
	return p.spent + running, err
}

// PeakResident returns the most bytes of memory that the running program has had resident. It needs Linux.
func (p *Process) PeakResident() (int64, error) { return PeakResident(p.cmd.Process.Pid) }

// ProcessorTime returns how much a process has used, in user and in kernel mode. It needs Linux.
func ProcessorTime(pid int) (time.Duration, error) {
	const tick = 10 * time.Millisecond // USER_HZ
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return 0, fmt.Errorf("measure processor time: %w", err)
	}
	// The program's name may hold spaces. The two times are the 12th and 13th fields after it.
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	var user, kernel int64
	_, err = fmt.Sscan(fields[11]+" "+fields[12], &user, &kernel)
	return time.Duration(user+kernel) * tick, err
}

// PeakResident returns the most bytes of memory that a process has had resident. It needs Linux.
func PeakResident(pid int) (int64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return 0, fmt.Errorf("measure memory: %w", err)
	}
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	kib, _, _ := strings.Cut(strings.TrimSpace(rest), " ")
	n, err := strconv.ParseInt(kib, 10, 64)
	return n << 10, err
}
