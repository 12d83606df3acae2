// Package engine has one method for each call of the API, and for each piece of background work.
// It only puts together the packages below it, whose imports point one way:
//
//   - watch follows changes, for watches and waits
//   - keeper times members' leases
//   - decide runs a rule against the store, and commits what it changed
//   - present turns records into the API's messages
//   - read finds records in a snapshot
//
// Every answer is linearizable. Inputs must be valid already. The engine returns
// [*api.Error] for refusals, and the store's errors as they are.
package engine

import (
	"context"
	"log/slog"
	"sync"

	"github.com/tenure-cp/tenure/server/internal/engine/decide"
	"github.com/tenure-cp/tenure/server/internal/engine/keeper"
	"github.com/tenure-cp/tenure/server/internal/engine/read"
	"github.com/tenure-cp/tenure/server/internal/engine/watch"
	"github.com/tenure-cp/tenure/server/internal/rules"
	"github.com/tenure-cp/tenure/store"
)

// Config is what an engine works on.
type Config struct {
	Store    *store.Store
	Logger   *slog.Logger // nil logs nothing
	Quotas   Quotas
	Observer Observer
}

// Quotas limit what one agent can have.
type Quotas = rules.Quotas

// Engine serves calls. It keeps no state but its open watches and waits, when it
// last heard from each member, and the conflicts that it has yet to store.
type Engine struct {
	store     *store.Store
	log       *slog.Logger
	records   *read.Reader
	decider   *decide.Decider
	hub       *watch.Hub
	queues    *watch.Queues
	keeper    *keeper.Keeper
	observer  Observer
	conflicts conflictCounts
	following chan struct{} // has an item during a turn in FollowRoster
}

// New returns an engine. Leases, watches and waits work only while it runs.
func New(cfg Config) *Engine {
	if cfg.Logger == nil {
		cfg.Logger = slog.New(slog.DiscardHandler)
	}
	records := &read.Reader{}
	decider := &decide.Decider{Store: cfg.Store, Records: records, Quotas: cfg.Quotas, DrainTimedOut: cfg.Observer.DrainTimedOut}
	hub := watch.NewHub()
	return &Engine{
		store: cfg.Store, log: cfg.Logger, records: records, decider: decider, hub: hub, queues: watch.NewQueues(hub, records),
		keeper: keeper.New(decider, cfg.Logger), observer: cfg.Observer, following: make(chan struct{}, 1),
	}
}

// Run passes changes on to watches and waits until ctx ends, and then ends them.
// Meanwhile it times leases, sweeps the queues, and stores the conflicts that it counts.
func (e *Engine) Run(ctx context.Context) error {
	var keeping sync.WaitGroup
	defer keeping.Wait()
	keeping.Go(func() { e.keeper.Run(ctx) })
	keeping.Go(func() { e.sweepWaiters(ctx) })
	unsubscribe := e.store.Subscribe(e.hub.Update)
	e.storeConflicts(ctx)
	unsubscribe()
	e.hub.Stop()
	return nil
}
