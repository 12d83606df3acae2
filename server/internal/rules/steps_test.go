package rules_test

import (
	"slices"
	"time"

	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/internal/rules"
)

// step is something that happens in a world. It returns what came of it, if it is a decision.
type step func(w *world) string

func decision(rule func(w *world, r rules.Record) (bool, error)) step {
	return func(w *world) string { return w.decide(func(r rules.Record) (bool, error) { return rule(w, r) }) }
}

func event(happen func(w *world)) step {
	return func(w *world) string {
		happen(w)
		return ""
	}
}

// all takes steps in turn, and returns what came of the last.
func all(steps ...step) step {
	return func(w *world) (outcome string) {
		for _, s := range steps {
			outcome = s(w)
		}
		return outcome
	}
}

func acquire(uid string, terms rules.Terms) step {
	return decision(func(w *world, r rules.Record) (bool, error) { return rules.Acquire(w, r, uid, terms, w.now) })
}

func preempt(uid string, priority int32) step {
	return acquire(uid, rules.Terms{Preempt: true, Priority: priority})
}

func cancel(uid string) step {
	return decision(func(_ *world, r rules.Record) (bool, error) { return rules.Cancel(r, uid), nil })
}

func release(uid string, token int64, disown bool) step {
	return decision(func(w *world, r rules.Record) (bool, error) { return rules.Release(r, uid, token, disown, w.now), nil })
}

func update(uid string, token int64, a rules.Amendment) step {
	return decision(func(w *world, r rules.Record) (bool, error) { return rules.Update(w, r, uid, token, a, w.now) })
}

func give(uid string, token int64, agent, member string) step {
	return decision(func(w *world, r rules.Record) (bool, error) {
		err := rules.Give(w, r, uid, token, rules.Destination{Agent: agent, MemberUID: member}, w.now)
		return err == nil, err
	})
}

func transfer(agent, member string) step {
	return decision(func(w *world, r rules.Record) (bool, error) {
		err := rules.Transfer(w, r, rules.Destination{Agent: agent, MemberUID: member}, "operator", w.now)
		return err == nil, err
	})
}

var revoke = decision(func(w *world, r rules.Record) (bool, error) { return rules.Revoke(w, r, "operator", w.now) })

// loops lets the background loops catch up.
func loops(w *world) string {
	if !w.catchUp() {
		panic("the background loops never rest")
	}
	return ""
}

func pass(d time.Duration) step { return all(event(func(w *world) { w.now = w.now.Add(d) }), loops) }

func join(uid string, priority int32) step { return event(func(w *world) { w.join(uid, priority) }) }

func expire(uid string) step {
	return event(func(w *world) { w.live = slices.DeleteFunc(w.live, func(other string) bool { return other == uid }) })
}

func evict(uid string) step { return event(func(w *world) { w.put(rules.Evict(w.Member(uid))) }) }

func makeExternal(uid string) step { return event(func(w *world) { w.members[uid].External = true }) }

func report(uid string, unhealthy bool) step {
	return event(func(w *world) { w.put(rules.Heartbeat(w.members[uid], &tenurev1.Report{Unhealthy: unhealthy}, 0)) })
}

// confirm has a member say that it has stopped.
func confirm(uid string) step {
	return event(func(w *world) { w.put(rules.Heartbeat(w.members[uid], nil, w.members[uid].ActiveToken)) })
}

func freezeBelow(agent string, d time.Duration, priority *int32, message string) step {
	return event(func(w *world) {
		w.agents[agent] = rules.SetFreeze(w.agents[agent], &storev1.Freeze{EndTime: w.now.Add(d).UnixMilli(), BelowPriority: priority, Message: message})
	})
}

// freeze pauses a whole agent for an hour, at once.
func freeze(agent string) step { return all(freezeBelow(agent, time.Hour, nil, ""), loops) }

func resume(agent string) step {
	return event(func(w *world) { w.agents[agent] = rules.SetFreeze(w.agents[agent], nil) })
}

// turn makes one round of changes to an agent's activities, and leaves the record as it is stored.
func turn(agent string) step {
	return event(func(w *world) {
		for _, m := range w.arrange(agent) {
			w.put(m)
		}
	})
}
