package controllers

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
)

// replica is a controller in a process of its own, so that its heap can be measured.
type replica struct {
	cmd     *exec.Cmd
	in      io.WriteCloser
	answers *json.Decoder
}

func startReplica(ctx context.Context, s setup) (*replica, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	argument, err := json.Marshal(s)
	if err != nil {
		return nil, err
	}
	r := &replica{cmd: exec.CommandContext(ctx, self, Command, string(argument))}
	r.cmd.Stderr = os.Stderr
	if r.in, err = r.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	out, err := r.cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	r.answers = json.NewDecoder(out)
	return r, r.cmd.Start()
}

func (r *replica) ask(q question) (answer counts, err error) {
	if err = json.NewEncoder(r.in).Encode(q); err == nil {
		err = r.answers.Decode(&answer)
	}
	if err != nil {
		return answer, fmt.Errorf("a controller has stopped: %w", err)
	}
	return answer, nil
}

func (r *replica) stop() {
	_ = r.cmd.Process.Kill() // It fails only if the process has ended.
	_ = r.cmd.Wait()
}
