//go:build linux

package fault

import (
	"context"
	"encoding/gob"
	"io"
	"log/slog"
	"os"
	"sync"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/test/internal/check"
	"github.com/tenure-cp/tenure/test/internal/workload"
)

// memberRole is a member in a process of its own. It writes what it records to stdout.
type memberRole struct {
	workload.Member
	Endpoints []string
}

func (r *memberRole) run() error {
	var mu sync.Mutex
	out := gob.NewEncoder(os.Stdout)
	recorder := &check.Recorder{Now: now, Tell: func(e check.Entry) {
		mu.Lock()
		defer mu.Unlock()
		if err := out.Encode(e); err != nil {
			panic(err) // a history with a gap would prove nothing
		}
	}}
	client, err := workload.Connect(agentclient.Config{Endpoints: r.Endpoints, Logger: slog.Default()}, recorder)
	if err != nil {
		return err
	}
	return r.Run(context.Background(), client, recorder)
}

// readEntries takes in what one member's process writes, until it ends.
func (c *cluster) readEntries(stdout io.Reader) {
	take, stop := c.run.Calls.Listen()
	defer stop()
	decoder := gob.NewDecoder(stdout)
	for {
		var e check.Entry
		if decoder.Decode(&e) != nil { // a killed process stops in mid-entry
			return
		}
		take(e)
	}
}
