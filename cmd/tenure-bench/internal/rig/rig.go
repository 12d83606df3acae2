// Package rig starts the processes that a benchmark measures, and drives load at them.
package rig

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/store/embedded"
)

// EtcdCommand is the subcommand with which the benchmark runs itself as an etcd.
const EtcdCommand = "etcd"

// ServeEtcd runs an etcd with fsync on, prints its address, and stops when standard input ends.
func ServeEtcd(ctx context.Context, dir string) error {
	etcd, err := embedded.Start(ctx, embedded.Config{Dir: dir, Listen: "127.0.0.1:0"})
	if err != nil {
		return err
	}
	defer etcd.Close()
	fmt.Println(etcd.Endpoint())
	_, err = io.Copy(io.Discard, os.Stdin)
	return err
}

// Etcd is an etcd in a process of its own.
type Etcd struct {
	*clientv3.Client
	Addr string
	cmd  *exec.Cmd
	dir  string
}

// StartEtcd starts an empty etcd. Every contender gets one with these same settings.
func StartEtcd(ctx context.Context) (_ *Etcd, err error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	e := &Etcd{}
	if e.dir, err = os.MkdirTemp("", "tenure-bench"); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			e.Stop()
		}
	}()
	e.cmd = exec.CommandContext(ctx, self, EtcdCommand, e.dir)
	e.cmd.Stderr = os.Stderr
	if _, err := e.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	out, err := e.cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := e.cmd.Start(); err != nil {
		return nil, err
	}
	if _, err := fmt.Fscanln(out, &e.Addr); err != nil {
		return nil, fmt.Errorf("start etcd: %w", err)
	}
	e.Client, err = clientv3.New(clientv3.Config{Endpoints: []string{e.Addr}, Logger: zap.NewNop(), MaxCallRecvMsgSize: math.MaxInt32})
	return e, err
}

// Count returns how many keys start with prefix.
func (e *Etcd) Count(ctx context.Context, prefix string) (int64, error) {
	resp, err := e.Get(ctx, prefix, clientv3.WithPrefix(), clientv3.WithCountOnly())
	if err != nil {
		return 0, err
	}
	return resp.Count, nil
}

// ProcessorTime returns how much of it etcd has used. It needs Linux.
func (e *Etcd) ProcessorTime() (time.Duration, error) { return ProcessorTime(e.cmd.Process.Pid) }

// Stop ends the process, and removes its data.
func (e *Etcd) Stop() {
	if e.Client != nil {
		e.Close()
	}
	kill(e.cmd)
	_ = os.RemoveAll(e.dir) // It is in the temporary folder.
}

func kill(cmd *exec.Cmd) {
	if cmd != nil && cmd.Process != nil {
		_ = cmd.Process.Kill() // It fails only if the process has ended.
		_ = cmd.Wait()
	}
}

// ObjectsPrefix is where in etcd a [Tenure] keeps its objects.
const ObjectsPrefix = "/tenure/o/"

// Tenure is a server in a process of its own.
type Tenure struct {
	Conn    *grpc.ClientConn
	Addr    string
	Startup time.Duration // from the start of the process until it was ready
	cmd     *exec.Cmd
	dir     string // of the embedded store, if it uses that
}

// FindTenure checks that there is a tenure on the PATH.
func FindTenure() error {
	if _, err := exec.LookPath("tenure"); err != nil {
		return fmt.Errorf("%w; \"make bench\" builds it and puts it on the PATH", err)
	}
	return nil
}

// StartTenure starts the tenure on the PATH, with its default settings, on an etcd. With none, it uses its embedded store.
func StartTenure(ctx context.Context, etcd *Etcd) (t *Tenure, err error) {
	t = &Tenure{cmd: exec.CommandContext(ctx, "tenure", "serve", "--grpc-listen", "127.0.0.1:0", "--http-listen", "127.0.0.1:0", "--log-format", "json")}
	log, err := t.cmd.StderrPipe()
	if err != nil {
		return nil, err
	}
	if etcd != nil {
		t.cmd.Args = append(t.cmd.Args, "--etcd-endpoints", etcd.Addr)
	} else {
		if t.dir, err = os.MkdirTemp("", "tenure-bench"); err != nil {
			return nil, err
		}
		t.cmd.Args = append(t.cmd.Args, "--data-dir", t.dir)
	}
	began := time.Now()
	if err := t.cmd.Start(); err != nil {
		return nil, fmt.Errorf("start tenure: %w", err)
	}
	var last string
	lines := bufio.NewScanner(log)
	for ; t.Addr == "" && lines.Scan(); last = lines.Text() {
		var line struct{ Msg, GRPC string }
		if json.Unmarshal(lines.Bytes(), &line) == nil && line.Msg == "serving" {
			t.Addr, t.Startup = line.GRPC, time.Since(began)
		}
	}
	if t.Addr == "" {
		t.Stop()
		return nil, fmt.Errorf("tenure did not start: %s", last)
	}
	go func() { // until the process ends
		for lines.Scan() {
			if !strings.Contains(lines.Text(), `"level":"INFO"`) {
				fmt.Fprintln(os.Stderr, lines.Text())
			}
		}
	}()
	if t.Conn, err = t.Dial(); err != nil {
		t.Stop()
		return nil, err
	}
	return t, nil
}

// Dial returns another connection to the server.
func (t *Tenure) Dial() (*grpc.ClientConn, error) {
	return grpc.NewClient(t.Addr, grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(api.MaxResponseBytes)))
}

// PeakResident returns the most bytes of memory that the server has had resident. It needs Linux.
func (t *Tenure) PeakResident() (int64, error) { return PeakResident(t.cmd.Process.Pid) }

// ProcessorTime returns how much of it the server has used. It needs Linux.
func (t *Tenure) ProcessorTime() (time.Duration, error) { return ProcessorTime(t.cmd.Process.Pid) }

// Held returns how many claims the server has stored as held.
func (t *Tenure) Held(ctx context.Context) (int64, error) {
	reply, err := tenurev1.NewStoreServiceClient(t.Conn).GetStatus(ctx, &tenurev1.GetStatusRequest{})
	return reply.GetStatus().GetClaims().GetHeld(), err
}

// Stop ends the process, and removes any embedded store.
func (t *Tenure) Stop() {
	if t.Conn != nil {
		t.Conn.Close()
	}
	kill(t.cmd)
	_ = os.RemoveAll(t.dir) // It is in the temporary folder.
}
