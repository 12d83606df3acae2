package store

import (
	"google.golang.org/protobuf/proto"

	"github.com/tenure-cp/tenure/api"
	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	"github.com/tenure-cp/tenure/store/internal/index"
	"github.com/tenure-cp/tenure/store/internal/keys"
)

// Placement returns an agent's placement, or nil. It is shared: clone it before changing it.
func (s *Snapshot) Placement(agent string) *storev1.Placement {
	placement, _ := s.tables.Placements.Get(keys.Placement(agent))
	return placement
}

// Placement reads an agent's placement, which is nil if it has none.
func (tx *Tx) Placement(agent string) *storev1.Placement {
	tx.read(keys.Placement(agent))
	return tx.snapshot.Placement(agent)
}

// PutPlacement writes an agent's placement.
func (tx *Tx) PutPlacement(agent string, p *storev1.Placement) { tx.put(keys.Placement(agent), p) }

// KeyHolders returns the uids of the members, live or not, that are stored
// as holding an agent's claims with a shard key. One object is left out.
func (s *Snapshot) KeyHolders(agent, shardKey string, except api.Object) (uids []string) {
	left := &Entry{Key: ObjectKey(except)}
	for uid, claims := range s.objects.byShardKey.WithPrefix(shardKeyPrefix(agent, shardKey)) {
		if _, found := claims.Get(left); !found || claims.Len() > 1 {
			uids = append(uids, uid)
		}
	}
	return uids
}

// KeyHolders is [Snapshot.KeyHolders]. It needs no guard beside the one on the placement. Under that,
// no other member is granted a claim with the key, and one that gives it the key is asked to let go.
func (tx *Tx) KeyHolders(agent, shardKey string, except api.Object) []string {
	return tx.snapshot.KeyHolders(agent, shardKey, except)
}

// shardKeyPrefix relies on neither name having a zero byte.
func shardKeyPrefix(agent, shardKey string) string { return agent + "\x00" + shardKey + "\x00" }

// shardKeyGroup returns the group of an entry, which may be nil, in the index of those that are held and have a shard key.
func (e *Entry) shardKeyGroup() index.Names {
	if e == nil || !e.keyed || e.Summary().HolderUID == "" {
		return index.Names{}
	}
	var r storev1.Record
	_ = proto.Unmarshal(e.value.Bytes(), &r) // newEntry has decoded these same bytes.
	return index.Names{shardKeyPrefix(r.Agent, r.ShardKey) + r.HolderUid}
}
