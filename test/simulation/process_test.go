//go:build simulation

package simulation

import (
	"context"
	"sync"
	"testing"
	"time"
)

// process is a server or a member that can be killed and started again.
type process struct {
	t    *testing.T
	name string
	// main runs until stop ends. By then alive has ended, and with it every connection, so
	// that nothing which it does on its way out can be seen.
	main func(alive, stop context.Context) error

	kill    func()
	running sync.WaitGroup // all of its runs
}

func (p *process) start() {
	alive, die := context.WithCancel(context.Background())
	stop, stopNow := context.WithCancel(context.Background())
	p.kill = func() {
		die()
		stopNow()
	}
	p.running.Go(func() {
		err := p.main(alive, stop)
		if alive.Err() == nil {
			p.t.Errorf("%s ended by itself: %v", p.name, err)
		}
	})
}

// launch starts a process that lasts at most until the end of the test.
func launch(t *testing.T, name string, main func(alive, stop context.Context) error) *process {
	p := &process{t: t, name: name, main: main}
	p.start()
	t.Cleanup(func() {
		p.kill()
		p.running.Wait()
	})
	return p
}

func (p *process) crash(d time.Duration) {
	p.kill()
	time.Sleep(d)
	p.start()
}
