// Package enginetest runs engines on an etcd in memory, in the virtual time of [testing/synctest].
//
// None of the elected replica's loops runs, so only calls and the timing of leases store anything. A sleep in such a test takes no real time.
package enginetest

import (
	"context"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tenure-cp/tenure/api"
	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/internal/engine"
	"github.com/tenure-cp/tenure/server/internal/rules"
	"github.com/tenure-cp/tenure/store"
	"github.com/tenure-cp/tenure/test/memetcd"
)

// TTL is that of every member that [Replica.Register] makes, and so also how long it gets to drain.
const TTL = time.Minute

// Replica is a running store and engine. Its methods fail the test on any error.
type Replica struct {
	Store  *store.Store
	Engine *engine.Engine
	Link   *Link
	// Stop ends the replica before the test does.
	Stop func()

	t *testing.T
}

// Run calls test in virtual time, with one replica on an empty etcd.
func Run(t *testing.T, test func(t *testing.T, r *Replica)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(t, Start(t, memetcd.New(memetcd.Config{}), engine.Config{})) })
}

// Start runs a replica until the test ends, which must be one in virtual time. It fills in cfg.Store.
func Start(t *testing.T, etcd *memetcd.Etcd, cfg engine.Config) *Replica {
	t.Helper()
	return StartOn(t, etcd, store.Config{}, cfg)
}

// StartOn is [Start] with settings for the store. It fills in storage.Backend.
func StartOn(t *testing.T, etcd *memetcd.Etcd, storage store.Config, cfg engine.Config) *Replica {
	t.Helper()
	r := &Replica{Link: &Link{Etcd: etcd}, t: t}
	storage.Backend = r.Link
	var err error
	r.Store, err = store.Open(t.Context(), storage)
	Must(t, err)
	cfg.Store = r.Store
	r.Engine = engine.New(cfg)

	var running sync.WaitGroup
	ctx, cancel := context.WithCancel(t.Context())
	r.Stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(r.Stop)
	for _, run := range []func(context.Context) error{r.Store.Run, r.Engine.Run} {
		running.Go(func() {
			if err := run(ctx); err != nil {
				t.Error(err)
			}
		})
	}
	Must(t, r.Store.WaitReady(t.Context()))
	synctest.Wait()
	return r
}

// Peer starts another replica on the same etcd.
func (r *Replica) Peer() *Replica { return Start(r.t, r.Link.Etcd, engine.Config{}) }

// Must ends the test if there is an error.
func Must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// WantReason fails the test unless err is a refusal for this reason.
func WantReason(t *testing.T, err error, want api.Reason) {
	t.Helper()
	if api.ReasonOf(err) != want {
		t.Errorf("got the error %v, want %s", err, want)
	}
}

// Object returns the Pod with this name.
func Object(name string) api.Object { return api.Object{Kind: "Pod", Name: name} }

// Snapshot returns all that has been stored.
func (r *Replica) Snapshot() *store.Snapshot {
	r.t.Helper()
	s, err := r.Store.Sync(r.t.Context())
	Must(r.t, err)
	return s
}

// Register adds a member to an agent.
func (r *Replica) Register(agent, name string, mode tenurev1.Agent_Mode) (uid string) {
	r.t.Helper()
	member, err := r.Engine.Register(r.t.Context(), &storev1.Member{Agent: agent, Name: name, TtlSeconds: int64(TTL.Seconds())}, mode)
	Must(r.t, err)
	return member.GetUid()
}

// Join adds a member to an ALL_ACTIVE agent, which it is named after.
func (r *Replica) Join(agent string) (uid string) {
	r.t.Helper()
	return r.Register(agent, agent, tenurev1.Agent_ALL_ACTIVE)
}

// AddAgent creates an agent that has no members.
func (r *Replica) AddAgent(name string) {
	r.t.Helper()
	_, err := r.Engine.ApplyAgent(r.t.Context(), &storev1.Agent{Name: name}, "", false)
	Must(r.t, err)
}

// Acquire grants a Pod to a member.
func (r *Replica) Acquire(uid, name string, terms rules.Terms) *tenurev1.Claim {
	r.t.Helper()
	claim, err := r.Engine.Acquire(r.t.Context(), uid, engine.Want{Object: Object(name), Terms: terms}, 0)
	Must(r.t, err)
	return claim
}

// Release ends a grant.
func (r *Replica) Release(claim *tenurev1.Claim) {
	r.t.Helper()
	hold := engine.Hold{Object: api.ObjectFromProto(claim.GetObject()), Token: claim.GetToken()}
	if released := r.Engine.Release(r.t.Context(), claim.GetMemberUid(), []engine.Hold{hold})[0]; !released.OK {
		r.t.Fatalf("%v was not released: %v", claim, released.Err)
	}
}

// Get returns a Pod's claim.
func (r *Replica) Get(name string) *tenurev1.Claim {
	r.t.Helper()
	claim, err := r.Engine.Get(r.t.Context(), Object(name))
	Must(r.t, err)
	return claim
}

// Report says that n Pods exist, named "0", "1" and so on.
func (r *Replica) Report(n int) {
	r.t.Helper()
	reports := make([]engine.ObjectReport, n)
	for i := range reports {
		reports[i].Object = Object(strconv.Itoa(i))
	}
	Must(r.t, r.Engine.Report(r.t.Context(), reports))
}

// PolicyEdit puts the policy "pods", which gives every Pod to an agent. The config may be nil.
func PolicyEdit(agent string, config []byte, activation tenurev1.Policy_Activation) []rules.PolicyEdit {
	return []rules.PolicyEdit{{Name: api.PolicyName{Name: "pods"}, Config: config, Settings: &storev1.Policy{
		Name: "pods", Agent: agent, Selectors: []*tenurev1.Selector{{Kind: "Pod"}}, ConfigId: rules.ConfigID(config), Activation: activation,
	}}}
}
