// Package demo shows what Tenure is for, with real members of a throwaway server.
// Whatever it tells of has happened: names, tokens and times come from the calls.
package demo

import (
	"context"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/server"
)

// Config says where and how fast to play.
type Config struct {
	GRPCListen, HTTPListen string
	Pace                   time.Duration // the time to read each line
	Exit                   bool          // return when the story ends, and not only with the context
	Out                    io.Writer
}

// Run plays the demo, and leaves nothing behind. Ending ctx is no error.
func Run(ctx context.Context, cfg Config) error {
	ctx, quit := context.WithCancel(ctx)
	defer quit()
	dir, err := os.MkdirTemp("", "tenure-demo-")
	if err != nil {
		return fmt.Errorf("make a data directory: %w", err)
	}
	defer os.RemoveAll(dir)
	srv, err := server.New(server.Config{GRPCListen: cfg.GRPCListen, HTTPListen: cfg.HTTPListen, DataDir: dir})
	if err != nil { // Its advice is about flags that only serve has.
		return fmt.Errorf("cannot listen on %q and %q; the demo needs two loopback addresses, such as 127.0.0.1:8080", cfg.GRPCListen, cfg.HTTPListen)
	}
	// The server outlives the members, so that they can leave.
	serving, stop := context.WithCancel(context.WithoutCancel(ctx))
	var running sync.WaitGroup
	running.Go(func() { _ = srv.Run(serving) }) // WaitReady returns its error too.
	defer running.Wait()
	defer stop()
	if err = srv.WaitReady(ctx); err == nil {
		err = play(ctx, cfg, srv, quit)
	}
	if ctx.Err() != nil {
		return nil
	}
	return err
}

func play(ctx context.Context, cfg Config, srv *server.Server, quit func()) error {
	operator, err := agentclient.New(agentclient.Config{Endpoints: []string{srv.GRPCAddr()}})
	if err != nil {
		return err
	}
	defer operator.Close()
	w := &world{narrator: narrator{out: cfg.Out, pace: cfg.Pace, began: time.Now(), quit: quit}, addr: srv.GRPCAddr(), operator: operator}
	defer w.stopMembers()

	w.print("Tenure is running, with its data in a temporary folder.\nDashboard: http://%s/\n", srv.HTTPAddr())
	for _, show := range []func(context.Context) error{w.showOneOwner, w.showSharding} {
		if err := show(ctx); err != nil {
			return err
		}
	}
	w.print("\nThat is all: one owner at a time, a token to prove it, and a successor when the owner dies.\n")
	if cfg.Exit {
		return nil
	}
	w.print(`
Look around, at http://%s/ or from another terminal:
  export TENURE_ENDPOINTS=%s
  tenure status
  tenure claim describe %s/%s -n %s

Ctrl-C stops the demo and removes its data.
`, srv.HTTPAddr(), srv.GRPCAddr(), contested.Kind, contested.Name, contested.Namespace)
	<-ctx.Done()
	return nil
}
