package watch_test

import (
	"fmt"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tenure-cp/tenure/api"
	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/internal/engine/enginetest"
	"github.com/tenure-cp/tenure/server/internal/engine/read"
	"github.com/tenure-cp/tenure/server/internal/engine/watch"
	"github.com/tenure-cp/tenure/server/internal/rules"
	"github.com/tenure-cp/tenure/store"
)

var must = enginetest.Must

// watcher is a running watch of claims.
type watcher struct {
	mu sync.Mutex
	seen
}

// seen is what a watch has sent.
type seen struct {
	events   []string // each as "TYPE name STATE"
	messages int
	at       *watch.Position
	err      error
}

func (w *watcher) update(change func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change()
}

// take waits until the watch has sent what it has, and returns that. The next call returns only later events.
func (w *watcher) take() (taken seen) {
	synctest.Wait()
	w.update(func() {
		taken = w.seen
		w.events, w.messages = nil, 0
	})
	return taken
}

// startWatch returns once the watch has sent what it has. The watch calls beforeSend, unless that is nil, for each message.
func startWatch(t *testing.T, r *enginetest.Replica, request watch.ClaimsRequest, beforeSend func()) *watcher {
	w := &watcher{}
	go func() {
		err := r.Engine.WatchClaims(t.Context(), request, func(message *tenurev1.WatchClaimsResponse, at *watch.Position) error {
			if beforeSend != nil {
				beforeSend()
			}
			w.mu.Lock()
			defer w.mu.Unlock()
			if e := message.GetMember(); e != nil {
				w.events = append(w.events, fmt.Sprint(e.GetType(), " member ", e.GetMember().GetActivity()))
			}
			for _, e := range message.GetEvents() {
				w.events = append(w.events, fmt.Sprint(e.GetType(), " ", e.GetClaim().GetObject().GetName(), " ", e.GetClaim().GetState()))
			}
			w.messages++
			w.at = at
			return nil
		})
		w.update(func() { w.err = err })
	}()
	synctest.Wait()
	return w
}

// expect checks the events that have come since it was last called.
func (w *watcher) expect(t *testing.T, want ...string) {
	t.Helper()
	if got := w.take(); !slices.Equal(got.events, want) || got.err != nil {
		t.Errorf("got %q and %v, want %q", got.events, got.err, want)
	}
}

func TestAWatchSendsASnapshotAndThenWhatEntersOrLeavesItsFilter(t *testing.T) {
	enginetest.Run(t, func(t *testing.T, r *enginetest.Replica) {
		peer, a, b := r.Peer(), r.Join("a"), r.Join("b")
		claim := r.Acquire(a, "web", rules.Terms{})
		w := startWatch(t, r, watch.ClaimsRequest{Filter: read.Filter{Agent: "a"}}, nil)
		w.expect(t, "CHANGED web HELD")

		peer.Acquire(b, "foreign", rules.Terms{})
		peer.Acquire(a, "db", rules.Terms{})
		_, err := peer.Engine.Revoke(t.Context(), "operator", enginetest.Object("web"), "")
		must(t, err)
		peer.Release(claim)
		w.expect(t, "CHANGED db HELD", "CHANGED web DRAINING", "REMOVED web FREE")
	})
}

func TestAnIdleWatchSendsAMessageEveryFiveSeconds(t *testing.T) {
	enginetest.Run(t, func(t *testing.T, r *enginetest.Replica) {
		w := startWatch(t, r, watch.ClaimsRequest{}, nil)
		w.expect(t)
		for range 5 {
			time.Sleep(5 * time.Second)
			if w.take().messages == 0 {
				t.Fatal("the watch was silent for five seconds")
			}
		}
	})
}

func TestAQuietWatchSendsAMessageEveryThirtySecondsOrWhenItsCursorGrowsOld(t *testing.T) {
	enginetest.Run(t, func(t *testing.T, r *enginetest.Replica) {
		w := startWatch(t, r, watch.ClaimsRequest{Filter: read.Filter{Agent: "a"}, Quiet: true}, nil)
		w.expect(t)
		time.Sleep(time.Minute)
		if got := w.take().messages; got != 2 {
			t.Fatalf("got %d messages in a minute, want 2", got)
		}
		r.Report(1000)
		time.Sleep(10 * time.Second)
		if got, want := w.take(), r.Snapshot().Revision; got.messages != 1 || got.at.Revision != want {
			t.Fatalf("got %d messages up to revision %d after many changes, want one up to %d", got.messages, got.at.Revision, want)
		}
	})
}

