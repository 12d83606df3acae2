package holds_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/tenure-cp/tenure/agentclient/internal/holds"
)

// Each seed runs callers, a server and a network that delays, reorders and loses at random. The package's
// promises are checked after every event. A failure prints a transcript, which can go into testdata.
func TestPromisesAreKeptInAnyOrder(t *testing.T) {
	happened := map[string]int{}
	for seed := range uint64(1000) {
		w := newWorld(t, seed, happened)
		for range 150 {
			w.step()
		}
		w.quieten()
		w.checkAgreement()
	}
	for _, kind := range notableEffects {
		if happened[kind] == 0 {
			t.Errorf("no run had the effect %q", kind)
		}
	}
}

// notableEffects must each occur in some run, or the runs prove too little.
var notableEffects = []string{"begin", "stale", "REVOKED", "PAUSED", "send transfer", "cancel", "renew", "await user", "await change", "stalled", "resumed"}

var objects = []string{"web", "db"}

type world struct {
	*testing.T
	*driver
	seed     uint64
	random   *rand.Rand
	server   server
	history  []string
	happened map[string]int

	inFlight  []func()          // requests and replies, any of which may arrive next
	callers   map[string]caller // the calls that have not returned
	pastNews  []string          // records and fetches that have arrived already
	second    int
	watchOpen bool
	term      int // counts the machines that have taken over

	live        map[string]*holds.Hold // by grant
	working     map[string]string      // the grant under which a Do call runs, by object
	given       map[string]bool        // grants whose release was sent, and not refused
	acquired    map[string]bool        // grants that an earlier machine's Acquire returned
	endedAway   map[string]bool        // grants whose drain timed out while no machine ran
	returned    map[string]bool        // those that this one's has
	unaskedSent map[string]bool        // objects of which a reply has carried an unasked grant
}

// caller is where a call stands.
type caller struct {
	holds.Next
	woken bool
}

func newWorld(t *testing.T, seed uint64, happened map[string]int) *world {
	t.Helper()
	w := &world{
		T: t, driver: newDriver(), seed: seed, random: rand.New(rand.NewPCG(seed, 0)), happened: happened,
		server:  server{revision: 1, claims: map[string]claim{}, activity: "ACTIVE", activeToken: 1},
		callers: map[string]caller{}, live: map[string]*holds.Hold{}, working: map[string]string{},
		given: map[string]bool{}, unaskedSent: map[string]bool{}, acquired: map[string]bool{}, endedAway: map[string]bool{}, returned: map[string]bool{},
	}
	w.openWatch()
	return w
}

func (w *world) require(ok bool, format string, args ...any) {
	if !ok {
		w.Helper()
		w.Fatalf("seed %d: %s\n%s", w.seed, fmt.Sprintf(format, args...), strings.Join(w.history, "\n"))
	}
}

func (w *world) oneIn(n int) bool { return w.random.IntN(n) == 0 }

func (w *world) pick(items ...string) string { return items[w.random.IntN(len(items))] }

// withAny calls use with one of the keys, if there are any.
func withAny[V any](w *world, items map[string]V, use func(key string)) {
	if len(items) > 0 {
		use(w.pick(slices.Sorted(maps.Keys(items))...))
	}
}

func (w *world) later(arrive func()) { w.inFlight = append(w.inFlight, arrive) }

// laterInTerm is for a reply, which is lost if another machine has taken over from the one that asked.
func (w *world) laterInTerm(term int, arrive func()) {
	w.later(func() {
		if w.term == term {
			arrive()
		}
	})
}

func (w *world) step() {
	name := w.pick(objects...)
	actions := []func(){
		w.deliverAny, w.deliverAny, w.deliverAny, w.deliverAny, w.deliverAny, w.deliverAny,
		w.deliverWatch, w.deliverWatch, w.deliverWatch,
		w.startCall, w.startCall,
		func() { withAny(w, w.callers, w.wakeCall) },
		func() { withAny(w, w.live, w.giveUp) },
		func() { withAny(w, w.holds, w.giveUp) },
		func() { withAny(w, w.live, w.startWork) },
		func() { withAny(w, w.working, w.finishWork) },
		func() { w.server.acquire(name, "ASSIGNED") },
		func() { w.rareStep(name) },
		func() { w.rareStep(name) },
	}
	actions[w.random.IntN(len(actions))]()
}

func (w *world) rareStep(name string) {
	actions := []func(){
		func() { withAny(w, w.callers, w.abandonCall) },
		func() { w.server.drain(name) },
		func() { w.server.drain(name) },
		func() { w.timeOutDrain(name) },
		func() { w.endUnannounced(name) },
		w.heartbeat, w.fetchDrains, w.changeActivity, w.repeatNews, w.openWatch, w.missDeadline,
		func() { withAny(w, w.oldHolds, func(held string) { w.do("release-old %s", held) }) },
	}
	actions[w.random.IntN(len(actions))]()
}

