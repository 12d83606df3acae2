package check

import (
	"cmp"
	"fmt"
	"math"
	"strings"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"google.golang.org/protobuf/proto"

	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/store"
)

// never is the revision of what has not happened.
const never = math.MaxInt64

// ledger is etcd's history, read without the server's rules.
type ledger struct {
	*Revisions
	tokenBase int64
	objects   map[string]*account
	holds     map[holdID]*hold
	changes   []change             // what a watcher of all claims must be told, in order
	names     map[string]string    // of members, by uid
	died      map[string]int64     // when each member's lease ended
	paused    map[string][]int64   // when each was stored as PAUSED
	keyed     map[shardKey][]*hold // the grants that were made with each key
	working   map[string]bool      // the live members of SingleAgent that are not PAUSED
	sharing
}

// account is one object's part of the ledger.
type account struct {
	last  *storev1.Record
	holds []*hold
}

type shardKey struct{ agent, key string }

type holdID struct {
	object string
	token  int64
}

// hold is one grant, from the revision that made it to the one that replaced it.
type hold struct {
	holdID
	member           string
	began, rewritten int64
	beganBy, endedBy tenurev1.Claim_Reason
	drained          bool
	priorities       []int32
}

func (h *hold) String() string {
	return fmt.Sprintf("the hold of %s with token %d, granted at revision %d", h.object, h.token, h.began)
}

type change struct {
	object   string
	revision int64
	removed  bool // a full store frees a claim by removing its record
}

func (c change) asWatched() change {
	if c.removed {
		return change{object: c.object}
	}
	return c
}

func readLedger(a *Revisions, v Verdict) (*ledger, error) {
	l := &ledger{
		Revisions: a, objects: map[string]*account{}, holds: map[holdID]*hold{},
		names: map[string]string{}, died: map[string]int64{}, paused: map[string][]int64{}, working: map[string]bool{},
		keyed: map[shardKey][]*hold{}, sharing: newSharing(),
	}
	for i, r := range a.list {
		for _, kv := range r.writes {
			if err := l.enter(kv); err != nil {
				return nil, fmt.Errorf("%s at revision %d: %w", kv.Key, kv.ModRevision, err)
			}
		}
		l.checkGrants(int64(i+firstRevision), v)
		if len(l.working) > 1 {
			v.add(OneHolder, "", "members %v of a SINGLE_ACTIVE agent are all active at revision %d", l.working, i+firstRevision)
		}
	}
	return l, nil
}

func (l *ledger) enter(kv *mvccpb.KeyValue) error {
	key := strings.TrimPrefix(string(kv.Key), store.DefaultPrefix+"/")
	switch dir, rest, _ := strings.Cut(key, "/"); dir {
	case "meta":
		var meta storev1.Meta
		err := proto.Unmarshal(kv.Value, &meta)
		l.tokenBase = meta.GetTokenBase()
		return err
	case "l":
		if kv.Version == 0 {
			l.died[rest] = kv.ModRevision
			delete(l.working, rest)
		}
	case "m":
		var member storev1.Member
		err := proto.Unmarshal(kv.Value, &member)
		l.enterMember(&member, kv.ModRevision)
		return err
	case "k":
		l.replicas[rest] = kv.ModRevision
	case "w":
		return l.enterWaiter(rest, kv)
	case "o":
		var record storev1.Record
		err := proto.Unmarshal(kv.Value, &record)
		l.enterRecord(NameOf(store.Key(key).Object().Proto()), &record, kv.ModRevision)
		return err
	}
	return nil
}

func (l *ledger) enterMember(m *storev1.Member, revision int64) {
	uid := m.GetUid()
	l.names[uid] = m.GetName()
	if m.GetActivity() != tenurev1.Member_ACTIVE {
		l.inactive[uid] = revision
	}
	if m.GetActivity() == tenurev1.Member_PAUSED {
		l.paused[uid] = append(l.paused[uid], revision)
		delete(l.working, uid)
	} else if m.GetAgent() == SingleAgent && l.died[uid] == 0 {
		l.working[uid] = true
	}
}

func (l *ledger) enterRecord(object string, r *storev1.Record, revision int64) {
	a := l.objects[object]
	if a == nil {
		a = &account{}
		l.objects[object] = a
	}
	if (a.last.GetAgent() != "" || r.GetAgent() != "") && r.GetUnchangedSince() == 0 {
		l.changes = append(l.changes, change{object, revision, proto.Size(r) == 0})
	}
	var h *hold
	if a.last.GetHolderUid() != "" {
		h = a.holds[len(a.holds)-1]
	}
	l.enterSharing(object, a.last, r, revision)
	a.last = r
	id := holdID{object, cmp.Or(r.GetToken(), l.tokenBase+revision)}
	if h != nil && (h.member != r.GetHolderUid() || h.holdID != id) {
		h.rewritten, h.endedBy, h = revision, r.GetReason(), nil
	}
	if r.GetHolderUid() == "" {
		return
	}
	if h == nil {
		h = &hold{holdID: id, member: r.GetHolderUid(), began: revision, rewritten: never, beganBy: r.GetReason()}
		a.holds, l.holds[id] = append(a.holds, h), h
		if key := (shardKey{r.GetAgent(), r.GetShardKey()}); key.agent == ShardedAgent && key.key != "" {
			l.keyed[key] = append(l.keyed[key], h)
		}
	}
	h.drained, h.priorities = h.drained || r.GetDrain() != nil, append(h.priorities, r.GetPriority())
}

// stopped returns the first revision, from one on, at which a member was dead or PAUSED.
func (l *ledger) stopped(member string, from int64) int64 {
	for _, revision := range l.paused[member] {
		if revision >= from {
			return min(revision, cmp.Or(l.died[member], never))
		}
	}
	return cmp.Or(l.died[member], never)
}

// ended returns the revision from which the object could go to another.
func (l *ledger) ended(h *hold) int64 { return min(h.rewritten, l.stopped(h.member, h.began)) }