func TestAWatchOfAMembersClaimsCanShowTheMemberToo(t *testing.T) {
	enginetest.Run(t, func(t *testing.T, r *enginetest.Replica) {
		uid := r.Join("a")
		request := watch.ClaimsRequest{Filter: read.Filter{HolderUID: uid}, Quiet: true, WithMember: true}
		w := startWatch(t, r, request, nil)
		w.expect(t, "CHANGED member ACTIVE")
		r.Acquire(uid, "web", rules.Terms{})
		w.expect(t, "CHANGED web HELD")
		_, err := r.Engine.SetFreeze(t.Context(), "a", &storev1.Freeze{EndTime: time.Now().Add(time.Hour).UnixMilli()})
		must(t, err)
		w.expect(t, "CHANGED member PAUSING")

		request.From = w.take().at
		startWatch(t, r, request, nil).expect(t, "CHANGED member PAUSING")
		must(t, r.Engine.Deregister(t.Context(), uid))
		w.expect(t, "REMOVED member ACTIVITY_UNSPECIFIED")
	})
}

func TestAWatchResumesOnAnotherReplicaUntilHistoryIsCompacted(t *testing.T) {
	enginetest.Run(t, func(t *testing.T, r *enginetest.Replica) {
		uid := r.Join("a")
		r.Acquire(uid, "seen", rules.Terms{})
		resume := watch.ClaimsRequest{From: startWatch(t, r, watch.ClaimsRequest{}, nil).take().at}
		r.Release(r.Acquire(uid, "missed", rules.Terms{}))
		startWatch(t, r.Peer(), resume, nil).expect(t, "CHANGED missed HELD", "REMOVED missed FREE")

		must(t, r.Store.Compact(t.Context(), r.Snapshot().Revision))
		enginetest.WantReason(t, startWatch(t, r.Peer(), resume, nil).take().err, api.ReasonCursorExpired)

		foreign := watch.Position{Epoch: resume.From.Epoch + 1, Revision: r.Snapshot().Revision}
		enginetest.WantReason(t, startWatch(t, r, watch.ClaimsRequest{From: &foreign}, nil).take().err, api.ReasonCursorExpired)
	})
}

func TestAReaderThatStopsIsCutOffAndSlowsNoWriter(t *testing.T) {
	enginetest.Run(t, func(t *testing.T, r *enginetest.Replica) {
		uid, resumed := r.Join("a"), make(chan struct{})
		w := startWatch(t, r, watch.ClaimsRequest{}, func() { <-resumed })
		start := time.Now()
		for i := range 300 {
			r.Acquire(uid, strconv.Itoa(i), rules.Terms{Config: make([]byte, 60<<10)})
		}
		if took := time.Since(start); took != 0 {
			t.Errorf("the writer waited for %s", took)
		}
		close(resumed)
		enginetest.WantReason(t, w.take().err, api.ReasonWatchTooSlow)
	})
}

func TestAWatchOfMembersShowsThemJoinDieAndLeave(t *testing.T) {
	enginetest.Run(t, func(t *testing.T, r *enginetest.Replica) {
		r.Register("a", "first", 0)
		w := &watcher{}
		go func() {
			err := r.Engine.WatchMembers(t.Context(), watch.MemberFilter{Agent: "a"}, func(message *tenurev1.WatchMembersResponse) error {
				w.mu.Lock()
				defer w.mu.Unlock()
				for _, e := range message.GetEvents() {
					w.events = append(w.events, fmt.Sprint(e.GetType(), " ", e.GetMember().GetName(), " ", e.GetMember().GetHealth()))
				}
				return nil
			})
			w.update(func() { w.err = err })
		}()
		w.expect(t, "CHANGED first READY")

		r.Join("other")
		second := r.Register("a", "second", 0)
		w.expect(t, "CHANGED second READY")
		must(t, r.Engine.Deregister(t.Context(), second))
		w.expect(t, "REMOVED second READY")
		time.Sleep(enginetest.TTL + time.Second)
		w.expect(t, "CHANGED first UNKNOWN")
	})
}

func TestAWaitSeesAChangeFromBeforeItBeganAndEndsWithTheHub(t *testing.T) {
	enginetest.Run(t, func(t *testing.T, r *enginetest.Replica) {
		hub, start := watch.NewHub(), time.Now()
		defer r.Store.Subscribe(hub.Update)()
		readAgent := func() *store.Tx {
			tx := r.Snapshot().Begin()
			tx.Agent("a")
			return tx
		}
		stale := readAgent()
		r.AddAgent("a")
		current := readAgent()
		must(t, hub.AwaitChange(t.Context(), stale, start.Add(time.Hour)))

		time.AfterFunc(time.Second, hub.Stop)
		enginetest.WantReason(t, hub.AwaitChange(t.Context(), current, start.Add(time.Hour)), api.ReasonStoreUnavailable)
		if took := time.Since(start); took != time.Second {
			t.Errorf("the waits took %s, want a second", took)
		}
	})
}