// do applies a command, checks its effects, and carries them out.
func (w *world) do(format string, args ...any) holds.Effects {
	command := fmt.Sprintf(format, args...)
	effects := w.run(command)
	described := w.describe(command, effects)
	w.history = append(w.history, fmt.Sprintf("%-40s -> %s", command, described))
	for _, kind := range notableEffects {
		if strings.Contains(described, kind) {
			w.happened[kind]++
		}
	}
	w.check(effects)

	term := w.term
	for _, release := range slices.SortedFunc(slices.Values(effects.Releases), compareReleases) {
		w.later(func() { w.serveRelease(term, release) })
	}
	for _, name := range each(effects.Cancellations, func(key holds.Key) string { return key.Object().Name }) {
		w.later(func() { w.serveCancellation(term, name) })
	}
	for id, c := range w.callers {
		c.woken = c.woken || slices.Contains(effects.Wake, c.Key)
		w.callers[id] = c
	}
	if effects.RestartWatch {
		w.watchOpen = false
		w.later(w.openWatch)
	}
	return effects
}

func compareReleases(a, b *holds.Release) int {
	return strings.Compare(releaseGrant(a), releaseGrant(b))
}

func (w *world) check(effects holds.Effects) {
	for _, h := range effects.Begun {
		w.require(!w.given[holdGrant(h)], "%s is handed out after its release was sent", holdGrant(h))
		w.require(!w.acquired[holdGrant(h)], "%s is resumed, though an Acquire returned it", holdGrant(h))
		w.live[holdGrant(h)] = h
	}
	for _, ending := range effects.Ended {
		h := ending.Hold
		w.require(w.live[holdGrant(h)] == h, "%s ends twice", holdGrant(h))
		w.require(!ending.Stale || w.server.claims[h.Object().Name].token != h.Token(), "stale news ends %s", holdGrant(h))
		delete(w.live, holdGrant(h))
	}
	for _, release := range effects.Releases {
		released := releaseGrant(release)
		w.require(w.live[released] == nil, "%s is released before its context ends", released)
		w.require(w.working[release.Object().Name] != released, "%s is released under a running call", released)
		w.given[released] = true
	}
	if effects.Resumed {
		for held := range w.live {
			w.require(!w.endedAway[held], "%s is resumed, though it ended while the member was away", held)
		}
	}
	for held, h := range w.live {
		w.require(w.machine.Hold(holds.KeyOf(h.Object())) == h, "%s is lost without an end", held)
	}
	if w.machine.PauseToConfirm() != 0 {
		w.require(len(w.live) == 0 && len(w.working) == 0, "a pause may be confirmed while work goes on")
	}
}

func (w *world) deliverAny() {
	if len(w.inFlight) > 0 {
		i := w.random.IntN(len(w.inFlight))
		arrive := w.inFlight[i]
		w.inFlight = slices.Delete(w.inFlight, i, i+1)
		arrive()
	}
}

func (w *world) openWatch() {
	w.server.openWatch(w.machine.WatchesAll())
	w.watchOpen = true
	w.do("open")
}

func (w *world) deliverWatch() {
	if queue := w.server.watchQueue; len(queue) > 0 {
		w.server.watchQueue = queue[1:]
		w.do("%s", queue[0])
	}
}

// quieten lets everything arrive and every caller finish, with the member active.
func (w *world) quieten() {
	for range 1000 {
		switch {
		case len(w.server.watchQueue) > 0:
			w.deliverWatch()
		case len(w.working) > 0:
			withAny(w, w.working, w.finishWork)
		case w.releaseDrained():
		case len(w.inFlight) > 0:
			w.deliverAny()
		case w.server.activity != "ACTIVE":
			w.changeActivity()
		case len(w.callers) > 0:
			withAny(w, w.callers, w.wakeCall)
		default:
			// A watch that has nothing to send still tells how far it has got.
			w.do("synced %d", w.server.revision)
			if len(w.inFlight) == 0 {
				return
			}
		}
	}
	w.require(false, "the member never comes to rest; these calls wait: %v", w.callers)
}

// releaseDrained has a user release one hold that has ended, and reports whether there was one.
func (w *world) releaseDrained() bool {
	for _, unreleased := range each(w.machine.Unreleased(), holdGrant) {
		if w.live[unreleased] == nil {
			w.do("release %s", unreleased)
			return true
		}
	}
	return false
}

// checkAgreement requires that every grant is held or has been released, and that nothing else is remembered.
func (w *world) checkAgreement() {
	for _, name := range objects {
		stored := w.server.claims[name]
		var token int64
		if h := w.machine.Hold(holds.KeyOf(object(name))); h != nil {
			token = h.Token()
		}
		// A member that watches only its drains need not know of what it was handed.
		mayBeUnknown := token == 0 && stored.reason == "ASSIGNED" && stored.drained == 0 && !w.machine.WatchesAll()
		w.require(token == stored.token || mayBeUnknown, "the member has token %d of %s, and the server %d", token, name, stored.token)
		// If a watch restarts and misses an unasked grant that a reply brought, its slot stays until the object's next hold.
		w.require(token != 0 || w.unaskedSent[name] || !slices.Contains(w.known(), name), "%s is remembered for nothing", name)
	}
}
