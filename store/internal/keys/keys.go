// Package keys lays out the store's keys, below its prefix. The layout is part of the stored format.
package keys

import (
	"strconv"
	"strings"

	"github.com/tenure-cp/tenure/api"
)

// The keys that stand alone, and the directories that the others are in.
const (
	Meta         = "meta"
	RestoreHold  = "hold" // empty, and attached to a lease that runs out when an earlier epoch's members have stopped
	PolicySet    = "policies"
	AgentDir     = "a/" // a/AGENT
	ReferenceDir = "r/" // r/AGENT, empty: see Tx.Refer in the package store
	PlacementDir = "s/" // s/AGENT, the shares of a SHARDED agent
	MemberDir    = "m/" // m/AGENT/NAME
	LeaseDir     = "l/" // l/UID, which exists while the member lives
	ReplicaDir   = "k/" // k/ID, one for each replica that may be a keeper
	ObjectDir    = "o/" // o/GROUP/KIND/CLUSTER/NAMESPACE/NAME, and then any aspect and any slot, each behind its mark
	PolicyDir    = "p/" // p/NAMESPACE/NAME
	ZoneDir      = "z/" // z/NUMBER, empty: see Tx.ReadPoliciesFor in the package store
	ConfigDir    = "c/" // c/ID, a policy's config
	RolloutDir   = "v/" // v/NAMESPACE/NAME
	ConflictDir  = "x/" // x/OBJECT'S KEY/OWNER/REFUSED AGENT/REASON
	WaiterDir    = "w/" // w/OBJECT'S KEY/ID, one for each call in a queue
	ElectionDir  = "e/" // e/LEASE, one for each replica
)

// Version is a key and the revision that last wrote it, which is 0 if the key does not exist.
type Version struct {
	Key      string
	Revision int64
}

// AnyRevision in a guard's [Version] asks only that the key exists.
const AnyRevision = -1

// Matches reports whether a key that was last written at revision satisfies v as a guard.
func (v Version) Matches(revision int64) bool {
	return v.Revision == revision || (v.Revision == AnyRevision && revision != 0)
}

// With these two escaped, a slash only ever separates, so no two objects share a key.
var (
	escaper   = strings.NewReplacer("%", "%25", "/", "%2F")
	unescaper = strings.NewReplacer("%25", "%", "%2F", "/")
)

// Escape returns text as one part of a key.
func Escape(text string) string { return escaper.Replace(text) }

func unescape(part string) string {
	if strings.IndexByte(part, '%') < 0 {
		return part
	}
	return unescaper.Replace(part)
}

// Object returns the key of an object's record, however the object is spelt.
func Object(object api.Object) string {
	o := object.Canonical()
	key := ObjectDir + Escape(o.Group) + "/" + Escape(o.Kind) + "/" + Escape(o.Cluster) + "/" + Escape(o.Namespace) + "/" + Escape(o.Name)
	if o.Aspect != "" {
		key += aspectMark + o.Aspect
	}
	if o.Slot != 0 {
		key += slotMark + strconv.Itoa(int(o.Slot))
	}
	return key
}

// These are in no escaped text, where a percent sign always has a 2 after it.
const (
	aspectMark = "%@"
	slotMark   = "%#"
)

// SlotsOf returns what the keys of an object's slots start with.
func SlotsOf(object api.Object) string { return Object(object.Whole()) + slotMark }

// Aspect returns the aspect in a key from [Object].
func Aspect(key string) string {
	key, _ = cutSlot(key)
	_, aspect, _ := strings.Cut(key, aspectMark)
	return aspect
}

// Slot returns the slot in a key from [Object], or 0.
func Slot(key string) int32 {
	_, slot := cutSlot(key)
	return slot
}

func cutSlot(text string) (before string, slot int32) {
	before, digits, found := strings.Cut(text, slotMark)
	if !found {
		return before, 0
	}
	n, _ := strconv.Atoi(digits) // Object wrote it.
	return before, int32(n)
}

// Waiter returns the key of a call in an object's queue.
func Waiter(object api.Object, id string) string { return WaiterDir + Object(object) + "/" + id }

// CutWaiter returns the object's key and the call's ID in a key from [Waiter].
func CutWaiter(key string) (object, id string) {
	last := strings.LastIndexByte(key, '/')
	return key[len(WaiterDir):last], key[last+1:]
}

// ObjectsUnder returns the directory of the objects whose keys have these leading parts.
func ObjectsUnder(parts ...string) string {
	var dir strings.Builder
	dir.WriteString(ObjectDir)
	for _, part := range parts {
		dir.WriteString(Escape(part))
		dir.WriteByte('/')
	}
	return dir.String()
}

// Conflict returns the key of the count of one kind of refusal on an object.
func Conflict(object api.Object, owner, refusedAgent string, reason api.Reason) string {
	return ConflictDir + Object(object) + "/" + owner + "/" + refusedAgent + "/" + string(reason)
}

// ObjectIn returns the object that a key from [Object] or [Conflict] names.
func ObjectIn(key string) api.Object {
	var o api.Object
	rest := strings.TrimPrefix(key, ConflictDir)
	rest = strings.TrimPrefix(rest, ObjectDir)
	for _, field := range [...]*string{&o.Group, &o.Kind, &o.Cluster, &o.Namespace, &o.Name} {
		var part string
		part, rest, _ = strings.Cut(rest, "/")
		if field == &o.Name {
			part, o.Slot = cutSlot(part)
			part, o.Aspect, _ = strings.Cut(part, aspectMark)
		}
		*field = unescape(part)
	}
	return o
}

// Name returns the object's name in a key from [Object].
func Name(key string) string {
	name, _ := cutSlot(key[strings.LastIndexByte(key, '/')+1:])
	name, _, _ = strings.Cut(name, aspectMark)
	return unescape(name)
}

// Placement returns the key of an agent's placement.
func Placement(agent string) string { return PlacementDir + agent }

// Agent returns the key of an agent's record.
func Agent(name string) string { return AgentDir + name }

// References returns the key that is written whenever an agent gains a member or a claim.
func References(agent string) string { return ReferenceDir + agent }

// Member returns the key of a member's record.
func Member(agent, name string) string { return MembersOf(agent) + name }

// MembersOf returns the directory of an agent's members.
func MembersOf(agent string) string { return MemberDir + agent + "/" }

// Lease returns the key that exists for as long as a member lives.
func Lease(uid string) string { return LeaseDir + uid }

// Replica returns the key of a replica's record.
func Replica(id string) string { return ReplicaDir + id }

// Policy returns the key of a policy.
func Policy(name api.PolicyName) string { return PolicyDir + policyPath(name) }

// Rollouts returns the key of a policy's latest activations.
func Rollouts(name api.PolicyName) string { return RolloutDir + policyPath(name) }

func policyPath(name api.PolicyName) string { return Escape(name.Namespace) + "/" + Escape(name.Name) }

// Config returns the key of a policy's config.
func Config(id string) string { return ConfigDir + id }

// In reports whether a key is in a directory, at any depth.
func In(dir, key string) bool { return strings.HasPrefix(key, dir) }

// FirstAfter returns where to start a scan of dir that must skip all keys up to after.
func FirstAfter(dir, after string) string {
	if after < dir {
		return dir
	}
	return after + "\x00"
}

// EndsWithEpoch reports whether a key means nothing in another epoch, so that a backup leaves it out.
func EndsWithEpoch(key string) bool {
	return key == Meta || key == RestoreHold || In(LeaseDir, key) || In(ReplicaDir, key) || In(ElectionDir, key) || In(WaiterDir, key) || In(ZoneDir, key)
}
