package holds_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tenure-cp/tenure/agentclient/internal/holds"
)

// This file is what callers and the server do in a random run.

func (w *world) startCall() {
	if w.machine.Resuming() {
		return
	}
	id := fmt.Sprint("c", len(w.calls))
	wanted := w.pick("web", "db") + " " + w.pick("", "", "do", "do", "wait", "preempt")
	if w.oneIn(5) {
		wanted = "web,db " + w.pick("", "atomic")
	}
	w.advanceCall(id, w.do("acquire %s %s", id, wanted))
}

// advanceCall takes a call's next step.
func (w *world) advanceCall(id string, effects holds.Effects) {
	w.callers[id] = caller{Next: effects.Next}
	switch effects.Next.Step {
	case holds.Ask:
		w.ask(id)
	case holds.Return:
		delete(w.callers, id)
		for _, want := range w.calls[id].Wants {
			w.require(want.Decided(), "call %s returns nothing for %s", id, want.Object.Name)
			if want.Hold != nil && want.UserReleases {
				w.returned[holdGrant(want.Hold)] = true
			}
		}
	}
}

func (w *world) ask(id string) {
	var names []string
	for _, want := range w.calls[id].Asks {
		names = append(names, want.Object.Name)
	}
	reply := func(answers string) {
		if _, waits := w.callers[id]; waits {
			w.advanceCall(id, w.do("reply %s %s", id, answers))
		}
	}
	lost := w.oneIn(25)
	if lost {
		w.later(func() {
			w.do("all")
			reply(strings.Repeat("lost,", len(names)))
		})
	}
	w.later(func() { // A lost request commits too, at any time.
		var answers []string
		for _, name := range names {
			answers = append(answers, w.server.acquire(name, "ACQUIRED"))
			w.noteReplyAbout(name)
		}
		if !lost {
			w.later(func() { reply(strings.Join(answers, ",")) })
		}
	})
}

func (w *world) noteReplyAbout(name string) {
	if w.server.claims[name].reason == "ASSIGNED" {
		w.unaskedSent[name] = true
	}
}

func (w *world) wakeCall(id string) {
	switch c := w.callers[id]; {
	case c.woken:
		w.advanceCall(id, w.do("wake %s", id))
	case c.Step == holds.AwaitUser:
		w.advanceCall(id, w.do("wake %s timeout", id))
	}
}

func (w *world) abandonCall(id string) {
	if w.callers[id].Step == holds.Ask {
		w.do("all")
	}
	delete(w.callers, id)
	w.do("abandon %s", id)
}

func (w *world) giveUp(held string) {
	w.do("%s %s", w.pick("release", "release", "disown", "transfer"), held)
}

func (w *world) startWork(held string) {
	w.holds[held] = w.live[held] // They differ after a refused transfer.
	if w.do("work %s", held).Next.Step == holds.Run {
		name := w.live[held].Object().Name
		w.require(w.working[name] == "", "two calls run on %s", name)
		w.working[name] = held
	}
}

func (w *world) finishWork(name string) {
	held := w.working[name]
	delete(w.working, name)
	w.do("return %s", held)
}

func (w *world) serveRelease(term int, release *holds.Release) {
	released := releaseGrant(release)
	refused := release.To != nil && w.oneIn(2)
	if !refused {
		w.server.release(release.Object().Name, release.Token)
		w.laterInTerm(term, func() { w.do("answer %s", released) })
		return
	}
	// The server looks at the token before it looks for the successor.
	if w.server.claims[release.Object().Name].token != release.Token {
		w.laterInTerm(term, func() { w.do("answer %s STALE_TOKEN", released) })
		return
	}
	w.laterInTerm(term, func() {
		delete(w.given, released)
		w.do("answer %s NOT_FOUND", released)
	})
}

func (w *world) serveCancellation(term int, name string) {
	granted := ""
	if c := w.server.claims[name]; c.token != 0 {
		granted = c.text(name)
		w.noteReplyAbout(name)
	}
	w.laterInTerm(term, func() { w.do("cancelled %s %s", name, granted) })
}

// timeOutDrain ends a drain of which the member has heard. One of which it has not would end its lease first.
func (w *world) timeOutDrain(name string) {
	c := w.server.claims[name]
	if c.drained != 0 && len(w.server.watchQueue) == 0 && w.live[grant(name, c.token)] == nil {
		w.server.release(name, c.token)
	}
}

// endUnannounced ends a hold with no drain, as a release by another process with the member's uid does.
// A member can notice that only if its watch has shown it the hold.
func (w *world) endUnannounced(name string) {
	c := w.server.claims[name]
	if c.token != 0 && w.watchOpen && w.server.watchesAll && len(w.server.watchQueue) == 0 {
		w.server.release(name, c.token)
	}
}

func (w *world) heartbeat() {
	w.second += 2
	_, notice := w.server.drains()
	if w.do("heartbeat %d notice=%d", w.second, notice).RenewFrom.Equal(w.now) {
		for name, c := range w.server.claims {
			w.require(c.drained == 0 || w.live[grant(name, c.token)] == nil, "a heartbeat counts while work goes on under the drain of %s", name)
		}
	}
}

func (w *world) fetchDrains() {
	if w.machine.WatchesAll() && !w.machine.Resuming() {
		reply, _ := w.server.drains()
		w.laterInTerm(w.term, func() { w.deliverNews(reply) })
	}
}

// changeActivity pauses or activates the member. A pause ends only once the member has heard of it, as a drain does.
func (w *world) changeActivity() {
	heard := w.machine.Member()
	if w.server.activity == "PAUSING" && (heard.GetActiveToken() != w.server.activeToken || heard.GetActivity().String() != "PAUSING") {
		return
	}
	record := w.server.nextActivity()
	w.laterInTerm(w.term, func() { w.deliverNews(record) })
}

// missDeadline stops the machine, lets drains and pauses run their course, and has another take over.
// The old one's requests are still on their way.
func (w *world) missDeadline() {
	w.do("stop")
	for _, id := range slices.Sorted(maps.Keys(w.callers)) {
		w.abandonCall(id)
	}
	for _, name := range slices.Sorted(maps.Keys(w.working)) {
		w.finishWork(name)
	}
	for _, name := range w.server.names() {
		if w.oneIn(4) {
			w.endedAway[grant(name, w.server.claims[name].token)] = true
			w.server.release(name, w.server.claims[name].token)
		}
	}
	for w.oneIn(4) {
		w.server.nextActivity()
	}

	w.term++
	maps.Copy(w.acquired, w.returned)
	clear(w.live)
	w.pastNews = nil
	w.server.watchQueue = nil
	w.watchOpen = false
	_, notice := w.server.drains()
	w.do("resume %s %d notice=%d", w.server.activity, w.server.activeToken, notice)
	w.later(w.openWatch)
}

func (w *world) deliverNews(command string) {
	w.do("%s", command)
	w.pastNews = append(w.pastNews, command)
}

func (w *world) repeatNews() {
	if len(w.pastNews) > 0 {
		command := w.pick(w.pastNews...)
		w.require(w.describe(command, w.do("%s", command)) == "", "old news has an effect")
	}
}
