package rules_test

import (
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/tenure-cp/tenure/api"
	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/internal/rules"
	"github.com/tenure-cp/tenure/store/storeinfo"
)

const (
	ttl          = 15 * time.Second
	drainTimeout = 30 * time.Second
)

var web = api.Object{Kind: "ConfigMap", Namespace: "prod", Name: "web"}

// world is one object and the agents around it. It stores records as the engine
// does: only when a rule reports a change, and with the tokens spelt out.
type world struct {
	onHold   bool
	agents   map[string]*storev1.Agent
	members  map[string]*storev1.Member
	live     []string // uids, oldest first
	stored   *storev1.Record
	policies *rules.Policies

	placement  *storev1.Placement // of agent s
	keyHolders []string           // of other claims with the object's shard key

	revision     int64 // counts the record's writes alone, which keeps the tables' tokens small
	memberWrites int64
	now          time.Time
	drainSince   time.Time
	turned       map[string]time.Time // when each member's activity last changed
}

// newWorld has the ALL_ACTIVE agents a and b with the members a1, a2, b1 and b2,
// and the empty agents p, which is SINGLE_ACTIVE, and s, which is SHARDED.
func newWorld() *world {
	w := &world{
		agents: map[string]*storev1.Agent{}, members: map[string]*storev1.Member{}, turned: map[string]time.Time{},
		stored: &storev1.Record{}, now: time.Unix(1e9, 0),
	}
	for name, mode := range map[string]tenurev1.Agent_Mode{
		"a": tenurev1.Agent_ALL_ACTIVE, "b": tenurev1.Agent_ALL_ACTIVE, "p": tenurev1.Agent_SINGLE_ACTIVE, "s": tenurev1.Agent_SHARDED,
	} {
		w.agents[name] = &storev1.Agent{Name: name, Mode: mode}
	}
	for _, uid := range []string{"a1", "a2", "b1", "b2"} {
		w.join(uid, 0)
	}
	return w
}

// join registers a member of the agent that its uid starts with.
func (w *world) join(uid string, priority int32) {
	m := &storev1.Member{Uid: uid, Agent: uid[:1], Name: uid, TtlSeconds: int64(ttl.Seconds()), Priority: priority, Seniority: w.memberWrites + 1}
	m.Activity = rules.FirstActivity(w, w.agents[m.Agent], m, w.now)
	w.live = append(w.live, uid)
	w.put(m)
}

func (w *world) put(m *storev1.Member) {
	w.memberWrites++
	if m.Activity == tenurev1.Member_ACTIVE && m.ActiveToken == 0 {
		m.ActiveToken = w.memberWrites
	}
	if m.Activity != w.members[m.Uid].GetActivity() {
		w.turned[m.Uid] = w.now
	}
	w.members[m.Uid] = m
}

func (w *world) Member(uid string) (*storev1.Member, bool) {
	return w.members[uid], slices.Contains(w.live, uid)
}

func (w *world) Agent(name string) *storev1.Agent { return w.agents[name] }

func (w *world) Roster(agent string) (roster []*storev1.Member) {
	for _, uid := range w.live {
		if uid[:1] == agent {
			roster = append(roster, w.members[uid])
		}
	}
	return roster
}

func (w *world) MemberNamed(_, name string) (*storev1.Member, bool) { return w.Member(name) }

func (w *world) Placement(string) *storev1.Placement { return w.placement }

func (w *world) Queue(api.Object, string) iter.Seq[storeinfo.Waiter] {
	return func(func(storeinfo.Waiter) bool) {}
}

func (w *world) Slots(api.Object) iter.Seq[storeinfo.Slot] { return func(func(storeinfo.Slot) bool) {} }

func (w *world) KeyHolders(string, string, api.Object) []string { return w.keyHolders }

// rebalance stores the next placement of agent s, and reports whether that is new.
func (w *world) rebalance() bool {
	last := w.placement
	w.placement = rules.NextPlacement(w.agents["s"], last, w.Roster("s"), &storeinfo.Weights{}, w.now)
	return w.placement != last
}

func (w *world) ActivitySince(uid string) time.Time { return w.turned[uid] }

func (w *world) Holding(uid string) bool { return w.stored.HolderUid == uid }

func (w *world) load() rules.Record {
	r := rules.NewRecord(web, proto.CloneOf(w.stored))
	r.Policies = w.policies
	return r
}

// read returns the record as it stands.
func (w *world) read() rules.Record {
	r := w.load()
	rules.Settle(w, r, w.now)
	return r
}

// decide applies a rule, and returns "changed", "unchanged" or the refusal's reason.
func (w *world) decide(rule func(r rules.Record) (bool, error)) string {
	r := w.read()
	changed, err := rule(r)
	if changed {
		rules.Settle(w, r, w.now)
		rules.Place(w, r, w.now)
		w.store(r)
	}
	switch {
	case err != nil:
		return string(api.ReasonOf(err))
	case changed:
		return "changed"
	default:
		return "unchanged"
	}
}

func (w *world) store(r rules.Record) {
	w.revision++
	if r.HolderUid != "" && r.Token == 0 {
		r.Token = w.revision
	}
	if r.Drain != nil && r.Drain.Revision == 0 {
		r.Drain.Revision, w.drainSince = w.revision, w.now
	}
	w.stored = r.Record
}

// rewrite does the background loops' work on the record, and reports whether there was any.
func (w *world) rewrite() bool {
	r := w.load()
	changed := rules.Settle(w, r, w.now)
	if r.Drain.GetRevision() != 0 && w.now.Sub(w.drainSince).Milliseconds() >= r.Drain.GetTimeout() {
		changed = rules.TimeOut(r, w.now)
		rules.Settle(w, r, w.now)
	}
	if changed = rules.Place(w, r, w.now) || changed; changed {
		w.store(r)
	}
	return changed
}

func (w *world) arrange(agent string) []*storev1.Member {
	return rules.Arrange(w.agents[agent], w.Roster(agent), w, w.now)
}

// catchUp runs the background loops until they rest, and reports whether they did.
func (w *world) catchUp() bool {
	for range 10 {
		busy := w.placement != nil && w.rebalance()
		busy = w.rewrite() || busy
		for _, agent := range []string{"a", "b", "p", "s"} {
			for _, m := range w.arrange(agent) {
				w.put(m)
				busy = true
			}
		}
		if !busy {
			return true
		}
	}
	return false
}

// describe writes all of a claim that is set.
func (w *world) describe(r rules.Record) string {
	words := []string{r.State().String()}
	add := func(set bool, format string, args ...any) {
		if set {
			words = append(words, fmt.Sprintf(format, args...))
		}
	}
	next := rules.Successor(w, r)
	add(r.Agent != "", "%s", r.Agent)
	add(r.HolderUid != "", "%s#%d", r.HolderUid, r.Token)
	add(r.Reason != 0, "%s", r.Reason)
	add(r.Sticky, "sticky")
	add(r.Source != "", "source=%s", r.Source)
	add(r.Priority != 0, "priority=%d", r.Priority)
	add(r.ShardKey != "", "key=%s", r.ShardKey)
	add(r.Weight != 0, "weight=%d", r.Weight)
	add(r.Config != nil, "config=%s", r.Config)
	add(r.Policy != nil, "policy=%s", api.PolicyNameFromProto(r.Policy))
	add(next != nil, "-> %s", next.GetAgent())
	add(next.GetMemberUid() != "", "%s", next.GetMemberUid())
	return strings.Join(words, " ")
}

func (w *world) OnHold() bool { return w.onHold }
